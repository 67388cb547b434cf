#include "lib/writes/collection_writer.h"

#include "absl/strings/str_cat.h"
#include "lib/rows/binding.h"
#include "lib/rows/unknown_parts.h"
#include "mirrorbus/detail/codec.h"

namespace mirrorbus::client {

absl::Status OpenEdits::CheckWritable() const {
  if (!failure.ok() || !awaiting_state) return failure;
  return absl::FailedPreconditionError(
      "the state to take over has not arrived: call WaitLive first");
}

CollectionWriter::CollectionWriter(OpenEdits& edits, schema::TypePtr type, uint32_t collection)
    : RowWriter(edits.failure), edits_(edits), type_(std::move(type)), collection_(collection) {
  Rebind();
}

void CollectionWriter::Rebind() {
  bound_ = Bind(*type_, &edits_.draft->store());
  bound_.edit_error = &edits_.edit_error;
  bound_.sender = &edits_.sender;
  ForgetOrder();
}

absl::StatusOr<uint8_t*> CollectionWriter::BeginInsert(Cell cell) {
  MB_RETURN_IF_ERROR(edits_.CheckWritable());
  MB_RETURN_IF_ERROR(CheckCell(cell, bound_.allow_private));
  return edits_.draft->Insert(collection_, cell);
}

void CollectionWriter::EndInsert(uint8_t* row) {
  bound_.table->Index(row);
  if (order_) order_->emplace(codec::TextOf(KeyOf({row, binding_})));
  if (type_->key) LearnOrder(row);
}

absl::Status CollectionWriter::Check(const detail::Record& record, std::optional<Cell> cell) const {
  MB_RETURN_IF_ERROR(edits_.CheckWritable());
  return CheckRecord(record, type(), cell, bound_.allow_private);
}

template <class Value>
absl::StatusOr<EntityId> CollectionWriter::Write(uint8_t* row, std::optional<Cell> cell,
                                                 Value value) {
  const bool added = row == nullptr;
  if (added) {
    MB_ASSIGN_OR_RETURN(row, edits_.draft->Insert(collection_, cell.value_or(0)));
  }
  for (size_t field = 0; field < bound_.places.size(); ++field)
    WriteField(bound_, row, field, value(field));
  if (cell && *cell != state::CellOf(row))
    detail::RowEditor(row, binding_, state::GenerationOf(row)).MoveToCell(*cell);
  if (added) EndInsert(row);
  return IdOf(row);
}

absl::StatusOr<EntityId> CollectionWriter::WriteRecord(uint8_t* row, std::optional<Cell> cell,
                                                       const detail::Record& record) {
  if (row == nullptr || (!bound_.has_unknown_parts && !edits_.sender))
    return Write(row, cell, [&](size_t field) { return ValueOf(record, *type_, field); });
  MB_ASSIGN_OR_RETURN(const detail::Record kept,
                      KeepUnknownParts({row, binding_}, record, edits_.sender.get()));
  return Write(row, cell, [&kept](size_t field) { return kept.Get(field); });
}

void CollectionWriter::Erase(uint8_t* row) {
  if (order_) EraseKey(*order_, KeyOf({row, binding_}));
  edits_.draft->Remove(collection_, row);
}

absl::StatusOr<EntityId> CollectionWriter::Put(const detail::Record& record,
                                               std::optional<Cell> cell) {
  MB_RETURN_IF_ERROR(Check(record, cell));
  const std::optional<size_t> key = type().key;
  return WriteRecord(key ? bound_.table->FindKey(*ValueOf(record, *type_, *key)) : nullptr, cell,
                     record);
}

absl::Status CollectionWriter::Replace(EntityId id, const detail::Record& record,
                                       std::optional<Cell> cell) {
  MB_RETURN_IF_ERROR(Check(record, cell));
  uint8_t* row = Row(id);
  if (row == nullptr) return absl::NotFoundError(absl::StrCat("no ", type().name, " has that id"));
  if (const auto key = type().key;
      key && !state::SameBytes(Find(id).Stored(*key), ValueOf(record, *type_, *key))) {
    return absl::InvalidArgumentError(absl::StrCat("the key of a ", type().name, " cannot change"));
  }
  return WriteRecord(row, cell, record).status();
}

bool CollectionWriter::Remove(EntityId id) {
  uint8_t* row = Row(id);
  if (row != nullptr) Erase(row);
  return row != nullptr;
}

const KeyOrder& CollectionWriter::Order() {
  if (!order_) order_ = OrderKeys(*this);
  return *order_;
}

absl::Status CollectionWriter::CheckRoom(size_t entities) const {
  if (size() + entities <= state::kMaxSlots) return edits_.CheckWritable();
  return absl::ResourceExhaustedError(
      absl::StrCat("a collection holds at most ", state::kMaxSlots, " entities"));
}

void CollectionWriter::Set(detail::Bytes key, const detail::RowView& row) {
  uint8_t* held = bound_.table->FindKey(key);
  if (row.Exists()) {
    edits_.edit_error.Update(
        Write(held, row.InCell(), [&row](size_t field) { return row.Stored(field); }).status());
  } else if (held != nullptr) {
    Erase(held);
  }
}

}  // namespace mirrorbus::client
