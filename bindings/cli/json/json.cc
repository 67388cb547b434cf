#include "bindings/cli/json/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {
namespace {

constexpr size_t kMaxShownBytes = 60;

// The library's message without its own error number and position.
std::string_view CauseOf(std::string_view message) {
  for (const std::string_view lead : {"] ", " - "}) {
    const size_t at = message.find(lead);
    if (at != std::string_view::npos) message.remove_prefix(at + lead.size());
  }
  return message.substr(0, std::min(message.find("; last read"), 2 * kMaxShownBytes));
}

// What other languages and libraries write for a value, and JSON does not have, in lower case.
struct ForeignWord {
  std::string_view word;
  std::string_view advice;
};
constexpr ForeignWord kForeignWords[] = {
    {"nan", R"(an entity's float field takes "nan", in quotes)"},
    {"-nan", R"(an entity's float field takes "nan", in quotes)"},
    {"inf", R"(an entity's float field takes "inf", in quotes)"},
    {"+inf", R"(an entity's float field takes "inf", in quotes)"},
    {"infinity", R"(an entity's float field takes "inf", in quotes)"},
    {"+infinity", R"(an entity's float field takes "inf", in quotes)"},
    {"-inf", R"(an entity's float field takes "-inf", in quotes)"},
    {"-infinity", R"(an entity's float field takes "-inf", in quotes)"},
    {"none", "write null"},
    {"null", "write null"},
    {"nil", "write null"},
    {"undefined", "write null"},
    {"true", "write true"},
    {"false", "write false"}};

// Why the library could not make a token of the text, of which it has read `position` bytes.
// Empty if its own words say that as well.
std::string ForeignSpelling(std::string_view text, size_t position, std::string_view cause) {
  if (!cause.starts_with("invalid literal") && !cause.starts_with("invalid number")) return "";
  const auto in_word = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '+'; };
  size_t first = std::clamp<size_t>(position, 1, text.size()) - 1;
  if (text[first] == '\'') return "JSON takes double quotes, not single ones";
  size_t end = first;
  while (first > 0 && in_word(text[first - 1])) --first;
  while (end < text.size() && in_word(text[end])) ++end;
  const std::string word(text.substr(first, std::min(end - first, kMaxShownBytes)));
  const std::string lower = absl::AsciiStrToLower(word);
  for (const ForeignWord& foreign : kForeignWords) {
    if (foreign.word == lower && !foreign.advice.ends_with(" " + word))
      return absl::StrCat("JSON has no bare ", word, "; ", Absl(foreign.advice));
  }
  return "";
}

}  // namespace

class JsonDocument::Builder final : public nlohmann::json::json_sax_t {
 public:
  Builder(JsonDocument& document, std::string_view text) : document_(document), text_(text) {}

  const absl::Status& status() const { return status_; }

  bool null() override { return Add(Json::kNull, "null"); }
  bool boolean(bool value) override { return Add(Json::kBool, value ? "true" : "false"); }
  // Only numbers with a minus sign arrive here, and a float field tells -0 from 0.
  bool number_integer(int64_t value) override {
    return Add(Json::kNumber, value == 0 ? "-0" : std::to_string(value));
  }
  bool number_unsigned(uint64_t value) override {
    return Add(Json::kNumber, std::to_string(value));
  }
  bool number_float(double /*rounded*/, const std::string& text) override {
    return Add(Json::kNumber, text);
  }
  bool string(std::string& text) override { return Add(Json::kString, text); }
  bool binary(binary_t& /*never_in_json*/) override { return false; }
  bool key(std::string& name) override {
    key_ = Keep(name);
    return true;
  }
  bool start_array(size_t /*size*/) override { return Open(Json::kArray); }
  bool start_object(size_t /*size*/) override { return Open(Json::kObject); }
  bool end_array() override {
    Close();
    return true;
  }
  bool end_object() override {
    names_.clear();
    for (const Json member : Close()) names_.push_back(member.key());
    std::sort(names_.begin(), names_.end());
    const auto twice = std::adjacent_find(names_.begin(), names_.end());
    return twice == names_.end() || Fail(absl::StrCat("field ", Quoted(*twice), " is given twice"));
  }
  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    const std::string near =
        key_.size == 0 ? "" : absl::StrCat(", after ", Quoted(document_.Text(key_)));
    const std::string_view cause = CauseOf(error.what());
    const std::string foreign = ForeignSpelling(text_, position, cause);
    return Fail(absl::StrCat("not valid JSON at byte ", position, near, ": ",
                             foreign.empty() ? std::string(cause) : foreign));
  }

 private:
  TextRange Keep(std::string_view text) {
    const TextRange span = {static_cast<uint32_t>(document_.texts_.size()),
                            static_cast<uint32_t>(text.size())};
    document_.texts_.append(text);
    return span;
  }
  bool Add(Json::ValueKind kind, std::string_view text) {
    std::vector<JsonNode>& nodes = document_.nodes_;
    if (!open_.empty()) ++nodes[open_.back()].members;
    const auto end = static_cast<uint32_t>(nodes.size() + 1);
    nodes.push_back({.kind = kind, .key = key_, .text = Keep(text), .end = end});
    return true;
  }
  bool Open(Json::ValueKind kind) {
    if (open_.size() == kMaxJsonDepth) {
      return Fail(absl::StrCat("JSON is nested more than ", kMaxJsonDepth, " deep"));
    }
    Add(kind, "");
    open_.push_back(document_.nodes_.size() - 1);
    return true;
  }
  Json Close() {
    const uint32_t index = open_.back();
    open_.pop_back();
    document_.nodes_[index].end = document_.nodes_.size();
    return {&document_, index};
  }
  bool Fail(const std::string& cause) {
    status_ = absl::InvalidArgumentError(cause);
    return false;
  }

  JsonDocument& document_;
  std::string_view text_;
  std::vector<uint32_t> open_;
  std::vector<std::string_view> names_;
  TextRange key_;
  absl::Status status_;
};

absl::StatusOr<Json> JsonDocument::Parse(std::string_view text) {
  // The library would take a zero byte for the end, and ignore the rest.
  if (text.find('\0') != std::string_view::npos) {
    return absl::InvalidArgumentError("not valid JSON: it has a zero byte; is it saved as UTF-8?");
  }
  nodes_.clear();
  texts_.clear();
  Builder builder(*this, text);
  if (!nlohmann::json::sax_parse(text.begin(), text.end(), &builder)) return builder.status();
  return Json(this, 0);
}

bool Json::Is(ValueKind kind) const { return document_->nodes_[index_].kind == kind; }
std::string_view Json::text() const { return document_->Text(document_->nodes_[index_].text); }
std::string_view Json::key() const { return document_->Text(document_->nodes_[index_].key); }
size_t Json::size() const { return document_->nodes_[index_].members; }
Json Json::end() const { return {document_, document_->nodes_[index_].end}; }

std::optional<Json> Json::Find(std::string_view key) const {
  if (!Is(kObject)) return std::nullopt;
  for (const Json member : *this) {
    if (member.key() == key) return member;
  }
  return std::nullopt;
}

std::string Json::Describe() const {
  if (Is(kArray)) return "an array";
  if (Is(kObject)) return "an object";
  std::string shown(text().substr(0, kMaxShownBytes));
  if (shown.size() < text().size()) shown += "...";
  return Is(kString) ? Quoted(shown) : shown;
}

bool AppendJsonString(std::string_view text, std::string& out) {
  const auto plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::all_of(text.begin(), text.end(), plain)) {
    out.append(1, '"').append(text).append(1, '"');
    return true;
  }
  try {
    out += nlohmann::json(text).dump();
    return true;
  } catch (const nlohmann::json::type_error&) {
    return false;
  }
}

std::string Quoted(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace mirrorbus::cli
