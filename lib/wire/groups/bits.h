// Streams of bits, lowest first, with the codes of docs/reference/protocol-frames.md.
#pragma once

#include <bit>
#include <cstdint>

#include "lib/state/ids.h"

namespace mirrorbus::wire {

// The most bits that one load or store can take, from any bit of a byte.
inline constexpr uint32_t kWordBits = 56;

// `count` is at most 63.
inline uint64_t LowBits(uint64_t value, uint32_t count) {
  return value & ((uint64_t{1} << count) - 1);
}

// Writes to memory that has room for all the bits, and 8 bytes more.
class BitWriter {
 public:
  explicit BitWriter(uint8_t* out) : at_(out) {}

  // `value` fits in `count` bits, which is at most kWordBits.
  void Put(uint64_t value, uint32_t count) {
    pending_ |= value << used_;
    used_ += count;
    state::Save(at_, pending_);
    at_ += used_ / 8;
    pending_ >>= used_ / 8 * 8;
    used_ %= 8;
  }
  // The low `count` bits of a value, up to 64.
  void PutWide(uint64_t value, uint32_t count) {
    const uint32_t low = count / 2;
    Put(LowBits(value, low), low);
    Put(LowBits(value >> low, count - low), count - low);
  }
  // `order` is at most 31, here and below.
  void PutRice(uint32_t value, uint32_t order) {
    uint32_t zeros = value >> order;
    for (; zeros > kMostZeros; zeros -= kMostZeros) Put(0, kMostZeros);
    Put((LowBits(value, order) << 1 | 1) << zeros, zeros + 1 + order);
  }
  void PutGolomb(uint32_t value, uint32_t order) {
    const uint64_t high = (uint64_t{value} >> order) + 1;
    const uint32_t zeros = std::bit_width(high) - 1;
    Put(uint64_t{1} << zeros, zeros + 1);
    Put(LowBits(high, zeros) | LowBits(value, order) << zeros, zeros + order);
  }

  // The byte and the bit that the next Put writes first.
  uint8_t* byte() const { return at_; }
  uint32_t bit() const { return used_; }
  // The end of what was written, padded to a whole byte.
  uint8_t* end() const { return at_ + (used_ != 0 ? 1 : 0); }

 private:
  static constexpr uint32_t kMostZeros = kWordBits - 32;

  uint8_t* at_;
  uint64_t pending_ = 0;
  uint32_t used_ = 0;
};

// Reads untrusted bytes. Past the end it gives zeros, and ok() turns false.
class BitReader {
 public:
  BitReader() = default;
  explicit BitReader(state::Bytes bytes) : data_(bytes.data()), size_(bytes.size()) {}

  bool ok() const { return position_ <= 8 * size_; }
  size_t bits_left() const { return ok() ? 8 * size_ - position_ : 0; }
  // The bytes after the one that was read last. Only while ok().
  state::Bytes rest() const { return {data_ + (position_ + 7) / 8, data_ + size_}; }

  // At least the next kWordBits bits.
  uint64_t Peek() const {
    const size_t byte = position_ / 8;
    const uint64_t word =
        byte + 8 <= size_ ? state::Load<uint64_t>(data_ + byte) : LoadNearEnd(data_, size_, byte);
    return word >> position_ % 8;
  }
  void Skip(size_t count) { position_ += count; }
  uint64_t Take(uint32_t count) {
    const uint64_t value = LowBits(Peek(), count);
    Skip(count);
    return value;
  }
  uint64_t TakeWide(uint32_t count) {
    const uint64_t low = Take(count / 2);
    return low | Take(count - count / 2) << count / 2;
  }
  // `order` is at most 31. These two give UINT64_MAX for a code that is cut short or too long.
  uint64_t TakeRice(uint32_t order) {
    const uint64_t zeros = TakeZeros();
    return zeros > UINT32_MAX ? UINT64_MAX : zeros << order | Take(order);
  }
  uint64_t TakeGolomb(uint32_t order) {
    const uint64_t zeros = TakeZeros();
    if (zeros > 32) return UINT64_MAX;
    const uint64_t high = (uint64_t{1} << zeros | Take(zeros)) - 1;
    return high << order | Take(order);
  }

 private:
  [[gnu::noinline]] static uint64_t LoadNearEnd(const uint8_t* data, size_t size, size_t byte) {
    if (byte >= size) return 0;
    if (size >= 8) return state::Load<uint64_t>(data + size - 8) >> 8 * (byte + 8 - size);
    uint64_t word = 0;
    std::memcpy(&word, data + byte, size - byte);
    return word;
  }
  // Takes the zeros, and the one after them.
  uint64_t TakeZeros() {
    for (uint64_t zeros = 0; ok(); zeros += kWordBits, Skip(kWordBits)) {
      if (const uint64_t word = LowBits(Peek(), kWordBits); word != 0) {
        Skip(std::countr_zero(word) + 1);
        return zeros + std::countr_zero(word);
      }
    }
    return UINT64_MAX;
  }

  const uint8_t* data_ = nullptr;
  size_t size_ = 0;
  size_t position_ = 0;
};

}  // namespace mirrorbus::wire
