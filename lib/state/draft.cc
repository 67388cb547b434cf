#include "lib/state/draft.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"

namespace mirrorbus::state {
namespace {

// Fields match by id.
void CopyRows(const Table& from, Table& to) {
  std::vector<std::pair<uint32_t, uint32_t>> columns;
  for (uint32_t i = 0; i < from.columns().size(); ++i) {
    if (const auto column = ColumnWithId(*to.type(), from.type()->columns[i].id)) {
      columns.emplace_back(i, *column);
    }
  }
  // A struct whose absence `from` could not store is present.
  std::vector<uint32_t> absences;
  for (const schema::Field& field : from.type()->fields) {
    const auto absence = ColumnWithId(*to.type(), schema::AbsenceColumnId(field.id));
    if (absence && !field.may_be_absent) absences.push_back(*absence);
  }
  constexpr std::array<uint8_t, 1> kPresent = {0};
  to.Reserve(from.size());
  for (const uint8_t* old = from.From(0); old != nullptr; old = from.From(SlotOf(old) + 1)) {
    uint8_t* row = to.Create(IdOf(old), CellOf(old));
    to.WriteDefaults(row);
    for (const auto& [source, target] : columns) to.Write(row, target, from.Read(old, source));
    for (const uint32_t absence : absences) to.Write(row, absence, kPresent);
    to.Index(row);
    to.Rehash(row);
  }
}

// Collections keep their offsets, since their ids may be stored in other entities' fields.
std::vector<uint32_t> ContinuedIdOffsets(const Store& held,
                                         const std::vector<schema::TypePtr>& types) {
  std::vector<uint32_t> used = held.origin().id_offsets;
  std::vector<uint32_t> offsets;
  offsets.reserve(types.size());
  for (const schema::TypePtr& type : types) {
    offsets.push_back(held.Find(type->name) != nullptr ? held.IdOffsetOf(type->name)
                                                       : used.emplace_back(UnusedIdOffset(used)));
  }
  return offsets;
}

// 0 if generations have run out.
uint32_t GenerationAfter(uint32_t generation, uint32_t step) {
  return generation <= UINT32_MAX - step ? generation + step : 0;
}

}  // namespace

Draft::Draft(Origin origin, uint64_t epoch)
    : store_(std::move(origin)), slots_(store_.collections()) {
  store_.head.epoch = epoch;
  store_.SetJournaling(true);
}

Draft::Draft(const Store& held, const Origin& origin, uint64_t epoch)
    : Draft({origin.types, held.origin().id_salt, held.head.epoch, held.head.commit,
             // What was hidden stays hidden.
             origin.authority || held.origin().authority,
             origin.authority ? origin.assigns_views : held.origin().assigns_views,
             ContinuedIdOffsets(held, origin.types)},
            epoch) {
  store_.SetJournaling(false);
  generation_ceiling_ = held.head.generation_ceiling;
  const std::vector<uint32_t>& offsets = store_.origin().id_offsets;
  for (uint32_t collection = 0; collection < store_.collections(); ++collection) {
    Table& table = store_.table(collection);
    if (const Table* old = held.Find(table.type()->name)) CopyRows(*old, table);
    // Collections that were stored with the same offset take turns at generations, so that their
    // new ids differ all the same.
    Slots& slots = slots_[collection];
    const auto turn =
        std::count(offsets.begin(), offsets.begin() + collection, offsets[collection]);
    slots.first_generation = GenerationAfter(generation_ceiling_, turn + 1);
    slots.generation_step = std::ranges::count(offsets, offsets[collection]);
    slots.generations.assign(table.slots(), slots.first_generation);
    slots.listed.resize(table.slots());
    for (uint32_t slot = table.slots(); slot-- > 0;) {
      if (table.Row(slot) == nullptr) Release(collection, slot);
    }
  }
  store_.head = held.head;
  store_.head.epoch = epoch;
  store_.head.digest = store_.Digest();
  store_.SetJournaling(true);
}

void Draft::Release(uint32_t collection, uint32_t slot) {
  Slots& slots = slots_[collection];
  // A slot that has used up its generations is retired.
  if (slots.listed[slot] || slots.generations[slot] == 0) return;
  slots.listed[slot] = true;
  slots.free.push_back(slot);
}

absl::StatusOr<uint8_t*> Draft::Insert(uint32_t collection, Cell cell) {
  Table& table = store_.table(collection);
  Slots& slots = slots_[collection];
  uint32_t slot = 0;
  do {
    if (slots.free.empty()) {
      if (slots.generations.size() == kMaxSlots || slots.first_generation == 0) {
        return absl::ResourceExhaustedError(
            absl::StrCat("a collection holds at most ", kMaxSlots, " entities"));
      }
      slots.free.push_back(slots.generations.size());
      slots.generations.push_back(slots.first_generation);
      slots.listed.push_back(true);
    }
    slot = slots.free.back();
    slots.free.pop_back();
    slots.listed[slot] = false;
  } while (table.Row(slot) != nullptr);
  const uint32_t generation = slots.generations[slot];
  slots.generations[slot] = GenerationAfter(generation, slots.generation_step);
  generation_ceiling_ = std::max(generation_ceiling_, generation);
  uint8_t* row = table.Create({slot, generation}, cell);
  table.WriteDefaults(row);
  return row;
}

void Draft::Remove(uint32_t collection, uint8_t* row) {
  store_.table(collection).Erase(row);
  Release(collection, SlotOf(row));
}

// Stamps the fields of `mask_` in the rows, with how far their numbers have moved.
void Draft::StampFields(const Table& table, std::span<const uint8_t* const> rows) {
  std::array<const uint8_t*, kBlockEntities> befores;
  while (!rows.empty()) {
    const size_t count = std::min(rows.size(), builder_.SelectFields(table, mask_));
    for (size_t i = 0; i < count; ++i) {
      block_ids_[i] = IdOf(rows[i]);
      befores[i] = table.Before(rows[i]);
    }
    const std::span<MoveBound> bounds = builder_.Update(std::span(block_ids_).first(count));
    RaiseToMoves(builder_.numbers(), rows.first(count), befores.data(), bounds);
    rows = rows.subspan(count);
  }
}

// Stamps a change of any kind, by comparing the row with what it held before.
void Draft::StampAny(const Table& table, const uint8_t* row) {
  const uint8_t* before = table.Before(row);
  const bool same_entity = GenerationOf(before) == GenerationOf(row);
  if (!same_entity || CellOf(before) != CellOf(row)) {
    if (GenerationOf(before) != 0) {
      builder_.Depart(same_entity ? GroupKind::kMoved : GroupKind::kDestroyed, IdOf(before),
                      CellOf(before));
    }
    if (GenerationOf(row) != 0) builder_.Whole(IdOf(row));
    return;
  }
  table.Differences(row, mask_);
  if (std::all_of(mask_.begin(), mask_.end(), [](uint64_t word) { return word == 0; })) return;
  StampFields(table, {&row, 1});
  for (uint32_t column = 0; column < table.columns().size(); ++column) {
    if (table.columns()[column].storage != schema::Storage::kVector ||
        (mask_[column / 64] >> column % 64 & 1) == 0)
      continue;
    ranges_.clear();
    if (table.EditedRanges(row, column, ranges_)) builder_.Narrow(column, ranges_);
  }
}

// Takes the rows, a batch at most, out of the journal.
void Draft::Stamp(Table& table, std::span<uint8_t* const> rows) {
  for (auto row = rows.begin(); row != rows.end();) {
    const uint32_t written = Table::Written(*row);
    if ((written & detail::kWrittenOther) != 0) {
      StampAny(table, *row);
      table.Release(*row++);
      continue;
    }
    const auto first = row;
    for (; row != rows.end() && Table::Written(*row) == written; ++row)
      Save<uint32_t>(*row + detail::kRowWritten, 0);
    std::fill(mask_.begin() + 1, mask_.end(), 0);
    mask_[0] = written & ~detail::kWrittenNothing;
    if (mask_[0] != 0) StampFields(table, {&*first, static_cast<size_t>(row - first)});
  }
}

void Draft::Commit(int64_t time, uint64_t tick, ChangeSet& changes) {
  constexpr size_t kBatch = Table::kRehashBatch;
  for (uint32_t collection = 0; collection < store_.collections(); ++collection) {
    Table& table = store_.table(collection);
    if (table.journal_empty()) continue;
    mask_.resize(table.mask_words());
    table.ListTouched(touched_);
    const size_t count = touched_.size();
    touched_.resize(count + kBatch, table.blank());
    for (size_t first = 0; first < count; first += kBatch) {
      const auto batch = std::span(touched_).subspan(first, std::min(kBatch, count - first));
      // The journal is in the order of the edits, so the processor cannot foresee these reads.
      for (const uint8_t* row : batch) __builtin_prefetch(table.Before(row) + detail::kRowFields);
      table.Rehash(batch, &touched_[first + kBatch]);
      Stamp(table, batch);
    }
    table.ResetJournal();
    builder_.Finish(collection, changes);
  }
  store_.head = {.epoch = store_.head.epoch,
                 .commit = store_.head.commit + 1,
                 .digest = store_.Digest(),
                 .time = time,
                 .tick = tick,
                 .generation_ceiling = generation_ceiling_,
                 .published = store_.head.commit + 1};
}

void Draft::Abandon() {
  for (uint32_t collection = 0; collection < store_.collections(); ++collection) {
    Table& table = store_.table(collection);
    table.ForEachTouched([&](const uint8_t* before, const uint8_t* row) {
      if (GenerationOf(before) == 0) Release(collection, SlotOf(row));
    });
    table.RollBack();
  }
}

}  // namespace mirrorbus::state
