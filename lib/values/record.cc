#include <algorithm>

#include "mirrorbus/detail/row.h"

namespace mirrorbus::detail {

void Record::Clear() {
  values_.clear();
  bytes_.clear();
}

uint8_t* Record::Reserve(size_t field, size_t size) {
  if (field >= values_.size()) values_.resize(field + 1);
  const size_t offset = bytes_.size();
  values_[field] = {.offset = offset, .size = size, .set = true, .present = true};
  bytes_.resize(offset + size);
  return bytes_.data() + offset;
}

void Record::Set(size_t field, MaybeBytes value) {
  uint8_t* room = Reserve(field, value ? value->size() : 0);
  if (value) std::copy(value->begin(), value->end(), room);
  values_[field].present = value.has_value();
}

MaybeBytes Record::Get(size_t field) const {
  if (!IsSet(field) || !values_[field].present) return std::nullopt;
  return Bytes(bytes_).subspan(values_[field].offset, values_[field].size);
}

}  // namespace mirrorbus::detail
