// `keygen`.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "bindings/cli/commands/commands.h"
#include "bindings/cli/io/console.h"
#include "bindings/cli/io/key_files.h"
#include "lib/transport/keys.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {
namespace {

constexpr size_t kTokenBytes = 32;
constexpr mode_t kOwnerOnly = 0600;
constexpr mode_t kReadableByAll = 0644;

// Never overwrites, and leaves nothing behind if it fails.
absl::Status CreateKeyFile(const std::string& path, const std::string& text, mode_t mode) {
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (fd < 0) return absl::ErrnoToStatus(errno, absl::StrCat("cannot create ", path));
  errno = ENOSPC;  // What a short write means.
  const bool written =
      write(fd, text.data(), text.size()) == static_cast<ssize_t>(text.size()) && fsync(fd) == 0;
  const int error = errno;
  close(fd);
  if (written) return absl::OkStatus();
  unlink(path.c_str());
  return absl::ErrnoToStatus(error, absl::StrCat("cannot write ", path));
}

absl::Status PrintSecret(const std::string& text) {
  // The shell makes the file of `keygen > FILE` readable by all.
  struct stat file {};
  if (fstat(STDOUT_FILENO, &file) == 0 && S_ISREG(file.st_mode)) fchmod(STDOUT_FILENO, kOwnerOnly);
  return Print(text);
}

}  // namespace

absl::Status RunKeygen(const KeygenArgs& args) {
  if (args.token) {
    const std::string token = absl::BytesToHexString(transport::RandomBytes(kTokenBytes)) + '\n';
    return args.name.empty() ? PrintSecret(token)
                             : CreateKeyFile(args.name + ".token", token, kOwnerOnly);
  }
  const std::string secret_key = transport::NewSecretKey();
  MB_ASSIGN_OR_RETURN(const std::string public_key, transport::PublicKeyOf(secret_key));
  const std::string pair = KeyPairLine(public_key, secret_key);
  if (args.name.empty()) return PrintSecret(pair);
  const std::string secret_path = args.name + ".key";
  MB_RETURN_IF_ERROR(CreateKeyFile(secret_path, pair, kOwnerOnly));
  const absl::Status status = CreateKeyFile(args.name + ".pub", public_key + '\n', kReadableByAll);
  if (!status.ok()) unlink(secret_path.c_str());
  return status.ok() ? Print(public_key + '\n') : status;
}

}  // namespace mirrorbus::cli
