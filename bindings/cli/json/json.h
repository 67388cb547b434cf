// JSON text in and out. Numbers stay text, so that each field converts its own exactly once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace mirrorbus::cli {

// Arrays and objects within one another: more than the deepest entity needs.
inline constexpr size_t kMaxJsonDepth = 1024;

class JsonDocument;

// One value of a document. As a range, it gives the members of an array or an object.
class Json {
 public:
  enum ValueKind : uint8_t { kNull, kBool, kNumber, kString, kArray, kObject };

  bool Is(ValueKind kind) const;
  // A string's contents, or a scalar as JSON spells it.
  std::string_view text() const;
  // Its name, if it is a member of an object.
  std::string_view key() const;
  size_t size() const;
  std::optional<Json> Find(std::string_view key) const;
  // For messages: the value if it is a scalar, or else "an array" or "an object".
  std::string Describe() const;

  Json begin() const { return {document_, index_ + 1}; }
  Json end() const;
  Json operator*() const { return *this; }
  Json& operator++() { return *this = end(); }
  bool operator==(const Json&) const = default;

 private:
  friend class JsonDocument;
  Json(const JsonDocument* document, uint32_t index) : document_(document), index_(index) {}

  const JsonDocument* document_;
  uint32_t index_;
};

class JsonDocument {
 public:
  // Takes strict JSON of under 4 GiB in which no object repeats a name. The value is valid until
  // the next call.
  absl::StatusOr<Json> Parse(std::string_view text);

 private:
  friend class Json;
  class Builder;
  struct TextRange {
    uint32_t offset = 0;
    uint32_t size = 0;
  };
  struct JsonNode {
    Json::ValueKind kind;
    TextRange key;
    TextRange text;
    uint32_t members = 0;
    uint32_t end = 0;  // The node after its last descendant.
  };
  std::string_view Text(TextRange span) const { return {texts_.data() + span.offset, span.size}; }

  std::vector<JsonNode> nodes_;
  std::string texts_;
};

// Appends a JSON string. False, with nothing appended, if the text is not UTF-8.
[[nodiscard]] bool AppendJsonString(std::string_view text, std::string& out);

// As a JSON string in which bytes that are not UTF-8 show as U+FFFD. For names and messages.
std::string Quoted(std::string_view text);

}  // namespace mirrorbus::cli
