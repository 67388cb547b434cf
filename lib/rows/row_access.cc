// The untyped views, editors and collections that the headers in mirrorbus/detail declare.
#include <algorithm>
#include <bit>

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
  const Binding::FieldPlace& place = binding_->places[field];
  if (binding_ == other.binding_ && place.offset != 0 && place.absence_offset == 0)
    return binding_->table->SameValue(row_, other.row_, place.column);
  return state::SameBytes(Stored(field), other.Stored(field));
}

Difference CompareLong(const Binding& binding, const uint8_t* row, size_t field, Bytes value) {
  if (value.size() > state::kMaxValueBytes) return Difference::kNeedsRecord;
  return state::SameBytes(binding.table->Read(row, binding.places[field].column), value)
             ? Difference::kNone
             : Difference::kDirect;
}

void StoreField(const Binding& binding, uint8_t* row, size_t field, MaybeBytes value) {
  client::WriteField(binding, row, field, value);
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
  if (!Allowed(client::CheckCell(cell, binding_->allow_private)) || cell == InCell()) return;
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

uint8_t* RowWriter::RowWithKey(Bytes key) const { return bound_.table->FindKey(key); }

void RowWriter::LearnOrder(const uint8_t* row) {
  const uint32_t slot = state::SlotOf(row);
  if (slot >= put_order_.size()) put_order_.resize(bound_.table->slots());
  put_order_[recent_puts_[puts_ % kPutsAhead]].next = slot;
  NotePut(slot);
}

uint8_t* RowWriter::FindAndLearnOrder(Bytes key) {
  uint8_t* row = RowWithKey(key);
  if (row != nullptr) LearnOrder(row);
  return row;
}

bool RowWriter::AllowsCell(Cell cell) const {
  return cell <= kMaxCell || client::CheckCell(cell, bound_.allow_private).ok();
}

void RowWriter::Touch(uint8_t* row) const { bound_.table->Touch(row, kWrittenNothing); }

void RowWriter::Move(uint8_t* row, Cell cell) const {
  bound_.table->Touch(row);
  Save(row + kRowCell, cell);
}

// From the last slot down, so that new entities take the freed slots in order of iteration.
void RowWriter::RemoveAllBut(const SlotSet& kept) {
  const state::Table& table = *bound_.table;
  for (size_t word = (size_t{table.slots()} + 63) / 64; word-- > 0;) {
    for (uint64_t rest = ~kept.Word(word); rest != 0; rest ^= std::bit_floor(rest)) {
      if (const uint8_t* row = table.Row(word * 64 + std::bit_width(rest) - 1)) Remove(IdOf(row));
    }
  }
}

}  // namespace mirrorbus::detail
