// Between EntityType and the bytes of descriptor.fbs.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "descriptor_generated.h"
#include "schemas/builtin_types.h"
#include "schemas/descriptor/entity_type.h"
#include "schemas/descriptor/layout.h"
#include "schemas/descriptor/stored_form.h"
#include "schemas/status_macros.h"

namespace mirrorbus::schema {
namespace {

namespace fb = ::mirrorbus::descriptor;
using flatbuffers::Offset;

static_assert(static_cast<int>(fb::Kind::MAX) == static_cast<int>(Kind::kUnion));

constexpr size_t kMaxDescriptorBytes = size_t{4} << 20;
constexpr uint32_t kMaxNesting = 8;
// A table takes its own offset to a vtable, and its parent's offset to it.
constexpr size_t kMinTableBytes = 8;

// Copies a verified buffer. Its offsets may all lead to one long string, so copies are counted
// against the buffer's size.
class DescriptorReader {
 public:
  explicit DescriptorReader(size_t size) : budget_(size) {}

  absl::Status Read(const fb::Entity& from, EntityType& to) {
    ReadAll(from.composites(), to.composites);
    ReadAll(from.enums(), to.enums);
    Copy(from.file_identifier(), to.file_identifier);
    if (from.key() != -1 && !to.composites.empty()) {
      const std::vector<Field>& fields = to.composites[0].fields;
      to.key = std::ranges::find(fields, from.key(), &Field::id) - fields.begin();
    }
    return status_;
  }

 private:
  template <class From, class To>
  void Copy(const From* from, To& to) {
    if (from == nullptr) return;
    if (from->size() > budget_) {
      status_.Update(absl::InvalidArgumentError("its parts overlap"));
      return;
    }
    budget_ -= from->size();
    to.assign(from->data(), from->data() + from->size());
  }

  template <class From, class To>
  void ReadAll(const From* from, std::vector<To>& to) {
    if (from == nullptr) return;
    for (const auto* item : *from) Read(*item, to.emplace_back());
  }

  void Read(const fb::Composite& from, Composite& to) {
    Copy(from.name(), to.name);
    to.kind = static_cast<Kind>(from.kind());
    to.alignment = from.alignment();
    to.tag_kind = static_cast<Kind>(from.tag_kind());
    ReadAll(from.fields(), to.fields);
    ReadAll(from.deprecated(), to.deprecated);
  }

  void Read(const fb::Field& from, Field& to) {
    Copy(from.name(), to.name);
    to.id = from.id();
    to.type = {.kind = static_cast<Kind>(from.kind()),
               .index = from.index(),
               .vector = from.is_vector(),
               .array_length = from.array_length(),
               .optional = from.is_optional()};
    if (const fb::Quantiser* bounds = from.quantiser()) {
      const auto made = bounds->quaternion() ? MakeQuaternionQuantiser(bounds->precision())
                                             : MakeQuantiser(bounds->minimum(), bounds->maximum(),
                                                             bounds->precision(), bounds->clamp());
      if (made.ok()) to.type.quantiser = *made;
      status_.Update(made.status());
    }
    to.required = from.is_required();
    if (from.default_value() != nullptr) Copy(from.default_value(), to.default_value.emplace());
    to.alignment = from.alignment();
    to.nested_root = from.nested_root();
    to.flexbuffer = from.is_flexbuffer();
    Copy(from.hash(), to.hash);
    Copy(from.entity_ref(), to.entity_ref);
    to.nested_key = from.is_key();
    to.offset64 = from.offset64();
    to.vector64 = from.vector64();
    to.wide_tag = from.wide_tag();
    to.may_be_absent = from.may_be_absent();
  }

  void Read(const fb::Deprecated& from, DeprecatedField& to) {
    Copy(from.name(), to.name);
    to.id = from.id();
  }

  void Read(const fb::Enum& from, Enum& to) {
    Copy(from.name(), to.name);
    to.kind = static_cast<Kind>(from.kind());
    to.bit_flags = from.bit_flags();
    ReadAll(from.values(), to.values);
  }

  void Read(const fb::EnumValue& from, EnumValue& to) {
    Copy(from.name(), to.name);
    to.value = from.value();
  }

  size_t budget_;
  absl::Status status_;
};

// Each child is made in a statement of its own: the order of arguments varies by compiler, and the
// bytes must not.
class DescriptorWriter {
 public:
  Bytes Write(const EntityType& from) {
    const auto composites = WriteAll<fb::Composite>(from.composites);
    const auto enums = WriteAll<fb::Enum>(from.enums);
    const auto identifier = UnlessEmpty(from.file_identifier);
    const int32_t key = from.key ? from.composites[0].fields[*from.key].id : -1;
    fb::FinishEntityBuffer(out_, fb::CreateEntity(out_, composites, enums, key, identifier));
    return {out_.GetBufferPointer(), out_.GetSize()};
  }

 private:
  template <class To, class From>
  Offset<flatbuffers::Vector<Offset<To>>> WriteAll(const std::vector<From>& from) {
    std::vector<Offset<To>> items;
    items.reserve(from.size());
    for (const From& item : from) items.push_back(Write(item));
    return out_.CreateVector(items);
  }

  Offset<flatbuffers::String> UnlessEmpty(const std::string& text) {
    return text.empty() ? Offset<flatbuffers::String>() : out_.CreateString(text);
  }

  Offset<fb::Composite> Write(const Composite& from) {
    const auto name = out_.CreateString(from.name);
    const auto fields = WriteAll<fb::Field>(from.fields);
    const auto deprecated = WriteAll<fb::Deprecated>(from.deprecated);
    return fb::CreateComposite(out_, name, static_cast<fb::Kind>(from.kind), fields, deprecated,
                               static_cast<uint8_t>(from.alignment),
                               static_cast<fb::Kind>(from.tag_kind));
  }

  Offset<fb::Field> Write(const Field& from) {
    const Type& type = from.type;
    const auto name = out_.CreateString(from.name);
    Offset<fb::Quantiser> quantiser;
    if (type.is_quaternion()) {
      quantiser = fb::CreateQuantiser(out_, 0, 0, type.quantiser->precision(), /*clamp=*/false,
                                      /*quaternion=*/true);
    } else if (const auto& bounds = type.quantiser) {
      quantiser = fb::CreateQuantiser(out_, bounds->min(), bounds->max(), bounds->precision(),
                                      bounds->clamps());
    }
    Offset<flatbuffers::Vector<uint8_t>> default_value;
    if (from.default_value && !HasImpliedDefault(type)) {
      default_value = out_.CreateVector(*from.default_value);
    }
    const auto hash = UnlessEmpty(from.hash);
    const auto entity_ref = UnlessEmpty(from.entity_ref);
    return fb::CreateField(out_, name, from.id, static_cast<fb::Kind>(type.kind), type.index,
                           type.vector, type.array_length, type.optional, from.required, quantiser,
                           default_value, from.alignment, from.nested_root, from.flexbuffer, hash,
                           from.nested_key, from.may_be_absent, from.offset64, from.vector64,
                           from.wide_tag, entity_ref);
  }

  Offset<fb::Deprecated> Write(const DeprecatedField& from) {
    return fb::CreateDeprecated(out_, out_.CreateString(from.name), from.id);
  }

  Offset<fb::Enum> Write(const Enum& from) {
    const auto name = out_.CreateString(from.name);
    const auto values = WriteAll<fb::EnumValue>(from.values);
    return fb::CreateEnum(out_, name, static_cast<fb::Kind>(from.kind), from.bit_flags, values);
  }

  Offset<fb::EnumValue> Write(const EnumValue& from) {
    return fb::CreateEnumValue(out_, out_.CreateString(from.name), from.value);
  }

  flatbuffers::FlatBufferBuilder out_;
};

absl::StatusOr<TypePtr> Read(Bytes descriptor) {
  if (descriptor.size() > kMaxDescriptorBytes) {
    return absl::InvalidArgumentError("it is larger than 4 MiB");
  }
  auto type = std::make_shared<EntityType>();
  // The copy is also what aligns the bytes.
  type->descriptor.assign(descriptor.begin(), descriptor.end());
  const uint8_t* bytes = type->descriptor.data();
  flatbuffers::Verifier verifier(bytes, descriptor.size(), kMaxNesting,
                                 descriptor.size() / kMinTableBytes);
  if (descriptor.size() < 2 * kMinTableBytes || !fb::VerifyEntityBuffer(verifier)) {
    return absl::InvalidArgumentError("it is not a FlatBuffer of descriptor.fbs");
  }
  MB_RETURN_IF_ERROR(DescriptorReader(descriptor.size()).Read(*fb::GetEntity(bytes), *type));
  MB_RETURN_IF_ERROR(CheckAndLayOut(*type));
  type->compressible = IsCompressible(type->name);
  return type;
}

}  // namespace

absl::StatusOr<TypePtr> ReadDescriptor(std::span<const uint8_t> descriptor) {
  absl::StatusOr<TypePtr> type = Read(descriptor);
  if (type.ok()) return type;
  return absl::InvalidArgumentError(absl::StrCat("bad type descriptor: ", type.status().message()));
}

absl::StatusOr<TypePtr> BuildType(const EntityType& draft) {
  return Read(DescriptorWriter().Write(draft));
}

}  // namespace mirrorbus::schema
