#include "tests/support/loopback.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <mutex>
#include <vector>

namespace mirrorbus::test {
namespace {

sockaddr_in Address(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

Descriptor NewSocket() {
  return Descriptor(Checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
}

Descriptor Bind(uint16_t port) {
  Descriptor bound = NewSocket();
  const int on = 1;
  Checked(setsockopt(bound.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "SO_REUSEADDR");
  const sockaddr_in address = Address(port);
  Checked(bind(bound.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
  return bound;
}

}  // namespace

uint16_t FreePort() {
  static std::mutex mutex;
  static std::vector<Descriptor> reservations;
  const std::lock_guard lock(mutex);
  const int fd = reservations.emplace_back(Bind(0)).get();
  sockaddr_in address{};
  socklen_t size = sizeof address;
  Checked(getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size), "getsockname");
  return ntohs(address.sin_port);
}

std::string TcpEndpoint(uint16_t port) { return "tcp://127.0.0.1:" + std::to_string(port); }

uint16_t PortOf(const std::string& endpoint) {
  return static_cast<uint16_t>(std::stoi(endpoint.substr(endpoint.rfind(':') + 1)));
}

Descriptor Listen(uint16_t port) {
  Descriptor listener = Bind(port);
  Checked(listen(listener.get(), SOMAXCONN), "listen");
  return listener;
}

Descriptor Connect(uint16_t port) {
  Descriptor client = NewSocket();
  const sockaddr_in address = Address(port);
  if (connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) {
    client.Close();
  }
  return client;
}

}  // namespace mirrorbus::test
