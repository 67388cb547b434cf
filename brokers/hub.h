// The broker's logic: sessions, topics and the directory. It has no socket, thread or clock.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "brokers/topic.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::broker {

class Hub final : Topic::Observer, sync::Link::Handler {
 public:
  using Logger = std::function<void(const std::string&)>;

  Hub(BrokerOptions options, wire::Outlet& outlet, Logger logger, uint64_t seed, Time now);

  // Acts on a message, and sends what follows from it.
  void Receive(const wire::Message& message, Time now);
  // Call it by Deadline(), after Receive has had what is waiting.
  void OnTimer(Time now);
  Time Deadline() const {
    return std::min(next_timer_, alarms_.empty() ? wire::kNever : alarms_.begin()->first.first);
  }

  struct Stats {
    size_t history_bytes = 0;
    size_t most_unread_bytes = 0;  // By any one peer.
    uint64_t divergences = 0;      // Of its own replicas.
  };
  Stats stats() const;

 private:
  void OnHello(const fb::Envelope& envelope, std::string_view route);
  void Greet(std::string_view route, uint64_t session, fb::GreetingT greeting);
  void Drop(Peer& peer);
  void Settle();
  void SetAlarm(Peer& peer);
  void ServeTopicTimers();

  void OnNote(const fb::Note& note) override;
  Topic* Join(uint32_t channel, std::string_view name);
  void Close(Peer& peer, uint32_t channel, bool deliberate = true);
  Audience* AudienceOf(uint32_t channel) const;
  void Review(Topic& topic);
  void StartWatch(const fb::Watch& watch);
  absl::Status RemoveTopic(std::string_view name);

  void OnListingChanged(const Topic& topic) override;
  void Log(const std::string& line) override;

  const BrokerOptions options_;
  wire::Outlet& outlet_;
  const Logger logger_;
  const Time started_;
  std::mt19937_64 random_;
  Time now_;
  Time next_timer_ = wire::kNever;  // For topics.
  Time next_sweep_;

  std::map<std::string, Topic, std::less<>> topics_;
  std::set<std::string> contested_;  // Topics with a claim that waits for a time.
  std::map<std::string, Peer, std::less<>> peers_;
  std::vector<Peer*> busy_;
  std::map<std::pair<Time, uint64_t>, Peer*> alarms_;  // By time and session.
  std::vector<Peer*> watchers_;
  Peer* sender_ = nullptr;  // Of the message in hand.
};

}  // namespace mirrorbus::broker
