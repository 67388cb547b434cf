// Reads an untrusted FlatBuffer by its descriptor. FlatBuffers' own reflection trusts too much.

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "lib/values/flatbuffer.h"
#include "mirrorbus/detail/row.h"
#include "schemas/descriptor/stored_form.h"
#include "schemas/status_macros.h"

namespace mirrorbus::values {
namespace {

using schema::Bytes;
using schema::Composite;
using schema::Field;
using schema::Kind;
using schema::Storage;
using schema::Type;

// Offsets may share a target, so a small buffer can stand for an enormous value. Work is counted
// in bytes copied and fields looked up.
constexpr uint64_t kFreeWork = uint64_t{4} << 20;
constexpr uint64_t kWorkPerByte = 64;

constexpr uint64_t kOffsetSize = 4;

class Reader {
 public:
  Reader(const schema::EntityType& entity, Bytes buffer, std::vector<uint8_t>& out)
      : entity_(entity),
        buffer_(buffer),
        out_(out),
        budget_(kFreeWork + kWorkPerByte * buffer.size()) {}

  absl::Status ReadRoot(const Composite& table) {
    MB_ASSIGN_OR_RETURN(const uint64_t root, Follow(0));
    if (&table == entity_.composites.data()) MB_RETURN_IF_ERROR(CheckIdentifier(root));
    return ReadTable(table, root, 1);
  }

  // The innermost field that was being read when something failed.
  const std::string& where() const { return where_; }

 private:
  // A table's place in the buffer.
  struct Located {
    uint64_t at = 0;
    uint64_t vtable = 0;
    Bytes entries;  // Of its vtable.

    // 0 if the field is absent.
    uint64_t FieldAt(uint16_t id) const {
      if (size_t{id} * 2 + 2 > entries.size()) return 0;
      const auto offset = detail::Load<uint16_t>(&entries[size_t{id} * 2]);
      return offset == 0 ? 0 : at + offset;
    }
  };

  absl::StatusOr<Bytes> Slice(uint64_t at, uint64_t size) const {
    if (at > buffer_.size() || size > buffer_.size() - at) {
      return absl::InvalidArgumentError("an offset or a length leads outside the buffer");
    }
    return buffer_.subspan(at, size);
  }

  template <class Number>
  absl::StatusOr<Number> NumberAt(uint64_t at) const {
    MB_ASSIGN_OR_RETURN(const Bytes bytes, Slice(at, sizeof(Number)));
    return detail::Load<Number>(bytes.data());
  }

  // An offset or a length, which is no more than the buffer's size.
  absl::StatusOr<uint64_t> ExtentAt(uint64_t at, bool wide) const {
    MB_ASSIGN_OR_RETURN(const Bytes bytes, Slice(at, wide ? sizeof(uint64_t) : kOffsetSize));
    const uint64_t extent =
        wide ? detail::Load<uint64_t>(bytes.data()) : detail::Load<uint32_t>(bytes.data());
    MB_RETURN_IF_ERROR(Slice(0, extent).status());
    return extent;
  }

  // Null for NONE, and for a member that we do not know.
  absl::StatusOr<const Field*> MemberAt(const Composite& type, uint64_t at) const {
    MB_ASSIGN_OR_RETURN(const Bytes tag, Slice(at, schema::ScalarSize(type.tag_kind)));
    return type.FindMember(schema::LoadInteger(type.tag_kind, tag.data()));
  }

  absl::StatusOr<uint64_t> Follow(uint64_t at, bool wide = false) const {
    MB_ASSIGN_OR_RETURN(const uint64_t offset, ExtentAt(at, wide));
    if (offset == 0) return absl::InvalidArgumentError("an offset leads to itself");
    return at + offset;
  }

  absl::Status Spend(uint64_t work) {
    if (work > budget_) return absl::InvalidArgumentError("it repeats its own parts too often");
    budget_ -= work;
    return absl::OkStatus();
  }

  // The elements of the vector or string that the offset at `at` leads to.
  absl::StatusOr<Bytes> Elements(uint64_t at, uint64_t element_size, const Field* field = nullptr) {
    const bool wide_length = field != nullptr && field->vector64;
    MB_ASSIGN_OR_RETURN(const uint64_t start, Follow(at, field != nullptr && field->offset64));
    MB_ASSIGN_OR_RETURN(const uint64_t count, ExtentAt(start, wide_length));
    const uint64_t first = start + (wide_length ? sizeof(uint64_t) : kOffsetSize);
    MB_ASSIGN_OR_RETURN(const Bytes elements, Slice(first, count * element_size));
    MB_RETURN_IF_ERROR(Spend(elements.size()));
    return elements;
  }

  absl::StatusOr<Located> Locate(uint64_t at) const {
    MB_ASSIGN_OR_RETURN(const int32_t back, NumberAt<int32_t>(at));
    const auto vtable = static_cast<uint64_t>(static_cast<int64_t>(at) - back);
    MB_ASSIGN_OR_RETURN(const uint16_t size, NumberAt<uint16_t>(vtable));
    if (size < 4 || size % 2 != 0) return absl::InvalidArgumentError("a vtable has a bad size");
    MB_ASSIGN_OR_RETURN(const Bytes bytes, Slice(vtable, size));
    return Located{at, vtable, bytes.subspan(4)};
  }

  // A buffer that was finished with no identifier has padding in its place, or its root already.
  absl::Status CheckIdentifier(uint64_t root) const {
    const std::string& ours = entity_.file_identifier;
    if (ours.empty() || root < 2 * kOffsetSize) return absl::OkStatus();
    MB_ASSIGN_OR_RETURN(const Located located, Locate(root));
    const std::string theirs(buffer_.begin() + kOffsetSize, buffer_.begin() + 2 * kOffsetSize);
    if (theirs == ours || theirs == std::string(kOffsetSize, '\0') ||
        located.vtable < 2 * kOffsetSize)
      return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("its file_identifier is \"",
                                                   absl::CHexEscape(theirs), "\", not \"",
                                                   absl::CHexEscape(ours), "\""));
  }

  absl::Status ReadTable(const Composite& table, uint64_t at, int depth) {
    if (depth > schema::kMaxDepth)
      return absl::InvalidArgumentError("tables nest more than 64 deep");
    MB_RETURN_IF_ERROR(Spend(1 + table.fields.size() / 8));
    MB_ASSIGN_OR_RETURN(const Located located, Locate(at));
    for (const Field& field : table.fields) {
      absl::Status status = ReadField(table, located, field, depth);
      if (status.ok()) continue;
      if (where_.empty()) where_ = table.name + "." + field.name;
      return status;
    }
    return absl::OkStatus();
  }

  absl::Status ReadField(const Composite& owner, const Located& table, const Field& field,
                         int depth) {
    const Type& type = field.type;
    const uint64_t at = table.FieldAt(field.id);
    if (at == 0) {
      schema::AppendUnlessDefault(out_, field, std::nullopt);
      return field.required ? absl::InvalidArgumentError("it is required, but absent")
                            : absl::OkStatus();
    }
    if (field.storage != Storage::kNested) return ReadFlat(owner, field, at);

    const uint64_t tag_at = type.kind == Kind::kUnion ? table.FieldAt(field.id - 1) : 0;
    const Field* member = nullptr;
    if (type.kind == Kind::kUnion && !type.vector) {
      if (tag_at == 0) return absl::OkStatus();
      MB_ASSIGN_OR_RETURN(member, MemberAt(entity_.CompositeOf(type), tag_at));
      if (member == nullptr) return absl::OkStatus();
    }
    Bytes offsets;
    if (type.vector) {
      MB_ASSIGN_OR_RETURN(offsets, Elements(at, kOffsetSize));
      if (offsets.empty() && field.default_value) return absl::OkStatus();
    }
    const size_t mark = out_.BeginField(field.id);
    MB_RETURN_IF_ERROR(type.vector ? ReadList(type, offsets, tag_at, depth)
                                   : ReadElement(type, at, member, depth));
    out_.End(mark);
    return absl::OkStatus();
  }

  absl::Status ReadFlat(const Composite& owner, const Field& field, uint64_t at) {
    const Type& type = field.type;
    if (field.storage == Storage::kString) {
      MB_ASSIGN_OR_RETURN(const Bytes text, Elements(at, 1, &field));
      schema::AppendUnlessDefault(out_, field, text);
      return absl::OkStatus();
    }
    const uint32_t plain_size = schema::PlainSize(entity_, type);
    MB_ASSIGN_OR_RETURN(const Bytes plain,
                        type.vector ? Elements(at, plain_size, &field) : Slice(at, plain_size));
    MB_RETURN_IF_ERROR(Spend(plain_size));
    if (type.vector && schema::IsVerbatim(type)) {
      schema::AppendUnlessDefault(out_, field, plain);
      return absl::OkStatus();
    }
    const size_t count = plain.size() / plain_size;
    packed_.assign(count * field.size, 1);  // Pack leaves only a presence byte as it is.
    for (size_t i = 0; i < count; ++i) {
      MB_RETURN_IF_ERROR(schema::CheckRange(entity_, owner, field, &plain[i * plain_size]));
      schema::Pack(entity_, type, &plain[i * plain_size],
                   &packed_[i * field.size + (type.optional ? 1 : 0)]);
    }
    schema::AppendUnlessDefault(out_, field, packed_);
    return absl::OkStatus();
  }

  absl::Status ReadList(const Type& type, Bytes offsets, uint64_t tags_at, int depth) {
    const size_t count = offsets.size() / kOffsetSize;
    const bool unions = type.kind == Kind::kUnion;
    const size_t tag_size = unions ? schema::ScalarSize(entity_.CompositeOf(type).tag_kind) : 0;
    Bytes tags;
    if (tags_at != 0) {
      MB_ASSIGN_OR_RETURN(tags, Elements(tags_at, tag_size));
    }
    if (tags.size() != count * tag_size) {
      return absl::InvalidArgumentError("a vector of unions needs one tag for each value");
    }
    const uint64_t first = offsets.data() - buffer_.data();
    for (size_t i = 0; i < count; ++i) {
      const size_t mark = out_.BeginElement();
      const Field* member = nullptr;
      if (unions) {
        MB_ASSIGN_OR_RETURN(
            member, MemberAt(entity_.CompositeOf(type), &tags[i * tag_size] - buffer_.data()));
      }
      MB_RETURN_IF_ERROR(ReadElement(type, first + i * kOffsetSize, member, depth));
      out_.End(mark);
    }
    return absl::OkStatus();
  }

  // Reads what the offset at `at` leads to. A union member that we do not know becomes NONE.
  absl::Status ReadElement(const Type& type, uint64_t at, const Field* member, int depth) {
    if (type.kind == Kind::kString) {
      MB_ASSIGN_OR_RETURN(const Bytes text, Elements(at, 1));
      out_.Append(text);
      return absl::OkStatus();
    }
    const Composite& composite = entity_.CompositeOf(type);
    if (type.kind == Kind::kUnion) {
      if (member == nullptr) return absl::OkStatus();
      *out_.Room(1) = member->id;
      return ReadElement(member->type, at, nullptr, depth);
    }
    MB_ASSIGN_OR_RETURN(const uint64_t target, Follow(at));
    if (type.kind == Kind::kTable) return ReadTable(composite, target, depth + 1);
    MB_ASSIGN_OR_RETURN(const Bytes plain, Slice(target, composite.size));
    MB_RETURN_IF_ERROR(Spend(plain.size()));
    schema::Pack(entity_, type, plain.data(), out_.Room(plain.size()));
    return absl::OkStatus();
  }

  const schema::EntityType& entity_;
  Bytes buffer_;
  schema::NestedWriter out_;
  uint64_t budget_;
  std::vector<uint8_t> packed_;
  std::string where_;
};

}  // namespace

absl::StatusOr<std::vector<uint8_t>> FlatBufferToNested(const schema::EntityType& entity,
                                                        int32_t table, Bytes buffer) {
  std::vector<uint8_t> nested;
  Reader reader(entity, buffer, nested);
  const absl::Status status = reader.ReadRoot(entity.composites[table]);
  if (status.ok()) return nested;
  if (absl::IsOutOfRange(status)) return status;  // The buffer is sound, and this names the field.
  return absl::InvalidArgumentError(
      absl::StrCat("not a FlatBuffer of ", entity.composites[table].name, ": ", reader.where(),
                   reader.where().empty() ? "" : ": ", status.message()));
}

}  // namespace mirrorbus::values
