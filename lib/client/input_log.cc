#include "lib/client/input_log.h"

#include "absl/strings/str_cat.h"
#include "mirrorbus/mirror.h"

namespace mirrorbus::client {

absl::StatusOr<uint64_t> InputLog::Append(fb::InputT input) {
  if (pending_.size() == kMaxPendingInputs) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the authority has yet to take ", kMaxPendingInputs, " inputs"));
  }
  pending_.push_back(std::move(input));
  return settled_ + pending_.size();
}

void InputLog::Settle(size_t count) {
  pending_.erase(pending_.begin(), pending_.begin() + count);
  settled_ += count;
  sent_ -= count;
  next_ -= std::min(next_, count);
}

std::optional<std::pair<uint64_t, uint64_t>> InputLog::OnVerified(std::optional<Record> record) {
  const std::optional<Record> old = std::exchange(record_, record);
  if (old && record && old->log == record->log && record->taken - old->taken <= sent_) {
    Settle(record->taken - old->taken);
    return std::nullopt;
  }
  if (sent_ == 0) return std::nullopt;
  const uint64_t first = settled_ + 1;
  Settle(sent_);
  return std::pair(first, settled_);
}

std::optional<fb::InputsT> InputLog::NextBatch() {
  const size_t end = std::min(pending_.size(), kWindow);
  if (!record_ || next_ >= end) return std::nullopt;
  fb::InputsT batch;
  batch.log = record_->log;
  batch.first = record_->taken + next_ + 1;
  for (size_t bytes = 0;
       next_ < end && (bytes += wire::CostOf(pending_[next_])) <= wire::kMaxInputsBytes; ++next_) {
    batch.entries.push_back(std::make_unique<fb::InputT>(pending_[next_]));
  }
  sent_ = std::max(sent_, next_);
  return batch;
}

}  // namespace mirrorbus::client
