#include <algorithm>

#include "mirrorbus/detail/row.h"

namespace mirrorbus::detail {

void Record::Clear() {
  std::fill(values_.begin(), values_.end(), FieldSlice());
  std::fill_n(bytes_.begin(), std::min(used_, bytes_.size()), 0);  // It may have been moved from.
  used_ = 0;
}

void Record::Grow(size_t field, size_t size) {
  constexpr size_t kLeastFields = 8;
  constexpr size_t kLeastBytes = 64;
  if (field >= values_.size()) values_.resize(std::max(2 * field, kLeastFields));
  if (used_ + size >= bytes_.size()) bytes_.resize(2 * used_ + size + kLeastBytes);
}

void Record::Set(size_t field, MaybeBytes value) {
  uint8_t* room = Reserve(field, value ? value->size() : 0);
  if (value) std::copy(value->begin(), value->end(), room);
  values_[field].present = value.has_value();
}

}  // namespace mirrorbus::detail
