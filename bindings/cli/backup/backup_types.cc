#include "bindings/cli/backup/backup_types.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "bindings/cli/json/entity_json.h"
#include "bindings/cli/lines/backup.h"

namespace mirrorbus::cli {
namespace {

std::string TypeNames(const Types& types) {
  return absl::StrJoin(types, ", ",
                       [](std::string* out, const schema::TypePtr& type) { *out += type->name; });
}

Types ApplicationTypes(Types types) {
  std::erase_if(types, [](const schema::TypePtr& type) { return IsBuiltInType(type->name); });
  return types;
}

absl::Status CheckAnyShared(const Types& own, const Types& of_schema) {
  const Types wanted = ApplicationTypes(own);
  const auto shared = [&](const schema::TypePtr& type) {
    return TypeNamed(of_schema, type->name) != nullptr;
  };
  if (of_schema.empty() || wanted.empty() || std::ranges::any_of(wanted, shared))
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the backup has ", TypeNames(wanted),
                                                 ", but the schema has ", TypeNames(of_schema)));
}

// `seen` has the pairs of composites that are being compared, since a table may contain itself.
bool SameField(const schema::EntityType& from, const schema::Field& from_field,
               const schema::EntityType& to, const schema::Field& to_field,
               std::set<std::pair<int32_t, int32_t>>& seen) {
  if (schema::Describe(from, from_field) != schema::Describe(to, to_field) ||
      from_field.size != to_field.size || from_field.offset != to_field.offset) {
    return false;
  }
  if (!schema::IsComposite(from_field.type.kind) ||
      !seen.emplace(from_field.type.index, to_field.type.index).second) {
    return true;
  }
  return from_field.type.kind == to_field.type.kind &&
         std::ranges::equal(from.CompositeOf(from_field.type).fields,
                            to.CompositeOf(to_field.type).fields,
                            [&](const schema::Field& a, const schema::Field& b) {
                              return SameField(from, a, to, b, seen);
                            });
}

// As in each entity that `dump` writes.
bool HasEveryScalar(const schema::EntityType& type, Json entity) {
  return std::ranges::all_of(type.fields, [entity](const schema::Field& field) {
    return field.type.vector || !schema::IsScalar(field.type.kind) ||
           entity.Find(field.name).has_value();
  });
}

}  // namespace

schema::TypePtr TypeNamed(const Types& types, const std::string& name) {
  const auto found = std::ranges::find(types, name, &schema::EntityType::name);
  return found == types.end() ? nullptr : *found;
}

absl::Status CheckSchemaFits(const Types& own, const Types& of_schema) {
  absl::Status status = CheckAnyShared(own, of_schema);
  for (const schema::TypePtr& type : own) {
    if (const schema::TypePtr given = TypeNamed(of_schema, type->name))
      status.Update(schema::CheckCompatible(*given, *type));
  }
  if (status.ok()) return status;
  return absl::InvalidArgumentError(absl::StrCat(
      status.message(),
      "\nLeave out --schema to restore the backup as it is, or add --edited to convert it."));
}

absl::StatusOr<Types> ConvertedTypes(const Types& own, const Types& of_schema) {
  const bool one_each = ApplicationTypes(own).size() == 1 && of_schema.size() == 1;
  if (const absl::Status shared = CheckAnyShared(own, of_schema); !one_each && !shared.ok())
    return shared;
  Types types = own;
  for (schema::TypePtr& type : types) {
    if (IsBuiltInType(type->name)) continue;
    if (schema::TypePtr given = one_each ? of_schema.front() : TypeNamed(of_schema, type->name))
      type = std::move(given);
  }
  return types;
}

bool SameStoredForm(const schema::EntityType& from, const schema::Field& from_field,
                    const schema::EntityType& to, const schema::Field& to_field) {
  schema::Field renumbered = from_field;
  renumbered.id = to_field.id;
  std::set<std::pair<int32_t, int32_t>> seen;
  return SameField(from, renumbered, to, to_field, seen);
}

absl::StatusOr<schema::TypePtr> TypeOfUntypedLine(Json line, const Types& of_schema) {
  const std::optional<Json> entity = line.Find("put");
  Types readable = of_schema;
  std::erase_if(readable, [&](const schema::TypePtr& type) {
    detail::Record record;
    // A line has an "id" just if its type has no key.
    return !entity || type->key.has_value() == line.Find("id").has_value() ||
           !ReadEntity(*type, *entity, FieldsGiven::kAll, record).ok();
  });
  Types exact = readable;
  std::erase_if(exact,
                [&](const schema::TypePtr& type) { return !HasEveryScalar(*type, *entity); });
  // A schema that has gained fields since still reads the line.
  const Types& candidates = exact.empty() ? readable : exact;
  if (candidates.size() == 1) return candidates.front();
  return absl::InvalidArgumentError(
      absl::StrCat("this backup does not name its type: give --type, with one of ",
                   TypeNames(candidates.empty() ? of_schema : candidates)));
}

}  // namespace mirrorbus::cli
