#include "brokers/http/listener/request_target.h"

#include <uriparser/Uri.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace mirrorbus::http {
namespace {

// As in a browser, + is a space, and a % that starts no escape stands for itself. uriparser can
// split a query too, but gives C strings, which would cut a value short at %00.
std::string FormDecode(absl::string_view text) {
  std::string decoded(text);
  const char* end =
      uriUnescapeInPlaceExA(decoded.data(), /*plusToSpace=*/URI_TRUE, URI_BR_DONT_TOUCH);
  decoded.resize(end - decoded.data());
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
