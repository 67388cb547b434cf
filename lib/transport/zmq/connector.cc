#include "lib/transport/zmq/connector.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/transport/endpoint.h"
#include "lib/transport/zmq/dial_timing.h"
#include "schemas/status_macros.h"

namespace mirrorbus::transport {
namespace {

bool IsUnboundInProcess(const std::string& endpoint) {
  return IsInproc(endpoint) && !Socket::BoundInProcess(endpoint);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Connector>> Connector::Start(
    const std::vector<std::string>& endpoints, const SocketSetup& setup, OnSocket on_socket,
    wire::Time now) {
  for (const std::string& endpoint : endpoints) MB_RETURN_IF_ERROR(CheckConnectable(endpoint));
  auto connector = std::make_unique<Connector>(endpoints, setup, std::move(on_socket));
  if (connector->alarm_ < 0) return absl::ErrnoToStatus(errno, "cannot make a timer");
  setup.poller.Add(connector->alarm_, /*auxiliary=*/true);
  connector->Advance(now);
  MB_RETURN_IF_ERROR(connector->destinations_.front().socket_error());
  return connector;
}

Connector::Connector(const std::vector<std::string>& endpoints, const SocketSetup& setup,
                     OnSocket on_socket)
    : poller_(setup.poller),
      on_socket_(std::move(on_socket)),
      alarm_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)),
      refusals_(endpoints.size()) {
  for (const std::string& endpoint : endpoints) destinations_.emplace_back(endpoint, setup);
}

Connector::~Connector() {
  if (alarm_ < 0) return;
  poller_.Remove(alarm_);
  close(alarm_);
}

void Connector::Read(wire::Time now, Events& events) {
  if (connected_) {
    ReadConnection(now, events);
  } else {
    ReadAttempts(now, events);
  }
  for (Destination& destination : destinations_) destination.ReadLookup(now);
  Advance(now);
}

void Connector::ReadConnection(wire::Time now, Events& events) {
  const std::shared_ptr<Attempt> attempt = in_use_.lock();
  const Attempt::ReadResult result = attempt->Read(now);
  events.failure = result.failure;
  const bool given_up = result.disconnected ? drop_at_ != wire::kNever : now >= drop_at_;
  if (given_up && !socket_->Readable()) {
    events.disconnected = true;
    Reconnect(now);
  } else if (result.disconnected) {
    // The socket stays in use: it may hold messages, and ZeroMQ is connecting it again.
    events.disconnected = true;
    connected_ = heard_ = false;
    drop_at_ = wire::kNever;
    if (attempt->state() == Attempt::Stage::kUp) Adopt(current_, attempt, now);
  }
}

void Connector::ReadAttempts(wire::Time now, Events& events) {
  for (size_t turn = 0; turn < destinations_.size(); ++turn) {
    for (const std::shared_ptr<Attempt>& attempt : destinations_[Nth(turn)].attempts()) {
      const Attempt::ReadResult result = attempt->Read(now);
      events.disconnected |= result.disconnected && &attempt->socket() == socket_;
      if (attempt->state() == Attempt::Stage::kUp) return Adopt(Nth(turn), attempt, now);
      if (result.failure.ok()) continue;
      events.failure = result.failure;
      current_ = Nth(turn);
      return;
    }
  }
}

void Connector::Advance(wire::Time now) {
  wire::Time alarm = wire::kNever;
  wire::Time turn_at = now;
  for (size_t turn = 0; turn < destinations_.size() && !connected_; ++turn) {
    Destination& destination = destinations_[Nth(turn)];
    if (!destination.active() && now < turn_at) {
      alarm = std::min(alarm, turn_at);
      break;
    }
    alarm = std::min(alarm, destination.Advance(now));
    turn_at = destination.TryNextAt();
    const std::vector<std::shared_ptr<Attempt>> attempts = destination.attempts();
    if (attempts.empty()) continue;
    if (in_use_.expired()) Use(attempts.front());
    // inproc has no handshake, and a lone socket's messages can wait for the other side to bind.
    if (destinations_.size() > 1 && IsUnboundInProcess(destination.endpoint())) {
      turn_at = now;
      alarm = std::min(alarm, now + kAddressHeadStart);
    } else if (IsInproc(destination.endpoint())) {
      Adopt(Nth(turn), attempts.front(), now);
    }
  }
  if (in_use_.expired()) socket_ = nullptr;
  SetAlarm(connected_ ? drop_at_ : alarm, now);
}

void Connector::Adopt(size_t index, const std::shared_ptr<Attempt>& attempt, wire::Time now) {
  for (Destination& destination : destinations_) destination.Stop(attempt.get());
  if (in_use_.lock() != attempt) Use(attempt);
  current_ = index;
  connected_ = true;
  first_answer_due_ =
      now + std::min<std::chrono::nanoseconds>(now - attempt->since(), kMostFirstAnswerDelay);
}

void Connector::Use(const std::shared_ptr<Attempt>& attempt) {
  in_use_ = attempt;
  socket_ = &attempt->socket();
  heard_ = false;
  poller_.Add(socket_->fd(), /*auxiliary=*/false);
  on_socket_(*socket_);
}

void Connector::Reconnect(wire::Time now) {
  // ZeroMQ's threads would stop and start again if the process had no socket in between.
  const std::shared_ptr<Attempt> old = in_use_.lock();
  for (Destination& destination : destinations_) destination.Stop(nullptr);
  in_use_.reset();
  current_ = Nth(1);
  connected_ = heard_ = false;
  drop_at_ = wire::kNever;
  Advance(now);
}

bool Connector::ReportSilence(std::chrono::nanoseconds timeout, wire::Time now) {
  silent_ = true;
  if (!connected_) {
    for (Destination& destination : destinations_) destination.RenewSpares(now);
    // A timeout that is shorter than the head start cuts that short.
    for (size_t turn = 0; turn < destinations_.size(); ++turn) {
      Destination& destination = destinations_[Nth(turn)];
      if (destination.active()) continue;
      destination.Advance(now);
      break;
    }
    Advance(now);
    return false;
  }
  drop_at_ = first_answer_due_ + timeout;
  if (now < drop_at_) {
    SetAlarm(drop_at_, now);
    return false;
  }
  Reconnect(now);
  return true;
}

// Setting the timer also takes back its last signal.
void Connector::SetAlarm(wire::Time at, wire::Time now) const {
  itimerspec timer{};
  if (at != wire::kNever) {
    const std::chrono::nanoseconds wait =
        std::max<std::chrono::nanoseconds>(at - now, std::chrono::milliseconds(1));
    timer.it_value = {.tv_sec = wait / std::chrono::seconds(1),
                      .tv_nsec = (wait % std::chrono::seconds(1)).count()};
  }
  timerfd_settime(alarm_, 0, &timer, nullptr);
}

bool Connector::troubled() const {
  if (silent_ || !refusals_[current_].empty()) return true;
  return !connected_ && std::ranges::all_of(destinations_, &Destination::failed);
}

std::string Connector::CauseAt(size_t index) const {
  const Destination& destination = destinations_[index];
  if (IsUnboundInProcess(destination.endpoint())) return "nothing in this process has bound it";
  if (!refusals_[index].empty() && !destination.failed()) return refusals_[index];
  if (connected_) return index == current_ ? "no answer after the handshake" : "";
  return destination.active() ? destination.cause() : "";
}

absl::Status Connector::obstacle() const {
  if (connected_ && heard_ && !troubled()) return absl::OkStatus();
  std::vector<std::string> causes;
  for (size_t index = 0; index < destinations_.size(); ++index) {
    if (const std::string cause = CauseAt(index); !cause.empty())
      causes.push_back(absl::StrCat(destinations_[index].endpoint(), ": ", cause));
  }
  return absl::UnavailableError(absl::StrJoin(causes, "; "));
}

}  // namespace mirrorbus::transport
