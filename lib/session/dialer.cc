#include "lib/session/dialer.h"

#include <algorithm>

namespace mirrorbus::client {
namespace {

// The wait doubles with each Hello that has no answer, so that few are on their way at once.
constexpr Duration kLeastHelloInterval = std::chrono::milliseconds(250);
constexpr Duration kMostHelloInterval = std::chrono::seconds(1);

absl::Status ErrorOfGreeting(const fb::Greeting& greeting) {
  const auto code = static_cast<absl::StatusCode>(greeting.code());
  return {code != absl::StatusCode::kOk ? code : absl::StatusCode::kUnknown,
          greeting.error()->str()};
}

}  // namespace

Dialer::Dialer(transport::Network& network, Duration timeout, sync::ReplicaSet& replicas,
               SessionListener& listener, wire::Time now)
    : network_(network), timeout_(timeout), replicas_(replicas), listener_(listener) {
  Restart(now);
}

void Dialer::Restart(wire::Time now) {
  nonce_ = network_.Random();
  next_hello_ = now;
  hello_interval_ = kLeastHelloInterval;
  silent_at_ = now + timeout_;
  move_on_at_ = wire::kNever;
  if (!link) return;
  former_session_ = link->session();
  link.reset();
  replicas_.acks.clear();
  replicas_.requests.clear();
  listener_.OnLost();
}

void Dialer::MoveOnSoon(wire::Time at) {
  if (network_.endpoint_count() > 1) move_on_at_ = std::min(move_on_at_, at);
}

void Dialer::OnError(const absl::Status& cause, wire::Time now) {
  network_.ReportRefusal(std::string(cause.message()));
  if (!absl::IsUnauthenticated(cause) || !listener_.OnTokenRefused(cause, now))
    return listener_.OnRefused(cause);
  Restart(now);
  MoveOnSoon(now);  // Another broker may have newer keys.
}

void Dialer::OnDisconnected(wire::Time now) {
  // With no session and other endpoints to try, the timeout keeps running. Restarting it would
  // never give up on an endpoint that keeps hanging up.
  if (!link && network_.endpoint_count() > 1) return;
  Restart(now);
  MoveOnSoon(now);
}

void Dialer::Receive(const wire::Message& message, wire::Time now) {
  const fb::Envelope* envelope = reader_.Open(message);
  if (envelope == nullptr) return;
  const bool ours = link && wire::NamesSession(envelope->session(), link->session());
  const fb::Greeting* greeting = envelope->greeting();
  if (greeting == nullptr) {
    if (ours) link->Receive(*envelope, message, now, listener_);
  } else if (greeting->kind() == fb::GreetingKind::Reset && ours) {
    if (greeting->error() != nullptr) return OnError(ErrorOfGreeting(*greeting), now);
    Restart(now);
  } else if (greeting->nonce() == nonce_) {
    OnAnswer(*envelope, now);
  }
}

void Dialer::OnAnswer(const fb::Envelope& envelope, wire::Time now) {
  const fb::Greeting& greeting = *envelope.greeting();
  if (greeting.error() != nullptr) {
    if (link) return;
    if (envelope.version() != wire::kVersion)
      return OnError(wire::WrongVersion("client", "broker", envelope.version()), now);
    const absl::Status cause = ErrorOfGreeting(greeting);
    if (!absl::IsResourceExhausted(cause)) return OnError(cause, now);
    found_full_.insert(network_.endpoint());
    if (found_full_.size() >= network_.endpoint_count()) return OnError(cause, now);
    network_.ReportRefusal(greeting.error()->str());
    Restart(now);
    return MoveOnSoon(now);
  }
  if (greeting.kind() != fb::GreetingKind::Welcome) {
    if (!link) network_.ReportRefusal("the broker cannot serve for now");
    hello_interval_ = kLeastHelloInterval;
    return MoveOnSoon(next_hello_);
  }
  if (link) return;
  network_.ReportRefusal("");
  move_on_at_ = wire::kNever;
  found_full_.clear();
  const Duration asked =
      std::chrono::microseconds(std::clamp<uint64_t>(greeting.heartbeat_us(), 1000, INT32_MAX));
  link.emplace(envelope.session(), std::min(heartbeat(), asked), network_, "", replicas_, now);
  token_life_us = greeting.token_life_us();
  most_pending_writes = greeting.pending_writes();
  listener_.OnWelcome();
}

void Dialer::Flush(wire::Time now) {
  if (std::exchange(awaits_token_, false)) silent_at_ = now + timeout_;  // No Hello went out.
  if (now >= move_on_at_ || (link && link->broken())) {
    network_.Reconnect();
    Restart(now);
  } else if (now >= SilentAt()) {
    // While the network keeps its connection, an answer to this nonce may be on its way.
    if (network_.ReportSilence(timeout_) || link) Restart(now);
    silent_at_ = now + timeout_;
  }
  if (link) {
    link->Flush(now);
    return;
  }
  if (network_.connecting()) {
    next_hello_ = now;
    hello_interval_ = kLeastHelloInterval;
  } else if (now >= next_hello_) {
    SayHello(now);
  }
}

void Dialer::SayHello(wire::Time now) {
  std::optional<std::string> token = listener_.TokenForHello(now);
  awaits_token_ = !token;
  if (!token) return;
  next_hello_ = now + hello_interval_;
  hello_interval_ = std::min(2 * hello_interval_, kMostHelloInterval);
  fb::EnvelopeT hello;
  hello.version = wire::kVersion;
  hello.greeting = std::make_unique<fb::GreetingT>();
  hello.greeting->nonce = nonce_;
  hello.greeting->broker = is_broker;
  hello.greeting->former_session = former_session_;
  hello.greeting->channels = static_cast<uint32_t>(listener_.CountChannels());
  hello.greeting->token = *std::move(token);
  hello.greeting->heartbeat_us = std::chrono::ceil<std::chrono::microseconds>(heartbeat()).count();
  network_.Send({.envelope = wire::EnvelopeWriter().Write(hello)});
}

wire::Time Dialer::Deadline() const {
  const wire::Time hello = network_.connecting() || awaits_token_ ? wire::kNever : next_hello_;
  return std::min({SilentAt(), move_on_at_, link ? link->Deadline() : hello});
}

}  // namespace mirrorbus::client
