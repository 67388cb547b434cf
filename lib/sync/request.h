// What a receiver asks of a source.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/state/ids.h"

namespace mirrorbus::fb {
struct Request;
struct RequestT;
}  // namespace mirrorbus::fb

namespace mirrorbus::sync {

// Which commit a state is at, as beats and acks report it.
struct Position {
  uint64_t epoch = 0;
  uint64_t commit = 0;
  uint64_t digest = 0;
};

// As fb::RequestKind.
enum class RequestKind : uint8_t { kDelta, kCompare, kDigests, kBaseline, kRanges, kClose };

// The first `bytes` of the frame with this hash have arrived. As fb::Held.
struct HeldPrefix {
  uint64_t hash = 0;
  uint64_t bytes = 0;
};

inline constexpr size_t kMaxRangesPerRequest = 256;
inline constexpr size_t kMaxHeld = 4;

// As fb::Request, less the channel.
struct Request {
  uint32_t id = 0;
  RequestKind kind = RequestKind::kDelta;
  uint64_t epoch = 0;
  uint64_t base = 0;
  std::vector<state::SlotRange> ranges;
  bool close = false;
  std::vector<HeldPrefix> held;
  std::string topic;
  bool push = false;
  bool repeated = false;  // The request has been sent before. This is not on the wire.
};

std::unique_ptr<fb::RequestT> ToWire(const Request& request, uint32_t channel);
// Nothing if the request is malformed.
std::optional<Request> FromWire(const fb::Request& in);

// Takes `covered` out of `ranges`. False, changing nothing, unless each lies within one of them.
bool RemoveRanges(std::vector<state::SlotRange>& ranges, std::span<const state::SlotRange> covered);

// What is left of a request for ranges after a frame that covers some: the others, or else the
// closing delta if that was asked for.
std::optional<Request> RestOf(Request request, std::span<const state::SlotRange> covered);

}  // namespace mirrorbus::sync
