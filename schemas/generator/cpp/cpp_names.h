// How a schema's names, types and defaults are spelled in C++.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>

#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::schema::cpp {

// Appends '_' to a keyword or a common macro. No two names give the same result.
std::string Escape(const std::string& name);

// As macros are written.
bool InCapitals(const std::string& name);

// A second name for one of these enum values or union members, for where its own is a macro.
template <class Values>
std::optional<std::string> AliasOf(const std::string& name, const Values& values) {
  const std::string alias = name + "_";
  const auto has_alias = [&](const auto& value) { return Escape(value.name) == alias; };
  if (!InCapitals(name) || std::ranges::any_of(values, has_alias)) return std::nullopt;
  return alias;
}

// Hands out names that differ from all before.
class CppScope {
 public:
  CppScope(std::initializer_list<std::string> taken = {}) : taken_(taken) {}
  std::string Take(std::string name);

 private:
  std::set<std::string> taken_;
};

// The C++ names of a definition, here for "game.Player".
struct Names {
  explicit Names(const std::string& full_name);

  std::string tag_space;  // game
  std::string tag;        // Player
  std::string full_tag;   // ::game::Player
  std::string space;      // game::mb
  std::string own;        // Player
  std::string full;       // ::game::mb::Player
};

// Whether a value of one composite can hold one of another, at any depth.
bool Reaches(const EntityType& entity, int32_t from, int32_t to);

// A field of one of the entity's composites.
class FieldSpelling {
 public:
  // Codecs get the prefix, where they are not used inside their own namespace.
  FieldSpelling(const EntityType& entity, int32_t owner, const Field& field,
                std::string codec_prefix = "");

  std::string ElementType() const;
  std::string ValueType() const;   // Of a value that is present.
  std::string MemberType() const;  // In the aggregate.
  std::string ElementCodec() const;
  std::string Codec() const;
  std::string QuantiserName() const;
  std::string Initialiser() const;  // " = 100" or "{}".
  bool MayBeAbsent() const;

 private:
  const EntityType& entity_;
  int32_t owner_;
  const Field& field_;
  const Type& type_;
  std::string prefix_;
};

std::string ScalarTypeName(Kind kind);
std::string IntegerLiteral(Kind kind, int64_t value);
std::string FloatLiteral(Kind kind, double value);

}  // namespace mirrorbus::schema::cpp
