// An input's fields, by id, so that client and authority may have different versions of its type.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/state/store.h"

namespace mirrorbus::client {

class InputCodec {
 public:
  explicit InputCodec(const schema::TypePtr& type);
  InputCodec(const InputCodec&) = delete;
  InputCodec& operator=(const InputCodec&) = delete;

  const schema::EntityType& type() const { return *binding_.type; }
  // Fields that the record leaves unset are left out. Valid until the next call.
  absl::StatusOr<state::Bytes> Encode(const detail::Record& record, size_t limit);
  // From untrusted bytes; valid until the next call. A row that does not exist if they do not fit.
  detail::RowView Decode(state::Bytes bytes);

 private:
  state::Store store_;
  detail::Binding binding_;
  std::vector<uint32_t> field_types_;  // A hash of each field's type.
  std::vector<uint8_t> encoded_;
};

}  // namespace mirrorbus::client
