#include "tests/support/tcp_proxy.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "tests/support/loopback.h"

namespace mirrorbus::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kChunkBytes = 1 << 16;
constexpr uint64_t kThrottledChunksPerSecond = 100;

// One end of a connection, with what was read from it and is not yet forwarded.
struct Side {
  Descriptor socket;
  std::string pending;
  Clock::time_point next_read;
};

struct Connection {
  std::array<Side, 2> sides;  // The client, then the server.
  bool silenced = false;
};

void Prepare(const Descriptor& socket) {
  const int on = 1;
  setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  fcntl(socket.get(), F_SETFL, O_NONBLOCK);
}

bool WouldBlock() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

class TcpProxy::Forwarder {
 public:
  struct State {
    std::list<Connection> connections;
    bool stalled = false;
    bool stopping = false;
    uint64_t bytes_per_second = 0;
  };
  struct Counts {
    std::array<uint64_t, 2> bytes_from{};  // By side.
    uint64_t accepted = 0;
  };

  explicit Forwarder(uint16_t server_port) : server_port_(server_port) {
    Prepare(listener_);
    thread_ = std::thread([this] { Run(); });
  }
  ~Forwarder() {
    Change([](State& state) { state.stopping = true; });
    thread_.join();
  }

  template <class Edit>
  void Change(Edit edit) {
    const std::lock_guard lock(mutex_);
    edit(state_);
    eventfd_write(wake_.get(), 1);
  }

  // Under the lock, so that whatever a peer has received is already counted.
  Counts counts() {
    const std::lock_guard lock(mutex_);
    return counts_;
  }

  const uint16_t port = FreePort();

 private:
  void Run() {
    std::unique_lock lock(mutex_);
    while (!state_.stopping) {
      Sleep(lock);
      Accept();
      state_.connections.remove_if([this](Connection& connection) {
        return Flowing(connection) && !(Forward(connection, 0) && Forward(connection, 1));
      });
    }
  }

  bool Flowing(const Connection& connection) const {
    return !state_.stalled && !connection.silenced;
  }

  void Sleep(std::unique_lock<std::mutex>& lock) {
    std::vector<pollfd> watched = {{wake_.get(), POLLIN}, {listener_.get(), POLLIN}};
    int timeout_ms = -1;
    for (const Connection& connection : state_.connections) {
      if (!Flowing(connection)) continue;
      for (const size_t from : {0, 1}) {
        const Side& side = connection.sides[from];
        if (!side.pending.empty()) {
          watched.push_back({connection.sides[1 - from].socket.get(), POLLOUT});
        } else if (side.next_read <= Clock::now()) {
          watched.push_back({side.socket.get(), POLLIN});
        } else {
          timeout_ms = 1;
        }
      }
    }
    lock.unlock();
    poll(watched.data(), watched.size(), timeout_ms);
    eventfd_t ignored = 0;
    eventfd_read(wake_.get(), &ignored);
    lock.lock();
  }

  void Accept() {
    while (true) {
      Descriptor client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (client.get() < 0) return;
      Descriptor server = Connect(server_port_);
      if (server.get() < 0) continue;
      Prepare(client);
      Prepare(server);
      state_.connections.push_back({{Side{std::move(client)}, Side{std::move(server)}}});
      ++counts_.accepted;
    }
  }

  // False once the connection has ended.
  bool Forward(Connection& connection, size_t from) {
    Side& side = connection.sides[from];
    if (side.pending.empty() && !Receive(side)) return false;
    if (side.pending.empty()) return true;
    const ssize_t sent = send(connection.sides[1 - from].socket.get(), side.pending.data(),
                              side.pending.size(), MSG_NOSIGNAL);
    if (sent < 0) return WouldBlock();
    counts_.bytes_from[from] += sent;
    side.pending.erase(0, sent);
    return true;
  }

  bool Receive(Side& side) {
    const Clock::time_point now = Clock::now();
    if (now < side.next_read) return true;
    const uint64_t rate = state_.bytes_per_second;
    const size_t limit =
        rate == 0 ? kChunkBytes : std::min(rate / kThrottledChunksPerSecond + 1, kChunkBytes);
    const ssize_t size = recv(side.socket.get(), buffer_.data(), limit, 0);
    if (size <= 0) return size < 0 && WouldBlock();
    side.pending.assign(buffer_.data(), size);
    if (rate != 0) {
      // A late wake-up may catch up by one chunk, but idle time earns no credit.
      const std::chrono::nanoseconds cost(size * 1'000'000'000 / rate);
      side.next_read = std::max(side.next_read + cost, now);
    }
    return true;
  }

  const uint16_t server_port_;
  const Descriptor listener_ = Listen(port);
  const Descriptor wake_{Checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")};
  std::array<char, kChunkBytes> buffer_{};
  std::mutex mutex_;  // Guards the state and the counts.
  State state_;
  Counts counts_;
  std::thread thread_;
};

TcpProxy::TcpProxy(const std::string& server)
    : forwarder_(std::make_unique<Forwarder>(PortOf(server))) {}

TcpProxy::~TcpProxy() = default;

std::string TcpProxy::endpoint() const { return TcpEndpoint(forwarder_->port); }

void TcpProxy::Stall() {
  forwarder_->Change([](Forwarder::State& state) { state.stalled = true; });
}

void TcpProxy::Resume() {
  forwarder_->Change([](Forwarder::State& state) { state.stalled = false; });
}

void TcpProxy::ResumeNewConnections() {
  forwarder_->Change([](Forwarder::State& state) {
    for (Connection& connection : state.connections) connection.silenced = true;
    state.stalled = false;
  });
}

void TcpProxy::Cut() {
  forwarder_->Change([](Forwarder::State& state) { state.connections.clear(); });
}

void TcpProxy::Throttle(uint64_t bytes_per_second) {
  forwarder_->Change([=](Forwarder::State& state) { state.bytes_per_second = bytes_per_second; });
}

uint64_t TcpProxy::bytes_to_clients() const { return forwarder_->counts().bytes_from[1]; }

uint64_t TcpProxy::bytes_to_server() const { return forwarder_->counts().bytes_from[0]; }

uint64_t TcpProxy::connections() const { return forwarder_->counts().accepted; }

}  // namespace mirrorbus::test
