// One topic in the broker: a replica of its publisher, which is the source of its subscribers.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "brokers/audience.h"
#include "brokers/claims.h"

namespace mirrorbus::broker {

class Topic final : sync::Replica::Listener {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;
    // It gained or lost a publisher or a state.
    virtual void OnListingChanged(const Topic& topic) = 0;
    virtual void Log(const std::string& line) = 0;
  };

  Topic(std::string name, size_t history_bytes, uint32_t seed, Observer& observer);

  const std::string& name() const { return name_; }
  // Subscribers alone do not make a topic exist.
  bool listed() const { return has_publisher() || replica_->store() != nullptr; }
  bool has_publisher() const { return claims_.holder().has_value(); }
  bool in_use() const { return !claims_.empty() || audience_.size() != 0; }
  std::unique_ptr<fb::TopicEntryT> Entry() const;
  const sync::Replica& replica() const { return *replica_; }
  const sync::Source& source() const { return source_; }

  Audience& audience() { return audience_; }

  void Subscribe(Seat seat, const fb::Subscribe& subscribe);
  void Publish(const Claim& claim, Time now);
  void Leave(Seat seat, bool deliberate, Time now);
  // Forgets its state. It has no publisher.
  void Clear();
  void OnTimer(Time now);
  Time Deadline(Time now) const { return claims_.Deadline(now); }

  Time abandoned_since = wire::kNever;

 private:
  void OnAdvanced(const wire::Frame& frame, state::ChangeSet& changes, Time now) override;
  bool TakesViews() const override { return false; }
  void OnDisturbed() override;
  void OnReplaced(const state::Store* old) override;
  void OnStepped() override;

  void Carry(const Claims::Decisions& decisions, Time now);
  void ProbeHolder();
  uint64_t served_epoch() const;

  void Announce();

  const std::string name_;
  const uint32_t seed_;
  Observer& observer_;
  std::shared_ptr<sync::Replica> replica_;
  sync::Source source_;
  Claims claims_;
  Audience audience_{source_};
  uint64_t told_epoch_ = 0;
  uint64_t told_publisher_ = 0;
  bool told_listed_ = false;
};

}  // namespace mirrorbus::broker
