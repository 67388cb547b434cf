#include "lib/authority/mutation_queue.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "lib/state/hash.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {

void MutationQueue::OnNote(const fb::Inputs& inputs) {
  if (queued_bytes_ >= kMaxQueuedBytes) {
    dropped_ += wire::CountEntries(inputs);
    return;
  }
  fb::InputsT& batch = batches_.emplace_back(wire::CopyOf(inputs));
  batch.user = wire::Text(inputs.user());
  queued_bytes_ += sizeof batch + batch.entries.size() + batch.deadlines.size() * sizeof(int64_t) +
                   batch.refusal.size();
}

void MutationQueue::Deliver() {
  std::vector<uint64_t> resumed;
  for (const auto& [client, lane] : lanes_) {
    if (lane.continuation && *lane.continuation) resumed.push_back(client);
  }
  for (const uint64_t client : resumed) Drain(client);
  if (batches_.empty()) return;
  queued_bytes_ = 0;
  for (const fb::InputsT& batch : std::exchange(batches_, {})) Take(batch);
}

void MutationQueue::DropAcked(uint64_t client, uint64_t acked) {
  auto record = records_.Edit(client);
  const state::Bytes all = record.outcomes().bytes();
  state::Bytes kept = all;
  PackedOutcome outcome;
  for (state::Bytes rest = all; outcome.Read(rest) && outcome.number <= acked;) kept = rest;
  if (kept.size() == all.size()) return;
  record.set_outcomes(std::vector<uint8_t>(kept.begin(), kept.end()));
}

bool MutationQueue::OpenTally(uint64_t client, uint64_t log) {
  if (tally_) return true;
  const auto record = records_.Find(client);
  if (!record || record->log() != log) return false;
  tally_ = {client, record->taken(), record->outcomes().size()};
  return true;
}

bool MutationQueue::HasRoomForOutcomes() const {
  return tally_->recorded_bytes + outcomes_.size() < kMaxOutcomesBytes;
}

void MutationQueue::SettleTally() {
  if (!tally_) return;
  auto record = records_.Edit(tally_->client);
  record.set_taken(tally_->taken);
  if (const size_t end = tally_->recorded_bytes; !outcomes_.empty())
    record.resize_outcomes(end + outcomes_.size()).set_outcomes_range(end, outcomes_);
  outcomes_.clear();
  tally_.reset();
}

bool MutationQueue::FindGap(const fb::InputsT& batch, const Lane* lane) {
  auto record = records_.Edit(batch.client);
  if (batch.first <= (lane != nullptr ? lane->first + lane->entries.size() : record.taken() + 1))
    return false;
  // Entries that would only be dropped again are asked for once there is room.
  if ((lane == nullptr || !IsFull(*lane)) && record.gap() != batch.round)
    record.set_gap(batch.round);
  return true;
}

void MutationQueue::Take(const fb::InputsT& batch) {
  if (const auto record = records_.Find(batch.client);
      !record || record->log() != batch.log || record->left() != 0) {
    return;
  }
  DropAcked(batch.client, batch.acked);
  if (batch.wants_clock || !batch.deadlines.empty())
    records_.Edit(batch.client).set_clock(clock_.Now());
  // Deadlines by another process's clock say nothing here.
  if (!batch.deadlines.empty() && batch.epoch != epoch_) return;
  if (!lanes_.empty()) Drain(batch.client);  // The ack may have made room.
  Lane* lane = LaneOf(batch.client);
  if (closed_ || !records_.Find(batch.client) || FindGap(batch, lane)) return;
  if (auto record = records_.Edit(batch.client); !batch.entries.empty()) {
    const bool first = record.taken() == 0 && lane == nullptr;
    const bool refused_only = !batch.refusal.empty() && (first || record.refused_only());
    if (record.refused_only() != refused_only) record.set_refused_only(refused_only);
  }
  Turn turn{batch.client, batch.log, batch.first - 1, batch.user};
  turn.refusal = CutReason(batch.refusal);
  wire::LogEntry entry;
  for (state::Bytes rest = batch.entries; entry.Read(rest);) {
    const size_t index = ++turn.number - batch.first;
    turn.deadline = index < batch.deadlines.size() ? batch.deadlines[index] : 0;
    if (lane == nullptr) {
      if (closed_ || !OpenTally(batch.client, batch.log)) break;
      if (turn.number != tally_->taken + 1) continue;
      std::shared_ptr<Continuation> continuation;
      if (!(entry.mutation && entry.name == kMoreArguments) && HasRoomForOutcomes()) {
        continuation = Run(turn, entry);
        if (!continuation) continue;
      }
      lane = &lanes_[batch.client];
      *lane = {.log = batch.log,
               .first = turn.number,
               .user = batch.user,
               .continuation = std::move(continuation)};
    }
    if (const uint64_t place = turn.number - lane->first; place == lane->entries.size()) {
      Park(*lane, turn, entry);
    } else if (place < lane->entries.size() && entry.mutation && entry.name == kWithdrawn) {
      Withdraw(*lane, place);
    }
  }
  SettleTally();
  if (lane != nullptr) Drain(batch.client);
}

MutationQueue::Lane* MutationQueue::LaneOf(uint64_t client) {
  const auto found = lanes_.find(client);
  if (found == lanes_.end()) return nullptr;
  Lane& lane = found->second;
  const auto record = records_.Find(client);
  if (record && record->log() == lane.log && record->taken() + 1 == lane.first &&
      !lane.entries.empty()) {
    return &lane;
  }
  Forget(client);
  return nullptr;
}

bool MutationQueue::Waiting(uint64_t client) {
  const Lane* lane = LaneOf(client);
  return lane != nullptr && lane->continuation;
}

void MutationQueue::Forget(uint64_t client) {
  if (const auto lane = lanes_.extract(client)) parked_bytes_ -= lane.mapped().bytes;
}

bool MutationQueue::IsFull(const Lane& lane) const {
  // A lane's first entry may be a mutation that has started.
  return !lane.entries.empty() && (lane.entries.size() == kLogWindow ||
                                   lane.bytes >= kMaxLaneBytes || parked_bytes_ >= kMaxParkedBytes);
}

void MutationQueue::Park(Lane& lane, const Turn& turn, const wire::LogEntry& entry) {
  if (IsFull(lane)) {
    ++dropped_;
    return;
  }
  // A user who may not write takes up no room with arguments.
  const state::Bytes fields = turn.refusal.empty() ? entry.fields : state::Bytes();
  lane.entries.push_back({entry.mutation,
                          std::string(entry.name),
                          {fields.begin(), fields.end()},
                          turn.deadline,
                          std::string(turn.refusal)});
  lane.bytes += lane.entries.back().cost();
  parked_bytes_ += lane.entries.back().cost();
}

void MutationQueue::Withdraw(Lane& lane, size_t index) {
  Parked& entry = lane.entries[index];
  // A mutation that has started goes on by its continuation, whatever its entry says.
  if (entry.starts_arguments()) return;
  const size_t before = entry.cost();
  entry = {.mutation = true, .name = std::string(kWithdrawn)};
  lane.bytes = lane.bytes - before + entry.cost();
  parked_bytes_ = parked_bytes_ - before + entry.cost();
}

void MutationQueue::Drain(uint64_t client) {
  for (Lane* lane = LaneOf(client); lane != nullptr && !closed_; lane = LaneOf(client)) {
    const auto last = std::ranges::find_if_not(lane->entries, &Parked::starts_arguments);
    if (last == lane->entries.end()) {
      // Unfinished arguments must not keep one another from finishing.
      if (parked_bytes_ >= kMaxParkedBytes) Forget(client);
      return;
    }
    const size_t count = last - lane->entries.begin() + 1;
    Turn turn{client, lane->log, lane->first + count - 1, lane->user};
    turn.deadline = last->deadline;
    if (lane->continuation) {
      if (!*lane->continuation) return;
      const Continuation rest = std::move(*lane->continuation);
      lane->continuation = Conclude(turn, runner_.Run(CallerOf(turn), rest));
    } else {
      if (records_.Find(client)->outcomes().size() >= kMaxOutcomesBytes) return;
      std::vector<uint8_t> fields;
      for (auto part = lane->entries.begin(); part <= last; ++part) {
        fields.insert(fields.end(), part->fields.begin(), part->fields.end());
        if (!part->refusal.empty()) turn.refusal = part->refusal;
      }
      lane->continuation = Run(turn, {last->mutation, last->name, fields});
    }
    SettleTally();
    if (lane->continuation) return;  // Resume asks for another delivery.
    for (size_t i = 0; i < count; ++i, ++lane->first) {
      lane->bytes -= lane->entries.front().cost();
      parked_bytes_ -= lane->entries.front().cost();
      lane->entries.pop_front();
    }
  }
}

MutatorRunner::Caller MutationQueue::CallerOf(const Turn& turn) {
  std::array<uint8_t, sizeof turn.number> number;
  state::Save(number.data(), turn.number);
  return {ClientId{turn.client}, turn.user, state::Hash(number, turn.log)};
}

absl::Status MutationQueue::CheckRunnable(const Turn& turn, const wire::LogEntry& entry) {
  if (entry.mutation && entry.name == kWithdrawn)
    return absl::CancelledError("its client withdrew it");
  if (!turn.refusal.empty()) return absl::PermissionDeniedError(Absl(turn.refusal));
  if (turn.deadline != 0 && clock_.Now() >= turn.deadline)
    return absl::DeadlineExceededError("its turn at the authority came too late");
  if (entry.fields.size() > kMaxMutationBytes)
    return absl::OutOfRangeError("the arguments are too large");
  return absl::OkStatus();
}

std::shared_ptr<Continuation> MutationQueue::Run(const Turn& turn, const wire::LogEntry& entry) {
  if (const absl::Status runnable = CheckRunnable(turn, entry); !runnable.ok())
    return Conclude(turn, runnable);
  if (entry.mutation) return Conclude(turn, runner_.Run(CallerOf(turn), entry.name, entry.fields));
  const auto handler = std::find_if(
      handlers_.begin(), handlers_.end(),
      [&entry](const Handler& known) { return known.codec.type().name == entry.name; });
  if (handler == handlers_.end()) {
    ++skipped_;
    return Conclude(turn, absl::UnimplementedError("the authority takes no input of this type"));
  }
  const detail::RowView row = handler->codec.Decode(entry.fields);
  if (!row.Exists()) {
    ++skipped_;
    return Conclude(turn, absl::InvalidArgumentError(absl::StrCat(
                              "the input does not fit the authority's ", Absl(entry.name), ": ",
                              handler->codec.fault().message())));
  }
  SettleTally();
  records_.Edit(turn.client).set_taken(turn.number);
  edits_.sender = handler->codec.sender();
  bus_.Notify(handler->callbacks, closed_, ClientId{turn.client}, row);
  edits_.sender.reset();
  return nullptr;
}

std::shared_ptr<Continuation> MutationQueue::Conclude(const Turn& turn,
                                                      const absl::Status& status) {
  if (auto continuation = runner_.TakeContinuation()) return continuation;
  if (!OpenTally(turn.client, turn.log)) return nullptr;
  tally_->taken = turn.number;
  if (!status.ok() || !runner_.result().empty()) {
    const std::string_view reason = CutReason({status.message().data(), status.message().size()});
    PackedOutcome{turn.number, static_cast<uint32_t>(status.code()),
                  status.ok() ? runner_.result() : codec::BytesOf(reason)}
        .AppendTo(outcomes_);
  }
  if (after_mutation) after_mutation(status.ok(), [this] { SettleTally(); });
  return nullptr;
}

void MutationQueue::OnInput(state::Bytes descriptor,
                            std::function<void(ClientId, const detail::RowView&)> callback) {
  const schema::TypePtr type = schema::ReadDescriptor(descriptor).value();
  auto handler = std::find_if(handlers_.begin(), handlers_.end(), [&type](const Handler& known) {
    return known.codec.type().descriptor == type->descriptor;
  });
  if (handler == handlers_.end()) handler = handlers_.emplace(handler, type);
  handler->callbacks.push_back(std::move(callback));
}

}  // namespace mirrorbus::client
