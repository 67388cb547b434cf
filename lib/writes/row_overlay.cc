#include "lib/writes/row_overlay.h"

#include "lib/rows/binding.h"

namespace mirrorbus::client {

RowOverlay::RowOverlay(const schema::TypePtr& type)
    : store_({.types = {type}, .authority = true}),
      table_(store_.table(0)),
      binding_(Bind(*type, &store_)) {
  binding_.ids = &ids_;
}

std::optional<uint32_t> RowOverlay::Find(state::Bytes key) const {
  const uint8_t* row = empty() ? nullptr : table_.FindKey(key);
  return row != nullptr ? std::optional(state::SlotOf(row)) : std::nullopt;
}

state::Bytes RowOverlay::KeyAt(uint32_t place) const {
  return *table_.Read(table_.Row(place), *binding_.type->key);
}

detail::RowView RowOverlay::At(uint32_t place) const {
  return {exists_[place] ? table_.Row(place) : nullptr, &binding_};
}

uint32_t RowOverlay::Add(state::Bytes key, const detail::RowView& row) {
  const uint32_t place = size();
  ids_.push_back(row.Exists() ? row.Id() : EntityId());
  exists_.push_back(false);
  uint8_t* copy = table_.Create({place, 1}, 0);
  table_.Write(copy, *binding_.type->key, key);
  table_.Index(copy);
  Assign(place, row);
  return place;
}

void RowOverlay::Assign(uint32_t place, const detail::RowView& row) {
  exists_[place] = row.Exists();
  if (!row.Exists()) return;
  uint8_t* copy = table_.Row(place);
  for (uint32_t field = 0; field < binding_.places.size(); ++field) {
    if (field != binding_.type->key) WriteField(binding_, copy, field, row.Stored(field));
  }
  state::Save(copy + detail::kRowCell, row.InCell());
}

void RowOverlay::Assign(uint32_t place, const detail::Record& record, Cell cell) {
  exists_[place] = true;
  uint8_t* copy = table_.Row(place);
  for (uint32_t field = 0; field < binding_.places.size(); ++field)
    WriteField(binding_, copy, field, ValueOf(record, *binding_.type, field));
  state::Save(copy + detail::kRowCell, cell);
}

detail::RowEditor RowOverlay::Edit(std::optional<uint32_t> place, absl::Status& errors,
                                   bool has_unknown_parts, const SenderSchemaPtr& sender) {
  binding_.edit_error = &errors;
  binding_.has_unknown_parts = has_unknown_parts;
  binding_.sender = &sender;
  if (!place || !exists_[*place]) return {binding_.blank, &binding_, 1};
  return {table_.Row(*place), &binding_, 1};
}

void RowOverlay::Clear() {
  for (uint32_t place = 0; place < size(); ++place) table_.Erase(table_.Row(place));
  table_.ClearJournal();  // Editors write one, though nothing here reads it.
  ids_.clear();
  exists_.clear();
}

}  // namespace mirrorbus::client
