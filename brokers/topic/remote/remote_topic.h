// A topic whose home is elsewhere. Its subscribers share one stream of frames, and all else that
// its clients ask goes to the home, which decides.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "brokers/topic/remote/offer_queue.h"
#include "brokers/topic/remote/publisher_proxy.h"
#include "brokers/topic/remote/upstream_replica.h"
#include "brokers/topic/subscribers/subscriber_admission.h"

namespace mirrorbus::broker {

// Subscribers are in branch.cc, and publishers and removals in branch_callers.cc.
class RemoteTopic final : Uplink::User, public SubscriberAdmission::Warden {
 public:
  // The topic's own, which outlive the branch.
  struct Parts {
    const std::string& name;
    const BrokerOptions& options;
    uint32_t broker_id = 0;
    const Time& now;
    SubscriberAdmission& gate;
    SubscriberSet& audience;
    sync::OffloaderSet& offloaders;
    std::function<void()> stir;                // Call Settle soon.
    std::function<void()> on_listing_changed;  // Only under a direct publisher.
    std::function<void()> on_erased;
  };

  // Nobody is in the audience. `uplink` is null while the home is not known.
  RemoteTopic(Parts parts, Uplink* uplink);
  // Leaves nobody in the audience, and sends its publishers round again. Then drop it.
  void Dissolve();

  bool direct() const { return uplink_ != nullptr && uplink_->direct() != nullptr; }
  const sync::Replica* replica() const { return stream_ ? &stream_->replica() : nullptr; }
  const state::Store* store() const { return stream_ ? stream_->replica().store() : nullptr; }
  bool has_publisher() const { return stream_ && stream_->News().publishers_epoch != 0; }
  bool has_callers() const { return !callers_.empty(); }
  // It has no publisher or removal, and waits for none to come back.
  bool at_rest() const { return callers_.empty() && !interrupted_; }
  bool HasPublisher(const ClientSession& peer) const;
  // A smaller stream has been enough for a while.
  bool NeedsSettling() const;

  struct Counters {
    uint64_t commits = 0;
    uint64_t bytes = 0;
    uint64_t divergences = 0;
    uint64_t inputs_dropped = 0;
    uint64_t frames_abandoned = 0;
  };
  Counters counters() const;

  void Forward(Seat seat, const fb::Inputs& inputs);
  void Publish(const Claim& claim);
  void Remove(Seat seat, const Requester& asker);
  void OnVerdict(Seat seat, const fb::Verdict& verdict);
  // For a publisher or a removal. Subscribers leave through the gate.
  // The home keeps the topic for a holder for `keep`.
  void Leave(Seat seat, bool deliberate, Duration keep = {});
  // Ends the publishers for which `judge` gives a refusal.
  void RefuseIf(const std::function<std::optional<Refusal>(const Claim&)>& judge);
  // Picks the stream, says what is new, and lets in the subscribers that it has caught up with.
  void Settle();
  // Call it a few times a second.
  void Sweep();
  void TellHome(Seat rider, const fb::ClientLink& link);

 private:
  struct Rider {
    const Subscription* subscription = nullptr;
    uint32_t channel = 0;
    std::optional<Need> need;  // Once the home has seated it.
    sync::Position from;
    bool replayed = false;  // It is older than the uplink's session.
  };
  // A publisher or a removal. With no channel, it waits for a way to the home.
  struct Caller {
    Claim claim;  // Epoch 0 for a removal.
    uint32_t channel = 0;
    std::shared_ptr<PublisherProxy> passage;
  };

  void OnAdded(const Subscription& subscription) override;
  void OnRemoved(Seat seat, bool deliberate) override;
  void OnView(Seat seat) override;
  void OnCredential(Seat seat) override;
  void OnUp() override;
  void OnDown() override;
  void OnRoom() override;
  void OnNote(uint32_t channel, const fb::Note& note) override;
  void OnAck(uint32_t channel, const sync::Sender& sender) override;

  bool CanPass(const Requester& asker) const;
  uint32_t OpenFor(Seat seat);
  void CloseChannel(uint32_t channel, bool lost, Duration keep = {});
  void Offer(Rider& rider);
  void SetNeed(Rider& rider, bool seated);
  void OnRiderNote(Rider& rider, const fb::Note& note);
  void OnStreamEnded(const absl::Status& cause);
  bool MayEnter(const Rider& rider) const;
  Need Needed() const;
  void ChooseStream();
  void Retire(std::shared_ptr<UpstreamReplica>& stream);

  Caller* Call(const Claim& claim);
  void OnCallerNote(Caller& caller, const fb::Note& note);
  void Recall(Seat seat);
  void Recall();

  const Parts parts_;
  std::map<uint32_t, Seat> seats_;  // By the channel upstream.
  std::map<Seat::Key, Rider> riders_;
  std::map<Seat::Key, Caller> callers_;
  // Of the last publisher that was cut off in the middle of a transfer.
  std::shared_ptr<PublisherProxy> interrupted_;
  Time interrupted_until_;
  OfferQueue offers_;
  std::set<Seat::Key> outside_;  // Seated, and waiting for the stream.
  std::array<size_t, 3> needs_{};
  size_t crowd_ = 0;  // How many riders there were when their cells became too many.

  std::shared_ptr<UpstreamReplica> stream_;
  std::shared_ptr<UpstreamReplica> next_;  // It takes over once it is fresh.
  Time shrink_at_ = wire::kNever;
  Counters past_;
};

}  // namespace mirrorbus::broker
