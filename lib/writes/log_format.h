// What a client and its authority agree on about the log of inputs and mutations.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "lib/wire/log_entry.h"

namespace mirrorbus::client {

using wire::kLogWindow;

// An entry with this for a mutator holds the start of the next entry's arguments.
inline constexpr std::string_view kMoreArguments = "mb.more";

// An entry with this for a mutator stands in place of one that its client has withdrawn.
inline constexpr std::string_view kWithdrawn = "mb.cancel";

// While a record's outcomes take this much, the authority takes nothing more from its client.
inline constexpr size_t kMaxOutcomesBytes = size_t{64} << 10;
inline constexpr size_t kMaxReasonBytes = 1024;

// Shortens a reason to kMaxReasonBytes, never in the middle of a character.
inline std::string_view CutReason(std::string_view text) {
  size_t size = std::min(text.size(), kMaxReasonBytes);
  while (size > 0 && size < text.size() && (text[size] & 0xC0) == 0x80) --size;
  return text.substr(0, size);
}

// A rejection, or a result, in ClientRecord.outcomes.
struct PackedOutcome {
  uint64_t number = 0;
  uint32_t code = 0;  // An absl::StatusCode.
  state::Bytes body;  // The reason or, with code 0, the packed result.

  void AppendTo(std::vector<uint8_t>& out) const {
    std::array<uint8_t, sizeof number + 2 * wire::kMaxVarintBytes> head;
    state::Save(head.data(), number);
    out.insert(out.end(), head.data(),
               wire::PutVarint(wire::PutVarint(head.data() + sizeof number, code), body.size()));
    out.insert(out.end(), body.begin(), body.end());
  }

  // Reads the first outcome and removes it from `bytes`. False if there is none.
  bool Read(state::Bytes& bytes) {
    wire::Cursor cursor(bytes);
    const state::Bytes head = cursor.Take(sizeof number);
    code = cursor.Varint();
    body = cursor.Take(cursor.Varint());
    if (!cursor.ok()) return false;
    number = state::Load<uint64_t>(head.data());
    bytes = cursor.rest();
    return true;
  }
};

}  // namespace mirrorbus::client
