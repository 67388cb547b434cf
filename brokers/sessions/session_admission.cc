#include "brokers/sessions/session_admission.h"

#include <algorithm>

namespace mirrorbus::broker {
namespace {

using std::chrono::microseconds;

// Roll calls are this far apart, for each session, so that they take a small share of the time.
constexpr Duration kRollCallRest = microseconds(50);
constexpr uint64_t kLeastHeartbeatUs = 1000;
constexpr uint64_t kMostHeartbeatUs = uint64_t{3600} * 1000 * 1000;
// Relays and the cluster's brokers have this many places of their own, beside limits.connections.
constexpr size_t kPlacesForBrokers = 256;

}  // namespace

// Only a send shows which connections have closed, so a full broker holds a roll call: it pings
// every session. Until the next is allowed, the last one's result says whether to expect room.
SessionAdmission::Room SessionAdmission::FindRoom(Time now) {
  const auto has_room = [this] {
    return sessions_.connections() - sessions_.broker_places() <
           context_.options.limits.connections;
  };
  if (has_room()) return Room::kFree;
  if (now < next_roll_call_) return roll_call_found_room_ ? Room::kUnknown : Room::kFull;
  next_roll_call_ = now + kRollCallRest * static_cast<int64_t>(sessions_.live().size());
  for (auto& [route, session] : sessions_.live()) {
    session.link.Ping();
    session.Wake();
  }
  process_pending_(now);
  roll_call_found_room_ = has_room();
  return roll_call_found_room_ ? Room::kFree : Room::kFull;
}

// A client that reconnects must not be kept out by its own session, whose end may not have shown.
void SessionAdmission::DropFormerSession(uint64_t number, std::string_view key, Time now) {
  if (number == 0 || sessions_.live().size() < context_.options.limits.connections) return;
  for (auto& [route, former] : sessions_.live()) {
    if (former.link.session() != number || former.id.key != key || former.is_host()) continue;
    former.reset = true;
    return sessions_.Drop(former, now);
  }
}

void SessionAdmission::OnHello(const fb::Envelope& envelope, const wire::Message& message,
                               Time now) {
  const fb::Greeting& hello = *envelope.greeting();
  const std::string_view route = message.route;
  const Limits& limits = context_.options.limits;
  const auto refuse = [&](const Refusal& refusal) {
    sessions_.refusals().Record(refusal, "");
    sessions_.TurnAway(route, hello.nonce(), refusal.status);
  };
  if (envelope.version() != wire::kVersion)
    return refuse({Reason::kVersion, wire::WrongVersion("broker", "client", envelope.version())});
  absl::StatusOr<Login> login = Login();
  if (!IsHostRoute(route)) {
    login = context_.policy.LogIn(message.key, route, wire::Text(hello.token()),
                                  context_.wall_micros());
    if (!login.ok()) return refuse({Reason::kUnknownUser, login.status()});
    if (context_.clock.stopped()) return sessions_.TurnAway(route, hello.nonce());
  }
  if (ClientSession* old = sessions_.Find(route);
      old != nullptr && old->id.nonce != hello.nonce()) {
    old->reset = true;
    sessions_.Drop(*old, now);
  }
  DropFormerSession(hello.former_session(), message.key, now);

  const Duration heartbeat = std::min<Duration>(
      microseconds(std::clamp(hello.heartbeat_us(), kLeastHeartbeatUs, kMostHeartbeatUs)),
      context_.options.client_timeout / sync::kBeatsPerTimeout);
  ClientSession* session = sessions_.Find(route);  // It is there if the hello is a repeat.
  if (session == nullptr) {
    const bool relay = hello.broker() && context_.policy.AllowsAny(login->principal, Right::kRelay);
    const bool broker_place = relay && sessions_.broker_places() < kPlacesForBrokers;
    const Room room = IsHostRoute(route) || broker_place ? Room::kFree : FindRoom(now);
    if (room == Room::kUnknown) return;  // The client will say hello again.
    if (room == Room::kFull) {
      return refuse(OverLimit(Reason::kConnections, limits.connections,
                              "there is no room for another connection"));
    }
    session = &sessions_.Add({std::string(route), std::string(message.key), hello.nonce()},
                             hello.former_session(), heartbeat, broker_place, now);
    session->LogIn(*std::move(login), now);
    session->relay = relay;
    const size_t reopened = hello.former_session() != 0 ? hello.channels() : 0;
    session->requests.Start(limits.requests_per_second, std::min(reopened, limits.channels), now);
  }
  session->Wake();
  sessions_.Greet(
      route, session->link.session(),
      {.kind = fb::GreetingKind::Welcome,
       .nonce = hello.nonce(),
       .heartbeat_us = static_cast<uint64_t>(std::chrono::ceil<microseconds>(heartbeat).count()),
       .token_life_us = session->TokenLifeMicros(now),
       .pending_writes =
           static_cast<uint32_t>(std::min<size_t>(limits.pending_writes, UINT32_MAX))});
}

// All that a session has open was granted, and shown to authorities, under its token's claims. So a
// token with other claims takes a new session, in which everything is judged afresh.
void SessionAdmission::RenewToken(ClientSession& session, std::string_view token, Time now) {
  if (!session.login.key) return session.Reset();
  absl::StatusOr<Login> login = context_.policy.tokens().Verify(token, context_.wall_micros());
  if (!login.ok()) {
    session.refusals.Record({Reason::kUnknownUser, login.status()}, session.user());
  } else if (login->principal.claims->json != session.login.principal.claims->json) {
    return session.Reset();
  } else {
    session.LogIn(*login, now);
  }
  session.Post(fb::RenewedT{.token_life_us = session.TokenLifeMicros(now),
                            .error = std::string(login.status().message())});
}

void SessionAdmission::RecheckLogins() {
  for (auto& [route, session] : sessions_.live()) {
    if (session.is_host()) continue;
    absl::Status holds = context_.policy.Recheck(session.login, session.id.key, route);
    if (!holds.ok()) session.CutOff({Reason::kUnknownUser, std::move(holds)});
  }
}

}  // namespace mirrorbus::broker
