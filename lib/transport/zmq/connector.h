// Keeps one connection to one of a list of endpoints.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lib/transport/network.h"
#include "lib/transport/zmq/destination.h"

namespace mirrorbus::transport {

// Endpoints are tried in order, each with a head start on the next, and the first handshake to end
// wins. No attempt is given up for being slow, so a long round trip and a silent endpoint need not
// be told apart. All that it waits for is an auxiliary descriptor of the poller.
class Connector {
 public:
  // Told of each socket that takes over, before which socket() may have been another, or null.
  using OnSocket = std::function<void(Socket&)>;

  static absl::StatusOr<std::unique_ptr<Connector>> Start(const std::vector<std::string>& endpoints,
                                                          const SocketSetup& setup,
                                                          OnSocket on_socket, wire::Time now);
  Connector(const std::vector<std::string>& endpoints, const SocketSetup& setup,
            OnSocket on_socket);
  Connector(const Connector&) = delete;
  Connector& operator=(const Connector&) = delete;
  ~Connector();

  // The connected socket, or until there is one, that of the first attempt. Null if there is none.
  Socket* socket() const { return socket_; }
  // Call it whenever an auxiliary descriptor is ready.
  void Read(wire::Time now, Events& events);
  // A message has come from socket().
  void OnHeard() {
    heard_ = true;
    silent_ = false;
    drop_at_ = wire::kNever;
  }
  bool heard() const { return heard_; }

  // These are as in Network.
  void Reconnect(wire::Time now);
  bool ReportSilence(std::chrono::nanoseconds timeout, wire::Time now);
  void ReportRefusal(std::string_view cause) { refusals_[current_] = cause; }
  bool connecting() const { return !connected_; }
  bool troubled() const;
  absl::Status obstacle() const;
  const std::string& endpoint() const { return destinations_[current_].endpoint(); }

 private:
  size_t Nth(size_t turn) const { return (current_ + turn) % destinations_.size(); }
  void ReadConnection(wire::Time now, Events& events);
  void ReadAttempts(wire::Time now, Events& events);
  void Advance(wire::Time now);
  void Adopt(size_t index, const std::shared_ptr<Attempt>& attempt, wire::Time now);
  void Use(const std::shared_ptr<Attempt>& attempt);
  void SetAlarm(wire::Time at, wire::Time now) const;
  std::string CauseAt(size_t index) const;

  const Poller& poller_;
  const OnSocket on_socket_;
  const int alarm_;
  std::deque<Destination> destinations_;
  std::vector<std::string> refusals_;  // By destination.
  size_t current_ = 0;                 // The destination that is connected, or is tried first.
  std::weak_ptr<Attempt> in_use_;
  Socket* socket_ = nullptr;  // That of in_use_.
  bool connected_ = false;
  bool heard_ = false;   // On this connection.
  bool silent_ = false;  // Silence has been reported, and nothing has come since.
  wire::Time first_answer_due_;
  wire::Time drop_at_ = wire::kNever;
};

}  // namespace mirrorbus::transport
