#include "lib/rows/unknown_parts.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/rows/binding.h"
#include "lib/rows/element_matching.h"
#include "mirrorbus/detail/codec.h"

namespace mirrorbus::client {
namespace {

// A required field that the sender lacks reads as empty, and is written back so. An absent struct
// in a nested table is empty too.
bool IsFiller(const schema::Field& field, state::MaybeBytes value) {
  return (field.required || field.may_be_absent) && value && value->empty();
}

class UnknownPartMerger {
 public:
  using Bytes = state::Bytes;
  using MaybeBytes = state::MaybeBytes;
  using Buffer = std::vector<uint8_t>;
  struct FieldContext {
    const schema::Composite& owner;
    const schema::Field& field;
    int depth;  // The tables around the field's value.
  };

  UnknownPartMerger(const schema::EntityType& type, const SenderSchema* sender)
      : type_(type), sender_(sender) {}

  absl::StatusOr<std::optional<Buffer>> Value(const FieldContext& place, MaybeBytes old,
                                              MaybeBytes written) const {
    const schema::Type& type = place.field.type;
    if (!old || !HoldsTablesOrUnions(place.field) || state::SameBytes(old, written) ||
        (!written && type.kind == schema::Kind::kTable)) {
      return written ? std::optional(Copy(*written)) : std::optional<Buffer>();
    }
    const Bytes contents = written.value_or(Bytes());
    MB_ASSIGN_OR_RETURN(Buffer kept,
                        type.vector ? List(place, *old, contents) : Element(place, *old, contents));
    return written || !kept.empty() ? std::optional(std::move(kept)) : std::optional<Buffer>();
  }

 private:
  static Buffer Copy(Bytes bytes) { return {bytes.begin(), bytes.end()}; }

  // The field or union member with this id. Null if the writer's schema lacks it.
  const schema::Field* Known(const schema::Composite& composite, uint16_t id) const {
    return sender_ != nullptr && sender_->Lacks(composite, id) ? nullptr : composite.FindField(id);
  }

  bool IsUnknownMember(const schema::Composite& composite, Bytes element) const {
    return composite.kind == schema::Kind::kUnion && !element.empty() &&
           Known(composite, element[0]) == nullptr;
  }

  // An element's key, after its tag if it is a union's member. Nothing if its table has no key.
  std::optional<std::string> Key(const schema::Composite& composite, Bytes element) const {
    if (composite.kind == schema::Kind::kUnion) {
      const schema::Field* member = element.empty() ? nullptr : Known(composite, element[0]);
      if (member == nullptr || member->type.kind != schema::Kind::kTable) return std::nullopt;
      std::optional<std::string> key = Key(type_.CompositeOf(member->type), element.subspan(1));
      if (key) key->push_back(static_cast<char>(element[0]));
      return key;
    }
    const schema::Field* key = type_.KeyOf(composite);
    if (key == nullptr || Known(composite, key->id) == nullptr) return std::nullopt;
    return std::string(
        codec::TextOf(schema::NestedReader(element).Find(key->id).value_or(Bytes())));
  }

  // Appends what the writer can see of a table or a union. Returns whether there is more to it.
  bool AppendKnown(const schema::Composite& composite, Bytes element, int depth,
                   Buffer& out) const {
    if (element.empty() || depth >= schema::kMaxDepth) return false;
    if (composite.kind == schema::Kind::kUnion) {
      if (IsUnknownMember(composite, element)) return true;
      out.push_back(element[0]);
      return AppendKnown(*composite.FindField(element[0]), element.subspan(1), depth, out);
    }
    bool more = false;
    schema::NestedReader reader(element);
    uint16_t id = 0;
    for (Bytes value; reader.NextField(id, value);) {
      const schema::Field* field = Known(composite, id);
      if (field == nullptr || (HoldsTablesOrUnions(*field) && !field->type.vector &&
                               IsUnknownMember(type_.CompositeOf(field->type), value))) {
        more = true;
      } else if (!IsFiller(*field, value)) {
        Buffer known;
        more |= AppendKnown(*field, value, depth + 1, known);
        schema::NestedWriter(out).AppendField(id, known);
      }
    }
    return more;
  }

  bool AppendKnown(const schema::Field& field, Bytes value, int depth, Buffer& out) const {
    schema::NestedWriter writer(out);
    if (!HoldsTablesOrUnions(field)) {
      writer.Append(value);
      return false;
    }
    const schema::Composite& composite = type_.CompositeOf(field.type);
    if (!field.type.vector) return AppendKnown(composite, value, depth, out);
    bool more = false;
    schema::NestedReader reader(value);
    for (Bytes element; reader.NextElement(element);) {
      const size_t mark = writer.BeginElement();
      more |= AppendKnown(composite, element, depth, out);
      writer.End(mark);
    }
    return more;
  }

  static absl::Status WouldEraseMember(const FieldContext& place) {
    return absl::FailedPreconditionError(absl::StrCat(
        place.owner.name, ".", place.field.name,
        " holds a union member that the writer's schema lacks, and this write would erase it: "
        "leave it as NONE, or update the schema"));
  }

  absl::StatusOr<Buffer> Element(const FieldContext& place, Bytes old, Bytes written) const {
    const schema::Composite& composite = type_.CompositeOf(place.field.type);
    if (composite.kind == schema::Kind::kTable) return Table(composite, old, written, place.depth);
    const bool same_member = !old.empty() && !written.empty() && old[0] == written[0];
    if (!same_member && IsUnknownMember(composite, old)) {
      if (written.empty()) return Copy(old);
      return WouldEraseMember(place);
    }
    const schema::Field* member = same_member ? composite.FindField(old[0]) : nullptr;
    if (member == nullptr || member->type.kind != schema::Kind::kTable) return Copy(written);
    MB_ASSIGN_OR_RETURN(Buffer kept, Table(type_.CompositeOf(member->type), old.subspan(1),
                                           written.subspan(1), place.depth));
    kept.insert(kept.begin(), written[0]);
    return kept;
  }

  absl::StatusOr<Buffer> Table(const schema::Composite& table, Bytes old, Bytes written,
                               int depth) const {
    if (depth >= schema::kMaxDepth || Key(table, old) != Key(table, written)) return Copy(written);
    std::map<uint16_t, std::pair<MaybeBytes, MaybeBytes>> fields;
    uint16_t id = 0;
    Bytes value;
    for (schema::NestedReader reader(old); reader.NextField(id, value);) fields[id].first = value;
    for (schema::NestedReader reader(written); reader.NextField(id, value);)
      fields[id].second = value;
    Buffer out;
    schema::NestedWriter writer(out);
    for (const auto& [number, values] : fields) {
      const auto& [before, after] = values;
      const schema::Field* field = table.FindField(number);
      if (field == nullptr) {
        writer.AppendField(number, after ? *after : *before);
      } else if (before && Known(table, number) == nullptr && (!after || IsFiller(*field, after))) {
        writer.AppendField(number, *before);
      } else {
        MB_ASSIGN_OR_RETURN(const auto kept, Value({table, *field, depth + 1}, before, after));
        if (kept) writer.AppendField(number, *kept);
      }
    }
    return out;
  }

  std::vector<ListElement> ElementsOf(const FieldContext& place, Bytes list) const {
    const schema::Composite& composite = type_.CompositeOf(place.field.type);
    std::vector<ListElement> elements;
    schema::NestedReader reader(list);
    for (Bytes element; reader.NextElement(element);) {
      Buffer known;
      const bool more = AppendKnown(composite, element, place.depth, known);
      const std::optional<std::string> key = Key(composite, element);
      elements.push_back({.stored = codec::TextOf(element),
                          .identity = key.value_or(std::string(codec::TextOf(known))),
                          .keyed = key.has_value(),
                          .has_unknown_parts = more});
    }
    return elements;
  }

  // Which old element each written one continues.
  absl::StatusOr<ElementOrigins> Match(const FieldContext& place,
                                       const std::vector<ListElement>& old, Bytes written) const {
    const schema::Composite& composite = type_.CompositeOf(place.field.type);
    std::optional<ElementOrigins> origins = MatchElements(old, ElementsOf(place, written));
    if (!origins) {
      return absl::FailedPreconditionError(absl::StrCat(
          place.owner.name, ".", place.field.name,
          " holds parts that the writer's schema lacks, and this write does not show which element "
          "each belongs to: give its tables a (key), or change elements in one write and add, "
          "remove or move them in another"));
    }
    std::vector<bool> continued(old.size());
    for (const std::optional<size_t>& origin : *origins) {
      if (origin) continued[*origin] = true;
    }
    for (size_t i = 0; i < old.size(); ++i) {
      if (!continued[i] && IsUnknownMember(composite, codec::BytesOf(old[i].stored)))
        return WouldEraseMember(place);
    }
    return *std::move(origins);
  }

  absl::StatusOr<Buffer> List(const FieldContext& place, Bytes old, Bytes written) const {
    const std::vector<ListElement> elements = ElementsOf(place, old);
    if (std::ranges::none_of(elements, &ListElement::has_unknown_parts)) return Copy(written);
    const absl::StatusOr<ElementOrigins> origins = Match(place, elements, written);
    // If the sender's schema has no such vector, this program arranged it, so only this program's
    // schema limits what the writer knows.
    if (!origins.ok() && sender_ != nullptr &&
        !sender_->listed.contains(type_.CompositeOf(place.field.type).name)) {
      return UnknownPartMerger(type_, nullptr).List(place, old, written);
    }
    MB_RETURN_IF_ERROR(origins.status());
    Buffer out;
    schema::NestedWriter writer(out);
    schema::NestedReader reader(written);
    auto origin = origins->begin();
    for (Bytes element; reader.NextElement(element); ++origin) {
      const size_t mark = writer.BeginElement();
      if (*origin) {
        const Bytes before = codec::BytesOf(elements[**origin].stored);
        MB_ASSIGN_OR_RETURN(const Buffer kept, Element(place, before, element));
        writer.Append(kept);
      } else {
        writer.Append(element);
      }
      writer.End(mark);
    }
    return out;
  }

  const schema::EntityType& type_;
  const SenderSchema* const sender_;
};

}  // namespace

absl::StatusOr<std::optional<std::vector<uint8_t>>> KeepUnknownParts(const detail::RowView& old,
                                                                     size_t field,
                                                                     detail::MaybeBytes written,
                                                                     const SenderSchema* sender) {
  const schema::EntityType& type = old.Type();
  MB_ASSIGN_OR_RETURN(auto kept, UnknownPartMerger(type, sender)
                                     .Value({type.composites[0], type.fields[field], 1},
                                            old.Stored(field), written));
  if (kept) MB_RETURN_IF_ERROR(CheckValue(type, field, state::Bytes(*kept)));
  return kept;
}

absl::StatusOr<detail::Record> KeepUnknownParts(const detail::RowView& old,
                                                const detail::Record& written,
                                                const SenderSchema* sender) {
  const schema::EntityType& type = old.Type();
  const detail::Record defaults;
  detail::Record record;
  for (size_t i = 0; i < type.fields.size(); ++i) {
    const schema::Field& field = type.fields[i];
    const state::MaybeBytes value = ValueOf(written, type, i);
    if (sender != nullptr && sender->Lacks(type.composites[0], field.id) &&
        (!value || state::SameBytes(value, ValueOf(defaults, type, i)) || IsFiller(field, value))) {
      record.Set(i, old.Stored(i));
    } else if (HoldsTablesOrUnions(field)) {
      MB_ASSIGN_OR_RETURN(const auto kept, KeepUnknownParts(old, i, value, sender));
      record.Set(i, kept ? state::MaybeBytes(*kept) : std::nullopt);
    } else {
      record.Set(i, value);
    }
  }
  return record;
}

}  // namespace mirrorbus::client
