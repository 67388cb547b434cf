// An outline travels with an input or a mutation that has nested values. It says enough of the
// sender's nested types for the authority to check them, and to know what they lack. It covers only
// the types, union members and enum values that the value uses. See docs/reference/encoding.md.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "absl/status/status.h"
#include "lib/rows/sender_schema.h"
#include "mirrorbus/detail/row.h"

namespace mirrorbus::client {

// A hash of all that decides how a field's bytes are read, down to a table or a union. It has no
// names, which may change.
uint32_t ShapeHash(const schema::EntityType& entity, const schema::Type& type);

class OutlineWriter {
 public:
  // The type must outlive the writer.
  explicit OutlineWriter(const schema::EntityType& type);

  // The record's values must have been checked. The outline is empty if the type has no table or
  // union in it, and is valid until the next call.
  detail::Bytes Write(const detail::Record& record);

 private:
  // A definition's items are one that starts it, with a table's or a struct's fields, and then one
  // for each member of a union or value of an enum.
  struct OutlinedType {
    uint32_t number = 0;  // 0 until it is reached from the entity.
    uint32_t first_item = 0;
    std::map<int64_t, std::vector<uint32_t>> items_by_value;  // Of an enum.
  };

  OutlinedType& DefinitionOf(const schema::Type& type);
  uint32_t Link(const schema::Type& type, std::vector<schema::Type>& reached);
  void Define(const schema::Type& type, std::vector<schema::Type>& reached);

  void Use(uint32_t item);
  void Visit(const schema::Field& field, detail::MaybeBytes value);
  void VisitElement(const schema::Type& type, detail::Bytes element);
  // Visits a scalar or a struct, and returns whether it holds an enum.
  bool VisitFixed(const schema::Type& type, detail::Bytes bytes, size_t offset);

  const schema::EntityType& type_;
  std::vector<OutlinedType> composites_;
  std::vector<OutlinedType> enums_;
  std::vector<std::vector<uint8_t>> items_;

  std::vector<uint8_t> is_used_;
  std::vector<uint32_t> used_;
  std::vector<uint8_t> outline_;
};

// Compares an untrusted outline with this program's type, by the rules for entities, and adds to
// `sender` what its nested types lack.
absl::Status ReadOutline(const schema::EntityType& type, detail::Bytes outline,
                         SenderSchema& sender);

}  // namespace mirrorbus::client
