// Reads a .fbs file, with FlatBuffers' own parser.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::schema {

struct ParsedSchema {
  std::vector<TypePtr> types;      // At least one.
  std::vector<std::string> files;  // The schema, then every file that it includes.
  // The lines of each `///` comment, by full name: "game.Player", "game.Player.hp".
  std::map<std::string, std::vector<std::string>> comments;
};

// The entity types are the tables in `type_names`, else those marked (entity), else the root_type.
// A name may leave out its namespace where that is unambiguous. Errors give file, line and cause.
absl::StatusOr<ParsedSchema> ParseSchema(const std::string& path,
                                         const std::vector<std::string>& include_dirs = {},
                                         const std::vector<std::string>& type_names = {});

}  // namespace mirrorbus::schema
