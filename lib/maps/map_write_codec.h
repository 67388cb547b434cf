// The arguments of a write to a map, in the form that an InputCodec gives a builtin.MapWrite.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/state/ids.h"
#include "lib/wire/columns.h"
#include "mirrorbus/entity.h"

namespace mirrorbus::client {

// Values are packed, and empty for no value.
struct MapWriteFields {
  std::string_view path;
  state::Bytes value;
  state::Bytes expected;
  std::optional<Cell> cell;
  bool lazy = false;
};

// It knows its one type, so it needs neither a record nor a row.
class MapWriteCodec {
 public:
  MapWriteCodec();

  // The bytes are valid until the next call. It fails if they would exceed kMaxMutationBytes.
  absl::StatusOr<state::Bytes> Encode(const MapWriteFields& write);
  // Reads untrusted bytes, into which `write` then points. False unless they are as Encode makes
  // them. Other bytes may still be a valid write, which an InputCodec can read.
  bool Decode(state::Bytes bytes, MapWriteFields& write) const;

 private:
  // What comes before a field's size: its id, and the hash of its type.
  struct FieldHead {
    std::array<uint8_t, 8> bytes{};
    size_t size = 0;
  };
  enum FieldId : uint8_t { kPath, kValue, kExpected, kCell, kLazy, kFieldCount };

  uint8_t* PutField(uint8_t* at, FieldId field, state::Bytes contents) const;
  // Removes the field from the start of `bytes`, if it is there and has contents, and returns them.
  state::Bytes TakeField(state::Bytes& bytes, FieldId field) const;

  std::array<FieldHead, kFieldCount> heads_;
  std::vector<uint8_t> encoded_;
};

}  // namespace mirrorbus::client
