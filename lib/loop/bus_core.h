// The event loop that a Bus and its handles share. It moves messages between network and session.
#pragma once

#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "lib/session/session.h"

namespace mirrorbus::client {

class BusCore : public std::enable_shared_from_this<BusCore> {
 public:
  static absl::StatusOr<std::shared_ptr<BusCore>> Make(std::unique_ptr<transport::Network> network,
                                                       bool via_broker, const BusOptions& options);
  BusCore(std::unique_ptr<transport::Network> network, const BusOptions& options)
      : network_(std::move(network)), options_(options) {}

  transport::Network& network() const { return *network_; }
  bool via_broker() const { return role_ == transport::Role::kBrokerClient; }
  // Opens the socket if this is the first use. `role` is ignored through a broker.
  absl::Status TakeRole(transport::Role role);
  absl::Status NeedBroker(const char* feature) const;
  // As NeedBroker, and the prefix must be empty or a valid start of a topic's name.
  absl::Status CheckPrefix(const char* feature, std::string_view prefix) const;
  absl::Status connection() const;
  absl::Status SetToken(std::string token, GetToken get_token);
  absl::Status token_status() const {
    return session_ ? session_->token.refusal() : absl::OkStatus();
  }
  // The error for a wait that timed out: why there is no connection, or that no broker answered.
  absl::Status NoAnswer() const;
  Session& session() const { return *session_; }
  LinkStats link_stats() const { return session_ ? session_->replicas.link_stats : LinkStats(); }
  void Close(const Channel& channel);

  bool Poll(Duration timeout);
  using WaitCheck = std::function<std::optional<absl::Status>()>;
  // Polls until `check` gives a result. Nothing, if the timeout passes first.
  std::optional<absl::Status> WaitFor(Duration timeout, const WaitCheck& check);
  // As WaitFor, but a paused channel ends it too, after one poll that could lift the pause.
  std::optional<absl::Status> WaitUnlessPaused(Duration timeout, const Channel& channel,
                                               const WaitCheck& check);
  // Polls until `answered`, or until the channel fails or is paused.
  absl::Status WaitForAnswer(Duration timeout, const Channel& channel, const bool& answered);
  // Sends a request to the broker and polls until it is answered. Returns the parts of any report.
  absl::StatusOr<std::vector<std::vector<uint8_t>>> RunOneShot(OneShotRequest::Operation operation,
                                                               std::string_view topic,
                                                               Duration timeout);
  bool polling() const { return polling_; }
  // Sends and receives, but leaves mirrors and callbacks to Poll.
  void Serve() { Work(false); }
  // Calls Serve until `done`, or until `progress` has not risen for `linger`. The default is
  // BusOptions::linger, and once that has run out, the handles that close next do not wait again.
  void Linger(const std::function<bool()>& done, const std::function<uint64_t()>& progress,
              std::optional<Duration> linger);
  Time Deadline() const;

  // Runs a task in the first Poll at or after a time.
  void Schedule(Time time, std::function<void()> task) { tasks_.emplace(time, std::move(task)); }
  // Calls each of the application's callbacks, which may add to the list.
  template <class List, class... Args>
  void Notify(const List& callbacks, const bool& closed, const Args&... args) {
    for (size_t i = 0, count = callbacks.size(); i < count && !closed; ++i) {
      try {
        callbacks[i](args...);
      } catch (...) {
        if (!thrown_) thrown_ = std::current_exception();
      }
    }
  }

  std::vector<ServiceChannel*> served;  // The channels of this bus's services.

 private:
  void Work(bool callbacks);
  transport::Events Wait(Time until);

  const std::unique_ptr<transport::Network> network_;
  const BusOptions options_;
  std::optional<transport::Role> role_;
  std::unique_ptr<Session> session_;

  absl::Status failure_;  // The network's failure, which is permanent.
  bool polling_ = false;
  bool woken_ = false;
  bool disconnected_ = false;
  Time next_event_check_;
  Time linger_again_;
  std::multimap<Time, std::function<void()>> tasks_;
  std::exception_ptr thrown_;
};

}  // namespace mirrorbus::client
