#include "brokers/http/inspector/row_formatter.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace mirrorbus::http {
namespace {

// Of the value that starts `json`, which ends at a comma or a brace of the object around it.
size_t ValueLength(std::string_view json) {
  int depth = 0;
  bool quoted = false;
  for (size_t at = 0; at < json.size(); ++at) {
    const char c = json[at];
    if (c == '"') {
      quoted = !quoted;
    } else if (quoted) {
      at += c == '\\' ? 1 : 0;
    } else if (depth == 0 && (c == ',' || c == '}')) {
      return at;
    } else if (c == '{' || c == '[') {
      ++depth;
    } else if (c == '}' || c == ']') {
      --depth;
    }
  }
  return json.size();
}

}  // namespace

RowFormatter::RowFormatter(const schema::EntityType& type, const EntityWriter& writer)
    : type_(type), writer_(writer) {
  for (size_t index = 0; index < type.fields.size(); ++index) {
    const schema::Field& field = type.fields[index];
    if (field.type.kind == schema::Kind::kUnion) {
      columns_.push_back({absl::StrCat(field.name, "_type"), index});
    }
    columns_.push_back({field.name, index});
  }
  cells_.resize(columns_.size());
}

// Members come in the order of the columns, and their names need no escapes.
const std::vector<std::string_view>& RowFormatter::Cells(Stored stored) {
  json_.clear();
  writer_(type_, stored, json_);
  bytes_written_ += json_.size();
  std::string_view rest = json_;  // It starts at the brace or the comma before a member.
  for (size_t i = 0; i < columns_.size(); ++i) {
    const std::string& name = columns_[i].name;
    const size_t value = name.size() + std::string_view(R"(,"":)").size();
    cells_[i] = {};
    if (rest.size() <= value || rest.substr(2, name.size()) != name || rest[value - 2] != '"')
      continue;
    cells_[i] = rest.substr(value, ValueLength(rest.substr(value)));
    rest.remove_prefix(value + cells_[i].size());
  }
  return cells_;
}

}  // namespace mirrorbus::http
