// Keeps the including program's macros away from a schema's names.
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "schemas/generator/cpp/cpp_names.h"
#include "schemas/generator/cpp/cpp_parts.h"

namespace mirrorbus::schema::cpp {
namespace {

// Each name as C++ has it, with any alias.
std::set<std::string> SpelledNames(const ParsedSchema& parsed) {
  std::set<std::string> names;
  const auto add_definition = [&](const std::string& full_name) {
    const Names spelled(full_name);
    names.insert({spelled.own, spelled.tag});
    for (const auto part : absl::StrSplit(spelled.tag_space, "::", absl::SkipEmpty()))
      names.emplace(part);
  };
  const auto add_enumerators = [&](const auto& values) {
    for (const auto& value : values) {
      names.insert(Escape(value.name));
      if (const auto alias = AliasOf(value.name, values)) names.insert(*alias);
    }
  };
  for (const TypePtr& entity : parsed.types) {
    for (const Enum& definition : entity->enums) {
      add_definition(definition.name);
      add_enumerators(definition.values);
    }
    for (const Composite& composite : entity->composites) {
      add_definition(composite.name);
      if (composite.kind == Kind::kUnion) add_enumerators(composite.fields);
      for (const Field& field : composite.fields) {
        names.insert(Escape(field.name));
        if (!field.entity_ref.empty()) add_definition(field.entity_ref);
      }
    }
  }
  names.erase("defined");  // No macro can have this name, and no directive may say it.
  return names;
}

}  // namespace

std::string WithMacrosHidden(const ParsedSchema& parsed, const std::string& definitions) {
  const std::set<std::string> names = SpelledNames(parsed);
  std::string before =
      "\n// Macros with the schema's names are hidden until the end of this file.\n";
  std::string after = "\n";
  for (const std::string& name : names) {
    // A program could not spell a field or a type whose name is a macro again.
    const bool renames = InCapitals(name) && !names.contains(name + "_");
    absl::SubstituteAndAppend(&before, "#pragma push_macro(\"$0\")\n", name);
    absl::SubstituteAndAppend(
        &before, renames ? "#ifdef $0\n#undef $0\n#define $0 $0_\n#endif\n" : "#undef $0\n", name);
    absl::SubstituteAndAppend(&after, "#pragma pop_macro(\"$0\")\n", name);
  }
  return absl::StrCat(before, definitions, after);
}

}  // namespace mirrorbus::schema::cpp
