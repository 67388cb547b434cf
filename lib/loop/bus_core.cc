#include "lib/loop/bus_core.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "lib/session/direct/direct_sessions.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {
namespace {

using transport::Role;

// One round takes this many messages at most, so that a flood cannot keep the application out.
constexpr int kMessagesPerRound = 256;
// A bus that is too busy to wait still looks for events this often.
constexpr Duration kEventInterval = std::chrono::milliseconds(10);

// Linger checks this often, since a closing handle has timers that the session does not know.
constexpr Duration kLingerCheckInterval = std::chrono::milliseconds(50);

Time After(Time now, Duration delay) {
  return delay >= wire::kNever - now ? wire::kNever : now + std::max(delay, Duration::zero());
}

}  // namespace

absl::StatusOr<std::shared_ptr<BusCore>> BusCore::Make(std::unique_ptr<transport::Network> network,
                                                       bool via_broker, const BusOptions& options) {
  if (options.timeout < std::chrono::milliseconds(10) || options.timeout > std::chrono::hours(24)) {
    return absl::InvalidArgumentError("BusOptions::timeout must be between 10 ms and 24 hours");
  }
  if (options.high_water_mark < 1)
    return absl::InvalidArgumentError("BusOptions::high_water_mark must be at least 1");
  auto core = std::make_shared<BusCore>(std::move(network), options);
  if (via_broker) MB_RETURN_IF_ERROR(core->TakeRole(Role::kBrokerClient));
  if (!options.token.empty() || options.get_token) MB_RETURN_IF_ERROR(core->NeedBroker("a token"));
  return core;
}

absl::Status BusCore::TakeRole(Role role) {
  if (network_->inherited()) return network_->obstacle();
  if (role_ == role || via_broker()) return absl::OkStatus();
  if (role_) {
    return absl::FailedPreconditionError(
        "in the direct wiring a bus either publishes or subscribes: use a second bus, or a broker");
  }
  MB_RETURN_IF_ERROR(network_->Open(role));
  role_ = role;
  const Time now = network_->Now();
  session_ = role == Role::kBrokerClient      ? MakeBrokerSession(*network_, options_, now)
             : role == Role::kDirectPublisher ? MakeDirectPublisher(*network_, options_)
                                              : MakeDirectSubscriber(*network_, options_, now);
  MB_RETURN_IF_ERROR(session_->token.Replace(options_.token, options_.get_token));
  session_->Flush(now);
  return absl::OkStatus();
}

absl::Status BusCore::SetToken(std::string token, GetToken get_token) {
  MB_RETURN_IF_ERROR(NeedBroker("a token"));
  MB_RETURN_IF_ERROR(session_->token.Replace(std::move(token), std::move(get_token)));
  session_->SendToken(network_->Now());
  Serve();
  return absl::OkStatus();
}

absl::Status BusCore::connection() const {
  if (!failure_.ok()) return failure_;
  absl::Status obstacle = network_->obstacle();
  if (obstacle.ok() || token_status().ok()) return obstacle;
  return absl::UnauthenticatedError(
      absl::StrCat(network_->endpoint(), ": ", token_status().message()));
}

absl::Status BusCore::NeedBroker(const char* feature) const {
  if (network_->inherited()) return network_->obstacle();
  if (via_broker()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(feature, " needs a broker: use Bus::ViaBroker"));
}

absl::Status BusCore::CheckPrefix(const char* feature, std::string_view prefix) const {
  MB_RETURN_IF_ERROR(NeedBroker(feature));
  return prefix.empty() ? absl::OkStatus() : wire::CheckTopicName(prefix);
}

absl::Status BusCore::NoAnswer() const {
  if (const absl::Status cause = connection(); !cause.ok())
    return absl::DeadlineExceededError(absl::StrCat("no connection to ", cause.message()));
  return absl::DeadlineExceededError(
      absl::StrCat("no answer from a broker at ", network_->endpoint()));
}

void BusCore::Close(const Channel& channel) {
  session_->Remove(channel);
  Serve();
}

transport::Events BusCore::Wait(Time until) {
  transport::Events events = network_->Wait(until);
  next_event_check_ = network_->Now() + kEventInterval;
  woken_ |= events.woken;
  disconnected_ |= events.disconnected;
  failure_.Update(events.failure);
  if (!events.failure.ok()) session_->Fail(events.failure);
  return events;
}

void BusCore::Work(bool callbacks) {
  // These callbacks may take a while, so the clock is read again after them.
  if (callbacks && session_ && session_->NextCallbackTime() != wire::kNever)
    session_->AskApplication(network_->Now());
  Time now = network_->Now();
  if (now >= next_event_check_ || network_->inherited()) Wait(now);
  if (!session_) return;
  wire::Message message;
  int count = 0;
  for (; count < kMessagesPerRound && network_->Receive(message); ++count) {
    session_->Receive(message, now);
    // A frame usually comes alone, and finding that out takes system calls. So it is applied first.
    if (count == 0 && callbacks && message.piece.size() != 0) {
      session_->replicas.Step(now);
      now = network_->Now();
    }
  }
  // Messages that arrived before the connection closed are read before the session hears of that.
  if (count < kMessagesPerRound && std::exchange(disconnected_, false))
    session_->OnDisconnected(now);
  if (callbacks) {
    session_->replicas.Step(now);
    // A task that schedules another does not keep the round going.
    for (size_t left = tasks_.size(); left > 0 && tasks_.begin()->first <= now; --left) {
      tasks_.extract(tasks_.begin()).mapped()();
    }
  }
  session_->Flush(now);
}

bool BusCore::Poll(Duration timeout) {
  if (polling_) return false;
  const std::shared_ptr<BusCore> self = shared_from_this();  // A callback may drop the last handle.
  polling_ = true;
  // Only here has the application no View that is still valid.
  if (session_) session_->replicas.Repack();
  const Time deadline = After(network_->Now(), timeout);
  bool has_events = false;
  for (bool last = false;;) {
    Work(true);
    // If Flush has found a peer silent, mirrors need another round to report that they are stale.
    if (session_ && session_->has_events && session_->replicas.Deadline() == Time()) Work(true);
    has_events = std::exchange(woken_, false);
    has_events |= session_ && std::exchange(session_->has_events, false);
    if (has_events || last || thrown_) break;
    const Time due = Deadline();
    const transport::Events events = Wait(std::min(deadline, due));
    const Time now = network_->Now();
    last = events.interrupted || now >= deadline;
    if (last && events.idle && events.failure.ok() && now < due)
      break;  // A round would do nothing.
  }
  polling_ = false;
  if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
  return has_events;
}

std::optional<absl::Status> BusCore::WaitFor(Duration timeout, const WaitCheck& check) {
  if (network_->inherited()) return network_->obstacle();
  const Time deadline = After(network_->Now(), timeout);
  for (bool last = false;;) {
    if (std::optional<absl::Status> result = check(); result || last) return result;
    if (polling_) return absl::FailedPreconditionError("cannot wait inside a callback");
    Poll(deadline - network_->Now());
    last = network_->Now() >= deadline;
  }
}

std::optional<absl::Status> BusCore::WaitUnlessPaused(Duration timeout, const Channel& channel,
                                                      const WaitCheck& check) {
  if (!channel.pause.ok()) Poll(Duration::zero());
  return WaitFor(timeout, [&]() -> std::optional<absl::Status> {
    std::optional<absl::Status> result = check();
    if (result || channel.pause.ok()) return result;
    return channel.pause;
  });
}

absl::Status BusCore::WaitForAnswer(Duration timeout, const Channel& channel,
                                    const bool& answered) {
  const auto result = WaitUnlessPaused(timeout, channel, [&]() -> std::optional<absl::Status> {
    if (answered || !channel.failure.ok()) return channel.failure;
    return std::nullopt;
  });
  return result ? *result : NoAnswer();
}

absl::StatusOr<std::vector<std::vector<uint8_t>>> BusCore::RunOneShot(
    OneShotRequest::Operation operation, std::string_view topic, Duration timeout) {
  OneShotRequest request;
  // The channel is closed even if a callback throws, or drops the last handle.
  const absl::Cleanup close = [self = shared_from_this(), &request] { self->Close(request); };
  request.operation = operation;
  request.topic = topic;
  session_->Add(request);
  MB_RETURN_IF_ERROR(WaitForAnswer(timeout, request, request.done));
  return std::move(request.parts);
}

void BusCore::Linger(const std::function<bool()>& done, const std::function<uint64_t()>& progress,
                     std::optional<Duration> linger) {
  Time progressed_at = network_->Now();
  if (done() || (!linger && progressed_at < linger_again_)) return;
  const Duration patience = linger.value_or(options_.linger);
  uint64_t reached = progress();
  for (Serve(); !done(); Serve()) {
    const Time now = network_->Now();
    if (const uint64_t before = std::exchange(reached, progress()); reached > before)
      progressed_at = now;
    // No sign of progress can come sooner than a round trip.
    const Time deadline = patience > Duration::zero()
                              ? After(After(progressed_at, patience), 2 * link_stats().round_trip)
                              : now;
    if (now >= deadline) {
      if (!linger) linger_again_ = After(deadline, options_.timeout);
      return;
    }
    Wait(std::min({deadline, session_->Deadline(), now + kLingerCheckInterval}));
  }
}

Time BusCore::Deadline() const {
  if (!session_) return wire::kNever;
  if (woken_ || disconnected_) return {};
  return std::min({session_->Deadline(), session_->NextCallbackTime(),
                   session_->replicas.Deadline(),
                   tasks_.empty() ? wire::kNever : tasks_.begin()->first});
}

}  // namespace mirrorbus::client
