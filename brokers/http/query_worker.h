// Answers the HTTP requests that need the broker's data. It runs on a thread of low priority, so
// that it holds up neither replication nor the listener.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "brokers/access/principal.h"
#include "brokers/http/broker_reader.h"
#include "brokers/http/listener/http_message.h"
#include "lib/transport/os/poller.h"
#include "schemas/mutex.h"

namespace mirrorbus::http {

class QueryWorker {
 public:
  static constexpr size_t kMaxWaiting = 64;
  // With this many readers, a request with a new signed token is refused until some fall idle.
  static constexpr size_t kMaxReaders = 256;

  struct BrokerQuery {
    broker::Principal who;
    std::string signed_token;  // Empty for a user of the configuration.
    std::function<absl::StatusOr<HttpResponse>(BrokerReader&)> work;
    Responder reply;
  };

  QueryWorker(std::string broker, std::unique_ptr<transport::Poller> poller);
  // Queries that are waiting get no reply.
  ~QueryWorker();

  // Returns false, and drops the query, if kMaxWaiting are waiting.
  bool Submit(BrokerQuery query);
  // Call it when rights change: later queries see nothing that was fetched before.
  void DropCachedData() { drop_cached_ = true; }

 private:
  void Run();
  std::optional<BrokerQuery> NextQuery();
  absl::StatusOr<HttpResponse> Answer(const BrokerQuery& query);
  void DropReaders(const std::function<bool(BrokerReader&)>& unwanted);

  const std::string broker_;
  const std::unique_ptr<transport::Poller> poller_;
  // By user and signed token. Only the worker's thread uses them.
  std::map<std::pair<std::string, std::string>, BrokerReader> readers_;
  Mutex mutex_;
  std::deque<BrokerQuery> queries_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> drop_cached_ = false;
  std::atomic<bool> stop_ = false;
  std::thread thread_;
};

}  // namespace mirrorbus::http
