// Lays an entity type out as the columns of a table, and gives each column's value as JSON.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "brokers/http/inspector/field_to_json.h"

namespace mirrorbus::http {

// A field has one column. A union field has another before it, NAME_type, for its tag.
struct TextColumn {
  std::string name;
  size_t field = 0;
  bool union_tag = false;
};

class RowFormatter {
 public:
  // Both arguments must outlive the formatter.
  RowFormatter(const schema::EntityType& type, const FieldToJson& to_json)
      : type_(type), to_json_(to_json) {
    for (size_t index = 0; index < type.fields.size(); ++index) {
      const schema::Field& field = type.fields[index];
      if (field.type.kind == schema::Kind::kUnion)
        columns_.push_back({.name = field.name + "_type", .field = index, .union_tag = true});
      columns_.push_back({.name = field.name, .field = index});
    }
  }

  const std::vector<TextColumn>& columns() const { return columns_; }
  // `stored` is the value of the column's field. The text is empty if that is absent, and is valid
  // until the next call.
  std::string_view Format(const TextColumn& column, schema::MaybeBytes stored) {
    json_.clear();
    to_json_(type_, type_.fields[column.field], column.union_tag, stored, json_);
    bytes_written_ += column.name.size() + json_.size();
    return json_;
  }

  // A measure of the work done so far: the size of every value formatted, and of its column's name.
  size_t bytes_written() const { return bytes_written_; }

 private:
  const schema::EntityType& type_;
  const FieldToJson& to_json_;
  std::vector<TextColumn> columns_;
  std::string json_;
  size_t bytes_written_ = 0;
};

}  // namespace mirrorbus::http
