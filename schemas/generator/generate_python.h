// Writes the Python module for a schema's entity types.
#pragma once

#include <string>

#include "schemas/generator/parse/parse_schema.h"

namespace mirrorbus::schema {

// The module stands alone: it defines every type that the entities reach, whatever file it is from.
std::string GeneratePython(const ParsedSchema& parsed);

}  // namespace mirrorbus::schema
