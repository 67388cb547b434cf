// One collection's entities: their rows, key index and digests, and an optional undo journal.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "lib/state/blob_pool.h"
#include "lib/state/cells.h"
#include "lib/state/hash.h"
#include "lib/state/ids.h"
#include "lib/state/row_arena.h"
#include "lib/state/row_journal.h"
#include "lib/state/view/sparse_rows.h"
#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::state {

class CellMembers;

// The place in `type.columns` of the one with this id. A field's is also its place in
// `type.fields`.
std::optional<uint32_t> ColumnWithId(const schema::EntityType& type, uint16_t id);

// A row holds all that one entity needs, side by side: the header of row_layout.h, each field, then
// a pool handle for each field of variable size. Such a field takes 16 bytes: the value if it is
// short, else its length and hash. So the entity's hash is one pass up to its last field.
//
// Rows sit in pages of slots, unless the table has a view and holds few of its slots. Then it is
// *sparse*: only an entity has a row, and an erased one keeps its row until the journal is reset
// or, with no journal, until the next Create. Only Repack moves rows.
//
// A write does not update the digests until Rehash is called on its row; that keeps a publisher's
// digests at its last commit while edits are open.
class Table {
 public:
  static constexpr uint32_t kPageSlots = detail::TableMemory::kPageSlots;
  // Rows that are worked on together stay in the nearest cache between passes.
  static constexpr size_t kRehashBatch = 32;
  static constexpr size_t kMaxShortBytes = detail::kMaxShortBytes;

  struct Column {
    schema::Storage storage;
    uint32_t offset;
    uint32_t size;           // As in schema::Field.
    uint32_t handle_offset;  // Only for a column of variable size.
    bool fixed() const { return storage == schema::Storage::kFixed; }
  };

  // Finds a slot's memory, live or not, or null if it has none. A loop that stores bytes keeps this
  // copy in registers. Valid until a row is created.
  struct RowLocator {
    uint8_t* const* pages;
    size_t page_count;
    size_t stride;
    const SparseRows* sparse;  // If there is one, there are no pages.

    uint8_t* Address(uint32_t slot) const {
      uint8_t* rows = slot / kPageSlots < page_count ? pages[slot / kPageSlots] : nullptr;
      if (rows != nullptr) [[likely]]
        return rows + slot % kPageSlots * stride;
      return sparse != nullptr ? sparse->Find(slot) : nullptr;
    }
  };

  Table(schema::TypePtr type, uint32_t collection);
  ~Table();
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  const schema::TypePtr& type() const { return type_; }
  const std::vector<Column>& columns() const { return columns_; }
  size_t mask_words() const { return columns_.size() / 64 + 1; }  // For a bit a column.
  size_t hashed_end() const { return hashed_end_; }               // Where a row's last field ends.
  size_t size() const { return size_; }
  uint32_t slots() const { return slots_; }  // Whole pages, up to the highest slot ever used.
  uint64_t digest() const { return digest_; }
  // The memory of its rows, long values and indexes.
  size_t MemoryBytes() const;
  static size_t DirectoryBytes(uint32_t slots) {
    return size_t{slots} / kPageSlots * 3 * sizeof(uint64_t);
  }
  // The digest of whole pages, from slot `first`.
  uint64_t RangeDigest(uint32_t first, uint32_t span) const;

  // ---- Reading. These give null where there is no entity.
  uint8_t* Row(uint32_t slot) const {
    uint8_t* row = Address(slot);
    return row != nullptr && GenerationOf(row) != 0 ? row : nullptr;
  }
  uint8_t* Find(Id id) const {
    uint8_t* row = Row(id.slot);
    return row != nullptr && GenerationOf(row) == id.generation ? row : nullptr;
  }
  uint8_t* FindKey(Bytes key) const;
  uint8_t* From(uint32_t slot) const;
  // The first slot from `slot` on that holds an entity, or slots().
  uint32_t NextSlot(uint32_t slot) const;
  // The row as it was before the open journal.
  const uint8_t* Committed(uint32_t slot) const {
    const uint8_t* row = Address(slot);
    if (row != nullptr && Written(row) != 0) row = Before(row);
    return row != nullptr && GenerationOf(row) != 0 ? row : nullptr;
  }
  MaybeBytes Read(const uint8_t* row, uint32_t column) const {
    const Column& place = columns_[column];
    const uint8_t* at = row + place.offset;
    if (place.fixed()) return Bytes(at, place.size);
    if (const Handle handle = HandleOf(row, place)) return blobs_.Read(handle);
    if (at[0] == 0) return std::nullopt;
    return Bytes(at + 1, std::min<size_t>(at[0] - 1, kMaxShortBytes));
  }
  // Copies those of the bytes that the value has. It does not rebuild an old value, as Read does.
  std::vector<uint8_t> ReadPart(const uint8_t* row, uint32_t column, size_t offset,
                                size_t size) const;
  // For two rows of the table or its journal. It reads long values only if their hashes are equal.
  bool SameValue(const uint8_t* a, const uint8_t* b, uint32_t column) const;
  detail::TableMemory& memory() { return journal_.memory(); }
  RowLocator locator() const { return {pages_.data(), pages_.size(), stride_, sparse_.get()}; }
  void Prefetch(uint32_t slot) const {
    if (const uint8_t* row = Address(slot)) Fetch(row);
  }
  // A row of zeros that is in no slot.
  uint8_t* blank() { return blank_.data(); }
  // A second row in no slot, which takes the writes that are to be thrown away.
  uint8_t* scrap() { return blank_.data() + stride_; }

  // ---- Writing. Touch comes before any direct write to a row's bytes.
  void Reserve(size_t entities);
  // Replaces whatever the slot holds. Call Index once the key is written.
  uint8_t* Create(Id id, Cell cell);
  // The same for entities of distinct slots. With no `cells`, all are in cell 0.
  void Create(std::span<const Id> ids, std::span<const Cell> cells, uint8_t** rows);
  void WriteDefaults(uint8_t* row);  // For a row that was just created.
  // As Write, for a column of variable size that is still absent in a row that was just created.
  void WriteFirst(uint8_t* row, uint32_t column, Bytes value) {
    if (value.size() > kMaxShortBytes) return ReplaceBlob(row, columns_[column], value);
    uint8_t* at = row + columns_[column].offset;
    *at++ = value.size() + 1;
    CopyShort(at, value);
  }
  void Index(const uint8_t* row);
  void Index(std::span<uint8_t* const> rows);  // kRehashBatch rows at most.
  void Erase(uint8_t* row);
  void Touch(uint8_t* row, uint32_t written = detail::kWrittenOther) {
    // An editor puts a row into the journal even where that is off.
    if (Written(row) == 0) {
      if (!journaling_) return;
      AddToJournal(row);
    }
    Save(row + detail::kRowWritten, Written(row) | written);
  }
  // These do nothing if the value is as it was.
  void Write(uint8_t* row, uint32_t column, MaybeBytes value);
  void WriteRange(uint8_t* row, uint32_t column, size_t offset, Bytes bytes);
  void Resize(uint8_t* row, uint32_t column, size_t size);
  // Brings the digests up to date with a row, live or erased.
  void Rehash(uint8_t* row) { Rehash(std::span(&row, 1)); }
  // Rehashes many rows. Meanwhile it fetches as many rows of `ahead`, if given.
  void Rehash(std::span<uint8_t* const> rows, uint8_t* const* ahead = nullptr) {
    digest_ += RehashRows(rows, hashed_end_, collection_, ahead != nullptr ? ahead : rows.data());
  }
  // Rehashes a row, trusting no stored hash of a long value. Returns the bytes that it read.
  size_t RehashFromScratch(uint8_t* row);

  // ---- Views. Once a table has one, only Create may set a row's cell.
  // Erases and rehashes the entities that the change unloads.
  void SetView(const ViewChange& change);
  // About how many entities and cells SetView would look at.
  size_t CountUnloaded(const ViewChange& change) const;
  // The sum of the hashes in these cells, of a view that names its cells one by one.
  uint64_t DigestOfCells(std::span<const Cell> cells);
  // Whether it has a view, and its rows take far more memory or time than its entities need.
  bool NeedsRepack() const;
  // If so, moves every row to new memory, paged or sparse, and frees all that is spare.
  void Repack();

  // ---- The journal: what each touched row held before.
  void set_journaling(bool on) { journaling_ = on; }
  bool journaling() const { return journaling_; }
  bool journal_empty() const { return journal_.empty(); }
  // For a row that is not in it yet. The caller then sets its kRowWritten.
  void AddToJournal(uint8_t* row) { journal_.Add(row); }
  static uint32_t Written(const uint8_t* row) { return Load<uint32_t>(row + detail::kRowWritten); }
  // What a touched row held. It may be a free row.
  uint8_t* Before(const uint8_t* row) const { return journal_.Before(row); }
  // Calls visit(before, row) in order of slot. Either may be a free row.
  template <class Visit>
  void ForEachTouched(Visit visit) const {
    ForEachRowIn(journal_.SortedSlots(), [&](uint8_t* row) { visit(Before(row), row); });
  }
  // The same for the slots whose entity is gone, or has made way for another.
  template <class Visit>
  void ForEachRemoved(Visit visit) const {
    ForEachRowIn(journal_.ErasedSlots(), [&](uint8_t* row) {
      if (GenerationOf(Before(row)) != GenerationOf(row)) visit(Before(row), row);
    });
  }
  // Replaces `rows` with the touched ones, in order of slot.
  void ListTouched(std::vector<uint8_t*>& rows) const;
  // Sets a bit for each field in which a touched row differs from what it held.
  void Differences(const uint8_t* row, std::span<uint64_t> mask) const;
  // If a vector was only edited in place, appends the bytes that differ and returns true.
  bool EditedRanges(const uint8_t* row, uint32_t column, std::vector<ByteRange>& out) const;
  // Notes in the journal what a frame said of a row that is about to be erased.
  enum class Departure : uint8_t { kUntold, kDestroyed, kMoved };
  void MarkDeparture(uint8_t* row, Departure departure) {
    Touch(row);
    if (journaling_) Save(Before(row) + detail::kRowWritten, static_cast<uint32_t>(departure));
  }
  Departure DepartureOf(const uint8_t* row) const {
    return static_cast<Departure>(Written(Before(row)));
  }

  // Takes a row out of the journal. Call ResetJournal once that is done for all.
  void Release(uint8_t* row) {
    if ((Written(row) & detail::kWrittenOther) != 0) FreeReplacedBlobs(row);
    Save<uint32_t>(row + detail::kRowWritten, 0);
  }
  void ResetJournal();
  void ClearJournal();
  void RollBack();

 private:
  class KeyIndex;
  using Handle = BlobPool::Handle;

  uint8_t* Address(uint32_t slot) const { return locator().Address(slot); }
  template <class Visit>
  void ForEachRowIn(std::span<const uint32_t> slots, Visit visit) const {
    const RowLocator rows = locator();
    for (const uint32_t slot : slots) visit(rows.Address(slot));
  }
  static Handle HandleOf(const uint8_t* row, const Column& column) {
    return Load<Handle>(row + column.handle_offset);
  }
  void FreeReplacedBlobs(const uint8_t* row);
  uint8_t* AddRow(uint32_t slot);
  void SizeDirectory();
  void ReleaseErasedRows();
  void SetLive(uint32_t slot, bool live);
  bool IsDense() const;
  void ReplaceBlob(uint8_t* row, const Column& column, MaybeBytes value);
  void ReleaseBlob(uint8_t* row, const Column& column);
  template <class Edit>
  void EditBlob(uint8_t* row, uint32_t column, size_t from, size_t to, Edit edit);

  schema::TypePtr type_;
  uint32_t collection_;
  std::vector<Column> columns_;
  std::vector<uint32_t> blob_columns_;
  size_t hashed_end_ = 0;
  size_t stride_ = 0;
  std::vector<uint8_t> blank_;
  std::vector<uint8_t> defaults_;  // A row that holds the fixed fields' defaults.

  uint32_t slots_ = 0;
  RowArena arena_;
  std::vector<uint8_t*> pages_;
  std::vector<uint64_t> live_;  // A bit for each slot.
  // If there is one, it takes the place of the arena, the pages and the bits for slots.
  std::unique_ptr<SparseRows> sparse_;
  std::vector<uint32_t> erased_;          // Slots that may still have a sparse row, and no entity.
  std::unique_ptr<CellMembers> members_;  // Null until there is a view.
  BlobPool blobs_;
  std::unique_ptr<KeyIndex> keys_;
  size_t size_ = 0;
  uint64_t digest_ = 0;

  bool journaling_ = false;
  RowJournal journal_;
};

}  // namespace mirrorbus::state
