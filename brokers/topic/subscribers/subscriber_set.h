// The subscribers that a topic serves: their views and senders, and which a commit has to wake.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "brokers/topic/subscribers/authority_notifier.h"
#include "brokers/topic/subscribers/client_link_reports.h"
#include "brokers/topic/subscribers/failover_history.h"
#include "brokers/topic/subscribers/interrupted_transfers.h"
#include "brokers/topic/subscribers/relayed_subscribers.h"
#include "brokers/topic/subscribers/writer_pacing.h"

namespace mirrorbus::broker {

// What every subscriber hears of its topic, in a Serving note. Epoch 0 is none.
struct ServingStatus {
  uint64_t epoch = 0;
  uint64_t publishers_epoch = 0;
  bool claimed = false;
  bool admits = false;
  std::string trouble;
  friend bool operator==(const ServingStatus&, const ServingStatus&) = default;
};

class SubscriberSet {
 public:
  // The offloader's hooks must call OnStateReadable and OnStateWritable.
  SubscriberSet(const TopicContext& context, TopicEvents& events, sync::Offloader& offloader)
      : context_(context), events_(events), offloader_(offloader) {}

  sync::Offloader& offloader() const { return offloader_; }
  const sync::TopicSource& source() const { return source_; }
  bool serving() const { return source_.ready(); }
  size_t size() const { return subscribers_.size(); }  // Without those that relays serve.
  const ServingStatus& status() const { return status_; }
  const RelayedSubscribers& relayed() const { return relayed_; }
  const InterruptedTransfers& interrupted() const { return interrupted_; }
  AuthorityNotifier& authority() { return authority_; }
  const AuthorityNotifier& authority() const { return authority_; }
  // Null for a subscription that is not served, or is served by a relay.
  const sync::Sender* SenderOf(ChannelId id) const;
  // To all its subscribers, past and present.
  sync::Sender::Counters delivered() const;

  // Joins, departures and changes of view must wait for the offloader's next turn, because it is
  // busy or they have had their share of this turn. Do not call Add meanwhile.
  bool Postpones() const { return offloader_.busy() || offloader_.Heavy(work_); }
  // Does what was postponed, and wakes the senders that were paused.
  void OnStateReadable();
  // Starts the heavy step that subscribers wait for, if any.
  void OnStateWritable();
  // Gives each relay's stream the cells that the relay's subscribers now view.
  void ProcessPending();
  // Call it a few times a second.
  void Sweep();

  // `ticket` is used once in the topic's life. No subscriber may have the same client id, and the
  // subscription stays at its address until it is removed.
  void Add(const Subscription& subscription, uint64_t ticket);
  // `deliberate` if the client closed its channel, as opposed to losing its link.
  void Remove(const Subscription& subscription, bool deliberate);
  // Removes the subscriber, which hears that there is nothing to follow for now. The subscription
  // is updated to what its client would ask for if it subscribed again.
  void Suspend(Subscription& subscription);
  void SetView(ChannelId id, state::TieredCells cells);
  void SetMinInterval(ChannelId id, Duration min_interval);
  // The subscriber's client has sent these entries of its log.
  void OnInputs(ChannelId id, const fb::Inputs& inputs);

  const Subscription* OfClient(std::optional<ClientId> client) const;
  // False if another user is subscribed with that id, or has the state's record of it.
  bool MayUseClientId(ClientId client, std::string_view user) const;
  // The last entry of that log of the client's that the state shows as taken, if it has the log.
  std::optional<uint64_t> LastTaken(ClientId client, uint64_t log) const;
  // A relay's measurements of the client on this channel.
  void OnClientLinks(ChannelId id, const fb::ClientLinks& note);
  // The clients' links that have changed enough to report, if a report is due.
  std::vector<fb::ClientLink> TakeChangedLinks();

  void SetAuthority(std::optional<ChannelId> authority);
  // Sends the status to every subscriber if it has changed, and returns whether it has. Those of a
  // crowd hear of it over several turns, and then only of the latest.
  bool Announce(const ServingStatus& status);

  // Subscribers are served from this store, which outlives the call of StopServing. `stored` says
  // that its commits are batches of storage.
  void Serve(const state::Store& store, bool stored = false);
  void StopServing();
  // The store has taken a commit. `entered` is as for CellIndex::Update.
  void Advance(const wire::Frame& frame, state::ChangeSet& changes, Time now,
               std::optional<std::span<const Cell>> entered = {});
  void KeepFailoverHistory() { failover_history_.Enable(); }

 private:
  struct Subscriber {
    Subscriber(const Subscription& of, ViewRequest request, SubscriberSet& set)
        : subscription(of),
          id(of.id),
          view(set.source_, set.index_, set.sections_, std::move(request)) {}
    const Subscription& subscription;
    ChannelId id;
    SubscriberView view;
    std::shared_ptr<sync::Sender> sender;  // Its session's link has it too.
    uint64_t resume_ticket = 0;            // 0 once another subscriber has resumed from this one.
    uint64_t announced = 0;                // The last of `announcements_` that it was sent.
    uint64_t sender_id = 0;
    bool keeps_pin = false;  // It left in the middle of a transfer, and may come back for the rest.
    bool resumed = false;
    bool crowded = false;                            // A stream whose cells are too many to list.
    size_t whole_place = 0;                          // In `whole_`, if its view is whole.
    std::optional<state::TieredCells> wanted_cells;  // While that change of view is postponed.
  };
  Subscriber* Find(ChannelId id);
  void AddSubscriber(const Subscription& subscription, uint64_t ticket);
  void KeepTransfer(Subscriber& subscriber);
  std::optional<InterruptedTransfers::Transfer> TakeTransfer(const Subscription& subscription);
  std::optional<ClientLink> LinkOf(ClientId client, ChannelId id) const;
  bool IsClaimedFor(const Subscription& subscription) const;
  void Wake(const Subscriber& subscriber) const;
  void SendStatus(Subscriber& subscriber) const;
  void ContinueAnnouncing();
  void OnViewsChanged();
  void TrimHistory(Time now);
  void ListWhole(Subscriber& subscriber);
  void UnlistWhole(const Subscriber& subscriber);
  void ChangeView(Subscriber& subscriber, state::TieredCells cells);
  void CountWork(size_t cells);
  void DoPostponed(bool with_views = true);
  void RestartSoon(Subscriber& subscriber);
  void Restart(Subscriber& subscriber);
  bool PostponeIndex(const state::Store& store);
  void OnIndexBuilt();
  // The rest of Advance, once the index has followed the commit.
  void FanOut(const wire::Frame& frame, state::ChangeSet& changes, Time now,
              const CellIndex::TouchedViewers& touched, bool regrouped);
  // The views that a commit may concern, some of them repeatedly.
  std::vector<SubscriberView*> ViewsToTell(const CellIndex::TouchedViewers& touched,
                                           bool regrouped);
  bool IsWide(size_t cells) const;
  // Tells a view of the commit. True if it has followed that at once, and has a new step.
  bool Tell(SubscriberView& view, const Subscriber& subscriber, const CommitNews& news);
  void CatchUpSomeViews();

  const TopicContext& context_;
  TopicEvents& events_;
  sync::Offloader& offloader_;
  sync::TopicSource source_{context_.options.history_bytes};
  CellIndex index_{[this](const state::Store& store) { return PostponeIndex(store); }};
  Sections sections_{source_, index_};
  RelayedSubscribers relayed_{source_, index_};
  AuthorityNotifier authority_{context_};
  InterruptedTransfers interrupted_;
  ClientLinkReports link_reports_;
  FailoverHistory failover_history_;
  std::optional<WriterPacing> writer_pacing_;  // While it serves a stored state.
  ServingStatus status_;
  uint64_t announcements_ = 0;
  uint64_t commit_ = 0;
  size_t commits_untrimmed_ = 0;
  sync::Sender::Counters departed_;

  std::map<ChannelId, Subscriber> subscribers_;  // Not those that relays serve.
  std::vector<Subscriber*> whole_;               // Those that every commit concerns.
  std::vector<Subscriber*> streams_;             // Those that are relays.
  absl::flat_hash_map<const SubscriberView*, const Subscriber*> by_view_;
  absl::flat_hash_map<uint64_t, Subscriber*> by_resume_ticket_;
  AuthorityNotifier::Clients clients_;

  // ---- What waits for a turn of the offloader.
  // Subscribers that have left, and whose views have yet to leave the index.
  std::vector<std::map<ChannelId, Subscriber>::node_type> leaving_;
  std::set<ChannelId> changing_view_;
  std::set<ChannelId> restarting_;  // Their views are paused meanwhile.
  std::deque<ChannelId> lagging_;   // Wide views that have yet to follow a commit, oldest first.
  // Of wide views that have followed commits since the last turn. It is apart from `work_`, so that
  // a stream of commits shuts out no join.
  size_t following_work_ = 0;
  std::optional<ChannelId> next_to_hear_;  // Of the status, while some subscriber has yet to.
  bool index_wanted_ = false;
  bool made_frames_ = false;  // The offloader's last step made frames for subscribers.
  size_t work_ = 0;           // Of joins, departures and changes of view, since the last turn.
};

}  // namespace mirrorbus::broker
