#include "lib/client/writes/intake.h"

#include <array>

#include "lib/client/writes/log_format.h"
#include "lib/state/hash.h"

namespace mirrorbus::client {

void Intake::OnNote(const fb::Inputs& inputs) {
  size_t bytes = 0;
  size_t count = 0;
  wire::ForEach(inputs.entries(), [&](const fb::Input& input) {
    bytes += wire::CostOf(input);
    ++count;
  });
  if (queued_bytes_ >= kMaxQueuedBytes) {
    dropped_ += count;
    return;
  }
  queued_bytes_ += sizeof(Batch) + bytes;
  Batch& batch =
      batches_.emplace_back(Batch{inputs.client(), inputs.log(), inputs.first(), inputs.acked(),
                                  std::string(wire::Text(inputs.user()))});
  batch.bytes.reserve(bytes);  // So that the entries' views stay valid.
  batch.entries.reserve(count);
  const auto keep = [&batch](state::Bytes part) {
    batch.bytes.insert(batch.bytes.end(), part.begin(), part.end());
    return state::Bytes(batch.bytes).last(part.size());
  };
  wire::ForEach(inputs.entries(), [&](const fb::Input& input) {
    const auto* fields = input.fields();
    batch.entries.push_back(
        {codec::TextOf(keep(codec::BytesOf(wire::Text(input.type())))),
         codec::TextOf(keep(codec::BytesOf(wire::Text(input.mutator())))),
         keep(fields != nullptr ? state::Bytes(fields->data(), fields->size()) : state::Bytes())});
  });
}

void Intake::Deliver() {
  std::vector<uint64_t> resumed;
  for (const auto& [client, lane] : lanes_) {
    if (lane.continuation && *lane.continuation) resumed.push_back(client);
  }
  for (const uint64_t client : resumed) Drain(client);
  if (batches_.empty()) return;
  queued_bytes_ = 0;
  for (const Batch& batch : std::exchange(batches_, {})) Take(batch);
}

void Intake::DropAcked(uint64_t client, uint64_t acked) {
  auto record = records_.Edit(client);
  const state::Bytes all = record.outcomes().bytes();
  state::Bytes kept = all;
  PackedOutcome outcome;
  for (state::Bytes rest = all; outcome.Read(rest) && outcome.number <= acked;) kept = rest;
  if (kept.size() == all.size()) return;
  outcome_.assign(kept.begin(), kept.end());
  record.set_outcomes(outcome_);
}

void Intake::Take(const Batch& batch) {
  if (const auto record = records_.Find(batch.client); !record || record->log() != batch.log)
    return;
  DropAcked(batch.client, batch.acked);
  Lane* lane = LaneOf(batch.client);
  Turn turn{batch.client, batch.log, batch.first - 1, batch.user};
  for (const Entry& entry : batch.entries) {
    ++turn.number;
    if (lane == nullptr) {
      // Looked up each time, since a callback may commit or abandon.
      const auto record = records_.Find(batch.client);
      if (!record || record->log() != batch.log || closed_) return;
      if (turn.number != record->taken() + 1) continue;
      std::shared_ptr<Continuation> continuation;
      if (entry.mutator != kMoreArguments && record->outcomes().size() < kMaxOutcomesBytes) {
        continuation = Run(turn, entry);
        if (!continuation) continue;
      }
      lane = &lanes_[batch.client];
      *lane = {.log = batch.log,
               .first = turn.number,
               .user = batch.user,
               .continuation = std::move(continuation)};
    }
    if (turn.number == lane->first + lane->entries.size()) Park(*lane, entry);
  }
  if (lane != nullptr) Drain(batch.client);
}

Intake::Lane* Intake::LaneOf(uint64_t client) {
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

bool Intake::Waiting(uint64_t client) {
  const Lane* lane = LaneOf(client);
  return lane != nullptr && lane->continuation;
}

void Intake::Forget(uint64_t client) {
  if (const auto lane = lanes_.extract(client)) parked_bytes_ -= lane.mapped().bytes;
}

void Intake::Park(Lane& lane, const Entry& entry) {
  // A lane's first entry may be a mutation that has started.
  if (!lane.entries.empty() && (lane.entries.size() == kLogWindow || lane.bytes >= kMaxLaneBytes ||
                                parked_bytes_ >= kMaxParkedBytes)) {
    ++dropped_;
    return;
  }
  fb::InputT& input = lane.entries.emplace_back();
  input.type = entry.type;
  input.mutator = entry.mutator;
  input.fields.assign(entry.fields.begin(), entry.fields.end());
  lane.bytes += wire::CostOf(input);
  parked_bytes_ += wire::CostOf(input);
}

void Intake::Drain(uint64_t client) {
  for (Lane* lane = LaneOf(client); lane != nullptr && !closed_; lane = LaneOf(client)) {
    const auto last =
        std::find_if(lane->entries.begin(), lane->entries.end(),
                     [](const auto& input) { return input.mutator != kMoreArguments; });
    if (last == lane->entries.end()) {
      // Unfinished arguments must not keep one another from finishing.
      if (parked_bytes_ >= kMaxParkedBytes) Forget(client);
      return;
    }
    const size_t count = last - lane->entries.begin() + 1;
    const Turn turn{client, lane->log, lane->first + count - 1, lane->user};
    if (lane->continuation) {
      if (!*lane->continuation) return;
      const Continuation rest = std::move(*lane->continuation);
      lane->continuation = Conclude(turn, workspace_.Run(CallerOf(turn), rest));
    } else {
      if (records_.Find(client)->outcomes().size() >= kMaxOutcomesBytes) return;
      std::vector<uint8_t> fields;
      for (auto part = lane->entries.begin(); part <= last; ++part)
        fields.insert(fields.end(), part->fields.begin(), part->fields.end());
      lane->continuation = Run(turn, {last->type, last->mutator, fields});
    }
    if (lane->continuation) return;  // Resume asks for another delivery.
    for (size_t i = 0; i < count; ++i, ++lane->first) {
      lane->bytes -= wire::CostOf(lane->entries.front());
      parked_bytes_ -= wire::CostOf(lane->entries.front());
      lane->entries.pop_front();
    }
  }
}

Workspace::Caller Intake::CallerOf(const Turn& turn) {
  std::array<uint8_t, sizeof turn.number> number;
  state::Save(number.data(), turn.number);
  return {ClientId{turn.client}, turn.user, state::Hash(number, turn.log)};
}

std::shared_ptr<Continuation> Intake::Run(const Turn& turn, const Entry& entry) {
  if (entry.fields.size() > kMaxMutationBytes)
    return Conclude(turn, absl::OutOfRangeError("the arguments are too large"));
  if (!entry.mutator.empty())
    return Conclude(turn, workspace_.Run(CallerOf(turn), entry.mutator, entry.fields));
  records_.Edit(turn.client).set_taken(turn.number);
  const auto handler = std::find_if(
      handlers_.begin(), handlers_.end(),
      [&entry](const Handler& known) { return known.codec.type().name == entry.type; });
  const detail::RowView row =
      handler != handlers_.end() ? handler->codec.Decode(entry.fields) : detail::RowView();
  if (row.Exists()) {
    bus_.Notify(handler->callbacks, closed_, ClientId{turn.client}, row);
  } else {
    ++skipped_;
  }
  return nullptr;
}

std::shared_ptr<Continuation> Intake::Conclude(const Turn& turn, const absl::Status& status) {
  if (auto continuation = workspace_.TakeContinuation()) return continuation;
  auto record = records_.Edit(turn.client);
  record.set_taken(turn.number);
  if (!status.ok() || !workspace_.result().empty()) {
    const std::string_view reason = CutReason({status.message().data(), status.message().size()});
    PackedOutcome{turn.number, static_cast<uint32_t>(status.code()),
                  status.ok() ? workspace_.result() : codec::BytesOf(reason)}
        .Write(outcome_);
    const size_t end = record.outcomes().size();
    record.resize_outcomes(end + outcome_.size()).set_outcomes_range(end, outcome_);
  }
  if (after_mutation) after_mutation(status.ok());
  return nullptr;
}

void Intake::OnInput(state::Bytes descriptor,
                     std::function<void(ClientId, const detail::RowView&)> callback) {
  const schema::TypePtr type = schema::ReadDescriptor(descriptor).value();
  auto handler = std::find_if(handlers_.begin(), handlers_.end(), [&type](const Handler& known) {
    return known.codec.type().descriptor == type->descriptor;
  });
  if (handler == handlers_.end()) handler = handlers_.emplace(handler, type);
  handler->callbacks.push_back(std::move(callback));
}

}  // namespace mirrorbus::client
