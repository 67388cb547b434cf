// A subscriber with no broker: follows broadcasts, and asks upstream for what it lacks.
#include <map>

#include "absl/strings/str_cat.h"
#include "lib/client/direct.h"
#include "lib/client/epoch_choice.h"
#include "lib/client/session.h"
#include "lib/sync/requests.h"

namespace mirrorbus::client {
namespace {

constexpr size_t kRequestsPerEnvelope = 64;
// The id of a request that only asks whether a publisher lives.
constexpr uint32_t kChallenge = UINT32_MAX;

class DirectSubscriber final : public Session {
 public:
  DirectSubscriber(transport::Network& network, const BusOptions& options, Time now)
      : Session(network, options), reply_id_(network.Random()), last_heard_(now) {
    network.Subscribe(kBeatPrefix, true);
    network.Subscribe(ReplyPrefix(reply_id_), true);
  }

  absl::Status Add(Subscription& subscription, const std::shared_ptr<void>& owner, Time) override {
    subscription.id = ++last_channel_;
    subscription.failure = failure_;
    const uint64_t hash = TopicHash(subscription.topic);
    by_hash_.emplace(
        hash,
        &entries_.try_emplace(subscription.id, Entry{&subscription, hash, EpochChoice(heartbeat())})
             .first->second);
    unheard_.push_back(subscription.id);
    replicas.Add(subscription.id, {owner, subscription.replica});
    network_.Subscribe(TopicPrefix(subscription.topic), true);
    wants_beat_ = true;
    return absl::OkStatus();
  }

  void Remove(const Channel& channel) override {
    const auto entry = entries_.find(channel.id);
    if (entry == entries_.end()) return;
    auto link = by_hash_.lower_bound(entry->second.hash);
    while (link->second != &entry->second) ++link;
    by_hash_.erase(link);
    entries_.erase(entry);
    replicas.Remove(channel.id);
    network_.Subscribe(TopicPrefix(channel.topic), false);
  }

  void Receive(const wire::Message& message, Time now) override {
    const fb::Envelope* envelope = wire::OpenEnvelope(message.envelope);
    if (envelope == nullptr || !failure_.ok()) return;
    if (envelope->version() != wire::kVersion) {
      return Fail(absl::FailedPreconditionError(
          absl::StrCat("the publisher speaks protocol version ", envelope->version(),
                       ", and this program version ", wire::kVersion)));
    }
    last_heard_ = now;
    const fb::Piece* piece = envelope->piece();
    if (piece == nullptr) return OnBeats(*envelope, now);
    const auto deliver = [&](Entry& entry) {
      if (sync::Replica* replica = Hear(entry, envelope->session(), piece->number() - 1, now)) {
        replica->OnPiece(
            {piece->number(), piece->request(), piece->offset(), piece->total(), message.piece},
            message.route.size() + message.envelope.size(), now);
      }
    };
    if (piece->request() == 0) {
      ForTopic(TopicHash(message.route.substr(0, message.route.size() - 1)), deliver);
      return;
    }
    const auto found = entries_.find(piece->channel());
    if (found == entries_.end()) return;
    Entry& entry = found->second;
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
    replicas.acks.clear();
    if (!failure_.ok()) return replicas.requests.clear();
    if (now >= last_heard_ + options_.timeout) {
      last_heard_ = now;
      network_.Reconnect();
    }
    if (now >= next_check_) {
      next_check_ = now + heartbeat();
      for (auto& [id, entry] : entries_) {
        if (entry.subscription->has_publisher &&
            now - entry.choice.last_heard() > options_.timeout - heartbeat())
          Lose(entry);
      }
    }
    for (const auto& [channel, request] : std::exchange(replicas.requests, {})) {
      upstream_.requests.push_back(sync::ToWire(request, channel));
      upstream_.requests.back()->topic = entries_.at(channel).subscription->topic;
      if (upstream_.requests.size() == kRequestsPerEnvelope) SendUpstream(now);
    }
    if (wants_beat_ || !upstream_.requests.empty() || !upstream_.refused.empty() ||
        now >= next_pulse_)
      SendUpstream(now);
  }

  Time Deadline() const override {
    if (!failure_.ok()) return wire::kNever;
    return wants_beat_ ? Time()
                       : std::min({next_check_, next_pulse_, last_heard_ + options_.timeout});
  }

 private:
  struct Entry {
    Subscription* subscription;
    uint64_t hash;
    EpochChoice choice;
    EpochChoice::Verdict verdict;  // It waits for the winner to answer.
    Time next_challenge;
  };

  template <class Visit>
  void ForTopic(uint64_t hash, Visit visit) {
    for (auto [it, end] = by_hash_.equal_range(hash); it != end; ++it) visit(*it->second);
  }

  // The entry's replica, if it follows this epoch.
  sync::Replica* Hear(Entry& entry, uint64_t epoch, uint64_t last_frame, Time now) {
    if (const auto verdict = entry.choice.Hear(epoch, now);
        verdict && now >= entry.next_challenge) {
      // What we are reading may be a dead publisher's backlog. Only a live one can answer.
      entry.verdict = *verdict;
      entry.next_challenge = now + heartbeat() / 2;
      replicas.requests.emplace_back(
          entry.subscription->id,
          sync::Request{.id = kChallenge, .epoch = verdict->winner, .base = UINT64_MAX});
    }
    if (epoch != entry.choice.epoch()) return nullptr;
    entry.subscription->has_publisher = true;
    sync::Replica* replica = replicas.Wake(entry.subscription->id);
    replica->Follow(epoch, last_frame, now);
    return replica;
  }

  void OnBeats(const fb::Envelope& envelope, Time now) {
    wire::ForEach(envelope.beats(), [&](const fb::Beat& beat) {
      ForTopic(beat.channel(), [&](Entry& entry) {
        if (sync::Replica* replica = Hear(entry, beat.epoch(), beat.last_frame(), now)) {
          replica->OnBeat({beat.epoch(), beat.commit(), beat.digest()}, beat.last_frame(), false);
        }
      });
    });
    // Someone is there, and has not mentioned these.
    for (const uint32_t id : std::exchange(unheard_, {})) {
      const auto entry = entries_.find(id);
      if (entry != entries_.end() && entry->second.choice.epoch() == 0)
        replicas.Wake(id)->Follow(0, 0, now);
    }
  }

  void Lose(Entry& entry) {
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
    network_.Send({.envelope = writer_.Write(upstream_)});
    upstream_ = {};
    next_pulse_ = now + 2 * heartbeat();
  }

  const uint64_t reply_id_;
  std::map<uint32_t, Entry> entries_;
  std::multimap<uint64_t, Entry*> by_hash_;
  std::vector<uint32_t> unheard_;
  fb::EnvelopeT upstream_;
  wire::EnvelopeWriter writer_;
  absl::Status failure_;
  bool wants_beat_ = false;
  Time last_heard_;
  Time next_check_;
  Time next_pulse_;
};

}  // namespace

std::unique_ptr<Session> MakeDirectSubscriber(transport::Network& network,
                                              const BusOptions& options, Time now) {
  return std::make_unique<DirectSubscriber>(network, options, now);
}

}  // namespace mirrorbus::client
