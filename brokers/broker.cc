// The broker's socket and thread.
#include "mirrorbus/broker.h"

#include <random>
#include <thread>

#include "brokers/hub.h"
#include "brokers/log.h"
#include "lib/transport/poller.h"
#include "lib/transport/socket.h"
#include "schemas/status_macros.h"

namespace mirrorbus {
namespace {

// Under a flood, timers and a request to stop are still seen after this many messages.
constexpr int kMessagesPerRound = 256;

wire::Time Now() { return std::chrono::steady_clock::now(); }

}  // namespace

class Broker::Server {
 public:
  Server(const BrokerOptions& options, std::vector<std::string> endpoints,
         std::unique_ptr<transport::Socket> socket, std::unique_ptr<transport::Poller> poller)
      : endpoints_(std::move(endpoints)),
        socket_(std::move(socket)),
        poller_(std::move(poller)),
        hub_(options, *socket_, options.log ? broker::StandardErrorLog() : nullptr,
             std::random_device()(), Now()),
        thread_([this] { Run(); }) {}

  ~Server() {
    poller_->Wake();
    thread_.join();
  }

  const std::vector<std::string>& endpoints() const { return endpoints_; }

 private:
  void Run() {
    poller_->Add(socket_->fd(), false);
    wire::Message message;
    bool more = false;
    do {
      int count = 0;
      while (count < kMessagesPerRound && socket_->Receive(message)) {
        hub_.Receive(message, Now());
        ++count;
      }
      const wire::Time now = Now();
      const bool timer = now >= hub_.Deadline();
      if (timer) hub_.OnTimer(now);
      // A send can use up the descriptor's signal, so only wait straight after an empty read.
      more = timer || count == kMessagesPerRound;
    } while (!poller_->Wait(more ? wire::Time() : hub_.Deadline()).woken);
  }

  const std::vector<std::string> endpoints_;
  const std::unique_ptr<transport::Socket> socket_;
  const std::unique_ptr<transport::Poller> poller_;
  broker::Hub hub_;
  std::thread thread_;
};

absl::StatusOr<Broker> Broker::Start(const BrokerOptions& options) {
  if (options.listen.empty())
    return absl::InvalidArgumentError("a broker needs an endpoint to listen on");
  if (options.client_timeout < std::chrono::milliseconds(10)) {
    return absl::InvalidArgumentError("the client timeout must be at least 10 ms");
  }
  MB_ASSIGN_OR_RETURN(auto poller, transport::Poller::Make());
  MB_ASSIGN_OR_RETURN(
      auto socket, transport::Socket::Make(transport::SocketKind::kRouter, 0, /*monitored=*/false));
  std::vector<std::string> endpoints;
  for (const std::string& endpoint : options.listen) {
    MB_ASSIGN_OR_RETURN(endpoints.emplace_back(), socket->Bind(endpoint));
  }
  return Broker(std::make_unique<Server>(options, std::move(endpoints), std::move(socket),
                                         std::move(poller)));
}

Broker::Broker(std::unique_ptr<Server> server) : server_(std::move(server)) {}
Broker::Broker(Broker&& other) noexcept = default;
Broker& Broker::operator=(Broker&& other) noexcept = default;
Broker::~Broker() = default;

const std::vector<std::string>& Broker::endpoints() const { return server_->endpoints(); }

}  // namespace mirrorbus
