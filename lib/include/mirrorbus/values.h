// The types that generated code uses for tables, unions and vectors.
#pragma once

#include <cassert>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace mirrorbus {

namespace codec {
template <class T>
struct Union;
}

// Like std::optional, but on the heap, so that a table can hold one of its own kind.
template <class T>
class Box {
 public:
  Box() = default;
  Box(std::nullopt_t) {}
  template <class U = T>
    requires std::same_as<std::remove_cvref_t<U>, T>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): the constraint rules out a Box.
  Box(U&& value) : value_(new T(std::forward<U>(value))) {}
  Box(const Box& other) : value_(other ? new T(*other) : nullptr) {}
  Box(Box&& other) noexcept : value_(std::exchange(other.value_, nullptr)) {}
  Box& operator=(Box other) noexcept {
    std::swap(value_, other.value_);
    return *this;
  }
  ~Box() { delete value_; }

  bool has_value() const { return value_ != nullptr; }
  explicit operator bool() const { return has_value(); }
  T& operator*() { return *value_; }
  const T& operator*() const { return *value_; }
  T* operator->() { return value_; }
  const T* operator->() const { return value_; }
  T& emplace() { return *(*this = Box(T{})); }
  void reset() { *this = Box(); }

  bool operator==(const Box& other) const {
    return has_value() == other.has_value() && (!has_value() || **this == *other);
  }

 private:
  T* value_ = nullptr;  // std::unique_ptr would need T complete while T is being defined.
};

// The base of generated unions. A member cannot change once it is made, so copies share it.
class UnionValue {
 public:
  // Declared so that a move copies, and never leaves a tag without its member.
  UnionValue() = default;
  UnionValue(const UnionValue&) = default;
  UnionValue& operator=(const UnionValue&) = default;

  // False for NONE, which is also how a member from a newer schema reads.
  explicit operator bool() const { return tag_ != 0; }

 protected:
  uint8_t Tag() const { return tag_; }
  template <class Derived, class Member>
  static Derived Make(uint8_t tag, Member member) {
    Derived made;
    UnionValue& base = made;
    base.tag_ = tag;
    base.member_ = std::make_shared<Member>(std::move(member));
    base.equal_ = [](const void* a, const void* b) {
      return *static_cast<const Member*>(a) == *static_cast<const Member*>(b);
    };
    return made;
  }
  // By reference, since a table may still be incomplete where its union is defined.
  template <class Derived, class Member>
  static Derived Copy(uint8_t tag, const Member& member) {
    return Make<Derived, Member>(tag, member);
  }
  template <class Member>
  const Member* Get(uint8_t tag) const {
    return tag == tag_ ? static_cast<const Member*>(member_.get()) : nullptr;
  }
  bool Equals(const UnionValue& other) const {
    return tag_ == other.tag_ && (tag_ == 0 || equal_(member_.get(), other.member_.get()));
  }

 private:
  template <class T>
  friend struct codec::Union;

  uint8_t tag_ = 0;
  std::shared_ptr<const void> member_;
  bool (*equal_)(const void*, const void*) = nullptr;
};

// Reads a stored vector of scalars, enums or structs in place. Elements come by value, since they
// may be unaligned or quantised. An absent vector reads as empty.
template <class Codec>
class VectorView {
 public:
  using value_type = typename Codec::Value;

  class iterator {
   public:
    using iterator_concept = std::forward_iterator_tag;
    using iterator_category = std::input_iterator_tag;
    using value_type = typename Codec::Value;
    using difference_type = std::ptrdiff_t;
    using pointer = void;
    using reference = value_type;

    iterator() = default;
    explicit iterator(const uint8_t* at) : at_(at) {}
    value_type operator*() const { return Codec::Load(at_); }
    iterator& operator++() {
      at_ += Codec::kSize;
      return *this;
    }
    iterator operator++(int) { return iterator(std::exchange(at_, at_ + Codec::kSize)); }
    bool operator==(const iterator&) const = default;

   private:
    const uint8_t* at_ = nullptr;
  };
  using const_iterator = iterator;

  VectorView() = default;
  explicit VectorView(std::span<const uint8_t> bytes)
      : bytes_(bytes.first(bytes.size() - bytes.size() % Codec::kSize)) {}

  size_t size() const { return bytes_.size() / Codec::kSize; }
  bool empty() const { return bytes_.empty(); }
  value_type operator[](size_t index) const {
    assert(index < size());
    return Codec::Load(bytes_.data() + index * Codec::kSize);
  }
  iterator begin() const { return iterator(bytes_.data()); }
  iterator end() const { return iterator(bytes_.data() + bytes_.size()); }
  // The stored form, which for a [ubyte] is the elements themselves.
  std::span<const uint8_t> bytes() const { return bytes_; }

  std::vector<value_type> ToVector() const {
    std::vector<value_type> values;
    values.reserve(size());
    for (const value_type value : *this) values.push_back(value);
    return values;
  }

 private:
  std::span<const uint8_t> bytes_;
};

// A setter's argument: {1, 2, 3}, or a vector, array or span. It refers to the elements.
template <class T>
class Items {
 public:
  Items() = default;
  Items(std::initializer_list<T> items) : Items(std::span<const T>(items.begin(), items.size())) {}
  template <std::ranges::contiguous_range Range>
    requires std::same_as<std::ranges::range_value_t<Range>, T>
  Items(const Range& items) : data_(std::ranges::data(items)), size_(std::ranges::size(items)) {}
  Items(const std::vector<bool>& items)
    requires std::same_as<T, bool>
      : bits_(&items), size_(items.size()) {}

  size_t size() const { return size_; }
  const T* data() const { return data_; }  // Null for a std::vector<bool>.
  T operator[](size_t index) const {
    if constexpr (std::same_as<T, bool>) {
      if (bits_ != nullptr) return (*bits_)[index];
    }
    return data_[index];
  }

 private:
  const T* data_ = nullptr;
  const std::vector<bool>* bits_ = nullptr;
  size_t size_ = 0;
};

}  // namespace mirrorbus
