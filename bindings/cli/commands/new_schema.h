// The schema that `new` makes from its arguments.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace mirrorbus::cli {

struct NewField {
  std::string name;
  std::string type;  // As a schema spells it.
  std::string default_value;
  bool key = false;
};

struct NewSchema {
  std::string name_space;  // May be empty.
  std::string table;
  std::vector<NewField> fields;
  std::string text;
};

// `type` is as "game.Player", and each field is NAME:TYPE[=DEFAULT][:key]. The text parses.
absl::StatusOr<NewSchema> MakeSchema(const std::string& type,
                                     const std::vector<std::string>& fields);

// Whether a schema's type is one of integers or floats.
bool IsNumberType(const std::string& type);

}  // namespace mirrorbus::cli
