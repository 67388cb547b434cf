// What stands behind a Publisher.
#pragma once

#include <memory>
#include <set>
#include <string_view>
#include <vector>

#include "lib/client/bus_core.h"
#include "lib/state/draft.h"

namespace mirrorbus::client {

class Authority;

class PublisherCore : public std::enable_shared_from_this<PublisherCore> {
 public:
  static absl::StatusOr<std::shared_ptr<PublisherCore>> Open(std::shared_ptr<BusCore> bus,
                                                             std::string_view topic,
                                                             std::vector<schema::TypePtr> types,
                                                             const PublishOptions& options);
  PublisherCore(std::shared_ptr<BusCore> bus, std::vector<schema::TypePtr> types,
                const PublishOptions& options);
  ~PublisherCore();

  const std::vector<schema::TypePtr>& types() const { return types_; }
  detail::RowWriter& writer(size_t index);
  BusCore& bus() const { return *bus_; }
  const Publication& publication() const { return publication_; }
  const state::Head& head() const { return draft_->store().head; }
  const state::Origin& origin() const { return draft_->store().origin(); }
  PublisherState state() const;
  uint64_t unacked_commits() const;

  absl::Status Commit(uint64_t tick);
  void Abandon();
  // Null unless it is one.
  Authority* authority() const { return authority_.get(); }

  bool closed = false;  // Its handle is gone, though a callback may still be running.

 private:
  class Writer;
  class Takeover;
  absl::Status CheckWritable() const;
  void StartTakeover();
  void ScheduleDelivery(Time time);
  // Null if the broker holds nothing.
  absl::Status FinishTakeover(const state::Store* held);

  const std::shared_ptr<BusCore> bus_;
  const std::vector<schema::TypePtr> types_;
  Publication publication_;
  std::unique_ptr<state::Draft> draft_;
  std::unique_ptr<state::Draft> placeholder_;  // Editors from before a takeover point into it.
  std::vector<std::unique_ptr<Writer>> writers_;
  state::ChangeSet changes_;
  absl::Status edit_error_;
  bool awaiting_state_ = false;
  std::shared_ptr<Takeover> takeover_;
  std::unique_ptr<Authority> authority_;
  std::set<Time> deliveries_;  // Those that are scheduled.
};

}  // namespace mirrorbus::client
