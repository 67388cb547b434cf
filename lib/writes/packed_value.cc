#include "lib/writes/packed_value.h"

#include <utf8.h>

#include <nlohmann/json.hpp>

#include "mirrorbus/detail/codec.h"

namespace mirrorbus::client {
namespace {

using detail::Bytes;

template <class Number>
Bytes ContentsOf(const Number& number) {
  return {reinterpret_cast<const uint8_t*>(&number), sizeof number};
}
Bytes ContentsOf(const std::string& text) { return codec::BytesOf(text); }
Bytes ContentsOf(const std::vector<uint8_t>& bytes) { return bytes; }
Bytes ContentsOf(const JsonText& json) { return codec::BytesOf(json.text); }
Bytes ContentsOf(const MapValue& value) {
  return std::visit([](const auto& held) { return ContentsOf(held); }, value);
}

template <class Number>
std::optional<MapValue> ReadNumber(Bytes contents) {
  if (contents.size() != sizeof(Number)) return std::nullopt;
  return MapValue(detail::Load<Number>(contents.data()));
}

}  // namespace

void PackValue(const MapValue& value, std::vector<uint8_t>& out) {
  const Bytes contents = ContentsOf(value);
  out.resize(1 + contents.size());
  out[0] = value.index();
  std::copy(contents.begin(), contents.end(), out.begin() + 1);
}

std::optional<MapValue> UnpackValue(Bytes packed) {
  if (packed.empty()) return std::nullopt;
  const Bytes contents = packed.subspan(1);
  switch (packed[0]) {
    case 0:
      if (contents.size() != 1 || contents[0] > 1) return std::nullopt;
      return MapValue(contents[0] == 1);
    case 1:
      return ReadNumber<int64_t>(contents);
    case 2:
      return ReadNumber<double>(contents);
    case 3:
      return MapValue(std::string(codec::TextOf(contents)));
    case 4:
      return MapValue(std::vector<uint8_t>(contents.begin(), contents.end()));
    case 5:
      return MapValue(JsonText{std::string(codec::TextOf(contents))});
    default:
      return std::nullopt;
  }
}

absl::Status CheckMapValue(const MapValue& value) {
  if (const auto* text = std::get_if<std::string>(&value);
      text != nullptr && !utf8::is_valid(*text))
    return absl::InvalidArgumentError("the string is not UTF-8: use bytes instead");
  const auto* json = std::get_if<JsonText>(&value);
  // The parser would skip a byte order mark, and stop at a zero.
  if (json != nullptr &&
      (json->text.starts_with('\xEF') || json->text.find('\0') != std::string::npos ||
       !nlohmann::json::accept(json->text))) {
    return absl::InvalidArgumentError("the text is not one JSON value");
  }
  return absl::OkStatus();
}

size_t SizeOfValue(const MapValue& value) { return ContentsOf(value).size(); }

bool SameValue(const std::optional<MapValue>& a, const std::optional<MapValue>& b) {
  if (!a || !b) return !a && !b;
  return a->index() == b->index() && codec::TextOf(ContentsOf(*a)) == codec::TextOf(ContentsOf(*b));
}

}  // namespace mirrorbus::client
