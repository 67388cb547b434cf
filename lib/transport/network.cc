#include "lib/transport/network.h"

#include <map>
#include <random>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/transport/endpoint.h"
#include "lib/transport/poller.h"
#include "lib/transport/socket.h"
#include "schemas/status_macros.h"

namespace mirrorbus::transport {
namespace {

const char* Describe(SocketKind kind) {
  if (kind == SocketKind::kRouter) return "a broker";
  return kind == SocketKind::kXpub ? "a direct publisher" : "a direct subscriber";
}

class ZmqNetwork final : public Network {
 public:
  ZmqNetwork(std::vector<std::string> endpoints, bool bind, int high_water_mark,
             std::unique_ptr<Poller> poller)
      : endpoints_(std::move(endpoints)),
        bind_(bind),
        high_water_mark_(high_water_mark),
        poller_(std::move(poller)) {}

  ~ZmqNetwork() override {
    if (socket_ && (bind_ || connected_)) socket_->LingerOnClose();
  }

  wire::Time Now() override { return std::chrono::steady_clock::now(); }
  int64_t WallMicros() override {
    return std::chrono::floor<std::chrono::microseconds>(
               std::chrono::system_clock::now().time_since_epoch())
        .count();
  }
  uint64_t Random() override { return std::uniform_int_distribution<uint64_t>()(random_); }

  absl::Status Open(Role role) override {
    kind_ = role == Role::kBrokerClient      ? SocketKind::kDealer
            : role == Role::kDirectPublisher ? SocketKind::kXpub
                                             : SocketKind::kXsub;
    return OpenSocket();
  }

  void Reconnect() override {
    if (bind_) return;
    current_ = (current_ + 1) % endpoints_.size();
    // Out of descriptors, the old socket stays until the next try.
    OpenSocket().IgnoreError();
  }

  void Subscribe(std::string_view prefix, bool on) override {
    if (on) {
      prefixes_.emplace(prefix);
    } else {
      prefixes_.erase(prefixes_.find(prefix));
    }
    if (prefixes_.count(prefix) == (on ? 1 : 0)) socket_->Subscribe(prefix, on);
  }

  bool Send(const wire::Message& message) override {
    drained_ = false;
    return socket_->Send(message);
  }
  bool Receive(wire::Message& message) override {
    drained_ = !socket_ || !socket_->Receive(message);
    connected_ |= !drained_;
    return !drained_;
  }
  bool Readable() override { return socket_ && socket_->Readable(); }

  Events Wait(wire::Time until) override {
    // ZeroMQ's descriptor signals only once a read has found nothing, and a send can use it up.
    const Poller::Ready ready = poller_->Wait(!drained_ && Readable() ? wire::Time() : until);
    drained_ = false;
    Events events{.woken = ready.woken, .interrupted = ready.interrupted};
    if (ready.side) ReadMonitors(events);
    if (socket_ && !bind_ && !connected_) {
      const std::optional<SocketKind> peer = Socket::BoundInProcess(endpoints_[current_]);
      if (peer && peer != PeerOf(kind_)) events.failure = WrongPeer(*peer);
    }
    return events;
  }

  void Wake() override { poller_->Wake(); }
  int fd() const override { return poller_->fd(); }
  std::string endpoint() const override { return endpoints_[current_]; }

 private:
  absl::Status OpenSocket() {
    MB_ASSIGN_OR_RETURN(std::unique_ptr<Socket> socket,
                        Socket::Make(kind_, high_water_mark_, !bind_));
    if (bind_) {
      MB_ASSIGN_OR_RETURN(endpoints_[0], socket->Bind(endpoints_[0]));
    } else {
      MB_RETURN_IF_ERROR(socket->Connect(endpoints_[current_]));
      poller_->Add(socket->monitor_fd(), true);
    }
    if (socket_) {
      poller_->Remove(socket_->fd());
      poller_->Remove(socket_->monitor_fd());
    }
    CloseProbes();
    socket_ = std::move(socket);
    poller_->Add(socket_->fd(), false);
    connected_ = drained_ = false;
    for (auto it = prefixes_.begin(); it != prefixes_.end(); it = prefixes_.upper_bound(*it)) {
      socket_->Subscribe(*it, true);
    }
    return absl::OkStatus();
  }

  absl::Status WrongPeer(SocketKind peer) const {
    return absl::FailedPreconditionError(absl::StrCat("wrong wiring: ", endpoint(), " is ",
                                                      Describe(peer), ", where ",
                                                      Describe(PeerOf(kind_)), " was expected"));
  }

  // ZeroMQ does not say why a handshake failed, and a peer that is dying fails it too. So find out
  // whether a socket of another kind gets through.
  void OpenProbes() {
    for (const SocketKind kind : {SocketKind::kDealer, SocketKind::kXpub, SocketKind::kXsub}) {
      if (kind == kind_) continue;
      absl::StatusOr<std::unique_ptr<Socket>> probe = Socket::Make(kind, 1, true);
      if (!probe.ok() || !(*probe)->Connect(endpoint()).ok()) continue;
      poller_->Add((*probe)->monitor_fd(), true);
      probes_[kind] = *std::move(probe);
    }
  }

  void CloseProbes() {
    for (const auto& [kind, probe] : probes_) poller_->Remove(probe->monitor_fd());
    probes_.clear();
  }

  void ReadMonitors(Events& events) {
    for (const auto& [kind, probe] : probes_) {
      if (probe->ReadMonitor().shook_hands) events.failure = WrongPeer(PeerOf(kind));
    }
    const Socket::Activity activity = socket_->ReadMonitor();
    events.disconnected = activity.disconnected;
    connected_ = (connected_ || activity.shook_hands) && !activity.disconnected;
    if (activity.shook_hands || !events.failure.ok()) {
      CloseProbes();
    } else if (activity.rebuffed && probes_.empty()) {
      OpenProbes();
    }
  }

  std::vector<std::string> endpoints_;
  size_t current_ = 0;
  const bool bind_;
  const int high_water_mark_;
  const std::unique_ptr<Poller> poller_;
  std::random_device random_;

  SocketKind kind_ = SocketKind::kDealer;
  std::unique_ptr<Socket> socket_;
  bool connected_ = false;
  bool drained_ = false;
  std::multiset<std::string, std::less<>> prefixes_;
  std::map<SocketKind, std::unique_ptr<Socket>> probes_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Network>> MakeNetwork(std::string_view endpoints, bool bind,
                                                     int high_water_mark) {
  std::vector<std::string> list = absl::StrSplit(Absl(endpoints), ',');
  for (std::string& endpoint : list) {
    absl::StripAsciiWhitespace(&endpoint);
    MB_RETURN_IF_ERROR(CheckEndpoint(endpoint));
  }
  if (bind && list.size() > 1)
    return absl::InvalidArgumentError("a bus binds to one endpoint only");
  MB_ASSIGN_OR_RETURN(std::unique_ptr<Poller> poller, Poller::Make());
  return std::make_unique<ZmqNetwork>(std::move(list), bind, high_water_mark, std::move(poller));
}

}  // namespace mirrorbus::transport
