#include "bindings/cli/json/json_bytes.h"

#include <algorithm>

#include "bindings/cli/json/json_number.h"
#include "flatbuffers/flexbuffers.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {
namespace {

constexpr std::string_view kRawName = "$bytes";
// A FlexBuffer can share values, so that a small one stands for a huge text.
constexpr size_t kMaxTextPerFlexByte = 64;

absl::Status BuildFlexNumber(Json value, flexbuffers::Builder& builder) {
  if (value.text().find_first_of(".eE") != std::string_view::npos) {
    MB_ASSIGN_OR_RETURN(const double number, ReadDouble(value));
    builder.Double(number);
    return absl::OkStatus();
  }
  MB_ASSIGN_OR_RETURN(const uint64_t bits, ReadInteger(value, INT64_MIN, UINT64_MAX));
  if (bits > INT64_MAX && !value.text().starts_with('-')) {
    builder.UInt(bits);
  } else {
    builder.Int(static_cast<int64_t>(bits));
  }
  return absl::OkStatus();
}

absl::Status BuildFlex(Json value, flexbuffers::Builder& builder) {
  if (value.Is(Json::kNumber)) return BuildFlexNumber(value, builder);
  if (value.Is(Json::kNull)) {
    builder.Null();
  } else if (value.Is(Json::kBool)) {
    builder.Bool(value.text() == "true");
  } else if (value.Is(Json::kString)) {
    builder.String(std::string(value.text()));
  } else if (value.Is(Json::kArray)) {
    const size_t start = builder.StartVector();
    for (const Json element : value) MB_RETURN_IF_ERROR(BuildFlex(element, builder));
    builder.EndVector(start, false, false);
  } else {
    const size_t start = builder.StartMap();
    for (const Json member : value) {
      if (member.key().find('\0') != std::string_view::npos) {
        return absl::InvalidArgumentError("a FlexBuffer key cannot hold a zero byte");
      }
      builder.Key(std::string(member.key()));
      MB_RETURN_IF_ERROR(BuildFlex(member, builder));
    }
    builder.EndMap(start);
  }
  return absl::OkStatus();
}

// Each call is false if the value has no JSON form that reads back the same. FlatBuffers 2.0.8
// verifies neither that a key ends nor that a map has a key for each value, so this does.
class FlexWriter {
 public:
  explicit FlexWriter(std::span<const uint8_t> bytes) : buffer_(bytes.begin(), bytes.end()) {}

  bool Root() {
    std::vector<uint8_t> seen;
    if (!flexbuffers::VerifyBuffer(buffer_.data(), buffer_.size(), &seen)) return false;
    const flexbuffers::Reference root = flexbuffers::GetRoot(buffer_);
    return !root.IsNull() && Value(root, 0) && !text_.starts_with(R"({"$bytes":)");
  }
  const std::string& text() const { return text_; }

 private:
  static constexpr int kMaxDepth = 64;

  bool Value(flexbuffers::Reference value, int depth) {
    if (depth > kMaxDepth || text_.size() > kMaxTextPerFlexByte * buffer_.size()) return false;
    if (value.IsMap()) return Map(value.AsMap(), depth);
    if (value.IsUntypedVector()) return Vector(value.AsVector(), depth);
    if (value.IsTypedVector()) return Vector(value.AsTypedVector(), depth);
    if (value.IsFixedTypedVector()) return Vector(value.AsFixedTypedVector(), depth);
    if (value.IsString()) return AppendJsonString(value.AsString().str(), text_);
    if (value.IsFloat()) return Float(value.AsDouble());
    if (value.IsKey()) {
      const std::optional<std::string_view> key = Key(value);
      return key && AppendJsonString(*key, text_);
    }
    if (value.IsInt()) {
      AppendNumber(value.AsInt64(), text_);
    } else if (value.IsUInt()) {
      AppendNumber(value.AsUInt64(), text_);
    } else if (value.IsBool()) {
      text_ += value.AsBool() ? "true" : "false";
    } else if (value.IsNull()) {
      text_ += "null";
    } else {
      return false;
    }
    return true;
  }

  bool Float(double number) {
    const size_t start = text_.size();
    AppendNumber(number, text_);
    if (text_.find_first_of(".e", start) == std::string::npos) text_ += ".0";
    return std::isfinite(number);
  }

  template <class Elements>
  bool Vector(Elements elements, int depth) {
    text_ += '[';
    for (size_t i = 0; i < elements.size(); ++i) {
      if (i > 0) text_ += ',';
      if (!Value(elements[i], depth + 1)) return false;
    }
    text_ += ']';
    return true;
  }

  bool Map(const flexbuffers::Map& map, int depth) {
    const flexbuffers::TypedVector keys = map.Keys();
    const flexbuffers::Vector values = map.Values();
    if (keys.size() != values.size()) return false;
    text_ += '{';
    std::string_view previous;
    for (size_t i = 0; i < keys.size(); ++i) {
      const std::optional<std::string_view> key = Key(keys[i]);
      if (!key || (i > 0 && *key <= previous)) return false;
      if (i > 0) text_ += ',';
      previous = *key;
      if (!AppendJsonString(*key, text_)) return false;
      text_ += ':';
      if (!Value(values[i], depth + 1)) return false;
    }
    text_ += '}';
    return true;
  }

  std::optional<std::string_view> Key(flexbuffers::Reference key) const {
    const char* first = key.AsKey();
    const char* last = reinterpret_cast<const char*>(buffer_.data()) + buffer_.size();
    const char* end = std::find(first, last, '\0');
    return end == last ? std::nullopt : std::optional(std::string_view(first, end));
  }

  std::vector<uint8_t> buffer_;  // A copy, for its alignment.
  std::string text_;
};

}  // namespace

bool IsRawBytes(Json value) { return value.size() == 1 && value.Find(kRawName); }

absl::Status ReadRawBytes(Json value, std::vector<uint8_t>& out) {
  const Json bytes = *value.begin();
  if (!bytes.Is(Json::kArray)) return Expected("an array of bytes", bytes);
  for (const Json element : bytes) {
    MB_ASSIGN_OR_RETURN(const uint64_t byte, ReadInteger(element, 0, UINT8_MAX));
    out.push_back(byte);
  }
  return absl::OkStatus();
}

absl::Status ReadString(Json value, std::vector<uint8_t>& out) {
  if (IsRawBytes(value)) return ReadRawBytes(value, out);
  if (!value.Is(Json::kString)) return Expected("a string", value);
  const std::string_view text = value.text();
  out.insert(out.end(), text.begin(), text.end());
  return absl::OkStatus();
}

absl::Status ReadFlexBuffer(Json value, std::vector<uint8_t>& out) {
  if (IsRawBytes(value)) return ReadRawBytes(value, out);
  flexbuffers::Builder builder;
  MB_RETURN_IF_ERROR(BuildFlex(value, builder));
  builder.Finish();
  out.insert(out.end(), builder.GetBuffer().begin(), builder.GetBuffer().end());
  return absl::OkStatus();
}

void WriteRawBytes(std::span<const uint8_t> bytes, std::string& out) {
  out += R"({"$bytes":[)";
  for (size_t i = 0; i < bytes.size(); ++i) AppendNumber(bytes[i], i == 0 ? out : out += ',');
  out += "]}";
}

void WriteString(std::span<const uint8_t> bytes, std::string& out) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (!AppendJsonString(text, out)) WriteRawBytes(bytes, out);
}

void WriteFlexBuffer(std::span<const uint8_t> bytes, std::string& out) {
  if (FlexWriter writer(bytes); writer.Root()) {
    out += writer.text();
  } else {
    WriteRawBytes(bytes, out);
  }
}

}  // namespace mirrorbus::cli
