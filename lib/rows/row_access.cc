// The untyped views, editors and collections that the headers in mirrorbus/detail declare.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/rows/binding.h"
#include "lib/rows/unknown_parts.h"
#include "mirrorbus/detail/collection.h"
#include "schemas/descriptor/stored_form.h"

namespace mirrorbus::detail {

MaybeBytes RowView::Stored(size_t field) const {
  const Binding::FieldPlace& place = binding_->places[field];
  if (place.offset != 0 && (place.absence_offset == 0 || row_[place.absence_offset] == 0))
    return binding_->table->Read(row_, place.column);
  return Type().fields[field].may_be_absent ? std::nullopt : place.fallback;
}

bool RowView::SameField(const RowView& other, size_t field) const {
  return state::SameBytes(Stored(field), other.Stored(field));
}

void RowEditor::Fail(absl::Status cause) const { binding_->edit_error->Update(std::move(cause)); }

void RowEditor::FailMissing(const Binding* binding) {
  binding->edit_error->Update(absl::NotFoundError(
      absl::StrCat("a write was made to a ", binding->type->name, " that does not exist")));
}

void RowEditor::FailRange(const Binding* binding, size_t field, double number) {
  const schema::Field& definition = binding->type->fields[field];
  binding->edit_error->Update(schema::RangeError(binding->type->name + "." + definition.name,
                                                 *definition.type.quantiser, number));
}

void RowEditor::ClearAbsence(const Binding* binding, uint8_t* row, size_t field) {
  client::WriteAbsence(*binding, row, field, false);
}

bool RowEditor::Allowed(const absl::Status& check) const {
  if (!Exists()) {
    FailMissing(binding_);
  } else if (!check.ok()) {
    Fail(check);
  }
  return Exists() && check.ok();
}

void RowEditor::Journal(const Binding* binding, uint8_t* row) { binding->table->AddToJournal(row); }

void RowEditor::MoveToCell(Cell cell) {
  if (!Allowed(client::CheckCell(cell, binding_->allow_private))) return;
  auto* row = const_cast<uint8_t*>(row_);
  binding_->table->Touch(row);
  Save(row + kRowCell, cell);
}

void RowEditor::Store(size_t field, MaybeBytes value) {
  absl::Status check = client::CheckValue(Type(), field, value);
  if (Type().key == field && !state::SameBytes(Stored(field), value)) {
    check =
        absl::InvalidArgumentError(absl::StrCat("the key of a ", Type().name, " cannot change"));
  }
  if (!Allowed(check)) return;
  auto* row = const_cast<uint8_t*>(row_);
  if (!client::HoldsTablesOrUnions(Type().fields[field]) ||
      (!binding_->has_unknown_parts && binding_->Sender() == nullptr)) {
    client::WriteField(*binding_, row, field, value);
  } else if (const auto kept = client::KeepUnknownParts(*this, field, value, binding_->Sender());
             Allowed(kept.status())) {
    client::WriteField(*binding_, row, field, *kept ? MaybeBytes(**kept) : std::nullopt);
  }
}

void RowEditor::StoreRange(size_t field, size_t offset, Bytes bytes) {
  const size_t size = Stored(field).value_or(Bytes()).size();
  absl::Status check;
  if (offset > size || bytes.size() > size - offset) {
    const schema::Field& vector = Type().fields[field];
    check = absl::OutOfRangeError(absl::StrCat("a write at element ", offset / vector.size,
                                               " goes past the end of ", Type().name, ".",
                                               vector.name, ", which has ", size / vector.size));
  }
  if (Allowed(check)) {
    binding_->table->WriteRange(const_cast<uint8_t*>(row_), binding_->places[field].column, offset,
                                bytes);
  }
}

void RowEditor::StoreSize(size_t field, size_t size) {
  if (Allowed(client::CheckSize(Type(), field, size))) {
    binding_->table->Resize(const_cast<uint8_t*>(row_), binding_->places[field].column, size);
  }
}

size_t Rows::size() const { return binding_->table != nullptr ? binding_->table->size() : 0; }

RowView Rows::Find(EntityId id) const {
  if (binding_->table == nullptr) return {};
  return {binding_->table->Find({id.slot, id.generation - binding_->id_salt}), binding_};
}

RowView Rows::FindKey(Bytes key) const {
  return {binding_->table != nullptr ? binding_->table->FindKey(key) : nullptr, binding_};
}

RowView Rows::From(uint32_t slot) const {
  return {binding_->table != nullptr ? binding_->table->From(slot) : nullptr, binding_};
}

void RowWriter::Locate(std::span<const EntityId> ids, uint8_t** rows) const {
  const state::Table::RowLocator locator = binding_->table->locator();
  uint8_t* const blank = binding_->blank;
  for (const EntityId id : ids) {
    uint8_t* row = locator.Address(id.slot);
    *rows++ = row != nullptr ? row : blank;
  }
}

void RowWriter::Open(std::span<const EntityId> ids, Opened* opened) const {
  constexpr size_t kAhead = 16;
  const size_t count = std::min(kOpenBatch, ids.size());
  const size_t located = std::min(count + kAhead, ids.size());
  std::array<uint8_t*, kOpenBatch + kAhead> rows;
  uint8_t* const blank = binding_->blank;
  Locate(ids.first(located), rows.data());
  std::fill(rows.begin() + located, rows.begin() + count + kAhead, blank);
  const uint32_t salt = binding_->id_salt;
  state::Table::JournalWriter journal(*binding_->table, count);
  for (size_t i = 0; i < count; ++i) {
    state::Fetch(rows[i + kAhead]);
    uint8_t* const row = rows[i];
    const uint32_t generation = ids[i].generation - salt;
    if (generation == 0 || state::GenerationOf(row) != generation) [[unlikely]] {
      opened[i] = {blank, 1};
      continue;
    }
    opened[i] = {row, generation};
    if (state::Table::Written(row) != 0) continue;
    journal.Add(row);
    Save(row + kRowWritten, kWrittenNothing);
  }
}

}  // namespace mirrorbus::detail
