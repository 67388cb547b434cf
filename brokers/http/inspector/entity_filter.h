// The inspector's filter: `hp < 20 name:ada "two words"`. An entity must meet every term.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "brokers/http/inspector/number_field.h"
#include "brokers/http/inspector/row_formatter.h"

namespace mirrorbus::http {

class EntityFilter {
 public:
  // Its arguments must outlive it.
  EntityFilter(const std::vector<NumberField>& numbers, RowFormatter& formatter)
      : numbers_(numbers), formatter_(formatter) {}

  absl::Status Parse(std::string_view terms);
  bool Matches(const detail::RowView& row);

 private:
  struct NumberComparison {
    const NumberField* field = nullptr;  // Null to compare the entity's cell.
    bool if_less = false;
    bool if_equal = false;
    bool if_greater = false;
    long double bound = 0;
  };
  struct TextSearch {
    const TextColumn* column = nullptr;  // Null to search every column.
    std::string_view relation;           // ":", "=" or "!=".
    std::string text;                    // As it would be within a JSON string.
  };

  // Returns false if `name` is not a field. The whole term is then text to search for.
  absl::StatusOr<bool> AddTerm(std::string_view name, std::string_view relation,
                               const std::string& value);
  void AddSearch(const TextColumn* column, std::string_view relation, const std::string& value);
  bool MatchesSearch(const TextSearch& search, const detail::RowView& row);

  const std::vector<NumberField>& numbers_;
  RowFormatter& formatter_;
  std::vector<NumberComparison> comparisons_;
  std::vector<TextSearch> searches_;
};

}  // namespace mirrorbus::http
