// An input's fields, by id, so that client and authority may have different versions of its type.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/rows/outline.h"
#include "lib/state/store.h"

namespace mirrorbus::client {

class InputCodec {
 public:
  explicit InputCodec(const schema::TypePtr& type);
  InputCodec(const InputCodec&) = delete;
  InputCodec& operator=(const InputCodec&) = delete;

  const schema::EntityType& type() const { return *binding_.type; }
  // Valid until the next call.
  absl::StatusOr<state::Bytes> Encode(const detail::Record& record, size_t limit);
  // Decodes untrusted bytes. The row is valid until the next call, and does not exist on failure.
  detail::RowView Decode(state::Bytes bytes);

  // Why the last Decode failed, or else what its sender's schema lacks.
  const absl::Status& fault() const { return fault_; }
  const SenderSchemaPtr& sender() const { return sender_; }

 private:
  absl::Status DecodeInto(uint8_t* row, state::Bytes bytes);
  absl::StatusOr<SenderSchemaPtr> CompareSchemas(state::Bytes outline);

  state::Store store_;
  detail::Binding binding_;
  // A built-in type's sender leaves out the fields that it does not need. Any other sends all that
  // it knows, so that the authority can tell which it lacks.
  const bool builtin_;
  std::vector<uint32_t> field_types_;  // A hash of each field's type.
  OutlineWriter outline_writer_;
  std::vector<uint8_t> encoded_;

  absl::Status fault_;
  SenderSchemaPtr sender_;
  std::string received_;  // For each field, whether it came; then the outline, in CompareSchemas.
  std::map<std::string, absl::StatusOr<SenderSchemaPtr>> compared_;  // By `received_`.
  size_t compared_bytes_ = 0;
};

// A codec for each type that is asked for. They last as long as this does.
class InputCodecs {
 public:
  absl::StatusOr<InputCodec*> Of(state::Bytes descriptor);

 private:
  std::list<InputCodec> codecs_;
};

}  // namespace mirrorbus::client
