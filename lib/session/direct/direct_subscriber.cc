// A subscriber with no broker: follows broadcasts, and asks each publisher for what it lacks.
#include <map>

#include "lib/session/direct/direct_sessions.h"
#include "lib/session/direct/epoch_choice.h"
#include "lib/session/direct/prefixes.h"
#include "lib/session/direct/publisher_links.h"

namespace mirrorbus::client {
namespace {

// The id of a request that only asks whether a publisher lives.
constexpr uint32_t kChallenge = UINT32_MAX;

class DirectSubscriber final : public Session {
 public:
  DirectSubscriber(transport::Network& network, const BusOptions& options, Time now)
      : Session(network, options),
        reply_id_(network.Random()),
        links_(reply_id_, heartbeat(), network, replicas),
        last_heard_(now) {
    network.Subscribe(kBeatPrefix, true);
    network.Subscribe(ReplyPrefix(reply_id_), true);
  }

  absl::Status Add(MirrorChannel& subscription, const std::shared_ptr<void>& owner, Time) override {
    subscription.id = ++last_channel_;
    subscription.failure = failure_;
    const uint64_t hash = TopicHash(subscription.topic);
    by_hash_.emplace(hash,
                     &entries_
                          .try_emplace(subscription.id,
                                       FollowedTopic{&subscription, hash, EpochChoice(heartbeat())})
                          .first->second);
    unheard_.push_back(subscription.id);
    replicas.Add(subscription.id, {owner, subscription.replica});
    if (broadcast_) network_.Subscribe(TopicPrefix(subscription.topic), true);
    wants_beat_ = true;
    return absl::OkStatus();
  }

  void Remove(const Channel& channel) override {
    const auto entry = entries_.find(channel.id);
    if (entry == entries_.end()) return;
    auto link = by_hash_.lower_bound(entry->second.hash);
    while (link->second != &entry->second) ++link;
    by_hash_.erase(link);
    replicas.Remove(channel.id);
    if (broadcast_) {
      network_.Subscribe(TopicPrefix(channel.topic), false);
    } else if (auto* publisher = PublisherOf(entry->second)) {
      // A request about no epoch gets no answer, and ends the pushes.
      publisher->requests.emplace_back(channel.id, sync::Request{.id = 1, .topic = channel.topic});
    }
    entries_.erase(entry);
  }

  void Receive(const wire::Message& message, Time now) override {
    const fb::Envelope* envelope = reader_.Open(message);
    if (envelope == nullptr || !failure_.ok()) return;
    if (envelope->version() != wire::kVersion)
      return Fail(wire::WrongVersion("subscriber", "publisher", envelope->version()));
    last_heard_ = now;
    if (envelope->sent() != 0) return OnLinkMessage(*envelope, message, now);
    replicas.link_stats.bytes_received += message.envelope.size() + message.piece.size();
    const fb::Piece* piece = envelope->piece();
    if (piece == nullptr) return OnBeats(*envelope, now);
    const auto deliver = [&](FollowedTopic& entry) { OnPiece(entry, *envelope, message, now); };
    if (piece->request() == 0) {
      if (broadcast_)
        ForTopic(TopicHash(message.route.substr(0, message.route.size() - 1)), deliver);
      return;
    }
    const auto found = entries_.find(piece->channel());
    if (found == entries_.end()) return;
    FollowedTopic& entry = found->second;
    if (piece->request() != kChallenge) {
      if (entry.subscription->replica->followed() == envelope->session()) deliver(entry);
    } else if (entry.verdict.winner == envelope->session()) {
      upstream_.refused.emplace_back(entry.hash, std::exchange(entry.verdict, {}).loser, 0, 0, 0);
    }
  }

  void OnDisconnected(Time) override {
    for (auto& [id, entry] : entries_) Lose(entry);
  }

  void Fail(const absl::Status& cause) override {
    failure_ = cause;
    for (auto& [id, entry] : entries_) {
      entry.subscription->failure = cause;
      Lose(entry);
    }
  }

  void Flush(Time now) override {
    ForwardToLinks();
    if (!failure_.ok()) return;
    if (now >= last_heard_ + options_.timeout) {
      last_heard_ = now;
      choice_.OnSilence(now);
      FollowChoice(now);
      network_.ReportSilence(options_.timeout);
    }
    if (now >= next_check_) {
      next_check_ = now + heartbeat();
      choice_.Review(links_.AnyNarrow(now - options_.timeout), now);
      for (auto& [id, entry] : entries_) {
        if (entry.subscription->has_publisher &&
            now - entry.choice.last_heard() > options_.timeout - heartbeat())
          Lose(entry);
      }
    }
    FollowChoice(now);
    // Only a new connection discards the backlog. That pays if it is longer than a round trip.
    if (std::exchange(backlogged_, false)) network_.Reconnect();
    links_.Flush(now);
    if (wants_beat_ || !upstream_.requests.empty() || !upstream_.refused.empty() ||
        now >= next_keepalive_)
      SendUpstream(now);
  }

  Time Deadline() const override {
    if (!failure_.ok()) return wire::kNever;
    if (wants_beat_) return Time();
    return std::min(
        {next_check_, next_keepalive_, last_heard_ + options_.timeout, links_.Deadline()});
  }

 private:
  struct FollowedTopic {
    MirrorChannel* subscription;
    uint64_t hash;
    EpochChoice choice;
    EpochChoice::Verdict verdict;  // Sent once the winner has answered a challenge.
    Time next_challenge;
    uint64_t publisher = 0;  // The publisher that a beat named for `publishers_epoch`.
    uint64_t publishers_epoch = 0;
    std::optional<sync::Request> request;  // Waits for a beat to name the publisher.
    Time last_on_link;
  };

  PublisherLinks::LinkToPublisher* PublisherOf(const FollowedTopic& entry) {
    return entry.publishers_epoch == entry.choice.epoch() ? links_.Find(entry.publisher) : nullptr;
  }

  void Ask(FollowedTopic& entry, sync::Request request) {
    request.topic = entry.subscription->topic;
    request.push = !broadcast_;
    if (auto* publisher = PublisherOf(entry)) {
      publisher->requests.emplace_back(entry.subscription->id, std::move(request));
    } else {
      entry.request = std::move(request);
      wants_beat_ = true;
    }
  }

  // Gives the replicas' requests and acks to the links of their publishers.
  void ForwardToLinks() {
    for (auto& [channel, request] : std::exchange(replicas.requests, {}))
      Ask(entries_.at(channel), std::move(request));
    for (auto it = replicas.acks.begin(); !broadcast_ && it != replicas.acks.end(); ++it) {
      if (auto* publisher = PublisherOf(entries_.at(it->first)))
        publisher->acks[it->first] = it->second;
    }
    replicas.acks.clear();
  }

  void FollowChoice(Time now) {
    if (std::exchange(broadcast_, choice_.broadcast()) == choice_.broadcast()) return;
    for (auto& [id, entry] : entries_) {
      network_.Subscribe(TopicPrefix(entry.subscription->topic), broadcast_);
      sync::Replica& replica = *replicas.Wake(id);
      if (!broadcast_) replica.LeaveBroadcast();
      replica.SwitchPath(now);
    }
  }

  void MeasureLateness(PublisherLinks::LinkToPublisher& publisher, int64_t sent_at, bool piece,
                       Time now) {
    publisher.last_heard = now;
    if (sent_at == 0) return;
    const Duration lateness = publisher.lateness.Of(sync::PeerTime(sent_at), now);
    const bool left = piece ? choice_.OnPiece(lateness, now) : choice_.OnBeat(lateness, now);
    backlogged_ |= left && lateness > publisher.link.window().clock().least_round_trip();
  }

  void OnLinkMessage(const fb::Envelope& envelope, const wire::Message& message, Time now) {
    PublisherLinks::LinkToPublisher* publisher = links_.Find(envelope.publisher());
    if (publisher == nullptr) return;
    publisher->last_heard = now;
    if (const fb::Piece* piece = envelope.piece()) {
      if (const auto entry = entries_.find(piece->channel()); entry != entries_.end())
        entry->second.last_on_link = now;
    }
    sync::Link::Handler ignored;
    publisher->link.Receive(envelope, message, now, ignored);
  }

  void OnPiece(FollowedTopic& entry, const fb::Envelope& envelope, const wire::Message& message,
               Time now) {
    sync::Replica* replica = Hear(entry, envelope.session(), envelope.piece()->number() - 1, now);
    if (replica == nullptr) return;
    state::Freshness freshness;
    if (auto* publisher = PublisherOf(entry)) {
      MeasureLateness(*publisher, wire::AsOf(envelope), /*piece=*/true, now);
      freshness =
          publisher->link.window().clock().FromWire(wire::AsOf(envelope), envelope.clock(), now);
    }
    replica->OnPiece(sync::PieceOf(envelope, message, freshness), message.envelope.size(), now);
  }

  template <class Visit>
  void ForTopic(uint64_t hash, Visit visit) {
    for (auto [it, end] = by_hash_.equal_range(hash); it != end; ++it) visit(*it->second);
  }

  // Notes that an epoch's publisher was heard. Returns the replica if it follows that epoch.
  sync::Replica* Hear(FollowedTopic& entry, uint64_t epoch, uint64_t last_frame, Time now) {
    if (const auto verdict = entry.choice.Hear(epoch, now);
        verdict && now >= entry.next_challenge) {
      // These messages may be a dead publisher's backlog, so the winner must first answer a
      // challenge.
      entry.verdict = *verdict;
      entry.next_challenge = now + heartbeat() / 2;
      upstream_.requests.push_back(sync::ToWire({.id = kChallenge,
                                                 .epoch = verdict->winner,
                                                 .base = UINT64_MAX,
                                                 .topic = entry.subscription->topic},
                                                entry.subscription->id));
    }
    if (epoch != entry.choice.epoch()) return nullptr;
    entry.subscription->has_publisher = true;
    sync::Replica* replica = replicas.Wake(entry.subscription->id);
    replica->Follow(epoch, broadcast_ ? last_frame : 0, now);
    return replica;
  }

  void OnBeat(FollowedTopic& entry, const fb::Envelope& envelope, uint32_t place, Time now) {
    const fb::Beat& beat = *envelope.beats()->Get(place);
    PublisherLinks::LinkToPublisher* publisher = links_.Find(envelope.publisher());
    if (publisher == nullptr) {
      publisher = links_.Add(envelope.publisher(), now);
      if (publisher == nullptr) return;
      choice_.OnNewPublisher();
      FollowChoice(now);
    }
    sync::Replica* replica = Hear(entry, beat.epoch(), beat.last_frame(), now);
    if (replica == nullptr) return;
    entry.publisher = envelope.publisher();
    entry.publishers_epoch = beat.epoch();
    if (entry.request) Ask(entry, *std::exchange(entry.request, std::nullopt));
    // A beat is ahead of paced frames, so it counts only once they have stopped coming.
    if (!broadcast_ && now - entry.last_on_link < options_.timeout) return;
    replica->OnBeat({beat.epoch(), beat.commit(), beat.digest()},
                    broadcast_ ? beat.last_frame() : 0, false,
                    sync::FreshnessOfBeat(envelope, place, publisher->link.window().clock(), now));
  }

  void OnBeats(const fb::Envelope& envelope, Time now) {
    if (envelope.publisher() == 0) return;
    for (uint32_t i = 0; envelope.beats() != nullptr && i < envelope.beats()->size(); ++i) {
      ForTopic(envelope.beats()->Get(i)->channel(),
               [&](FollowedTopic& entry) { OnBeat(entry, envelope, i, now); });
    }
    if (auto* publisher = links_.Find(envelope.publisher()))
      MeasureLateness(*publisher, envelope.time(), /*piece=*/false, now);
    // A publisher is there and has not mentioned these topics, so their mirrors become absent.
    for (const uint32_t id : std::exchange(unheard_, {})) {
      const auto entry = entries_.find(id);
      if (entry != entries_.end() && entry->second.choice.epoch() == 0)
        replicas.Wake(id)->Follow(0, 0, now);
    }
  }

  void Lose(FollowedTopic& entry) {
    if (entry.choice.epoch() == 0 && entry.subscription->replica->state() == MirrorState::kAbsent) {
      unheard_.push_back(entry.subscription->id);
    }
    entry.choice.Lose();
    entry.subscription->has_publisher = false;
    replicas.Wake(entry.subscription->id)->GoOffline();
  }

  // Even an empty envelope tells a publisher that connects to us that its connection works.
  void SendUpstream(Time now) {
    upstream_.version = wire::kVersion;
    upstream_.session = reply_id_;
    if (std::exchange(wants_beat_, false)) upstream_.greeting = std::make_unique<fb::GreetingT>();
    const std::span<const uint8_t> envelope = writer_.Write(upstream_);
    replicas.link_stats.bytes_sent += envelope.size();
    network_.Send({.envelope = envelope});
    upstream_ = {};
    next_keepalive_ = now + 2 * heartbeat();
  }

  const uint64_t reply_id_;
  PublisherLinks links_;
  BroadcastChoice choice_;
  bool broadcast_ = true;  // What the socket and the replicas were last told of `choice_`.
  bool backlogged_ = false;
  std::map<uint32_t, FollowedTopic> entries_;
  std::multimap<uint64_t, FollowedTopic*> by_hash_;
  std::vector<uint32_t> unheard_;
  fb::EnvelopeT upstream_;
  wire::EnvelopeReader reader_;
  wire::EnvelopeWriter writer_;
  bool wants_beat_ = false;
  Time last_heard_;
  Time next_check_;
  Time next_keepalive_;
};

}  // namespace

std::unique_ptr<Session> MakeDirectSubscriber(transport::Network& network,
                                              const BusOptions& options, Time now) {
  return std::make_unique<DirectSubscriber>(network, options, now);
}

}  // namespace mirrorbus::client
