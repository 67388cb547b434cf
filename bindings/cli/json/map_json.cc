#include "bindings/cli/json/map_json.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "bindings/cli/json/json_bytes.h"
#include "bindings/cli/json/json_number.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {

absl::StatusOr<MapValue> ReadMapValue(std::string_view text) {
  JsonDocument document;
  MB_ASSIGN_OR_RETURN(const Json value, document.Parse(text));
  if (value.Is(Json::kBool)) return MapValue(value.text() == "true");
  if (value.Is(Json::kString)) return MapValue(std::string(value.text()));
  if (value.Is(Json::kNumber)) {
    if (value.text().find_first_of(".eE") != std::string_view::npos) {
      MB_ASSIGN_OR_RETURN(const double number, ReadDouble(value));
      return MapValue(number);
    }
    const absl::StatusOr<uint64_t> bits = ReadInteger(value, INT64_MIN, INT64_MAX);
    if (bits.ok()) return MapValue(static_cast<int64_t>(*bits));
  }
  if (IsRawBytes(value)) {
    std::vector<uint8_t> bytes;
    MB_RETURN_IF_ERROR(ReadRawBytes(value, bytes));
    return MapValue(std::move(bytes));
  }
  const absl::string_view bare = absl::StripPrefix(Absl(text), "\xEF\xBB\xBF");
  return MapValue(JsonText{std::string(absl::StripAsciiWhitespace(bare))});
}

void WriteMapValue(const MapValue& value, std::string& out) {
  if (const bool* flag = std::get_if<bool>(&value)) {
    out += *flag ? "true" : "false";
  } else if (const int64_t* integer = std::get_if<int64_t>(&value)) {
    AppendNumber(*integer, out);
  } else if (const double* real = std::get_if<double>(&value)) {
    const size_t start = out.size();
    AppendNumber(*real, out);
    if (out.find_first_of(".e\"", start) == std::string::npos) out += ".0";
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    WriteString({reinterpret_cast<const uint8_t*>(text->data()), text->size()}, out);
  } else if (const auto* bytes = std::get_if<std::vector<uint8_t>>(&value)) {
    WriteRawBytes(*bytes, out);
  } else {
    // Any publisher can put anything there, and it must not pose as more of our output.
    const std::string& json = std::get<JsonText>(value).text;
    if (json.starts_with('\xEF') || !JsonDocument().Parse(json).ok())
      return WriteMapValue(json, out);
    // JSON has line breaks only between its tokens.
    std::ranges::copy_if(json, std::back_inserter(out),
                         [](char c) { return c != '\n' && c != '\r'; });
  }
}

}  // namespace mirrorbus::cli
