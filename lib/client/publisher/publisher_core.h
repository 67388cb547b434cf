// The implementation of Publisher: its open edits, its commits, and taking over a topic's state.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "lib/loop/bus_core.h"
#include "lib/loop/poll_task.h"
#include "lib/writes/collection_writer.h"
#include "mirrorbus/motion.h"
#include "mirrorbus/mutator.h"

namespace mirrorbus::motion {
class PublisherMotion;
}

namespace mirrorbus::client {

class Authority;
class EventWriter;

class PublisherCore : public std::enable_shared_from_this<PublisherCore> {
 public:
  static absl::StatusOr<std::shared_ptr<PublisherCore>> Open(std::shared_ptr<BusCore> bus,
                                                             std::string_view topic,
                                                             PublishRequest request);
  PublisherCore(std::shared_ptr<BusCore> bus, PublishRequest request);
  ~PublisherCore();

  const std::vector<schema::TypePtr>& types() const { return publication_.request.types; }
  detail::RowWriter& writer(size_t index) { return *writers_[index]; }
  BusCore& bus() const { return *bus_; }
  const PublisherChannel& publication() const { return publication_; }
  const state::Head& head() const { return edits_.draft->store().head; }
  const state::Origin& origin() const { return edits_.draft->store().origin(); }
  PublisherState state() const;
  uint64_t unacked_commits() const;

  absl::Status Commit(uint64_t tick);
  void Abandon();
  absl::Status Close(std::optional<Duration> linger);
  void OnLoaded(std::function<void()> callback);
  absl::Status AddMutator(std::string_view name, state::Bytes descriptor,
                          detail::RawMutator mutator);
  absl::Status AddCallHandler(std::string_view name, state::Bytes descriptor,
                              detail::RawMutator handler);
  absl::StatusOr<detail::PastRows*> Remember(state::Bytes descriptor,
                                             const detail::MotionRequest& request,
                                             Duration history);
  absl::Status Emit(state::Bytes descriptor, const detail::Record& record,
                    const EmitOptions& options);
  uint64_t events_dropped() const;
  // Null unless the publisher is an authority.
  Authority* authority() const { return authority_.get(); }

  std::deque<std::function<void(PublisherState)>> on_state;
  bool closed = false;  // No more callbacks may start, though one may still be running.

 private:
  class Takeover;
  void MakeAuthority();
  void MakeEventWriter();
  void OnGranted();
  void ScheduleDelivery(Time time);
  void Deliver();
  void ReportState();
  void NotifyServices();
  bool HasOpenEdits() const;
  // Continues from the state that the broker holds. `held` is null if it holds none.
  absl::Status FinishTakeover(const state::Store* held);

  const std::shared_ptr<BusCore> bus_;
  PublisherChannel publication_;
  OpenEdits edits_;
  std::unique_ptr<state::Draft> placeholder_;  // Editors from before a takeover point into it.
  std::vector<std::unique_ptr<CollectionWriter>> writers_;
  std::unique_ptr<EventWriter> events_;  // Null unless the state has a collection of events.
  state::ChangeSet changes_;
  std::deque<std::function<void()>> on_loaded_;
  PublisherState reported_ = PublisherState::kConnecting;
  std::shared_ptr<Takeover> takeover_;
  std::unique_ptr<Authority> authority_;
  std::unique_ptr<motion::PublisherMotion> motion_;  // Null until Remember.
  bool close_has_run_ = false;
  PollTask<PublisherCore> deliver_{*bus_, *this, &PublisherCore::Deliver};
  PollTask<PublisherCore> report_state_{*bus_, *this, &PublisherCore::ReportState};
  PollTask<PublisherCore> notify_services_{*bus_, *this, &PublisherCore::NotifyServices};
};

}  // namespace mirrorbus::client
