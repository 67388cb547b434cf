// Entities as they were a moment ago: for a mirror to draw, and for an authority's hit tests.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <numbers>
#include <optional>
#include <vector>

#include "mirrorbus/detail/motion_rows.h"
#include "mirrorbus/entity.h"

namespace mirrorbus {

inline constexpr Duration kDefaultMotionHistory = std::chrono::seconds(1);
inline constexpr Duration kMaxMotionHistory = std::chrono::seconds(10);

// Which fields to read in the past, and how. Each is a scalar or a struct, or a vector of either.
template <class Field>
struct MotionFields {
  // Numbers that move in straight lines. Those of `position` are together held to `max_speed`.
  std::vector<Field> position{};
  std::vector<Field> linear{};
  // Numbers that wrap at `full_turn`, and quaternions. Both turn the shorter way.
  std::vector<Field> angles{};
  std::vector<Field> rotations{};
  // These keep each value until the moment of the next.
  std::vector<Field> stepped{};
  // An entity jumps, and does not slide, when this field changes,
  std::optional<Field> teleports{};
  // or when its position would move by more than this in a second.
  double max_speed = std::numeric_limits<double>::infinity();
  double full_turn = 2 * std::numbers::pi;
  // While a frame is late, a moving entity goes on for this long, and then returns to its last
  // known place. At most a second. An authority never extrapolates.
  Duration max_extrapolation = std::chrono::milliseconds(50);
};

template <class T>
using MotionOptions = MotionFields<typename Traits<T>::Field>;

// A copy of an entity. Its chosen fields are as of Moment(), and the others are the newest.
template <class T>
class Shown : public Traits<T>::Value {
 public:
  explicit Shown(const detail::ShownRow& row)
      : Traits<T>::Value(detail::ValueOfShown<T>(row)),
        shown_{row.id, row.newest.InCell(), row.moment} {}

  EntityRef<T> Id() const { return shown_.id; }
  Cell InCell() const { return shown_.cell; }
  // In a slower tier of a view, this is further in the past than the mirror's moment.
  PublisherTime Moment() const { return shown_.moment; }

 private:
  struct {
    EntityId id;
    Cell cell;
    PublisherTime moment;
  } shown_;
};

// The entities that existed at one moment. Valid as long as its mirror or publisher.
template <class T>
class SmoothCollection {
 public:
  class iterator {
   public:
    using iterator_category = std::input_iterator_tag;
    using value_type = Shown<T>;
    using difference_type = std::ptrdiff_t;
    using pointer = void;
    using reference = const Shown<T>&;

    iterator() = default;
    explicit iterator(const SmoothCollection& collection)
        : rows_(collection.rows_), moment_(collection.moment_) {
      Seek(std::nullopt);
    }
    const Shown<T>& operator*() const { return *entity_; }
    iterator& operator++() {
      Seek(entity_->Id());
      return *this;
    }
    iterator operator++(int) {
      iterator old = *this;
      ++*this;
      return old;
    }
    bool operator==(const iterator& other) const {
      return entity_ && other.entity_ ? entity_->Id() == other.entity_->Id()
                                      : !entity_ && !other.entity_;
    }

   private:
    void Seek(std::optional<EntityId> after) { entity_ = Typed(rows_->Next(after, moment_)); }
    detail::MotionRows* rows_ = nullptr;
    std::optional<PublisherTime> moment_;
    std::optional<Shown<T>> entity_;
  };

  // With no moment of its own, it follows its mirror's.
  explicit SmoothCollection(detail::MotionRows& rows, std::optional<PublisherTime> moment = {})
      : rows_(&rows), moment_(moment) {}

  iterator begin() const { return iterator(*this); }  // In order of slot.
  iterator end() const { return iterator(); }
  std::optional<Shown<T>> Find(EntityId id) const { return Typed(rows_->Find(id, moment_)); }
  // A reference to an entity of another type does not compile.
  template <detail::OtherThan<T> Other>
  std::optional<Shown<T>> Find(EntityRef<Other>) const = delete;

  // Past values that went early, because one entity had 4,096 of them.
  uint64_t samples_dropped() const { return rows_->samples_dropped(); }

 private:
  static std::optional<Shown<T>> Typed(const detail::ShownRow* row) {
    return row != nullptr ? std::optional(Shown<T>(*row)) : std::nullopt;
  }
  detail::MotionRows* rows_;
  std::optional<PublisherTime> moment_;
};

// A publisher's recent commits of one collection. Valid as long as the publisher.
template <class T>
class PastCollection {
 public:
  explicit PastCollection(detail::PastRows& rows) : rows_(&rows) {}

  // The moment that the client was showing when it made its latest write, which inside an input's
  // callback or a mutator is that write. Without WriteOptions::with_moment, it is the present.
  PublisherTime MomentOf(ClientId client) const { return rows_->MomentOf(client); }
  // A moment before the history, or in the future, is taken for the nearer end.
  SmoothCollection<T> At(PublisherTime moment) const {
    return SmoothCollection<T>(rows_->rows(), rows_->Bound(moment));
  }
  SmoothCollection<T> SeenBy(ClientId client) const { return At(MomentOf(client)); }

  // How often At or SeenBy was given a moment before the history.
  uint64_t moments_too_old() const { return rows_->moments_too_old(); }

 private:
  detail::PastRows* rows_;
};

namespace detail {

// With the fields numbered by their place in the type.
using MotionRequest = MotionFields<size_t>;

template <class Field>
MotionRequest RequestOf(const MotionFields<Field>& options) {
  const auto places = [](const std::vector<Field>& fields) {
    std::vector<size_t> all;
    all.reserve(fields.size());
    for (const Field field : fields) all.push_back(static_cast<size_t>(field));
    return all;
  };
  return {places(options.position),
          places(options.linear),
          places(options.angles),
          places(options.rotations),
          places(options.stepped),
          options.teleports ? std::optional(static_cast<size_t>(*options.teleports)) : std::nullopt,
          options.max_speed,
          options.full_turn,
          options.max_extrapolation};
}

}  // namespace detail
}  // namespace mirrorbus
