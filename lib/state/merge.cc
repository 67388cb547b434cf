// The union of change stamps, which is what makes one delta out of many commits.
#include <map>

#include "absl/container/flat_hash_map.h"
#include "lib/state/change_set.h"

namespace mirrorbus::state {
namespace {

class CollectionMerge {
 public:
  CollectionMerge(const Table& table, bool partial)
      : table_(table), partial_(partial), words_(table.mask_words()) {}

  void Add(const ChangeSet& part, const ChangeSet::Group& group) {
    const std::span<const Id> ids = part.IdsOf(group);
    if (IsDeparture(group.kind)) {
      for (size_t i = 0; i < ids.size(); ++i)
        departures_.emplace_back(ids[i], part.CellsLeftBy(group)[i]);
      if (partial_ && group.kind == GroupKind::kDestroyed)
        destroyed_.insert(destroyed_.end(), ids.begin(), ids.end());
      return;
    }
    std::vector<uint64_t> mask(words_);
    std::vector<uint32_t> vectors;
    for (const uint16_t column : part.FieldsOf(group)) {
      mask[column / 64] |= uint64_t{1} << column % 64;
      if (table_.columns()[column].storage == schema::Storage::kVector) vectors.push_back(column);
    }
    for (uint32_t i = 0; i < ids.size(); ++i) {
      const auto [found, added] =
          index_.try_emplace(EntityId{ids[i].slot, ids[i].generation}.bits(), entities_.size());
      if (added) {
        entities_.push_back({.id = ids[i], .index = found->second});
        masks_.resize(masks_.size() + words_);
      }
      const uint32_t entity = found->second;
      entities_[entity].whole |= group.kind == GroupKind::kWhole;
      for (size_t word = 0; word < words_; ++word) masks_[entity * words_ + word] |= mask[word];
      for (const uint32_t column : vectors) {
        Vector& stamps = vectors_[{entity, column}];
        const auto runs = part.RunsOf(group.first_id + i, column);
        stamps.whole |= runs.empty();
        for (const ChangeSet::Run& run : runs) stamps.ranges.push_back(run.bytes);
      }
    }
  }

  void Finish(ChangeSetBuilder& builder) {
    std::sort(departures_.begin(), departures_.end());
    departures_.erase(std::unique(departures_.begin(), departures_.end()), departures_.end());
    std::sort(destroyed_.begin(), destroyed_.end());
    for (const auto& [id, cell] : departures_) {
      const bool gone =
          partial_ ? std::binary_search(destroyed_.begin(), destroyed_.end(), id) : !Exists(id);
      builder.Depart(gone ? GroupKind::kDestroyed : GroupKind::kMoved, id, cell);
    }
    std::sort(entities_.begin(), entities_.end(),
              [](const Entity& a, const Entity& b) { return a.id < b.id; });
    for (const Entity& entity : entities_) {
      if (!Exists(entity.id)) continue;
      if (entity.whole) {
        builder.Whole(entity.id);
        continue;
      }
      builder.Update({&entity.id, 1}, std::span(masks_).subspan(entity.index * words_, words_));
      for (auto it = vectors_.lower_bound({entity.index, 0});
           it != vectors_.end() && it->first.first == entity.index; ++it) {
        if (it->second.whole) continue;
        std::vector<ByteRange>& ranges = it->second.ranges;
        std::sort(ranges.begin(), ranges.end(),
                  [](ByteRange a, ByteRange b) { return a.offset < b.offset; });
        builder.Narrow(it->first.second, ranges);
      }
    }
  }

 private:
  struct Entity {
    Id id;
    uint32_t index = 0;
    bool whole = false;
  };
  struct Vector {
    bool whole = false;
    std::vector<ByteRange> ranges;
  };

  bool Exists(Id id) const {
    const uint8_t* row = table_.Committed(id.slot);
    return row != nullptr && GenerationOf(row) == id.generation;
  }

  const Table& table_;
  const bool partial_;  // A relay's, which lacks entities that exist in other cells.
  size_t words_;
  std::vector<Id> destroyed_;
  std::vector<std::pair<Id, Cell>> departures_;
  absl::flat_hash_map<uint64_t, uint32_t> index_;
  std::vector<Entity> entities_;
  std::vector<uint64_t> masks_;
  std::map<std::pair<uint32_t, uint32_t>, Vector> vectors_;  // By entity and column.
};

}  // namespace

ChangeSet Merge(std::span<const ChangeSet* const> parts, const Store& store) {
  std::map<uint32_t, CollectionMerge> collections;
  for (const ChangeSet* part : parts) {
    for (const ChangeSet::Group& group : part->groups) {
      collections
          .try_emplace(group.collection, store.table(group.collection), store.view.has_value())
          .first->second.Add(*part, group);
    }
  }
  ChangeSet merged;
  ChangeSetBuilder builder;
  for (auto& [collection, merge] : collections) {
    merge.Finish(builder);
    builder.Finish(collection, merged);
  }
  return merged;
}

}  // namespace mirrorbus::state
