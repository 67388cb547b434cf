#include "lib/authority/remembered_clients.h"

#include <algorithm>
#include <chrono>

#include "schemas/invariant.h"

namespace mirrorbus::client {
namespace {

// Ages are on the wall clock, which outlasts restarts and can be set, so no wait for one is longer.
constexpr int64_t kLongestExpiryWaitUs = int64_t{3600} * 1000 * 1000;

}  // namespace

RememberedClients::RememberedClients(transport::Network& network, detail::RowWriter& records,
                                     Duration retention, size_t limit)
    : network_(network),
      records_(records),
      retention_us_(std::chrono::floor<std::chrono::microseconds>(retention).count()),
      limit_(limit) {}

void RememberedClients::Index(uint64_t client) {
  const auto record = records_.Find(client);
  if (!record || record->left() == 0) return;
  by_age_.emplace(record->left(), client);
  if (record->taken() == 0 || record->refused_only()) never_wrote_.emplace(record->left(), client);
}

void RememberedClients::OnLeft(uint64_t client) {
  const int64_t now = std::max<int64_t>(network_.WallMicros(), 1);
  records_.Edit(client).set_left(now).clear_view();
  Index(client);
  edited_ = true;
}

void RememberedClients::OnReturned(uint64_t client) {
  auto record = records_.Edit(client);
  if (record.left() == 0) return;
  by_age_.erase({record.left(), client});
  never_wrote_.erase({record.left(), client});
  record.set_left(0);
  edited_ = true;
}

void RememberedClients::Remove(uint64_t client) {
  OnReturned(client);
  records_.Remove(client);
}

void RememberedClients::Recheck(bool inherited) {
  if (!std::exchange(edited_, false) && !inherited) return;
  by_age_.clear();
  never_wrote_.clear();
  for (const auto record : records_) Index(record.client());
  next_check_ = {};
}

wire::Time RememberedClients::Expire() {
  MB_INVARIANT(std::ranges::includes(by_age_, never_wrote_));
  for (; by_age_.size() > limit_; ++evicted_)
    Remove((never_wrote_.empty() ? by_age_ : never_wrote_).begin()->second);
  if (by_age_.empty() || network_.Now() < next_check_) return wire::kNever;
  const int64_t cutoff = network_.WallMicros() - retention_us_;
  while (!by_age_.empty() && by_age_.begin()->first <= cutoff) Remove(by_age_.begin()->second);
  if (by_age_.empty()) return wire::kNever;
  const int64_t due = std::min(by_age_.begin()->first, cutoff + kLongestExpiryWaitUs);
  return next_check_ = network_.Now() + std::chrono::microseconds(due - cutoff);
}

}  // namespace mirrorbus::client
