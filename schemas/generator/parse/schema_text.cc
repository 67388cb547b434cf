#include "schemas/generator/parse/schema_text.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "flatbuffers/util.h"

namespace mirrorbus::schema {
namespace {

struct SchemaToken {
  std::string text;
  size_t offset = 0;
  int line = 0;
};

// Words, numbers, strings and punctuation, without comments.
std::vector<SchemaToken> Tokens(const std::string& text) {
  const auto in_word = [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-' || c == '+';
  };
  const auto past = [&](const char* end, size_t from) {
    return std::min(text.find(end, from), text.size()) + std::strlen(end);
  };
  std::vector<SchemaToken> tokens;
  int line = 1;
  for (size_t at = 0, end = 1; at < text.size(); at = end++) {
    if (text.compare(at, 2, "//") == 0) {
      end = past("\n", at);
    } else if (text.compare(at, 2, "/*") == 0) {
      end = past("*/", at + 2);
    } else if (text[at] == '"' || text[at] == '\'') {
      while (end < text.size() && text[end] != text[at]) end += text[end] == '\\' ? 2 : 1;
      tokens.push_back({text.substr(at, ++end - at), at, line});
    } else if (!absl::ascii_isspace(text[at])) {
      while (in_word(text[at]) && in_word(text[end])) ++end;
      tokens.push_back({text.substr(at, end - at), at, line});
    }
    for (; at < std::min(end, text.size()); ++at) line += text[at] == '\n' ? 1 : 0;
  }
  return tokens;
}

bool IsBuiltInType(const std::string& name) {
  static const std::set<std::string> names = absl::StrSplit(
      "bool byte ubyte short ushort int uint long ulong float double string int8 uint8 int16 "
      "uint16 int32 uint32 int64 uint64 float32 float64",
      ' ');
  return names.contains(name);
}

// A ulong keeps its bits.
std::optional<int64_t> IntegerOf(const std::string& text) {
  if (int64_t number = 0; flatbuffers::StringToNumber(text.c_str(), &number)) return number;
  if (uint64_t bits = 0; flatbuffers::StringToNumber(text.c_str(), &bits))
    return static_cast<int64_t>(bits);
  return std::nullopt;
}

// It leaves alone whatever it does not understand, for the parser to refuse.
class Adapter {
 public:
  explicit Adapter(const std::string& text) : text_(text), tokens_(Tokens(text)) {}

  std::string Text() && {
    for (size_t i = 0; i < tokens_.size(); ++i) QuoteBound(i);
    for (size_t i = 0; i < tokens_.size();) {
      const size_t open = Find(i, {"{", ";"});
      const size_t close = At(open) == "{" ? Find(open, {"}"}) : open;
      if (At(i) == "table" || At(i) == "struct") RenameKeys(open, close);
      if (At(i) == "enum" || At(i) == "union") DropAttributes(open, close);
      if (At(i) == "union" && At(i + 2) == ":") NarrowTags(i + 2, open, close);
      i = close + 1;
    }
    std::string adapted;
    size_t copied = 0;
    for (const auto& [index, replacement] : replacements_) {
      const SchemaToken& token = tokens_[index];
      absl::StrAppend(&adapted, text_.substr(copied, token.offset - copied), replacement);
      copied = token.offset + token.text.size();
    }
    return adapted + text_.substr(copied);
  }

 private:
  struct UnionMemberText {
    size_t last_token = 0;  // Its number, if it has one.
    bool numbered = false;
    int64_t number = 0;
  };

  std::string At(size_t index) const { return index < tokens_.size() ? tokens_[index].text : ""; }

  size_t Find(size_t from, std::initializer_list<const char*> any) const {
    while (from < tokens_.size() && std::ranges::count(any, tokens_[from].text) == 0) ++from;
    return from;
  }

  bool StartsAttribute(size_t index) const {
    return index > 0 && (At(index - 1) == "(" || At(index - 1) == ",");
  }

  // The parser refuses a bare fraction as an attribute's value, which is how anyone would write
  // (precision: 0.05).
  void QuoteBound(size_t name) {
    if (std::ranges::count(kBounds, At(name)) == 0 && At(name) != kQuaternionAttribute) return;
    const std::string value = At(name + 2);
    double number = 0;
    if (StartsAttribute(name) && At(name + 1) == ":" && !absl::ascii_isalpha(value[0]) &&
        absl::SimpleAtod(value, &number)) {
      replacements_[name + 2] = absl::StrCat("\"", value, "\"");
    }
  }

  void RenameKeys(size_t open, size_t close) {
    for (size_t field = open + 1; field < close; field = Find(field, {";"}) + 1) {
      if (IsBuiltInType(At(field + 2))) continue;
      for (size_t i = Find(field, {"(", ";"}); i < close && At(i) != ";"; ++i) {
        if (StartsAttribute(i) && (At(i) == "key" || At(i) == "\"key\""))
          replacements_[i] = kAnyKeyAttribute;
      }
    }
  }

  // None on an enum's value or a union's member means anything here. One that is deprecated stays,
  // as it does in flatc's code.
  void DropAttributes(size_t open, size_t close) {
    for (size_t i = Find(open, {"(", "}"}); i < close; i = Find(i, {"(", "}"})) {
      const size_t end = Find(i, {")", "}"});
      if (At(end) != ")") return;
      for (; i <= end; ++i) replacements_[i] = " ";
    }
  }

  std::optional<std::vector<UnionMemberText>> MembersOf(size_t open, size_t close) const {
    std::vector<UnionMemberText> members;
    int64_t number = 0;
    for (size_t first = open + 1; first < close;) {
      const size_t end = Find(first, {"(", ",", "}"});
      const bool numbered = At(end - 2) == "=";
      const std::optional<int64_t> next =
          numbered ? IntegerOf(At(end - 1))
                   : static_cast<int64_t>(static_cast<uint64_t>(number) + 1);
      if (!next || end == first) return std::nullopt;
      number = *next;
      members.push_back({end - 1, numbered, number});
      first = Find(At(end) == "(" ? Find(end, {")"}) : end, {",", "}"}) + 1;
    }
    return members;
  }

  // A number from 0 to 255 is its own tag. Another takes the first that is free from its remainder
  // on, so that it seldom changes when members are added.
  static std::map<int64_t, int64_t> TagsOf(const std::vector<UnionMemberText>& members) {
    std::map<int64_t, int64_t> tags;
    std::set<int64_t> taken;
    for (const UnionMemberText& member : members) {
      if (member.number >= 0 && member.number <= UINT8_MAX)
        taken.insert(tags[member.number] = member.number);
    }
    for (const UnionMemberText& member : members) {
      if (tags.contains(member.number)) continue;
      auto tag = static_cast<int64_t>(static_cast<uint64_t>(member.number) % UINT8_MAX) + 1;
      for (int tries = 0; tries < UINT8_MAX && taken.contains(tag); ++tries)
        tag = tag % UINT8_MAX + 1;
      taken.insert(tags[member.number] = tag);
    }
    return tags;
  }

  // `colon` comes before the union's underlying type.
  void NarrowTags(size_t colon, size_t open, size_t close) {
    const std::optional<std::vector<UnionMemberText>> members = MembersOf(open, close);
    if (!members || !IsBuiltInType(At(colon + 1))) return;
    const std::map<int64_t, int64_t> tags = TagsOf(*members);
    std::string numbers;
    for (const UnionMemberText& member : *members) {
      const int64_t tag = tags.at(member.number);
      replacements_[member.last_token] =
          absl::StrCat(member.numbered ? "" : At(member.last_token) + " = ", tag);
      if (tag != member.number) absl::StrAppend(&numbers, tag, "=", member.number, " ");
    }
    const bool has_attributes = At(colon + 2) == "(";
    replacements_[colon] = " (";
    replacements_[colon + 1] =
        absl::StrCat(kTagTypeAttribute, ": \"", At(colon + 1), "\", ", kTagNumbersAttribute, ": \"",
                     numbers, "\"", has_attributes ? "" : ")");
    if (has_attributes) replacements_[colon + 2] = ",";
  }

  const std::string& text_;
  const std::vector<SchemaToken> tokens_;
  std::map<size_t, std::string> replacements_;  // By token.
};

}  // namespace

std::string AdaptForParser(const std::string& text) { return Adapter(text).Text(); }

int LineOf(const std::string& text, const std::string& definition, const std::string& field) {
  const std::vector<SchemaToken> tokens = Tokens(text);
  auto at = std::ranges::adjacent_find(tokens, [&](const SchemaToken& a, const SchemaToken& b) {
    return b.text == definition &&
           (a.text == "table" || a.text == "struct" || a.text == "union" || a.text == "enum");
  });
  if (at == tokens.end()) return 1;
  const int line = at->line;
  for (; at + 1 != tokens.end() && at->text != "}"; ++at) {
    if ((at->text == "{" || at->text == ";") && at[1].text == field) return at[1].line;
  }
  return line;
}

}  // namespace mirrorbus::schema
