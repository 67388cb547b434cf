// The fields of a local store's records: numbers of 8 bytes, and bytes after their count.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/wire/columns.h"
#include "mirrorbus/detail/codec.h"

namespace mirrorbus::client {

class FieldWriter {
 public:
  FieldWriter& Number(uint64_t number) {
    bytes.resize(bytes.size() + sizeof number);
    state::Save(bytes.data() + bytes.size() - sizeof number, number);
    return *this;
  }
  FieldWriter& Sized(wire::Bytes field) {
    Number(field.size());
    bytes.insert(bytes.end(), field.begin(), field.end());
    return *this;
  }
  FieldWriter& Text(std::string_view text) { return Sized(codec::BytesOf(text)); }

  std::vector<uint8_t> bytes;
};

// Past the end of its bytes a reader gives zeros and empty fields, and ok() is false.
class FieldReader : public wire::Cursor {
 public:
  using Cursor::Cursor;
  uint64_t Number() {
    const wire::Bytes field = Take(sizeof(uint64_t));
    return field.empty() ? 0 : state::Load<uint64_t>(field.data());
  }
  wire::Bytes Sized() { return Take(Number()); }
  std::string Text() { return std::string(codec::TextOf(Sized())); }
};

}  // namespace mirrorbus::client
