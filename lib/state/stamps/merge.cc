// The union of change stamps, which is what makes one delta out of many commits.
#include <algorithm>
#include <bit>
#include <map>

#include "absl/container/inlined_vector.h"
#include "lib/state/stamps/change_set.h"

namespace mirrorbus::state {
namespace {

// The distinct slots of a list, in order. Where they lie close, a bitmap takes the place of
// sorting.
class DistinctSlots {
 public:
  void Clear() {
    slots_.clear();
    words_.clear();
  }
  void Add(std::span<const Id> ids) {
    slots_.resize(slots_.size() + ids.size());
    std::ranges::transform(ids, slots_.end() - std::ssize(ids), &Id::slot);
  }
  size_t size() const { return slots_.size(); }
  // Call it after the last Add, and before the rest.
  void Sort() {
    const size_t words = slots_.empty() ? 0 : std::ranges::max(slots_) / 64 + 1;
    if (words > kMostWordsPerSlot * slots_.size()) {
      std::ranges::sort(slots_);
      slots_.erase(std::unique(slots_.begin(), slots_.end()), slots_.end());
      return;
    }
    words_.resize(words);
    for (size_t i = 0; i < slots_.size();) {
      const uint32_t word = slots_[i] / 64;
      uint64_t bits = 0;
      for (; i < slots_.size() && slots_[i] / 64 == word; ++i)
        bits |= uint64_t{1} << slots_[i] % 64;
      words_[word].bits |= bits;
    }
    slots_.clear();
    for (uint32_t word = 0; word < words; ++word) {
      words_[word].before = slots_.size();
      for (uint64_t bits = words_[word].bits; bits != 0; bits &= bits - 1)
        slots_.push_back(word * 64 + std::countr_zero(bits));
    }
  }

  std::span<const uint32_t> slots() const { return slots_; }
  // Where one of them is in slots().
  uint32_t PlaceOf(uint32_t slot) const {
    if (words_.empty()) return std::ranges::lower_bound(slots_, slot) - slots_.begin();
    const Word& word = words_[slot / 64];
    if (word.bits == UINT64_MAX) return word.before + slot % 64;
    return word.before + std::popcount(word.bits & ((uint64_t{1} << slot % 64) - 1));
  }

 private:
  static constexpr size_t kMostWordsPerSlot = 8;

  struct Word {
    uint64_t bits = 0;
    uint32_t before = 0;  // The slots in all earlier words.
  };
  std::vector<uint32_t> slots_;
  std::vector<Word> words_;
};

class CollectionMerge {
 public:
  void Start(const Table& table, bool partial) {
    table_ = &table;
    partial_ = partial;
    words_ = table.mask_words();
    destroyed_.clear();
    departures_.clear();
    updates_.clear();
    slots_.Clear();
    vectors_.clear();
  }

  void Add(const ChangeSet& part, const ChangeSet::Group& group) {
    const std::span<const Id> ids = part.IdsOf(group);
    if (!IsDeparture(group.kind)) {
      updates_.push_back({&part, &group, slots_.size()});
      slots_.Add(ids);
      return;
    }
    for (size_t i = 0; i < ids.size(); ++i)
      departures_.emplace_back(ids[i], part.CellsLeftBy(group)[i]);
    if (partial_ && group.kind == GroupKind::kDestroyed)
      destroyed_.insert(destroyed_.end(), ids.begin(), ids.end());
  }

  void Finish(ChangeSetBuilder& builder) {
    AddDepartures(builder);
    places_.resize(slots_.size());
    slots_.Sort();
    FindEntities(slots_.slots());
    for (const StampedGroup& update : updates_) Unite(update);
    ReserveSums();
    for (const StampedGroup& update : updates_) AddMoves(update);
    for (uint32_t place = 0; place < entities_.size(); ++place) AddEntity(place, builder);
  }

 private:
  static constexpr size_t kFetchAhead = 16;
  static constexpr uint64_t kFar = INT64_MAX;  // Stands for any distance.

  static constexpr uint32_t kNoPlace = UINT32_MAX;

  struct StampedGroup {
    const ChangeSet* part = nullptr;
    const ChangeSet::Group* group = nullptr;
    size_t first_stamp = 0;  // In `places_`.
  };
  struct MergedEntity {
    Id id;  // Of what the slot holds now. Stamps of its earlier entities are left out.
    bool stamped = false;
    bool whole = false;
    bool mixed = false;    // Its stamps differ in their fields.
    size_t first_sum = 0;  // In `sums_`, which has one for each number of its fields.
  };
  struct MergedVector {
    bool whole = false;
    std::vector<ByteRange> ranges;
  };

  // The generation is 0 if the slot is free.
  Id IdAt(uint32_t slot) const {
    const uint8_t* row = table_->Committed(slot);
    return {slot, row != nullptr ? GenerationOf(row) : 0};
  }

  void AddDepartures(ChangeSetBuilder& builder) {
    std::sort(departures_.begin(), departures_.end());
    departures_.erase(std::unique(departures_.begin(), departures_.end()), departures_.end());
    std::sort(destroyed_.begin(), destroyed_.end());
    for (const auto& [id, cell] : departures_) {
      const bool gone = partial_ ? std::binary_search(destroyed_.begin(), destroyed_.end(), id)
                                 : IdAt(id.slot) != id;
      builder.Depart(gone ? GroupKind::kDestroyed : GroupKind::kMoved, id, cell);
    }
  }

  void FindEntities(std::span<const uint32_t> slots) {
    entities_.assign(slots.size(), {});
    masks_.assign(slots.size() * words_, 0);
    for (size_t place = 0; place < slots.size(); ++place) {
      if (place + kFetchAhead < slots.size()) table_->Prefetch(slots[place + kFetchAhead]);
      entities_[place].id = IdAt(slots[place]);
    }
  }

  void Unite(const StampedGroup& update) {
    const ChangeSet& part = *update.part;
    const ChangeSet::Group& group = *update.group;
    absl::InlinedVector<uint64_t, 2> mask(words_);
    absl::InlinedVector<uint32_t, 4> vectors;
    for (const uint16_t column : part.FieldsOf(group)) {
      mask[column / 64] |= uint64_t{1} << column % 64;
      if (table_->columns()[column].storage == schema::Storage::kVector) vectors.push_back(column);
    }
    const std::span<const Id> ids = part.IdsOf(group);
    for (uint32_t i = 0; i < ids.size(); ++i) {
      const uint32_t place = slots_.PlaceOf(ids[i].slot);
      MergedEntity& entity = entities_[place];
      const bool current = entity.id == ids[i] && entity.id.generation != 0;
      places_[update.first_stamp + i] = current ? place : kNoPlace;
      if (!current) continue;
      uint64_t differing = 0;
      for (size_t word = 0; word < words_; ++word) {
        uint64_t& united = masks_[place * words_ + word];
        differing |= united ^ mask[word];
        united |= mask[word];
      }
      entity.mixed |= entity.stamped && differing != 0;
      entity.stamped = true;
      entity.whole |= group.kind == GroupKind::kWhole;
      for (const uint32_t column : vectors) {
        MergedVector& stamps = vectors_[{place, column}];
        const auto runs = part.RunsOf(group.first_id + i, column);
        stamps.whole |= runs.empty();
        for (const ChangeSet::Run& run : runs) stamps.ranges.push_back(run.bytes);
      }
    }
  }

  std::span<const uint64_t> MaskAt(uint32_t place) const {
    return std::span(masks_).subspan(place * words_, words_);
  }

  // Calls visit(column, how many numbers it has) for each of an entity's fields, in order.
  template <class Visit>
  void ForEachField(uint32_t place, Visit visit) const {
    const std::vector<schema::Field>& columns = table_->type()->columns;
    for (size_t word = 0; word < words_; ++word) {
      for (uint64_t bits = MaskAt(place)[word]; bits != 0; bits &= bits - 1) {
        const size_t column = word * 64 + std::countr_zero(bits);
        visit(column, columns[column].number_sizes.size());
      }
    }
  }

  bool HasFieldsOfPrevious(uint32_t place) const {
    uint64_t differing = place == 0 ? 1 : 0;
    for (size_t word = 0; place != 0 && word < words_; ++word)
      differing |= MaskAt(place)[word] ^ MaskAt(place - 1)[word];
    return differing == 0;
  }

  void ReserveSums() {
    size_t sums = 0;
    size_t count = 0;
    for (uint32_t place = 0; place < entities_.size(); ++place) {
      if (!HasFieldsOfPrevious(place)) {
        count = 0;
        ForEachField(place, [&count](size_t, size_t numbers) { count += numbers; });
      }
      entities_[place].first_sum = sums;
      sums += count;
    }
    sums_.assign(sums, 0);
  }

  // A receiver may be at any commit in between, so moves add up even where they cancel out. A group
  // with no bounds may have moved its numbers any distance.
  void AddMoves(const StampedGroup& update) {
    const ChangeSet::Group& group = *update.group;
    const std::span<const uint16_t> fields = update.part->FieldsOf(group);
    const uint32_t bounded = group.number_count;
    for (uint32_t i = 0; !fields.empty() && i < group.id_count; ++i) {
      const uint32_t place = places_[update.first_stamp + i];
      if (place == kNoPlace) continue;
      uint64_t* sum = sums_.data() + entities_[place].first_sum;
      const MoveBound* bound = update.part->BoundsOf(group, i).data();
      const auto add = [&](size_t numbers) {
        for (uint64_t& each : std::span(sum, numbers))
          each = std::min(each + (bounded != 0 ? (uint64_t{1} << *bound++) - 1 : kFar), kFar);
      };
      if (bounded != 0 && !entities_[place].mixed) {
        add(bounded);
        continue;
      }
      auto field = fields.begin();
      ForEachField(place, [&](size_t column, size_t numbers) {
        if (field != fields.end() && *field == column) {
          ++field;
          add(numbers);
        }
        sum += numbers;
      });
    }
  }

  void AddEntity(uint32_t place, ChangeSetBuilder& builder) {
    const MergedEntity& entity = entities_[place];
    if (!entity.stamped) return;
    if (entity.whole) return builder.Whole(entity.id);
    builder.SelectFields(*table_, MaskAt(place));
    const std::span<MoveBound> bounds = builder.Update({&entity.id, 1});
    for (size_t i = 0; i < bounds.size(); ++i)
      bounds[i] = builder.numbers()[i].BoundOn(sums_[entity.first_sum + i]);
    for (auto it = vectors_.lower_bound({place, 0});
         it != vectors_.end() && it->first.first == place; ++it) {
      if (it->second.whole) continue;
      std::vector<ByteRange>& ranges = it->second.ranges;
      std::sort(ranges.begin(), ranges.end(),
                [](ByteRange a, ByteRange b) { return a.offset < b.offset; });
      builder.Narrow(it->first.second, ranges);
    }
  }

  const Table* table_ = nullptr;
  bool partial_ = false;  // A relay's, which lacks entities that exist in other cells.
  size_t words_ = 0;
  std::vector<Id> destroyed_;
  std::vector<std::pair<Id, Cell>> departures_;
  std::vector<StampedGroup> updates_;
  std::vector<uint32_t> places_;        // Of each update's entity, or kNoPlace if that is gone.
  DistinctSlots slots_;                 // Of the updates.
  std::vector<MergedEntity> entities_;  // One for each of those, in order.
  std::vector<uint64_t> masks_;
  std::vector<uint64_t> sums_;  // The most that each number may have moved.
  std::map<std::pair<uint32_t, uint32_t>, MergedVector> vectors_;  // By place and column.
};

}  // namespace

struct StampMerger::Workspace {
  std::vector<uint32_t> collections;
  CollectionMerge merge;
  ChangeSetBuilder builder;
};

StampMerger::StampMerger() = default;
StampMerger::~StampMerger() = default;

void StampMerger::Merge(std::span<const ChangeSet* const> parts, const Store& store,
                        ChangeSet& merged) {
  // After a merge of more stamps than this, the memory is freed.
  constexpr size_t kMostKeptStamps = 1024;
  if (!workspace_) workspace_ = std::make_unique<Workspace>();
  auto& [collections, merge, builder] = *workspace_;
  collections.clear();
  size_t stamps = 0;
  for (const ChangeSet* part : parts) {
    stamps += part->ids.size() + part->runs.size();
    for (const ChangeSet::Group& group : part->groups) {
      const auto place = std::ranges::lower_bound(collections, group.collection);
      if (place == collections.end() || *place != group.collection)
        collections.insert(place, group.collection);
    }
  }
  merged.Clear();
  for (const uint32_t collection : collections) {
    merge.Start(store.table(collection), store.view.has_value());
    for (const ChangeSet* part : parts) {
      for (const ChangeSet::Group& group : part->groups) {
        if (group.collection == collection) merge.Add(*part, group);
      }
    }
    merge.Finish(builder);
    builder.Finish(collection, merged);
  }
  if (stamps > kMostKeptStamps) workspace_.reset();
}

ChangeSet Merge(std::span<const ChangeSet* const> parts, const Store& store) {
  ChangeSet merged;
  StampMerger().Merge(parts, store, merged);
  return merged;
}

}  // namespace mirrorbus::state
