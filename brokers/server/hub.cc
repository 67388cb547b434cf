#include "brokers/server/hub.h"

#include "absl/strings/str_cat.h"
#include "brokers/common/limit_checks.h"
#include "brokers/maps/map_hosts.h"
#include "schemas/status_macros.h"

namespace mirrorbus::broker {
namespace {

using std::chrono::microseconds;

// Alarms that are far enough off are rounded up to this, so that many peers share a wake-up.
constexpr Duration kAlarmGrain = std::chrono::milliseconds(16);
// Roll calls are this far apart, for each peer, so that they take a small share of the time.
constexpr Duration kRollCallRest = std::chrono::microseconds(50);
// A wide window would otherwise have many megabytes of a baseline encoded in one go.
constexpr size_t kMostBytesPerFlush = size_t{1} << 20;
// A crowd's frames would otherwise all be made before the next message is read.
constexpr size_t kMostBytesPerTurn = size_t{2} << 20;
// A relay's session has a channel for each of its subscribers.
constexpr size_t kChannelsClosedPerTurn = 1024;
constexpr size_t kMostNotesHeld = 256;
constexpr size_t kMostNoteBytesHeld = size_t{128} << 10;
constexpr uint64_t kLeastHeartbeatUs = 1000;
constexpr uint64_t kMostHeartbeatUs = uint64_t{3600} * 1000 * 1000;
// Relays and the cluster's brokers have this many places of their own, beside limits.connections.
constexpr size_t kPlacesForBrokers = 256;
// Past this rate, refusals are only counted.
constexpr size_t kRefusalsLoggedPerSecond = 50;

// Takes `count` from an allowance of `rate` a second, of which a second's worth can be saved up.
bool Spend(Time& paid_until, size_t count, size_t rate, Time now) {
  constexpr Duration kSecond = std::chrono::seconds(1);
  const Time until =
      std::max(paid_until, now) + Duration(static_cast<uint64_t>(kSecond.count()) * count / rate);
  if (until > now + kSecond) return false;
  paid_until = until;
  return true;
}

fb::GreetingT ResetFor(const absl::Status& cause, uint64_t nonce) {
  if (cause.ok()) return {.kind = fb::GreetingKind::Reset};
  return {.kind = fb::GreetingKind::Reset,
          .nonce = nonce,
          .error = std::string(cause.message()),
          .code = static_cast<int>(cause.code())};
}

}  // namespace

Hub::Hub(BrokerOptions options, wire::MessageSink& outlet, Logger logger, uint64_t seed, Time now)
    : Hub(std::move(options), outlet, std::move(logger), seed, now, Setup()) {}

Hub::Hub(BrokerOptions options, wire::MessageSink& outlet, Logger logger, uint64_t seed, Time now,
         Setup setup)
    : options_(std::move(options)),
      outlet_(outlet),
      logger_(std::move(logger)),
      started_(now),
      id_(static_cast<uint32_t>(seed ^ seed >> 32)),
      now_(now),
      offloaders_(setup.executor, setup.heavy_work),
      setting_{*this, options_, setup.stored.has_value(), setup.compact_bytes, id_, now_, offloaders_, clock_},
      wall_micros_(setup.wall_micros ? std::move(setup.wall_micros) : [this] {
        return static_cast<int64_t>(std::chrono::floor<microseconds>(now_.time_since_epoch()).count());
      }),
      keys_refused_(std::move(setup.keys_refused)),
      policy_(std::move(setup.policy)),
      random_(seed),
      dial_(std::move(setup.dial)),
      cluster_(std::move(setup.cluster)),
      lease_until_(cluster_ ? Time() : wire::kNever),
      lapsed_(cluster_.has_value()),
      lengthy_(setup.lengthy_batches),
      upkeep_(setup.stored && setup.stored->unpurged),
      services_(setup.stored ? std::move(setup.stored->prefixes) : std::vector<storage::Prefix>()) {
  roster_.on_refusal = [this](const Refusal& refusal, std::string_view user) {
    OnRefusal(refusal, user);
  };
  if (!options_.upstream.empty()) upstream_ = &UplinkTo(options_.upstream);
  next_timer_ = first_visits_;
  clock_.SetStopped(lapsed_);
  if (!setup.stored) return;
  for (storage::Record& record : setup.stored->topics) {
    std::string name = record.name;
    unloaded_.emplace(std::move(name), std::move(record));
  }
}

Hub::~Hub() = default;

void Hub::Log(const std::string& line) {
  if (logger_) logger_(line);
}

void Hub::OnRefusal(const Refusal& refusal, std::string_view user) {
  ++refusals_[static_cast<size_t>(refusal.reason)];
  if (!logger_ || !Spend(refusals_logged_until_, 1, kRefusalsLoggedPerSecond, now_)) return;
  Log(absl::StrCat("refused ", user.empty() ? "a client" : "user ", Absl(user), ": ",
                   refusal.status.message()));
}

void Hub::Greet(std::string_view route, uint64_t session, fb::GreetingT greeting) {
  fb::EnvelopeT envelope;
  envelope.version = wire::kVersion;
  envelope.session = session;
  envelope.greeting = std::make_unique<fb::GreetingT>(std::move(greeting));
  (IsHostRoute(route) ? *host_ : outlet_).Send({route, wire::EnvelopeWriter().Write(envelope)});
}

// Nothing if it is too soon to find out.
std::optional<bool> Hub::HasRoom() {
  const auto room = [this] {
    const size_t clients = peers_.size() - host_peers_ - roster_.brokers;
    return clients < options_.limits.connections;
  };
  if (room()) return true;
  if (now_ < next_roll_call_) return roll_call_found_room_ ? std::nullopt : std::optional(false);
  // Only a send shows which connections have closed.
  next_roll_call_ = now_ + kRollCallRest * static_cast<int64_t>(peers_.size());
  for (auto& [route, peer] : peers_) {
    peer.link.Ping();
    peer.Wake();
  }
  Settle();
  roll_call_found_room_ = room();
  return roll_call_found_room_;
}

// A client that reconnects must not be kept out by its own session, whose end may not have shown.
void Hub::DropFormerSession(uint64_t session, std::string_view key) {
  if (session == 0 || peers_.size() < options_.limits.connections) return;
  const auto former = std::ranges::find_if(peers_, [&](const auto& entry) {
    return entry.second.link.session() == session && entry.second.id.key == key;
  });
  if (former == peers_.end() || former->second.is_host()) return;
  former->second.reset = true;
  Drop(former->second);
}

void Hub::OnHello(const fb::Envelope& envelope, const wire::Message& message) {
  const fb::Greeting& hello = *envelope.greeting();
  const std::string_view route = message.route;
  const auto refuse = [&](const Refusal& refusal) {
    OnRefusal(refusal, "");
    Greet(route, 0, ResetFor(refusal.status, hello.nonce()));
  };
  if (envelope.version() != wire::kVersion) {
    return refuse({Reason::kVersion, wire::WrongVersion("broker", "client", envelope.version())});
  }
  absl::StatusOr<Login> login = Login();
  if (!IsHostRoute(route))
    login = policy_.LogIn(message.key, route, wire::Text(hello.token()), wall_micros_());
  if (!login.ok()) return refuse({Reason::kUnknownUser, login.status()});
  if (lapsed_ && !IsHostRoute(route)) return TurnAway(route, hello.nonce());
  if (const auto old = peers_.find(route);
      old != peers_.end() && old->second.id.nonce != hello.nonce()) {
    old->second.reset = true;
    Drop(old->second);
  }
  DropFormerSession(hello.former_session(), message.key);
  const bool relays = hello.broker() && policy_.AllowsAny(login->principal, Right::kRelay);
  const bool own_place = relays && roster_.brokers < kPlacesForBrokers;
  const std::optional<bool> room =
      IsHostRoute(route) || own_place || peers_.contains(route) ? true : HasRoom();
  if (!room) return;  // It says hello again.
  if (!*room) {
    return refuse(OverLimit(Reason::kConnections, options_.limits.connections,
                            "there is no room for another connection"));
  }
  const Duration heartbeat = std::min<Duration>(
      microseconds(std::clamp(hello.heartbeat_us(), kLeastHeartbeatUs, kMostHeartbeatUs)),
      options_.client_timeout / sync::kBeatsPerTimeout);
  const auto [entry, fresh] = peers_.try_emplace(
      std::string(route),
      ClientSession::Identity{std::string(route), std::string(message.key), hello.nonce()},
      random_(), heartbeat, IsHostRoute(route) ? *host_ : outlet_, roster_, now_);
  ClientSession& peer = entry->second;
  const Limits& limits = options_.limits;
  if (fresh) {
    if (peer.is_host()) ++host_peers_;
    peer.LogIn(*std::move(login), now_);
    peer.relay = relays;
    peer.broker = own_place;
    roster_.brokers += own_place ? 1 : 0;
    const size_t reopened = hello.former_session() != 0 ? hello.channels() : 0;
    peer.requests.Start(limits.requests_per_second, std::min(reopened, limits.channels), now_);
  }
  peer.Wake();
  Greet(route, peer.link.session(),
        {.kind = fb::GreetingKind::Welcome,
         .nonce = hello.nonce(),
         .heartbeat_us = static_cast<uint64_t>(std::chrono::ceil<microseconds>(heartbeat).count()),
         .token_life_us = peer.TokenLifeMicros(now_),
         .pending_writes =
             static_cast<uint32_t>(std::min<size_t>(limits.pending_writes, UINT32_MAX))});
}

// All that a session has open was granted, and shown to authorities, under its claims. So a token
// with other claims takes a new session, in which everything is judged afresh.
void Hub::RenewToken(std::string_view token) {
  ClientSession& peer = *sender_;
  if (!peer.login.key) return peer.Reset();
  absl::StatusOr<Login> login = policy_.tokens().Verify(token, wall_micros_());
  if (!login.ok()) {
    OnRefusal({Reason::kUnknownUser, login.status()}, peer.user());
  } else if (login->principal.claims->json != peer.login.principal.claims->json) {
    return peer.Reset();
  } else {
    peer.LogIn(*login, now_);
  }
  peer.Post(fb::RenewedT{.token_life_us = peer.TokenLifeMicros(now_),
                         .error = std::string(login.status().message())});
}

bool Hub::WithinLimits(const fb::Envelope& envelope, const wire::Message& message) {
  if (sender_->is_host()) return true;
  const Limits& limits = options_.limits;
  const auto refusal = [&limits](size_t bytes) {
    return OverLimit(Reason::kMessageBytes, limits.message_bytes,
                     absl::StrCat("a message has ", bytes, " bytes"));
  };
  const size_t channels = sender_->channels();
  // A relay has held each of its own clients to the limits, and adds to what they sent.
  sender_->link.LimitNotes(sender_->relay ? SIZE_MAX : MostNoteBytes(limits));
  if (!sender_->relay && message.envelope.size() > MostEnvelopeBytes(limits, channels)) {
    sender_->CutOff(refusal(message.envelope.size()));
    return false;
  }
  sender_->requests.OnMessage(channels, now_);
  if (const fb::Piece* piece = envelope.piece()) {
    // Whether a single commit is too large shows once its frame is whole.
    const size_t bytes = std::max<size_t>(message.piece.size(), piece->total());
    Topic* topic = bytes > MostFrameBytes(limits) ? TopicOf(piece->channel()) : nullptr;
    // The piece then goes to no replica, but still counts as read.
    if (topic != nullptr) topic->Refuse({sender_, piece->channel()}, refusal(bytes), now_);
    return true;
  }
  return envelope.requests() == nullptr ||
         CheckRate(*sender_, sender_->requests.Spend(RequestBudget::Kind::kOnChannel,
                                                     envelope.requests()->size()));
}

bool Hub::CheckRate(ClientSession& peer, bool afforded) {
  if (afforded || peer.relay || peer.is_host()) return true;
  peer.CutOff(OverLimit(Reason::kRequestsPerSecond, options_.limits.requests_per_second,
                        "this connection makes too many requests a second"));
  return false;
}

void Hub::Receive(const wire::Message& message, Time now) {
  now_ = now;
  flushed_bytes_ = 0;
  CheckLease();
  if (!IsHostRoute(message.route)) Dispatch(message);
}

void Hub::Dispatch(const wire::Message& message) {
  const fb::Envelope* envelope = wire::OpenEnvelope(message.envelope);
  if (envelope == nullptr) {
    return OnRefusal({Reason::kMalformed, absl::InvalidArgumentError("a malformed message")}, "");
  }
  auto peer = peers_.find(message.route);
  // Routes are not authenticated: anyone can take one whose connection has closed.
  if (peer != peers_.end() && peer->second.id.key != message.key)
    Drop(std::exchange(peer, peers_.end())->second);
  if (envelope->greeting() != nullptr) {
    OnHello(*envelope, message);
  } else if (peer == peers_.end() || peer->second.link.session() != envelope->session()) {
    Greet(message.route, envelope->session(), {.kind = fb::GreetingKind::Reset});
  } else {
    sender_ = &peer->second;
    sender_->heard = clock_.At(now_);
    sender_->CutOffIfExpired(now_);
    if (sender_->cut_off.ok() && WithinLimits(*envelope, message))
      sender_->link.Receive(*envelope, message, now_, *this);
    if (const size_t bytes = sender_->link.oversized_note(); bytes != 0) {
      sender_->CutOff(OverLimit(Reason::kMessageBytes, options_.limits.message_bytes,
                                absl::StrCat("a message has at least ", bytes, " bytes")));
    }
    // Subscribers first: the sender's ack can wait for them.
    sender_->replicas.Step(now_);
    sender_->Wake();
  }
  Settle();
}

// Stepping one peer can wake others, and so can dropping it or reviewing a topic.
void Hub::Settle() {
  std::vector<ClientSession*>& busy = roster_.busy;
  for (size_t next = 0; next < busy.size() || !stirred_.empty();) {
    if (!stirred_.empty()) {
      Topic& topic = *stirred_.back();
      stirred_.pop_back();
      Review(topic);
    } else if (ClientSession* peer = std::exchange(busy[next++], nullptr)) {
      if (now_ >= peer->replicas.Deadline()) peer->replicas.Step(now_);
      peer->CutOffIfExpired(now_);
      const bool defers = flushed_bytes_ >= kMostBytesPerTurn;
      if (peer->cut_off.ok() && !defers)
        flushed_bytes_ += peer->link.Flush(now_, kMostBytesPerFlush);
      peer->busy = false;
      if (peer->link.broken() || !peer->cut_off.ok() || peer->reset) {
        Drop(*peer);
      } else if (!defers) {
        SetAlarm(*peer);
      } else if (!std::exchange(peer->deferred, true)) {
        roster_.deferred.push_back(peer);
        ++deferred_flushes_;
      }
    }
  }
  busy.clear();
}

void Hub::FlushDeferred() {
  for (flushed_bytes_ = 0; flushed_bytes_ < kMostBytesPerTurn && !roster_.deferred.empty();) {
    ClientSession& peer = *roster_.deferred.front();
    roster_.deferred.pop_front();
    peer.deferred = false;
    peer.Wake();
    Settle();
  }
}

// An alarm is only ever brought forward: one that rings early just sets the next.
void Hub::SetAlarm(ClientSession& peer) {
  Time due = std::min({peer.link.Deadline(), peer.replicas.Deadline(),
                       peer.link.last_heard() + ClientTimeout(options_), peer.token_expires});
  due = std::max(due, now_ + std::chrono::milliseconds(1));
  if (due - now_ > 2 * kAlarmGrain) due += kAlarmGrain - due.time_since_epoch() % kAlarmGrain;
  if (due >= peer.alarm) return;
  alarms_.erase({std::exchange(peer.alarm, due), peer.link.session()});
  alarms_[{due, peer.link.session()}] = &peer;
}

// How long the topics that a session holds are kept for its publishers, if it is lost now.
Duration Hub::TimeToReturn(const ClientSession& peer) const {
  if (peer.is_host()) return {};
  // The end of a relay's session says nothing about the publishers behind it.
  if (!peer.relay && !peer.cut_off.ok() && !absl::IsUnauthenticated(peer.cut_off)) return {};
  const bool likely_alive = peer.relay || peer.reset || lapsed_ || peer.link.overflowed() ||
                            peer.link.PeerMayHaveTimedOut(now_);
  // Otherwise the connection of a client that was well served has closed: it has most likely died.
  if (!likely_alive) return PublisherElection::kGrace;
  return std::max(peer.heard + ClientTimeout(options_) - clock_.At(now_), Duration::zero());
}

void Hub::Drop(ClientSession& peer) {
  if (peer.link.overflowed()) {
    OnRefusal({Reason::kBacklog, absl::ResourceExhaustedError("it does not read what it is sent")},
              peer.user());
  }
  // One whose token no longer holds may be back with another.
  const bool deliberate = !peer.cut_off.ok() && !absl::IsUnauthenticated(peer.cut_off);
  EndedPeer ended{peers_.extract(peers_.find(peer.id.route)), deliberate, TimeToReturn(peer)};
  peer.ended = true;
  const bool closed = CloseSome(ended);
  while (!peer.serves.empty()) Close(peer, *peer.serves.begin());
  while (!peer.watches.empty()) Close(peer, peer.watches.begin()->first);
  alarms_.erase({peer.alarm, peer.link.session()});
  Greet(peer.id.route, peer.link.session(), ResetFor(peer.cut_off, peer.id.nonce));
  scans_.Cancel(peer, std::nullopt);
  std::erase(watchers_, &peer);
  roster_.brokers -= peer.broker ? 1 : 0;
  if (peer.soon) std::erase(roster_.soon, &peer);
  if (peer.deferred) std::erase(roster_.deferred, &peer);
  if (peer.busy)
    std::replace(roster_.busy.begin(), roster_.busy.end(), &peer,
                 static_cast<ClientSession*>(nullptr));
  if (!peer.is_host()) {
    roster_.past_bytes_sent += peer.replicas.link_stats.bytes_sent;
    roster_.past_bytes_received += peer.replicas.link_stats.bytes_received;
  }
  if (peer.is_host()) --host_peers_;
  if (!closed) ended_peers_.push_back(std::move(ended));
}

bool Hub::CloseSome(EndedPeer& ended) {
  ClientSession& peer = ended.node.mapped();
  for (size_t left = kChannelsClosedPerTurn; left > 0 && !peer.topics.empty(); --left)
    Close(peer, peer.topics.rbegin()->first, ended.deliberate, ended.keep);
  return peer.topics.empty();
}

// What the host commits would only wait for the next batch, so it gets that batch's writes at once.
Time Hub::SoonDue() const {
  if (roster_.soon.empty()) return wire::kNever;
  const ClientSession& peer = *roster_.soon.front();
  if (roster_.soon.size() > 1 || !peer.is_host() || peer.link.notes_unread() >= kMostNotesHeld ||
      peer.link.note_bytes_unread() >= kMostNoteBytesHeld)
    return Time();
  return batch_out_ ? wire::kNever : gathering_.due();
}

Time Hub::Deadline() const {
  if (!roster_.busy.empty() || !stirred_.empty() || offloaders_.due() || !scans_.empty() ||
      !roster_.deferred.empty() || !ended_peers_.empty())
    return Time();
  return std::min({next_timer_, SoonDue(), UplinksDue(),
                   alarms_.empty() ? wire::kNever : alarms_.begin()->first.first,
                   host_ ? host_->Deadline() : wire::kNever,
                   batch_out_          ? wire::kNever
                   : jobs_due_.empty() ? upkeep_.due()
                                       : gathering_.due()});
}

void Hub::OnTimer(Time now) {
  now_ = now;
  flushed_bytes_ = 0;
  CheckLease();
  if (!ended_peers_.empty() && CloseSome(ended_peers_.front())) ended_peers_.pop_front();
  if (offloaders_.active()) {
    offloaders_.RunTurns([this] {
      RunUplinks();
      Settle();
    });
  }
  if (!scans_.empty()) Scan(scans_.TakeNext());
  if (now >= next_timer_) ServeTopicTimers();
  RunUplinks();
  while (!alarms_.empty() && alarms_.begin()->first.first <= now) {
    ClientSession& peer = *alarms_.extract(alarms_.begin()).mapped();
    peer.alarm = wire::kNever;
    peer.Wake();
    if (now - peer.link.last_heard() < options_.client_timeout || peer.is_host()) continue;
    Log("ended the session of a silent client");
    Drop(peer);
  }
  if (now >= SoonDue()) {
    for (ClientSession* peer : roster_.soon) {
      peer->soon = false;
      peer->Wake();
    }
    roster_.soon.clear();
  }
  Settle();
  RunHost();
  FlushDeferred();
}

void Hub::SetPolicy(Policy policy, Time now) {
  now_ = now;
  CheckLease();
  policy_ = std::move(policy);
  for (auto& [route, peer] : peers_) {
    if (peer.is_host()) continue;
    if (absl::Status holds = policy_.Recheck(peer.login, peer.id.key, route); !holds.ok())
      peer.CutOff({Reason::kUnknownUser, std::move(holds)});
  }
  Settle();
  const auto check = [this](Seat seat, const Requester& asker, Right right, const Topic& topic) {
    absl::Status allowed = Permit(*seat.peer, asker, right, topic.name());
    return allowed.ok() ? std::nullopt : std::optional(Refusal{Reason::kNoRight, allowed});
  };
  for (auto& entry : topics_) {
    Topic& topic = entry.second;
    topic.gate().RefuseIf([&](const Subscription& subscription) {
      return check(subscription.seat, subscription.asker, subscription.right(), topic);
    });
    const auto check_claim = [&](const Claim& claim) {
      return check(claim.seat, claim.asker, Right::kPublish, topic);
    };
    if (topic.branch() != nullptr) topic.branch()->RefuseIf(check_claim);
    // The holder goes last, so that the topic passes to no claim that is about to end.
    std::deque<Claim> claims = topic.claims().waiting();
    if (topic.has_publisher()) claims.push_back(*topic.claims().holder());
    for (const Claim& claim : claims) {
      if (const auto refusal = check_claim(claim)) topic.Refuse(claim.seat, *refusal, now);
    }
    Stir(topic);
  }
  services_.Revoke(std::bind_front(&Hub::MayServe, this));
  MarkServed("");
  for (auto it = surveys_.begin(); it != surveys_.end();) {
    const FanOutRequest::Terms& terms = (it++)->second->terms();
    if (terms.kind != FanOutRequest::Kind::kServe) continue;
    if (const absl::Status allowed = MayServe(*terms.seat.peer, terms.asker, terms.prefix);
        !allowed.ok()) {
      terms.on_end(allowed);
    }
  }
  Settle();
}

}  // namespace mirrorbus::broker
