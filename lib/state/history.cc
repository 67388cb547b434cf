#include "lib/state/history.h"

#include <utility>

namespace mirrorbus::state {

void History::Reset(const Head& head) {
  records_.clear();
  bytes_ = 0;
  oldest_ = {head.commit, head.digest};
}

void History::Append(ChangeSet& changes, const Head& head, size_t work) {
  records_.push_back({{head.commit, head.digest, newest().work + work},
                      std::exchange(changes, std::move(spare_)),
                      ++last_serial_});
  bytes_ += Size(records_.back());
  changes.Clear();
}

std::deque<History::Record>::const_iterator History::FirstAfter(uint64_t commit) const {
  return std::partition_point(records_.begin(), records_.end(), [commit](const Record& record) {
    return record.end.commit <= commit;
  });
}

std::vector<const ChangeSet*> History::After(uint64_t base) const {
  std::vector<const ChangeSet*> parts;
  for (auto it = FirstAfter(base); it != records_.end(); ++it) parts.push_back(&it->changes);
  return parts;
}

std::vector<History::Stamps> History::RecordsAfter(uint64_t base) const {
  std::vector<Stamps> records;
  for (auto it = FirstAfter(base); it != records_.end(); ++it)
    records.push_back({&it->changes, it->end.commit, it->serial});
  return records;
}

std::optional<uint64_t> History::DigestAt(uint64_t commit) const {
  const auto after = FirstAfter(commit);
  const Point& point = after == records_.begin() ? oldest_ : std::prev(after)->end;
  return point.commit == commit ? std::optional(point.digest) : std::nullopt;
}

size_t History::WorkAfter(uint64_t base) const {
  const auto after = FirstAfter(base);
  return newest().work - (after == records_.begin() ? oldest_ : std::prev(after)->end).work;
}

void History::ReplaceWithMerged(ChangeSet merged) {
  Record record{newest(), std::move(merged), ++last_serial_};
  records_.clear();
  bytes_ = Size(records_.emplace_back(std::move(record)));
}

void History::DropOldest() {
  Record& record = records_.front();
  bytes_ -= Size(record);
  oldest_ = record.end;
  // Reuse its memory only for commits of about its size, or one large commit would go round for
  // ever.
  if (record.changes.ids.capacity() <= 4 * records_.back().changes.ids.size() + 16) {
    spare_ = std::move(record.changes);
  }
  records_.pop_front();
}

void History::TrimTo(uint64_t base) {
  while (!records_.empty() && records_.front().end.commit <= base) DropOldest();
}

void History::MergeAllButLast(const Store& store) {
  std::vector<const ChangeSet*> parts = After(oldest_.commit);
  parts.pop_back();
  Record merged{records_[records_.size() - 2].end, Merge(parts, store), ++last_serial_};
  merged.changes.ids.shrink_to_fit();
  records_.erase(records_.begin(), records_.end() - 1);
  records_.push_front(std::move(merged));
  bytes_ = Size(records_.front()) + Size(records_.back());
}

bool History::Fit(size_t limit, uint64_t keep_from, const Store& store) {
  const uint64_t oldest = oldest_.commit;
  while (bytes_ > limit && records_.size() > 1) {
    if (records_.front().end.commit > keep_from && oldest_.commit <= keep_from &&
        records_.size() > 2) {
      MergeAllButLast(store);
      // Without real room to spare, every commit would merge again.
      if (bytes_ <= limit - limit / 4) break;
    }
    DropOldest();
  }
  return oldest_.commit != oldest;
}

}  // namespace mirrorbus::state
