// A publisher with no broker: broadcasts each commit, and answers requests as they come.
#include <map>

#include "absl/strings/str_cat.h"
#include "lib/client/direct.h"
#include "lib/client/session.h"
#include "lib/sync/requests.h"

namespace mirrorbus::client {
namespace {

// Newcomers get a beat at once, but a crowd of them shares one.
constexpr Duration kLeastBeatInterval = std::chrono::milliseconds(1);
constexpr size_t kBeatsPerEnvelope = 2048;

class DirectPublisher final : public Session {
 public:
  using Session::Session;

  absl::Status Add(Publication& publication, Time) override {
    if (!topics_
             .try_emplace(publication.topic, Topic{&publication, TopicPrefix(publication.topic),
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
    if (found != topics_.end() && found->second.publication == &channel) topics_.erase(found);
  }

  void OnCommit(Publication& publication, Time) override {
    const uint64_t commit = publication.source.head().commit;
    SendFrame(topics_.find(publication.topic)->second.prefix, publication,
              sync::Cutter(publication.source.Push(commit - 1), commit, 0), 0);
  }

  void Receive(const wire::Message& message, Time now) override {
    const fb::Envelope* envelope = wire::OpenEnvelope(message.envelope);
    // A subscription shows that a new connection works; subscribers then keep showing it.
    reconnect_at_ = envelope != nullptr ? now + options_.timeout : wire::kNever;
    if (envelope == nullptr || envelope->greeting() != nullptr) {
      next_beat_ = std::min(next_beat_, last_beat_ + kLeastBeatInterval);
    }
    if (envelope == nullptr || envelope->version() != wire::kVersion) return;
    wire::ForEach(envelope->requests(), [&](const fb::Request& in) {
      const auto topic = topics_.find(wire::Text(in.topic()));
      const std::optional<sync::Request> request = sync::FromWire(in);
      if (topic == topics_.end() || !request) return;
      Publication& publication = *topic->second.publication;
      if (auto reply =
              publication.source.Answer(*request, envelope->session() + in.channel(), now)) {
        SendFrame(ReplyPrefix(envelope->session()), publication,
                  sync::Cutter(reply->frame, sync::ReplyNumber(reply->frame), request->id),
                  in.channel());
      }
    });
    wire::ForEach(envelope->refused(), [this](const fb::Beat& refused) { Refuse(refused); });
  }

  void OnDisconnected(Time) override {}

  void Fail(const absl::Status& cause) override {
    failure_ = cause;
    for (const auto& [name, topic] : topics_) topic.publication->failure = cause;
    news = true;
  }

  void Flush(Time now) override {
    if (!failure_.ok()) return;
    if (now >= reconnect_at_) {
      reconnect_at_ = now + options_.timeout;
      network_.Reconnect();
    }
    if (now < next_beat_) return;
    last_beat_ = now;
    next_beat_ = now + heartbeat();
    fb::EnvelopeT envelope;
    envelope.version = wire::kVersion;
    for (const auto& [name, topic] : topics_) {
      if (!topic.publication->source.ready()) continue;
      if (envelope.beats.size() == kBeatsPerEnvelope) {
        network_.Send({kBeatPrefix, writer_.Write(envelope)});
        envelope.beats.clear();
      }
      const state::Head& head = topic.publication->source.head();
      envelope.beats.emplace_back(topic.hash, head.epoch, head.commit, head.digest, head.commit);
    }
    network_.Send({kBeatPrefix, writer_.Write(envelope)});
  }

  Time Deadline() const override {
    return failure_.ok() ? std::min(next_beat_, reconnect_at_) : wire::kNever;
  }

 private:
  struct Topic {
    Publication* publication;
    std::string prefix;
    uint64_t hash;
  };

  void SendFrame(std::string_view prefix, const Publication& publication, sync::Cutter frame,
                 uint32_t channel) {
    while (!frame.done()) {
      sync::Piece piece = frame.Next();
      const fb::Piece header(piece.number, channel, piece.request, piece.offset, piece.total);
      network_.Send({prefix, writer_.WritePiece(wire::kVersion, publication.epoch, 0, header),
                     std::move(piece.bytes)});
    }
  }

  void Refuse(const fb::Beat& refused) {
    std::erase_if(topics_, [&](const auto& entry) {
      Publication& publication = *entry.second.publication;
      if (entry.second.hash != refused.channel() || publication.epoch != refused.epoch())
        return false;
      publication.failure = absl::AlreadyExistsError(
          absl::StrCat("topic \"", publication.topic,
                       "\" already has a publisher, which its subscribers follow"));
      return news = true;
    });
  }

  std::map<std::string, Topic, std::less<>> topics_;
  wire::EnvelopeWriter writer_;
  absl::Status failure_;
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
