#include "schemas/generator/python_names.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace mirrorbus::schema::python {
namespace {

constexpr auto kKeywords = std::to_array<std::string_view>(
    {"False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
     "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
     "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
     "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"});

template <class Members>
std::vector<std::string> NamesOf(const Members& members, std::set<std::string> taken) {
  std::vector<std::string> names;
  names.reserve(members.size());
  for (const auto& member : members) names.push_back(TakeName(member.name, taken));
  return names;
}

}  // namespace

std::string TakeName(std::string name, std::set<std::string>& taken) {
  std::ranges::replace(name, '.', '_');
  if (name.empty() || !absl::ascii_isalpha(name[0])) name = absl::StrCat("x", name);
  while (std::ranges::find(kKeywords, name) != kKeywords.end() || !taken.insert(name).second)
    name += '_';
  return name;
}

std::vector<std::string> FieldNames(const Composite& composite) {
  if (composite.kind != Kind::kTable) return NamesOf(composite.fields, {});
  // The members of mirrorbus.Entity.
  return NamesOf(composite.fields, {"entity_id", "in_cell", "set_range", "to_value"});
}

std::vector<std::string> ValueNames(const Enum& definition) {
  return NamesOf(definition.values, {"mro", "name", "value"});
}

}  // namespace mirrorbus::schema::python
