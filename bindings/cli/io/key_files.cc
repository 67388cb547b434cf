#include "bindings/cli/io/key_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "bindings/cli/json/error_context.h"
#include "bindings/cli/json/json.h"
#include "brokers/access/token_keys.h"
#include "lib/transport/keys.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {
namespace {

constexpr size_t kMaxKeyFileBytes = size_t{16} << 20;

absl::StatusOr<std::string> ReadSecretFile(const std::string& path) {
  absl::StatusOr<std::string> text = ReadSmallFile(path, kMaxKeyFileBytes);
  return text.ok() ? text : WithoutSecret(path, text.status());
}

absl::StatusOr<std::vector<std::string>> ReadKeys(const std::string& path, const char* member) {
  MB_ASSIGN_OR_RETURN(const std::string text, ReadSecretFile(path));
  std::vector<std::string> keys;
  JsonDocument document;
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    std::string key(absl::StripAsciiWhitespace(line));
    if (key.empty()) continue;
    if (const absl::StatusOr<Json> pair = document.Parse(key); pair.ok() && pair->Find(member))
      key = pair->Find(member)->text();
    MB_RETURN_IF_ERROR(transport::CheckKey(key, absl::StrCat(path, ":", number)));
    keys.push_back(std::move(key));
  }
  if (keys.empty()) return absl::InvalidArgumentError(path + " holds no key");
  return keys;
}

absl::StatusOr<std::string> ReadOneKey(const std::string& path, const char* member) {
  MB_ASSIGN_OR_RETURN(const std::vector<std::string> keys, ReadKeys(path, member));
  if (keys.size() > 1) return absl::InvalidArgumentError(path + " holds more than one key");
  return keys.front();
}

}  // namespace

absl::StatusOr<std::string> ReadSmallFile(const std::string& path, size_t max_bytes) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return absl::ErrnoToStatus(errno, absl::StrCat("cannot open ", path));
  std::string text;
  std::array<char, 16384> block;
  int error = 0;
  while (error == 0 && text.size() <= max_bytes) {
    const ssize_t size = read(fd, block.data(), block.size());
    if (size == 0) break;
    if (size > 0) text.append(block.data(), size);
    if (size < 0 && errno != EINTR) error = errno;
  }
  close(fd);
  if (error != 0) return absl::ErrnoToStatus(error, absl::StrCat("cannot read ", path));
  if (text.size() > max_bytes)
    return absl::OutOfRangeError(absl::StrCat(path, " is larger than ", max_bytes >> 20, " MiB"));
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

absl::Status WithoutSecret(const std::string& name, const absl::Status& status) {
  // A JWT starts with `{"` in base64.
  const bool like_a_token =
      name.size() >= 32 && (name.find_first_not_of("0123456789abcdef") == std::string::npos ||
                            name.starts_with("eyJ") || name.starts_with("Bearer "));
  // Z85 has the characters of paths too, but a random key all but never has only those.
  const bool like_a_path = std::ranges::all_of(
      name, [](char c) { return absl::ascii_isalnum(c) || c == '/' || c == '.' || c == '-'; });
  const bool like_a_key = !like_a_path && transport::CheckKey(name, "").ok();
  if (status.ok() || !(like_a_token || like_a_key)) return status;
  return absl::InvalidArgumentError(
      "expected a file, not a key or a token itself: put it in a file and name that");
}

std::string KeyPairLine(const std::string& public_key, const std::string& secret_key) {
  return absl::StrCat(R"({"public_key":)", Quoted(public_key), R"(,"secret_key":)",
                      Quoted(secret_key), "}\n");
}

absl::StatusOr<std::string> ReadSecretKey(const std::string& path) {
  return ReadOneKey(path, "secret_key");
}

absl::StatusOr<std::string> ReadPublicKey(const std::string& path) {
  return ReadOneKey(path, "public_key");
}

absl::StatusOr<std::vector<std::string>> ReadPublicKeys(const std::string& path) {
  return ReadKeys(path, "public_key");
}

absl::StatusOr<std::string> ReadJwtKeyFile(const std::string& path) {
  absl::StatusOr<std::string> text = ReadSecretFile(path);
  if (!text.ok()) return text;
  MB_RETURN_IF_ERROR(In(path, broker::ReadTokenKeys(*text).status()));
  return text;
}

absl::StatusOr<std::string> ReadSecretIfAny(const std::string& path) {
  if (path.empty()) return "";
  MB_ASSIGN_OR_RETURN(std::string text, ReadSecretFile(path));
  absl::StripAsciiWhitespace(&text);
  if (text.empty()) return absl::InvalidArgumentError(path + " is empty");
  return text;
}

}  // namespace mirrorbus::cli
