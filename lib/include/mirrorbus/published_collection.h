// Editing a publisher's entities.
#pragma once

#include <concepts>
#include <initializer_list>
#include <optional>
#include <ranges>
#include <span>
#include <type_traits>

#include "mirrorbus/detail/collection.h"
#include "mirrorbus/detail/put.h"

namespace mirrorbus {

// The publisher's entities of one type. Reads see open edits. A View or an Editor is valid until
// its entity is removed; strings and vectors read from it, until that field is next written.
template <class T>
class PublishedCollection : public detail::TypedRows<T> {
  struct Replacement;

 public:
  using Value = typename Traits<T>::Value;
  using Editor = typename Traits<T>::Editor;

  explicit PublishedCollection(detail::RowWriter& rows) : detail::TypedRows<T>(rows), rows_(rows) {}

  // Inserts, or updates the entity with this key; only the fields that differ are sent. With no
  // cell, a new entity goes into cell 0 and an existing one stays where it is. A failure changes
  // nothing. Keys are found fastest if they come in the same order each time.
  absl::StatusOr<EntityRef<T>> Put(const Value& value, std::optional<Cell> cell = {}) {
    if constexpr (detail::Keyed<T>) {
      const auto key = Traits<T>::StoredKey(Traits<T>::KeyOf(value));
      if (uint8_t* row = rows_.FindToPut(Traits<T>::kKeyField, key)) [[likely]]
        return Update(row, value, cell);
    }
    return Insert(value, cell);
  }
  // The same, from a finished FlatBuffer whose root is this type's table. It is checked first.
  absl::StatusOr<EntityRef<T>> PutFlatBuffer(std::span<const uint8_t> buffer,
                                             std::optional<Cell> cell = {}) {
    if (absl::Status s = Traits<T>::EncodeFlatBuffer(buffer, Scratch()); !s.ok()) return s;
    return rows_.Put(rows_.record_scratch, cell);
  }
  // Overwrites an entity by id, for types with no key. A key cannot change.
  absl::Status Replace(EntityId id, const Value& value) {
    uint8_t* row = rows_.Row(id);
    if constexpr (detail::Keyed<T>) {
      const auto key = Traits<T>::StoredKey(Traits<T>::KeyOf(value));
      if (row != nullptr && !rows_.HasKey(row, Traits<T>::kKeyField, key)) row = nullptr;
    }
    return row != nullptr ? Update(row, value, {}).status() : ReplaceWithRecord(id, value, {});
  }

  // What ReplaceAll gives its function. Valid during that call.
  class Putter {
   public:
    // As Put. From the first failure on it does nothing, and gives the id of no entity.
    EntityRef<T> operator()(const Value& value, std::optional<Cell> cell = {}) const {
      return collection_->PutAndKeep(*replacement_, value, cell);
    }

   private:
    friend class PublishedCollection;
    Putter(PublishedCollection* collection, Replacement* replacement)
        : collection_(collection), replacement_(replacement) {}
    PublishedCollection* collection_;
    Replacement* replacement_;
  };

  // Calls fill(put), and then removes every entity that was not given to `put`:
  //   status = players.ReplaceAll([&](auto put) {
  //     for (const Hero& hero : world) put({.name = hero.name, .x = hero.x}, hero.cell);
  //   });
  // For a type with no key, each value overwrites the next entity in order of iteration, or is
  // inserted once there is none. If a value fails, or `fill` throws or returns a failed Status,
  // nothing is removed, and the values before it stay as open edits, which Abandon undoes.
  template <class Fill>
    requires(!std::ranges::range<Fill>)
  absl::Status ReplaceAll(Fill fill) {
    Replacement replacement{.status = rows_.CheckWritable()};
    if (!replacement.status.ok()) return replacement.status;
    Putter put(this, &replacement);
    if constexpr (std::is_same_v<decltype(fill(put)), absl::Status>) {
      replacement.status.Update(fill(put));
    } else {
      fill(put);
    }
    if (replacement.status.ok()) rows_.RemoveAllBut(replacement.kept);
    return replacement.status;
  }
  // The same for a range of values.
  template <std::ranges::input_range Values = std::initializer_list<Value>>
  absl::Status ReplaceAll(Values&& values, std::optional<Cell> cell = {}) {
    return ReplaceAll([&values, cell](Putter put) {
      for (const Value& value : values) put(value, cell);
    });
  }

  // False if there is no such entity; a write through it then fails the next Commit.
  Editor Edit(EntityId id) { return Editor(rows_.Edit(id)); }
  Editor Edit(detail::KeyOf<T> key)
    requires detail::Keyed<T>
  {
    return Editor(rows_.EditKey(Traits<T>::StoredKey(key)));
  }

  // Calls edit(index, editor) for each id. For many entities it is faster than Edit, since it
  // fetches their memory ahead.
  template <class Function>
  void EditEach(std::span<const EntityId> ids, Function edit) {
    EditEachOf(ids, edit);
  }
  template <detail::RefsTo<T> Refs, class Function>
  void EditEach(const Refs& refs, Function edit) {
    EditEachOf(std::span<const EntityRef<T>>(refs), edit);
  }

  // Writes one field of many entities, or of none if an id is unknown:
  //   players.SetEach(&game::mb::PlayerEditor::set_hp, ids, hps);
  template <class Setter, class Values>
  absl::Status SetEach(Setter setter, std::span<const EntityId> ids, const Values& values) {
    return SetEachOf(setter, ids, values);
  }
  template <class Setter, detail::RefsTo<T> Refs, class Values>
  absl::Status SetEach(Setter setter, const Refs& refs, const Values& values) {
    return SetEachOf(setter, std::span<const EntityRef<T>>(refs), values);
  }

  // False if there is no such entity.
  bool Remove(EntityId id) { return rows_.Remove(id); }
  bool Remove(detail::KeyOf<T> key)
    requires detail::Keyed<T>
  {
    const detail::RowView row = this->FindRow(key);
    return row.Exists() && Remove(row.Id());
  }

  // A reference to an entity of another type does not compile.
  template <detail::OtherThan<T> Other>
  absl::Status Replace(EntityRef<Other>, const Value&) = delete;
  template <detail::OtherThan<T> Other>
  Editor Edit(EntityRef<Other>) = delete;
  template <detail::OtherThan<T> Other>
  bool Remove(EntityRef<Other>) = delete;

 private:
  using Difference = detail::Difference;

  struct Replacement {
    absl::Status status;
    detail::SlotSet kept{};
    uint32_t next_slot = 0;  // For a type with no key: where the entities not yet reused start.
  };

  // The row has the value's key, if there is one.
  absl::StatusOr<EntityRef<T>> Update(uint8_t* row, const Value& value, std::optional<Cell> cell) {
    const Difference difference = codec::CompareRow(rows_.binding(), row, value);
    const bool moves = cell && *cell != detail::Load<Cell>(row + detail::kRowCell);
    if (difference == Difference::kNeedsRecord || !rows_.WritesDirectly() ||
        (moves && !rows_.AllowsCell(*cell))) [[unlikely]] {
      if (absl::Status s = ReplaceWithRecord(rows_.IdOf(row), value, cell); !s.ok()) return s;
    } else if (moves || difference != Difference::kNone) {
      rows_.Touch(row);
      if (moves) rows_.Move(row, *cell);
      codec::WriteRow(rows_.binding(), row, value);
    }
    return EntityRef<T>(rows_.IdOf(row));
  }

  [[gnu::noinline]] absl::StatusOr<EntityRef<T>> Insert(const Value& value,
                                                        std::optional<Cell> cell) {
    const detail::Binding& binding = rows_.binding();
    if (codec::CompareRow(binding, binding.blank, value) == Difference::kNeedsRecord) {
      if (absl::Status s = Traits<T>::Encode(value, Scratch()); !s.ok()) return s;
      return rows_.Put(rows_.record_scratch, cell);
    }
    const absl::StatusOr<uint8_t*> row = rows_.BeginInsert(cell.value_or(0));
    if (!row.ok()) return row.status();
    codec::WriteRow(binding, *row, value);
    rows_.EndInsert(*row);
    return EntityRef<T>(rows_.IdOf(*row));
  }

  [[gnu::noinline]] absl::Status ReplaceWithRecord(EntityId id, const Value& value,
                                                   std::optional<Cell> cell) {
    if (absl::Status s = Traits<T>::Encode(value, Scratch()); !s.ok()) return s;
    return rows_.Replace(id, rows_.record_scratch, cell);
  }

  absl::StatusOr<EntityRef<T>> PutNext(Replacement& replacement, const Value& value,
                                       std::optional<Cell> cell) {
    if constexpr (!detail::Keyed<T>) {
      const detail::RowView next = rows_.From(replacement.next_slot);
      replacement.next_slot = next.Exists() ? next.Id().slot + 1 : UINT32_MAX;
      if (next.Exists()) return Update(rows_.Row(next.Id()), value, cell);
    }
    return Put(value, cell);
  }

  EntityRef<T> PutAndKeep(Replacement& replacement, const Value& value, std::optional<Cell> cell) {
    if (!replacement.status.ok()) return {};
    const absl::StatusOr<EntityRef<T>> ref = PutNext(replacement, value, cell);
    if (!ref.ok()) [[unlikely]] {
      replacement.status = ref.status();
      return {};
    }
    replacement.kept.Add(ref->slot);
    return *ref;
  }

  template <class Id, class Function>
  void EditEachOf(std::span<const Id> ids, Function& edit) {
    rows_.EditEach(ids, [&edit](size_t i, const detail::RowEditor& row) { edit(i, Editor(row)); });
  }

  template <class Setter, class Id, class Values>
  absl::Status SetEachOf(Setter setter, std::span<const Id> ids, const Values& values) {
    if (ids.size() != std::size(values)) {
      return absl::InvalidArgumentError("SetEach needs as many values as ids");
    }
    for (const EntityId id : ids) {
      if (rows_.Row(id) == nullptr) return absl::NotFoundError("SetEach was given an unknown id");
    }
    auto value = std::begin(values);
    EditEach(ids, [&](size_t, Editor editor) { (editor.*setter)(*value++); });
    return absl::OkStatus();
  }

  detail::Record& Scratch() {
    rows_.record_scratch.Clear();
    return rows_.record_scratch;
  }
  detail::RowWriter& rows_;
};

}  // namespace mirrorbus
