#include "bindings/cli/commands/state_folder.h"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

namespace mirrorbus::cli {
namespace {

// The XDG rules say to ignore a path that is not absolute.
std::filesystem::path IfAbsolute(const char* path) {
  return path != nullptr && path[0] == '/' ? path : "";
}

std::filesystem::path HomeFolder() {
  if (std::filesystem::path home = IfAbsolute(std::getenv("HOME")); !home.empty()) return home;
  passwd account = {};
  passwd* found = nullptr;
  std::array<char, 16384> strings{};
  getpwuid_r(geteuid(), &account, strings.data(), strings.size(), &found);
  return IfAbsolute(found != nullptr ? found->pw_dir : nullptr);
}

}  // namespace

absl::StatusOr<std::string> StateFolder() {
  if (const auto state = IfAbsolute(std::getenv("XDG_STATE_HOME")); !state.empty())
    return (state / "mirrorbus").string();
  if (const std::string folders = IfAbsolute(std::getenv("STATE_DIRECTORY")); !folders.empty())
    return folders.substr(0, folders.find(':'));
  if (const auto home = HomeFolder(); !home.empty())
    return (home / ".local/state/mirrorbus").string();
  return absl::FailedPreconditionError(
      "the broker has nowhere to store, since this user has no home folder: set XDG_STATE_HOME, or "
      "give --data DIR or --memory");
}

absl::Status CheckWritable(const std::string& folder) {
  std::filesystem::path nearest = folder;
  while (access((nearest / ".").c_str(), W_OK | X_OK) != 0) {
    if (errno != ENOENT || !nearest.has_relative_path())
      return absl::ErrnoToStatus(errno, nearest.string());
    nearest = nearest.parent_path();
  }
  return absl::OkStatus();
}

}  // namespace mirrorbus::cli
