// All of a topic's subscriptions, and which of them are let into its audience.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "brokers/audience.h"

namespace mirrorbus::broker {

// One that waits outside hears nothing, so it cannot take a topic that is loading for absent.
class Gate {
 public:
  static constexpr size_t kMaxReasonBytes = 1024;

  // While a topic's home is elsewhere, this decides who is let in, through Admit.
  class Warden {
   public:
    virtual ~Warden() = default;
    // The subscription stays where it is until it is removed.
    virtual void OnAdded(const Subscription& subscription) = 0;
    virtual void OnRemoved(Seat seat, bool deliberate) = 0;
    virtual void OnView(Seat seat) = 0;
  };

  struct Conditions {
    bool loading = false;
    bool takeover_ready = false;  // Nothing more will be stored of the last publisher's.
    bool admits = false;
    friend bool operator==(Conditions, Conditions) = default;
  };

  explicit Gate(Audience& audience) : audience_(audience) {}

  bool empty() const { return entries_.empty(); }
  // Its authority is sent them all at once, each time that it connects.
  size_t credential_bytes() const { return credential_bytes_; }
  // These leave out a takeover, and relays' streams.
  size_t subscribers() const { return subscribers_; }
  bool wants_maps() const { return want_maps_ != 0; }
  bool says_claimed() const { return say_claimed_ != 0; }
  const Subscription* Find(Seat seat) const;

  void Add(Subscription subscription);
  // `deliberate` if it closed its channel, as opposed to losing its link.
  void Remove(Seat seat, bool deliberate);
  void Refuse(Seat seat, const Refusal& refusal);
  // Ends those for which `judge` gives a refusal.
  void RefuseIf(const std::function<std::optional<Refusal>(const Subscription&)>& judge);
  // The topic was removed, so what its subscribers remember of it no longer counts.
  void ForgetClaims();
  void SetView(Seat seat, state::CellSet cells);
  void SetMinInterval(Seat seat, Duration min_interval);
  // Ends it so that its client, if that is still there, subscribes again.
  void Recall(Seat seat);
  void RecallTakeovers();

  // Takes everyone out of the audience, and forgets who was admitted.
  void Expel();
  // After Expel. Null if the home is now here: then nobody enters before the next Set.
  void SetWarden(Warden* warden);
  void Admit(Seat seat, bool admitted);

  void Set(Conditions conditions);
  // Who admits subscribers from now on. It hears of them all, and those inside stay meanwhile.
  void SetJudge(std::optional<Seat> judge);
  void OnVerdict(Seat from, const fb::Verdict& verdict);
  // The audience has another state, whose records may show a client id to be another user's.
  void CheckClients();

  // Calls visit(subscription, id, waits_for_admission).
  template <class Visit>
  void ForEach(Visit visit) const {
    for (const auto& [ticket, entry] : entries_)
      visit(entry.subscription, ticket,
            Applies(entry) && conditions_ && conditions_->admits && !entry.admitted);
  }

 private:
  struct Entry {
    Subscription subscription;
    bool admitted = false;
    bool inside = false;
  };
  // Those that read everything are the publisher itself, or admins. A stream's riders apply.
  static bool Applies(const Entry& entry) {
    return !entry.subscription.wish.everything && !entry.subscription.wish.stream;
  }
  void Count(const Subscription& subscription, int change);
  void Suspend(Entry& entry);
  void Place(uint64_t ticket);
  void Apply(uint64_t ticket, const Subscription& subscription) const;
  std::optional<Refusal> CheckClient(const Subscription& subscription) const;

  Audience& audience_;
  Warden* warden_ = nullptr;
  std::optional<Conditions> conditions_;  // Nothing under a warden.
  std::optional<Seat> judge_;
  std::map<uint64_t, Entry> entries_;  // By ticket.
  std::map<Seat::Key, uint64_t> tickets_;
  uint64_t last_ticket_ = 0;
  size_t credential_bytes_ = 0;
  size_t subscribers_ = 0;
  size_t want_maps_ = 0;
  size_t say_claimed_ = 0;
};

}  // namespace mirrorbus::broker
