#include "lib/client/mirror/log/input_log.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/writes/log_format.h"
#include "lib/writes/packed_value.h"
#include "mirrorbus/detail/codec.h"
#include "schemas/invariant.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {
namespace {

Outcome RejectionFor(Withdrawal why) {
  return {Fate::kRejected, why == Withdrawal::kLate ? absl::DeadlineExceededError(
                                                          "its deadline passed before it could run")
                                                    : absl::CancelledError("it was cancelled")};
}

}  // namespace

Outcome UnpackOutcome(const PackedOutcome& packed) {
  if (packed.code == 0) return {.result = UnpackValue(packed.body)};
  const auto last = static_cast<uint32_t>(absl::StatusCode::kUnauthenticated);
  return {Fate::kRejected,
          absl::Status(packed.code <= last ? static_cast<absl::StatusCode>(packed.code)
                                           : absl::StatusCode::kUnknown,
                       Absl(codec::TextOf(packed.body)))};
}

void InputLog::Restore(const LogPosition& position, std::vector<LoggedWrite> confirmed,
                       std::vector<LoggedWrite> pending, LogStorage& storage) {
  storage_ = &storage;
  position_ = position;
  unshown_through = restored_through_ = position.last;
  confirmed_ = std::move(confirmed);
  for (LoggedWrite& write : pending) Insert(std::move(write));
}

InputLog::WriteIterator InputLog::Find(uint64_t number) {
  const auto found = std::ranges::lower_bound(pending_, number, {}, &LoggedWrite::number);
  return found != pending_.end() && found->number == number ? found : pending_.end();
}

void InputLog::Insert(LoggedWrite&& write) {
  entries_ += write.entries;
  mutations_ += write.mutation ? 1 : 0;
  if (!write.latest().empty() && !sent(write)) replaceable_[write.terms->latest] = write.number;
  if (write.deadline() != nullptr) deadlines_.emplace(write.deadline()->at, write.number);
  pending_.emplace_back(std::move(write));
}

absl::Status InputLog::CheckAuthor() const {
  if (present_user_.empty() || present_user_ == position_.user) return absl::OkStatus();
  return absl::AlreadyExistsError("the local store has pending writes of another user");
}

void InputLog::AdoptUser() {
  if (!present_user_.empty() && (position_.user.empty() || !has_restored()))
    position_.user = present_user_;
}

absl::Status InputLog::Append(LoggedWrite&& write) {
  MB_RETURN_IF_ERROR(CheckAuthor());
  const auto rival = replaceable_.find(write.latest());
  const uint64_t replaced = rival != replaceable_.end() ? rival->second : 0;
  if (entries_ + write.entries - (replaced != 0 ? Find(replaced)->entries : 0) >
      kMaxPendingInputs) {
    return absl::ResourceExhaustedError(absl::StrCat("the authority has yet to take ", entries_,
                                                     " inputs and mutations; ", kMaxPendingInputs,
                                                     " may wait"));
  }
  write.number = position_.last + 1;
  if (storage_ != nullptr) MB_RETURN_IF_ERROR(storage_->Add(write, replaced));
  ++position_.last;
  Insert(std::move(write));
  if (replaced == 0) return absl::OkStatus();
  const auto old = Find(replaced);
  predictions_outdated |= old->mutation;
  Settle(old, {.fate = Fate::kRejected,
               .reason = absl::CancelledError("a later write replaced it"),
               .replaced = true});
  return absl::OkStatus();
}

void InputLog::MarkSent(const LoggedWrite& write) {
  position_.sent_through = write.number;
  MakeIrreplaceable(write);
}

void InputLog::MakeIrreplaceable(const LoggedWrite& write) {
  if (write.latest().empty()) return;
  const auto own = replaceable_.find(write.latest());
  if (own != replaceable_.end() && own->second == write.number) replaceable_.erase(own);
}

void InputLog::Settle(const WriteIterator& write, Outcome&& outcome) {
  entries_ -= write->entries;
  mutations_ -= write->mutation ? 1 : 0;
  MakeIrreplaceable(*write);
  if (write->deadline() != nullptr) deadlines_.erase({write->deadline()->at, write->number});
  const bool was_sent = sent(*write);
  if (was_sent && outcome.fate != Fate::kStored) position_.settled_through = write->number;
  if (write->call && on_call_settled) on_call_settled(write->number, outcome);
  if (!write->mutation && !write->call && outcome.fate == Fate::kUnknown)
    unknown_inputs = {unknown_inputs ? unknown_inputs->first : write->number, write->number};
  if (storage_ != nullptr) storage_->OnSettled(*write, outcome.fate);
  if (write->done || reports_all)
    unreported.emplace_back(std::move(*write), was_sent, std::move(outcome));
  pending_.erase(write);
  if (restored_through_ != 0) AdoptUser();
}

Cancellation InputLog::Withdraw(const WriteIterator& write, Withdrawal why) {
  if (write->withdrawn()) return Cancellation::kRequested;
  predictions_outdated |= write->mutation;
  // An unsent write ends at once, unless the store cannot drop it. A late one may stay in the
  // store, which has its deadline too.
  if (!sent(*write) &&
      (storage_ == nullptr || why == Withdrawal::kLate || storage_->Cancel(*write).ok())) {
    Settle(write, RejectionFor(why));
    return Cancellation::kCancelled;
  }
  if (write->deadline() != nullptr) deadlines_.erase({write->deadline()->at, write->number});
  write->withdrawal = why;
  withdrawn.push_back(write->number);
  if (storage_ != nullptr) storage_->OnWithdrawn(*write);
  return Cancellation::kRequested;
}

Cancellation InputLog::Cancel(uint64_t number) {
  const auto write = Find(number);
  return write == pending_.end() ? Cancellation::kTooLate : Withdraw(write, Withdrawal::kCancelled);
}

std::optional<int64_t> InputLog::Expire(int64_t now) {
  while (!deadlines_.empty() && deadlines_.begin()->first <= now)
    Withdraw(Find(deadlines_.begin()->second), Withdrawal::kLate);
  return deadlines_.empty() ? std::nullopt : std::optional(deadlines_.begin()->first);
}

bool InputLog::ContinuesLog(const VerifiedRecord& record) const {
  if (position_.log != record.log) return false;
  uint64_t taken = position_.taken;
  for (auto write = pending_.begin();
       taken < record.taken && write != pending_.end() && sent(*write); ++write) {
    taken += write->entries;
  }
  return taken == record.taken;
}

void InputLog::SettleTaken(const VerifiedRecord& record) {
  detail::Bytes rest = record.outcomes;
  PackedOutcome packed;
  while (position_.taken != record.taken) {
    const LoggedWrite& write = pending_.front();
    position_.taken += write.entries;
    while (packed.number < position_.taken && !rest.empty()) {
      if (!packed.Read(rest)) rest = {};
    }
    Outcome outcome = packed.number == position_.taken ? UnpackOutcome(packed) : Outcome();
    if (write.withdrawn() && absl::IsCancelled(outcome.reason))
      outcome = RejectionFor(write.withdrawal);
    Settle(pending_.begin(), std::move(outcome));
  }
}

void InputLog::LoseSent() {
  bool hold = false;
  while (!pending_.empty() && sent(pending_.front())) {
    const LoggedWrite& write = pending_.front();
    // Losing a latest-only or withdrawn write holds nothing: the application can do without it.
    // Nor does losing a call, since no write ever waits for one.
    hold |= (write.mutation || lost_inputs_hold) && !write.call && write.latest().empty() &&
            !write.withdrawn();
    Settle(pending_.begin(),
           {Fate::kUnknown, absl::DataLossError("the authority lost its record of this client")});
  }
  position_.held |= hold;
}

void InputLog::CheckInvariants() const {
  MB_INVARIANT(std::ranges::is_sorted(pending_, {}, &LoggedWrite::number));
  MB_INVARIANT(pending_.empty() || pending_.back().number <= position_.last);
  MB_INVARIANT(std::cmp_equal(mutations_, std::ranges::count_if(pending_, &LoggedWrite::mutation)));
  MB_INVARIANT(entries_ >= pending_.size() && deadlines_.size() <= pending_.size());
}

void InputLog::OnVerified(std::optional<VerifiedRecord> record) {
  CheckInvariants();
  confirmed_.clear();
  present_user_ = record ? record->user : std::string_view();
  AdoptUser();
  if (record && ContinuesLog(*record)) return SettleTaken(*record);
  LoseSent();
  position_.log = record ? std::optional(record->log) : std::nullopt;
  position_.taken = record ? record->taken : 0;
}

void InputLog::DiscardHeld() {
  while (!pending_.empty()) {
    predictions_outdated = true;
    Settle(pending_.begin(), {Fate::kRejected, absl::CancelledError("it was discarded")});
  }
}

void InputLog::End(const absl::Status& cause) {
  present_user_.clear();
  const bool stored = std::exchange(storage_, nullptr) != nullptr;
  predictions_outdated |= mutations_ != 0 || !confirmed_.empty();
  confirmed_.clear();
  while (!pending_.empty()) {
    const Fate unstored = sent(pending_.front()) ? Fate::kUnknown : Fate::kRejected;
    Settle(pending_.begin(), {stored ? Fate::kStored : unstored, cause});
  }
  position_.log.reset();
  position_.held = false;
}

void InputLog::ForgetRecord() {
  present_user_.clear();
  if (!has_restored()) position_.user.clear();
  position_.log.reset();
  position_.taken = 0;
  confirmed_.clear();
  predictions_outdated = true;
}

void InputLog::ForEachMutation(
    uint64_t after, absl::FunctionRef<void(std::string_view, detail::Bytes)> visit) const {
  const auto visit_later = [&](const auto& writes) {
    for (auto write = std::ranges::upper_bound(writes, std::max(after, unshown_through), {},
                                               &LoggedWrite::number);
         write != writes.end(); ++write) {
      if (!write->mutation || write->withdrawn()) continue;
      const wire::LogEntry entry = write->entry();
      visit(entry.name, entry.fields);
    }
  };
  visit_later(confirmed_);
  if (mutations_ != 0) visit_later(pending_);
}

}  // namespace mirrorbus::client
