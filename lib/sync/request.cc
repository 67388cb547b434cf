#include "lib/sync/request.h"

#include <algorithm>

#include "lib/wire/envelope.h"

namespace mirrorbus::sync {

std::unique_ptr<fb::RequestT> ToWire(const Request& request, uint32_t channel) {
  auto out = std::make_unique<fb::RequestT>();
  out->channel = channel;
  out->id = request.id;
  out->kind = static_cast<fb::RequestKind>(request.kind);
  out->epoch = request.epoch;
  out->base = request.base;
  for (const state::SlotRange& range : request.ranges)
    out->ranges.emplace_back(range.collection, range.first, range.end);
  out->close = request.close;
  for (const HeldPrefix& held : request.held) out->held.emplace_back(held.hash, held.bytes);
  out->topic = request.topic;
  out->push = request.push;
  return out;
}

std::optional<Request> FromWire(const fb::Request& in) {
  if (in.id() == 0 || in.kind() > fb::RequestKind::MAX ||
      (in.ranges() != nullptr && in.ranges()->size() > kMaxRangesPerRequest) ||
      (in.held() != nullptr && in.held()->size() > kMaxHeld)) {
    return std::nullopt;
  }
  Request request{.id = in.id(),
                  .kind = static_cast<RequestKind>(in.kind()),
                  .epoch = in.epoch(),
                  .base = in.base(),
                  .close = in.close(),
                  .push = in.push()};
  wire::ForEach(in.ranges(), [&request](const fb::SlotRange& range) {
    request.ranges.push_back({range.collection(), range.first(), range.end()});
  });
  wire::ForEach(in.held(), [&request](const fb::Held& held) {
    request.held.push_back({held.hash(), held.bytes()});
  });
  return request;
}

bool RemoveRanges(std::vector<state::SlotRange>& ranges,
                  std::span<const state::SlotRange> covered) {
  if (covered.empty()) return ranges.empty();
  std::vector<state::SlotRange> left = ranges;
  for (const state::SlotRange& part : covered) {
    auto around = std::ranges::find_if(left, [&part](const state::SlotRange& range) {
      return range.collection == part.collection && range.first <= part.first &&
             part.first < part.end && part.end <= range.end;
    });
    if (around == left.end()) return false;
    const state::SlotRange before{part.collection, around->first, part.first};
    around->first = part.end;
    if (around->first == around->end) around = left.erase(around);
    if (before.first != before.end) left.insert(around, before);
  }
  ranges = std::move(left);
  return true;
}

std::optional<Request> RestOf(Request request, std::span<const state::SlotRange> covered) {
  if (!RemoveRanges(request.ranges, covered) || (request.ranges.empty() && !request.close))
    return std::nullopt;
  request.kind = request.ranges.empty() ? RequestKind::kClose : RequestKind::kRanges;
  return request;
}

}  // namespace mirrorbus::sync
