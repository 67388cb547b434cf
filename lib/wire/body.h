// Encoded bytes, shared by every link that sends them.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace mirrorbus::wire {

struct Body {
  std::shared_ptr<const void> owner;
  std::span<const uint8_t> bytes;

  static Body Own(std::vector<uint8_t> bytes) {
    auto owner = std::make_shared<const std::vector<uint8_t>>(std::move(bytes));
    return {owner, *owner};
  }
  static Body Copy(std::span<const uint8_t> bytes) { return Own({bytes.begin(), bytes.end()}); }

  size_t size() const { return bytes.size(); }
  Body Slice(size_t offset, size_t size) const { return {owner, bytes.subspan(offset, size)}; }
  // FlatBuffers' verifier accepts a misaligned buffer, but reading one is undefined.
  bool aligned() const { return reinterpret_cast<uintptr_t>(bytes.data()) % 8 == 0; }
};

}  // namespace mirrorbus::wire
