// A value for each slot of a collection.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace mirrorbus::broker {

// An array for a whole topic. For a relay's view, which holds few of its slots, a hash table.
template <class Value>
class SlotMap {
 public:
  explicit SlotMap(bool sparse) : sparse_(sparse) {}

  // A slot that has no value gives null, or a default value.
  const Value* Find(uint32_t slot) const {
    if (!sparse_) return slot < array_.size() ? &array_[slot] : nullptr;
    const auto found = table_.find(slot);
    return found != table_.end() ? &found->second : nullptr;
  }
  void Prefetch(uint32_t slot) const {
    if (sparse_) {
      table_.prefetch(slot);
    } else if (slot < array_.size()) {
      __builtin_prefetch(&array_[slot]);
    }
  }

  // Adding or erasing a slot may move the values of the others.
  Value& operator[](uint32_t slot) {
    if (sparse_) return table_[slot];
    if (slot >= array_.size()) array_.resize(slot + 1);
    return array_[slot];
  }
  void Erase(uint32_t slot) {
    if (!sparse_) {
      array_[slot] = {};
    } else if (table_.erase(slot); table_.size() < table_.capacity() / 8) {
      table_.rehash(0);
    }
  }

 private:
  bool sparse_;
  std::vector<Value> array_;
  absl::flat_hash_map<uint32_t, Value> table_;
};

}  // namespace mirrorbus::broker
