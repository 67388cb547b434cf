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
  // These leave out a takeover.
  size_t subscribers() const { return subscribers_; }
  bool wants_maps() const { return want_maps_ != 0; }
  bool says_claimed() const { return say_claimed_ != 0; }

  void Add(Subscription subscription);
  // `deliberate` if it closed its channel, as opposed to losing its link.
  void Remove(Seat seat, bool deliberate);
  void Refuse(Seat seat, const Refusal& refusal);
  // Ends those for which `judge` gives a refusal.
  void RefuseIf(const std::function<std::optional<Refusal>(const Subscription&)>& judge);
  // The topic was removed, so what its subscribers remember of it no longer counts.
  void ForgetClaims();
  void SetView(Seat seat, state::CellSet cells);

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
      visit(entry.subscription, ticket, Applies(entry) && conditions_.admits && !entry.admitted);
  }

 private:
  struct Entry {
    Subscription subscription;
    bool admitted = false;
    bool inside = false;
  };
  // Those that read everything are the publisher itself, or admins.
  static bool Applies(const Entry& entry) { return !entry.subscription.wish.everything; }
  void Count(const Subscription& subscription, int change);
  void Place(uint64_t ticket);
  void Apply(uint64_t ticket, const Subscription& subscription) const;
  std::optional<Refusal> CheckClient(const Subscription& subscription) const;

  Audience& audience_;
  Conditions conditions_;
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
