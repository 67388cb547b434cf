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

#include "lib/session/dialer.h"
#include "lib/session/session.h"

namespace mirrorbus::broker {

using wire::Time;

// Makes a network for endpoints that are separated by commas. It is not open yet.
using Dial = std::function<absl::StatusOr<std::unique_ptr<transport::Network>>(
    const std::string& endpoints)>;

// Unlike a bus it never gives up, and its channels end with its session.
class Uplink final : client::Dialer::Listener {
 public:
  static constexpr Duration kRetryInterval = std::chrono::seconds(1);

  class User {
   public:
    User(const User&) = delete;
    User& operator=(const User&) = delete;
    virtual ~User();
    virtual void OnUp() = 0;
    // Its channels are gone.
    virtual void OnDown() = 0;
    virtual void OnNote(uint32_t channel, const fb::Note& note) = 0;
    virtual void OnAck(uint32_t /*channel*/, const sync::Sender& /*sender*/) {}
    // Its turn to post a few notes, after AwaitRoom.
    virtual void OnRoom() {}

   protected:
    // Null if there is nowhere to connect to. Otherwise it outlives the user.
    explicit User(Uplink* uplink);
    bool linked() const { return uplink_ != nullptr && uplink_->up(); }
    // While the uplink is up, to a broker. Users that have much to post take turns.
    void AwaitRoom();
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
  bool unused() const { return users_.empty(); }
  Time last_heard() const { return last_heard_; }  // Or when it was made.
  // Why it is not up.
  const absl::Status& health() const { return health_; }
  // The bytes are of all its sessions. The times and rates are zero while it is not connected.
  LinkStats link_stats() const;
  // Null unless it is up, to a direct publisher.
  client::Session* direct() const { return direct_.get(); }

  // ---- While it is up, to a broker.
  sync::Link& link() { return *dialer_->link; }
  // Whether more requests would leave room for inputs, and keep nobody else from a turn.
  bool HasRoom() const { return awaiting_room_.empty() && NotesAreFew(); }
  uint32_t Open(User& user);
  template <class T>
  void Post(T note) {
    link().Post(wire::Note(std::move(note)));
  }
  // Harmless for channel 0. `lost` is for a client that did not ask for it.
  void Close(uint32_t channel, bool lost, Duration keep = {});

  // Its network's descriptor may be readable.
  void Wake() { woken_ = true; }
  // Acts on one message. False if there was none.
  bool Receive(Time now);
  void Flush(Time now);
  Time Deadline() const;

  sync::ReplicaSet replicas;

 private:
  void OnWelcome() override;
  void OnLost() override;
  void OnRefused(const absl::Status& cause) override {
    failure_ = absl::UnavailableError(cause.message());
  }
  void OnNote(const fb::Note& note) override;
  void OnAck(uint32_t channel, const sync::Sender& sender) override;

  bool NotesAreFew() const;
  void GiveTurns();
  void Connect(Time now);
  void Fail(Time now);
  std::string Name() const;
  // Puts the upstream's name before the cause.
  void SetHealth(const absl::Status& cause);
  void ChangeHealth(const absl::Status& health);
  void Tell(void (User::*event)());

  std::vector<std::string> endpoints_;
  const Dial& dial_;
  const std::function<void(const std::string&)> log_;
  const BusOptions options_;
  std::unique_ptr<transport::Network> network_;
  std::optional<client::Dialer> dialer_;
  std::unique_ptr<client::Session> direct_;
  bool try_direct_ = false;
  bool switched_ = false;  // The other wiring has just been refused.
  absl::Status failure_;   // Of the network in hand.
  absl::Status health_;
  Time next_try_;
  Time last_heard_;
  bool woken_ = false;
  bool readable_ = false;
  bool disconnected_ = false;

  std::map<uint64_t, User*> users_;
  std::deque<uint64_t> awaiting_room_;
  uint64_t last_user_ = 0;
  std::map<uint32_t, User*> channels_;
  uint32_t last_channel_ = 0;
};

}  // namespace mirrorbus::broker
