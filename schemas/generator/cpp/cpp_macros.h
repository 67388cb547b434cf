// Keeps the including program's macros away from a schema's names.
#pragma once

#include <string>

#include "schemas/generator/parse/parse_schema.h"

namespace mirrorbus::schema::cpp {

// `definitions`, between directives that hide every macro named like something in the schema, and
// then bring it back. No list could name them all: they vary by system and by program.
std::string WithMacrosHidden(const ParsedSchema& parsed, const std::string& definitions);

}  // namespace mirrorbus::schema::cpp
