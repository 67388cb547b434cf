#include "lib/maps/map_write_codec.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/rows/builtin.h"
#include "lib/rows/outline.h"
#include "mirrorbus/detail/codec.h"
#include "mirrorbus/mutator.h"
#include "schemas/invariant.h"

namespace mirrorbus::client {
namespace {

using MapCellCodec = codec::Optional<codec::Plain<Cell>>;

// More than all the fields' heads and sizes take, with the cell and `lazy`.
constexpr size_t kMostMapWriteOverhead = 96;

}  // namespace

MapWriteCodec::MapWriteCodec() {
  const schema::EntityType& type = *BuiltinType<builtin::MapWrite>();
  MB_INVARIANT(type.fields.size() == kFieldCount);
  for (const schema::Field& field : type.fields) {
    FieldHead& head = heads_.at(field.id);
    uint8_t* const start = head.bytes.data();
    head.size =
        wire::PutVarint(wire::PutVarint(start, field.id), ShapeHash(type, field.type)) - start;
  }
}

uint8_t* MapWriteCodec::PutField(uint8_t* at, FieldId field, state::Bytes contents) const {
  if (contents.empty()) return at;
  const FieldHead& head = heads_[field];
  std::ranges::copy(head.bytes, at);
  at = wire::PutVarint(at + head.size, wire::WholeTag(contents.size()));
  return wire::PutBytes(at, contents);
}

absl::StatusOr<state::Bytes> MapWriteCodec::Encode(const MapWriteFields& write) {
  const size_t most =
      kMostMapWriteOverhead + write.path.size() + write.value.size() + write.expected.size();
  if (encoded_.size() < most) encoded_.resize(most);
  uint8_t* at = PutField(encoded_.data(), kPath, codec::BytesOf(write.path));
  at = PutField(PutField(at, kValue, write.value), kExpected, write.expected);
  if (write.cell) at = PutField(at, kCell, codec::Saved<MapCellCodec>(write.cell));
  if (write.lazy) at = PutField(at, kLazy, codec::Saved<codec::Plain<bool>>(true));
  const size_t size = at - encoded_.data();
  if (size <= kMaxMutationBytes) return state::Bytes(encoded_).first(size);
  encoded_ = std::vector<uint8_t>();
  return absl::OutOfRangeError(absl::StrCat("this write to a map takes ", size,
                                            " bytes, over the limit of ", kMaxMutationBytes));
}

state::Bytes MapWriteCodec::TakeField(state::Bytes& bytes, FieldId field) const {
  const FieldHead& head = heads_[field];
  if (bytes.size() < head.size) return {};
  for (size_t i = 0; i < head.size; ++i) {
    if (bytes[i] != head.bytes[i]) return {};
  }
  wire::Cursor cursor(bytes.subspan(head.size));
  const uint32_t tag = cursor.Varint();
  if (tag % 2 == 0) return {};
  const state::Bytes contents = cursor.Take(wire::SizeInTag(tag));
  if (!contents.empty()) bytes = cursor.rest();
  return contents;
}

bool MapWriteCodec::Decode(state::Bytes bytes, MapWriteFields& write) const {
  write = {.path = codec::TextOf(TakeField(bytes, kPath)), .value = TakeField(bytes, kValue)};
  if (bytes.empty()) return true;
  write.expected = TakeField(bytes, kExpected);
  if (const state::Bytes cell = TakeField(bytes, kCell); !cell.empty()) {
    if (cell.size() != MapCellCodec::kSize || cell[0] != 1) return false;
    write.cell = MapCellCodec::Load(cell.data());
  }
  if (const state::Bytes lazy = TakeField(bytes, kLazy); !lazy.empty()) {
    if (lazy.size() != 1 || lazy[0] != 1) return false;
    write.lazy = true;
  }
  return bytes.empty();
}

}  // namespace mirrorbus::client
