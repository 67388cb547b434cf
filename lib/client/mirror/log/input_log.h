// A client's inputs and mutations, from when they are made until its record shows them taken. It
// has no clock, and sends nothing. docs/reference/protocol-writes.md has the rules.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "lib/client/mirror/log/logged_write.h"
#include "lib/client/mirror/log/sliding_queue.h"
#include "mirrorbus/detail/row.h"

namespace mirrorbus::client {

Outcome UnpackOutcome(const PackedOutcome& packed);

// There are two numberings. The application's counts writes, and never starts again. That on the
// wire counts entries, and belongs to one log.
class InputLog {
 public:
  struct VerifiedRecord {
    uint64_t log = 0;
    uint64_t taken = 0;
    detail::Bytes outcomes;
    std::string_view user;  // Empty if the broker has no users.
  };
  struct Settled {
    Settled() = default;
    Settled(LoggedWrite&& write, bool sent, Outcome&& outcome)
        : write(std::move(write)), sent(sent), outcome(std::move(outcome)) {}

    LoggedWrite write;
    bool sent = false;
    Outcome outcome;
  };
  // Is told of each change, so that it can store the log. An error prevents the change.
  class LogStorage {
   public:
    virtual ~LogStorage() = default;
    // `replaced` is the number of the unsent write that it replaces, or 0.
    virtual absl::Status Add(const LoggedWrite& write, uint64_t replaced) = 0;
    virtual absl::Status Cancel(const LoggedWrite& unsent) = 0;
    virtual void OnWithdrawn(const LoggedWrite& write) = 0;
    virtual void OnSettled(const LoggedWrite& write, Fate fate) = 0;
  };

  // `confirmed` are the mutations that the stored state is too old to include.
  void Restore(const LogPosition& position, std::vector<LoggedWrite> confirmed,
               std::vector<LoggedWrite> pending, LogStorage& storage);
  // Gives the write the next number, and replaces any unsent one with the same `latest`.
  absl::Status Append(LoggedWrite&& write);
  // Marks this write and all earlier ones as sent.
  void MarkSent(const LoggedWrite& write);
  Cancellation Cancel(uint64_t number);
  // Withdraws the writes whose deadlines have come, and returns the next deadline.
  std::optional<int64_t> Expire(int64_t now);
  // Takes this client's record from a verified state. If it has none, or one that does not continue
  // this log, the writes that were sent get an unknown outcome.
  void OnVerified(std::optional<VerifiedRecord> record);
  void Resume() { position_.held = false; }
  void DiscardHeld();
  // Whether the log can continue under another client id. A write that was sent rules that out,
  // since only the former client can learn its outcome. So does a stored write whose user is
  // unknown, since CheckAuthor could not guard it.
  bool transferable() const {
    return pending_.empty() ||
           (!sent(pending_.front()) && (!has_restored() || !position_.user.empty()));
  }
  // Fails while writes from a store are pending, and the authority takes this client for another
  // user than the one who made them. Nothing may then be sent or added.
  absl::Status CheckAuthor() const;
  // Call this on a transferable log once its mirror has become another client.
  void ForgetRecord();
  void MarkEnded() { position_.ended = true; }
  // Settles every write, for a mirror that can send no more, and stops using the storage.
  void End(const absl::Status& cause);

  // Calls visit(mutator, arguments) in order, for those to predict with numbers above `after`.
  void ForEachMutation(uint64_t after,
                       absl::FunctionRef<void(std::string_view, detail::Bytes)> visit) const;
  // In order of number, so the writes that were sent come first.
  const SlidingQueue<LoggedWrite>& pending() const { return pending_; }
  const LogPosition& position() const { return position_; }
  bool sent(const LoggedWrite& write) const { return write.number <= position_.sent_through; }
  bool has_deadlines() const { return !deadlines_.empty(); }
  size_t mutations() const { return mutations_; }
  // Every write up to this number is settled.
  uint64_t settled() const {
    return pending_.empty() ? position_.last : pending_.front().number - 1;
  }
  // Whether there is a mutation to predict whose number is not above this one.
  bool PredictsThrough(uint64_t number) const { return !confirmed_.empty() || number > settled(); }

  // ---- Results for the owner, which removes them as it acts on them.
  SlidingQueue<Settled> unreported;
  std::optional<std::pair<uint64_t, uint64_t>> unknown_inputs;  // The first and the last.
  // Writes that were withdrawn after being sent.
  std::vector<uint64_t> withdrawn;
  bool predictions_outdated = false;  // A mutation has gone, other than by a verified state.

  // Hears of each call's write as it is settled.
  std::function<void(uint64_t number, const Outcome&)> on_call_settled;
  bool reports_all = false;  // Writes with no callback go into `unreported` too.
  // Restored writes, up to this number, are not predicted until their state is shown too.
  uint64_t unshown_through = 0;
  bool lost_inputs_hold = true;

 private:
  using WriteIterator = SlidingQueue<LoggedWrite>::iterator;
  bool has_restored() const {
    return !pending_.empty() && pending_.front().number <= restored_through_;
  }
  // The log becomes the present user's, unless it has writes that a store kept for another.
  void AdoptUser();
  WriteIterator Find(uint64_t number);
  void Insert(LoggedWrite&& write);
  void MakeIrreplaceable(const LoggedWrite& write);
  Cancellation Withdraw(const WriteIterator& write, Withdrawal why);
  void Settle(const WriteIterator& write, Outcome&& outcome);
  // False unless the entries that the record has newly taken are whole writes that were sent.
  bool ContinuesLog(const VerifiedRecord& record) const;
  void SettleTaken(const VerifiedRecord& record);
  void LoseSent();
  void CheckInvariants() const;

  LogStorage* storage_ = nullptr;
  LogPosition position_;
  SlidingQueue<LoggedWrite> pending_;
  std::vector<LoggedWrite> confirmed_;
  uint64_t restored_through_ = 0;
  std::string present_user_;  // As the last verified state has it.
  size_t entries_ = 0;
  size_t mutations_ = 0;
  std::map<std::string, uint64_t, std::less<>> replaceable_;  // By their `latest`.
  std::set<std::pair<int64_t, uint64_t>> deadlines_;          // With their writes' numbers.
};

}  // namespace mirrorbus::client
