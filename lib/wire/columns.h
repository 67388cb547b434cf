// The parts of packed encodings: varints, and values of variable size.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "lib/state/ids.h"

namespace mirrorbus::wire {

using state::Bytes;
using state::WithSize;

inline constexpr size_t kMaxVarintBytes = 5;  // For a number below 2^32.
inline constexpr size_t kMaxVarint64Bytes = 10;

inline uint8_t* PutVarint(uint8_t* out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *out++ = value | 0x80;
  *out++ = value;
  return out;
}

// With g++ 12, std::ranges::copy from a span is a loop, which is far slower than this.
inline uint8_t* PutBytes(uint8_t* out, Bytes bytes) {
  return std::copy(bytes.begin(), bytes.end(), out);
}

// A value of variable size starts with a varint: 0 if it is absent, else one of these.
inline uint32_t WholeTag(size_t size) { return 2 * size + 1; }
inline uint32_t PatchTag(size_t size) { return 2 * size + 2; }
inline bool IsPatch(uint32_t tag) { return tag != 0 && tag % 2 == 0; }
inline uint32_t SizeInTag(uint32_t tag) { return (tag - 1) / 2; }

// Reads untrusted bytes. Past the end it gives zeros and empty spans, and ok() turns false.
class Cursor {
 public:
  explicit Cursor(Bytes bytes) : at_(bytes.data()), end_(bytes.data() + bytes.size()) {}

  bool ok() const { return ok_; }
  bool done() const { return at_ == end_; }
  Bytes rest() const { return {at_, end_}; }

  // Unless `holds`, it fails as it does past the end.
  void Require(bool holds) {
    if (!holds) Fail();
  }

  uint32_t Varint() { return VarintUpTo(kMaxVarintBytes, UINT32_MAX); }
  uint64_t Varint64() { return VarintUpTo(kMaxVarint64Bytes, UINT64_MAX); }

  Bytes Take(size_t size) {
    if (size > static_cast<size_t>(end_ - at_)) {
      Fail();
      return {};
    }
    at_ += size;
    return {at_ - size, size};
  }
  // Calls visit(offset, bytes) for each run of a patch to a value of `size` bytes.
  template <class Visit>
  void Runs(size_t size, Visit visit) {
    size_t offset = 0;
    for (uint32_t count = Varint(); count > 0 && ok_; --count) {
      offset += Varint();
      const Bytes bytes = Take(Varint());
      if (offset + bytes.size() > size) return Fail();
      visit(offset, bytes);
      offset += bytes.size();
    }
  }

 private:
  uint64_t VarintUpTo(size_t most_bytes, uint64_t most) {
    if (at_ != end_ && *at_ < 0x80) [[likely]]
      return *at_++;
    uint64_t value = 0;
    for (size_t shift = 0; shift < 7 * most_bytes && at_ != end_; shift += 7) {
      const uint64_t bits = *at_ & 0x7fU;
      if (bits > most >> shift) break;
      value |= bits << shift;
      if (*at_++ < 0x80) return value;
    }
    Fail();
    return 0;
  }

  void Fail() {
    ok_ = false;
    at_ = end_;
  }
  const uint8_t* at_;
  const uint8_t* end_;
  bool ok_ = true;
};

}  // namespace mirrorbus::wire
