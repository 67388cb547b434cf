#include "brokers/sessions/session_table.h"

#include <algorithm>
#include <span>

#include "lib/sync/fetch_ahead.h"
#include "schemas/invariant.h"

namespace mirrorbus::broker {
namespace {

// Alarms that are far enough off are rounded up to this, so that many sessions share a wake-up.
constexpr Duration kAlarmGrain = std::chrono::milliseconds(16);
// A wide window would otherwise have many megabytes of a baseline encoded in one go.
constexpr size_t kMostBytesPerFlush = size_t{1} << 20;
// A crowd's frames would otherwise all be made before the next message is read.
constexpr size_t kMostBytesPerTurn = size_t{2} << 20;
// A relay's session has a channel for each of its subscribers.
constexpr size_t kChannelsClosedPerTurn = 1024;
constexpr size_t kMostNotesHeld = 256;
constexpr size_t kMostNoteBytesHeld = size_t{128} << 10;

fb::GreetingT ResetFor(const absl::Status& cause, uint64_t nonce) {
  return {.kind = fb::GreetingKind::Reset,
          .nonce = nonce,
          .error = std::string(cause.message()),
          .code = static_cast<int>(cause.code())};
}

void AddTraffic(const ClientSession& session, LinkStats& total) {
  if (session.is_host()) return;
  total.bytes_sent += session.replicas.link_stats.bytes_sent;
  total.bytes_received += session.replicas.link_stats.bytes_received;
}

}  // namespace

void SessionTable::CheckInvariants() const {
  MB_INVARIANT(port_.sessions() == live_.size() + closing_.size());
  MB_INVARIANT(index_.size() == live_.size());
  MB_INVARIANT(map_hosts_count_ + broker_places_ <= live_.size());
  // A session that has ended is in no queue, and a live one is in each at most once.
  MB_INVARIANT(std::max(queues_.gathering.size(), queues_.deferred.size()) <= live_.size());
}

ClientSession* SessionTable::Find(std::string_view route) {
  const auto found = index_.find(route);
  if (found == index_.end()) return nullptr;
  sync::FetchAhead(found->second, sizeof(ClientSession));
  found->second->link.FetchSendersAhead();
  return found->second;
}

LinkStats SessionTable::Traffic() const {
  LinkStats total = ended_traffic_;
  for (const auto& [route, session] : live_) AddTraffic(session, total);
  return total;
}

ClientSession& SessionTable::Add(const ClientSession::Identity& identity, uint64_t former,
                                 Duration heartbeat, bool broker_place, Time now) {
  const std::string& route = identity.route;
  // Messages of the former session may still be on their way, and have only its tag.
  uint64_t number = context_.random();
  while (wire::SessionTag(number) == 0 || wire::SessionTag(number) == wire::SessionTag(former))
    ++number;
  ClientSession& session =
      live_.try_emplace(route, identity, number, heartbeat, SinkOf(route), queues_, refusals_, now)
          .first->second;
  index_.emplace(session.id.route, &session);
  port_.Add(session);
  session.broker_place = broker_place;
  broker_places_ += broker_place ? 1 : 0;
  map_hosts_count_ += session.is_host() ? 1 : 0;
  CheckInvariants();
  return session;
}

void SessionTable::Drop(ClientSession& session, Time now) {
  port_.ApplyEffects();
  const sync::Link& link = session.link;
  if (link.overflowed()) {
    refusals_.Record(
        {Reason::kBacklog, absl::ResourceExhaustedError("it does not read what it is sent")},
        session.user());
  }
  const SessionLoss loss{.map_host = session.is_host(),
                         .relay = session.relay,
                         .cut_off = session.cut_off,
                         .interrupted = session.reset || context_.clock.stopped() ||
                                        link.overflowed() || link.PeerMayHaveTimedOut(now),
                         .silent_for = context_.clock.At(now) - session.heard};
  Closing closing{live_.extract(session.id.route), loss.Terms(ClientTimeout(context_.options))};
  index_.erase(session.id.route);
  session.ended = true;
  const bool closed = CloseSomeTopics(closing);
  while (!session.serves.empty()) closer_.Close(session, *session.serves.begin(), {});
  while (!session.watches.empty()) closer_.Close(session, session.watches.begin()->first, {});
  closer_.OnSessionEnded(session);
  Greet(session.id.route, link.session(),
        ResetFor(session.cut_off, session.cut_off.ok() ? 0 : session.id.nonce));

  alarms_.Set(session.slot, wire::kNever);
  if (session.gathering) std::erase(queues_.gathering, &session);
  if (session.deferred) std::erase(queues_.deferred, &session);
  if (session.woken) std::ranges::replace(queues_.woken, &session, nullptr);
  broker_places_ -= session.broker_place ? 1 : 0;
  map_hosts_count_ -= session.is_host() ? 1 : 0;
  AddTraffic(session, ended_traffic_);
  if (closed) {
    port_.Remove(session);
  } else {
    closing_.push_back(std::move(closing));
  }
  CheckInvariants();
}

void SessionTable::DropAllConnections(Time now) {
  for (auto it = live_.begin(); it != live_.end();) {
    if (ClientSession& session = (it++)->second; !session.is_host()) Drop(session, now);
  }
}

bool SessionTable::CloseSomeTopics(Closing& closing) {
  ClientSession& session = closing.node.mapped();
  for (size_t left = kChannelsClosedPerTurn; left > 0 && !session.topics.empty(); --left)
    closer_.Close(session, session.topics.rbegin()->first, closing.terms);
  return session.topics.empty();
}

void SessionTable::ContinueClosing() {
  if (closing_.empty() || !CloseSomeTopics(closing_.front())) return;
  port_.Remove(closing_.front().node.mapped());
  closing_.pop_front();
}

void SessionTable::Greet(std::string_view route, uint64_t session, fb::GreetingT greeting) {
  fb::EnvelopeT envelope;
  envelope.version = wire::kVersion;
  envelope.session = session;
  envelope.greeting = std::make_unique<fb::GreetingT>(std::move(greeting));
  SinkOf(route).Send({route, wire::EnvelopeWriter().Write(envelope)});
}

void SessionTable::TurnAway(std::string_view route, uint64_t nonce, const absl::Status& cause) {
  Greet(route, 0, ResetFor(cause, nonce));
}

// A session's senders are fetched one turn after the session, which says where they are.
void SessionTable::FetchWokenAhead() const {
  const auto next = std::span(queues_.woken).subspan(next_woken_);
  if (next.size() > 1 && next[1] != nullptr) sync::FetchAhead(next[1], sizeof(ClientSession));
  if (!next.empty() && next[0] != nullptr) next[0]->link.FetchSendersAhead();
}

bool SessionTable::FlushNext(Time now) {
  if (next_woken_ == queues_.woken.size()) {
    queues_.woken.clear();
    next_woken_ = 0;
    return false;
  }
  ClientSession* session = std::exchange(queues_.woken[next_woken_++], nullptr);
  if (session == nullptr) return true;
  FetchWokenAhead();
  if (now >= session->replicas.Deadline()) {
    session->replicas.Step(now);
    port_.ApplyEffects();
  }
  MB_INVARIANT(port_.effects.pending.empty());
  session->CutOffIfExpired(now);
  const bool turn_is_full = flushed_bytes_ >= kMostBytesPerTurn;
  if (session->cut_off.ok() && !turn_is_full)
    flushed_bytes_ += session->link.Flush(now, kMostBytesPerFlush);
  session->woken = false;
  if (session->must_end()) {
    Drop(*session, now);
  } else if (!turn_is_full) {
    SetAlarm(*session, now);
  } else if (!std::exchange(session->deferred, true)) {
    queues_.deferred.push_back(session);
    ++deferred_flushes_;
  }
  return true;
}

bool SessionTable::WakeDeferred() {
  if (flushed_bytes_ >= kMostBytesPerTurn || queues_.deferred.empty()) return false;
  ClientSession& session = *queues_.deferred.front();
  queues_.deferred.pop_front();
  session.deferred = false;
  session.Wake();
  return true;
}

void SessionTable::SetAlarm(ClientSession& session, Time now) {
  Time due = std::min({session.link.Deadline(), session.replicas.Deadline(), session.token_expires,
                       session.link.last_heard() + ClientTimeout(context_.options)});
  // What is due now waits a moment, but a session that is flushed more often still gets its alarm.
  due = std::max(due, std::min(alarms_.At(session.slot), now + std::chrono::milliseconds(1)));
  if (due - now > 2 * kAlarmGrain) due += kAlarmGrain - due.time_since_epoch() % kAlarmGrain;
  alarms_.Set(session.slot, due);
}

void SessionTable::RingAlarms(Time now) {
  for (const uint32_t slot : alarms_.TakeDue(now)) {
    ClientSession& session = port_.InSlot(slot);
    session.Wake();
    if (now - session.link.last_heard() < context_.options.client_timeout || session.is_host())
      continue;
    context_.Log("ended the session of a silent client");
    Drop(session, now);
  }
}

// Gathered notes go once the waiting messages have been read. But what a map host commits would
// only wait for the next batch, so a host is given that batch's writes all together.
Time SessionTable::GatheringDue(Time next_batch) const {
  if (queues_.gathering.empty()) return wire::kNever;
  const ClientSession& session = *queues_.gathering.front();
  const bool held = queues_.gathering.size() == 1 && session.is_host() &&
                    session.link.notes_unread() < kMostNotesHeld &&
                    session.link.note_bytes_unread() < kMostNoteBytesHeld;
  return held ? next_batch : Time();
}

void SessionTable::WakeGathering(Time now, Time next_batch) {
  if (now < GatheringDue(next_batch)) return;
  for (ClientSession* session : queues_.gathering) {
    session->gathering = false;
    session->Wake();
  }
  queues_.gathering.clear();
}

Time SessionTable::Deadline(Time next_batch) const {
  if (!queues_.woken.empty() || !queues_.deferred.empty() || !closing_.empty()) return Time();
  return std::min(GatheringDue(next_batch), alarms_.next());
}

}  // namespace mirrorbus::broker
