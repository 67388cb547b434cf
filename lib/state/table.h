// One collection's entities: their rows, key index and digests, and an optional undo journal.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "lib/state/blob_pool.h"
#include "lib/state/ids.h"
#include "lib/state/row_arena.h"
#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::state {

// The place in `type.fields` of the field with this id.
std::optional<uint32_t> ColumnWithId(const schema::EntityType& type, uint16_t id);

// A row holds all that one entity needs, side by side: the header of detail/row.h, each field, then
// a pool handle for each field of variable size. Such a field takes 16 bytes: the value if it is
// short, else its length and hash. So the entity's hash is one pass over slot to last field.
//
// Rows never move. A write does not update the digests until Rehash is called on its row; that
// keeps a publisher's digests at its last commit while edits are open.
class Table {
 public:
  static constexpr uint32_t kPageSlots = 64;
  // Rows that are worked on together stay in the nearest cache between passes.
  static constexpr size_t kRehashBatch = 32;

  struct Column {
    schema::Storage storage;
    uint32_t offset;
    uint32_t size;           // As in schema::Field.
    uint32_t handle_offset;  // Unless fixed.
    bool fixed() const { return storage == schema::Storage::kFixed; }
  };

  Table(schema::TypePtr type, uint32_t collection);
  ~Table();
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  const schema::TypePtr& type() const { return type_; }
  const std::vector<Column>& columns() const { return columns_; }
  size_t size() const { return size_; }
  uint32_t slots() const { return pages_.size() * kPageSlots; }
  uint64_t digest() const { return digest_; }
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
  // The row as it was before the open journal.
  const uint8_t* Committed(uint32_t slot) const {
    const uint8_t* row = Address(slot);
    if (row != nullptr && JournalEntry(row) != 0) row = Before(row);
    return row != nullptr && GenerationOf(row) != 0 ? row : nullptr;
  }
  // The same without reading it, for a slot that is known to have held an entity.
  const uint8_t* KnownCommitted(uint32_t slot) const {
    return journal_size_ == 0 ? Address(slot) : Committed(slot);
  }
  MaybeBytes Read(const uint8_t* row, uint32_t column) const;
  // Returns the slot's memory, live or not, or null if it has none.
  uint8_t* Prefetch(uint32_t slot) const {
    uint8_t* row = Address(slot);
    if (row == nullptr) return row;
    __builtin_prefetch(row, 1);
    __builtin_prefetch(row + std::min<size_t>(stride_ - 1, 64), 1);
    __builtin_prefetch(row + std::min<size_t>(stride_ - 1, 128), 1);
    asm volatile("");  // GCC drops calls to a function that does nothing but prefetch.
    return row;
  }
  // A row of zeros that is in no slot.
  uint8_t* blank() { return blank_.data(); }

  // ---- Writing. Touch comes before any direct write to a row's bytes.
  void Reserve(size_t entities);
  // Replaces whatever the slot holds. Call Index once the key is written.
  uint8_t* Create(Id id, Cell cell);
  void Index(const uint8_t* row);
  void Erase(uint8_t* row);
  void Touch(uint8_t* row) {
    if (journaling_ && JournalEntry(row) == 0) AddToJournal(row);
  }
  // Touches the row, and notes in the journal that the field was written.
  void Stamp(uint8_t* row, uint32_t column) {
    if (!journaling_) return;
    Touch(row);
    written_.Set(JournalEntry(row), column);
  }
  // These do nothing if the value is as it was.
  void Write(uint8_t* row, uint32_t column, MaybeBytes value);
  void WriteRange(uint8_t* row, uint32_t column, size_t offset, Bytes bytes);
  void Resize(uint8_t* row, uint32_t column, size_t size);
  // Brings the digests up to date with a row, live or erased.
  void Rehash(uint8_t* row) { Rehash(std::span(&row, 1)); }
  // The same for many. Null rows are skipped.
  void Rehash(std::span<uint8_t* const> rows);
  // The same, trusting no stored hash. Returns the bytes that it read.
  size_t RehashFromScratch(uint8_t* row);

  // ---- The journal: what each touched row held before.
  void set_journaling(bool on) { journaling_ = on; }
  bool journal_empty() const { return journal_size_ == 0; }
  size_t mask_words() const { return written_.words; }
  const detail::WrittenFields& written() const { return written_; }
  // For a row that is not in it yet. Returns its entry.
  uint32_t AddToJournal(uint8_t* row);
  // Calls visit(before, row) in order of slot. Either may be a free row.
  template <class Visit>
  void ForEachTouched(Visit visit) const {
    for (size_t word = 0; word < touched_pages_.size(); ++word) {
      for (uint64_t pages = touched_pages_[word]; pages != 0; pages &= pages - 1) {
        const Page& page = pages_[word * 64 + std::countr_zero(pages)];
        for (uint64_t rows = page.touched; rows != 0; rows &= rows - 1) {
          uint8_t* row = page.rows + std::countr_zero(rows) * stride_;
          visit(Before(row), row);
        }
      }
    }
  }
  // One bit for each field stamped in a touched row.
  const uint64_t* Written(const uint8_t* row) const { return written_.Of(JournalEntry(row)); }
  // If a stamped vector was only edited in place, appends the bytes that differ and returns true.
  bool EditedRanges(const uint8_t* row, uint32_t column, std::vector<ByteRange>& out) const;
  // Notes in the journal, in the bit after the fields', that a row is erased because its entity is
  // no more.
  void MarkDestroyed(uint8_t* row) { Stamp(row, columns_.size()); }
  bool WasDestroyed(const uint8_t* row) const {
    return (Written(row)[columns_.size() / 64] >> columns_.size() % 64 & 1) != 0;
  }
  // ForEachTouched, then ClearJournal, in one pass over the rows.
  template <class Visit>
  void DrainJournal(Visit visit) {
    ForEachTouched([&](const uint8_t* before, uint8_t* row) {
      visit(before, row);
      // Only a journal that owns a pooled value has anything to free.
      for (const uint32_t column : blobs_.empty() ? std::span<const uint32_t>() : blob_columns_) {
        const Handle handle = HandleOf(before, columns_[column]);
        if (handle != 0 && handle != HandleOf(row, columns_[column])) blobs_.Free(handle);
      }
      Save<uint32_t>(row + detail::kRowJournal, 0);
    });
    ResetJournal();
  }
  void ClearJournal() {
    if (journal_size_ != 0) DrainJournal([](const uint8_t*, const uint8_t*) {});
  }
  void RollBack();

 private:
  struct Page {
    uint8_t* rows = nullptr;
    uint64_t digest = 0;
    uint64_t live = 0;
    uint64_t touched = 0;
  };
  class KeyIndex;
  using Handle = BlobPool::Handle;

  uint8_t* Address(uint32_t slot) const {
    if (slot / kPageSlots >= pages_.size()) return nullptr;
    uint8_t* rows = pages_[slot / kPageSlots].rows;
    return rows == nullptr ? nullptr : rows + slot % kPageSlots * stride_;
  }
  static uint32_t JournalEntry(const uint8_t* row) {
    return Load<uint32_t>(row + detail::kRowJournal);
  }
  uint8_t* Before(const uint8_t* row) const {
    return const_cast<uint8_t*>(journal_.data()) + (JournalEntry(row) - 1) * stride_;
  }
  static Handle HandleOf(const uint8_t* row, const Column& column) {
    return Load<Handle>(row + column.handle_offset);
  }
  void GrowJournal();
  void ResetJournal();
  void SetLive(uint32_t slot, bool live);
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

  RowArena arena_;
  std::vector<Page> pages_;
  BlobPool blobs_;
  std::unique_ptr<KeyIndex> keys_;
  size_t size_ = 0;
  uint64_t digest_ = 0;

  bool journaling_ = false;
  size_t journal_size_ = 0;
  size_t journal_capacity_ = 0;
  std::vector<uint8_t> journal_;
  std::vector<uint64_t> masks_;
  detail::WrittenFields written_;
  std::vector<uint64_t> touched_pages_;
};

}  // namespace mirrorbus::state
