// Which types a backup is restored with, when the command is given a schema too.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "bindings/cli/json/json.h"
#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::cli {

using Types = std::vector<schema::TypePtr>;

// Null if there is none.
schema::TypePtr TypeNamed(const Types& types, const std::string& name);

// Whether programs built with the schema could use the backup's topic. The schema's other types,
// such as its mutators' arguments, play no part.
absl::Status CheckSchemaFits(const Types& own, const Types& of_schema);

// For an edited backup: `own`, each replaced by the schema's type of the same name. Where each has
// just one type, the names need not match.
absl::StatusOr<Types> ConvertedTypes(const Types& own, const Types& of_schema);

// Whether the stored bytes of one field mean the same in the other.
bool SameStoredForm(const schema::EntityType& from, const schema::Field& from_field,
                    const schema::EntityType& to, const schema::Field& to_field);

// For a backup of release 0.1, which names no type if its topic had just one: the type among the
// schema's whose entities are written as the one on this line is.
absl::StatusOr<schema::TypePtr> TypeOfUntypedLine(Json line, const Types& of_schema);

}  // namespace mirrorbus::cli
