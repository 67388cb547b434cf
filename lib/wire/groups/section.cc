#include "lib/wire/groups/section.h"

#include <algorithm>

#include "lib/wire/columns.h"
#include "lib/wire/groups/group_format.h"

namespace mirrorbus::wire {

void Section::Clear(size_t kept_bytes) {
  if (buffer_.size() > kept_bytes) buffer_ = std::vector<uint8_t>();
  work = value_bytes = size_ = last_shape_at_ = first_shape_bytes_ = last_shape_bytes_ = 0;
}

uint8_t* Section::BeginBody(size_t most_bytes) {
  const size_t needed = size_ + most_bytes + sizeof(uint64_t);
  if (needed > buffer_.size()) buffer_.resize(needed);
  return buffer_.data() + size_;
}

void Section::AddShape(state::GroupKind kind, bool packed, uint32_t collection,
                       std::span<const uint16_t> columns) {
  const size_t set_bytes = columns.empty() ? 0 : columns.back() / kColumnsPerByte + 1;
  uint8_t* const start = BeginBody(kMaxVarintBytes + set_bytes);
  uint8_t* const set = PutVarint(start, ShapeTag{kind, packed, collection}.Encode());
  for (size_t i = 0; i < set_bytes; ++i) set[i] = i + 1 < set_bytes ? kMoreColumns : 0;
  for (const uint16_t column : columns)
    set[column / kColumnsPerByte] |= 1 << column % kColumnsPerByte;
  const state::Bytes shape(start, set + set_bytes);
  if (std::ranges::equal(shape, last_shape())) return;
  if (size_ == 0) first_shape_bytes_ = shape.size();
  last_shape_at_ = size_;
  last_shape_bytes_ = shape.size();
  size_ += shape.size();
}

void Section::Append(const SectionRef& other) {
  work += other.work;
  value_bytes += other.value_bytes;
  if (other.bytes.empty()) return;
  const bool same = std::ranges::equal(other.bytes.first(other.first_shape_bytes), last_shape());
  const size_t skipped = same ? other.first_shape_bytes : 0;
  if (size_ == 0) first_shape_bytes_ = other.first_shape_bytes;
  if (other.last_shape_at >= skipped) {
    last_shape_at_ = size_ + other.last_shape_at - skipped;
    last_shape_bytes_ = other.last_shape_bytes;
  }
  const state::Bytes added = other.bytes.subspan(skipped);
  EndBody(PutBytes(BeginBody(added.size()), added));
}

}  // namespace mirrorbus::wire
