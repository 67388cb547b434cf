// A queue in one block of memory, which it reuses. A std::deque of large items allocates for every
// few of them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace mirrorbus::client {

// Any change invalidates iterators and references. Its owner limits its size.
template <class T>
class SlidingQueue {
 public:
  using iterator = typename std::vector<T>::iterator;
  using const_iterator = typename std::vector<T>::const_iterator;

  iterator begin() { return items_.begin() + first_; }
  iterator end() { return items_.end(); }
  const_iterator begin() const { return items_.begin() + first_; }
  const_iterator end() const { return items_.end(); }
  bool empty() const { return items_.empty(); }
  size_t size() const { return items_.size() - first_; }
  size_t capacity() const { return items_.capacity(); }
  T& front() { return items_[first_]; }
  const T& front() const { return items_[first_]; }
  const T& back() const { return items_.back(); }
  const T& operator[](size_t place) const { return items_[first_ + place]; }

  template <class... Arguments>
  void emplace_back(Arguments&&... arguments) {
    if (items_.size() == items_.capacity() && first_ >= size()) DropRemoved();
    items_.emplace_back(std::forward<Arguments>(arguments)...);
  }
  void pop_front() { erase(begin()); }
  void erase(iterator item) {
    if (item == begin()) {
      items_[first_++] = T();
    } else {
      items_.erase(item);
    }
    if (first_ == items_.size()) DropRemoved();
  }

 private:
  static constexpr size_t kAlwaysKept = 16;

  // The memory goes too if little of it was used, so that one burst does not hold it for good.
  void DropRemoved() {
    const bool little_used = items_.capacity() > std::max(kAlwaysKept, 4 * items_.size());
    items_.erase(items_.begin(), begin());
    first_ = 0;
    if (little_used) items_.shrink_to_fit();
  }

  std::vector<T> items_;
  size_t first_ = 0;  // The items before this one have been removed.
};

}  // namespace mirrorbus::client
