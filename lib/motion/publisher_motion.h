// A publisher's recent commits of chosen fields, and the moments that its clients were showing.
#pragma once

#include <functional>
#include <list>
#include <map>

#include "lib/motion/recorded_collection.h"

namespace mirrorbus::motion {

class PublisherMotion {
 public:
  // `now` gives the time that a commit would have.
  explicit PublisherMotion(std::function<Micros()> now) : now_(std::move(now)) {}

  // The history starts with the next commit. The result lasts as long as this.
  absl::StatusOr<detail::PastRows*> Add(const schema::TypePtr& type,
                                        const detail::MotionRequest& request, Duration history);
  // Call this just before the store's open edits are committed. Any store that it was given before
  // must have lasted until now.
  void OnCommit(const state::Store& store, Micros time);
  // Call this before each write of a client runs, with its encoded fields.
  void OnWrite(ClientId client, detail::Bytes fields);
  void OnLeave(ClientId client) { moments_.erase(client); }

 private:
  class BoundedPast final : public detail::PastRows {
   public:
    BoundedPast(PublisherMotion& owner, const schema::TypePtr& type, ChosenFields fields,
                Micros history)
        : collection(owner.playback_, type, std::move(fields), history),
          owner_(owner),
          history_(history) {}

    detail::MotionRows& rows() override { return collection; }
    PublisherTime MomentOf(ClientId client) const override;
    PublisherTime Bound(PublisherTime moment) override;
    uint64_t moments_too_old() const override { return too_old_; }

    RecordedCollection collection;

   private:
    const PublisherMotion& owner_;
    const Micros history_;
    uint64_t too_old_ = 0;
  };

  const std::function<Micros()> now_;
  Playback playback_;
  std::list<BoundedPast> pasts_;
  const state::Store* store_ = nullptr;
  std::map<ClientId, Micros> moments_;  // Of the clients whose latest write gave one.
};

}  // namespace mirrorbus::motion
