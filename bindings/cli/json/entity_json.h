// Entities between FlatBuffers' JSON form and their stored form, for a type known at run time.
#pragma once

#include <cstddef>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "bindings/cli/json/json.h"
#include "mirrorbus/detail/row.h"
#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::cli {

enum class FieldsGiven { kAll, kSome };  // With kSome, a required field may be left out.

// Sets the fields that the object names, and no others. An error names the path to the field.
absl::Status ReadEntity(const schema::EntityType& type, Json object, FieldsGiven fields,
                        detail::Record& record);
// Sets the key field alone.
absl::Status ReadKey(const schema::EntityType& type, Json key, detail::Record& record);

// The stored value of each field, by its index. Values must have passed the store's checks.
using StoredFields = absl::FunctionRef<detail::MaybeBytes(size_t)>;

void WriteEntity(const schema::EntityType& type, StoredFields stored, std::string& out);
// Writes nothing for an absent value. With `union_tag`, it writes which member a union field holds.
void WriteField(const schema::EntityType& type, const schema::Field& field, bool union_tag,
                detail::MaybeBytes value, std::string& out);
void WriteKey(const schema::EntityType& type, detail::Bytes key, std::string& out);

}  // namespace mirrorbus::cli
