#include "brokers/http/listener/request_target.h"

#include <charconv>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace mirrorbus::http {
namespace {

// As browsers do it: a % that starts no escape stands for itself.
std::string FormDecode(absl::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    const char* digits = text.data() + at + 1;
    uint8_t byte = 0;
    if (text[at] == '%' && at + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      decoded += static_cast<char>(byte);
      at += 2;
    } else {
      decoded += text[at] == '+' ? ' ' : text[at];
    }
  }
  return decoded;
}

std::pair<absl::string_view, absl::string_view> SplitAtFirst(absl::string_view text, char mark) {
  return absl::StrSplit(text, absl::MaxSplits(mark, 1));
}

}  // namespace

RequestTarget::RequestTarget(const std::string& target) {
  const auto [path, query] = SplitAtFirst(target, '?');
  path_ = std::string(path);
  for (const absl::string_view parameter : absl::StrSplit(query, '&')) {
    const auto [name, value] = SplitAtFirst(parameter, '=');
    parameters_[FormDecode(name)] = FormDecode(value);
  }
}

std::string RequestTarget::Text(const std::string& name) const {
  const auto found = parameters_.find(name);
  return found == parameters_.end() ? "" : found->second;
}

absl::StatusOr<uint32_t> RequestTarget::Number(const std::string& name, uint32_t if_absent,
                                               uint32_t most) const {
  const std::string text = Text(name);
  uint32_t number = if_absent;
  if (!text.empty() && (!absl::SimpleAtoi(text, &number) || number > most)) {
    return absl::InvalidArgumentError(absl::StrCat(name, " must be a number from 0 to ", most));
  }
  return number;
}

}  // namespace mirrorbus::http
