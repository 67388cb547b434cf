#include "brokers/http/inspector/entity_filter.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "schemas/status_macros.h"

namespace mirrorbus::http {
namespace {

constexpr size_t kMaxTerms = 16;
constexpr std::array<std::string_view, 8> kRelations = {"<=", ">=", "!=", "==", "<", ">", "=", ":"};

std::string_view TakeFront(std::string_view& text, size_t size) {
  const std::string_view front = text.substr(0, size);
  text.remove_prefix(front.size());
  return front;
}

void SkipSpaces(std::string_view& text) { TakeFront(text, text.find_first_not_of(' ')); }

std::string_view TakeName(std::string_view& text) {
  const auto end = std::ranges::find_if_not(text, [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '[' || c == ']';
  });
  return TakeFront(text, end - text.begin());
}

std::string_view TakeRelation(std::string_view& text) {
  SkipSpaces(text);
  for (const std::string_view relation : kRelations) {
    if (!text.starts_with(relation)) continue;
    text.remove_prefix(relation.size());
    return relation == "==" ? "=" : relation;
  }
  return {};
}

// Up to the next space or, if it starts with a quote, to the next quote.
std::string TakeWord(std::string_view& text) {
  SkipSpaces(text);
  if (!text.starts_with('"')) return std::string(TakeFront(text, text.find(' ')));
  text.remove_prefix(1);
  std::string word(TakeFront(text, text.find('"')));
  TakeFront(text, 1);
  return word;
}

bool ContainsInAnyCase(std::string_view text, std::string_view part) {
  const auto same = [](char a, char b) { return absl::ascii_tolower(a) == absl::ascii_tolower(b); };
  return std::search(text.begin(), text.end(), part.begin(), part.end(), same) != text.end();
}

}  // namespace

absl::Status EntityFilter::Parse(std::string_view terms) {
  for (SkipSpaces(terms); !terms.empty(); SkipSpaces(terms)) {
    if (comparisons_.size() + searches_.size() == kMaxTerms) {
      return absl::InvalidArgumentError(absl::StrCat("a filter may have ", kMaxTerms, " terms"));
    }
    std::string_view rest = terms;
    const std::string_view name = TakeName(rest);
    const std::string_view relation = TakeRelation(rest);
    bool added = false;
    if (!name.empty() && !relation.empty()) {
      MB_ASSIGN_OR_RETURN(added, AddTerm(name, relation, TakeWord(rest)));
    }
    if (added) {
      terms = rest;
    } else {
      AddSearch(nullptr, ":", TakeWord(terms));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> EntityFilter::AddTerm(std::string_view name, std::string_view relation,
                                           const std::string& value) {
  const bool less = relation.starts_with('<');
  const bool greater = relation.starts_with('>');
  const auto number = std::ranges::find(numbers_, name, &NumberField::name);
  const auto column = std::ranges::find(formatter_.columns(), name, &TextColumn::name);
  const bool is_column = column != formatter_.columns().end();
  if (number == numbers_.end() && (is_column || name != "cell")) {
    if (less || greater) {
      return absl::InvalidArgumentError(absl::StrCat(Absl(name), " is not a numeric field"));
    }
    if (is_column) AddSearch(&*column, relation, value);
    return is_column;
  }
  char* end = nullptr;
  long double bound = std::strtold(value.c_str(), &end);
  if (value.empty() || end != value.c_str() + value.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat(Absl(name), " ", Absl(relation), " needs a number after it"));
  }
  const NumberField* field = number == numbers_.end() ? nullptr : &*number;
  // The bound is rounded as the field is, so that a value equals the text that shows it.
  if (field != nullptr && schema::IsFloat(field->kind)) {
    bound = field->kind == schema::Kind::kFloat ? std::strtof(value.c_str(), nullptr)
                                                : std::strtod(value.c_str(), nullptr);
  }
  const bool unequal = relation == "!=";
  comparisons_.push_back({.field = field,
                          .if_less = less || unequal,
                          .if_equal = !unequal && relation != "<" && relation != ">",
                          .if_greater = greater || unequal,
                          .bound = bound});
  return true;
}

void EntityFilter::AddSearch(const TextColumn* column, std::string_view relation,
                             const std::string& value) {
  searches_.push_back(
      {column, relation, absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}})});
}

bool EntityFilter::MatchesSearch(const TextSearch& search, const detail::RowView& row) {
  const auto text_of = [&](const TextColumn& column) {
    return formatter_.Format(column, row.Stored(column.field));
  };
  const auto contains = [&](const TextColumn& column) {
    return ContainsInAnyCase(text_of(column), search.text);
  };
  if (search.column == nullptr) return std::ranges::any_of(formatter_.columns(), contains);
  if (search.relation == ":") return contains(*search.column);
  std::string_view text = text_of(*search.column);
  if (text.starts_with('"')) text = text.substr(1, text.size() - 2);
  return (text == search.text) == (search.relation == "=");
}

bool EntityFilter::Matches(const detail::RowView& row) {
  for (const NumberComparison& term : comparisons_) {
    const std::optional<long double> value =
        term.field != nullptr ? term.field->Read(row) : std::optional<long double>(row.InCell());
    if (!value ||
        !((term.if_less && *value < term.bound) || (term.if_equal && *value == term.bound) ||
          (term.if_greater && *value > term.bound))) {
      return false;
    }
  }
  return std::ranges::all_of(searches_,
                             [&](const TextSearch& search) { return MatchesSearch(search, row); });
}

}  // namespace mirrorbus::http
