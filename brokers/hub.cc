#include "brokers/hub.h"

#include "absl/strings/str_cat.h"
#include "schemas/status_macros.h"

namespace mirrorbus::broker {
namespace {

using std::chrono::microseconds;

// Alarms that are far enough off are rounded up to this, so that many peers share a wake-up.
constexpr Duration kAlarmGrain = std::chrono::milliseconds(16);
constexpr Duration kSweepInterval = std::chrono::milliseconds(250);
// After a restart, standbys leave the holders of topics this long to come back.
constexpr Duration kHoldersFirst = std::chrono::seconds(2);
constexpr size_t kTopicsPerListing = 64;
constexpr uint64_t kLeastHeartbeatUs = 1000;
constexpr uint64_t kMostHeartbeatUs = uint64_t{3600} * 1000 * 1000;

}  // namespace

Hub::Hub(BrokerOptions options, wire::Outlet& outlet, Logger logger, uint64_t seed, Time now)
    : options_(std::move(options)),
      outlet_(outlet),
      logger_(std::move(logger)),
      started_(now),
      random_(seed) {}

void Hub::Log(const std::string& line) {
  if (logger_) logger_(line);
}

void Hub::Greet(std::string_view route, uint64_t session, fb::GreetingT greeting) {
  fb::EnvelopeT envelope;
  envelope.version = wire::kVersion;
  envelope.session = session;
  envelope.greeting = std::make_unique<fb::GreetingT>(std::move(greeting));
  outlet_.Send({route, wire::EnvelopeWriter().Write(envelope)});
}

void Hub::OnHello(const fb::Envelope& envelope, std::string_view route) {
  const fb::Greeting& hello = *envelope.greeting();
  if (envelope.version() != wire::kVersion) {
    const std::string error = absl::StrCat("the broker speaks protocol version ", wire::kVersion,
                                           ", and this client version ", envelope.version());
    return Greet(route, 0,
                 {.kind = fb::GreetingKind::Reset, .nonce = hello.nonce(), .error = error});
  }
  const Duration heartbeat = std::min<Duration>(
      microseconds(std::clamp(hello.heartbeat_us(), kLeastHeartbeatUs, kMostHeartbeatUs)),
      options_.client_timeout / sync::kBeatsPerTimeout);
  if (const auto old = peers_.find(route);
      old != peers_.end() && old->second.nonce != hello.nonce())
    Drop(old->second);
  Peer& peer = peers_
                   .try_emplace(std::string(route), std::string(route), hello.nonce(), random_(),
                                heartbeat, outlet_, busy_, now_)
                   .first->second;
  peer.Wake();
  Greet(
      route, peer.link.session(),
      {.kind = fb::GreetingKind::Welcome,
       .nonce = hello.nonce(),
       .heartbeat_us = static_cast<uint64_t>(std::chrono::ceil<microseconds>(heartbeat).count())});
}

void Hub::Receive(const wire::Message& message, Time now) {
  const fb::Envelope* envelope = wire::OpenEnvelope(message.envelope);
  if (envelope == nullptr) return;
  now_ = now;
  const auto peer = peers_.find(message.route);
  if (envelope->greeting() != nullptr) {
    OnHello(*envelope, message.route);
  } else if (peer == peers_.end() || peer->second.link.session() != envelope->session()) {
    Greet(message.route, envelope->session(), {.kind = fb::GreetingKind::Reset});
  } else {
    sender_ = &peer->second;
    sender_->link.Receive(*envelope, message, now, *this);
    // Subscribers first: the sender's ack can wait for them.
    sender_->replicas.Step(now);
    sender_->Wake();
  }
  Settle();
}

// Stepping one peer can wake others, and so can dropping it.
void Hub::Settle() {
  for (size_t i = 0; i < busy_.size(); ++i) {
    if (busy_[i] == nullptr) continue;
    Peer& peer = *std::exchange(busy_[i], nullptr);
    if (now_ >= peer.replicas.Deadline()) peer.replicas.Step(now_);
    peer.link.Flush(now_);
    peer.busy = false;
    if (peer.link.broken()) {
      Drop(peer);
    } else {
      SetAlarm(peer);
    }
  }
  busy_.clear();
}

// An alarm is only ever brought forward: one that rings early just sets the next.
void Hub::SetAlarm(Peer& peer) {
  const Duration patience = std::min<Duration>(options_.client_timeout, std::chrono::hours(24));
  Time due =
      std::min({peer.link.Deadline(), peer.replicas.Deadline(), peer.link.last_heard() + patience});
  due = std::max(due, now_ + std::chrono::milliseconds(1));
  if (due - now_ > 2 * kAlarmGrain) due += kAlarmGrain - due.time_since_epoch() % kAlarmGrain;
  if (due >= peer.alarm) return;
  alarms_.erase({std::exchange(peer.alarm, due), peer.link.session()});
  alarms_[{due, peer.link.session()}] = &peer;
}

void Hub::Drop(Peer& peer) {
  while (!peer.topics.empty()) Close(peer, peer.topics.rbegin()->first, /*deliberate=*/false);
  alarms_.erase({peer.alarm, peer.link.session()});
  Greet(peer.route, peer.link.session(), {.kind = fb::GreetingKind::Reset});
  std::erase(watchers_, &peer);
  if (peer.busy) std::replace(busy_.begin(), busy_.end(), &peer, static_cast<Peer*>(nullptr));
  peers_.erase(peers_.find(peer.route));
}

void Hub::OnTimer(Time now) {
  now_ = now;
  if (now >= next_timer_) ServeTopicTimers();
  while (!alarms_.empty() && alarms_.begin()->first.first <= now) {
    Peer& peer = *alarms_.extract(alarms_.begin()).mapped();
    peer.alarm = wire::kNever;
    peer.Wake();
    if (now - peer.link.last_heard() < options_.client_timeout) continue;
    Log("ended the session of a silent client");
    Drop(peer);
  }
  Settle();
}

void Hub::ServeTopicTimers() {
  const Time now = now_;
  next_timer_ = wire::kNever;
  for (const std::string& name : std::exchange(contested_, {})) {
    if (const auto topic = topics_.find(name); topic != topics_.end()) {
      topic->second.OnTimer(now);
      Review(topic->second);
    }
  }
  if (now >= next_sweep_) {
    next_sweep_ = now + kSweepInterval;
    for (auto it = topics_.begin(); it != topics_.end();) {
      Topic& topic = (it++)->second;
      if (topic.in_use() || now - topic.abandoned_since < options_.keep_abandoned) continue;
      Log(absl::StrCat("dropped topic \"", topic.name(), "\", which was abandoned"));
      topic.Clear();
      Review(topic);
    }
  }
  if (!topics_.empty()) next_timer_ = std::min(next_timer_, next_sweep_);
}

Hub::Stats Hub::stats() const {
  Stats stats;
  for (const auto& [name, topic] : topics_) {
    stats.history_bytes += topic.source().history().bytes();
    stats.divergences += topic.replica().stats().divergences;
  }
  for (const auto& [route, peer] : peers_) {
    stats.most_unread_bytes = std::max<size_t>(stats.most_unread_bytes, peer.link.unread_bytes());
  }
  return stats;
}

Topic* Hub::Join(uint32_t channel, std::string_view name) {
  Close(*sender_, channel);
  if (const absl::Status valid = wire::CheckTopicName(name); !valid.ok()) {
    sender_->End(channel, valid);
    return nullptr;
  }
  Topic::Observer& observer = *this;
  Topic& topic = topics_
                     .try_emplace(std::string(name), std::string(name), options_.history_bytes,
                                  random_(), observer)
                     .first->second;
  return sender_->topics[channel] = &topic;
}

Audience* Hub::AudienceOf(uint32_t channel) const {
  const auto found = sender_->topics.find(channel);
  return found == sender_->topics.end() ? nullptr : &found->second->audience();
}

void Hub::Close(Peer& peer, uint32_t channel, bool deliberate) {
  peer.watches.erase(channel);
  if (const auto entry = peer.topics.extract(channel)) {
    entry.mapped()->Leave({&peer, channel}, deliberate, now_);
    Review(*entry.mapped());
  }
}

// After anything that may have changed who uses a topic.
void Hub::Review(Topic& topic) {
  if (const Time deadline = topic.Deadline(now_); deadline != wire::kNever) {
    contested_.insert(topic.name());
    next_timer_ = std::min(next_timer_, deadline);
  }
  if (topic.in_use()) return;
  topic.abandoned_since = now_;
  next_timer_ = std::min(next_timer_, next_sweep_);
  if (!topic.listed()) topics_.erase(topics_.find(topic.name()));
}

void Hub::OnNote(const fb::Note& note) {
  if (const fb::Subscribe* subscribe = note.body_as_Subscribe()) {
    if (Topic* topic = Join(subscribe->channel(), wire::Text(subscribe->topic()))) {
      topic->Subscribe({sender_, subscribe->channel()}, *subscribe);
      Review(*topic);
    }
  } else if (const fb::View* view = note.body_as_View()) {
    if (Audience* audience = AudienceOf(view->channel())) {
      Topic& topic = *sender_->topics[view->channel()];
      audience->SetView({sender_, view->channel()}, *view);
      Review(topic);
    }
  } else if (const fb::Inputs* inputs = note.body_as_Inputs()) {
    if (Audience* audience = AudienceOf(inputs->channel())) {
      audience->Forward({sender_, inputs->channel()}, *inputs);
    }
  } else if (const fb::Publish* publish = note.body_as_Publish()) {
    if (Topic* topic = Join(publish->channel(), wire::Text(publish->topic()))) {
      const bool waited = publish->waited() && publish->if_taken() == fb::IfTaken::Standby;
      topic->Publish({.seat = {sender_, publish->channel()},
                      .epoch = publish->epoch(),
                      .if_taken = publish->if_taken(),
                      .displaced = publish->displaced(),
                      .not_before = waited ? started_ + kHoldersFirst : Time(),
                      .authority = publish->authority()},
                     now_);
      Review(*topic);
    }
  } else if (const fb::Watch* watch = note.body_as_Watch()) {
    StartWatch(*watch);
  } else if (const fb::Remove* remove = note.body_as_Remove()) {
    Close(*sender_, remove->channel());
    sender_->End(remove->channel(), RemoveTopic(wire::Text(remove->topic())));
  } else if (const fb::Close* close = note.body_as_Close()) {
    Close(*sender_, close->channel());
  }
}

absl::Status Hub::RemoveTopic(std::string_view name) {
  MB_RETURN_IF_ERROR(wire::CheckTopicName(name));
  const auto topic = topics_.find(name);
  if (topic == topics_.end() || !topic->second.listed()) {
    return absl::NotFoundError(absl::StrCat("there is no topic \"", Absl(name), "\""));
  }
  if (topic->second.has_publisher()) {
    return absl::FailedPreconditionError(
        absl::StrCat("topic \"", Absl(name), "\" has a publisher: stop that first"));
  }
  Log(absl::StrCat("removed topic \"", Absl(name), "\""));
  topic->second.Clear();
  Review(topic->second);
  return absl::OkStatus();
}

void Hub::StartWatch(const fb::Watch& watch) {
  const std::string_view prefix = wire::Text(watch.prefix());
  if (std::find(watchers_.begin(), watchers_.end(), sender_) == watchers_.end())
    watchers_.push_back(sender_);
  sender_->watches[watch.channel()] = prefix;
  fb::ListingT listing;
  listing.channel = watch.channel();
  for (auto it = topics_.lower_bound(prefix); it != topics_.end() && it->first.starts_with(prefix);
       ++it) {
    if (it->second.listed()) listing.topics.push_back(it->second.Entry());
    if (listing.topics.size() < kTopicsPerListing) continue;
    sender_->Post(listing);
    listing.topics.clear();
  }
  listing.complete = true;
  sender_->Post(std::move(listing));
}

void Hub::OnListingChanged(const Topic& topic) {
  for (Peer* peer : watchers_) {
    for (const auto& [channel, prefix] : peer->watches) {
      if (!topic.name().starts_with(prefix)) continue;
      fb::ListingT listing;
      listing.channel = channel;
      listing.topics.push_back(topic.Entry());
      peer->Post(std::move(listing));
    }
  }
}

}  // namespace mirrorbus::broker
