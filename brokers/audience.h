// The subscribers that a topic serves, and what its authority needs to hear about them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "brokers/subscription.h"

namespace mirrorbus::broker {

class Audience {
 public:
  // While the authority has this much unread, inputs are dropped; their clients resend them.
  static constexpr size_t kMaxAuthorityBacklog = 4096;
  static constexpr size_t kMaxAuthorityBacklogBytes = size_t{16} << 20;

  // What every subscriber is told. Epoch 0 is none.
  struct News {
    uint64_t epoch = 0;
    uint64_t publishers_epoch = 0;
    bool claimed = false;
    bool admits = false;
    std::string trouble;
    friend bool operator==(const News&, const News&) = default;
  };

  explicit Audience(sync::Source& source) : source_(source), sections_(source, index_) {}

  uint64_t inputs_dropped() const { return inputs_dropped_; }
  // To all its subscribers, past and present.
  sync::Feed::Counters delivered() const;

  // `id` is used once in the topic's life. No subscriber has the same client id, and the
  // subscription stays where it is until it is removed.
  void Add(const Subscription& subscription, uint64_t id);
  // `deliberate` if it closed its channel, as opposed to losing its link.
  void Remove(Seat seat, bool deliberate);
  // Removes it, and tells it that there is nothing to follow for now.
  void Suspend(Seat seat);
  void SetView(Seat seat, state::CellSet cells);

  std::optional<Seat> SeatOf(std::optional<ClientId> client) const;
  // False if the id is in use by another user, or its record is another user's.
  bool MayBe(ClientId client, std::string_view user) const;
  // How many of that client's writes would be unconfirmed, with these.
  uint64_t PendingWith(Seat seat, const fb::Inputs& inputs);
  void Forward(Seat seat, const fb::Inputs& inputs);

  // Who is to hear of clients, inputs and viewed cells from now on.
  void SetAuthority(std::optional<Seat> authority);
  // False if that is no news.
  bool Announce(const News& news);

  // These three change the source.
  void Serve(const state::Store& store);
  void StopServing();
  void Advance(const wire::Frame& frame, state::ChangeSet& changes, Time now);

 private:
  struct Subscriber {
    Subscriber(const Subscription& of, Audience& audience)
        : subscription(of),
          seat(of.seat),
          lens(audience.source_, audience.index_, audience.sections_, of.wish) {}
    const Subscription& subscription;
    Seat seat;
    Lens lens;
    const sync::Feed* feed = nullptr;
  };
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
  std::map<Seat::Key, Subscriber> subscribers_;
  std::vector<const Subscriber*> whole_;  // Those that every commit concerns.
  absl::flat_hash_map<const Lens*, const Subscriber*> by_lens_;
  std::map<ClientId, Seat> clients_;
  std::optional<Seat> authority_;
  uint64_t commit_ = 0;
  size_t commits_untrimmed_ = 0;
  News news_;
  sync::Feed::Counters departed_;
  uint64_t inputs_dropped_ = 0;
};

}  // namespace mirrorbus::broker
