// The subscribers that relays serve for a topic, and the cells that each relay therefore needs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "brokers/topic/subscribers/subscription.h"

namespace mirrorbus::broker {

// A relayed subscriber has no sender here, so a commit costs it nothing unless that assigns it
// another view. A relay is known by its session.
class RelayedSubscribers {
 public:
  RelayedSubscribers(const sync::TopicSource& source, CellIndex& index)
      : source_(source), index_(index) {}

  size_t CountOf(uint64_t relay) const;
  const Subscription* Find(ChannelId id) const;
  // The subscription stays at its address until it is removed.
  void Add(const Subscription& subscription);
  // The subscriber's cells stay viewed until DoOnePostponed comes to it.
  void Remove(ChannelId id);
  // The view that the subscriber asks for, or is assigned, may have changed.
  void Review(ChannelId id);
  // The same, for DoOnePostponed to do.
  void ReviewLater(ChannelId id);
  // Does one of the things that were left for later, and returns how many cells that concerned.
  size_t DoOnePostponed();
  bool has_postponed() const { return !departed_.empty() || !unreviewed_.empty(); }
  // The source has another state, so DoOnePostponed is to review every subscriber.
  void ReviewAllLater();

  // The cells that the relay's subscribers view. Nothing if a frame could not list them.
  std::optional<state::CellSet> CellsOf(uint64_t relay) const;

  std::set<uint64_t> changed;  // Relays that have gained a subscriber, or need other cells.

 private:
  struct Viewer {
    const Subscription* subscription = nullptr;
    state::CellSet cells;
  };
  struct Relay {
    size_t subscribers = 0;
    std::map<Cell, uint32_t> viewer_counts;
  };
  void SetCells(uint64_t relay, Viewer& viewer, state::CellSet cells);

  const sync::TopicSource& source_;
  CellIndex& index_;
  std::map<ChannelId, Viewer> viewers_;
  std::map<uint64_t, Relay> relays_;
  std::vector<std::pair<uint64_t, Viewer>> departed_;  // With their relays.
  std::set<ChannelId> unreviewed_;
};

}  // namespace mirrorbus::broker
