#include "brokers/server/request_router.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "brokers/common/limit_checks.h"

namespace mirrorbus::broker {

// Gives the notes that a link finds in one message their session and their time.
class RequestRouter::NoteHandler final : public sync::Link::Handler {
 public:
  NoteHandler(RequestRouter& router, ClientSession& session, Time now)
      : router_(router), session_(session), now_(now) {}
  void OnNote(const fb::Note& note) override {
    router_.OnNote(session_, note, now_);
    router_.port.ApplyEffects();
  }

 private:
  RequestRouter& router_;
  ClientSession& session_;
  const Time now_;
};

void RequestRouter::Receive(const wire::Message& message, Time now) {
  const fb::Envelope* envelope = reader.Open(message);
  if (envelope == nullptr) {
    return sessions.refusals().Record(
        {Reason::kMalformed, absl::InvalidArgumentError("a malformed message")}, "");
  }
  ClientSession* session = sessions.Find(message.route);
  // Routes are not authenticated: anyone can take one whose connection has closed.
  if (session != nullptr && session->id.key != message.key)
    sessions.Drop(*std::exchange(session, nullptr), now);
  if (envelope->greeting() != nullptr) return admission.OnHello(*envelope, message, now);
  if (session == nullptr || !wire::NamesSession(envelope->session(), session->link.session()))
    return sessions.Greet(message.route, envelope->session(), {.kind = fb::GreetingKind::Reset});

  session->heard = context.clock.At(now);
  session->CutOffIfExpired(now);
  if (session->cut_off.ok() && WithinLimits(*session, *envelope, message, now)) {
    NoteHandler handler(*this, *session, now);
    session->link.Receive(*envelope, message, now, handler);
  }
  if (const size_t bytes = session->link.oversized_note(); bytes != 0) {
    session->CutOff(OverLimit(Reason::kMessageBytes, limits().message_bytes,
                              absl::StrCat("a message has at least ", bytes, " bytes")));
  }
  // Stepping wakes the subscribers before this session, since its ack can wait for them.
  session->replicas.Step(now);
  port.ApplyEffects();
  session->Wake();
}

bool RequestRouter::WithinLimits(ClientSession& session, const fb::Envelope& envelope,
                                 const wire::Message& message, Time now) {
  if (session.is_host()) return true;
  const auto too_large = [this](size_t bytes) {
    return OverLimit(Reason::kMessageBytes, limits().message_bytes,
                     absl::StrCat("a message has ", bytes, " bytes"));
  };
  const size_t open = session.channels();
  // A relay has held each of its own clients to the limits, and adds to what they sent.
  session.link.LimitNotes(session.relay ? SIZE_MAX : MostNoteBytes(limits()));
  if (!session.relay && message.envelope.size() > MostEnvelopeBytes(limits(), open)) {
    session.CutOff(too_large(message.envelope.size()));
    return false;
  }
  session.requests.OnMessage(open, now);
  if (const fb::Piece* piece = envelope.piece()) {
    // Whether a single commit is too large shows once its frame is whole.
    const size_t bytes = std::max<size_t>(message.piece.size(), piece->total());
    Topic* topic = bytes > MostFrameBytes(limits()) ? session.TopicOf(piece->channel()) : nullptr;
    // The piece then goes to no replica, but still counts as read.
    if (topic != nullptr) {
      topic->Refuse(SessionChannel{&session, piece->channel()}, too_large(bytes));
      port.ApplyEffects();
    }
    return true;
  }
  return envelope.requests() == nullptr ||
         session.CheckRate(
             session.requests.Spend(RequestBudget::Kind::kOnChannel, envelope.requests()->size()),
             limits());
}

void RequestRouter::OnNote(ClientSession& session, const fb::Note& note, Time now) {
  if (session.must_end()) return;
  // Notes are charged here, since that leaves out repeats and fragments. A publisher that the
  // broker itself has recalled is not charged for coming back.
  const fb::Publish* publish = note.body_as_Publish();
  const bool recalled = publish != nullptr && session.recalled.contains(publish->channel());
  if (!recalled &&
      !session.CheckRate(session.requests.Spend(RequestBudget::KindOf(note)), limits()))
    return;
  if (const fb::Inputs* inputs = note.body_as_Inputs()) {
    OnInputs(session, *inputs, now);
  } else if (const fb::View* view = note.body_as_View()) {
    OnView(session, *view);
  } else if (const fb::Pace* pace = note.body_as_Pace()) {
    if (Topic* topic = session.TopicOf(pace->channel())) {
      topic->subscriptions().SetMinInterval(SessionChannel{&session, pace->channel()},
                                            ReadInterval(pace->min_interval_us()));
    }
  } else if (const fb::ClientLinks* links = note.body_as_ClientLinks()) {
    if (Topic* topic = session.TopicOf(links->channel()))
      topic->subscribers().OnClientLinks(SessionChannel{&session, links->channel()}, *links);
  } else if (const fb::Subscribe* subscribe = note.body_as_Subscribe()) {
    OnSubscribe(session, *subscribe, now);
  } else if (publish != nullptr) {
    OnPublish(session, *publish, now);
  } else if (const fb::Verdict* verdict = note.body_as_Verdict()) {
    OnVerdict(session, *verdict);
  } else if (const fb::Renew* renew = note.body_as_Renew()) {
    OnRenew(session, *renew, now);
  } else if (const fb::Serve* serve = note.body_as_Serve()) {
    OnServe(session, *serve, now);
  } else if (const fb::Watch* watch = note.body_as_Watch()) {
    const auto requester = channels.RequesterOf(session, *watch, now, watch->local());
    if (requester && channels.HasRoom(session, watch->channel()))
      directory.StartWatch(session, *watch, *requester, now);
  } else if (const fb::Inspect* inspect = note.body_as_Inspect()) {
    channels.Close(session, inspect->channel(), {});
    if (channels.HasRoom(session, inspect->channel())) reporter.Start(session, *inspect, now);
  } else if (const fb::Remove* remove = note.body_as_Remove()) {
    OnRemove(session, *remove, now);
  } else if (const fb::Close* close = note.body_as_Close()) {
    const Duration keep = std::chrono::milliseconds(close->keep_ms());
    channels.Close(session, close->channel(),
                   {!close->lost(), std::min(keep, ClientTimeout(context.options))});
  }
}

void RequestRouter::OnSubscribe(ClientSession& session, const fb::Subscribe& note, Time now) {
  const SessionChannel id{&session, note.channel()};
  const std::string_view name = wire::Text(note.topic());
  std::optional<Requester> requester = channels.RequesterOf(session, note, now);
  if (!requester) return;
  Subscription subscription{.id = id, .requester = *std::move(requester)};
  if (const auto refusal = ReadSubscribe(note, limits(), subscription))
    return session.Refuse(id.channel, *refusal);
  if (note.everything() && !note.stream()) {
    // A takeover that crossed with the recall of its publisher has to come again after that.
    if (std::ranges::any_of(session.recalled,
                            [name](const auto& each) { return each.second == name; }))
      return session.Post(fb::ReopenT{.channel = id.channel});
    const Topic* topic = topics.Find(name);
    subscription.takeover =
        topic != nullptr && topic->part().HeldBy(session.link.session(), subscription.user());
  }
  // Saying that a topic is claimed holds up everyone's writes, so only a writer is believed.
  subscription.says_claimed &= context.policy.Allows(subscription.requester, Right::kWrite, name);
  Topic* topic = channels.Join(session, id.channel, subscription.requester, subscription.right(),
                               name, now, subscription.takeover);
  if (topic == nullptr) return;
  // A relay that reconnects offers all its subscribers, and can keep them waiting at no cost here.
  if (subscription.relayed() && !subscription.takeover && AuthorityIsSwamped(*topic)) {
    channels.Close(session, id.channel, {});
    return session.Post(fb::SeatedT{.channel = id.channel, .later = true});
  }
  if (subscription.takeover || note.stream() ||
      !RefuseIfSwamped(*topic, id, subscription.credential_bytes())) {
    topic->Subscribe(std::move(subscription));
  }
}

bool RequestRouter::AuthorityIsSwamped(const Topic& topic) const {
  const LocalTopic* local = topic.local();
  return (local != nullptr && local->has_publisher() && local->holder().note.authority &&
          IsSwamped(port.LinkOf(local->holder().id))) ||
         prefixes.Swamped(topic.name());
}

bool RequestRouter::RefuseIfSwamped(Topic& topic, ChannelId id, size_t added_bytes) {
  constexpr size_t kMostCredentialBytes = size_t{64} << 20;  // Of one topic.
  if (!AuthorityIsSwamped(topic) &&
      topic.subscriptions().credential_bytes() + added_bytes <= kMostCredentialBytes) {
    return false;
  }
  topic.Refuse(id, {Reason::kBacklog, absl::ResourceExhaustedError(absl::StrCat(
                                          "the authority of topic \"", topic.name(),
                                          "\" has more subscribers to hear of than it can take"))});
  return true;
}

// On channel 0 it renews the session's token, and on any other a subscriber's credential.
void RequestRouter::OnRenew(ClientSession& session, const fb::Renew& note, Time now) {
  if (note.channel() == 0) return admission.RenewToken(session, wire::Text(note.token()), now);
  const SessionChannel id{&session, note.channel()};
  Topic* topic = session.TopicOf(id.channel);
  if (topic == nullptr || topic->subscriptions().Find(id) == nullptr) return;
  std::vector<uint8_t> credential;
  if (const auto refusal = ReadCredential(note.credential(), credential))
    return topic->Refuse(id, *refusal);
  if (!RefuseIfSwamped(*topic, id, credential.size()))
    topic->subscriptions().SetCredential(id, std::move(credential));
}

// A verdict comes from a topic's publisher, or from an application that serves a prefix.
void RequestRouter::OnVerdict(ClientSession& session, const fb::Verdict& note) {
  const SessionChannel id{&session, note.channel()};
  if (Topic* topic = session.TopicOf(id.channel)) return topic->part().OnVerdict(id, note);
  if (FanOutRequest* request = fan_outs.Find(id)) return request->OnVerdict(note);
  if (Topic* served = topics.Find(wire::Text(note.topic()))) {
    served->subscriptions().OnServiceVerdict(id, note);
    topics.MarkDirty(*served);
  }
}

void RequestRouter::OnView(ClientSession& session, const fb::View& note) {
  const SessionChannel id{&session, note.channel()};
  Topic* topic = session.TopicOf(id.channel);
  if (topic == nullptr) return;
  state::TieredCells cells;
  if (const auto refusal = ReadView(note, limits(), cells)) return topic->Refuse(id, *refusal);
  topic->subscriptions().SetView(id, std::move(cells));
}

void RequestRouter::OnInputs(ClientSession& session, const fb::Inputs& note, Time now) {
  const SessionChannel id{&session, note.channel()};
  Topic* topic = session.TopicOf(id.channel);
  if (topic == nullptr) return;
  // A note with no entries only acks outcomes, which needs no right.
  if (const size_t count = wire::CountEntries(note); count != 0) {
    const Subscription* relayed = session.relay ? topic->subscriptions().Find(id) : nullptr;
    const Principal& writer = relayed != nullptr ? static_cast<const Principal&>(relayed->requester)
                                                 : session.login.principal;
    absl::Status allowed = context.policy.Check(writer, Right::kWrite, topic->name());
    if (!allowed.ok()) {
      // Only the authority knows which of these it has taken already, so it rejects the others.
      fb::InputsT refused = wire::CopyOf(note);
      refused.refusal = std::string(allowed.message());
      session.refusals.Record({Reason::kNoRight, std::move(allowed)}, writer.user);
      flatbuffers::FlatBufferBuilder builder;
      builder.Finish(fb::Inputs::Pack(builder, &refused));
      return topic->ForwardInputs(id,
                                  *flatbuffers::GetRoot<fb::Inputs>(builder.GetBufferPointer()));
    }
    if (topic->stored() != nullptr) group_commit.OnWrite(session.writer_history, count, now);
  }
  topic->ForwardInputs(id, note);
}

void RequestRouter::OnPublish(ClientSession& session, const fb::Publish& note, Time now) {
  const std::optional<Requester> requester = channels.RequesterOf(session, note, now);
  if (!requester) return;
  Topic* topic = channels.Join(session, note.channel(), *requester, Right::kPublish,
                               wire::Text(note.topic()), now);
  if (topic == nullptr) return;
  using From = PublisherRequest::From;
  const From from = !session.is_host()         ? From::kApplication
                    : session.id.route.empty() ? From::kSharedHost
                                               : From::kDedicatedHost;
  topic->Publish(
      PublisherRequest::Read(SessionChannel{&session, note.channel()}, note, *requester, from));
}

// The name is that of a topic or, if it ends in a star and no topic has it, of a served prefix.
void RequestRouter::OnRemove(ClientSession& session, const fb::Remove& note, Time now) {
  const SessionChannel id{&session, note.channel()};
  const std::string_view name = wire::Text(note.topic());
  const std::optional<Requester> requester = channels.RequesterOf(session, note, now, note.local());
  if (!requester) return;
  const Topic* loaded = topics.Find(name);
  if (placement.RemovesTopic({.name = name,
                              .local = note.local(),
                              .known = topics.Knows(name),
                              .exists_here = loaded != nullptr && loaded->exists(),
                              .stored_in_cluster = topics.cluster_records().contains(name)})) {
    if (Topic* topic = channels.Join(session, id.channel, *requester, Right::kAdmin, name, now))
      topic->part().Remove(id, *requester);
    return;
  }
  if (!channels.HasRoom(session, id.channel) ||
      !channels.CheckRight(session, id.channel, *requester, Right::kAdmin, name))
    return;
  if (placement.ScopeOf(note.local()) != Placement::Scope::kThisBroker)
    return fan_outs.Start({FanOutRequest::Kind::kRemove, id, std::string(name), *requester}, now);
  absl::Status outcome = absl::NotFoundError("");
  const std::string_view prefix = name.substr(0, name.size() - 1);
  if (name.ends_with('*') && context.policy.AllowsUnder(*requester, Right::kAdmin, prefix))
    outcome = prefixes.Release(prefix);
  if (outcome.ok()) topics.RefreshServiceTerms(prefix);
  if (absl::IsNotFound(outcome))
    outcome = absl::NotFoundError(absl::StrCat("there is no topic \"", Absl(name), "\""));
  session.End(id.channel, outcome);
}

void RequestRouter::OnServe(ClientSession& session, const fb::Serve& note, Time now) {
  const SessionChannel id{&session, note.channel()};
  const auto requester = channels.RequesterOf(session, note, now, note.local());
  if (!requester || !channels.HasRoom(session, id.channel)) return;
  const std::string prefix(wire::Text(note.prefix()));
  if (absl::Status valid = prefix.empty() ? absl::OkStatus() : wire::CheckTopicName(prefix);
      !valid.ok())
    return session.Refuse(id.channel, {Reason::kMalformed, std::move(valid)});
  if (absl::Status allowed = channels.MayServe(session, *requester, prefix); !allowed.ok())
    return session.Refuse(id.channel, {Reason::kNoRight, std::move(allowed)});
  if (placement.ScopeOf(note.local()) != Placement::Scope::kThisBroker)
    return fan_outs.Start({FanOutRequest::Kind::kServe, id, prefix, *requester, note.admits()},
                          now);
  if (absl::Status added = prefixes.Add(id, *requester, prefix, note.admits()); !added.ok())
    return session.Refuse(id.channel, {Reason::kChannels, std::move(added)});
  topics.RefreshServiceTerms(prefix);
  port.ApplyEffects();
  PostDemand(id, topics.Demanded(prefix));
}

}  // namespace mirrorbus::broker
