// Writes the C++ header for a schema's entity types.
#pragma once

#include <string>

#include "schemas/generator/parse/parse_schema.h"

namespace mirrorbus::schema {

// The header stands alone: it defines every type that the entities reach, whatever file it is from.
std::string GenerateCpp(const ParsedSchema& parsed);

}  // namespace mirrorbus::schema
