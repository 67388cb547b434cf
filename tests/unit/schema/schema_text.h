// Schemas written in a test's own text.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "schemas/generator/parse/parse_schema.h"
#include "tests/support/scratch_folder.h"

namespace mirrorbus::test {

inline absl::StatusOr<schema::ParsedSchema> ParseText(const std::string& text,
                                                      const std::vector<std::string>& types = {}) {
  const ScratchFolder folder;
  return schema::ParseSchema(folder.Write("test.fbs", text), {}, types);
}

// Fails the test, with the cause, if there is no value.
template <class T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

inline schema::TypePtr TypeFrom(const std::string& text, const std::string& table = "T") {
  return Must(ParseText(text, {table})).types[0];
}

inline const schema::Field& FieldNamed(const schema::EntityType& type, const std::string& name) {
  for (const schema::Field& field : type.fields) {
    if (field.name == name) return field;
  }
  throw std::runtime_error(type.name + " has no field " + name);
}

// Empty for success.
inline std::string Message(const absl::Status& status) { return std::string(status.message()); }

}  // namespace mirrorbus::test
