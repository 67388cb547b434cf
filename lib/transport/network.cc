#include "lib/transport/network.h"

#include <optional>
#include <random>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "lib/transport/diagnosis.h"
#include "lib/transport/endpoint.h"
#include "lib/transport/poller.h"
#include "lib/transport/socket.h"
#include "schemas/status_macros.h"

namespace mirrorbus::transport {
namespace {

class ZmqNetwork final : public Network {
 public:
  ZmqNetwork(std::vector<std::string> endpoints, bool bind, int high_water_mark, Security security,
             std::unique_ptr<Poller> poller)
      : endpoints_(std::move(endpoints)),
        bind_(bind),
        high_water_mark_(high_water_mark),
        security_(std::move(security)),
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
    if (endpoints_.size() > 1) diagnosis_.reset();
    // Out of descriptors, the old socket stays until the next try.
    OpenSocket().IgnoreError();
  }

  size_t endpoint_count() const override { return endpoints_.size(); }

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
      if (peer && peer != PeerOf(kind_)) events.failure = WrongPeer(endpoint(), kind_, *peer);
    }
    return events;
  }

  void Wake() override { poller_->Wake(); }
  int fd() const override { return poller_->fd(); }
  std::string endpoint() const override { return endpoints_[current_]; }

 private:
  absl::Status OpenSocket() {
    MB_ASSIGN_OR_RETURN(std::unique_ptr<Socket> socket,
                        Socket::Make(kind_, high_water_mark_, !bind_, security_));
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
    if (diagnosis_) diagnosis_->CloseProbes();
    socket_ = std::move(socket);
    poller_->Add(socket_->fd(), false);
    connected_ = drained_ = diagnosed_ = false;
    for (auto it = prefixes_.begin(); it != prefixes_.end(); it = prefixes_.upper_bound(*it)) {
      socket_->Subscribe(*it, true);
    }
    return absl::OkStatus();
  }

  void ReadMonitors(Events& events) {
    const Socket::Activity activity = socket_->ReadMonitor();
    events.disconnected = activity.disconnected;
    connected_ = (connected_ || activity.shook_hands) && !activity.disconnected;
    if (activity.shook_hands) {
      diagnosis_.reset();
    } else if (activity.key_refused) {
      events.failure = KeyRefused(endpoint(), security_);
    } else if (activity.rebuffed && !diagnosed_) {
      if (!diagnosis_) diagnosis_.emplace(endpoint(), kind_, security_, *poller_);
      diagnosis_->OnRebuffed();
    }
    if (diagnosis_ && events.failure.ok()) events.failure = diagnosis_->Read();
    if (events.failure.ok()) return;
    diagnosis_.reset();
    diagnosed_ = true;
  }

  std::vector<std::string> endpoints_;
  size_t current_ = 0;
  const bool bind_;
  const int high_water_mark_;
  const Security security_;
  const std::unique_ptr<Poller> poller_;
  std::random_device random_;

  SocketKind kind_ = SocketKind::kDealer;
  std::unique_ptr<Socket> socket_;
  bool connected_ = false;
  bool drained_ = false;
  std::multiset<std::string, std::less<>> prefixes_;
  std::optional<Diagnosis> diagnosis_;
  bool diagnosed_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Network>> MakeNetwork(std::string_view endpoints, bool bind,
                                                     int high_water_mark,
                                                     const Security& security) {
  std::vector<std::string> list = absl::StrSplit(Absl(endpoints), ',');
  for (std::string& endpoint : list) {
    absl::StripAsciiWhitespace(&endpoint);
    MB_RETURN_IF_ERROR(CheckEndpoint(endpoint));
  }
  if (bind && list.size() > 1)
    return absl::InvalidArgumentError("a bus binds to one endpoint only");
  MB_RETURN_IF_ERROR(CheckSecurity(security, bind));
  if (bind && !security.secret_key.empty() && security.allowed_keys.empty())
    return absl::InvalidArgumentError("a bus that binds with a secret key needs allowed keys");
  MB_ASSIGN_OR_RETURN(std::unique_ptr<Poller> poller, Poller::Make());
  return std::make_unique<ZmqNetwork>(std::move(list), bind, high_water_mark, security,
                                      std::move(poller));
}

}  // namespace mirrorbus::transport
