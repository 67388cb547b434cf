// A topic's subscribers, and what its authority needs to hear about them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "brokers/peer.h"
#include "brokers/views/lens.h"

namespace mirrorbus::broker {

class Audience {
 public:
  // While the authority has this many notes unread, inputs are dropped; their clients resend them.
  static constexpr size_t kMaxAuthorityBacklog = 4096;

  explicit Audience(sync::Source& source) : source_(source), sections_(source, index_) {}

  size_t size() const { return subscribers_.size(); }
  uint64_t inputs_dropped() const { return inputs_dropped_; }

  void Add(Seat seat, const fb::Subscribe& subscribe, bool holds_topic);
  // `deliberate` if it closed its channel, as opposed to losing its link.
  void Remove(Seat seat, bool deliberate);
  void SetView(Seat seat, const fb::View& view);
  void Forward(Seat seat, const fb::Inputs& inputs);

  // Who is to hear of clients, inputs and viewed cells from now on.
  void SetAuthority(std::optional<Seat> authority);
  // Epoch 0 is none.
  void Announce(uint64_t served_epoch, uint64_t publishers_epoch);

  // These three change the source.
  void Serve(const state::Store& store);
  void StopServing();
  void Advance(const wire::Frame& frame, state::ChangeSet& changes, Time now);

 private:
  struct Subscriber {
    Subscriber(Seat at, Audience& audience, Lens::Wish wish)
        : seat(at), lens(audience.source_, audience.index_, audience.sections_, std::move(wish)) {}
    Seat seat;
    Lens lens;
    const sync::Feed* feed = nullptr;
    uint64_t opener = 0;
  };
  // By session and channel.
  using Key = std::pair<uint64_t, uint32_t>;
  static Key KeyOf(Seat seat) { return {seat.peer->link.session(), seat.channel}; }
  Subscriber* Find(Seat seat);
  static void Wake(const Subscriber& subscriber);
  void Tell(const Subscriber& subscriber) const;
  void TellPresence(const Subscriber& subscriber, fb::ClientState state) const;
  void TellViewed();
  void PostViewed(const std::map<Cell, bool>& cells, bool afresh) const;
  void Trim();

  sync::Source& source_;
  CellIndex index_;
  Sections sections_;
  std::map<Key, Subscriber> subscribers_;
  std::vector<const Subscriber*> whole_;  // Those that every commit concerns.
  absl::flat_hash_map<const Lens*, const Subscriber*> by_lens_;
  std::map<ClientId, Seat> clients_;
  std::optional<Seat> authority_;
  uint64_t last_feed_ = 0;
  uint64_t commit_ = 0;
  size_t commits_untrimmed_ = 0;
  uint64_t epoch_ = 0;
  uint64_t publishers_epoch_ = 0;
  uint64_t inputs_dropped_ = 0;
};

}  // namespace mirrorbus::broker
