// How the inspector turns stored values into JSON. The command supplies the function, so that the
// inspector and `mirrorbus dump` show a value alike.
#pragma once

#include <functional>
#include <string>

#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::http {

// Appends one field's value as JSON with no spaces, or nothing if the value is absent. With
// `union_tag` it appends which member a union field holds, in place of that member's value.
using FieldToJson = std::function<void(const schema::EntityType&, const schema::Field&,
                                       bool union_tag, schema::MaybeBytes, std::string& out)>;

}  // namespace mirrorbus::http
