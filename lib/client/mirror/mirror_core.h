// The implementation of Mirror. It turns each step of its replica into the application's callbacks.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "lib/client/mirror/collection_reader.h"
#include "lib/events/event_reader.h"
#include "lib/loop/bus_core.h"
#include "lib/loop/poll_task.h"
#include "mirrorbus/mirror.h"

namespace mirrorbus::motion {
class MirrorMotion;
}

namespace mirrorbus::client {

class AbandonedSlots;
class LocalStore;
class AuthorityClient;
class MirrorMaps;
struct Slot;

class MirrorCore final : sync::Replica::Listener, public std::enable_shared_from_this<MirrorCore> {
 public:
  using Readers = std::vector<std::unique_ptr<CollectionReader>>;

  // With no types, the mirror takes on the publisher's. With a `slot`, it is a hidden mirror that
  // only sends that slot's writes.
  static absl::StatusOr<std::shared_ptr<MirrorCore>> Open(std::shared_ptr<BusCore> bus,
                                                          std::string_view topic,
                                                          std::vector<schema::TypePtr> types,
                                                          const SubscribeOptions& options,
                                                          bool everything, Slot* slot = nullptr);
  MirrorCore(std::shared_ptr<BusCore> bus, std::vector<schema::TypePtr> types,
             const SubscribeOptions& options);
  ~MirrorCore() override;
  // The session shares ownership until this is called. `run_callbacks` is for the writes' outcomes.
  CloseReport Close(std::optional<Duration> linger, bool run_callbacks);

  BusCore& bus() const { return *bus_; }
  const std::vector<schema::TypePtr>& types() const { return types_; }
  const Readers& readers() const { return readers_; }
  const MirrorChannel& subscription() const { return subscription_; }
  const sync::Replica& replica() const { return replica_; }
  MirrorState state() const;
  absl::Status status() const;
  // Gives status() or, while the mirror is unverified, why the bus cannot connect.
  absl::Status obstacle() const;
  absl::Status store_status() const;
  // Says that this many writes are unconfirmed, and why.
  std::string DescribePending(size_t count) const;
  CommitInfo last_commit() const;
  void RequestBaseline();
  absl::Status SetMaxRate(double max_rate);
  absl::Status SetCredential(SecretSource::Secret given);
  // As SetCredential, but the caller must serve the bus.
  absl::Status PresentCredential(SecretSource::Secret given);
  // The list is from CheckView or ListTiers.
  absl::Status SetView(absl::StatusOr<std::vector<Cell>> view);
  absl::Status ViewAll();
  bool HasCell(Cell cell) const;
  absl::StatusOr<detail::MotionRows*> Smooth(state::Bytes descriptor,
                                             const detail::MotionRequest& request);
  std::optional<PublisherTime> AdvanceMotion();
  void Replay(const detail::ReplayRequest& request) const;
  uint64_t events_missed() const { return events_missed_; }
  AuthorityClient& client() const { return *client_; }
  MirrorMaps* maps() const { return maps_.get(); }  // Null without SubscribeOptions::maps.

  CollectionReader::Callbacks on_any_change;
  std::deque<std::function<void(const CommitInfo&, bool)>> on_commit;
  std::deque<std::function<void(MirrorState)>> on_state;
  std::deque<std::function<void(const RepairReport&)>> on_repair;
  std::deque<std::function<void(const detail::RowView&, const EventInfo&)>> on_event;
  std::deque<std::function<void(uint64_t)>> on_events_missed;

 private:
  absl::Status Accept(const state::Store& store) override;
  bool WantsOldValues() const override;
  void BeforeChange() override { events_.BeforeChange(); }
  bool MakesSections() const override { return false; }
  void OnChanged(std::optional<RepairMethod> repair) override;
  void OnReplaced(const state::Store* old) override;
  void OnStepped() override;

  CollectionReader* FindReader(state::Bytes descriptor) const;
  template <class Visit>
  void ForEachReader(Visit visit) const;
  void Rebase(bool replaced);
  void OnLogChanged(bool mutated);
  // Makes the next Poll send what is due, and report new predictions to listeners.
  void ScheduleFlush();
  void Flush();
  void SendView();
  // As MirrorChannel::replace_client.
  bool ReplaceClient();
  void Linger(std::optional<Duration> linger);
  // Gives every pending write an outcome, and lets go of the local store.
  void EndWrites(const absl::Status& cause, bool save_state);

  // What the collections show: the replica's state, or until there is one the local store's.
  const state::Store* shown() const;
  bool ShowsWholeCommit() const { return replica_.store() == nullptr || replica_.intact(); }
  void Show(const state::Store& store, std::optional<RepairMethod> repair);
  absl::Status OpenLocalStore(const SubscribeOptions& options, bool everything, Slot* slot);
  void ShowStoredState();
  void SaveState();
  // Schedules the next save of the state, and the next search for abandoned slots.
  void ScheduleStoreWork();
  void OnSaveDue();

  // Gives the mirror the store's types, and returns the readers of the types that are gone.
  Readers AdoptTypes(const state::Store& store);
  // Runs the application's callbacks. If `frame` is false, only the predictions have changed.
  void Announce(const Readers& retired, CollectionReader::Changes changes, bool frame,
                std::optional<RepairMethod> repair);
  void AnnounceEvents();

  const std::shared_ptr<BusCore> bus_;
  const std::vector<schema::TypePtr> types_;
  Readers readers_;
  Readers map_readers_;
  sync::Replica replica_;
  MirrorChannel subscription_;
  bool closed_ = false;
  const std::shared_ptr<AuthorityClient> client_;
  std::unique_ptr<MirrorMaps> maps_;
  std::optional<std::vector<Cell>> view_;  // The application's, without the cells of lazy values.
  std::unique_ptr<motion::MirrorMotion> motion_;  // Null until Smooth.
  EventReader events_{bus_->network().Now()};
  uint64_t events_missed_ = 0;
  std::unique_ptr<LocalStore> local_;
  std::unique_ptr<AbandonedSlots> abandoned_;
  std::unique_ptr<state::Store> stored_state_;
  bool hidden_ = false;
  bool state_unsaved_ = false;
  PollTask<MirrorCore> save_state_{*bus_, *this, &MirrorCore::OnSaveDue};
  PollTask<MirrorCore> search_slots_{*bus_, *this, &MirrorCore::ScheduleStoreWork};
  bool view_changed_ = false;
  bool flush_scheduled_ = false;
  bool predictions_unreported_ = false;
  MirrorState reported_state_ = MirrorState::kConnecting;
  bool reported_has_publisher_ = false;
};

}  // namespace mirrorbus::client
