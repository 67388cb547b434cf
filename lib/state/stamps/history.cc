#include "lib/state/stamps/history.h"

#include <utility>

#include "schemas/invariant.h"

namespace mirrorbus::state {

void History::Reset(const Head& head) {
  records_.clear();
  bytes_ = 0;
  oldest_ = {head.commit, head.digest};
}

void History::Append(ChangeSet& changes, const Head& head, size_t work) {
  MB_INVARIANT(head.commit > newest().commit);  // Records are searched by commit.
  MB_INVARIANT(records_.empty() == (bytes_ == 0));
  records_.push_back({{head.commit, head.digest, newest().work + work},
                      std::exchange(changes, std::move(spare_)),
                      ++last_serial_});
  bytes_ += Size(records_.back());
  changes.Clear();
}

std::deque<History::StampRecord>::const_iterator History::FirstAfter(uint64_t commit) const {
  return std::partition_point(
      records_.begin(), records_.end(),
      [commit](const StampRecord& record) { return record.end.commit <= commit; });
}

std::vector<const ChangeSet*> History::After(uint64_t base) const {
  MB_INVARIANT(base >= oldest_base());  // An earlier base would give a delta that misses changes.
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
  const CommitSummary& point = after == records_.begin() ? oldest_ : std::prev(after)->end;
  return point.commit == commit ? std::optional(point.digest) : std::nullopt;
}

size_t History::WorkAfter(uint64_t base) const {
  const auto after = FirstAfter(base);
  return newest().work - (after == records_.begin() ? oldest_ : std::prev(after)->end).work;
}

void History::ReplaceWithMerged(ChangeSet merged) {
  StampRecord record{newest(), std::move(merged), ++last_serial_};
  records_.clear();
  bytes_ = Size(records_.emplace_back(std::move(record)));
}

void History::DropOldest() {
  StampRecord& record = records_.front();
  bytes_ -= Size(record);
  oldest_ = record.end;
  // A record's memory is reused only for commits of about its size. Otherwise the memory of one
  // large commit would never be freed.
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
  StampRecord merged{records_[records_.size() - 2].end, Merge(parts, store), ++last_serial_};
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
  MB_INVARIANT(bytes_ <= limit || records_.size() == 1);
  return oldest_.commit != oldest;
}

}  // namespace mirrorbus::state
