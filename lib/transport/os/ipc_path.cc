#include "lib/transport/os/ipc_path.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace mirrorbus::transport {
namespace {

bool IsFileAt(int fd, const std::string& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(fd, &opened) == 0 && lstat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

// Only a socket that refuses connections is known to be left over.
bool IsLeftOver(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  const bool refused = connect(probe, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 &&
                       errno == ECONNREFUSED;
  close(probe);
  return refused;
}

}  // namespace

absl::StatusOr<std::unique_ptr<IpcPath>> IpcPath::Take(const std::string& endpoint) {
  absl::string_view rest = endpoint;
  if (!absl::ConsumePrefix(&rest, "ipc://") || rest.empty() || rest[0] == '@' || rest[0] == '*')
    return nullptr;
  const std::string path(rest);
  const auto refusal = [&endpoint](int error) {
    return absl::Status(
        error == EADDRINUSE ? absl::StatusCode::kAlreadyExists : absl::StatusCode::kInvalidArgument,
        absl::StrCat("cannot listen on ", endpoint, ": ", std::generic_category().message(error)));
  };

  // The working folder may change before the lock is given up.
  std::error_code error;
  const std::string lock_path = std::filesystem::absolute(path + ".lock", error);
  if (error) return refusal(error.value());
  std::unique_ptr<IpcPath> held;
  // Its last holder may have removed the file between our opening and locking it.
  while (!held) {
    const int lock = open(lock_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (lock < 0) return refusal(errno);
    const int cause = flock(lock, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
    if (cause == 0 && IsFileAt(lock, lock_path)) {
      held = std::make_unique<IpcPath>(lock_path, lock);
    } else {
      close(lock);
      if (cause != 0) return refusal(cause == EWOULDBLOCK ? EADDRINUSE : cause);
    }
  }

  struct stat file {};
  if (lstat(path.c_str(), &file) != 0) return held;
  if (!S_ISSOCK(file.st_mode)) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot listen on ", endpoint, ": it names a file that is not a socket"));
  }
  if (!IsLeftOver(path)) return refusal(EADDRINUSE);
  return held;
}

IpcPath::~IpcPath() {
  // A file with something in it was there before, and is someone else's.
  if (lseek(lock_, 0, SEEK_END) == 0 && IsFileAt(lock_, lock_path_)) unlink(lock_path_.c_str());
  parent_only_.reset();
  close(lock_);
}

}  // namespace mirrorbus::transport
