// An entity as the cells of a table's row, each in JSON.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "brokers/http/http_server.h"

namespace mirrorbus::http {

class RowFormatter {
 public:
  // A field, or the tag of a union field.
  struct TextColumn {
    std::string name;
    size_t field = 0;
  };
  using Stored = absl::FunctionRef<schema::MaybeBytes(size_t)>;

  RowFormatter(const schema::EntityType& type, const EntityWriter& writer);

  const std::vector<TextColumn>& columns() const { return columns_; }
  // A cell for each column, empty if its value is absent. Valid until the next call.
  const std::vector<std::string_view>& Cells(Stored stored);
  size_t bytes_written() const { return bytes_written_; }

 private:
  const schema::EntityType& type_;
  const EntityWriter& writer_;
  std::vector<TextColumn> columns_;
  std::string json_;
  std::vector<std::string_view> cells_;
  size_t bytes_written_ = 0;
};

}  // namespace mirrorbus::http
