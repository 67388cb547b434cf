// How a schema's names are spelled in Python, by generated code and by schemas loaded at run time.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::schema::python {

// An identifier that is no keyword, does not start with '_', and is not yet in `taken`.
std::string TakeName(std::string name, std::set<std::string>& taken);

std::vector<std::string> FieldNames(const Composite& composite);
std::vector<std::string> ValueNames(const Enum& definition);

}  // namespace mirrorbus::schema::python
