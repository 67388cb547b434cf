// Builds an ordinary FlatBuffer from a nested value, by its descriptor.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "flatbuffers/flatbuffers.h"
#include "lib/values/flatbuffer.h"
#include "lib/values/sort_key.h"
#include "schemas/descriptor/stored_form.h"
#include "schemas/status_macros.h"

namespace mirrorbus::values {
namespace {

using schema::Bytes;
using schema::Composite;
using schema::Field;
using schema::Kind;
using schema::MaybeBytes;
using schema::Storage;
using schema::Type;
using Offset = flatbuffers::Offset<void>;

// The builder asserts where these are passed.
constexpr size_t kMaxBufferBytes = size_t{1} << 30;
constexpr size_t kMaxTableBytes = UINT16_MAX - 8;

// Enough for a buffer inside a [ubyte], unless it has (force_align: 32).
constexpr size_t kInnerBufferAlignment = 16;

absl::Status Damaged() { return absl::DataLossError("a stored value is damaged"); }

class Writer {
 public:
  explicit Writer(const schema::EntityType& entity) : entity_(entity) {}

  absl::StatusOr<std::vector<uint8_t>> WriteRoot(int32_t table, Bytes nested) {
    MB_ASSIGN_OR_RETURN(const Offset root, WriteTable(entity_.composites[table], nested, 1));
    const bool identified = table == 0 && !entity_.file_identifier.empty();
    // The builder takes a C string, which cannot hold an identifier with a zero byte.
    out_.Finish(root, identified ? "????" : nullptr);
    if (identified)
      entity_.file_identifier.copy(reinterpret_cast<char*>(out_.GetBufferPointer()) + 4, 4);
    return std::vector<uint8_t>(out_.GetBufferPointer(), out_.GetBufferPointer() + out_.GetSize());
  }

 private:
  // A field whose children are written, and which waits for its table to be.
  struct Pending {
    const Field* field = nullptr;
    Bytes fixed;
    Offset value;
    Offset tags;
    uint8_t tag = 0;
  };

  absl::Status MakeRoom(size_t bytes) const {
    if (out_.GetSize() + bytes <= kMaxBufferBytes) return absl::OkStatus();
    return absl::ResourceExhaustedError("it would be larger than 1 GiB");
  }

  absl::StatusOr<Offset> WriteTable(const Composite& table, Bytes nested, int depth) {
    if (depth > schema::kMaxDepth) return absl::OutOfRangeError("tables nest more than 64 deep");
    std::vector<Pending> pending;
    schema::NestedReader reader(nested);
    for (const Field& field : table.fields) {
      const MaybeBytes stored = schema::FindOrDefault(reader, field);
      if (!stored && !field.required) continue;
      MB_ASSIGN_OR_RETURN(const Pending next, Prepare(field, stored.value_or(Bytes()), depth));
      if (next.field != nullptr) pending.push_back(next);
    }
    if (!reader.ok()) return Damaged();
    MB_RETURN_IF_ERROR(MakeRoom(kMaxTableBytes));
    const flatbuffers::uoffset_t start = out_.StartTable();
    for (const Pending& field : pending) Add(field);
    const bool fits = out_.GetSize() - start <= kMaxTableBytes;
    if (!fits) return absl::OutOfRangeError(table.name + " has more than 64 KiB of inline fields");
    return Offset(out_.EndTable(start));
  }

  // Gives no field where the FlatBuffer needs none.
  absl::StatusOr<Pending> Prepare(const Field& field, Bytes stored, int depth) {
    const Type& type = field.type;
    Pending pending{.field = &field};
    if (field.storage == Storage::kFixed) {
      if (stored.size() != field.size) return Damaged();
      // A struct of zeros differs from none, and a quantised default is not the schema's own.
      const bool implied = type.optional || (type.kind != Kind::kStruct && !type.quantiser);
      if (implied && std::ranges::equal(stored, *field.default_value)) return Pending();
      pending.fixed = stored.subspan(type.optional ? 1 : 0);
    } else if (field.storage == Storage::kVector) {
      MB_ASSIGN_OR_RETURN(pending.value, WritePacked(field, stored));
    } else if (type.vector) {
      MB_RETURN_IF_ERROR(WriteList(type, stored, depth, pending));
    } else {
      pending.tag = KnownTag(type, stored);
      if (type.kind == Kind::kUnion && pending.tag == 0 && !field.required) return Pending();
      MB_ASSIGN_OR_RETURN(pending.value, WriteElement(type, stored, depth));
    }
    return pending;
  }

  void Add(const Pending& pending) {
    const Field& field = *pending.field;
    const flatbuffers::voffset_t slot = flatbuffers::FieldIndexToOffset(field.id);
    if (field.storage == Storage::kFixed) {
      return out_.TrackField(slot, PushPlain(field.type, pending.fixed).o);
    }
    if (field.offset64) {
      out_.Align(sizeof(uint64_t));
      const uint64_t distance = out_.GetSize() + sizeof(uint64_t) - pending.value.o;
      return out_.TrackField(slot, out_.PushElement(distance));
    }
    out_.AddOffset(slot, pending.value);
    if (field.type.kind != Kind::kUnion) return;
    const flatbuffers::voffset_t tag_slot = flatbuffers::FieldIndexToOffset(field.id - 1);
    out_.AddOffset(tag_slot, pending.tags);
    if (pending.tag != 0) out_.TrackField(tag_slot, PushTags(field.type, {&pending.tag, 1}, 1).o);
  }

  // As the union's underlying type has them.
  Offset PushTags(const Type& type, Bytes tags, size_t min_alignment) {
    const Composite& members = entity_.CompositeOf(type);
    const size_t size = schema::ScalarSize(members.tag_kind);
    std::vector<uint8_t> numbers(tags.size() * size);
    for (size_t i = 0; i < tags.size(); ++i) {
      if (const Field* member = members.FindField(tags[i]))
        schema::SaveInteger(members.tag_kind, member->member_number(), &numbers[i * size]);
    }
    return PushPlain({.kind = members.tag_kind}, numbers, min_alignment);
  }

  // One or more elements.
  Offset PushPlain(const Type& type, Bytes stored, size_t min_alignment = 1) {
    Bytes plain = stored;
    if (!schema::IsVerbatim(type)) {
      const size_t stored_size = schema::StoredSize(entity_, type);
      const size_t plain_size = schema::PlainSize(entity_, type);
      plain_.resize(stored.size() / stored_size * plain_size);
      for (size_t i = 0; i * stored_size < stored.size(); ++i) {
        schema::Unpack(entity_, type, &stored[i * stored_size], &plain_[i * plain_size]);
      }
      plain = plain_;
    }
    const size_t alignment = std::max<size_t>(schema::PlainAlignment(entity_, type), min_alignment);
    if (plain.empty()) {
      out_.Align(alignment);
    } else {
      out_.PreAlign(plain.size(), alignment);
      out_.PushBytes(plain.data(), plain.size());
    }
    return out_.GetSize();
  }

  // StartVector's arguments differ between versions of FlatBuffers, so the length is pushed here.
  absl::StatusOr<Offset> WritePacked(const Field& field, Bytes stored) {
    if (stored.size() % field.size != 0) return Damaged();
    const size_t count = stored.size() / field.size;
    MB_RETURN_IF_ERROR(MakeRoom(count * schema::PlainSize(entity_, field.type)));
    const std::vector<uint8_t> sorted = SortedStructs(field, stored);
    if (!sorted.empty()) stored = sorted;
    const bool holds_buffer = field.flexbuffer || field.nested_root >= 0;
    const size_t length_size = field.vector64 ? sizeof(uint64_t) : sizeof(uint32_t);
    PushPlain(
        field.type, stored,
        std::max<size_t>(field.alignment, holds_buffer ? kInnerBufferAlignment : length_size));
    if (field.vector64) return Offset(out_.PushElement(uint64_t{count}));
    return Offset(out_.PushElement(static_cast<uint32_t>(count)));
  }

  // Empty unless they are structs with a key.
  std::vector<uint8_t> SortedStructs(const Field& field, Bytes stored) const {
    std::vector<uint8_t> sorted;
    if (!HasKey(entity_, field.type)) return sorted;
    std::vector<Bytes> elements;
    for (size_t at = 0; at < stored.size(); at += field.size)
      elements.push_back(stored.subspan(at, field.size));
    SortByKey(entity_, field.type, elements);
    for (const Bytes element : elements)
      sorted.insert(sorted.end(), element.begin(), element.end());
    return sorted;
  }

  absl::Status WriteList(const Type& type, Bytes stored, int depth, Pending& pending) {
    std::vector<Bytes> elements;
    schema::NestedReader reader(stored);
    for (Bytes element; reader.NextElement(element);) elements.push_back(element);
    if (!reader.ok()) return Damaged();
    if (HasKey(entity_, type)) SortByKey(entity_, type, elements);
    std::vector<Offset> values;
    std::vector<uint8_t> tags;
    for (const Bytes element : elements) {
      MB_ASSIGN_OR_RETURN(const Offset value, WriteElement(type, element, depth));
      values.push_back(value);
      tags.push_back(KnownTag(type, element));
    }
    MB_RETURN_IF_ERROR(MakeRoom(values.size() * (sizeof(Offset) + sizeof(uint64_t))));
    pending.value = out_.CreateVector(values).Union();
    if (type.kind == Kind::kUnion) {
      PushTags(type, tags, sizeof(uint32_t));
      pending.tags = out_.PushElement(static_cast<uint32_t>(tags.size()));
    }
    return absl::OkStatus();
  }

  uint8_t KnownTag(const Type& type, Bytes stored) const {
    if (type.kind != Kind::kUnion || stored.empty()) return 0;
    return entity_.CompositeOf(type).FindField(stored[0]) != nullptr ? stored[0] : 0;
  }

  absl::StatusOr<Offset> WriteElement(const Type& type, Bytes stored, int depth) {
    MB_RETURN_IF_ERROR(MakeRoom(stored.size()));
    if (type.kind == Kind::kString) {
      const char* text = stored.empty() ? "" : reinterpret_cast<const char*>(stored.data());
      return out_.CreateString(text, stored.size()).Union();
    }
    const Composite& composite = entity_.CompositeOf(type);
    if (type.kind == Kind::kTable) return WriteTable(composite, stored, depth + 1);
    if (type.kind == Kind::kStruct) {
      if (stored.size() != composite.size) return Damaged();
      return PushPlain(type, stored);
    }
    const Field* member = composite.FindField(KnownTag(type, stored));
    // An offset must lead somewhere, even for NONE.
    if (member == nullptr) return Offset(out_.EndTable(out_.StartTable()));
    return WriteElement(member->type, stored.subspan(1), depth);
  }

  const schema::EntityType& entity_;
  flatbuffers::FlatBufferBuilder out_;
  std::vector<uint8_t> plain_;
};

}  // namespace

absl::StatusOr<std::vector<uint8_t>> NestedToFlatBuffer(const schema::EntityType& entity,
                                                        int32_t table, Bytes nested) {
  auto buffer = Writer(entity).WriteRoot(table, nested);
  if (buffer.ok()) return buffer;
  return absl::Status(buffer.status().code(),
                      absl::StrCat("cannot make a FlatBuffer of ", entity.composites[table].name,
                                   ": ", buffer.status().message()));
}

}  // namespace mirrorbus::values
