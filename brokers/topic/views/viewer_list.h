// The viewers of one cell.
#pragma once

#include <cstdint>
#include <vector>

namespace mirrorbus::broker {

class SubscriberView;

// Adding and removing take constant time: a viewer keeps its place, and a free place is reused.
class ViewerList {
 public:
  using Place = uint32_t;

  bool empty() const { return places_.empty(); }
  size_t places() const { return places_.size(); }  // Free ones too.

  // Lists with different salts grow at different lengths. Otherwise one viewer of a crowd would
  // have the lists of all its cells copied.
  Place Add(SubscriberView* view, uint64_t salt) {
    if (free_.empty()) {
      if (const size_t size = places_.size(); size != 0 && size == places_.capacity())
        places_.reserve(size + size / 2 + 1 + salt % size);
      places_.push_back(view);
      return places_.size() - 1;
    }
    const Place place = free_.back();
    free_.pop_back();
    places_[place] = view;
    return place;
  }

  void Remove(Place place) {
    places_[place] = nullptr;
    free_.push_back(place);
    if (free_.size() == places_.size()) *this = {};
  }

  void AppendTo(std::vector<SubscriberView*>& out) const {
    if (free_.empty()) return void(out.insert(out.end(), places_.begin(), places_.end()));
    for (SubscriberView* view : places_) {
      if (view != nullptr) out.push_back(view);
    }
  }

 private:
  std::vector<SubscriberView*> places_;  // Null where it is free.
  std::vector<Place> free_;
};

}  // namespace mirrorbus::broker
