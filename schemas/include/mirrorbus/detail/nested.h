// The framing of nested values. Lengths and ids are LEB128 numbers in their shortest form.
//
//   table    (id, length, stored form) for each field, in order of id. A field that is absent, or
//            equal to its default, is left out; but an absent struct has length 0.
//   union    The tag byte, then the member's stored form. NONE is absent.
//   vector   Of strings, tables or unions: (length, stored form) for each. NONE has length 0.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace mirrorbus::schema {

using Bytes = std::span<const uint8_t>;
using MaybeBytes = std::optional<Bytes>;

// Tables within tables, counting the entity. FlatBuffers' verifier has the same limit.
inline constexpr int kMaxDepth = 64;

// Appends to a buffer.
class NestedWriter {
 public:
  explicit NestedWriter(std::vector<uint8_t>& out) : out_(&out) {}

  // What is appended until End(mark) is the field's, or the element's, stored form.
  size_t BeginField(uint16_t id);
  size_t BeginElement();
  void End(size_t mark);

  void Append(Bytes bytes);
  // Appends zeros, to be filled in before the next call.
  uint8_t* Room(size_t size);
  void AppendField(uint16_t id, Bytes value);

 private:
  std::vector<uint8_t>* out_;
};

// Splits one untrusted table or vector into its parts, without looking inside them.
class NestedReader {
 public:
  explicit NestedReader(Bytes bytes) : rest_(bytes) {}

  // False at the end, and where the framing is bad.
  bool NextField(uint16_t& id, Bytes& value);
  bool NextElement(Bytes& value);
  // False once bad framing was met.
  bool ok() const { return ok_; }

  // Skips to a table's field. Ask in order of id.
  MaybeBytes Find(uint16_t id);

 private:
  bool ReadNumber(uint32_t& number);
  bool Fail();

  Bytes rest_;
  uint32_t next_id_ = 0;
  bool ok_ = true;
};

}  // namespace mirrorbus::schema
