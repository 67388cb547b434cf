#include "lib/state/table.h"

#include <array>
#include <functional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "lib/state/view/cell_members.h"
#include "schemas/invariant.h"

namespace mirrorbus::state {
namespace {

// The 16 bytes that stand for a value of variable size. Byte 0 is 0 if it is absent, its length
// plus one if it follows here, and kLongTag if a length and a hash follow instead.
using Reference = std::array<uint8_t, 16>;
constexpr uint8_t kLongTag = 255;
constexpr size_t kLengthAt = 4;
constexpr size_t kHashAt = 8;

// A journal that one large step grew beyond this gives its memory back.
constexpr size_t kKeptJournalBytes = size_t{16} << 20;

// So little spare memory is not worth moving a view's rows for.
constexpr size_t kKeptSpareBytes = size_t{16} << 10;

// Unlike clear(), this frees the memory.
template <class... Vectors>
void FreeVectors(Vectors&... vectors) {
  ((vectors = Vectors()), ...);
}

Reference ReferenceTo(MaybeBytes value) {
  Reference reference{};
  if (value && value->size() <= Table::kMaxShortBytes) {
    reference[0] = value->size() + 1;
    std::copy(value->begin(), value->end(), reference.begin() + 1);
  } else if (value) {
    reference[0] = kLongTag;
    Save<uint32_t>(&reference[kLengthAt], value->size());
    Save(&reference[kHashAt], HashBlocks(*value, 0, value->size()));
  }
  return reference;
}

// Only a table's own index uses this, so it need not be the same everywhere.
uint64_t HashNumberKey(uint64_t key) {
  key *= 0x9e3779b97f4a7c15;
  key = (key ^ key >> 32) * 0xd6e8feb86659fd93;
  return key ^ key >> 32;
}

uint64_t HashKey(Bytes key) {
  if (key.size() == sizeof(uint32_t)) return HashNumberKey(Load<uint32_t>(key.data()));
  if (key.size() == sizeof(uint64_t)) return HashNumberKey(Load<uint64_t>(key.data()));
  return Hash(key);
}

bool Overlaps(Bytes a, Bytes b) {
  return std::less<>()(a.data(), b.data() + b.size()) &&
         std::less<>()(b.data(), a.data() + a.size());
}

}  // namespace

std::optional<uint32_t> ColumnWithId(const schema::EntityType& type, uint16_t id) {
  const std::vector<schema::Field>& columns = type.columns;
  if (id < columns.size() && columns[id].id == id) return id;
  const auto found = std::partition_point(
      columns.begin(), columns.end(), [id](const schema::Field& column) { return column.id < id; });
  if (found == columns.end() || found->id != id) return std::nullopt;
  return found - columns.begin();
}

// Holds slots, found by the keys in their rows. Two slots may share a key, as they can in a mirror
// that is past a gap. A large index is many hash tables, so that no insertion rehashes all its
// keys.
class Table::KeyIndex {
 public:
  static Bytes KeyAt(const Table* table, uint32_t slot) {
    return table->Read(table->Address(slot), *table->type_->key).value_or(Bytes());
  }
  struct Hashed {
    uint32_t slot;
    size_t hash;
  };
  // A fixed key of 4 or 8 bytes to look for. The comparison notes the row that has it.
  template <class Number>
  struct NumberKey {
    Number key;
    uint32_t offset;
    uint8_t** found;
  };
  struct Hasher {
    using is_transparent = void;
    size_t operator()(Hashed entry) const { return entry.hash; }
    size_t operator()(Bytes key) const { return HashKey(key); }
    template <class Number>
    size_t operator()(NumberKey<Number> wanted) const {
      return HashNumberKey(wanted.key);
    }
    size_t operator()(uint32_t slot) const { return HashKey(KeyAt(table, slot)); }
    const Table* table;
  };
  struct Equal {
    using is_transparent = void;
    bool operator()(uint32_t a, uint32_t b) const { return a == b; }
    bool operator()(uint32_t slot, Hashed entry) const { return slot == entry.slot; }
    bool operator()(Hashed entry, uint32_t slot) const { return slot == entry.slot; }
    // An entry outlives its entity if the key was damaged in memory.
    bool operator()(uint32_t slot, Bytes key) const {
      return table->Row(slot) != nullptr && SameBytes(KeyAt(table, slot), key);
    }
    bool operator()(Bytes key, uint32_t slot) const { return (*this)(slot, key); }
    template <class Number>
    bool operator()(uint32_t slot, NumberKey<Number> wanted) const {
      uint8_t* row = table->Address(slot);
      if (row == nullptr) return false;
      Fetch(row);
      if (GenerationOf(row) == 0 || Load<Number>(row + wanted.offset) != wanted.key) return false;
      *wanted.found = row;
      return true;
    }
    const Table* table;
  };
  using Shard = absl::flat_hash_set<uint32_t, Hasher, Equal>;

  explicit KeyIndex(const Table* table)
      : table_(table),
        key_column_(table->columns_[*table->type_->key]),
        shards_(1, Shard(0, Hasher{table}, Equal{table})) {}

  Hashed EntryOf(const uint8_t* row) const {
    return {SlotOf(row), HashKey(table_->Read(row, *table_->type_->key).value_or(Bytes()))};
  }
  // The hash's top bits choose, since each table goes by its low ones.
  Shard& ShardOf(size_t hash) { return shards_[hash >> (8 * sizeof hash - 8) & mask_]; }
  void Insert(Hashed entry) {
    ShardOf(entry.hash).lazy_emplace(entry, [entry](const auto& construct) {
      construct(entry.slot);
    });
  }
  template <class Number>
  [[gnu::flatten]] uint8_t* FindNumber(Number key) {
    const size_t hash = HashNumberKey(key);
    uint8_t* row = nullptr;
    ShardOf(hash).find(NumberKey<Number>{key, key_column_.offset, &row}, hash);
    return row;
  }
  [[gnu::noinline]] uint8_t* FindBytes(Bytes key) {
    const size_t hash = HashKey(key);
    const Shard& shard = ShardOf(hash);
    const auto found = shard.find(key, hash);
    return found == shard.end() ? nullptr : table_->Address(*found);
  }
  uint8_t* Find(Bytes key) {
    if (key_column_.fixed() && key.size() == key_column_.size) {
      if (key.size() == sizeof(uint32_t)) return FindNumber(Load<uint32_t>(key.data()));
      if (key.size() == sizeof(uint64_t)) return FindNumber(Load<uint64_t>(key.data()));
    }
    return FindBytes(key);
  }
  void SplitIfLarge(size_t keys) {
    if (mask_ != 0 || keys < kKeysToSplit) return;
    const Shard whole = std::move(shards_.front());
    shards_.assign(kShards, Shard(0, Hasher{table_}, Equal{table_}));
    mask_ = kShards - 1;
    Reserve(keys);
    for (const uint32_t slot : whole) Insert({slot, Hasher{table_}(slot)});
  }
  void Reserve(size_t keys) {
    for (Shard& shard : shards_) shard.reserve(keys / shards_.size());
  }
  // The shards are about equal.
  size_t bytes() const {
    return shards_.size() * shards_.front().capacity() * (sizeof(uint32_t) + 1);
  }

 private:
  static constexpr size_t kShards = 256;
  static constexpr size_t kKeysToSplit = 57'344;  // A table of 65,535 would grow here.

  const Table* table_;
  Column key_column_;
  std::vector<Shard> shards_;
  size_t mask_ = 0;
};

Table::Table(schema::TypePtr type, uint32_t collection)
    : type_(std::move(type)), collection_(collection) {
  uint32_t offset = detail::kRowFields;
  for (const schema::Field& field : type_->columns) {
    const Column column{.storage = field.storage, .offset = offset, .size = field.size};
    if (!column.fixed()) blob_columns_.push_back(columns_.size());
    offset += column.fixed() ? field.size : sizeof(Reference);
    columns_.push_back(column);
  }
  hashed_end_ = offset;
  for (const uint32_t column : blob_columns_) {
    columns_[column].handle_offset = offset;
    offset += sizeof(Handle);
  }
  stride_ = (offset + 7) / 8 * 8;
  journal_.SetPages(pages_, stride_);
  blank_.resize(2 * stride_);
  defaults_.resize(hashed_end_);
  for (size_t i = 0; i < columns_.size(); ++i) {
    const auto& value = type_->columns[i].default_value;
    if (value && columns_[i].fixed())
      std::copy(value->begin(), value->end(), &defaults_[columns_[i].offset]);
  }
  if (type_->key) keys_ = std::make_unique<KeyIndex>(this);
}

Table::~Table() = default;

size_t Table::MemoryBytes() const {
  return (sparse_ ? sparse_->MemoryBytes() : arena_.used() + DirectoryBytes(slots())) +
         blobs_.bytes() + (keys_ ? keys_->bytes() : 0) + (members_ ? members_->MemoryBytes() : 0);
}

uint64_t Table::RangeDigest(uint32_t first, uint32_t span) const {
  const size_t end = std::min((size_t{first} + span) / kPageSlots, pages_.size());
  uint64_t sum = 0;
  for (uint32_t slot = sparse_ ? sparse_->Next(first) : SparseRows::kNoSlot;
       slot != SparseRows::kNoSlot && slot - first < span; slot = sparse_->Next(slot + 1)) {
    sum += Load<uint64_t>(sparse_->Find(slot) + detail::kRowHash);
  }
  for (size_t page = first / kPageSlots; page < end; ++page) {
    for (size_t i = 0; pages_[page] != nullptr && i < kPageSlots; ++i)
      sum += Load<uint64_t>(pages_[page] + i * stride_ + detail::kRowHash);
  }
  return sum;
}

uint8_t* Table::FindKey(Bytes key) const { return keys_ ? keys_->Find(key) : nullptr; }

uint32_t Table::NextSlot(uint32_t slot) const {
  if (sparse_) {
    slot = sparse_->Next(slot);
    while (sparse_->size() != size_ && slot != SparseRows::kNoSlot && Row(slot) == nullptr)
      slot = sparse_->Next(slot + 1);
    return std::min(slot, slots());
  }
  uint64_t wanted = ~uint64_t{0} << slot % kPageSlots;
  for (size_t page = slot / kPageSlots; page < pages_.size(); ++page, wanted = ~uint64_t{0}) {
    if (const uint64_t live = live_[page] & wanted)
      return page * kPageSlots + std::countr_zero(live);
  }
  return slots();
}

uint8_t* Table::From(uint32_t slot) const { return Address(NextSlot(slot)); }

void Table::Reserve(size_t entities) {
  if (!keys_) return;
  keys_->SplitIfLarge(entities);
  keys_->Reserve(entities);
}

void Table::SetLive(uint32_t slot, bool live) {
  size_ += live ? 1 : -1;
  if (sparse_) return;
  uint64_t& bits = live_[slot / kPageSlots];
  const uint64_t bit = uint64_t{1} << slot % kPageSlots;
  bits = live ? bits | bit : bits & ~bit;
}

void Table::SizeDirectory() {
  const size_t pages = slots_ / kPageSlots;
  pages_.resize(pages);
  live_.resize(pages);
  journal_.SetPages(pages_, stride_);
}

// Gives memory to a slot that has none.
uint8_t* Table::AddRow(uint32_t slot) {
  const uint32_t page = slot / kPageSlots;
  slots_ = std::max(slots_, (page + 1) * kPageSlots);
  if (sparse_) return sparse_->Add(slot);
  if (page >= pages_.size()) SizeDirectory();
  pages_[page] = arena_.Allocate(kPageSlots * stride_);
  return Address(slot);
}

// The journal must be empty, since it refers to erased rows.
void Table::ReleaseErasedRows() {
  for (const uint32_t slot : erased_) {
    uint8_t* row = sparse_->Find(slot);
    if (row == nullptr || GenerationOf(row) != 0) continue;
    Rehash(row);
    sparse_->Remove(slot);
  }
  erased_.clear();
}

uint8_t* Table::Create(Id id, Cell cell) {
  if (!erased_.empty() && journal_empty()) ReleaseErasedRows();
  uint8_t* row = Address(id.slot);
  if (row == nullptr) {
    row = AddRow(id.slot);
  } else if (GenerationOf(row) != 0) {
    Erase(row);
  }
  Save(row + detail::kRowSlot, id.slot);
  Touch(row);
  Save(row + detail::kRowGeneration, id.generation);
  Save(row + detail::kRowCell, cell);
  SetLive(id.slot, true);
  if (members_) members_->Add(cell, id.slot);
  return row;
}

void Table::Create(std::span<const Id> ids, std::span<const Cell> cells, uint8_t** rows) {
  const bool plain = !sparse_ && !journaling_;
  for (size_t i = 0; i < ids.size(); ++i) {
    const Id id = ids[i];
    const Cell cell = cells.empty() ? 0 : cells[i];
    const size_t page = id.slot / kPageSlots;
    const uint64_t bit = uint64_t{1} << id.slot % kPageSlots;
    if (!plain || page >= pages_.size() || pages_[page] == nullptr || (live_[page] & bit) != 0) {
      rows[i] = Create(id, cell);
      continue;
    }
    // Nothing here reads the row, which is seldom in the cache.
    uint8_t* row = rows[i] = pages_[page] + id.slot % kPageSlots * stride_;
    live_[page] |= bit;
    ++size_;
    Save(row + detail::kRowCell, cell);
    Save(row + detail::kRowSlot, id);
    if (members_) members_->Add(cell, id.slot);
  }
}

void Table::WriteDefaults(uint8_t* row) {
  std::copy(defaults_.begin() + detail::kRowFields, defaults_.end(), row + detail::kRowFields);
  for (const uint32_t column : blob_columns_) {
    if (const auto& value = type_->columns[column].default_value) Write(row, column, Bytes(*value));
  }
}

void Table::Index(const uint8_t* row) {
  if (!keys_) return;
  keys_->SplitIfLarge(size_);
  keys_->Insert(keys_->EntryOf(row));
}

void Table::Index(std::span<uint8_t* const> rows) {
  if (!keys_) return;
  keys_->SplitIfLarge(size_);
  std::array<KeyIndex::Hashed, kRehashBatch> entries;
  for (size_t i = 0; i < rows.size(); ++i) {
    entries[i] = keys_->EntryOf(rows[i]);
    keys_->ShardOf(entries[i].hash).prefetch(entries[i]);
  }
  for (const KeyIndex::Hashed entry : std::span(entries).first(rows.size())) keys_->Insert(entry);
}

void Table::Erase(uint8_t* row) {
  Touch(row);
  if (Written(row) != 0) journal_.OnErase(row);
  if (keys_) {
    const KeyIndex::Hashed entry = keys_->EntryOf(row);
    keys_->ShardOf(entry.hash).erase(entry);
  }
  for (const uint32_t column : blob_columns_) ReleaseBlob(row, columns_[column]);
  const Cell cell = CellOf(row);
  Save<Cell>(row + detail::kRowCell, 0);
  std::memset(row + detail::kRowGeneration, 0, stride_ - detail::kRowGeneration);
  SetLive(SlotOf(row), false);
  if (sparse_) erased_.push_back(SlotOf(row));
  if (members_) members_->OnLeft(cell);
}

void Table::SetView(const ViewChange& change) {
  if (slots_ == 0 && !sparse_ && !Covers(change.view, kPublicCells))
    sparse_ = std::make_unique<SparseRows>(stride_);
  const auto unload = [&](uint8_t* row) {
    if (!change.Unloads(CellOf(row))) return false;
    Erase(row);
    Rehash(row);
    return true;
  };
  if (members_ && members_->CanFollow(change)) {
    for (const uint32_t slot : members_->TakeUnloaded(change)) {
      if (uint8_t* row = Row(slot)) unload(row);
    }
    return;
  }
  members_ = std::make_unique<CellMembers>(change.view, [this](uint32_t slot, Cell cell) {
    const uint8_t* row = Row(slot);
    return row != nullptr && CellOf(row) == cell;
  });
  for (uint8_t* row = From(0); row != nullptr; row = From(SlotOf(row) + 1)) {
    if (!unload(row)) members_->Add(CellOf(row), SlotOf(row));
  }
}

size_t Table::CountUnloaded(const ViewChange& change) const {
  return members_ && members_->CanFollow(change) ? members_->CountUnloaded(change) : size_;
}

uint64_t Table::DigestOfCells(std::span<const Cell> cells) {
  uint64_t sum = 0;
  for (const Cell cell : members_&& size_ != 0 ? cells : std::span<const Cell>()) {
    for (const uint32_t slot : members_->SlotsOf(cell))
      sum += Load<uint64_t>(Row(slot) + detail::kRowHash);
  }
  return sum;
}

// Whether pages take about as little memory as sparse rows do. They are quicker.
bool Table::IsDense() const { return size_ != 0 && 8 * size_ >= size_t{7} * slots_; }

bool Table::NeedsRepack() const {
  if (!members_ || !journal_empty()) return false;
  const size_t held = sparse_ ? sparse_->row_bytes() : arena_.used() + DirectoryBytes(slots());
  const size_t needed = size_ * stride_;
  return held > needed + needed / 2 + kKeptSpareBytes || (sparse_ && IsDense());
}

void Table::Repack() {
  if (!NeedsRepack()) return;
  std::vector<const uint8_t*> old_rows;
  old_rows.reserve(size_);
  for (const uint8_t* row = From(0); row != nullptr; row = From(SlotOf(row) + 1))
    old_rows.push_back(row);
  const RowArena old_arena = std::exchange(arena_, RowArena());
  const std::unique_ptr<SparseRows> old_sparse =
      std::exchange(sparse_, IsDense() ? nullptr : std::make_unique<SparseRows>(stride_));
  BlobPool old_blobs = std::exchange(blobs_, {});
  FreeVectors(pages_, live_, erased_);
  size_ = digest_ = 0;
  journal_.Reset(/*kept_bytes=*/0);
  journal_.SetPages(pages_, stride_);
  if (keys_) keys_ = std::make_unique<KeyIndex>(this);
  Reserve(old_rows.size());
  members_->ShrinkToFit();

  for (const uint8_t* old : old_rows) {
    uint8_t* row = Address(SlotOf(old));
    if (row == nullptr) row = AddRow(SlotOf(old));
    std::memcpy(row, old, stride_);
    for (const uint32_t column : blob_columns_) {
      if (const Handle handle = HandleOf(row, columns_[column]))
        Save(row + columns_[column].handle_offset, blobs_.Adopt(old_blobs, handle));
    }
    SetLive(SlotOf(row), true);
    Index(row);
    digest_ += Load<uint64_t>(row + detail::kRowHash);
  }
}

void Table::ReleaseBlob(uint8_t* row, const Column& column) {
  const Handle handle = HandleOf(row, column);
  if (handle == 0) return;
  const Handle before = Written(row) != 0 ? HandleOf(Before(row), column) : 0;
  if (blobs_.IsShadowOf(before, handle)) blobs_.Detach(before);
  if (before != handle) blobs_.Free(handle);  // Otherwise the journal has it.
  Save<Handle>(row + column.handle_offset, 0);
}

void Table::ReplaceBlob(uint8_t* row, const Column& column, MaybeBytes value) {
  const Reference reference = ReferenceTo(value);
  const Handle handle = reference[0] == kLongTag ? blobs_.Add(*value) : 0;
  ReleaseBlob(row, column);
  Save(row + column.offset, reference);
  Save(row + column.handle_offset, handle);
}

// Runs an edit that changes only bytes [from, to) of a pooled value, or its size within them.
template <class Edit>
void Table::EditBlob(uint8_t* row, uint32_t column, size_t from, size_t to, Edit edit) {
  Touch(row);
  const Column& place = columns_[column];
  const Handle handle = HandleOf(row, place);
  if (Written(row) != 0) {
    uint8_t* before = Before(row);
    if (HandleOf(before, place) == handle)
      Save(before + place.handle_offset, blobs_.AddShadow(handle));
    const Handle shadow = HandleOf(before, place);
    if (blobs_.IsShadowOf(shadow, handle)) blobs_.Preserve(shadow, from, to);
  }
  std::vector<uint8_t>& bytes = blobs_.Edit(handle);
  uint8_t* reference = row + place.offset;
  const uint64_t rest = Load<uint64_t>(reference + kHashAt) - HashBlocks(bytes, from, to);
  edit(bytes);
  blobs_.Recount(handle);
  Save<uint32_t>(reference + kLengthAt, bytes.size());
  Save(reference + kHashAt, rest + HashBlocks(bytes, from, to));
}

void Table::Write(uint8_t* row, uint32_t column, MaybeBytes value) {
  const Column& place = columns_[column];
  if (place.fixed()) {
    return WithSize(place.size, [&, at = row + place.offset, from = value->data()](auto size) {
      if (std::memcmp(at, from, size) == 0) return;
      Touch(row, detail::WrittenBit(column));
      std::memmove(at, from, size);
    });
  }
  const MaybeBytes held = Read(row, column);
  if (SameBytes(held, value)) return;
  if (!held && value->size() <= kMaxShortBytes) {
    Touch(row);
    row[place.offset] = value->size() + 1;
    std::copy(value->begin(), value->end(), row + place.offset + 1);
    return;
  }
  if (place.storage == schema::Storage::kVector && held && held->size() > kBlockBytes && value &&
      value->size() > kBlockBytes && !Overlaps(*held, *value)) {
    Resize(row, column, value->size());
    for (size_t at = 0; at < value->size(); at += kBlockBytes) {
      WriteRange(row, column, at, value->subspan(at, std::min(kBlockBytes, value->size() - at)));
    }
    return;
  }
  Touch(row);
  ReplaceBlob(row, place, value);
}

void Table::WriteRange(uint8_t* row, uint32_t column, size_t offset, Bytes bytes) {
  const Column& place = columns_[column];
  if (bytes.empty() || SameBytes(Read(row, column)->subspan(offset, bytes.size()), bytes)) return;
  if (HandleOf(row, place) == 0) {
    Touch(row);
    std::memmove(row + place.offset + 1 + offset, bytes.data(), bytes.size());
    return;
  }
  EditBlob(row, column, offset, offset + bytes.size(), [&](std::vector<uint8_t>& value) {
    std::memmove(&value[offset], bytes.data(), bytes.size());
  });
}

void Table::Resize(uint8_t* row, uint32_t column, size_t size) {
  const MaybeBytes held = Read(row, column);
  const Bytes old = held.value_or(Bytes());
  if (held && old.size() == size) return;
  if (old.size() > kMaxShortBytes && size > kMaxShortBytes) {
    EditBlob(row, column, std::min(size, old.size()), std::max(size, old.size()),
             [size](std::vector<uint8_t>& value) { value.resize(size); });
    return;
  }
  std::vector<uint8_t> value(size);
  std::copy_n(old.begin(), std::min(size, old.size()), value.begin());
  Touch(row);
  ReplaceBlob(row, columns_[column], Bytes(value));
}

size_t Table::RehashFromScratch(uint8_t* row) {
  size_t bytes = stride_;
  for (const uint32_t column : blob_columns_) {
    if (const Handle handle = HandleOf(row, columns_[column])) {
      Save(row + columns_[column].offset, ReferenceTo(blobs_.Read(handle)));
      bytes += blobs_.Read(handle).size();
    }
  }
  Rehash(row);
  return bytes;
}

void Table::ListTouched(std::vector<uint8_t*>& rows) const {
  rows.resize(journal_.slots().size());
  ForEachRowIn(journal_.SortedSlots(), [out = rows.data()](uint8_t* row) mutable { *out++ = row; });
}

void Table::Differences(const uint8_t* row, std::span<uint64_t> mask) const {
  const uint8_t* before = Before(row);
  std::fill(mask.begin(), mask.end(), 0);
  for (size_t column = 0; column < columns_.size(); ++column) {
    const Column& place = columns_[column];
    if (std::memcmp(row + place.offset, before + place.offset,
                    place.fixed() ? place.size : sizeof(Reference)) != 0)
      mask[column / 64] |= uint64_t{1} << column % 64;
  }
}

bool Table::SameValue(const uint8_t* a, const uint8_t* b, uint32_t column) const {
  const Column& place = columns_[column];
  const bool same_in_row = WithSize(place.fixed() ? place.size : sizeof(Reference), [&](auto size) {
    return std::memcmp(a + place.offset, b + place.offset, size) == 0;
  });
  return same_in_row && (place.fixed() || HandleOf(a, place) == HandleOf(b, place) ||
                         SameBytes(Read(a, column), Read(b, column)));
}

std::vector<uint8_t> Table::ReadPart(const uint8_t* row, uint32_t column, size_t offset,
                                     size_t size) const {
  const Column& place = columns_[column];
  if (const Handle handle = place.fixed() ? 0 : HandleOf(row, place))
    return blobs_.ReadPart(handle, offset, size);
  const Bytes part = PartOf(Read(row, column).value_or(Bytes()), offset, size);
  return {part.begin(), part.end()};
}

void Table::FreeReplacedBlobs(const uint8_t* row) {
  for (const uint32_t column : blob_columns_) {
    const Handle handle = HandleOf(Before(row), columns_[column]);
    if (handle != 0 && handle != HandleOf(row, columns_[column])) blobs_.Free(handle);
  }
}

bool Table::EditedRanges(const uint8_t* row, uint32_t column, std::vector<ByteRange>& out) const {
  const Handle before = HandleOf(Before(row), columns_[column]);
  if (!blobs_.IsShadowOf(before, HandleOf(row, columns_[column]))) return false;
  blobs_.Differences(before, out);
  return true;
}

void Table::ResetJournal() {
  MB_INVARIANT(size_ <= slots() && live_.size() == pages_.size());
  journal_.Reset(kKeptJournalBytes);
  if (sparse_) ReleaseErasedRows();
}

void Table::ClearJournal() {
  if (journal_.empty()) return;
  ForEachRowIn(journal_.slots(), [this](uint8_t* row) { Release(row); });
  ResetJournal();
}

void Table::RollBack() {
  ForEachTouched([this](const uint8_t* before, uint8_t* row) {
    if (GenerationOf(row) != 0) Erase(row);
    std::memcpy(row + detail::kRowCell, before + detail::kRowCell, stride_ - detail::kRowCell);
    if (GenerationOf(row) != 0) {
      SetLive(SlotOf(row), true);
      Index(row);
    }
  });
  ClearJournal();
}

}  // namespace mirrorbus::state
