// From the stored form to JSON.
#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "bindings/cli/json/entity_json.h"
#include "bindings/cli/json/json_bytes.h"
#include "bindings/cli/json/json_number.h"
#include "lib/values/flatbuffer.h"
#include "schemas/descriptor/stored_form.h"

namespace mirrorbus::cli {
namespace {

using schema::Bytes;
using schema::Composite;
using schema::Field;
using schema::Kind;
using schema::MaybeBytes;
using schema::Type;

// FlatBuffers within FlatBuffers. Deeper ones are written raw, which keeps within kMaxJsonDepth.
constexpr int kMaxBufferDepth = 4;

// Empty if names cannot say the value.
std::string NamesOf(const schema::Enum& type, int64_t value) {
  const auto exact = std::ranges::find(type.values, value, &schema::EnumValue::value);
  if (exact != type.values.end()) return exact->name;
  if (!type.bit_flags) return "";
  std::string names;
  int64_t named = 0;
  for (const schema::EnumValue& flag : type.values) {
    if (flag.value == 0 || (value & flag.value) != flag.value) continue;
    names += names.empty() ? flag.name : " " + flag.name;
    named |= flag.value;
  }
  return named == value ? names : "";
}

// An absent value is left out, except that a single union's tag is then "NONE".
bool HasJson(const Field& field, bool union_tag, MaybeBytes value) {
  if (!union_tag) return value.has_value();
  return field.type.kind == Kind::kUnion && (value || !field.type.vector);
}

class EntityJsonWriter {
 public:
  EntityJsonWriter(const schema::EntityType& entity, std::string& out)
      : entity_(entity), out_(out) {}

  void Table(const Composite& table, StoredFields stored) {
    out_ += '{';
    for (size_t index = 0; index < table.fields.size(); ++index) {
      const Field& field = table.fields[index];
      const MaybeBytes value = stored(index);
      for (const bool union_tag : {true, false}) {
        if (!HasJson(field, union_tag, value)) continue;
        Name(field.name, union_tag ? "_type" : "");
        AnyField(field, union_tag, value.value_or(Bytes()));
      }
    }
    out_ += '}';
  }

  void AnyField(const Field& field, bool union_tag, Bytes value) {
    if (field.type.kind != Kind::kUnion) return Value(field, value);
    const Composite& type = entity_.CompositeOf(field.type);
    const auto write = [&](Bytes stored) { union_tag ? Tag(type, stored) : Member(type, stored); };
    field.type.vector ? Vector(field, value, write) : write(value);
  }

  // A field of any type but a union.
  void Value(const Field& field, Bytes value) {
    if (field.flexbuffer) return WriteFlexBuffer(value, out_);
    if (field.nested_root >= 0) return FlatBuffer(field, value);
    if (field.type.optional && value[0] == 0) {
      out_ += "null";
    } else if (!field.type.vector) {
      Element(field.type, value.subspan(field.type.optional ? 1 : 0));
    } else {
      Vector(field, value, [&](Bytes element) { Element(field.type, element); });
    }
  }

 private:
  void Separate() {
    if (out_.back() != '{' && out_.back() != '[') out_ += ',';
  }

  void String(std::string_view text) {
    WriteString({reinterpret_cast<const uint8_t*>(text.data()), text.size()}, out_);
  }

  // A descriptor's names are checked to be identifiers.
  void Name(const std::string& name, std::string_view suffix = "") {
    Separate();
    out_.append(1, '"').append(name).append(suffix).append("\":");
  }

  void Vector(const Field& field, Bytes value, absl::FunctionRef<void(Bytes)> write) {
    out_ += '[';
    if (field.storage == schema::Storage::kVector) {
      for (; value.size() >= field.size; value = value.subspan(field.size)) {
        Separate();
        write(value.first(field.size));
      }
    } else {
      schema::NestedReader reader(value);
      for (Bytes element; reader.NextElement(element); write(element)) Separate();
    }
    out_ += ']';
  }

  void Tag(const Composite& type, Bytes stored) {
    if (stored.empty()) return String("NONE");
    const Field* member = type.FindField(stored[0]);
    member != nullptr ? String(member->name) : AppendNumber(stored[0], out_);
  }

  void Member(const Composite& type, Bytes stored) {
    if (stored.empty()) {
      out_ += "null";
    } else if (const Field* member = type.FindField(stored[0])) {
      Value(*member, stored.subspan(1));
    } else {
      WriteRawBytes(stored.subspan(1), out_);
    }
  }

  void Element(const Type& type, Bytes value) {
    if (type.kind == Kind::kString) return WriteString(value, out_);
    if (type.kind == Kind::kTable) return NestedTable(entity_.CompositeOf(type), value);
    if (!type.quantiser) return Plain(type, value.data());
    absl::InlinedVector<uint8_t, 64> plain(schema::PlainSize(entity_, type));
    schema::Unpack(entity_, type, value.data(), plain.data());
    Plain(type, plain.data());
  }

  void NestedTable(const Composite& table, Bytes value) {
    schema::NestedReader reader(value);
    Table(table, [&](size_t index) { return schema::FindOrDefault(reader, table.fields[index]); });
  }

  void FlatBuffer(const Field& field, Bytes value) {
    if (buffer_depth_ == kMaxBufferDepth) return WriteRawBytes(value, out_);
    const auto nested = values::FlatBufferToNested(entity_, field.nested_root, value);
    if (!nested.ok()) return WriteRawBytes(value, out_);
    ++buffer_depth_;
    NestedTable(entity_.composites[field.nested_root], *nested);
    --buffer_depth_;
  }

  // One scalar or struct, in FlatBuffers' layout.
  void Plain(const Type& type, const uint8_t* plain) {
    if (type.kind == Kind::kStruct) return Struct(entity_.CompositeOf(type), plain);
    if (type.kind == Kind::kFloat) return AppendNumber(detail::Load<float>(plain), out_);
    if (type.kind == Kind::kDouble) return AppendNumber(detail::Load<double>(plain), out_);
    if (type.is_enum()) {
      const std::string names =
          NamesOf(entity_.EnumOf(type), schema::LoadInteger(type.kind, plain));
      if (!names.empty()) return String(names);
    }
    out_ += schema::ScalarText(type.kind, plain);
  }

  void Struct(const Composite& type, const uint8_t* plain) {
    out_ += '{';
    for (const Field& member : type.fields) {
      Name(member.name);
      if (member.type.array_length == 0) {
        Plain(member.type, plain + member.offset);
        continue;
      }
      out_ += '[';
      for (size_t at = 0; at < member.size; at += schema::PlainSize(entity_, member.type)) {
        Separate();
        Plain(member.type, plain + member.offset + at);
      }
      out_ += ']';
    }
    out_ += '}';
  }

  const schema::EntityType& entity_;
  std::string& out_;
  int buffer_depth_ = 0;
};

}  // namespace

void WriteEntity(const schema::EntityType& type, StoredFields stored, std::string& out) {
  EntityJsonWriter(type, out).Table(type.composites[0], stored);
}

void WriteField(const schema::EntityType& type, const Field& field, bool union_tag,
                MaybeBytes value, std::string& out) {
  if (HasJson(field, union_tag, value))
    EntityJsonWriter(type, out).AnyField(field, union_tag, value.value_or(Bytes()));
}

void WriteKey(const schema::EntityType& type, detail::Bytes key, std::string& out) {
  EntityJsonWriter(type, out).Value(type.fields[*type.key], key);
}

}  // namespace mirrorbus::cli
