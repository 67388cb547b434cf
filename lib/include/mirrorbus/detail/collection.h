// Untyped collections, and the typed reading that publishers and mirrors share.
//
// Beyond its public names, Traits<T> has for these templates:
//   static Bytes Descriptor();
//   static absl::Status Encode(const Value&, Record&);
//   static absl::Status EncodeFlatBuffer(Bytes, Record&);
//   static constexpr bool HasRanges(Field);
// and, where the type has a key:
//   using Key;  static constexpr size_t kKeyField;  static Key KeyOf(const Value&);
//   static auto StoredKey(Key);   an array, or Bytes that point into a string
// View is constructible from a RowView, and Editor from a RowEditor.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <ranges>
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

  std::shared_ptr<void> typed;  // The typed handle, made on first use.

 protected:
  const Binding* binding_ = nullptr;
};

class SlotSet {
 public:
  void Add(uint32_t slot) {
    if (slot / 64 >= words_.size()) [[unlikely]]
      words_.resize(size_t{slot} / 32 + 1);
    words_[slot / 64] |= uint64_t{1} << slot % 64;
  }
  // A bit for each of the 64 slots from `index` * 64.
  uint64_t Word(size_t index) const { return index < words_.size() ? words_[index] : 0; }

 private:
  std::vector<uint64_t> words_;
};

// A publisher's table is always in pages.
class RowWriter : public Rows {
 public:
  virtual absl::Status CheckWritable() const = 0;
  // Inserts, or updates the entity with the record's key. With no cell, an update stays where it
  // is.
  virtual absl::StatusOr<EntityId> Put(const Record& record, std::optional<Cell> cell) = 0;
  // Overwrites an entity, whose key the record must keep.
  virtual absl::Status Replace(EntityId id, const Record& record, std::optional<Cell> cell) = 0;
  virtual bool Remove(EntityId id) = 0;
  void RemoveAllBut(const SlotSet& kept);

  // Null if there is no such entity.
  uint8_t* Row(EntityId id) const {
    uint8_t* row = bound_.memory->Address(id.slot);
    const uint32_t generation = id.generation - bound_.id_salt;
    return row != nullptr && generation != 0 && Load<uint32_t>(row + kRowGeneration) == generation
               ? row
               : nullptr;
  }
  EntityId IdOf(const uint8_t* row) const {
    return {Load<uint32_t>(row + kRowSlot), Load<uint32_t>(row + kRowGeneration) + bound_.id_salt};
  }
  void Prefetch(EntityId id) const { PrefetchSlot(id.slot); }

  RowEditor Edit(EntityId id) const { return EditRow(Row(id)); }
  RowEditor EditKey(Bytes key) const { return EditRow(RowWithKey(key)); }
  template <class Id, class Function>
  void EditEach(std::span<const Id> ids, Function edit) const {
    constexpr size_t kAhead = 32;
    for (size_t i = 0; i < std::min(kAhead, ids.size()); ++i) Prefetch(ids[i]);
    for (size_t i = 0; i < ids.size(); ++i) {
      if (i + kAhead < ids.size()) Prefetch(ids[i + kAhead]);
      edit(i, Edit(ids[i]));
    }
  }

  // ---- For putting a generated aggregate, with no Record.

  const Binding& binding() const { return bound_; }
  // False if the publisher has failed, or writes for a client that lacks parts of the schema.
  bool WritesDirectly() const { return failure_->ok() && *bound_.sender == nullptr; }
  bool AllowsCell(Cell cell) const;

  template <size_t kSize>
  bool HasKey(const uint8_t* row, size_t field, const std::array<uint8_t, kSize>& key) const {
    return DifferingBits<kSize>(row + bound_.places[field].offset, key.data()) == 0;
  }
  bool HasKey(const uint8_t* row, size_t field, Bytes key) const {
    return key.size() <= kMaxShortBytes ? HoldsShort(row + bound_.places[field].offset, key)
                                        : CompareLong(bound_, row, field, key) == Difference::kNone;
  }
  // Before the index, it tries the entity that last followed the one that was put last.
  template <class StoredKey>
  uint8_t* FindToPut(size_t field, const StoredKey& key) {
    const uint32_t slot = put_order_[recent_puts_[puts_ % kPutsAhead]].next;
    uint8_t* row = bound_.memory->Address(slot);
    if (row == nullptr || !HasKey(row, field, key) || Load<uint32_t>(row + kRowGeneration) == 0)
        [[unlikely]] {
      return FindAndLearnOrder(key);
    }
    const uint32_t ahead = put_order_[slot].ahead;
    PrefetchSlot(ahead);
    __builtin_prefetch(&put_order_[ahead]);
    NotePut(slot);
    return row;
  }

  // Puts a row into the journal.
  void Touch(uint8_t* row) const;
  // The cell must be allowed.
  void Move(uint8_t* row, Cell cell) const;
  // A row of defaults, which is in the journal. Call EndInsert once its key is written.
  virtual absl::StatusOr<uint8_t*> BeginInsert(Cell cell) = 0;
  virtual void EndInsert(uint8_t* row) = 0;

  Record record_scratch;

 protected:
  explicit RowWriter(const absl::Status& failure) : failure_(&failure) { binding_ = &bound_; }
  void LearnOrder(const uint8_t* row);

  Binding bound_;

 private:
  static constexpr size_t kPutsAhead = 8;
  // The slots that were put after one, the last time.
  struct PutOrder {
    uint32_t next = 0;
    uint32_t ahead = 0;  // By kPutsAhead.
  };

  void PrefetchSlot(uint32_t slot) const {
    if (const uint8_t* row = bound_.memory->Address(slot)) [[likely]] {
      __builtin_prefetch(row, 1);
      __builtin_prefetch(row + 64, 1);
      asm volatile("");  // GCC drops calls to a function that does nothing but prefetch.
    }
  }
  void NotePut(uint32_t slot) {
    uint32_t& oldest = recent_puts_[++puts_ % kPutsAhead];
    put_order_[oldest].ahead = slot;
    oldest = slot;
  }
  RowEditor EditRow(uint8_t* row) const {
    if (row == nullptr) [[unlikely]]
      return {bound_.blank, &bound_, 1};
    return {row, &bound_, Load<uint32_t>(row + kRowGeneration)};
  }
  uint8_t* RowWithKey(Bytes key) const;
  uint8_t* FindAndLearnOrder(Bytes key);

  const absl::Status* failure_;
  // By slot. It has an entry for each slot that it or recent_puts_ names.
  std::vector<PutOrder> put_order_ = std::vector<PutOrder>(1);
  std::array<uint32_t, kPutsAhead> recent_puts_{};  // A ring, whose newest is at puts_.
  size_t puts_ = 0;
};

// One of the two is missing for an addition or a removal.
struct RowChange {
  RowView before;
  RowView after;
  RemovalCause cause = RemovalCause::kDestroyed;  // Of a removal.

  // These are for a kVector field, and do not rebuild the old value of one that was patched.
  // As Change::ChangedRanges.
  std::vector<ElementRange> ChangedRanges(size_t field) const;
  // The stored bytes that `before` has among these.
  std::vector<uint8_t> BytesBefore(size_t field, size_t offset, size_t size) const;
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

template <class Other, class T>
concept OtherThan = !std::same_as<Other, T>;

template <class Range, class T>
concept RefsTo = std::ranges::contiguous_range<Range> &&
                 std::same_as<std::ranges::range_value_t<Range>, EntityRef<T>>;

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
  // A reference to an entity of another type does not compile.
  template <OtherThan<T> Other>
  std::optional<View> Find(EntityRef<Other>) const = delete;

 protected:
  explicit TypedRows(const Rows& rows) : rows_(rows) {}

  RowView FindRow(KeyOf<T> key) const { return rows_.FindKey(Traits<T>::StoredKey(key)); }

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
