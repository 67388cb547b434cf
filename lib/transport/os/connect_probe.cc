#include "lib/transport/os/connect_probe.h"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstring>

#include "lib/transport/endpoint.h"

namespace mirrorbus::transport {
namespace {

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = 0;
};

SocketAddress ToSocketAddress(const std::string& address) {
  SocketAddress result;
  if (const std::optional<TcpParts> tcp = SplitTcp(address)) {
    const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    addrinfo* list = nullptr;
    if (getaddrinfo(tcp->host.c_str(), tcp->port.c_str(), &hints, &list) != 0) return result;
    result.size = list->ai_addrlen;
    std::memcpy(&result.storage, list->ai_addr, result.size);
    freeaddrinfo(list);
    return result;
  }
  sockaddr_un local{.sun_family = AF_UNIX};
  const size_t length = address.copy(local.sun_path, sizeof local.sun_path, std::strlen("ipc://"));
  if (local.sun_path[0] == '@') local.sun_path[0] = '\0';  // ZeroMQ's mark of an abstract name.
  result.size = offsetof(sockaddr_un, sun_path) + length;
  std::memcpy(&result.storage, &local, sizeof local);
  return result;
}

}  // namespace

ConnectProbe::ConnectProbe(const std::string& address, const Poller& poller) : poller_(poller) {
  const SocketAddress to = ToSocketAddress(address);
  fd_ = socket(to.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd_ >= 0 && connect(fd_, reinterpret_cast<const sockaddr*>(&to.storage), to.size) == 0) {
    result_ = 0;
  } else if (errno != EINPROGRESS) {
    result_ = errno;
  } else {
    poller_.Add(fd_, /*auxiliary=*/true);
  }
}

ConnectProbe::~ConnectProbe() {
  if (fd_ < 0) return;
  poller_.Remove(fd_);
  close(fd_);
}

std::optional<int> ConnectProbe::result() {
  pollfd watched{.fd = fd_, .events = POLLOUT};
  if (result_ || poll(&watched, 1, 0) <= 0) return result_;
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(fd_, SOL_SOCKET, SO_ERROR, &error, &size);
  result_ = error;
  return result_;
}

}  // namespace mirrorbus::transport
