// How a write says which moment its client was showing: in a first field, whose id no schema has.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "mirrorbus/detail/row_layout.h"

namespace mirrorbus::client {

// As varints: the id 65,534, the type 0, and the tag of a value of 8 bytes.
inline constexpr std::array<uint8_t, 5> kShownMomentHead = {0xFE, 0xFF, 0x03, 0, 17};
inline constexpr size_t kShownMomentBytes = kShownMomentHead.size() + sizeof(int64_t);

// The moment is in microseconds, on the publisher's clock.
inline void WriteShownMoment(int64_t moment, detail::Bytes fields, std::vector<uint8_t>& out) {
  out.resize(kShownMomentBytes + fields.size());
  std::ranges::copy(kShownMomentHead, out.begin());
  detail::Save(out.data() + kShownMomentHead.size(), moment);
  std::ranges::copy(fields, out.begin() + kShownMomentBytes);
}

// Reads untrusted bytes.
inline std::optional<int64_t> ShownMomentIn(detail::Bytes fields) {
  if (fields.size() < kShownMomentBytes ||
      !std::ranges::equal(fields.first(kShownMomentHead.size()), kShownMomentHead)) {
    return std::nullopt;
  }
  return detail::Load<int64_t>(fields.data() + kShownMomentHead.size());
}

}  // namespace mirrorbus::client
