// The subscribers that a topic serves, and what its authority needs to hear about them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "brokers/topic/subscribers/client_link_reports.h"
#include "brokers/topic/subscribers/interrupted_transfers.h"
#include "brokers/topic/subscribers/relayed_subscribers.h"
#include "brokers/topic/subscribers/subscription.h"

namespace mirrorbus::broker {

class SubscriberSet {
 public:
  // What every subscriber is told. Epoch 0 is none.
  struct News {
    uint64_t epoch = 0;
    uint64_t publishers_epoch = 0;
    bool claimed = false;
    bool admits = false;
    std::string trouble;
    friend bool operator==(const News&, const News&) = default;
  };

  // `stir` asks for a call of Settle before anything is sent. The offloader's hooks call
  // OnStateReadable and OnStateWritable.
  SubscriberSet(sync::TopicSource& source, sync::Offloader& offloader, size_t history_bytes,
                const Time& now, std::function<void()> stir)
      : source_(source),
        offloader_(offloader),
        now_(now),
        history_bytes_(history_bytes),
        stir_(std::move(stir)),
        index_([this](const state::Store& store) { return PutOffIndex(store); }),
        sections_(source, index_) {}

  sync::Offloader& offloader() const { return offloader_; }
  // Joins, departures and changes of view wait for the offloader's next turn: it is busy, or they
  // have had their share of this one. Add is not called meanwhile.
  bool Postpones() const { return offloader_.busy() || offloader_.Heavy(work_); }
  // Does what was postponed, and wakes the senders that were paused.
  void OnStateReadable();
  // Starts the step that subscribers wait for, if any.
  void OnStateWritable();

  bool serving() const { return source_.ready(); }
  bool admits() const { return news_.admits; }
  const RelayedSubscribers& riders() const { return riders_; }
  uint64_t inputs_dropped() const { return inputs_dropped_; }
  const InterruptedTransfers& interrupted() const { return interrupted_; }
  // To all its subscribers, past and present.
  sync::Sender::Counters delivered() const;

  // `id` is used once in the topic's life. No subscriber has the same client id, and the
  // subscription stays where it is until it is removed.
  void Add(const Subscription& subscription, uint64_t id);
  // `deliberate` if it closed its channel, as opposed to losing its link.
  void Remove(Seat seat, bool deliberate);
  // Removes it, and tells it that there is nothing to follow for now. It is left as its client
  // would now ask for it.
  void Suspend(Subscription& subscription);
  void SetView(Seat seat, state::CellSet cells);
  void SetMinInterval(Seat seat, Duration min_interval);

  const Subscription* OfClient(std::optional<ClientId> client) const;
  // False if the id is in use by another user, or its record is another user's.
  bool MayBe(ClientId client, std::string_view user) const;
  // The last entry of that log of the client's that the state shows as taken, if it has the log.
  std::optional<uint64_t> TakenOf(Seat seat, uint64_t log);
  void Forward(Seat seat, const fb::Inputs& inputs);

  // A relay's figures for the client at this seat.
  void OnClientLinks(Seat seat, const fb::ClientLinks& note);
  // Call it a few times a second. It forgets old transfers, and tells the authority of its clients'
  // links. In a relay, `tell_home` gets those instead.
  void Sweep(const std::function<void(Seat, const fb::ClientLink&)>& tell_home);

  // Who is to hear of clients, inputs and viewed cells from now on.
  void SetAuthority(std::optional<Seat> authority);
  // False if that is no news.
  bool Announce(const News& news);

  // These three change the source.
  void Serve(const state::Store& store);
  void StopServing();
  // `entered` is as for CellIndex::Update.
  void Advance(const wire::Frame& frame, state::ChangeSet& changes, Time now,
               std::optional<std::span<const Cell>> entered = {});

  // Gives relays' streams the cells that their riders now view.
  void Settle();
  // From now on it keeps some seconds of history, for mirrors that come from another broker.
  void KeepHistory() { keeps_history_ = true; }

 private:
  struct Subscriber {
    Subscriber(const Subscription& of, ViewRequest wish, SubscriberSet& audience)
        : subscription(of),
          seat(of.seat),
          lens(audience.source_, audience.index_, audience.sections_, std::move(wish)) {}
    const Subscription& subscription;
    Seat seat;
    SubscriberView lens;
    const sync::Sender* sender = nullptr;
    uint64_t ticket = 0;  // 0 once another subscriber has gone on from this one.
    bool resumed = false;
    bool crowded = false;
    size_t whole_place = 0;                     // In `whole_`, if its lens is whole.
    std::optional<state::CellSet> wanted_view;  // While that is postponed.
  };
  Subscriber* Find(Seat seat);
  const Subscription* SubscriptionAt(Seat seat);
  void AddSubscriber(const Subscription& subscription, uint64_t id);
  void KeepTransfer(Subscriber& subscriber);
  std::optional<InterruptedTransfers::Transfer> TakeTransfer(const Subscription& subscription);
  std::optional<ClientLink> LinkOf(ClientId client, const Subscription& subscription);
  bool Claimed(const Subscription& subscription) const;
  static void Wake(const Subscriber& subscriber);
  void Tell(const Subscriber& subscriber) const;
  void TellPresence(const Subscription& subscription, fb::ClientState state) const;
  void TellViewed();
  void PostViewed(const std::map<Cell, bool>& cells, bool afresh) const;
  void Trim(Time now);
  void ListWhole(Subscriber& subscriber);
  void UnlistWhole(const Subscriber& subscriber);
  void ShowView(Subscriber& subscriber, state::CellSet cells);
  void Spend(size_t cells);
  void CatchUp(bool with_views = true);
  void RestartSoon(Subscriber& subscriber);
  void Restart(Subscriber& subscriber);
  bool PutOffIndex(const state::Store& store);
  void RestartViews();
  // The rest of Advance, once the index has followed the commit.
  void ShowCommit(const wire::Frame& frame, state::ChangeSet& changes, Time now,
                  std::vector<SubscriberView*> touched, bool regrouped);

  sync::TopicSource& source_;
  sync::Offloader& offloader_;
  const Time& now_;
  const size_t history_bytes_;
  const std::function<void()> stir_;
  CellIndex index_;
  Sections sections_;
  RelayedSubscribers riders_{source_, index_};
  std::map<Seat::Key, Subscriber> subscribers_;
  // Those that have left, and whose lenses have yet to leave the index.
  std::vector<std::map<Seat::Key, Subscriber>::node_type> leaving_;
  std::set<Seat::Key> wanting_views_;
  std::set<Seat::Key>
      restarting_;              // Their lenses are paused until the offloader has a turn for them.
  bool filled_orders_ = false;  // The offloader's last step made frames for subscribers.
  size_t work_ = 0;  // Of joins, departures and changes of view, since the offloader's last turn.
  bool index_wanted_ = false;
  bool all_viewed_due_ = false;     // A new authority has yet to hear of the viewed cells.
  std::vector<Subscriber*> whole_;  // Those that every commit concerns.
  std::vector<Subscriber*> streams_;
  absl::flat_hash_map<const SubscriberView*, const Subscriber*> by_lens_;
  absl::flat_hash_map<uint64_t, Subscriber*> by_ticket_;
  InterruptedTransfers interrupted_;
  std::map<ClientId, const Subscription*> clients_;
  ClientLinkReports link_reports_;
  Time next_link_report_;
  std::optional<Seat> authority_;
  uint64_t commit_ = 0;
  size_t commits_untrimmed_ = 0;
  bool keeps_history_ = false;
  uint64_t kept_from_ = 0;  // It becomes the next at `next_keep_`.
  uint64_t next_kept_from_ = 0;
  Time next_keep_;
  News news_;
  sync::Sender::Counters departed_;
  uint64_t inputs_dropped_ = 0;
};

}  // namespace mirrorbus::broker
