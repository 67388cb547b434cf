// A client's calls, from when they are made until each has its one outcome. It has no clock, and
// sends nothing. docs/reference/protocol-writes.md has the rules.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "lib/wire/message.h"
#include "mirrorbus/detail/row.h"
#include "mirrorbus/write.h"

namespace mirrorbus::client {

class WaitingCalls {
 public:
  struct EndedCall {
    OnOutcome done;
    Outcome outcome;  // Its result is the encoded answer.
  };

  absl::Status CheckRoom() const;
  // `number` is that of the call's write in the log.
  void Add(uint64_t number, std::optional<int64_t> deadline, OnOutcome done);
  // The log has settled a call's write. That ends the call, unless the authority keeps it open.
  void OnSettled(uint64_t number, const Outcome& outcome);
  // Takes ClientRecord.calls from a verified state, after the log has been settled with it.
  void OnVerified(detail::Bytes recorded);
  // Ends the calls whose deadlines have come, and returns the next deadline. Expire the log first,
  // which rejects those that were never sent.
  std::optional<int64_t> Expire(int64_t now);
  // Ends every call, after the log has ended.
  void End(const absl::Status& cause);
  bool empty() const { return calls_.empty(); }

  // The ids of the answers that the record still holds, or none if it is not time to say so.
  std::vector<uint8_t> TakeHeard(wire::Time now);
  wire::Time next_heard() const { return heard_.empty() ? wire::kNever : repeat_at_; }
  // Call this when the broker serves the topic anew: it may have dropped what was sent before.
  void OnServing() { repeat_at_ = {}; }

  std::deque<EndedCall> unreported;  // The owner removes them as it reports them.

 private:
  struct WaitingCall {
    std::optional<int64_t> deadline;
    OnOutcome done;
    std::optional<uint64_t> id;  // Once the authority has it open.
  };
  using CallMap = std::map<uint64_t, WaitingCall>;
  CallMap::iterator Finish(CallMap::iterator call, Outcome outcome);

  CallMap calls_;
  std::vector<uint64_t> heard_;
  wire::Time repeat_at_;
};

}  // namespace mirrorbus::client
