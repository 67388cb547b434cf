// The mutations and calls that a client has sent, and that no frame to it has settled yet.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "brokers/common/builtins.h"
#include "lib/state/hash.h"
#include "lib/writes/log_format.h"

namespace mirrorbus::broker {

// A client drops a prediction, or hears an answer, in the frame that settles the write. So that
// frame must bring all of the view's tiers, since the write may have changed any. Inputs need not.
class AwaitedWrites {
 public:
  void Add(const fb::Inputs& inputs) {
    wire::LogEntry entry;
    uint64_t number = inputs.first();
    for (wire::Bytes rest = wire::EntriesOf(inputs); entry.Read(rest); ++number) {
      if (entry.mutation && entry.name == client::kHeardAnswers) return;
      seen_entries_ = true;
      if (!entry.mutation && !client::IsCall(entry)) continue;
      if (awaited_.last == 0 || awaited_.log != inputs.log())
        awaited_ = {inputs.log(), number, number};
      awaited_.first = std::min(awaited_.first, number);
      awaited_.last = std::max(awaited_.last, number);
    }
  }

  // Whether the client's record settles any, or has other open calls or late answers than before.
  bool Settle(const ClientRecord& record) {
    const uint64_t calls = record.calls.empty() ? 0 : state::Hash(record.calls);
    const bool answered = std::exchange(calls_hash_, calls) != calls && calls != 0;
    // Until the client sends its entries again, those of an earlier session may be of any kind.
    const bool unknown = std::exchange(taken_, record.taken) != record.taken && !seen_entries_;
    if (awaited_.last == 0 || (record.log == awaited_.log && record.taken < awaited_.first))
      return answered || unknown;
    awaited_.first = record.taken + 1;
    if (record.log != awaited_.log || record.taken >= awaited_.last) awaited_ = {};
    return true;
  }

 private:
  // The numbers of the first and last of them in a log. Both are 0 if there is none.
  struct NumberSpan {
    uint64_t log = 0;
    uint64_t first = 0;
    uint64_t last = 0;
  };

  NumberSpan awaited_;
  bool seen_entries_ = false;
  // As of the last Settle.
  uint64_t taken_ = 0;
  uint64_t calls_hash_ = 0;
};

}  // namespace mirrorbus::broker
