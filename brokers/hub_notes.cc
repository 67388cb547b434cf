// What clients ask of a hub, and whether they may.
#include "absl/strings/str_cat.h"
#include "brokers/hub.h"

namespace mirrorbus::broker {
namespace {

// After a restart, standbys leave the holders of topics this long to come back.
constexpr Duration kHoldersFirst = std::chrono::seconds(2);
constexpr size_t kMostCredentialBytes = size_t{64} << 20;  // Of one topic.

}  // namespace

void Hub::OnNote(const fb::Note& note) {
  if (!sender_->cut_off.ok() || sender_->link.broken()) return;
  if (const fb::Inputs* inputs = note.body_as_Inputs()) {
    OnInputs(*inputs);
  } else if (const fb::View* view = note.body_as_View()) {
    OnView(*view);
  } else if (const fb::Subscribe* subscribe = note.body_as_Subscribe()) {
    OnSubscribe(*subscribe);
  } else if (const fb::Publish* publish = note.body_as_Publish()) {
    OnPublish(*publish);
  } else if (const fb::Verdict* verdict = note.body_as_Verdict()) {
    if (Topic* topic = TopicOf(verdict->channel())) {
      topic->gate().OnVerdict({sender_, verdict->channel()}, *verdict);
      Stir(*topic);
    }
  } else if (const fb::Serve* serve = note.body_as_Serve()) {
    OnServe(*serve);
  } else if (const fb::Watch* watch = note.body_as_Watch()) {
    StartWatch(*watch);
  } else if (const fb::Inspect* inspect = note.body_as_Inspect()) {
    Inspect(*inspect);
  } else if (const fb::Remove* remove = note.body_as_Remove()) {
    OnRemove(*remove);
  } else if (const fb::Close* close = note.body_as_Close()) {
    Close(*sender_, close->channel());
  }
}

// This and the next two end the channel if they fail.
bool Hub::Open(uint32_t channel) {
  Close(*sender_, channel);
  if (sender_->is_host() || sender_->channels() < options_.limits.channels) return true;
  sender_->Refuse(channel, OverLimit(Reason::kChannels, options_.limits.channels,
                                     "this connection has too much open"));
  return false;
}

bool Hub::Check(uint32_t channel, Right right, std::string_view topic) {
  Refusal refusal{Reason::kMalformed, wire::CheckTopicName(topic)};
  if (refusal.status.ok())
    refusal = {Reason::kNoRight, policy_.Check(sender_->id.user, right, topic)};
  if (!refusal.status.ok()) sender_->Refuse(channel, refusal);
  return refusal.status.ok();
}

Topic* Hub::Join(uint32_t channel, std::string_view name, Right right) {
  if (!Open(channel) || !Check(channel, right, name)) return nullptr;
  if (!Exists(name) && topics_.size() + unloaded_.size() >= options_.limits.topics) {
    sender_->Refuse(channel,
                    OverLimit(Reason::kTopics, options_.limits.topics,
                              absl::StrCat("there is no room for topic \"", Absl(name), "\"")));
    return nullptr;
  }
  Topic& topic = Load(name);
  Stir(topic);
  return sender_->topics[channel] = &topic;
}

Topic* Hub::TopicOf(uint32_t channel) const {
  const auto found = sender_->topics.find(channel);
  return found == sender_->topics.end() ? nullptr : found->second;
}

void Hub::Close(Peer& peer, uint32_t channel, bool deliberate) {
  peer.watches.erase(channel);
  services_.Remove({&peer, channel});
  if (const auto entry = peer.topics.extract(channel))
    entry.mapped()->Leave({&peer, channel}, deliberate, now_);
}

void Hub::OnSubscribe(const fb::Subscribe& note) {
  const std::string_view name = wire::Text(note.topic());
  Subscription subscription{.seat = {sender_, note.channel()}};
  Close(*sender_, note.channel());
  if (const auto refusal = ReadSubscribe(note, options_.limits, subscription))
    return sender_->Refuse(note.channel(), *refusal);
  if (note.everything()) {
    const auto topic = topics_.find(name);
    subscription.takeover = topic != topics_.end() && topic->second.HeldBy(*sender_);
  }
  // It holds up everyone's writes, so it is believed only of those who write.
  subscription.says_claimed &= policy_.Allows(sender_->id.user, Right::kWrite, name);
  const Right right = subscription.takeover ? Right::kPublish
                      : note.everything()   ? Right::kAdmin
                                            : Right::kSubscribe;
  Topic* topic = Join(note.channel(), name, right);
  if (topic == nullptr) return;
  const std::optional<Claim>& holder = topic->claims().holder();
  const bool swamped =
      (holder && holder->authority && holder->seat.peer->swamped()) || services_.Swamped(name) ||
      topic->gate().credential_bytes() + subscription.credential.size() > kMostCredentialBytes;
  if (!swamped || subscription.takeover) return topic->Subscribe(std::move(subscription));
  sender_->Refuse(note.channel(),
                  {Reason::kBacklog, absl::ResourceExhaustedError(absl::StrCat(
                                         "the authority of topic \"", Absl(name),
                                         "\" has more subscribers to hear of than it can take"))});
}

void Hub::OnView(const fb::View& note) {
  Topic* topic = TopicOf(note.channel());
  if (topic == nullptr) return;
  state::CellSet cells;
  if (const auto refusal = ReadView(note, options_.limits, cells))
    return topic->Refuse({sender_, note.channel()}, *refusal, now_);
  topic->gate().SetView({sender_, note.channel()}, std::move(cells));
}

void Hub::OnInputs(const fb::Inputs& note) {
  Topic* topic = TopicOf(note.channel());
  if (topic == nullptr) return;
  const Seat seat{sender_, note.channel()};
  // With no entries it only acks outcomes.
  if (note.entries() != nullptr && note.entries()->size() != 0) {
    if (absl::Status allowed = policy_.Check(sender_->id.user, Right::kWrite, topic->name());
        !allowed.ok()) {
      return topic->Refuse(seat, {Reason::kNoRight, std::move(allowed)}, now_);
    }
    if (topic->stored() != nullptr)
      gathering_.OnWrite(sender_->last_batch, note.entries()->size(), now_);
  }
  topic->Forward(seat, note);
}

void Hub::OnPublish(const fb::Publish& note) {
  Topic* topic = Join(note.channel(), wire::Text(note.topic()), Right::kPublish);
  if (topic == nullptr) return;
  const bool waited = note.waited() && note.if_taken() == fb::IfTaken::Standby;
  topic->Publish({.seat = {sender_, note.channel()},
                  .epoch = note.epoch(),
                  .if_taken = note.if_taken(),
                  .displaced = note.displaced(),
                  .not_before = waited ? started_ + kHoldersFirst : Time(),
                  .authority = note.authority(),
                  .claims_topic = note.authority() || note.claimed(),
                  .durable = note.durable(),
                  .maps = note.maps(),
                  .overwrite = note.overwrite(),
                  .admits = note.admits()},
                 now_);
}

void Hub::OnRemove(const fb::Remove& note) {
  const uint32_t channel = note.channel();
  const std::string_view name = wire::Text(note.topic());
  if (Exists(name)) {
    if (Topic* topic = Join(channel, name, Right::kAdmin)) topic->Remove({sender_, channel}, now_);
    return;
  }
  if (!Open(channel) || !Check(channel, Right::kAdmin, name)) return;
  absl::Status outcome = absl::NotFoundError("");
  const std::string_view prefix = name.substr(0, name.size() - 1);
  if (name.ends_with('*') && policy_.AllowsUnder(sender_->id.user, Right::kAdmin, prefix))
    outcome = services_.Release(prefix);
  if (outcome.ok()) MarkServed(prefix);
  if (absl::IsNotFound(outcome))
    outcome = absl::NotFoundError(absl::StrCat("there is no topic \"", Absl(name), "\""));
  sender_->End(channel, outcome);
}

absl::Status Hub::MayServe(const storage::Prefix& prefix) const {
  if (policy_.AllowsUnder(prefix.user, Right::kPublish, prefix.text)) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat("user \"", prefix.user,
                                                  "\" may not publish every topic under \"",
                                                  prefix.text, "\", and so may not serve it"));
}

void Hub::OnServe(const fb::Serve& note) {
  const uint32_t channel = note.channel();
  if (!Open(channel)) return;
  const std::string prefix(wire::Text(note.prefix()));
  if (absl::Status valid = prefix.empty() ? absl::OkStatus() : wire::CheckTopicName(prefix);
      !valid.ok()) {
    return sender_->Refuse(channel, {Reason::kMalformed, std::move(valid)});
  }
  if (absl::Status allowed = MayServe({prefix, sender_->id.user}); !allowed.ok())
    return sender_->Refuse(channel, {Reason::kNoRight, std::move(allowed)});
  std::vector<std::string> demanded;
  for (auto it = topics_.lower_bound(prefix); it != topics_.end() && it->first.starts_with(prefix);
       ++it) {
    if (it->second.marks.demanded) demanded.push_back(it->first);
  }
  if (absl::Status added = services_.Add({sender_, channel}, prefix, demanded); !added.ok())
    return sender_->Refuse(channel, {Reason::kChannels, std::move(added)});
  MarkServed(prefix);
}

}  // namespace mirrorbus::broker
