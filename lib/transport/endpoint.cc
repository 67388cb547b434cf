#include "lib/transport/endpoint.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "schemas/status_macros.h"

namespace mirrorbus::transport {
namespace {

constexpr std::string_view kTcp = "tcp://";
constexpr std::string_view kIpc = "ipc://";
constexpr std::string_view kInproc = "inproc://";

absl::Status Invalid(std::string_view endpoint, const char* cause) {
  return absl::InvalidArgumentError(
      absl::StrCat("endpoint \"", absl::Utf8SafeCEscape(Absl(endpoint)), "\" ", cause));
}

}  // namespace

absl::Status CheckEndpoint(std::string_view endpoint) {
  if (endpoint.starts_with(kTcp)) {
    const size_t colon = endpoint.rfind(':');
    const std::string_view port = endpoint.substr(colon + 1);
    uint32_t number = 0;
    const bool valid =
        port == "*" || (absl::SimpleAtoi(Absl(port), &number) && number <= UINT16_MAX);
    return colon > kTcp.size() && valid
               ? absl::OkStatus()
               : Invalid(endpoint, "needs a host and a port up to 65535: tcp://127.0.0.1:7400");
  }
  if (endpoint.starts_with(kIpc) &&
      endpoint.size() - kIpc.size() >= sizeof(sockaddr_un::sun_path)) {
    return Invalid(endpoint, "is too long: an ipc path has at most 107 bytes");
  }
  for (const std::string_view scheme : {kIpc, kInproc}) {
    if (endpoint.starts_with(scheme) && endpoint.size() > scheme.size()) return absl::OkStatus();
  }
  return Invalid(endpoint, "is not tcp://HOST:PORT, ipc://PATH or inproc://NAME");
}

absl::Status CheckFreeToBind(std::string_view endpoint) {
  MB_RETURN_IF_ERROR(CheckEndpoint(endpoint));
  if (!endpoint.starts_with(kIpc)) return absl::OkStatus();
  sockaddr_un address{.sun_family = AF_UNIX};
  endpoint.substr(kIpc.size()).copy(address.sun_path, sizeof address.sun_path - 1);
  struct stat file {};
  if (lstat(address.sun_path, &file) != 0) return absl::OkStatus();
  if (!S_ISSOCK(file.st_mode)) return Invalid(endpoint, "names a file that is not a socket");
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  const bool live =
      connect(probe, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 || errno == EAGAIN;
  close(probe);
  if (live)
    return absl::AlreadyExistsError(
        absl::StrCat("cannot listen on ", Absl(endpoint), ": Address already in use"));
  return absl::OkStatus();
}

}  // namespace mirrorbus::transport
