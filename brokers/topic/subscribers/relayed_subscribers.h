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

// A rider has no sender, so a commit costs it nothing unless that assigns it another view. Relays
// are known by their sessions.
class RelayedSubscribers {
 public:
  RelayedSubscribers(const sync::TopicSource& source, CellIndex& index)
      : source_(source), index_(index) {}

  size_t CountOf(uint64_t relay) const;
  const Subscription* Find(Seat seat) const;
  // The subscription stays where it is until it is removed.
  void Add(const Subscription& subscription);
  // Its cells stay viewed until CatchUp comes to it.
  void Remove(Seat seat);
  // Its wish, or its assigned view, may have changed.
  void Review(Seat seat);
  // The same, for CatchUp to do.
  void ReviewLater(Seat seat);
  // Does one of the things that were left for later, and returns how many cells that concerned.
  size_t CatchUp();
  bool behind() const { return !departed_.empty() || !unreviewed_.empty(); }
  // The source has another state.
  void ReviewAll();

  // Nothing if a frame could not list them.
  std::optional<state::CellSet> CellsOf(uint64_t relay) const;

  std::set<uint64_t> changed;  // Relays that have gained a rider, or need other cells.

 private:
  struct Rider {
    const Subscription* subscription = nullptr;
    state::CellSet cells;
  };
  struct Party {
    size_t riders = 0;
    std::map<Cell, uint32_t> viewers;
  };
  void Show(uint64_t relay, Rider& rider, state::CellSet cells);

  const sync::TopicSource& source_;
  CellIndex& index_;
  std::map<Seat::Key, Rider> riders_;
  std::map<uint64_t, Party> parties_;
  std::vector<std::pair<uint64_t, Rider>> departed_;  // With their relays.
  std::set<Seat::Key> unreviewed_;
};

}  // namespace mirrorbus::broker
