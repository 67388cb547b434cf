// Editing a publisher's entities.
#pragma once

#include <optional>
#include <span>

#include "mirrorbus/detail/collection.h"

namespace mirrorbus {

// The publisher's entities of one type. Reads see open edits. A View or an Editor is valid until
// its entity is removed; strings and vectors read from it, until that field is next written.
template <class T>
class PublishedCollection : public detail::TypedRows<T> {
 public:
  using Value = typename Traits<T>::Value;
  using Editor = typename Traits<T>::Editor;

  explicit PublishedCollection(detail::RowWriter& rows) : detail::TypedRows<T>(rows), rows_(rows) {}

  // Inserts, or updates the entity with this key; only the fields that differ are sent. With no
  // cell, a new entity goes into cell 0 and an existing one stays where it is.
  absl::StatusOr<EntityId> Put(const Value& value, std::optional<Cell> cell = {}) {
    if (absl::Status s = Traits<T>::Encode(value, Scratch()); !s.ok()) return s;
    return rows_.Put(rows_.record_scratch, cell);
  }
  // The same, from a finished FlatBuffer whose root is this type's table. It is checked first.
  absl::StatusOr<EntityId> PutFlatBuffer(std::span<const uint8_t> buffer,
                                         std::optional<Cell> cell = {}) {
    if (absl::Status s = Traits<T>::EncodeFlatBuffer(buffer, Scratch()); !s.ok()) return s;
    return rows_.Put(rows_.record_scratch, cell);
  }
  // Overwrites an entity by id, for types with no key. A key cannot change.
  absl::Status Replace(EntityId id, const Value& value) {
    if (absl::Status s = Traits<T>::Encode(value, Scratch()); !s.ok()) return s;
    return rows_.Replace(id, rows_.record_scratch, {});
  }

  // False if there is no such entity; a write through it then fails the next Commit.
  Editor Edit(EntityId id) { return Editor(rows_.Edit(id)); }
  Editor Edit(detail::KeyOf<T> key)
    requires detail::Keyed<T>
  {
    return Edit(IdOf(key));
  }

  // Calls edit(index, editor) for each id. For many entities it is faster than Edit, since it
  // fetches their memory ahead.
  template <class Function>
  void EditEach(std::span<const EntityId> ids, Function edit) {
    rows_.EditEach(ids, [&edit](size_t i, const detail::RowEditor& row) { edit(i, Editor(row)); });
  }

  // Writes one field of many entities, or of none if an id is unknown:
  //   players.SetEach(&game::mb::PlayerEditor::set_hp, ids, hps);
  template <class Setter, class Values>
  absl::Status SetEach(Setter setter, std::span<const EntityId> ids, const Values& values) {
    if (ids.size() != std::size(values)) {
      return absl::InvalidArgumentError("SetEach needs as many values as ids");
    }
    for (const EntityId id : ids) {
      if (!rows_.Find(id).Exists()) return absl::NotFoundError("SetEach was given an unknown id");
    }
    auto value = std::begin(values);
    EditEach(ids, [&](size_t, Editor editor) { (editor.*setter)(*value++); });
    return absl::OkStatus();
  }

  // False if there is no such entity.
  bool Remove(EntityId id) { return rows_.Remove(id); }
  bool Remove(detail::KeyOf<T> key)
    requires detail::Keyed<T>
  {
    return Remove(IdOf(key));
  }

 private:
  EntityId IdOf(detail::KeyOf<T> key) const {
    const detail::RowView row = this->FindRow(key);
    return row.Exists() ? row.Id() : EntityId{};
  }
  detail::Record& Scratch() {
    rows_.record_scratch.Clear();
    return rows_.record_scratch;
  }
  detail::RowWriter& rows_;
};

}  // namespace mirrorbus
