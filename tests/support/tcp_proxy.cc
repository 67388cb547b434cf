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
#include <deque>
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
// After a late wake-up, a throttled side that has a backlog makes up for at most this long.
constexpr std::chrono::milliseconds kMostCatchUp(20);
// A side is not read while this much of it is delayed.
constexpr size_t kMostDelayedBytes = size_t{64} << 20;

struct Chunk {
  Clock::time_point due;
  std::string bytes;  // Empty for the end of the stream.
};

// One end of a connection, with what was read from it and is not yet forwarded.
struct Side {
  bool HasDue(Clock::time_point now) const { return !chunks.empty() && chunks.front().due <= now; }
  bool MayRead() const { return !ended && !blocked && delayed_bytes < kMostDelayedBytes; }

  Descriptor socket;
  Clock::time_point next_read;
  std::deque<Chunk> chunks;
  size_t delayed_bytes = 0;
  bool backlog = false;  // The last read left more behind.
  bool blocked = false;  // The other end takes no more for now.
  bool ended = false;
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
    Clock::duration one_way{};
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
    const Clock::time_point now = Clock::now();
    Clock::time_point until = now + std::chrono::hours(1);
    for (const Connection& connection : state_.connections) {
      if (!Flowing(connection)) continue;
      for (const size_t from : {0, 1}) {
        const Side& side = connection.sides[from];
        if (side.HasDue(now)) {
          watched.push_back({connection.sides[1 - from].socket.get(), POLLOUT});
        } else if (!side.chunks.empty()) {
          until = std::min(until, side.chunks.front().due);
        }
        if (!side.MayRead()) continue;
        if (side.next_read <= now) {
          watched.push_back({side.socket.get(), POLLIN});
        } else {
          until = std::min(until, side.next_read);
        }
      }
    }
    lock.unlock();
    const std::chrono::nanoseconds wait = until - now;
    const timespec timeout{.tv_sec = wait / std::chrono::seconds(1),
                           .tv_nsec = (wait % std::chrono::seconds(1)).count()};
    ppoll(watched.data(), watched.size(), &timeout, nullptr);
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
      // The client may send after one round trip, and the server hears of it half of one later.
      const Clock::time_point now = Clock::now();
      Connection& connection = state_.connections.emplace_back();
      connection.sides[0] = {.socket = std::move(client), .next_read = now + 2 * state_.one_way};
      connection.sides[1] = {.socket = std::move(server), .next_read = now + 3 * state_.one_way};
      ++counts_.accepted;
    }
  }

  // False once the connection has ended.
  bool Forward(Connection& connection, size_t from) {
    Side& side = connection.sides[from];
    const Clock::time_point now = Clock::now();
    if (side.MayRead() && side.next_read <= now) Receive(side, now);
    side.blocked = false;
    while (side.HasDue(now) && !side.blocked) {
      std::string& bytes = side.chunks.front().bytes;
      if (bytes.empty()) return false;
      const Side& to = connection.sides[1 - from];
      ssize_t sent = send(to.socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (sent >= 0) {
        counts_.bytes_from[from] += sent;
      } else {
        // What an end sent before it closed is still on its way, so the connection goes on.
        sent = WouldBlock() ? 0 : std::ssize(bytes);
      }
      side.delayed_bytes -= sent;
      bytes.erase(0, sent);
      side.blocked = !bytes.empty();
      if (!side.blocked) side.chunks.pop_front();
    }
    return true;
  }

  void Receive(Side& side, Clock::time_point now) {
    const uint64_t rate = state_.bytes_per_second;
    const size_t limit =
        rate == 0 ? kChunkBytes : std::min(rate / kThrottledChunksPerSecond + 1, kChunkBytes);
    const ssize_t result = recv(side.socket.get(), buffer_.data(), limit, 0);
    const size_t size = std::max<ssize_t>(result, 0);
    const bool had_backlog = std::exchange(side.backlog, size == limit);
    if (result < 0 && WouldBlock()) return;
    // Idle time earns no credit.
    side.next_read = had_backlog && rate != 0 ? std::max(side.next_read, now - kMostCatchUp) : now;
    if (rate != 0) side.next_read += std::chrono::nanoseconds(size * 1'000'000'000 / rate);
    side.chunks.push_back({side.next_read + state_.one_way, std::string(buffer_.data(), size)});
    side.delayed_bytes += size;
    side.ended = size == 0;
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

void TcpProxy::Delay(std::chrono::nanoseconds round_trip) {
  forwarder_->Change([=](Forwarder::State& state) { state.one_way = round_trip / 2; });
}

uint64_t TcpProxy::bytes_to_clients() const { return forwarder_->counts().bytes_from[1]; }

uint64_t TcpProxy::bytes_to_server() const { return forwarder_->counts().bytes_from[0]; }

uint64_t TcpProxy::connections() const { return forwarder_->counts().accepted; }

}  // namespace mirrorbus::test
