// Answers the requests that need the broker. It has a thread of low priority, so that it holds up
// neither replication nor the port.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "brokers/access/principal.h"
#include "brokers/http/broker_reader.h"
#include "brokers/http/listener/http_message.h"
#include "lib/transport/os/poller.h"

namespace mirrorbus::http {

class QueryWorker {
 public:
  static constexpr size_t kMaxWaiting = 64;
  // Of signed tokens. Past it, a request with a further one is refused until some fall idle.
  static constexpr size_t kMaxReaders = 256;

  struct BrokerQuery {
    broker::Principal who;
    std::string signed_token;  // Empty for a user of the configuration.
    std::function<absl::StatusOr<HttpResponse>(BrokerReader&)> work;
    Responder reply;
  };

  QueryWorker(std::string broker, std::unique_ptr<transport::Poller> poller);
  // Jobs that are waiting get no reply.
  ~QueryWorker();

  // False if too many are waiting.
  bool Submit(BrokerQuery query);
  // Rights have changed: later jobs see nothing that was fetched before.
  void DropCachedData() { drop_cached_ = true; }

 private:
  void Run();
  std::optional<BrokerQuery> NextQuery();
  absl::StatusOr<HttpResponse> Answer(const BrokerQuery& query);
  void DropReaders(const std::function<bool(BrokerReader&)>& unwanted);

  const std::string broker_;
  const std::unique_ptr<transport::Poller> poller_;
  std::map<std::pair<std::string, std::string>, BrokerReader>
      readers_;       // By user and signed token.
  std::mutex mutex_;  // Guards the jobs.
  std::deque<BrokerQuery> queries_;
  std::atomic<bool> drop_cached_ = false;
  std::atomic<bool> stop_ = false;
  std::thread thread_;
};

}  // namespace mirrorbus::http
