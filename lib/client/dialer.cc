#include "lib/client/dialer.h"

#include <algorithm>

namespace mirrorbus::client {
namespace {

constexpr Duration kHelloInterval = std::chrono::milliseconds(250);

absl::Status ErrorOfGreeting(const fb::Greeting& greeting) {
  const auto code = static_cast<absl::StatusCode>(greeting.code());
  return {code != absl::StatusCode::kOk ? code : absl::StatusCode::kUnknown,
          greeting.error()->str()};
}

}  // namespace

Dialer::Dialer(transport::Network& network, Duration timeout, sync::ReplicaSet& replicas,
               Listener& listener, wire::Time now)
    : network_(network), timeout_(timeout), replicas_(replicas), listener_(listener) {
  Restart(now);
}

void Dialer::Restart(wire::Time now) {
  nonce_ = network_.Random();
  next_hello_ = now;
  give_up_ = now + timeout_;
  if (!link) return;
  link.reset();
  replicas_.acks.clear();
  replicas_.requests.clear();
  listener_.OnLost();
}

void Dialer::MoveOnSoon(wire::Time at) {
  if (network_.endpoint_count() > 1) give_up_ = std::min(give_up_, at);
}

void Dialer::OnDisconnected(wire::Time now) {
  // Otherwise an endpoint that keeps hanging up would never be given up on.
  if (!link && network_.endpoint_count() > 1) return;
  Restart(now);
  MoveOnSoon(now);
}

void Dialer::Receive(const wire::Message& message, wire::Time now) {
  const fb::Envelope* envelope = wire::OpenEnvelope(message.envelope);
  if (envelope == nullptr) return;
  const bool ours = link && envelope->session() == link->session();
  const fb::Greeting* greeting = envelope->greeting();
  if (greeting == nullptr) {
    if (ours) link->Receive(*envelope, message, now, listener_);
  } else if (greeting->kind() == fb::GreetingKind::Reset && ours) {
    if (greeting->error() != nullptr) return listener_.OnRefused(ErrorOfGreeting(*greeting));
    Restart(now);
  } else if (greeting->nonce() == nonce_) {
    OnAnswer(*envelope, now);
  }
}

void Dialer::OnAnswer(const fb::Envelope& envelope, wire::Time now) {
  const fb::Greeting& greeting = *envelope.greeting();
  if (greeting.error() != nullptr) {
    if (link) return;
    const absl::Status cause = ErrorOfGreeting(greeting);
    if (!absl::IsResourceExhausted(cause) || ++found_full_ >= network_.endpoint_count())
      return listener_.OnRefused(cause);
    Restart(now);
    return MoveOnSoon(now);
  }
  // It is there, but cannot serve for now.
  if (greeting.kind() != fb::GreetingKind::Welcome) return MoveOnSoon(next_hello_);
  if (link) return;
  give_up_ = wire::kNever;
  found_full_ = 0;
  const Duration asked =
      std::chrono::microseconds(std::clamp<uint64_t>(greeting.heartbeat_us(), 1000, INT32_MAX));
  link.emplace(envelope.session(), std::min(heartbeat(), asked), network_, "", replicas_, now);
  listener_.OnWelcome();
}

void Dialer::Flush(wire::Time now) {
  if (now >= GiveUpAt() || (link && link->broken())) {
    network_.Reconnect();
    Restart(now);
  }
  if (link) return link->Flush(now);
  if (now < next_hello_) return;
  next_hello_ = now + kHelloInterval;
  fb::EnvelopeT hello;
  hello.version = wire::kVersion;
  hello.greeting = std::make_unique<fb::GreetingT>();
  hello.greeting->nonce = nonce_;
  hello.greeting->heartbeat_us = std::chrono::ceil<std::chrono::microseconds>(heartbeat()).count();
  network_.Send({.envelope = wire::EnvelopeWriter().Write(hello)});
}

wire::Time Dialer::Deadline() const {
  return std::min(GiveUpAt(), link ? link->Deadline() : next_hello_);
}

}  // namespace mirrorbus::client
