// A client's session, as the broker holds it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "brokers/access/token_verifier.h"
#include "brokers/common/channel_id.h"
#include "brokers/common/host_route.h"
#include "brokers/common/limit_checks.h"
#include "brokers/common/refusals.h"
#include "brokers/common/requester.h"
#include "brokers/sessions/refusal_log.h"
#include "brokers/sessions/request_budget.h"
#include "brokers/storage/group_commit_timer.h"
#include "lib/sync/link/link.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::broker {

class Topic;
struct ClientSession;

inline constexpr size_t kTopicsPerListing = 64;

// The other end is so far behind with its notes that more subscribers could cost it its session.
inline bool IsSwamped(const sync::Link& link) {
  return link.notes_unread() >= sync::Link::kMaxNotes / 4 ||
         link.note_bytes_unread() >= sync::Link::kMaxNoteBytes / 4;
}

// The sessions that have something to do, by when they are to do it. SessionTable serves them.
struct SessionQueues {
  std::vector<ClientSession*> woken;      // Within this turn. Null for one that has ended.
  std::vector<ClientSession*> gathering;  // Once the messages that are waiting have been read.
  std::deque<ClientSession*> deferred;    // At a later turn, since this one has sent enough.
};

struct ClientSession {
  struct Identity {
    std::string route;  // See IsHostRoute.
    std::string key;
    uint64_t nonce = 0;
  };

  ClientSession(Identity identity, uint64_t session, Duration heartbeat, wire::MessageSink& outlet,
                SessionQueues& session_queues, RefusalLog& refusal_log, Time now)
      : id(std::move(identity)),
        link(session, heartbeat, outlet, id.route, replicas, now),
        queues(session_queues),
        refusals(refusal_log) {}

  const std::string& user() const { return login.principal.user; }
  bool is_host() const { return IsHostRoute(id.route); }
  // The session is dropped when it is next flushed, and takes no request until then.
  bool must_end() const { return link.broken() || !cut_off.ok() || reset; }
  Topic* TopicOf(uint32_t channel) const {
    const auto found = topics.find(channel);
    return found == topics.end() ? nullptr : found->second;
  }
  size_t channels() const {
    return topics.size() + watches.size() + serves.size() + recalled.size() - takeovers.size();
  }

  void Wake() {
    if (!ended && !std::exchange(woken, true)) queues.woken.push_back(this);
  }
  template <class T>
  void Post(T note) {
    link.Post(wire::Note(std::move(note)));
    Wake();
  }
  // For notes that are worth gathering into one envelope.
  void WakeSoon() {
    if (!ended && !std::exchange(gathering, true)) queues.gathering.push_back(this);
  }
  // Ends one channel. `paused` tells the client that another credential or token may reopen it.
  void End(uint32_t channel, const absl::Status& outcome, bool paused = false) {
    topics.erase(channel);
    takeovers.erase(channel);
    Post(fb::OutcomeT{.channel = channel,
                      .code = static_cast<int>(outcome.code()),
                      .message = std::string(outcome.message()),
                      .paused = paused});
  }
  void Refuse(uint32_t channel, const Refusal& refusal) {
    refusals.Record(refusal, user());
    End(channel, refusal.status,
        refusal.reason == Reason::kNotAdmitted || refusal.reason == Reason::kClientId ||
            (refusal.reason == Reason::kNoRight && login.key != nullptr));
  }
  // Ends the whole session, for good.
  void CutOff(const Refusal& refusal) {
    if (!cut_off.ok()) return;
    refusals.Record(refusal, user());
    cut_off = refusal.status;
    Wake();
  }
  // Cuts the session off unless its budget has `afforded` a request, or it has no limit.
  bool CheckRate(bool afforded, const Limits& limits) {
    if (afforded || relay || is_host()) return true;
    CutOff(OverLimit(Reason::kRequestsPerSecond, limits.requests_per_second,
                     "this connection makes too many requests a second"));
    return false;
  }

  void LogIn(Login proved, Time now) {
    login = std::move(proved);
    token_expires = login.life ? now + *login.life : wire::kNever;
  }
  // For a Welcome or a Renewed.
  uint64_t TokenLifeMicros(Time now) const {
    if (token_expires == wire::kNever) return 0;
    return std::max<int64_t>(1, (token_expires - now) / std::chrono::microseconds(1));
  }
  void CutOffIfExpired(Time now) {
    if (now >= token_expires) CutOff({Reason::kUnknownUser, TokenExpired()});
  }
  // Ends the session. Its client starts another.
  void Reset() {
    reset = true;
    Wake();
  }

  struct ListingWatch {
    std::string prefix;
    Requester requester;
    bool local = false;  // It is told of changes here directly, and not through a fan-out.
    std::set<std::string> admitted;      // The topics that it sees only because it is admitted.
    std::weak_ptr<fb::ListingT> unsent;  // While its first listing is under way.
  };

  const Identity id;
  uint32_t slot = 0;  // In the SessionPort.
  Login login;
  Time token_expires = wire::kNever;
  sync::ReplicaSet replicas;
  sync::Link link;
  SessionQueues& queues;
  RefusalLog& refusals;
  RequestBudget requests;

  // ---- Its open channels.
  std::map<uint32_t, Topic*> topics;  // Those that subscribe to, publish or remove a topic.
  std::map<uint32_t, ListingWatch> watches;
  std::set<uint32_t> serves;
  std::map<uint32_t, std::string> recalled;
  std::set<uint32_t> takeovers;  // Of `topics`. Each counts as part of its publisher's channel.

  bool relay = false;         // It has been allowed to speak for others.
  bool broker_place = false;  // It does not count towards limits.connections.
  bool reset = false;         // It is to end, and its client may start another.
  absl::Status cut_off;       // If this is an error, it is to end for good.
  bool ended = false;         // It sends nothing more, and its channels are being closed.
  bool woken = false;         // These three say which of `queues` it is in.
  bool gathering = false;
  bool deferred = false;
  Time heard;  // By the serving clock.
  GroupCommitTimer::WriterHistory writer_history;
};

// One channel of one session, for code that works on the session. A topic gets only its ChannelId.
struct SessionChannel {
  ClientSession* session = nullptr;
  uint32_t channel = 0;

  operator ChannelId() const { return {session->link.session(), channel, session->slot}; }
  friend bool operator==(SessionChannel, SessionChannel) = default;
};

}  // namespace mirrorbus::broker
