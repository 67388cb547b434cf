// A publisher's store: hands out ids, holds open edits, and turns them into commits.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/state/stamps/change_set.h"
#include "lib/state/store.h"

namespace mirrorbus::state {

// Fields are written through the store's tables, whose journals are always on.
class Draft {
 public:
  Draft(Origin origin, uint64_t epoch);
  // Continues `held` in a new epoch, with its ids and commit number. The types of `origin` can hold
  // all its fields.
  Draft(const Store& held, const Origin& origin, uint64_t epoch);

  Store& store() { return store_; }

  // A new entity with default values. Call Table::Index once its key is written.
  absl::StatusOr<uint8_t*> Insert(uint32_t collection, Cell cell);
  void Remove(uint32_t collection, uint8_t* row);

  // Advances the head, and puts what changed into `changes`, which is empty.
  void Commit(int64_t time, uint64_t tick, ChangeSet& changes);
  void Abandon();

 private:
  struct Slots {
    uint32_t first_generation = 1;  // Lower ones may have been used by a predecessor.
    uint32_t generation_step = 1;
    std::vector<uint32_t> generations;  // Each slot's next generation; 0 if it has no more.
    std::vector<uint32_t> free;         // May list slots that Abandon has filled again.
    std::vector<bool> listed;           // Whether each slot is in `free`.
  };
  void Release(uint32_t collection, uint32_t slot);
  void Stamp(Table& table, std::span<uint8_t* const> rows);
  void StampFields(const Table& table, std::span<const uint8_t* const> rows);
  void StampAny(const Table& table, const uint8_t* row);

  Store store_;
  std::vector<Slots> slots_;
  uint32_t generation_ceiling_ = 0;  // Counts open edits too.
  ChangeSetBuilder builder_{/*block_bounds=*/true};
  std::vector<uint8_t*> touched_;
  std::array<Id, kBlockEntities> block_ids_;
  std::vector<uint64_t> mask_;
  std::vector<ByteRange> ranges_;
};

}  // namespace mirrorbus::state
