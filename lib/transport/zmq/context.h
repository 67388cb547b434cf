// The ZeroMQ context that all sockets of a process share, and its one ZAP handler.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <thread>
#include <vector>
#include <zmq.hpp>

#include "schemas/mutex.h"

namespace mirrorbus::transport {

// The keys that may connect to one socket. Safe from any thread.
class KeyAllowlist {
 public:
  KeyAllowlist(std::string domain, bool any_key) : domain_(std::move(domain)), any_key_(any_key) {}

  const std::string& domain() const { return domain_; }
  void Allow(const std::vector<std::string>& keys);
  // Whether the key may connect. A refusal is counted.
  bool Admits(const std::string& key);
  uint64_t refused() const { return refused_; }

 private:
  const std::string domain_;
  const bool any_key_;
  Mutex mutex_;
  std::set<std::string> keys_ ABSL_GUARDED_BY(mutex_);
  std::atomic<uint64_t> refused_ = 0;
};

// Its functions throw zmq::error_t.
class Context {
 public:
  // The process's context. `io_threads` counts only if this call creates it.
  static std::shared_ptr<Context> Shared(int io_threads);
  explicit Context(int io_threads);
  ~Context();

  zmq::socket_t Open(zmq::socket_type type);
  // The handler answers for the allowlist's ZAP domain while the allowlist lives, and refuses all
  // others.
  std::shared_ptr<KeyAllowlist> NewAllowlist(bool any_key);

 private:
  void AnswerRequests(zmq::socket_t socket);
  bool Admits(const std::string& domain, const std::string& key);

  zmq::context_t context_;
  Mutex mutex_;
  std::map<std::string, std::weak_ptr<KeyAllowlist>> allowlists_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_allowlist_ ABSL_GUARDED_BY(mutex_) = 0;
  std::thread handler_ ABSL_GUARDED_BY(mutex_);  // Starts with the first allowlist.
};

}  // namespace mirrorbus::transport
