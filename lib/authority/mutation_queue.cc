#include "lib/authority/mutation_queue.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "lib/state/hash.h"
#include "schemas/invariant.h"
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
  for (const auto& [client, backlog] : backlogs_) {
    if (backlog.continuation && *backlog.continuation) resumed.push_back(client);
  }
  for (const uint64_t client : resumed) RunBacklog(client);
  if (batches_.empty()) return;
  queued_bytes_ = 0;
  for (const fb::InputsT& batch : std::exchange(batches_, {})) TakeBatch(batch);
  MB_INVARIANT(!update_ && outcomes_.empty());
  MB_INVARIANT(backlog_bytes_ == CountBacklogBytes());
}

size_t MutationQueue::CountBacklogBytes() const {
  size_t bytes = 0;
  for (const auto& [client, backlog] : backlogs_) {
    for (const WaitingEntry& entry : backlog.entries) bytes += entry.cost();
  }
  return bytes;
}

void MutationQueue::DropAcked(uint64_t client, uint64_t acked) {
  auto record = records_.Edit(client);
  const state::Bytes all = record.outcomes().bytes();
  state::Bytes kept = acked >= record.taken() ? state::Bytes() : all;
  PackedOutcome outcome;
  for (state::Bytes rest = kept; outcome.Read(rest) && outcome.number <= acked;) kept = rest;
  if (kept.size() == all.size()) return;
  record.set_outcomes(std::vector<uint8_t>(kept.begin(), kept.end()));
}

bool MutationQueue::BeginUpdate(uint64_t client, uint64_t log) {
  if (update_) return true;
  const auto record = records_.Find(client);
  if (!record || record->log() != log) return false;
  update_ = {client, record->taken(), record->outcomes().size()};
  return true;
}

bool MutationQueue::HasRoomForOutcomes() const {
  return update_->recorded_bytes + outcomes_.size() < kMaxOutcomesBytes;
}

void MutationQueue::WriteUpdate() {
  if (!update_) return;
  auto record = records_.Edit(update_->client);
  record.set_taken(update_->taken);
  if (const size_t end = update_->recorded_bytes; !outcomes_.empty())
    record.resize_outcomes(end + outcomes_.size()).set_outcomes_range(end, outcomes_);
  outcomes_.clear();
  update_.reset();
}

bool MutationQueue::FindGap(const fb::InputsT& batch, const ClientBacklog* backlog) {
  auto record = records_.Edit(batch.client);
  if (batch.first <=
      (backlog != nullptr ? backlog->first + backlog->entries.size() : record.taken() + 1))
    return false;
  // Entries that would only be dropped again are asked for once there is room.
  if ((backlog == nullptr || !IsFull(*backlog)) && record.gap() != batch.round)
    record.set_gap(batch.round);
  return true;
}

void MutationQueue::TakeBatch(const fb::InputsT& batch) {
  if (const auto record = records_.Find(batch.client);
      !record || record->log() != batch.log || record->left() != 0) {
    return;
  }
  DropAcked(batch.client, batch.acked);
  wire::LogEntry entry;
  if (state::Bytes all = batch.entries;
      entry.Read(all) && entry.mutation && entry.name == kHeardAnswers) {
    return calls_.OnHeard(batch.client, entry.fields);
  }
  if (batch.wants_clock || !batch.deadlines.empty())
    records_.Edit(batch.client).set_clock(clock_.Now());
  // Deadlines that were set by an earlier authority's clock mean nothing on this one.
  if (!batch.deadlines.empty() && batch.epoch != epoch_) return;
  if (!backlogs_.empty()) RunBacklog(batch.client);  // The ack may have made room.
  ClientBacklog* backlog = BacklogOf(batch.client);
  if (closed_ || !records_.Find(batch.client)) return;
  if (FindGap(batch, backlog)) return RecordParts(batch.client);
  if (auto record = records_.Edit(batch.client); !batch.entries.empty()) {
    const bool first = record.taken() == 0 && backlog == nullptr;
    const bool refused_only = !batch.refusal.empty() && (first || record.refused_only());
    if (record.refused_only() != refused_only) record.set_refused_only(refused_only);
  }
  EntryContext context{batch.client, batch.log, batch.first - 1, batch.user};
  context.refusal = CutReason(batch.refusal);
  for (state::Bytes rest = batch.entries; entry.Read(rest);) {
    const size_t index = ++context.number - batch.first;
    context.deadline = index < batch.deadlines.size() ? batch.deadlines[index] : 0;
    if (backlog == nullptr) {
      if (closed_ || !BeginUpdate(batch.client, batch.log)) break;
      if (context.number != update_->taken + 1) continue;
      std::shared_ptr<Continuation> continuation;
      if (!(entry.mutation && entry.name == kMoreArguments) && HasRoomForOutcomes()) {
        continuation = Run(context, entry);
        if (!continuation) continue;
      }
      backlog = &backlogs_[batch.client];
      *backlog = {.log = batch.log,
                  .first = context.number,
                  .user = batch.user,
                  .continuation = std::move(continuation)};
    }
    if (const uint64_t place = context.number - backlog->first; place == backlog->entries.size()) {
      AddToBacklog(*backlog, context, entry);
    } else if (place < backlog->entries.size() && entry.mutation && entry.name == kWithdrawn) {
      Withdraw(*backlog, place);
    }
  }
  WriteUpdate();
  if (backlog == nullptr) return;
  RunBacklog(batch.client);
  if (!closed_) RecordParts(batch.client);
}

void MutationQueue::RecordParts(uint64_t client) {
  const auto record = records_.Find(client);
  if (!record) return;
  uint64_t last_part = record->taken();
  if (const ClientBacklog* backlog = BacklogOf(client)) {
    last_part += std::ranges::find_if_not(backlog->entries, &WaitingEntry::starts_arguments) -
                 backlog->entries.begin();
  }
  if (last_part != std::max(record->last_part(), record->taken()))
    records_.Edit(client).set_last_part(last_part);
}

MutationQueue::ClientBacklog* MutationQueue::BacklogOf(uint64_t client) {
  const auto found = backlogs_.find(client);
  if (found == backlogs_.end()) return nullptr;
  ClientBacklog& backlog = found->second;
  const auto record = records_.Find(client);
  if (record && record->log() == backlog.log && record->taken() + 1 == backlog.first &&
      !backlog.entries.empty()) {
    return &backlog;
  }
  Forget(client);
  return nullptr;
}

bool MutationQueue::HasDeferredMutation(uint64_t client) {
  const ClientBacklog* backlog = BacklogOf(client);
  return backlog != nullptr && backlog->continuation;
}

void MutationQueue::Forget(uint64_t client) {
  if (const auto backlog = backlogs_.extract(client)) backlog_bytes_ -= backlog.mapped().bytes;
}

bool MutationQueue::IsFull(const ClientBacklog& backlog) const {
  // An empty backlog always has room, since its first entry may be a mutation that has started.
  return !backlog.entries.empty() &&
         (backlog.entries.size() == kLogWindow || backlog.bytes >= kMaxBacklogBytes ||
          backlog_bytes_ >= kMaxAllBacklogsBytes);
}

void MutationQueue::AddToBacklog(ClientBacklog& backlog, const EntryContext& context,
                                 const wire::LogEntry& entry) {
  if (IsFull(backlog)) {
    ++dropped_;
    return;
  }
  // A user who may not write takes up no room with arguments.
  const state::Bytes fields = context.refusal.empty() ? entry.fields : state::Bytes();
  backlog.entries.push_back({entry.mutation,
                             std::string(entry.name),
                             {fields.begin(), fields.end()},
                             context.deadline,
                             std::string(context.refusal)});
  backlog.bytes += backlog.entries.back().cost();
  backlog_bytes_ += backlog.entries.back().cost();
}

void MutationQueue::Withdraw(ClientBacklog& backlog, size_t index) {
  WaitingEntry& entry = backlog.entries[index];
  // A mutation that has started goes on by its continuation, whatever its entry says.
  if (entry.starts_arguments()) return;
  const size_t before = entry.cost();
  entry = {.mutation = true, .name = std::string(kWithdrawn)};
  backlog.bytes = backlog.bytes - before + entry.cost();
  backlog_bytes_ = backlog_bytes_ - before + entry.cost();
}

void MutationQueue::RunBacklog(uint64_t client) {
  for (ClientBacklog* backlog = BacklogOf(client); backlog != nullptr && !closed_;
       backlog = BacklogOf(client)) {
    const auto last = std::ranges::find_if_not(backlog->entries, &WaitingEntry::starts_arguments);
    if (last == backlog->entries.end()) {
      // When all room is taken, an unfinished mutation is dropped, so that others can finish.
      if (backlog_bytes_ >= kMaxAllBacklogsBytes) Forget(client);
      return;
    }
    const size_t count = last - backlog->entries.begin() + 1;
    EntryContext context{client, backlog->log, backlog->first + count - 1, backlog->user};
    context.deadline = last->deadline;
    if (backlog->continuation) {
      if (!*backlog->continuation) return;
      const Continuation rest = std::move(*backlog->continuation);
      backlog->continuation = RecordOutcome(context, runner_.Run(CallerOf(context), rest));
    } else {
      if (records_.Find(client)->outcomes().size() >= kMaxOutcomesBytes) return;
      std::vector<uint8_t> fields;
      for (auto part = backlog->entries.begin(); part <= last; ++part) {
        fields.insert(fields.end(), part->fields.begin(), part->fields.end());
        if (!part->refusal.empty()) context.refusal = part->refusal;
      }
      backlog->continuation = Run(context, {last->mutation, last->name, fields});
    }
    WriteUpdate();
    if (backlog->continuation) return;  // Deferred::Resume schedules the next Deliver.
    for (size_t i = 0; i < count; ++i, ++backlog->first) {
      backlog->bytes -= backlog->entries.front().cost();
      backlog_bytes_ -= backlog->entries.front().cost();
      backlog->entries.pop_front();
    }
  }
}

MutatorRunner::MutationCaller MutationQueue::CallerOf(const EntryContext& context) {
  std::array<uint8_t, sizeof context.number> number;
  state::Save(number.data(), context.number);
  return {ClientId{context.client}, context.user, state::Hash(number, context.log)};
}

absl::Status MutationQueue::CheckRunnable(const EntryContext& context,
                                          const wire::LogEntry& entry) {
  if (entry.mutation && entry.name == kWithdrawn)
    return absl::CancelledError("its client withdrew it");
  if (!context.refusal.empty()) return absl::PermissionDeniedError(Absl(context.refusal));
  if (context.deadline != 0 && clock_.Now() >= context.deadline)
    return absl::DeadlineExceededError("its turn at the authority came too late");
  if (entry.fields.size() > kMaxMutationBytes)
    return absl::OutOfRangeError("the arguments are too large");
  return absl::OkStatus();
}

std::shared_ptr<Continuation> MutationQueue::Run(const EntryContext& context,
                                                 const wire::LogEntry& entry) {
  if (const absl::Status runnable = CheckRunnable(context, entry); !runnable.ok())
    return RecordOutcome(context, runnable);
  if (before_write) before_write(ClientId{context.client}, entry.fields);
  if (entry.mutation && try_in_place) {
    if (const std::optional<state::Bytes> result = try_in_place(ClientId{context.client}, entry)) {
      MarkTaken(context, absl::StatusCode::kOk, *result);
      return nullptr;
    }
  }
  if (entry.mutation)
    return RecordOutcome(context, runner_.Run(CallerOf(context), entry.name, entry.fields));
  if (IsCall(entry)) {
    StartCall(context, entry);
    return nullptr;
  }
  const auto handler = std::find_if(
      handlers_.begin(), handlers_.end(),
      [&entry](const InputHandler& known) { return known.codec.type().name == entry.name; });
  if (handler == handlers_.end()) {
    ++skipped_;
    return RecordOutcome(context,
                         absl::UnimplementedError("the authority takes no input of this type"));
  }
  const detail::RowView row = handler->codec.Decode(entry.fields);
  if (!row.Exists()) {
    ++skipped_;
    return RecordOutcome(context, absl::InvalidArgumentError(absl::StrCat(
                                      "the input does not fit the authority's ", Absl(entry.name),
                                      ": ", handler->codec.fault().message())));
  }
  WriteUpdate();
  records_.Edit(context.client).set_taken(context.number);
  edits_.sender = handler->codec.sender();
  bus_.Notify(handler->callbacks, closed_, ClientId{context.client}, row);
  edits_.sender.reset();
  return nullptr;
}

void MutationQueue::StartCall(const EntryContext& context, const wire::LogEntry& entry) {
  const absl::StatusOr<std::vector<uint8_t>> result = calls_.Start(CallerOf(context), entry);
  if (result.ok()) {
    MarkTaken(context, absl::StatusCode::kOk, *result);
  } else {
    RecordOutcome(context, result.status());
  }
}

std::shared_ptr<Continuation> MutationQueue::RecordOutcome(const EntryContext& context,
                                                           const absl::Status& status) {
  if (auto continuation = runner_.TakeContinuation()) return continuation;
  const std::string_view reason = CutReason({status.message().data(), status.message().size()});
  if (MarkTaken(context, status.code(), status.ok() ? runner_.result() : codec::BytesOf(reason)) &&
      after_mutation) {
    after_mutation(status.ok(), [this] { WriteUpdate(); });
  }
  return nullptr;
}

bool MutationQueue::MarkTaken(const EntryContext& context, absl::StatusCode code,
                              state::Bytes body) {
  if (!BeginUpdate(context.client, context.log)) return false;
  update_->taken = context.number;
  if (code != absl::StatusCode::kOk || !body.empty())
    PackedOutcome{context.number, static_cast<uint32_t>(code), body}.AppendTo(outcomes_);
  return true;
}

void MutationQueue::OnInput(state::Bytes descriptor,
                            std::function<void(ClientId, const detail::RowView&)> callback) {
  const schema::TypePtr type = schema::ReadDescriptor(descriptor).value();
  auto handler =
      std::find_if(handlers_.begin(), handlers_.end(), [&type](const InputHandler& known) {
        return known.codec.type().descriptor == type->descriptor;
      });
  if (handler == handlers_.end()) handler = handlers_.emplace(handler, type);
  handler->callbacks.push_back(std::move(callback));
}

}  // namespace mirrorbus::client
