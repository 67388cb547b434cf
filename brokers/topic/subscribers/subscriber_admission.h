// All of a topic's subscriptions, and which of them are let into its audience.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "brokers/directory/prefix_registry.h"
#include "brokers/topic/subscribers/pending_writes.h"
#include "brokers/topic/subscribers/subscriber_set.h"

namespace mirrorbus::broker {

// For the next broker.
fb::VerdictT PassedOn(const fb::Verdict& verdict, uint32_t channel);

// One that waits outside hears nothing, so it cannot take a topic that is loading for absent.
// Where both a service and an authority admit subscribers, the service is asked first.
class SubscriberAdmission {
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
    virtual void OnCredential(Seat seat) = 0;
  };

  struct Conditions {
    bool loading = false;
    bool takeover_ready = false;  // Nothing more will be stored of the last publisher's.
    bool admits = false;
    friend bool operator==(Conditions, Conditions) = default;
  };

  // `seed` is random.
  SubscriberAdmission(SubscriberSet& audience, const std::string& topic, uint32_t seed)
      : audience_(audience), topic_(topic), service_tickets_from_(uint64_t{seed} << 32) {}

  bool empty() const { return entries_.empty(); }
  // Its authority is sent them all at once, each time that it connects.
  size_t credential_bytes() const { return credential_bytes_; }
  // These leave out a takeover, and relays' streams.
  size_t subscribers() const { return subscribers_; }
  // By a subscriber that does not wait for a service's verdict.
  bool demanded() const { return subscribers_ > (service_.admits ? unscreened_ : 0); }
  // Whether a subscription of this asker's needs no further verdict.
  bool HasCleared(const ClientSession& peer, const Requester& asker) const;
  // Whether that may have changed for anyone, since the last call.
  bool TakeClearedChange() { return std::exchange(cleared_changed_, false); }
  bool wants_maps() const { return want_maps_ != 0; }
  bool says_claimed() const { return say_claimed_ != 0; }
  const Subscription* Find(Seat seat) const;
  // How many of that client's writes would be unconfirmed, with these.
  uint64_t PendingWith(Seat seat, const fb::Inputs& inputs);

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
  // Its judges hear of it again. If it is inside, it stays meanwhile.
  void SetCredential(Seat seat, std::vector<uint8_t> credential);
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
  // As those two, for the application that serves the topic's prefix.
  void SetService(const ServiceTerms& terms);
  void OnServiceVerdict(Seat from, const fb::Verdict& verdict);
  // The audience has another state, whose records may show a client id to be another user's.
  void CheckClients();
  // Lets in those that the audience had postponed, as far as it now has time for them.
  void PlacePostponed();

  // Calls visit(subscription, id, waits_for_admission).
  template <class Visit>
  void ForEach(Visit visit) const {
    for (const auto& [ticket, entry] : entries_)
      visit(entry.subscription, ticket,
            AwaitsService(entry) ||
                (Applies(entry) && conditions_ && conditions_->admits && !entry.admitted));
  }

 private:
  struct Entry {
    Subscription subscription;
    bool admitted = false;
    bool screened = false;  // A service has admitted it.
    bool cleared = false;   // It is counted in `cleared_`.
    bool inside = false;
    PendingWrites pending;
  };
  // Those that read everything are the publisher itself, or admins. A stream's riders apply.
  static bool Applies(const Entry& entry) {
    return !entry.subscription.wish.everything && !entry.subscription.wish.stream;
  }
  bool AwaitsService(const Entry& entry) const {
    return service_.admits && Applies(entry) && !entry.screened;
  }
  void SetCleared(Entry& entry, bool cleared);
  void Count(const Subscription& subscription, int change);
  void Suspend(Entry& entry);
  void Place(uint64_t ticket);
  void PlaceAll();
  // These do nothing unless there is such a judge, and the entry is for it to judge.
  void Apply(uint64_t ticket, const Entry& entry) const;
  void ApplyToService(uint64_t ticket, const Entry& entry) const;
  void WithdrawFromService(Seat service, uint64_t ticket, const Entry& entry) const;
  void RefuseByVerdict(const Entry& entry, const char* judge, bool evicted,
                       const fb::Verdict& verdict);
  std::optional<Refusal> CheckClient(const Subscription& subscription) const;

  SubscriberSet& audience_;
  const std::string& topic_;
  // A service's channel outlives the topic, so its late verdict must not fit a later topic's
  // ticket.
  const uint64_t service_tickets_from_;
  ServiceTerms service_;
  size_t unscreened_ = 0;                  // Of the entries that apply.
  std::map<std::string, size_t> cleared_;  // How many entries, by visitor.
  bool cleared_changed_ = false;
  Warden* warden_ = nullptr;
  std::optional<Conditions> conditions_;  // Nothing under a warden.
  std::optional<Seat> judge_;
  std::map<uint64_t, Entry> entries_;  // By ticket.
  std::map<Seat::Key, uint64_t> tickets_;
  uint64_t last_ticket_ = 0;
  std::set<uint64_t> postponed_;  // Tickets. They go in order, since the later of two twins wins.
  size_t credential_bytes_ = 0;
  size_t subscribers_ = 0;
  size_t want_maps_ = 0;
  size_t say_claimed_ = 0;
};

}  // namespace mirrorbus::broker
