#include "lib/transport/zmq/zmq_network.h"

#include <poll.h>

#include <optional>
#include <random>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "lib/transport/clock.h"
#include "lib/transport/endpoint.h"
#include "lib/transport/os/fork.h"
#include "lib/transport/os/poller.h"
#include "lib/transport/zmq/connector.h"
#include "lib/transport/zmq/diagnosis.h"
#include "lib/transport/zmq/socket.h"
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
    if (inherited()) {
      NeverDestroy(std::move(connector_));
      NeverDestroy(std::move(listener_));
      NeverDestroy(std::move(poller_));
    }
    if (socket() != nullptr && (!connecting() || connector_->heard())) socket()->LingerOnClose();
  }

  wire::Time Now() override { return BootTime(); }
  wire::Time OnSteadyClock(wire::Time time) override { return BootToSteadyTime(time); }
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
    if (bind_) return Listen();
    MB_ASSIGN_OR_RETURN(connector_, Connector::Start(
                                        endpoints_, {kind_, high_water_mark_, security_, *poller_},
                                        [this](Socket& socket) { OnSocket(socket); }, Now()));
    return absl::OkStatus();
  }

  void Reconnect() override {
    if (connector() != nullptr) connector_->Reconnect(Now());
  }
  bool ReportSilence(std::chrono::nanoseconds timeout) override {
    return connector() != nullptr && connector_->ReportSilence(timeout, Now());
  }
  void ReportRefusal(std::string_view cause) override {
    if (connector_) connector_->ReportRefusal(cause);
  }
  size_t endpoint_count() const override { return endpoints_.size(); }
  bool connecting() const override { return connector_ && connector_->connecting(); }
  absl::Status obstacle() const override {
    if (inherited()) return InheritedError("bus");
    return connector_ ? connector_->obstacle() : absl::OkStatus();
  }
  bool troubled() const override { return connector_ && connector_->troubled(); }
  bool inherited() const override { return stamp_.inherited(); }

  void Subscribe(std::string_view prefix, bool on) override {
    if (on) {
      prefixes_.emplace(prefix);
    } else {
      prefixes_.erase(prefixes_.find(prefix));
    }
    if (socket() == nullptr || prefixes_.count(prefix) != (on ? 1 : 0)) return;
    drained_ = false;
    socket()->Subscribe(prefix, on);
  }

  bool Send(const wire::Message& message) override {
    // Messages would otherwise pile up in the socket for as long as an outage lasts.
    if (socket() == nullptr || (connecting() && troubled())) return true;
    drained_ = false;
    return socket()->Send(message);
  }
  bool Receive(wire::Message& message) override {
    drained_ = socket() == nullptr || !socket()->Receive(message);
    if (!drained_ && connector_) connector_->OnHeard();
    return !drained_;
  }
  bool Readable() override {
    if (!drained_) drained_ = socket() == nullptr || !socket()->Readable();
    return !drained_;
  }

  Events Wait(wire::Time until) override {
    if (inherited()) return SleepAndFail(until);
    const bool at_once = until == wire::Time() || Readable();
    const Poller::Ready ready = poller_->Wait(at_once ? wire::Time() : OnSteadyClock(until));
    drained_ &= ready.idle;
    Events events{.woken = ready.woken, .interrupted = ready.interrupted, .idle = drained_};
    if (!connector_) return events;
    if (ready.auxiliary) connector_->Read(Now(), events);
    if (!connector_->heard()) {
      const std::optional<SocketKind> peer = Socket::BoundInProcess(connector_->endpoint());
      if (peer && peer != PeerOf(kind_)) events.failure = WrongPeer(endpoint(), kind_, *peer);
    }
    return events;
  }

  void Wake() override {
    if (!inherited()) poller_->Wake();
  }
  int fd() const override { return poller_->fd(); }
  std::string endpoint() const override {
    return connector_ ? connector_->endpoint() : endpoints_.front();
  }

 private:
  Connector* connector() const { return inherited() ? nullptr : connector_.get(); }
  Socket* socket() const {
    if (inherited()) return nullptr;
    return connector_ ? connector_->socket() : listener_.get();
  }

  // In a forked child nothing can end a wait, so this fails after a short sleep, which keeps the
  // caller's loop from spinning.
  Events SleepAndFail(wire::Time until) {
    constexpr int kSleepMs = 10;
    if (until > Now()) poll(nullptr, 0, kSleepMs);
    return {.interrupted = true, .failure = obstacle()};
  }

  absl::Status Listen() {
    MB_ASSIGN_OR_RETURN(std::unique_ptr<Socket> socket,
                        Socket::Make(kind_, high_water_mark_, /*monitored=*/false, security_));
    MB_ASSIGN_OR_RETURN(endpoints_[0], socket->Bind(endpoints_[0]));
    listener_ = std::move(socket);
    poller_->Add(listener_->fd(), false);
    OnSocket(*listener_);
    return absl::OkStatus();
  }

  void OnSocket(Socket& socket) {
    drained_ = false;
    for (auto it = prefixes_.begin(); it != prefixes_.end(); it = prefixes_.upper_bound(*it)) {
      socket.Subscribe(*it, true);
    }
  }

  std::vector<std::string> endpoints_;
  const bool bind_;
  const int high_water_mark_;
  const Security security_;
  const ProcessStamp stamp_;
  std::unique_ptr<Poller> poller_;
  std::random_device random_;

  SocketKind kind_ = SocketKind::kDealer;
  // Once it is open it has one of these two.
  std::unique_ptr<Socket> listener_;
  std::unique_ptr<Connector> connector_;
  // Whether the socket's descriptor will signal the next message. It does so only once a read has
  // found nothing, and a send can use the signal up. Each look at the socket costs system calls.
  bool drained_ = false;
  std::multiset<std::string, std::less<>> prefixes_;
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
