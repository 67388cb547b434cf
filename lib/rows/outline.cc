#include "lib/rows/outline.h"

#include <algorithm>
#include <array>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "lib/rows/binding.h"
#include "lib/rows/unknown_parts.h"
#include "lib/state/hash.h"
#include "lib/wire/columns.h"
#include "mirrorbus/detail/codec.h"
#include "schemas/descriptor/layout.h"
#include "schemas/descriptor/stored_form.h"

namespace mirrorbus::client {
namespace {

template <class Number>
void AppendNumber(Number number, std::vector<uint8_t>& out) {
  out.resize(out.size() + sizeof number);
  state::Save(&out[out.size() - sizeof number], number);
}

void AppendOutlineVarint(uint32_t number, std::vector<uint8_t>& out) {
  std::array<uint8_t, wire::kMaxVarintBytes> bytes;
  out.insert(out.end(), bytes.data(), wire::PutVarint(bytes.data(), number));
}

void AppendShape(const schema::EntityType& entity, const schema::Type& type,
                 std::vector<uint8_t>& out) {
  AppendNumber(type.kind, out);
  out.push_back((type.vector ? 1 : 0) | (type.optional ? 2 : 0) | (type.quantiser ? 4 : 0) |
                (type.is_quaternion() ? 8 : 0));
  AppendNumber(type.array_length, out);
  if (type.quantiser) {
    for (const double bound :
         {type.quantiser->min(), type.quantiser->max(), type.quantiser->precision()})
      AppendNumber(bound, out);
  }
  if (type.kind != schema::Kind::kStruct) return;
  for (const schema::Field& member : entity.CompositeOf(type).fields)
    AppendShape(entity, member.type, out);
}

// A field, a union's member or an enum's value.
struct OutlineMember {
  // `nested` is false for the entity's own fields, whose defaults may differ.
  static OutlineMember Of(const schema::EntityType& entity, const schema::Field& field,
                          bool nested) {
    std::vector<uint8_t> form;
    AppendShape(entity, field.type, form);
    if (nested && field.default_value && !schema::HasImpliedDefault(field.type)) {
      form.push_back(1);
      form.insert(form.end(), field.default_value->begin(), field.default_value->end());
    }
    return {field.id, HashOf(field.name), static_cast<uint16_t>(state::Hash(form))};
  }
  static OutlineMember Of(const schema::EnumValue& value) {
    std::vector<uint8_t> form;
    AppendNumber(value.value, form);
    return {0, HashOf(value.name), static_cast<uint16_t>(state::Hash(form))};
  }
  static uint32_t HashOf(const std::string& name) { return state::Hash(codec::BytesOf(name)); }

  void AppendTo(std::vector<uint8_t>& out) const {
    AppendOutlineVarint(2 * id + 1, out);
    AppendNumber(name, out);
    AppendNumber(form, out);
    AppendOutlineVarint(link, out);
  }

  uint32_t id = 0;
  uint32_t name = 0;
  uint16_t form = 0;
  uint32_t link = 0;  // The number of its table, struct, union or enum, if it has one.
};

class OutlineComparison {
 public:
  OutlineComparison(const schema::EntityType& type, SenderSchema& sender)
      : type_(type), sender_(sender) {}

  absl::Status Run(state::Bytes outline) {
    if (!Parse(outline) || !theirs_.contains(0))
      return absl::InvalidArgumentError("the outline of its nested types is malformed");
    MB_RETURN_IF_ERROR(CompareFields(type_.composites[0], theirs_[0], /*nested=*/false));
    size_t comparisons = 0;
    while (!pending_.empty()) {
      const auto [ours, theirs] = pending_.back();
      pending_.pop_back();
      comparisons += ours->is_enum() ? type_.EnumOf(*ours).values.size()
                                     : type_.CompositeOf(*ours).fields.size();
      if (++comparisons > kMaxComparisons)
        return absl::InvalidArgumentError("its types pair up in too many ways to compare");
      MB_RETURN_IF_ERROR(ours->is_enum() ? CompareValues(type_.EnumOf(*ours), *theirs)
                                         : CompareFields(type_.CompositeOf(*ours), *theirs, true));
    }
    return absl::OkStatus();
  }

 private:
  static constexpr size_t kMaxComparisons = size_t{1} << 16;

  struct SenderDefinition {
    bool Has(uint32_t id) const {
      return by_id.contains(id) || (id / 8 < tags.size() && (tags[id / 8] >> id % 8 & 1) != 0);
    }

    state::Bytes tags;  // A bit for each member of a union, used or not.
    std::map<uint32_t, OutlineMember> by_id;
    std::map<uint32_t, OutlineMember> by_name;
  };

  bool Parse(state::Bytes outline) {
    wire::Cursor cursor(outline);
    SenderDefinition* definition = nullptr;
    while (!cursor.done()) {
      const uint32_t head = cursor.Varint();
      if (head % 2 == 0) {
        definition = &theirs_[head / 2];
        definition->tags = cursor.Take(cursor.Varint());
        continue;
      }
      const state::Bytes hashes = cursor.Take(sizeof(uint32_t) + sizeof(uint16_t));
      if (definition == nullptr || hashes.empty()) return false;
      const OutlineMember member = {head / 2, state::Load<uint32_t>(hashes.data()),
                                    state::Load<uint16_t>(&hashes[sizeof(uint32_t)]),
                                    cursor.Varint()};
      definition->by_id[member.id] = definition->by_name[member.name] = member;
    }
    return cursor.ok();
  }

  absl::Status CompareValues(const schema::Enum& ours, const SenderDefinition& theirs) const {
    for (const schema::EnumValue& value : ours.values) {
      const OutlineMember own = OutlineMember::Of(value);
      const auto other = theirs.by_name.find(own.name);
      if (other == theirs.by_name.end() || other->second.form == own.form) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          ours.name, ".", value.name, " is ", value.value, ", but not in the sender's schema"));
    }
    return absl::OkStatus();
  }

  absl::Status CompareFields(const schema::Composite& ours, const SenderDefinition& theirs,
                             bool nested) {
    for (const schema::Field& field : ours.fields) {
      if (!nested && !HoldsTablesOrUnions(field)) continue;
      const OutlineMember own = OutlineMember::Of(type_, field, nested);
      const auto fault = [&](const std::string& what) {
        return absl::InvalidArgumentError(absl::StrCat(ours.name, ".", field.name, " is `",
                                                       schema::Describe(type_, field),
                                                       "`, but the sender's has ", what));
      };
      // A new field may take over the name of a deprecated one, whose id one side then lacks.
      if (const auto namesake = theirs.by_name.find(own.name);
          namesake != theirs.by_name.end() && namesake->second.id != own.id) {
        const uint32_t lower = std::min(own.id, namesake->second.id);
        if (ours.FindField(lower) != nullptr && theirs.Has(lower))
          return fault(absl::StrCat("the id ", namesake->second.id));
      }
      if (!theirs.Has(own.id)) sender_.lacking[ours.name].insert(field.id);
      const auto other = theirs.by_id.find(own.id);
      if (other == theirs.by_id.end()) continue;
      const uint32_t link = other->second.link;
      if (other->second.form != own.form || (link != 0) != (field.type.index >= 0))
        return fault("another type or default");
      if (link == 0) continue;
      if (field.type.vector && HoldsTablesOrUnions(field))
        sender_.listed.insert(type_.CompositeOf(field.type).name);
      const auto linked = theirs_.find(link);
      if (linked != theirs_.end() &&
          seen_.emplace(field.type.is_enum(), field.type.index, link).second) {
        pending_.emplace_back(&field.type, &linked->second);
      }
    }
    return absl::OkStatus();
  }

  const schema::EntityType& type_;
  SenderSchema& sender_;
  std::map<uint32_t, SenderDefinition> theirs_;
  std::set<std::tuple<bool, int32_t, uint32_t>> seen_;
  std::vector<std::pair<const schema::Type*, const SenderDefinition*>> pending_;
};

}  // namespace

uint32_t ShapeHash(const schema::EntityType& entity, const schema::Type& type) {
  std::vector<uint8_t> shape;
  AppendShape(entity, type, shape);
  return state::Hash(shape);
}

OutlineWriter::OutlineWriter(const schema::EntityType& type)
    : type_(type), composites_(type.composites.size()), enums_(type.enums.size()) {
  std::vector<schema::Type> reached;
  std::vector<uint8_t> entity = {0, 0};
  for (const schema::Field& field : type.fields) {
    if (!HoldsTablesOrUnions(field)) continue;
    OutlineMember member = OutlineMember::Of(type, field, /*nested=*/false);
    member.link = Link(field.type, reached);
    member.AppendTo(entity);
  }
  if (reached.empty()) return;
  items_.push_back(std::move(entity));
  for (size_t i = 0; i < reached.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
    const schema::Type next = reached[i];
    Define(next, reached);
  }
  is_used_.resize(items_.size());
}

OutlineWriter::OutlinedType& OutlineWriter::DefinitionOf(const schema::Type& type) {
  return (type.is_enum() ? enums_ : composites_)[type.index];
}

uint32_t OutlineWriter::Link(const schema::Type& type, std::vector<schema::Type>& reached) {
  if (type.index < 0) return 0;
  OutlinedType& definition = DefinitionOf(type);
  if (definition.number == 0) {
    reached.push_back(type);
    definition.number = reached.size();
  }
  return definition.number;
}

void OutlineWriter::Define(const schema::Type& type, std::vector<schema::Type>& reached) {
  OutlinedType& definition = DefinitionOf(type);
  definition.first_item = items_.size();
  std::vector<uint8_t> tags;
  if (type.kind == schema::Kind::kUnion) {
    for (const schema::Field& member : type_.CompositeOf(type).fields) {
      tags.resize(member.id / 8 + 1);
      tags.back() |= 1 << member.id % 8;
    }
  }
  std::vector<uint8_t>& start = items_.emplace_back();
  AppendOutlineVarint(2 * definition.number, start);
  AppendOutlineVarint(tags.size(), start);
  start.insert(start.end(), tags.begin(), tags.end());
  if (type.is_enum()) {
    for (const schema::EnumValue& value : type_.EnumOf(type).values) {
      definition.items_by_value[value.value].push_back(items_.size());
      OutlineMember::Of(value).AppendTo(items_.emplace_back());
    }
    return;
  }
  for (const schema::Field& field : type_.CompositeOf(type).fields) {
    OutlineMember member = OutlineMember::Of(type_, field, /*nested=*/true);
    member.link = Link(field.type, reached);
    member.AppendTo(type.kind == schema::Kind::kUnion ? items_.emplace_back() : items_.back());
  }
}

detail::Bytes OutlineWriter::Write(const detail::Record& record) {
  if (items_.empty()) return {};
  Use(0);
  for (size_t i = 0; i < type_.fields.size(); ++i) {
    if (HoldsTablesOrUnions(type_.fields[i])) Visit(type_.fields[i], ValueOf(record, type_, i));
  }
  std::ranges::sort(used_);
  outline_.clear();
  for (const uint32_t item : used_) {
    outline_.insert(outline_.end(), items_[item].begin(), items_[item].end());
    is_used_[item] = 0;
  }
  used_.clear();
  return outline_;
}

void OutlineWriter::Use(uint32_t item) {
  if (std::exchange(is_used_[item], 1) == 0) used_.push_back(item);
}

void OutlineWriter::Visit(const schema::Field& field, detail::MaybeBytes value) {
  const schema::Type& type = field.type;
  if (type.index < 0) return;
  // NONE may stand for a member that the sender lacks, so even then the union's tags are needed.
  if (type.kind == schema::Kind::kUnion) Use(DefinitionOf(type).first_item);
  if (!value) return;
  if (field.storage == schema::Storage::kFixed) {
    if (!type.optional || value->front() != 0) VisitFixed(type, *value, type.optional ? 1 : 0);
  } else if (field.storage == schema::Storage::kVector) {
    size_t offset = 0;
    while (offset < value->size() && VisitFixed(type, *value, offset)) offset += field.size;
  } else if (type.vector) {
    schema::NestedReader reader(*value);
    for (detail::Bytes element; reader.NextElement(element);) VisitElement(type, element);
  } else {
    VisitElement(type, *value);
  }
}

void OutlineWriter::VisitElement(const schema::Type& type, detail::Bytes element) {
  const schema::Composite& composite = type_.CompositeOf(type);
  const uint32_t first_item = DefinitionOf(type).first_item;
  if (type.kind == schema::Kind::kTable) {
    Use(first_item);
    schema::NestedReader reader(element);
    for (const schema::Field& field : composite.fields) {
      if (field.type.index >= 0) Visit(field, schema::FindOrDefault(reader, field));
    }
  } else if (const auto* member = element.empty() ? nullptr : composite.FindField(element[0])) {
    Use(first_item + 1 + (member - composite.fields.data()));
    Visit(*member, element.subspan(1));
  }
}

bool OutlineWriter::VisitFixed(const schema::Type& type, detail::Bytes bytes, size_t offset) {
  const OutlinedType& definition = DefinitionOf(type);
  Use(definition.first_item);
  if (type.is_enum()) {
    const auto use = [&](int64_t value) {
      const auto found = definition.items_by_value.find(value);
      if (found == definition.items_by_value.end()) return false;
      for (const uint32_t item : found->second) Use(item);
      return true;
    };
    const int64_t value = schema::LoadInteger(type.kind, &bytes[offset]);
    // A value with no name may be several flags.
    for (uint64_t bits = use(value) ? 0 : value; bits != 0; bits &= bits - 1)
      use(static_cast<int64_t>(bits & -bits));
    return true;
  }
  bool holds_enum = false;
  for (const schema::Field& member : type_.CompositeOf(type).fields) {
    if (member.type.index < 0) continue;
    const size_t step = member.size / std::max<size_t>(member.type.array_length, 1);
    for (size_t at = 0; at < member.size; at += step)
      holds_enum |= VisitFixed(member.type, bytes, offset + member.offset + at);
  }
  return holds_enum;
}

absl::Status ReadOutline(const schema::EntityType& type, detail::Bytes outline,
                         SenderSchema& sender) {
  return OutlineComparison(type, sender).Run(outline);
}

}  // namespace mirrorbus::client
