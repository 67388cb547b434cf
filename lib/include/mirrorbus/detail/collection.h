// Untyped collections, and the typed reading that publishers and mirrors share.
//
// Beyond its public names, Traits<T> has for these templates:
//   static Bytes Descriptor();
//   static absl::Status Encode(const Value&, Record&);
//   static absl::Status EncodeFlatBuffer(Bytes, Record&);
//   using Key;  static void EncodeKey(Key, std::vector<uint8_t>&);   where the type has a key
// View is constructible from a RowView, and Editor from a RowEditor.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "mirrorbus/detail/row.h"

namespace mirrorbus::detail {

class Rows {
 public:
  virtual ~Rows() = default;

  virtual size_t size() const;
  virtual RowView Find(EntityId id) const;
  virtual RowView FindKey(Bytes key) const;
  // The first entity at or after a slot.
  virtual RowView From(uint32_t slot) const;
  const schema::EntityType& type() const { return *binding_->type; }
  bool has_unknown_parts() const { return binding_->has_unknown_parts; }

  std::shared_ptr<void> typed;               // The typed handle, made on first use.
  mutable std::vector<uint8_t> key_scratch;  // Reused, so that a look-up allocates nothing.

 protected:
  const Binding* binding_ = nullptr;
};

class RowWriter : public Rows {
 public:
  // Inserts, or updates the entity with the record's key. With no cell, an update stays where it
  // is.
  virtual absl::StatusOr<EntityId> Put(const Record& record, std::optional<Cell> cell) = 0;
  // Overwrites an entity, whose key the record must keep.
  virtual absl::Status Replace(EntityId id, const Record& record, std::optional<Cell> cell) = 0;
  virtual bool Remove(EntityId id) = 0;
  // Gives the memory of each id's slot, or else the blank row.
  void Locate(std::span<const EntityId> ids, uint8_t** rows) const;
  RowEditor EditAt(uint8_t* row, EntityId id) const {
    const uint32_t generation = id.generation - binding_->id_salt;
    const bool found = generation != 0 && Load<uint32_t>(row + kRowGeneration) == generation;
    return {found ? row : binding_->blank, binding_, found ? generation : 1};
  }
  RowEditor Edit(EntityId id) const {
    uint8_t* row = nullptr;
    Locate({&id, 1}, &row);
    return EditAt(row, id);
  }

  template <class Function>
  void EditEach(std::span<const EntityId> ids, Function edit) const {
    std::array<Opened, kOpenBatch> opened;
    const Binding* const binding = binding_;
    for (size_t first = 0; first < ids.size(); first += kOpenBatch) {
      const size_t count = std::min(kOpenBatch, ids.size() - first);
      Open(ids.subspan(first), opened.data());
      for (size_t i = 0; i < count; ++i)
        edit(first + i, RowEditor(opened[i].row, binding, opened[i].generation));
    }
  }

  Record record_scratch;

 private:
  static constexpr size_t kOpenBatch = 64;
  struct Opened {
    uint8_t* row;
    uint32_t generation;
  };
  // Readies the rows of the first batch of ids for writing, and starts fetching the next.
  void Open(std::span<const EntityId> ids, Opened* opened) const;
};

// One of the two is missing for an addition or a removal.
struct RowChange {
  RowView before;
  RowView after;
  RemovalCause cause = RemovalCause::kDestroyed;  // Of a removal.
};

class RowReader : public Rows {
 public:
  virtual void OnChange(std::function<void(const RowChange&)> callback) = 0;
  // Application data: each attachment maps entities to objects that are dropped with them.
  virtual size_t AddAttachment() = 0;
  virtual void* FindAttached(size_t attachment, EntityId id) const = 0;
  virtual void* Attach(size_t attachment, EntityId id, std::shared_ptr<void> object) = 0;
};

template <class T>
concept Keyed = requires { typename Traits<T>::Key; };

template <class T>
struct KeyOfImpl {
  struct Type {};
};
template <Keyed T>
struct KeyOfImpl<T> {
  using Type = typename Traits<T>::Key;
};
template <class T>
using KeyOf = typename KeyOfImpl<T>::Type;

template <class T>
class TypedRows {
 public:
  using View = typename Traits<T>::View;

  class iterator {
   public:
    using iterator_category = std::input_iterator_tag;
    using value_type = View;
    using difference_type = std::ptrdiff_t;
    using pointer = void;
    using reference = View;

    iterator() = default;
    iterator(const Rows* rows, uint32_t slot) : rows_(rows) { Seek(slot); }
    View operator*() const { return View(row_); }
    iterator& operator++() {
      Seek(slot_ + 1);
      return *this;
    }
    iterator operator++(int) {
      iterator old = *this;
      ++*this;
      return old;
    }
    bool operator==(const iterator& other) const { return slot_ == other.slot_; }

   private:
    void Seek(uint32_t slot) {
      row_ = rows_->From(slot);
      slot_ = row_.Exists() ? row_.Id().slot : UINT32_MAX;
    }
    const Rows* rows_ = nullptr;
    RowView row_;
    uint32_t slot_ = UINT32_MAX;
  };

  TypedRows(const TypedRows&) = delete;
  TypedRows& operator=(const TypedRows&) = delete;

  size_t size() const { return rows_.size(); }
  bool empty() const { return size() == 0; }
  // In order of slot. The entity in hand may be edited or removed on the way.
  iterator begin() const { return iterator(&rows_, 0); }
  iterator end() const { return iterator(); }

  std::optional<View> Find(EntityId id) const { return Typed(rows_.Find(id)); }
  std::optional<View> Find(KeyOf<T> key) const
    requires Keyed<T>
  {
    return Typed(FindRow(key));
  }

 protected:
  explicit TypedRows(const Rows& rows) : rows_(rows) {}

  RowView FindRow(KeyOf<T> key) const {
    Traits<T>::EncodeKey(key, rows_.key_scratch);
    return rows_.FindKey(rows_.key_scratch);
  }

 private:
  static std::optional<View> Typed(const RowView& row) {
    return row.Exists() ? std::optional<View>(View(row)) : std::nullopt;
  }
  const Rows& rows_;
};

template <class Handle, class Untyped>
Handle& TypedHandle(Untyped& rows) {
  if (!rows.typed) rows.typed = std::make_shared<Handle>(rows);
  return *static_cast<Handle*>(rows.typed.get());
}

struct Access;  // The library's own way to the private side of the handles.

}  // namespace mirrorbus::detail
