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
#include "brokers/web/http.h"
#include "brokers/web/observer.h"
#include "lib/transport/poller.h"

namespace mirrorbus::web {

class Desk {
 public:
  static constexpr size_t kMaxWaiting = 64;
  // Of signed tokens. Past it, a request with a further one is refused until some fall idle.
  static constexpr size_t kMaxObservers = 256;

  struct Job {
    broker::Principal who;
    std::string signed_token;  // Empty for a user of the configuration.
    std::function<absl::StatusOr<Response>(Observer&)> work;
    Reply reply;
  };

  Desk(std::string broker, std::unique_ptr<transport::Poller> poller);
  // Jobs that are waiting get no reply.
  ~Desk();

  // False if too many are waiting.
  bool Submit(Job job);
  // Rights have changed: later jobs see nothing that was fetched before.
  void Forget() { forget_ = true; }

 private:
  void Run();
  std::optional<Job> NextJob();
  absl::StatusOr<Response> Do(const Job& job);
  void DropObservers(const std::function<bool(Observer&)>& unwanted);

  const std::string broker_;
  const std::unique_ptr<transport::Poller> poller_;
  std::map<std::pair<std::string, std::string>, Observer> observers_;  // By user and signed token.
  std::mutex mutex_;                                                   // Guards the jobs.
  std::deque<Job> jobs_;
  std::atomic<bool> forget_ = false;
  std::atomic<bool> stop_ = false;
  std::thread thread_;
};

}  // namespace mirrorbus::web
