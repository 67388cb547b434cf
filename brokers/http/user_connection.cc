#include "brokers/http/user_connection.h"

#include <random>

#include "brokers/access/policy.h"
#include "lib/client/access.h"
#include "lib/transport/network.h"
#include "lib/transport/os/poller.h"
#include "schemas/status_macros.h"

namespace mirrorbus::http {
namespace {

class UserNetwork final : public transport::Network {
 public:
  UserNetwork(broker::Principal user, std::string broker, std::unique_ptr<transport::Poller> poller)
      : user_(std::move(user)), broker_(std::move(broker)), poller_(std::move(poller)) {}

  wire::Time Now() override { return std::chrono::steady_clock::now(); }
  int64_t WallMicros() override {
    return std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  }
  uint64_t Random() override { return std::uniform_int_distribution<uint64_t>()(random_); }

  absl::Status Open(transport::Role) override {
    MB_ASSIGN_OR_RETURN(socket_, DialAs(user_, broker_));
    poller_->Add(socket_->fd(), false);
    return absl::OkStatus();
  }
  // Within a process no connection breaks, and there is no other broker to try.
  void Reconnect() override {}
  void Subscribe(std::string_view, bool) override {}

  bool Send(const wire::Message& message) override { return socket_->Send(message); }
  bool Receive(wire::Message& message) override { return socket_->Receive(message); }
  bool Readable() override { return socket_->Readable(); }
  transport::Events Wait(wire::Time until) override {
    const transport::Poller::Ready ready = poller_->Wait(Readable() ? wire::Time() : until);
    return {.woken = ready.woken, .interrupted = ready.interrupted};
  }
  void Wake() override { poller_->Wake(); }
  int fd() const override { return poller_->fd(); }
  std::string endpoint() const override { return broker_; }

 private:
  const broker::Principal user_;
  const std::string broker_;
  const std::unique_ptr<transport::Poller> poller_;
  std::unique_ptr<transport::Socket> socket_;
  std::random_device random_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<transport::Socket>> DialAs(const broker::Principal& who,
                                                          const std::string& broker) {
  MB_ASSIGN_OR_RETURN(
      std::unique_ptr<transport::Socket> dealer,
      transport::Socket::Make(transport::SocketKind::kDealer, 0, /*monitored=*/false));
  MB_RETURN_IF_ERROR(dealer->SetRoute(broker::GatewayRoute(who.claims ? "" : who.user)));
  MB_RETURN_IF_ERROR(dealer->Connect(broker));
  return dealer;
}

absl::StatusOr<Bus> BusAs(const broker::Principal& who, const std::string& signed_token,
                          const std::string& broker) {
  MB_ASSIGN_OR_RETURN(std::unique_ptr<transport::Poller> poller, transport::Poller::Make());
  // Its thread has a low priority, and may be kept waiting for a while.
  return detail::Access::OnNetwork(std::make_unique<UserNetwork>(who, broker, std::move(poller)),
                                   /*via_broker=*/true,
                                   {.timeout = std::chrono::seconds(10), .token = signed_token});
}

}  // namespace mirrorbus::http
