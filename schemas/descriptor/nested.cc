#include "mirrorbus/detail/nested.h"

#include <array>

namespace mirrorbus::schema {
namespace {

class Varint {
 public:
  explicit Varint(uint64_t number) {
    for (; number >= 0x80; number >>= 7) bytes_[size_++] = static_cast<uint8_t>(number | 0x80);
    bytes_[size_++] = static_cast<uint8_t>(number);
  }
  Bytes bytes() const { return {bytes_.data(), size_}; }

 private:
  std::array<uint8_t, 10> bytes_{};
  size_t size_ = 0;
};

}  // namespace

size_t NestedWriter::BeginField(uint16_t id) {
  Append(Varint(id).bytes());
  return BeginElement();
}

size_t NestedWriter::BeginElement() {
  // Most lengths fit this one byte; End makes room for the others.
  out_->push_back(0);
  return out_->size();
}

void NestedWriter::End(size_t mark) {
  const Varint length(out_->size() - mark);
  const Bytes bytes = length.bytes();
  (*out_)[mark - 1] = bytes[0];
  out_->insert(out_->begin() + static_cast<ptrdiff_t>(mark), bytes.begin() + 1, bytes.end());
}

void NestedWriter::Append(Bytes bytes) { out_->insert(out_->end(), bytes.begin(), bytes.end()); }

uint8_t* NestedWriter::Room(size_t size) {
  out_->resize(out_->size() + size);
  return out_->data() + out_->size() - size;
}

void NestedWriter::AppendField(uint16_t id, Bytes value) {
  Append(Varint(id).bytes());
  Append(Varint(value.size()).bytes());
  Append(value);
}

bool NestedReader::NextField(uint16_t& id, Bytes& value) {
  if (rest_.empty()) return false;
  uint32_t number = 0;
  if (!ReadNumber(number) || number < next_id_ || number > UINT16_MAX) return Fail();
  id = static_cast<uint16_t>(number);
  next_id_ = number + 1;
  return NextElement(value) || Fail();
}

bool NestedReader::NextElement(Bytes& value) {
  if (rest_.empty()) return false;
  uint32_t length = 0;
  if (!ReadNumber(length) || length > rest_.size()) return Fail();
  value = rest_.first(length);
  rest_ = rest_.subspan(length);
  return true;
}

MaybeBytes NestedReader::Find(uint16_t id) {
  uint16_t found = 0;
  Bytes value;
  for (NestedReader before = *this; NextField(found, value); before = *this) {
    if (found == id) return value;
    if (found > id) {
      *this = before;
      break;
    }
  }
  return std::nullopt;
}

bool NestedReader::ReadNumber(uint32_t& number) {
  uint64_t sum = 0;
  for (size_t i = 0; i < rest_.size() && i < 5; ++i) {
    const uint8_t byte = rest_[i];
    sum |= uint64_t{byte & 0x7fU} << (7 * i);
    if (byte >= 0x80) continue;
    rest_ = rest_.subspan(i + 1);
    number = static_cast<uint32_t>(sum);
    return sum <= UINT32_MAX && (byte != 0 || i == 0);
  }
  return false;
}

bool NestedReader::Fail() {
  rest_ = {};
  ok_ = false;
  return false;
}

}  // namespace mirrorbus::schema
