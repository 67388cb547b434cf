#include "bindings/cli/json/json_number.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "absl/strings/str_cat.h"
#include "bindings/cli/json/error_context.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {
namespace {

constexpr int64_t kMaxDigits = 20;  // Of a 64-bit integer.

bool IsNumberOrString(Json value) { return value.Is(Json::kNumber) || value.Is(Json::kString); }

// A number as digits times a power of ten. Going through a double would round 64-bit integers.
struct Decimal {
  bool negative = false;
  std::string digits;  // With no zero at either end, so empty for 0.
  int64_t exponent = 0;
};

std::optional<Decimal> ReadDecimal(std::string_view text) {
  Decimal number;
  number.negative = text.starts_with('-');
  if (number.negative) text.remove_prefix(1);
  if (const size_t e = text.find_first_of("eE"); e != std::string_view::npos) {
    int32_t exponent = 0;
    const char* last = text.data() + text.size();
    const char* first = text.data() + e + (text.substr(e + 1).starts_with('+') ? 2 : 1);
    const auto [end, error] = std::from_chars(first, last, exponent);
    if (error != std::errc() || end != last) return std::nullopt;
    number.exponent = exponent;
    text = text.substr(0, e);
  }
  std::string& digits = number.digits = text;
  if (const size_t point = digits.find('.'); point != std::string::npos) {
    digits.erase(point, 1);
    number.exponent -= static_cast<int64_t>(digits.size() - point);
  }
  if (digits.empty() || digits.find_first_not_of("0123456789") != std::string::npos) {
    return std::nullopt;
  }
  digits.erase(0, digits.find_first_not_of('0'));
  for (; digits.ends_with('0'); digits.pop_back()) ++number.exponent;
  if (digits.empty()) number.exponent = 0;
  return number;
}

template <class T>
absl::StatusOr<T> ReadReal(Json value, const char* type, T (*convert)(const char*, char**)) {
  if (!IsNumberOrString(value)) return Expected("a number", value);
  const std::string text(value.text());
  if (value.Is(Json::kString)) {
    if (text == "nan") return std::numeric_limits<T>::quiet_NaN();
    if (text == "inf") return std::numeric_limits<T>::infinity();
    if (text == "-inf") return -std::numeric_limits<T>::infinity();
    if (!ReadDecimal(text)) return Expected(R"(a number, "nan", "inf" or "-inf")", value);
  }
  // Unlike from_chars, these round a number that is too small to zero. The locale is always "C".
  const T number = convert(text.c_str(), nullptr);
  if (std::isinf(number)) {
    return absl::OutOfRangeError(absl::StrCat(value.Describe(), " is out of range for a ", type));
  }
  return number;
}

}  // namespace

absl::Status Expected(std::string_view what, Json value) {
  return absl::InvalidArgumentError(
      absl::StrCat("expected ", Absl(what), ", not ", value.Describe()));
}

absl::StatusOr<uint64_t> ReadInteger(Json value, int64_t min, uint64_t max) {
  std::optional<Decimal> number;
  if (IsNumberOrString(value)) number = ReadDecimal(value.text());
  if (!number || number->exponent < 0) return Expected("a whole number", value);

  std::string& digits = number->digits;
  digits.append(std::min(number->exponent, kMaxDigits), '0');
  uint64_t magnitude = 0;
  const bool fits =
      digits.empty() ||
      std::from_chars(digits.data(), digits.data() + digits.size(), magnitude).ec == std::errc();
  if (!fits || magnitude > (number->negative ? 0 - static_cast<uint64_t>(min) : max)) {
    return absl::OutOfRangeError(
        absl::StrCat(value.Describe(), " is out of range (", min, " to ", max, ")"));
  }
  return number->negative ? 0 - magnitude : magnitude;
}

absl::StatusOr<uint64_t> UnsignedMember(Json object, std::string_view name, uint64_t max) {
  const std::optional<Json> value = object.Find(name);
  const absl::StatusOr<uint64_t> number = value ? ReadInteger(*value, 0, max) : uint64_t{0};
  return number.ok() ? number : In(Quoted(name), number.status());
}

absl::StatusOr<float> ReadFloat(Json value) { return ReadReal<float>(value, "float", std::strtof); }

absl::StatusOr<double> ReadDouble(Json value) {
  return ReadReal<double>(value, "double", std::strtod);
}

}  // namespace mirrorbus::cli
