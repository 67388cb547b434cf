#include "brokers/http/inspector/row_formatter.h"

namespace mirrorbus::http {

RowFormatter::RowFormatter(const schema::EntityType& type, const FieldToJson& to_json)
    : type_(type), to_json_(to_json) {
  for (size_t index = 0; index < type.fields.size(); ++index) {
    const schema::Field& field = type.fields[index];
    if (field.type.kind == schema::Kind::kUnion)
      columns_.push_back({.name = field.name + "_type", .field = index, .union_tag = true});
    columns_.push_back({.name = field.name, .field = index});
  }
}

std::string_view RowFormatter::Format(const TextColumn& column, schema::MaybeBytes stored) {
  json_.clear();
  to_json_(type_, type_.fields[column.field], column.union_tag, stored, json_);
  bytes_written_ += column.name.size() + json_.size();
  return json_;
}

}  // namespace mirrorbus::http
