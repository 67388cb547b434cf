// The subscribers that relays serve for a topic, and the cells that each relay therefore needs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "brokers/subscription.h"

namespace mirrorbus::broker {

// A rider has no feed, so a commit costs it nothing unless that assigns it another view. Relays are
// known by their sessions.
class Riders {
 public:
  Riders(const sync::Source& source, CellIndex& index) : source_(source), index_(index) {}

  size_t CountOf(uint64_t relay) const;
  const Subscription* Find(Seat seat) const;
  // The subscription stays where it is until it is removed.
  void Add(const Subscription& subscription);
  void Remove(Seat seat);
  // Its wish, or its assigned view, may have changed.
  void Review(Seat seat);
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

  const sync::Source& source_;
  CellIndex& index_;
  std::map<Seat::Key, Rider> riders_;
  std::map<uint64_t, Party> parties_;
};

}  // namespace mirrorbus::broker
