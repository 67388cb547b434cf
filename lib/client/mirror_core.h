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

class MirrorCore final : sync::Replica::Listener {
 public:
  // With no types, it takes on the publisher's.
  static absl::StatusOr<std::shared_ptr<MirrorCore>> Open(std::shared_ptr<BusCore> bus,
                                                          std::string_view topic,
                                                          std::vector<schema::TypePtr> types,
                                                          const SubscribeOptions& options);
  MirrorCore(std::shared_ptr<BusCore> bus, std::vector<schema::TypePtr> types, bool hold_on_gap);
  // The session shares ownership until this is called.
  void Close();

  BusCore& bus() const { return *bus_; }
  const std::vector<schema::TypePtr>& types() const { return types_; }
  const std::vector<std::unique_ptr<Reader>>& readers() const { return readers_; }
  const Subscription& subscription() const { return subscription_; }
  const sync::Replica& replica() const { return replica_; }
  MirrorState state() const;
  absl::Status status() const;
  CommitInfo commit() const;
  void RequestBaseline();
  absl::Status SetView(absl::StatusOr<state::CellSet> view);
  bool HasCell(Cell cell) const;
  Membership& membership() const { return *membership_; }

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

  // Returns the readers of the types that are gone.
  std::vector<std::unique_ptr<Reader>> AdoptTypes(const state::Store& store);
  void Announce(const std::vector<std::unique_ptr<Reader>>& retired, Reader::Changes changes,
                std::optional<RepairMethod> repair);

  const std::shared_ptr<BusCore> bus_;
  const std::vector<schema::TypePtr> types_;
  std::vector<std::unique_ptr<Reader>> readers_;
  sync::Replica replica_;
  Subscription subscription_;
  bool closed_ = false;
  const std::shared_ptr<Membership> membership_;
  MirrorState told_state_ = MirrorState::kConnecting;
  bool told_has_publisher_ = false;
};

}  // namespace mirrorbus::client
