// A client's session, as the broker holds it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "brokers/access/token_verifier.h"
#include "brokers/common/host_route.h"
#include "brokers/common/refusals.h"
#include "brokers/common/requester.h"
#include "brokers/sessions/request_budget.h"
#include "lib/sync/link/link.h"
#include "lib/wire/log_entry.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::broker {

using wire::Time;

class Topic;
struct ClientSession;

inline constexpr size_t kTopicsPerListing = 64;

// Bounded, so that it can be added to a time.
inline Duration ClientTimeout(const BrokerOptions& options) {
  return std::min<Duration>(options.client_timeout, std::chrono::hours(24));
}

// The other end is so far behind with its notes that more subscribers could cost it its session.
inline bool IsSwamped(const sync::Link& link) {
  return link.notes_unread() >= sync::Link::kMaxNotes / 4 ||
         link.note_bytes_unread() >= sync::Link::kMaxNoteBytes / 4;
}

// Unless both hold, inputs are dropped, and the authority asks for them when it sees the gap.
inline bool HasRoomForInputs(const sync::Link& link) {
  return link.notes_unread() < 4096 && link.note_bytes_unread() < size_t{16} << 20;
}
inline bool FitsInANote(const fb::Inputs& inputs) {
  return wire::EntriesOf(inputs).size() <= wire::kMaxEntriesBytes &&
         wire::CountDeadlines(inputs) <= wire::kLogWindow &&
         wire::Text(inputs.refusal()).size() <= wire::kMaxEntriesBytes;
}

// What a hub's peers share.
struct Roster {
  std::vector<ClientSession*> busy;  // To be stepped and flushed.
  std::vector<ClientSession*> soon;  // The same, once the messages that are waiting have been read.
  std::deque<ClientSession*>
      deferred;  // To be flushed at a later turn, since this one has sent enough.
  std::function<void(const Refusal&, std::string_view user)> on_refusal;
  size_t brokers = 0;            // Peers that take no client's place.
  uint64_t past_bytes_sent = 0;  // These two are of sessions that have ended.
  uint64_t past_bytes_received = 0;
};

struct ClientSession {
  struct Identity {
    std::string route;  // See IsHostRoute.
    std::string key;
    uint64_t nonce = 0;
  };

  ClientSession(Identity identity, uint64_t session, Duration heartbeat, wire::MessageSink& outlet,
                Roster& shared, Time now)
      : id(std::move(identity)),
        link(session, heartbeat, outlet, id.route, replicas, now),
        roster(shared) {}

  const std::string& user() const { return login.principal.user; }
  bool is_host() const { return IsHostRoute(id.route); }
  bool swamped() const { return IsSwamped(link); }
  size_t channels() const {
    return topics.size() + watches.size() + serves.size() + recalled.size() - takeovers.size();
  }

  void Wake() {
    if (!ended && !std::exchange(busy, true)) roster.busy.push_back(this);
  }
  template <class T>
  void Post(T note) {
    link.Post(wire::Note(std::move(note)));
    Wake();
  }
  // For notes that are worth gathering into one envelope.
  template <class T>
  void PostSoon(T note) {
    link.Post(wire::Note(std::move(note)));
    if (!ended && !std::exchange(soon, true)) roster.soon.push_back(this);
  }
  // With `paused`, another credential or token may do.
  void End(uint32_t channel, const absl::Status& outcome, bool paused = false) {
    topics.erase(channel);
    takeovers.erase(channel);
    Post(fb::OutcomeT{.channel = channel,
                      .code = static_cast<int>(outcome.code()),
                      .message = std::string(outcome.message()),
                      .paused = paused});
  }
  void Refuse(uint32_t channel, const Refusal& refusal) {
    roster.on_refusal(refusal, user());
    End(channel, refusal.status,
        refusal.reason == Reason::kNotAdmitted || refusal.reason == Reason::kClientId ||
            (refusal.reason == Reason::kNoRight && login.key != nullptr));
  }
  // Has it open the channel again.
  void Recall(uint32_t channel, const std::string& topic) {
    topics.erase(channel);
    recalled[channel] = topic;
    Post(fb::ReopenT{.channel = channel});
  }
  // Ends the whole session, for good.
  void CutOff(const Refusal& refusal) {
    if (!cut_off.ok()) return;
    roster.on_refusal(refusal, user());
    cut_off = refusal.status;
    Wake();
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

  struct Watch {
    std::string prefix;
    Requester asker;
    bool local = false;                  // It hears of this broker's topics at first hand.
    std::set<std::string> admitted;      // The topics that it is shown only because of that.
    std::weak_ptr<fb::ListingT> unsent;  // While its first listing is under way.
  };

  const Identity id;
  Login login;
  Time token_expires = wire::kNever;
  sync::ReplicaSet replicas;
  sync::Link link;
  // These four are by channel.
  std::map<uint32_t, Topic*> topics;  // Those that it subscribes to, claims or removes.
  std::map<uint32_t, Watch> watches;
  std::set<uint32_t> serves;
  std::map<uint32_t, std::string> recalled;
  std::set<uint32_t> takeovers;  // Of `topics`. Each counts as part of its publisher's channel.
  Roster& roster;
  bool relay = false;   // It has been allowed to speak for others.
  bool broker = false;  // It is one of Roster::brokers.
  bool reset = false;   // Its session is to end, and it may start another.
  bool busy = false;
  bool soon = false;
  bool deferred = false;
  bool ended = false;  // It sends nothing more, and its channels are being closed.
  absl::Status cut_off;
  Time alarm = wire::kNever;
  Time heard;               // By the serving clock.
  uint64_t last_batch = 0;  // For GroupCommitTimer.
  RequestBudget requests;
};

// One channel of one peer.
struct Seat {
  ClientSession* peer = nullptr;
  uint32_t channel = 0;
  friend bool operator==(Seat, Seat) = default;

  // An order that does not depend on addresses.
  using Key = std::pair<uint64_t, uint32_t>;
  Key key() const { return {peer->link.session(), channel}; }
};

}  // namespace mirrorbus::broker
