// Untyped reading of entities in the past, on which mirrorbus/motion.h is built.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <type_traits>
#include <vector>

#include "mirrorbus/detail/codec.h"
#include "mirrorbus/detail/collection.h"

namespace mirrorbus::detail {

struct ShownRow {
  EntityId id;
  PublisherTime moment;
  RowView newest;  // Of an entity that has since gone, a copy with another id.
  // Only the chosen fields are set. They are in plain form, so that no quantiser rounds them, and
  // have no value where they are absent or null.
  Record chosen;
};

// With no moment, these read at the mirror's. A result is null if there was no such entity then,
// and is valid until the next call.
class MotionRows {
 public:
  virtual ~MotionRows() = default;

  virtual const ShownRow* Find(EntityId id, std::optional<PublisherTime> moment) = 0;
  // The first entity, or the first with an id above `after`.
  virtual const ShownRow* Next(std::optional<EntityId> after,
                               std::optional<PublisherTime> moment) = 0;
  virtual uint64_t samples_dropped() const = 0;
};

// As PastCollection.
class PastRows {
 public:
  virtual ~PastRows() = default;

  virtual MotionRows& rows() = 0;
  virtual PublisherTime MomentOf(ClientId client) const = 0;
  virtual PublisherTime Bound(PublisherTime moment) = 0;
  virtual uint64_t moments_too_old() const = 0;
};

struct ReplayRequest {
  Bytes type;                  // The descriptor of one of the mirror's types.
  std::optional<EntityId> id;  // By default the client's player.
  std::vector<Bytes> inputs;   // The descriptors of the inputs to replay.
  // Is given a collection that holds only a copy of the entity, and the input with its place in
  // `inputs`. All are valid during the call.
  std::function<void(RowWriter&, EntityId, size_t which, const RowView& input)> step;
  // Is given the result, unless there is no such entity.
  std::function<void(const RowView&)> done;
};

template <class Member>
struct PlainMember {
  static Member Load(MaybeBytes plain) {
    return plain ? codec::Plain<Member>::Load(plain->data()) : Member();
  }
};
template <class Element>
struct PlainMember<std::vector<Element>> {
  static std::vector<Element> Load(MaybeBytes plain) {
    return VectorView<codec::Plain<Element>>(plain.value_or(Bytes())).ToVector();
  }
};
template <class Inner>
struct PlainMember<std::optional<Inner>> {
  static std::optional<Inner> Load(MaybeBytes plain) {
    return plain ? std::optional(PlainMember<Inner>::Load(plain)) : std::nullopt;
  }
};

template <class T>
typename Traits<T>::Value ValueOfShown(const ShownRow& row) {
  using Value = typename Traits<T>::Value;
  Value value = typename Traits<T>::View(row.newest).ToValue();
  size_t next = 0;
  codec::Layout<Value>::Fields(
      [&]<class Codec, class Member>([[maybe_unused]] codec::FieldSpec<Codec> field,
                                     [[maybe_unused]] Member Value::*member) {
        [[maybe_unused]] const size_t index = next++;
        if constexpr (codec::FixedSize<Codec> || requires { Codec::kVerbatim; }) {
          if (!row.chosen.IsSet(index)) return;
          value.*member = PlainMember<Member>::Load(row.chosen.Get(index));
          if (const auto flag = codec::AbsenceFlag<Value>(field.id))
            value.*flag = !row.chosen.Get(index);
        }
      });
  return value;
}

}  // namespace mirrorbus::detail
