// The text of a .fbs file, before FlatBuffers' parser has it.
#pragma once

#include <array>
#include <string>

namespace mirrorbus::schema {

// The attributes that quantise a field.
inline constexpr std::array kBounds = {"min", "max", "precision"};
inline constexpr char kQuaternionAttribute[] = "quaternion";

// What AdaptForParser leaves in the text, in place of what it takes out.
// On a field: it is a key, of a type that may be a struct or an array.
inline constexpr char kAnyKeyAttribute[] = "mirrorbus_key";
// On a union: the name of its underlying type, and "TAG=NUMBER" for each member that had to be
// given a tag from 1 to 255, with spaces between them.
inline constexpr char kTagTypeAttribute[] = "mirrorbus_tag_type";
inline constexpr char kTagNumbersAttribute[] = "mirrorbus_tag_numbers";

// Rewrites what current flatc or mirrorbus takes, and the parser of FlatBuffers 2.0 does not. It
// does so for any parser, so that a schema has one descriptor everywhere. Lines keep their numbers.
std::string AdaptForParser(const std::string& text);

// Of a definition, or of one of its fields. The parser keeps no line numbers.
int LineOf(const std::string& text, const std::string& definition, const std::string& field);

}  // namespace mirrorbus::schema
