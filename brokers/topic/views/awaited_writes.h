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
  // The numbers of the first and last of them in a log. Both are 0 if there is none.
  struct Span {
    uint64_t log = 0;
    uint64_t first = 0;
    uint64_t last = 0;
  };

  static Span In(const fb::Inputs& inputs) {
    Span found{inputs.log()};
    wire::LogEntry entry;
    uint64_t number = inputs.first();
    for (wire::Bytes rest = wire::EntriesOf(inputs); entry.Read(rest); ++number) {
      if (entry.mutation ? entry.name != client::kHeardAnswers : client::IsCall(entry))
        found.last = number;
      if (found.first == 0) found.first = found.last;
    }
    return found;
  }

  void Add(const Span& more) {
    if (awaited_.last == 0 || awaited_.log != more.log) awaited_ = more;
    awaited_.first = std::min(awaited_.first, more.first);
    awaited_.last = std::max(awaited_.last, more.last);
  }

  // Whether the client's record settles any, or has other open calls or late answers than before.
  bool Settle(const ClientRecord& record) {
    const uint64_t calls = record.calls.empty() ? 0 : state::Hash(record.calls);
    const bool answered = std::exchange(calls_hash_, calls) != calls && calls != 0;
    if (awaited_.last == 0 || (record.log == awaited_.log && record.taken < awaited_.first))
      return answered;
    awaited_.first = record.taken + 1;
    if (record.log != awaited_.log || record.taken >= awaited_.last) awaited_ = {};
    return true;
  }

 private:
  Span awaited_;
  uint64_t calls_hash_ = 0;
};

}  // namespace mirrorbus::broker
