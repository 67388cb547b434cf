// The records of clients that have left the lobby, and may come back with writes pending.
#pragma once

#include <cstdint>
#include <set>
#include <utility>

#include "lib/rows/builtin.h"
#include "lib/transport/network.h"
#include "mirrorbus/published_collection.h"

namespace mirrorbus::client {

// A record is written when its client leaves and when it returns, and by no commit in between.
class RememberedClients {
 public:
  RememberedClients(transport::Network& network, detail::RowWriter& records, Duration retention,
                    size_t limit);

  // The client must have a record for these three.
  void OnLeft(uint64_t client);
  void OnReturned(uint64_t client);
  void Remove(uint64_t client);
  // Call this after a takeover (`inherited`) or an Abandon has changed the records.
  void Recheck(bool inherited);

  // Removes the oldest records while they are too old or too many; when too many, first those of
  // clients that never wrote. Returns when to call it again, or kNever if that is unchanged.
  wire::Time Expire();
  // Records that were removed because there were too many.
  uint64_t evicted() const { return evicted_; }

 private:
  void Index(uint64_t client);

  transport::Network& network_;
  PublishedCollection<builtin::ClientRecord> records_;
  const int64_t retention_us_;
  const size_t limit_;
  std::set<std::pair<int64_t, uint64_t>> by_age_;       // The time each client left, and its id.
  std::set<std::pair<int64_t, uint64_t>> never_wrote_;  // A subset of `by_age_`.
  bool edited_ = false;  // A record has been edited since the last Recheck.
  wire::Time next_check_;
  uint64_t evicted_ = 0;
};

}  // namespace mirrorbus::client
