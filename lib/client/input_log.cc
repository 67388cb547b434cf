#include "lib/client/input_log.h"

#include "absl/strings/str_cat.h"
#include "lib/client/writes/log_format.h"
#include "lib/client/writes/packed_value.h"
#include "mirrorbus/detail/codec.h"
#include "mirrorbus/mirror.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {
namespace {

Outcome Unpack(const PackedOutcome& packed) {
  if (packed.code == 0) return {.result = UnpackValue(packed.body)};
  const auto last = static_cast<uint32_t>(absl::StatusCode::kUnauthenticated);
  return {Fate::kRejected,
          absl::Status(packed.code <= last ? static_cast<absl::StatusCode>(packed.code)
                                           : absl::StatusCode::kUnknown,
                       Absl(codec::TextOf(packed.body)))};
}

}  // namespace

absl::Status InputLog::CheckRoom(size_t bytes) const {
  const size_t entries = bytes <= kMaxInputBytes ? 1 : (bytes - 1) / kMaxInputBytes + 1;
  if (pending_.size() + entries <= kMaxPendingInputs) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("the authority has yet to take ",
                                                   pending_.size(), " inputs and mutations; ",
                                                   kMaxPendingInputs, " may wait"));
}

uint64_t InputLog::Append(wire::Entry entry, OnOutcome done) {
  for (; entry.fields.size() > kMaxInputBytes;
       entry.fields = entry.fields.subspan(kMaxInputBytes)) {
    pending_.push_back({Kind::kMoreArguments});
    wire::Entry{true, kMoreArguments, entry.fields.first(kMaxInputBytes)}.AppendTo(
        pending_.back().packed);
  }
  if (entry.mutation) ++mutations_;
  pending_.push_back({entry.mutation ? Kind::kMutation : Kind::kInput, std::move(done)});
  entry.AppendTo(pending_.back().packed);
  return last();
}

void InputLog::SettleFirst(Outcome outcome) {
  Pending& entry = pending_.front();
  ++settled_;
  if (entry.kind == Kind::kMutation) --mutations_;
  if (entry.kind == Kind::kInput && outcome.fate == Fate::kUnknown)
    news_.unknown_inputs = {news_.unknown_inputs ? news_.unknown_inputs->first : settled_,
                            settled_};
  if (entry.done) news_.outcomes.emplace_back(std::move(entry.done), std::move(outcome));
  pending_.pop_front();
  if (sent_ != 0) --sent_;
  if (next_ != 0) --next_;
}

void InputLog::LoseSent(const absl::Status& cause) {
  // Of a mutation that was sent in part, the rest must not be sent alone.
  for (bool unfinished = false; sent_ != 0 || unfinished;) {
    unfinished = pending_.front().kind == Kind::kMoreArguments;
    SettleFirst({Fate::kUnknown, cause});
  }
}

void InputLog::OnVerified(std::optional<Record> record) {
  if (record && log_ == record->log && record->taken - taken_ <= sent_) {
    ack_due_ |= record->taken != taken_ && record->outcomes.size() >= kMaxOutcomesBytes / 2;
    detail::Bytes rest = record->outcomes;
    PackedOutcome packed;
    news_.outcomes.reserve(record->taken - taken_);
    while (taken_ != record->taken) {
      ++taken_;
      while (packed.number < taken_ && !rest.empty()) {
        if (!packed.Read(rest)) rest = {};
      }
      SettleFirst(packed.number == taken_ ? Unpack(packed) : Outcome());
    }
  } else if (sent_ != 0) {
    LoseSent(absl::DataLossError("the authority lost its record of this client"));
  }
  log_ = record ? std::optional(record->log) : std::nullopt;
  taken_ = record ? record->taken : 0;
  outcomes_bytes_ = record ? record->outcomes.size() : 0;
}

void InputLog::Fail(const absl::Status& cause) {
  LoseSent(cause);
  while (!pending_.empty()) SettleFirst({Fate::kRejected, cause});
  log_.reset();
  outcomes_bytes_ = 0;
}

void InputLog::Rewind() {
  next_ = 0;
  ack_due_ = outcomes_bytes_ != 0;
}

std::optional<fb::InputsT> InputLog::NextBatch() {
  const size_t end = std::min(pending_.size(), kLogWindow);
  if (!log_ || (next_ >= end && !ack_due_)) return std::nullopt;
  ack_due_ = false;
  fb::InputsT batch;
  batch.log = *log_;
  batch.first = taken_ + next_ + 1;
  batch.acked = taken_;
  for (; next_ < end; ++next_) {
    const auto& packed = pending_[next_].packed;
    if (batch.entries.size() + packed.size() > wire::kMaxEntriesBytes) break;
    batch.entries.insert(batch.entries.end(), packed.begin(), packed.end());
  }
  sent_ = std::max(sent_, next_);
  return batch;
}

void InputLog::ForEachMutation(
    uint64_t after, absl::FunctionRef<void(std::string_view, detail::Bytes)> visit) const {
  std::vector<uint8_t> joined;
  for (auto entry = pending_.begin() + (std::max(after, settled_) - settled_);
       mutations_ != 0 && entry != pending_.end(); ++entry) {
    if (entry->kind == Kind::kInput) continue;
    wire::Entry input;
    detail::Bytes packed = entry->packed;
    input.Read(packed);
    if (entry->kind == Kind::kMoreArguments || !joined.empty())
      joined.insert(joined.end(), input.fields.begin(), input.fields.end());
    if (entry->kind != Kind::kMutation) continue;
    visit(input.name, joined.empty() ? input.fields : joined);
    joined.clear();
  }
}

}  // namespace mirrorbus::client
