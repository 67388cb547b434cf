// Writes the TypeScript module for a schema's entity types.
#pragma once

#include <string>

#include "schemas/generator/parse/parse_schema.h"

namespace mirrorbus::schema {

// The module has types, enums and each entity's descriptor. The package does all the coding.
std::string GenerateTs(const ParsedSchema& parsed);

}  // namespace mirrorbus::schema
