// Copies of a few entities, by key, that stand in for those of a collection.
#pragma once

#include <optional>
#include <vector>

#include "lib/rows/sender_schema.h"
#include "lib/state/store.h"

namespace mirrorbus::client {

// Each key has a place, counted from 0, which holds an entity or says that there is none. Every
// operation costs the same however large the collection is.
class RowOverlay {
 public:
  explicit RowOverlay(const schema::TypePtr& type);
  RowOverlay(const RowOverlay&) = delete;
  RowOverlay& operator=(const RowOverlay&) = delete;

  uint32_t size() const { return ids_.size(); }
  bool empty() const { return ids_.empty(); }
  std::optional<uint32_t> Find(state::Bytes key) const;
  state::Bytes KeyAt(uint32_t place) const;
  detail::RowView At(uint32_t place) const;
  EntityId IdAt(uint32_t place) const { return ids_[place]; }

  // Gives a new key a place, with the row's fields, cell and id if the row exists.
  uint32_t Add(state::Bytes key, const detail::RowView& row);
  // Copies the row's fields and cell to a place, which keeps its id.
  void Assign(uint32_t place, const detail::RowView& row);
  // Fields that the record leaves unset take their defaults.
  void Assign(uint32_t place, const detail::Record& record, Cell cell);
  void SetId(uint32_t place, EntityId id) { ids_[place] = id; }
  // With no place, or no entity there, this is an editor of nothing. The last two arguments are as
  // in detail::Binding.
  detail::RowEditor Edit(std::optional<uint32_t> place, absl::Status& errors,
                         bool has_unknown_parts, const SenderSchemaPtr& sender);
  void Clear();

 private:
  state::Store store_;
  state::Table& table_;
  detail::Binding binding_;
  std::vector<EntityId> ids_;
  std::vector<bool> exists_;
};

}  // namespace mirrorbus::client
