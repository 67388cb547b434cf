// The broker, for embedding in a process. `mirrorbus broker` is this class and a signal handler.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mirrorbus/entity.h"

namespace mirrorbus {

struct BrokerOptions {
  // tcp://, ipc:// or inproc:// endpoints. Port `*` takes a free one.
  std::vector<std::string> listen = {"tcp://127.0.0.1:7400"};
  // A client that is silent for this long loses its session, and the topics that it publishes are
  // free to take. It resumes by itself when it next polls.
  Duration client_timeout = std::chrono::seconds(10);
  // How long a topic with no publisher and no subscriber is kept.
  Duration keep_abandoned = std::chrono::hours(24);
  // Room for each topic's change stamps. A mirror that is further behind compares digests instead.
  size_t history_bytes = size_t{16} << 20;
  // Report publishers, refusals and expired sessions on standard error.
  bool log = false;
};

// Runs on a thread of its own until it is dropped.
class Broker {
 public:
  static absl::StatusOr<Broker> Start(const BrokerOptions& options = {});

  Broker(Broker&& other) noexcept;
  Broker& operator=(Broker&& other) noexcept;
  ~Broker();

  // As bound, in the order of BrokerOptions::listen.
  const std::vector<std::string>& endpoints() const;

 private:
  class Server;
  explicit Broker(std::unique_ptr<Server> server);

  std::unique_ptr<Server> server_;
};

}  // namespace mirrorbus
