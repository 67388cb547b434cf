// Untyped access to stored entities, on which generated code and the typed handles are built.
// Nothing in mirrorbus::detail is for applications. Fields are numbered by their place in the
// program's own type, and values are in their stored form.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "mirrorbus/detail/row_layout.h"
#include "mirrorbus/entity.h"

namespace mirrorbus::client {
struct SenderSchema;
}
namespace mirrorbus::schema {
struct EntityType;
}
namespace mirrorbus::state {
class Table;
}

namespace mirrorbus::detail {

// Maps the program's type onto a table, which may hold another version of it.
struct Binding {
  struct FieldPlace {
    uint32_t offset = 0;  // In the row; 0 if the table lacks the field.
    uint32_t column = 0;
    uint32_t written_bit = 0;
    // Of the byte that says that a struct is absent; 0 if it has none.
    uint32_t absence_offset = 0;
    MaybeBytes fallback;  // The program's default.
  };
  std::vector<FieldPlace> places;
  const schema::EntityType* type = nullptr;  // The program's type.
  state::Table* table = nullptr;
  TableMemory* memory = nullptr;  // The table's.

  uint8_t* blank = nullptr;  // A row of zeros.
  uint32_t id_salt = 0;
  bool allow_private = false;
  absl::Status* edit_error = nullptr;  // Where editors leave their first failure.
  // By slot, for rows that stand in for another table's.
  const std::vector<EntityId>* ids = nullptr;

  // Nested values may have parts that the program's type lacks.
  bool has_unknown_parts = false;
  // If the program's type reads every column, a row's cell and fields end here. Otherwise 0.
  uint32_t compared_end = 0;
  // Where to find what the client lacks on whose behalf rows are read or written just now.
  const std::shared_ptr<const client::SenderSchema>* sender = nullptr;
  const client::SenderSchema* Sender() const { return sender != nullptr ? sender->get() : nullptr; }
};

// How a value differs from a row, in order of what it takes to write it.
enum class Difference : uint8_t {
  kNone,
  kDirect,       // It is valid, and each field can be stored as it is.
  kNeedsRecord,  // It is not valid, or a nested value differs, whose unknown parts must be kept.
};

// For a value of variable size that is too long to sit in a row.
Difference CompareLong(const Binding& binding, const uint8_t* row, size_t field, Bytes value);
// Writes a valid value, with no check.
void StoreField(const Binding& binding, uint8_t* row, size_t field, MaybeBytes value);

// A whole entity outside any store. A field that is never set takes its default.
class Record {
 public:
  void Clear();
  // Makes room for a value, to be filled in before the next call. The room is zeroed.
  uint8_t* Reserve(size_t field, size_t size) {
    if (field >= values_.size() || used_ + size >= bytes_.size()) Grow(field, size);
    values_[field] = {.offset = used_, .size = size, .set = true, .present = true};
    used_ += size;
    return bytes_.data() + used_ - size;
  }
  void Set(size_t field, MaybeBytes value);
  bool IsSet(size_t field) const { return field < values_.size() && values_[field].set; }
  MaybeBytes Get(size_t field) const {
    if (field >= values_.size() || !values_[field].present) return std::nullopt;
    return Bytes(bytes_.data() + values_[field].offset, values_[field].size);
  }

 private:
  struct FieldSlice {
    size_t offset = 0;
    size_t size = 0;
    bool set = false;
    bool present = false;
  };
  void Grow(size_t field, size_t size);

  std::vector<FieldSlice> values_;
  std::vector<uint8_t> bytes_;  // Zeros past `used_`.
  size_t used_ = 0;
};

// The base of generated views. Generated members reach the rest as `this->RowView::Fixed(i)`.
class RowView {
 public:
  RowView() = default;
  RowView(const uint8_t* row, const Binding* binding) : row_(row), binding_(binding) {}

  bool Exists() const { return row_ != nullptr; }
  EntityId Id() const {
    if (binding_->ids != nullptr) [[unlikely]] {
      return (*binding_->ids)[Load<uint32_t>(row_ + kRowSlot)];
    }
    return {Load<uint32_t>(row_ + kRowSlot),
            Load<uint32_t>(row_ + kRowGeneration) + binding_->id_salt};
  }
  Cell InCell() const { return Load<Cell>(row_ + kRowCell); }
  const schema::EntityType& Type() const { return *binding_->type; }

  // A kFixed field. An absent struct gives its default.
  const uint8_t* Fixed(size_t field) const {
    const Binding::FieldPlace& place = binding_->places[field];
    return place.offset != 0 ? row_ + place.offset : place.fallback->data();
  }
  // A field of any kind.
  MaybeBytes Stored(size_t field) const;
  bool SameField(const RowView& other, size_t field) const;

 protected:
  friend struct RowChange;

  const uint8_t* row_ = nullptr;
  const Binding* binding_ = nullptr;
};

// The base of generated editors. A write that cannot be done changes nothing, and makes the next
// Commit fail with the cause. Reads of an entity that does not exist give zeros.
class RowEditor : public RowView {
 public:
  // `generation` is never 0. With the blank row it makes an editor of nothing.
  RowEditor(uint8_t* row, const Binding* binding, uint32_t generation)
      : RowView(row, binding), places_(binding->places.data()), generation_(generation) {}

  bool Exists() const { return Load<uint32_t>(row_ + kRowGeneration) == generation_; }
  explicit operator bool() const { return Exists(); }
  void MoveToCell(Cell cell);

  template <size_t kSize>
  [[gnu::always_inline]] void StoreFixed(size_t field, const uint8_t* value) {
    // Nothing here takes the editor's address, so that a chain of setters keeps it in registers.
    if (!Exists()) [[unlikely]] {
      return FailMissing(binding_);
    }
    auto* row = const_cast<uint8_t*>(row_);
    uint8_t* at = row + places_[field].offset;
    if (DifferingBits<kSize>(at, value) == 0) return;
    const auto written = Load<uint32_t>(row + kRowWritten);
    if (written == 0) {
      TableMemory& memory = *binding_->memory;
      if (memory.journal_size < memory.journal_capacity) [[likely]] {
        memory.AddToJournal(row);
      } else {
        Journal(binding_, row);
      }
    }
    Save(row + kRowWritten, written | places_[field].written_bit);
    std::memcpy(at, value, kSize);
  }
  // Follows StoreFixed of a struct.
  void MarkPresent(size_t field) {
    const uint32_t absence = places_[field].absence_offset;
    if (absence != 0 && row_[absence] != 0 && Exists()) [[unlikely]] {
      ClearAbsence(binding_, const_cast<uint8_t*>(row_), field);
    }
  }
  // A field of any kind but the key.
  void Store(size_t field, MaybeBytes value);
  // Overwrites bytes of a kVector field, within its present size.
  void StoreRange(size_t field, size_t offset, Bytes bytes);
  // Sets a kVector field's size in bytes; new bytes are zero.
  void StoreSize(size_t field, size_t size);
  void Fail(absl::Status cause) const;
  // For a number that a field's quantiser does not accept.
  void FailRange(size_t field, double number) const { FailRange(binding_, field, number); }

 private:
  [[gnu::cold]] static void Journal(const Binding* binding, uint8_t* row);
  static void ClearAbsence(const Binding* binding, uint8_t* row, size_t field);
  [[gnu::cold]] static void FailRange(const Binding* binding, size_t field, double number);
  [[gnu::cold]] static void FailMissing(const Binding* binding);
  bool Allowed(const absl::Status& check) const;

  const Binding::FieldPlace* places_;
  uint32_t generation_;
};

}  // namespace mirrorbus::detail
