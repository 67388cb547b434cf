// Counts a client's unconfirmed writes, of which a large one has several entries.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <utility>

#include "lib/wire/log_entry.h"
#include "lib/writes/log_format.h"

namespace mirrorbus::broker {

class PendingWrites {
 public:
  // Up to the last of `inputs`. `taken` is the last entry of that log that is confirmed, if known.
  uint64_t CountWith(const fb::Inputs& inputs, std::optional<uint64_t> taken) {
    const uint64_t first = std::min<uint64_t>(inputs.first(), INT64_MAX);
    if (std::exchange(log_, inputs.log()) != inputs.log()) {
      parts_.clear();
      lowest_ = first;
    }
    lowest_ = std::min(lowest_, first);
    const uint64_t oldest = taken && *taken < first ? std::max(*taken + 1, lowest_) : first;
    taken_ = taken;
    if (taken) parts_.erase(parts_.begin(), parts_.upper_bound(*taken));
    uint64_t earlier = first - oldest;
    earlier -=
        std::ranges::count_if(parts_, [&](uint64_t at) { return at >= oldest && at < first; });

    uint64_t here = 0;
    uint64_t number = first;
    wire::LogEntry entry;
    for (wire::Bytes rest = wire::EntriesOf(inputs); entry.Read(rest); ++number) {
      if (!entry.mutation || entry.name != client::kMoreArguments) {
        ++here;
      } else if (parts_.size() < wire::kLogWindow) {
        parts_.insert(number);
      }
    }
    return number == first ? 0 : earlier + here;
  }

  // The same count by what was confirmed at the last CountWith, which spares a look at the state.
  // Nothing if that is unknown, or if some write has several entries.
  std::optional<uint64_t> MostWith(const fb::Inputs& inputs) {
    if (!taken_ || log_ != inputs.log() || !parts_.empty()) return std::nullopt;
    return CountWith(inputs, taken_);
  }

 private:
  std::optional<uint64_t> taken_;
  uint64_t log_ = 0;
  // The lowest entry that has come. Any before it are parts that a former subscription brought.
  uint64_t lowest_ = UINT64_MAX;
  std::set<uint64_t> parts_;  // The entries that only carry part of a later one's arguments.
};

}  // namespace mirrorbus::broker
