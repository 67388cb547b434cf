// The parts of a generated header. Each gives whole namespace blocks.
#pragma once

#include <string>

#include "schemas/generator/cpp/cpp_names.h"
#include "schemas/generator/parse/parse_schema.h"

namespace mirrorbus::schema::cpp {

std::string EnumPart(const ParsedSchema& parsed, const Enum& definition);
// The C++ type of a struct, a table or a union, and its codec::Layout.
std::string CompositePart(const ParsedSchema& parsed, const EntityType& entity, int32_t index);
// The tag, view, editor and traits. `scope` has the names that its namespace already holds.
std::string EntityPart(const ParsedSchema& parsed, const EntityType& entity, CppScope& scope);

// `definitions`, between directives that hide every macro named like something in the schema, and
// then bring it back. No list could name them all: they vary by system and by program.
std::string WithMacrosHidden(const ParsedSchema& parsed, const std::string& definitions);

std::string InNamespace(const std::string& space, const std::string& body);
// The schema's comment on a definition or a field, if it has one.
std::string Comment(const ParsedSchema& parsed, const std::string& full_name,
                    const std::string& indent = "");

}  // namespace mirrorbus::schema::cpp
