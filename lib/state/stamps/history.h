// The change stamps of recent commits, from which deltas are chosen.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "lib/state/stamps/change_set.h"

namespace mirrorbus::state {

// Each record covers the commits after the record before it. Stamping too much is harmless, so a
// record serves any base inside it, and neighbours can be merged to save room.
class History {
 public:
  struct Stamps {
    const ChangeSet* changes = nullptr;
    uint64_t last_commit = 0;
    uint64_t serial = 0;  // No other record of this history has had it.
  };

  // Forgets everything: deltas can start from this commit on.
  void Reset(const Head& head);
  // Takes the stamps that led to `head`, and leaves `changes` empty, with memory to reuse. `work`
  // is the caller's measure of their size.
  void Append(ChangeSet& changes, const Head& head, size_t work = 0);

  uint64_t oldest_base() const { return oldest_.commit; }
  size_t bytes() const { return bytes_; }
  // The stamps of every commit after `base`, which is at least oldest_base().
  std::vector<const ChangeSet*> After(uint64_t base) const;
  // As After, with each record's identity, for a caller that caches something for each.
  std::vector<Stamps> RecordsAfter(uint64_t base) const;
  const ChangeSet& last() const { return records_.back().changes; }
  std::optional<uint64_t> DigestAt(uint64_t commit) const;
  size_t WorkAfter(uint64_t base) const;
  size_t records() const { return records_.size(); }

  // Drops what no delta from `base` onwards needs.
  void TrimTo(uint64_t base);
  // Drops the oldest records, but never the last, to fit in `limit`. Those after `keep_from` are
  // merged instead, while that makes enough room. Returns whether it dropped any.
  bool Fit(size_t limit, uint64_t keep_from, const Store& store);
  // Replaces all the records with their union. There must be at least one.
  void ReplaceWithMerged(ChangeSet merged);

 private:
  struct CommitSummary {
    uint64_t commit = 0;
    uint64_t digest = 0;
    size_t work = 0;  // The sum over all commits up to this one.
  };
  struct StampRecord {
    CommitSummary end;
    ChangeSet changes;
    uint64_t serial = 0;
  };
  static size_t Size(const StampRecord& record) {
    return sizeof record + record.changes.MemoryBytes();
  }
  std::deque<StampRecord>::const_iterator FirstAfter(uint64_t commit) const;
  const CommitSummary& newest() const { return records_.empty() ? oldest_ : records_.back().end; }
  void DropOldest();
  void MergeAllButLast(const Store& store);

  CommitSummary oldest_;
  std::deque<StampRecord> records_;
  size_t bytes_ = 0;
  uint64_t last_serial_ = 0;
  ChangeSet spare_;
};

}  // namespace mirrorbus::state
