// Encoded groups, end to end: those of a frame, or one cell's share of them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lib/state/stamps/change_set.h"

namespace mirrorbus::wire {

// A frame's `work` is about how long it takes to apply or to make, with 1 for a small change of one
// entity.
inline constexpr size_t kBytesPerWork = 64;
inline constexpr size_t kWorkPerWholeEntity = 4;  // For one that comes or goes.

inline size_t WorkOfGroup(state::GroupKind kind, size_t entities, size_t expanded_bytes) {
  return entities * (kind == state::GroupKind::kFields ? 1 : kWorkPerWholeEntity) +
         expanded_bytes / kBytesPerWork;
}

// A finished section whose bytes are kept elsewhere.
struct SectionRef {
  state::Bytes bytes;
  size_t work = 0;
  size_t value_bytes = 0;
  size_t last_shape_at = 0;
  uint32_t last_shape_bytes = 0;
  uint32_t first_shape_bytes = 0;
};

// It leaves out each shape that is the same as the one before.
class Section {
 public:
  state::Bytes bytes() const { return {buffer_.data(), size_}; }
  // Valid until it next changes.
  SectionRef ref() const {
    return {bytes(), work, value_bytes, last_shape_at_, last_shape_bytes_, first_shape_bytes_};
  }
  // Empties it. It keeps its memory if that is at most `kept_bytes`.
  void Clear(size_t kept_bytes);

  void AddShape(state::GroupKind kind, bool packed, uint32_t collection,
                std::span<const uint16_t> columns);
  // Gives room for a body of up to `most_bytes`, with what a BitWriter needs after it.
  uint8_t* BeginBody(size_t most_bytes);
  void EndBody(const uint8_t* end) { size_ = end - buffer_.data(); }
  void Append(const SectionRef& other);

  size_t work = 0;
  size_t value_bytes = 0;  // Before packing and compression.

 private:
  state::Bytes last_shape() const { return bytes().subspan(last_shape_at_, last_shape_bytes_); }

  std::vector<uint8_t> buffer_;  // The first `size_` bytes are in use.
  size_t size_ = 0;
  uint32_t first_shape_bytes_ = 0;
  size_t last_shape_at_ = 0;
  uint32_t last_shape_bytes_ = 0;
};

}  // namespace mirrorbus::wire
