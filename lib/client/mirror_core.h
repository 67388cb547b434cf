// What stands behind a Mirror: turns its replica's steps into the application's callbacks.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "lib/client/bus_core.h"
#include "lib/client/reader.h"

namespace mirrorbus::client {

class Membership;
class MirrorMaps;

class MirrorCore final : sync::Replica::Listener, public std::enable_shared_from_this<MirrorCore> {
 public:
  // With no types, it takes on the publisher's.
  static absl::StatusOr<std::shared_ptr<MirrorCore>> Open(std::shared_ptr<BusCore> bus,
                                                          std::string_view topic,
                                                          std::vector<schema::TypePtr> types,
                                                          const SubscribeOptions& options,
                                                          bool everything);
  MirrorCore(std::shared_ptr<BusCore> bus, std::vector<schema::TypePtr> types,
             const SubscribeOptions& options);
  ~MirrorCore() override;
  // The session shares ownership until this is called.
  void Close();

  BusCore& bus() const { return *bus_; }
  const std::vector<schema::TypePtr>& types() const { return types_; }
  const std::vector<std::unique_ptr<Reader>>& readers() const { return readers_; }
  const Subscription& subscription() const { return subscription_; }
  const sync::Replica& replica() const { return replica_; }
  MirrorState state() const;
  absl::Status status() const;
  CommitInfo last_commit() const;
  void RequestBaseline();
  absl::Status SetMaxRate(double max_rate);
  absl::Status SetView(absl::StatusOr<state::CellSet> view);
  absl::Status ViewAll();
  bool HasCell(Cell cell) const;
  Membership& membership() const { return *membership_; }
  MirrorMaps* maps() const { return maps_.get(); }  // Null unless it has them.

  Reader::Callbacks on_any_change;
  std::deque<std::function<void(const CommitInfo&, bool)>> on_commit;
  std::deque<std::function<void(MirrorState)>> on_state;
  std::deque<std::function<void(const RepairReport&)>> on_repair;

 private:
  absl::Status Accept(const state::Store& store) override;
  bool WantsOldValues() const override;
  void OnChanged(std::optional<RepairMethod> repair) override;
  void OnReplaced(const state::Store* old) override;
  void OnStepped() override;

  Reader* FindReader(state::Bytes descriptor) const;
  template <class Visit>
  void ForEachReader(Visit visit) const;
  void Rebase(bool replaced);
  void OnMutated();
  // In the next Poll: sends what is due, and tells listeners of new predictions.
  void ScheduleFlush();
  void Flush();
  void SendView();
  void Linger();

  // Returns the readers of the types that are gone.
  std::vector<std::unique_ptr<Reader>> AdoptTypes(const state::Store& store);
  // Without `frame`, only the predictions have changed.
  void Announce(const std::vector<std::unique_ptr<Reader>>& retired, Reader::Changes changes,
                bool frame, std::optional<RepairMethod> repair);

  const std::shared_ptr<BusCore> bus_;
  const std::vector<schema::TypePtr> types_;
  std::vector<std::unique_ptr<Reader>> readers_;
  std::vector<std::unique_ptr<Reader>> map_readers_;
  sync::Replica replica_;
  Subscription subscription_;
  bool closed_ = false;
  const std::shared_ptr<Membership> membership_;
  std::unique_ptr<MirrorMaps> maps_;
  std::optional<state::CellSet> view_;  // The application's, without the cells of lazy values.
  bool view_changed_ = false;
  bool flush_scheduled_ = false;
  bool predictions_untold_ = false;
  MirrorState told_state_ = MirrorState::kConnecting;
  bool told_has_publisher_ = false;
};

}  // namespace mirrorbus::client
