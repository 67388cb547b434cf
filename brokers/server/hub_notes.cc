// What clients ask of a hub, and whether they may.
#include "absl/strings/str_cat.h"
#include "brokers/server/hub.h"

namespace mirrorbus::broker {
namespace {

constexpr size_t kMostCredentialBytes = size_t{64} << 20;  // Of one topic.
constexpr size_t kMostRelaysInAChain = 32;

}  // namespace

// It closes the note's channel, and ends it if it gives nothing.
template <class Request>
std::optional<Requester> Hub::AskerOf(const Request& note, bool local) {
  Close(*sender_, note.channel());
  Requester asker{sender_->login.principal};
  if (note.via() == nullptr || note.via()->size() == 0) return asker;
  const std::string_view user = wire::Text(note.user());
  absl::Status fault;
  if (!user.empty()) {
    absl::StatusOr<Principal> client = policy_.Relayed(user, wire::Text(note.claims()));
    fault = client.status();
    if (fault.ok()) asker = {*std::move(client)};
  }
  if (note.via()->size() > kMostRelaysInAChain) {
    fault = absl::FailedPreconditionError(
        absl::StrCat("a chain has at most ", kMostRelaysInAChain, " relays"));
  } else {
    asker.via.assign(note.via()->begin(), note.via()->end());
  }
  if (!cluster_ && !local && asker.HasPassed(id_)) {
    loop_seen_ = now_;
    fault = RelayLoop();
  }
  if (fault.ok()) return asker;
  sender_->Refuse(note.channel(), {Reason::kMalformed, std::move(fault)});
  return std::nullopt;
}

absl::Status Hub::Permit(const ClientSession& peer, const Requester& asker, Right right,
                         std::string_view topic) const {
  if (asker.relayed())
    MB_RETURN_IF_ERROR(policy_.Check(peer.login.principal, Right::kRelay, topic));
  return policy_.Check(asker, right, topic);
}

void Hub::OnNote(const fb::Note& note) {
  if (!sender_->cut_off.ok() || sender_->reset || sender_->link.broken()) return;
  // Notes are charged here, since that leaves out repeats and fragments.
  const fb::Publish* publish = note.body_as_Publish();
  const bool asked_for = publish != nullptr && sender_->recalled.contains(publish->channel());
  if (!asked_for && !CheckRate(*sender_, sender_->requests.Spend(RequestBudget::KindOf(note))))
    return;
  if (const fb::Inputs* inputs = note.body_as_Inputs()) {
    OnInputs(*inputs);
  } else if (const fb::View* view = note.body_as_View()) {
    OnView(*view);
  } else if (const fb::Pace* pace = note.body_as_Pace()) {
    if (Topic* topic = TopicOf(pace->channel())) {
      topic->gate().SetMinInterval({sender_, pace->channel()},
                                   ReadInterval(pace->min_interval_us()));
    }
  } else if (const fb::ClientLinks* links = note.body_as_ClientLinks()) {
    if (Topic* topic = TopicOf(links->channel()))
      topic->OnClientLinks({sender_, links->channel()}, *links);
  } else if (const fb::Subscribe* subscribe = note.body_as_Subscribe()) {
    OnSubscribe(*subscribe);
  } else if (publish != nullptr) {
    OnPublish(*publish);
  } else if (const fb::Verdict* verdict = note.body_as_Verdict()) {
    OnVerdict(*verdict);
  } else if (const fb::Renew* renew = note.body_as_Renew()) {
    OnRenew(*renew);
  } else if (const fb::Serve* serve = note.body_as_Serve()) {
    OnServe(*serve);
  } else if (const fb::Watch* watch = note.body_as_Watch()) {
    if (const auto asker = AskerOf(*watch, watch->local())) StartWatch(*watch, *asker);
  } else if (const fb::Inspect* inspect = note.body_as_Inspect()) {
    Inspect(*inspect);
  } else if (const fb::Remove* remove = note.body_as_Remove()) {
    OnRemove(*remove);
  } else if (const fb::Close* close = note.body_as_Close()) {
    const Duration keep = std::chrono::milliseconds(close->keep_ms());
    Close(*sender_, close->channel(), /*deliberate=*/!close->lost(),
          std::min(keep, ClientTimeout(options_)));
  }
}

// This and the next two end the channel if they fail.
bool Hub::Open(uint32_t channel, bool takeover) {
  Close(*sender_, channel);
  const size_t open = takeover ? sender_->takeovers.size() : sender_->channels();
  if (sender_->is_host() || sender_->relay || open < options_.limits.channels) return true;
  sender_->Refuse(channel, OverLimit(Reason::kChannels, options_.limits.channels,
                                     "this connection has too much open"));
  return false;
}

bool Hub::Check(uint32_t channel, const Requester& asker, Right right, std::string_view topic) {
  Refusal refusal{Reason::kMalformed, wire::CheckTopicName(topic)};
  if (refusal.status.ok()) refusal = {Reason::kNoRight, Permit(*sender_, asker, right, topic)};
  sender_->relay |= refusal.status.ok() && asker.relayed();
  if (!refusal.status.ok()) sender_->Refuse(channel, refusal);
  return refusal.status.ok();
}

Topic* Hub::Join(uint32_t channel, const Requester& asker, std::string_view name, Right right,
                 bool takeover) {
  if (!Open(channel, takeover) || !Check(channel, asker, right, name)) return nullptr;
  if (!Exists(name) && CountTopics() >= options_.limits.topics) {
    sender_->Refuse(channel,
                    OverLimit(Reason::kTopics, options_.limits.topics,
                              absl::StrCat("there is no room for topic \"", Absl(name), "\"")));
    return nullptr;
  }
  Topic& topic = Load(name);
  Stir(topic);
  if (right != Right::kSubscribe && right != Right::kRelay) {
    const bool may_recall = cluster_ && topic.branch() != nullptr;
    topic.marks.awaited_until = may_recall ? now_ + ClientTimeout(options_) : Time();
  }
  if (takeover) sender_->takeovers.insert(channel);
  return sender_->topics[channel] = &topic;
}

Topic* Hub::TopicOf(uint32_t channel) const {
  const auto found = sender_->topics.find(channel);
  return found == sender_->topics.end() ? nullptr : found->second;
}

void Hub::Close(ClientSession& peer, uint32_t channel, bool deliberate, Duration keep) {
  peer.watches.erase(channel);
  scans_.Cancel(peer, channel);
  peer.recalled.erase(channel);
  peer.takeovers.erase(channel);
  EndSurvey({&peer, channel});
  if (const std::optional<std::string> prefix = services_.Remove({&peer, channel}))
    MarkServed(*prefix);
  if (const auto entry = peer.topics.extract(channel))
    entry.mapped()->Leave({&peer, channel}, deliberate, now_, keep);
}

void Hub::OnSubscribe(const fb::Subscribe& note) {
  const std::string_view name = wire::Text(note.topic());
  std::optional<Requester> asker = AskerOf(note);
  if (!asker) return;
  Subscription subscription{.seat = {sender_, note.channel()}, .asker = *std::move(asker)};
  if (const auto refusal = ReadSubscribe(note, options_.limits, subscription))
    return sender_->Refuse(note.channel(), *refusal);
  if (note.everything() && !note.stream()) {
    // A takeover that crossed with the recall of its publisher has to follow that.
    if (std::ranges::any_of(sender_->recalled,
                            [name](const auto& each) { return each.second == name; }))
      return sender_->Post(fb::ReopenT{.channel = note.channel()});
    const auto topic = topics_.find(name);
    subscription.takeover =
        topic != topics_.end() && topic->second.HeldBy(*sender_, subscription.user());
  }
  // It holds up everyone's writes, so it is believed only of those who write.
  subscription.says_claimed &= policy_.Allows(subscription.asker, Right::kWrite, name);
  Topic* topic =
      Join(note.channel(), subscription.asker, name, subscription.right(), subscription.takeover);
  if (topic == nullptr) return;
  // A relay that reconnects offers all of its riders, and can keep them waiting at no cost here.
  if (subscription.rider() && !subscription.takeover && AuthorityIsSwamped(*topic)) {
    Close(*sender_, note.channel());
    return sender_->Post(fb::SeatedT{.channel = note.channel(), .later = true});
  }
  if (subscription.takeover || note.stream() ||
      !RefuseIfSwamped(*topic, note.channel(), subscription.credential_bytes())) {
    topic->Subscribe(std::move(subscription));
  }
}

bool Hub::AuthorityIsSwamped(const Topic& topic) const {
  const std::optional<Claim>& holder = topic.claims().holder();
  return (holder && holder->authority && holder->seat.peer->swamped()) ||
         services_.Swamped(topic.name());
}

bool Hub::RefuseIfSwamped(Topic& topic, uint32_t channel, size_t added_bytes) {
  if (!AuthorityIsSwamped(topic) &&
      topic.gate().credential_bytes() + added_bytes <= kMostCredentialBytes) {
    return false;
  }
  topic.Refuse({sender_, channel},
               {Reason::kBacklog, absl::ResourceExhaustedError(absl::StrCat(
                                      "the authority of topic \"", topic.name(),
                                      "\" has more subscribers to hear of than it can take"))},
               now_);
  return true;
}

void Hub::OnRenew(const fb::Renew& note) {
  if (note.channel() == 0) return RenewToken(wire::Text(note.token()));
  const Seat seat{sender_, note.channel()};
  Topic* topic = TopicOf(seat.channel);
  if (topic == nullptr || topic->gate().Find(seat) == nullptr) return;
  std::vector<uint8_t> credential;
  if (const auto refusal = ReadCredential(note.credential(), credential))
    return topic->Refuse(seat, *refusal, now_);
  if (!RefuseIfSwamped(*topic, seat.channel, credential.size()))
    topic->gate().SetCredential(seat, std::move(credential));
}

void Hub::OnVerdict(const fb::Verdict& note) {
  const Seat seat{sender_, note.channel()};
  if (Topic* topic = TopicOf(seat.channel)) return topic->OnVerdict(seat, note);
  if (const auto survey = surveys_.find(seat.key()); survey != surveys_.end())
    return survey->second->OnVerdict(note);
  if (const auto served = topics_.find(wire::Text(note.topic())); served != topics_.end()) {
    served->second.gate().OnServiceVerdict(seat, note);
    Stir(served->second);
  }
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
  if (const size_t count = wire::CountEntries(note); count != 0) {
    const Subscription* rider = sender_->relay ? topic->gate().Find(seat) : nullptr;
    const Principal& who =
        rider != nullptr ? static_cast<const Principal&>(rider->asker) : sender_->login.principal;
    if (absl::Status allowed = policy_.Check(who, Right::kWrite, topic->name()); !allowed.ok()) {
      // Only the authority knows which of these it has taken already, so it rejects the others.
      fb::InputsT refused = wire::CopyOf(note);
      refused.refusal = std::string(allowed.message());
      sender_->roster.on_refusal({Reason::kNoRight, std::move(allowed)}, who.user);
      flatbuffers::FlatBufferBuilder builder;
      builder.Finish(fb::Inputs::Pack(builder, &refused));
      return topic->Forward(seat, *flatbuffers::GetRoot<fb::Inputs>(builder.GetBufferPointer()));
    }
    if (topic->stored() != nullptr) gathering_.OnWrite(sender_->last_batch, count, now_);
  }
  topic->Forward(seat, note);
}

void Hub::OnPublish(const fb::Publish& note) {
  const std::optional<Requester> asker = AskerOf(note);
  if (!asker) return;
  Topic* topic = Join(note.channel(), *asker, wire::Text(note.topic()), Right::kPublish);
  if (topic == nullptr) return;
  topic->Publish({.seat = {sender_, note.channel()},
                  .epoch = note.epoch(),
                  .if_taken = note.if_taken(),
                  .displaced = note.displaced(),
                  .authority = note.authority(),
                  .claims_topic = note.authority() || note.claimed(),
                  .durable = note.durable(),
                  .maps = note.maps(),
                  .overwrite = note.overwrite(),
                  .admits = note.admits(),
                  .waited = note.waited(),
                  .held = note.held(),
                  .delayed = note.delayed(),
                  .asker = *asker},
                 now_);
}

void Hub::OnRemove(const fb::Remove& note) {
  const uint32_t channel = note.channel();
  const std::string_view name = wire::Text(note.topic());
  const std::optional<Requester> asker = AskerOf(note, note.local());
  if (!asker) return;
  const auto loaded = topics_.find(name);
  const bool here = cluster_ ? loaded != topics_.end() && loaded->second.exists() : Exists(name);
  // Every broker of a cluster knows the prefixes, but only a topic's home knows the topic.
  const bool of_topic =
      here || upstream_ != nullptr ||
      (Surveys(note.local()) && (!name.ends_with('*') || catalog_.contains(name)));
  if (of_topic) {
    if (Topic* topic = Join(channel, *asker, name, Right::kAdmin))
      topic->Remove({sender_, channel}, *asker, now_);
    return;
  }
  if (!Open(channel) || !Check(channel, *asker, Right::kAdmin, name)) return;
  if (Surveys(note.local()))
    return StartSurvey(FanOutRequest::Kind::kRemove, channel, name, *asker);
  absl::Status outcome = absl::NotFoundError("");
  const std::string_view prefix = name.substr(0, name.size() - 1);
  if (name.ends_with('*') && policy_.AllowsUnder(*asker, Right::kAdmin, prefix))
    outcome = services_.Release(prefix);
  if (outcome.ok()) MarkServed(prefix);
  if (absl::IsNotFound(outcome))
    outcome = absl::NotFoundError(absl::StrCat("there is no topic \"", Absl(name), "\""));
  sender_->End(channel, outcome);
}

absl::Status Hub::MayServe(const ClientSession& peer, const Requester& asker,
                           std::string_view prefix) const {
  const bool carried =
      !asker.relayed() || policy_.AllowsUnder(peer.login.principal, Right::kRelay, prefix);
  if (carried && policy_.AllowsUnder(asker, Right::kPublish, prefix)) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat(
      "user \"", carried ? asker.user : peer.user(), "\" may not ", carried ? "publish" : "relay",
      " every topic under \"", Absl(prefix), "\", and so may not serve it"));
}

void Hub::OnServe(const fb::Serve& note) {
  const uint32_t channel = note.channel();
  const std::optional<Requester> asker = AskerOf(note, note.local());
  if (!asker || !Open(channel)) return;
  const std::string prefix(wire::Text(note.prefix()));
  if (absl::Status valid = prefix.empty() ? absl::OkStatus() : wire::CheckTopicName(prefix);
      !valid.ok()) {
    return sender_->Refuse(channel, {Reason::kMalformed, std::move(valid)});
  }
  if (absl::Status allowed = MayServe(*sender_, *asker, prefix); !allowed.ok())
    return sender_->Refuse(channel, {Reason::kNoRight, std::move(allowed)});
  if (Surveys(note.local()))
    return StartSurvey(FanOutRequest::Kind::kServe, channel, prefix, *asker, note.admits());
  const Seat seat{sender_, channel};
  if (absl::Status added = services_.Add(seat, *asker, prefix, note.admits()); !added.ok())
    return sender_->Refuse(channel, {Reason::kChannels, std::move(added)});
  MarkServed(prefix);
  std::vector<std::string> demanded;
  for (auto it = topics_.lower_bound(prefix); it != topics_.end() && it->first.starts_with(prefix);
       ++it) {
    if (it->second.marks.demanded && it->second.gate().demanded()) demanded.push_back(it->first);
  }
  PostDemand(seat, demanded);
}

}  // namespace mirrorbus::broker
