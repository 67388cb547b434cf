// A publisher with no broker: broadcasts each commit, and answers subscribers on their links.
#include <map>

#include "absl/strings/str_cat.h"
#include "lib/session/direct/direct_sessions.h"
#include "lib/session/direct/prefixes.h"
#include "lib/session/direct/subscriber_links.h"

namespace mirrorbus::client {
namespace {

// Newcomers get a beat at once, but a crowd of them shares one.
constexpr Duration kLeastBeatInterval = std::chrono::milliseconds(1);
constexpr size_t kBeatsPerEnvelope = 2048;

class DirectPublisher final : public Session {
 public:
  DirectPublisher(transport::Network& network, const BusOptions& options)
      : Session(network, options),
        id_(network.Random() | 1),
        links_(id_, heartbeat(), network, replicas) {}

  absl::Status Add(PublisherChannel& publication, Time) override {
    if (!topics_
             .try_emplace(publication.topic,
                          BroadcastTopic{&publication, TopicPrefix(publication.topic),
                                         TopicHash(publication.topic)})
             .second) {
      return absl::AlreadyExistsError(
          absl::StrCat("topic \"", publication.topic, "\" already has a publisher"));
    }
    publication.id = ++last_channel_;
    publication.claim = PublisherState::kLive;
    publication.failure = failure_;
    return absl::OkStatus();
  }

  void Remove(const Channel& channel) override {
    const auto found = topics_.find(channel.topic);
    if (found == topics_.end() || found->second.publication != &channel) return;
    links_.Remove(found->second.publication->source);
    topics_.erase(found);
  }

  void OnCommit(PublisherChannel& publication, Time now) override {
    BroadcastTopic& topic = topics_.find(publication.topic)->second;
    // A beat tells subscribers whom to ask about the new epoch.
    if (!std::exchange(topic.committed, true)) next_beat_ = last_beat_ + kLeastBeatInterval;
    const uint64_t commit = publication.source.head().commit;
    SendFrame(topic.prefix, publication,
              {.number = commit, .bytes = publication.source.Push(commit - 1)}, 0, now);
    links_.OnCommit(publication.source);
  }

  void Receive(const wire::Message& message, Time now) override {
    const fb::Envelope* envelope = reader_.Open(message);
    // A message with no envelope is a ZeroMQ subscription, which shows that a new connection works.
    // Once envelopes arrive, they must keep arriving, or the connection is made again.
    reconnect_at_ = envelope != nullptr ? now + options_.timeout : wire::kNever;
    if (envelope == nullptr || envelope->greeting() != nullptr) {
      next_beat_ = std::min(next_beat_, last_beat_ + kLeastBeatInterval);
    }
    if (envelope == nullptr || envelope->version() != wire::kVersion) return;
    if (envelope->publisher() != 0 && envelope->publisher() != id_) return;
    const auto find = [this](std::string_view name) {
      const auto topic = topics_.find(name);
      return topic == topics_.end() ? nullptr : &topic->second.publication->source;
    };
    if (envelope->publisher() != 0 && links_.Receive(*envelope, message, find, now)) return;
    replicas.link_stats.bytes_received += message.envelope.size();
    wire::ForEach(envelope->requests(),
                  [&](const fb::Request& in) { AnswerUnpaced(in, envelope->session(), now); });
    wire::ForEach(envelope->refused(), [this](const fb::Beat& refused) { Refuse(refused); });
  }

  void OnDisconnected(Time) override {}

  void Fail(const absl::Status& cause) override {
    failure_ = cause;
    for (const auto& [name, topic] : topics_) {
      topic.publication->failure = cause;
      topic.publication->on_change();
    }
    has_events = true;
  }

  void Flush(Time now) override {
    if (!failure_.ok()) return;
    if (now >= reconnect_at_) {
      reconnect_at_ = now + options_.timeout;
      network_.ReportSilence(options_.timeout);
    }
    links_.Flush(now);
    if (now < next_beat_) return;
    last_beat_ = now;
    next_beat_ = now + heartbeat();
    fb::EnvelopeT envelope;  // It is never packed, so that it tells any subscriber our version.
    envelope.version = wire::kVersion;
    envelope.publisher = id_;
    envelope.time = sync::ToWire(now);
    for (const auto& [name, topic] : topics_) {
      if (!topic.publication->source.ready()) continue;
      if (envelope.beats.size() == kBeatsPerEnvelope) {
        Send({kBeatPrefix, writer_.Write(envelope)});
        envelope.beats.clear();
        envelope.freshness.clear();
      }
      const state::Head& head = topic.publication->source.head();
      envelope.beats.emplace_back(topic.hash, head.epoch, head.commit, head.digest, head.commit);
      envelope.freshness.push_back(sync::ToWire(topic.publication->source.store().freshness, now));
    }
    Send({kBeatPrefix, writer_.Write(envelope)});
  }

  Time Deadline() const override {
    return failure_.ok() ? std::min({next_beat_, reconnect_at_, links_.Deadline()}) : wire::kNever;
  }

 private:
  struct BroadcastTopic {
    PublisherChannel* publication;
    std::string prefix;
    uint64_t hash;
    bool committed = false;
  };

  void Send(const wire::Message& message) {
    replicas.link_stats.bytes_sent += message.envelope.size() + message.piece.size();
    network_.Send(message);
  }

  void SendFrame(std::string_view prefix, const PublisherChannel& publication, sync::Piece whole,
                 uint32_t channel, Time now) {
    whole.freshness = publication.source.store().freshness;
    for (sync::FrameCutter frame(std::move(whole)); !frame.done();) {
      sync::Piece piece = frame.Next(wire::kPieceBytes);
      wire::PieceEnvelope envelope = sync::EnvelopeOf(piece, channel, now);
      envelope.session = publication.epoch;
      Send({prefix, writer_.WritePiece(envelope, piece.bytes.size()), std::move(piece.bytes)});
    }
  }

  // Answers a request that came outside any link, with one frame and at once.
  void AnswerUnpaced(const fb::Request& in, uint64_t reply_id, Time now) {
    const auto topic = topics_.find(wire::Text(in.topic()));
    const std::optional<sync::Request> request = sync::FromWire(in);
    if (topic == topics_.end() || !request) return;
    PublisherChannel& publication = *topic->second.publication;
    if (auto reply = publication.source.Answer(*request, reply_id + in.channel(), now)) {
      SendFrame(ReplyPrefix(reply_id), publication,
                {.request = request->id, .bytes = std::move(reply->frame)}, in.channel(), now);
    }
  }

  void Refuse(const fb::Beat& refused) {
    std::erase_if(topics_, [&](const auto& entry) {
      PublisherChannel& publication = *entry.second.publication;
      if (entry.second.hash != refused.channel() || publication.epoch != refused.epoch())
        return false;
      publication.failure = absl::AlreadyExistsError(
          absl::StrCat("topic \"", publication.topic,
                       "\" already has a publisher, which its subscribers follow"));
      publication.on_change();
      links_.Remove(publication.source);
      return has_events = true;
    });
  }

  const uint64_t id_;
  std::map<std::string, BroadcastTopic, std::less<>> topics_;
  SubscriberLinks links_;
  wire::EnvelopeReader reader_;
  wire::EnvelopeWriter writer_;
  Time last_beat_;
  Time next_beat_;
  Time reconnect_at_ = wire::kNever;
};

}  // namespace

std::unique_ptr<Session> MakeDirectPublisher(transport::Network& network,
                                             const BusOptions& options) {
  return std::make_unique<DirectPublisher>(network, options);
}

}  // namespace mirrorbus::client
