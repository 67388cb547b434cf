// A broker's sessions: which exist, when each next sends, and how each ends.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "brokers/sessions/alarm_table.h"
#include "brokers/sessions/client_session.h"
#include "brokers/sessions/session_loss.h"
#include "brokers/sessions/session_port.h"

namespace mirrorbus::broker {

class SessionTable {
 public:
  using ByRoute = std::map<std::string, ClientSession, std::less<>>;

  // Whoever knows what the sessions' channels lead to.
  class ChannelCloser {
   public:
    virtual ~ChannelCloser() = default;
    virtual void Close(ClientSession& session, uint32_t channel, CloseTerms terms) = 0;
    virtual void OnSessionEnded(ClientSession& session) = 0;
  };

  // `map_hosts` takes the messages for host routes, and `network` all others.
  SessionTable(BrokerContext& context, SessionPort& port, wire::MessageSink& network,
               wire::MessageSink& map_hosts, ChannelCloser& closer)
      : context_(context), port_(port), network_(network), map_hosts_(map_hosts), closer_(closer) {}

  ByRoute& live() { return live_; }
  const ByRoute& live() const { return live_; }
  // The caller is taken to be about to use the session.
  ClientSession* Find(std::string_view route);
  RefusalLog& refusals() { return refusals_; }

  size_t connections() const { return live_.size() - map_hosts_count_; }
  size_t broker_places() const { return broker_places_; }
  size_t closing() const { return closing_.size(); }
  uint64_t deferred_flushes() const { return deferred_flushes_; }
  // Only the counts of bytes, over all connections since the broker started.
  LinkStats Traffic() const;

  // The route must have no session. With `broker_place` it takes no client's place. `former` is
  // the client's last session, if any.
  ClientSession& Add(const ClientSession::Identity& identity, uint64_t former, Duration heartbeat,
                     bool broker_place, Time now);
  // Ends the session, and tells its client so. The reference is then invalid.
  void Drop(ClientSession& session, Time now);
  void DropAllConnections(Time now);
  void Greet(std::string_view route, uint64_t session, fb::GreetingT greeting);
  // Answers the hello that had `nonce`. With no error as the cause, the client tries elsewhere.
  void TurnAway(std::string_view route, uint64_t nonce, const absl::Status& cause = {});

  // ---- Sending. A turn is one call of the hub, and sends a bounded number of bytes.
  void StartTurn() { flushed_bytes_ = 0; }
  // Steps and flushes one session that was woken. False if there was none.
  bool FlushNext(Time now);
  // Wakes one session that an earlier turn had no room for, unless this turn is full too.
  bool WakeDeferred();
  // Wakes the sessions whose alarms are due, and ends those whose clients are silent.
  void RingAlarms(Time now);
  // Wakes the sessions that have notes to gather, if those are due. `next_batch` is the
  // earliest time at which a batch can go to storage.
  void WakeGathering(Time now, Time next_batch);
  // Closes some more channels of the oldest session that has ended.
  void ContinueClosing();
  Time Deadline(Time next_batch) const;

 private:
  struct Closing {
    ByRoute::node_type node;
    CloseTerms terms;
  };

  wire::MessageSink& SinkOf(std::string_view route) const {
    return IsHostRoute(route) ? map_hosts_ : network_;
  }
  void FetchWokenAhead() const;
  void SetAlarm(ClientSession& session, Time now);
  Time GatheringDue(Time next_batch) const;
  // Closes a bounded number of the session's channels. True if none is left.
  bool CloseSomeTopics(Closing& closing);
  void CheckInvariants() const;

  BrokerContext& context_;
  SessionPort& port_;
  wire::MessageSink& network_;
  wire::MessageSink& map_hosts_;
  ChannelCloser& closer_;
  RefusalLog refusals_{context_};
  SessionQueues queues_;
  size_t next_woken_ = 0;  // In queues_.woken.
  ByRoute live_;
  // The same sessions, for the look-up that every message needs. A key is its session's own route.
  absl::flat_hash_map<std::string_view, ClientSession*, std::hash<std::string_view>> index_;
  std::deque<Closing> closing_;
  AlarmTable alarms_;
  size_t map_hosts_count_ = 0;
  size_t broker_places_ = 0;
  size_t flushed_bytes_ = 0;  // In this turn.
  uint64_t deferred_flushes_ = 0;
  LinkStats ended_traffic_;
};

}  // namespace mirrorbus::broker
