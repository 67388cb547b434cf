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

// An input whose name starts with this is a call, and the rest is the name of its handler.
inline constexpr std::string_view kCallPrefix = "call:";
inline bool IsCall(const wire::LogEntry& entry) {
  return !entry.mutation && entry.name.starts_with(kCallPrefix);
}

// A note whose first entry has this for a mutator is outside the log. The entry's fields are the
// ids of calls whose answers the client has heard.
inline constexpr std::string_view kHeardAnswers = "mb.heard";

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

// In ClientRecord.calls, an outcome's number is a call's id. With this code the call is open, and
// the body is its entry.
inline constexpr uint32_t kOpenCallCode = 127;
inline bool IsOpenCall(const PackedOutcome& call) { return call.code == kOpenCallCode; }

inline std::vector<PackedOutcome> ReadCalls(state::Bytes bytes) {
  std::vector<PackedOutcome> calls;
  for (PackedOutcome call; !bytes.empty() && call.Read(bytes);) calls.push_back(call);
  return calls;
}

}  // namespace mirrorbus::client
