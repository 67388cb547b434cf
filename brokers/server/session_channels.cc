#include "brokers/server/session_channels.h"

#include <functional>
#include <string>

#include "absl/strings/str_cat.h"

namespace mirrorbus::broker {

absl::StatusOr<Requester> SessionChannels::ReadRelayed(const ClientSession& session,
                                                       std::string_view user,
                                                       std::string_view claims,
                                                       const flatbuffers::Vector<uint32_t>& via,
                                                       bool local, Time now) {
  constexpr size_t kMostRelaysInAChain = 32;
  if (via.size() > kMostRelaysInAChain) {
    return absl::FailedPreconditionError(
        absl::StrCat("a chain has at most ", kMostRelaysInAChain, " relays"));
  }
  Requester requester{session.login.principal, {via.begin(), via.end()}};
  if (!parts_.placement.topics_move() && !local && requester.HasPassed(parts_.context.id)) {
    loop_seen_ = now;
    return RelayLoop();
  }
  if (user.empty()) return requester;
  MB_ASSIGN_OR_RETURN(Principal client, parts_.context.policy.Relayed(user, claims));
  return Requester{std::move(client), std::move(requester.via)};
}

// A relayed request needs the client's right, and the relay's right to relay the topic.
std::optional<Refusal> SessionChannels::Forbidden(const ClientSession& session,
                                                  const Requester& requester, Right right,
                                                  std::string_view topic) const {
  const Policy& policy = parts_.context.policy;
  absl::Status allowed;
  if (requester.relayed()) allowed = policy.Check(session.login.principal, Right::kRelay, topic);
  if (allowed.ok()) allowed = policy.Check(requester, right, topic);
  if (allowed.ok()) return std::nullopt;
  return Refusal{Reason::kNoRight, std::move(allowed)};
}

absl::Status SessionChannels::MayServe(const ClientSession& session, const Requester& requester,
                                       std::string_view prefix) const {
  const Policy& policy = parts_.context.policy;
  const bool may_relay =
      !requester.relayed() || policy.AllowsUnder(session.login.principal, Right::kRelay, prefix);
  if (may_relay && policy.AllowsUnder(requester, Right::kPublish, prefix)) return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrCat("user \"", may_relay ? requester.user : session.user(), "\" may not ",
                   may_relay ? "publish" : "relay", " every topic under \"", Absl(prefix),
                   "\", and so may not serve it"));
}

bool SessionChannels::HasRoom(ClientSession& session, uint32_t channel, bool takeover) const {
  const size_t limit = parts_.context.options.limits.channels;
  const size_t open = takeover ? session.takeovers.size() : session.channels();
  if (session.is_host() || session.relay || open < limit) return true;
  session.Refuse(channel, OverLimit(Reason::kChannels, limit, "this connection has too much open"));
  return false;
}

bool SessionChannels::CheckRight(ClientSession& session, uint32_t channel,
                                 const Requester& requester, Right right,
                                 std::string_view topic) const {
  const absl::Status valid = wire::CheckTopicName(topic);
  const std::optional<Refusal> refusal =
      valid.ok() ? Forbidden(session, requester, right, topic) : Refusal{Reason::kMalformed, valid};
  if (refusal) session.Refuse(channel, *refusal);
  session.relay |= !refusal && requester.relayed();
  return !refusal;
}

Topic* SessionChannels::Join(ClientSession& session, uint32_t channel, const Requester& requester,
                             Right right, std::string_view name, Time now, bool takeover) {
  if (!HasRoom(session, channel, takeover) || !CheckRight(session, channel, requester, right, name))
    return nullptr;
  const BrokerOptions& options = parts_.context.options;
  if (!parts_.topics.Knows(name) && parts_.topics.Count() >= options.limits.topics) {
    session.Refuse(channel,
                   OverLimit(Reason::kTopics, options.limits.topics,
                             absl::StrCat("there is no room for topic \"", Absl(name), "\"")));
    return nullptr;
  }
  Topic& topic = parts_.topics.Load(name, now);
  parts_.topics.MarkDirty(topic);
  if (right != Right::kSubscribe && right != Right::kRelay) {
    const bool may_recall = parts_.placement.topics_move() && topic.remote() != nullptr;
    topic.marks.lifecycle.AwaitClientUntil(may_recall ? now + ClientTimeout(options) : Time());
  }
  if (takeover) session.takeovers.insert(channel);
  return session.topics[channel] = &topic;
}

void SessionChannels::Close(ClientSession& session, uint32_t channel, CloseTerms terms) {
  const SessionChannel id{&session, channel};
  session.watches.erase(channel);
  session.recalled.erase(channel);
  session.takeovers.erase(channel);
  parts_.scans.Cancel(session, channel);
  parts_.fan_outs.Stop(id);
  if (const std::optional<std::string> prefix = parts_.prefixes.Remove(id))
    parts_.topics.RefreshServiceTerms(*prefix);
  if (const auto entry = session.topics.extract(channel))
    entry.mapped()->Leave(id, terms.deliberate, terms.keep);
  parts_.port.ApplyEffects();
}

void SessionChannels::OnSessionEnded(ClientSession& session) {
  parts_.scans.Cancel(session, std::nullopt);
  parts_.directory.OnSessionEnded(session);
}

void SessionChannels::RecheckRights() {
  for (auto& entry : parts_.topics.loaded()) {
    Topic& topic = entry.second;
    topic.subscriptions().RefuseIf([&](const Subscription& each) {
      return Forbidden(parts_.port.At(each.id), each.requester, each.right(), topic.name());
    });
    topic.part().RefusePublishersIf([&](const PublisherRequest& each) {
      return Forbidden(parts_.port.At(each.id), each.requester, Right::kPublish, topic.name());
    });
    parts_.topics.MarkDirty(topic);
  }
  parts_.port.ApplyEffects();
  parts_.prefixes.Revoke(std::bind_front(&SessionChannels::MayServe, this));
  parts_.topics.RefreshServiceTerms("");
  parts_.fan_outs.ForEach([this](const FanOutRequest& request) {
    const FanOutRequest::Terms& terms = request.terms();
    if (terms.kind != FanOutRequest::Kind::kServe) return;
    const absl::Status allowed = MayServe(*terms.id.session, terms.requester, terms.prefix);
    if (!allowed.ok()) parts_.fan_outs.End(terms.id, allowed);
  });
}

}  // namespace mirrorbus::broker
