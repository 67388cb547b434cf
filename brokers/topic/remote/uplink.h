// A broker's connection to another broker, or to a direct publisher, which its topics share.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "brokers/common/requester.h"
#include "lib/session/dialer.h"
#include "lib/session/session.h"

namespace mirrorbus::broker {

using wire::Time;

// Makes a network for endpoints that are separated by commas. It is not open yet.
using Dial = std::function<absl::StatusOr<std::unique_ptr<transport::Network>>(
    const std::string& endpoints)>;

// Unlike a bus, an uplink never gives up, and its channels end with its session.
class Uplink final : client::Dialer::SessionListener {
 public:
  static constexpr Duration kRetryInterval = std::chrono::seconds(1);

  // Opens channels on the uplink, and hears what happens to them and to the uplink.
  class ChannelOwner {
   public:
    ChannelOwner(const ChannelOwner&) = delete;
    ChannelOwner& operator=(const ChannelOwner&) = delete;
    virtual ~ChannelOwner();
    virtual void OnUp() {}
    // The session has ended, and the owner's channels with it.
    virtual void OnDown() {}
    // The owner's turn to go on from OnDown, after ReleaseLater. It adds to the turn's `work`, and
    // returns false if it has stopped because that is heavy.
    virtual bool ReleaseSome(size_t& /*work*/) { return true; }
    virtual void OnNote(uint32_t channel, const fb::Note& note) = 0;
    virtual void OnAck(uint32_t /*channel*/, const sync::Sender& /*sender*/) {}
    // The owner's turn to post a few notes, after AwaitRoom.
    virtual void OnRoom() {}

   protected:
    // `uplink` is null if there is nowhere to connect to. Otherwise it outlives the owner.
    explicit ChannelOwner(Uplink* uplink);
    bool linked() const { return uplink_ != nullptr && uplink_->up(); }
    bool direct() const { return uplink_ != nullptr && uplink_->direct() != nullptr; }
    // Brokers of a cluster can take each other for a topic's home for a moment. A request that has
    // come round to this broker again then waits.
    bool CanForward(const Requester& requester, uint32_t this_broker) const {
      return linked() && !requester.HasPassed(this_broker);
    }
    // While the uplink is up, to a broker. Owners that have much to post take turns.
    void AwaitRoom();
    // From OnDown. No new session starts until ReleaseSome has returned true.
    void ReleaseLater() { uplink_->releasing_.push_back(id_); }
    Uplink* const uplink_;

   private:
    friend class Uplink;
    uint64_t id_ = 0;
    bool awaits_room_ = false;
  };

  Uplink(const std::string& endpoints, const Dial& dial, Time now,
         std::function<void(const std::string&)> log);

  const std::string& endpoint() const { return endpoints_.front(); }
  bool up() const { return direct_ || (dialer_ && dialer_->link); }
  bool unused() const { return owners_.empty(); }
  Time last_heard() const { return last_heard_; }  // Or when it was made.
  // Why the uplink is not up.
  const absl::Status& health() const { return health_; }
  // The bytes are of all its sessions. The times and rates are zero while it is not connected.
  LinkStats link_stats() const;
  // Null unless it is up, to a direct publisher.
  client::Session* direct() const { return direct_.get(); }

  // ---- While it is up, to a broker.
  sync::Link& link() { return *dialer_->link; }
  // Whether more requests would leave room for inputs, and keep nobody else from a turn.
  bool HasRoom() const { return awaiting_room_.empty() && NotesAreFew(); }
  uint32_t Open(ChannelOwner& owner);
  template <class T>
  void Post(T note) {
    link().Post(wire::Note(std::move(note)));
  }
  // Harmless for channel 0. `lost` if the client lost its link, and did not close the channel.
  void Close(uint32_t channel, bool lost, Duration keep = {});

  // The network's descriptor may be readable.
  void Wake() { inbox_ = Inbox::kSignalled; }
  // Acts on one message. False if there was none.
  bool Receive(Time now);
  void Flush(Time now);
  Time Deadline() const;

  sync::ReplicaSet replicas;

 private:
  // Of the network in hand. A session with the upstream comes and goes while it is kOpen.
  enum class NetworkState {
    kWaiting,  // There is no network until `next_try_`.
    kOpen,
    kDraining,  // The connection has closed, and what arrived before that is still being read.
    kFailed,    // The next Flush drops the network.
  };
  enum class Inbox { kEmpty, kReadable, kSignalled };
  // What the upstream is taken to be. If it proves to be the other, that is tried at once.
  enum class UpstreamKind { kBroker, kDirect };
  enum class WiringAttempt { kFirstWiring, kOtherWiring };

  void OnWelcome() override;
  void OnLost() override;
  void OnRefused(const absl::Status& cause) override {
    Fail(absl::UnavailableError(cause.message()));
  }
  void OnNote(const fb::Note& note) override;
  void OnAck(uint32_t channel, const sync::Sender& sender) override;

  bool NotesAreFew() const;
  void GiveTurns();
  // True once no owner has anything left of the last session.
  bool ContinueReleasing();
  void Connect(Time now);
  void Fail(absl::Status cause);
  void DropNetwork(Time now);
  std::string Name() const;
  // Puts the upstream's name before the cause.
  void SetHealth(const absl::Status& cause);
  void ChangeHealth(const absl::Status& health);
  void NotifyOwners(void (ChannelOwner::*event)());

  std::vector<std::string> endpoints_;
  const Dial& dial_;
  const std::function<void(const std::string&)> log_;
  const BusOptions options_;
  std::unique_ptr<transport::Network> network_;
  std::optional<client::Dialer> dialer_;
  std::unique_ptr<client::Session> direct_;
  NetworkState state_ = NetworkState::kWaiting;
  Inbox inbox_ = Inbox::kEmpty;
  wire::EnvelopeReader reader_;
  UpstreamKind wiring_ = UpstreamKind::kBroker;
  WiringAttempt attempt_ = WiringAttempt::kFirstWiring;
  absl::Status failure_;  // In kFailed.
  absl::Status health_;
  Time next_try_;
  Time last_heard_;

  std::map<uint64_t, ChannelOwner*> owners_;
  std::deque<uint64_t> awaiting_room_;
  std::deque<uint64_t> releasing_;
  uint64_t last_owner_ = 0;
  std::map<uint32_t, ChannelOwner*> channels_;
  uint32_t last_channel_ = 0;
};

}  // namespace mirrorbus::broker
