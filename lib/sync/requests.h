// Requests, to and from their wire form.
#pragma once

#include <memory>
#include <optional>

#include "lib/state/hash.h"
#include "lib/sync/supply.h"
#include "lib/wire/envelope.h"

namespace mirrorbus::sync {

// A request that is repeated gets two replies, whose pieces must not mix. So in place of a frame
// number, those of a reply carry the hash of the whole.
inline uint64_t ReplyNumber(const wire::Body& frame) {
  return frame.size() > wire::kPieceBytes ? state::Hash(frame.bytes) : 0;
}

inline std::unique_ptr<fb::RequestT> ToWire(const Request& request, uint32_t channel) {
  auto out = std::make_unique<fb::RequestT>();
  out->channel = channel;
  out->id = request.id;
  out->kind = static_cast<fb::RequestKind>(request.kind);
  out->epoch = request.epoch;
  out->base = request.base;
  for (const state::SlotRange& range : request.ranges) {
    out->ranges.emplace_back(range.collection, range.first, range.end);
  }
  return out;
}

inline std::optional<Request> FromWire(const fb::Request& in) {
  if (in.id() == 0 || in.kind() > fb::RequestKind::MAX ||
      (in.ranges() != nullptr && in.ranges()->size() > kMaxRangesPerRequest)) {
    return std::nullopt;
  }
  Request request{in.id(), static_cast<RequestKind>(in.kind()), in.epoch(), in.base()};
  wire::ForEach(in.ranges(), [&request](const fb::SlotRange& range) {
    request.ranges.push_back({range.collection(), range.first(), range.end()});
  });
  return request;
}

}  // namespace mirrorbus::sync
