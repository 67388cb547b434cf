// All of a topic's subscriptions, whether they are served yet or not.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "brokers/topic/subscribers/pending_writes.h"
#include "brokers/topic/subscribers/subscriber_admission.h"
#include "brokers/topic/subscribers/subscriber_set.h"

namespace mirrorbus::broker {

// A subscription enters the SubscriberSet once it is admitted and the topic is ready for it. Until
// then its client hears nothing, and so cannot take a topic that is loading for absent.
class SubscriptionTable {
 public:
  // While the topic's home is elsewhere, this passes subscriptions on to it, and answers through
  // OnHomeVerdict.
  class Forwarder {
   public:
    virtual ~Forwarder() = default;
    // The subscription stays at its address until it is removed.
    virtual void OnAdded(const Subscription& subscription) = 0;
    virtual void OnRemoved(ChannelId id, bool deliberate) = 0;
    virtual void OnView(ChannelId id) = 0;
    virtual void OnCredential(ChannelId id) = 0;
  };
  // Of a topic whose home is here.
  struct Readiness {
    bool loading = false;
    bool takeover_ready = false;  // Nothing more of the last publisher's will be stored.
    bool authority_admits = false;
    friend bool operator==(Readiness, Readiness) = default;
  };

  SubscriptionTable(const std::string& topic, const TopicContext& context,
                    SubscriberSet& subscribers, uint32_t seed)
      : effects_(context.effects), subscribers_(subscribers), admission_(topic, context, seed) {}

  const SubscriberAdmission& admission() const { return admission_; }
  bool empty() const { return entries_.empty(); }
  // This and the next four leave out takeovers, and relays' streams.
  size_t count() const { return count_; }
  // Somebody subscribes who does not wait for a service's verdict.
  bool demanded() const { return count_ > admission_.awaiting_service(); }
  bool wants_maps() const { return want_maps_ != 0; }
  bool says_claimed() const { return say_claimed_ != 0; }
  // An authority is sent all these bytes at once, each time that it connects.
  size_t credential_bytes() const { return credential_bytes_; }
  const Subscription* Find(ChannelId id) const;
  // Null unless the subscription is in the SubscriberSet.
  const Subscription* FindServed(ChannelId id) const;
  // How many of that client's writes would be unconfirmed, with these. Up to `limit`, the count may
  // include some that were confirmed lately.
  uint64_t PendingWith(ChannelId id, const fb::Inputs& inputs, uint64_t limit);
  // Calls visit(subscription, ticket).
  template <class Visit>
  void ForEach(Visit visit) const {
    for (const auto& [ticket, entry] : by_ticket_) visit(entry->subscription, ticket);
  }

  void Add(Subscription subscription);
  // `deliberate` if the client closed its channel, as opposed to losing its link.
  void Remove(ChannelId id, bool deliberate);
  void Refuse(ChannelId id, const Refusal& refusal);
  void RefuseIf(const std::function<std::optional<Refusal>(const Subscription&)>& check);
  // Ends the subscription in such a way that its client, if still there, subscribes again.
  void Reopen(ChannelId id);
  void ReopenTakeovers();
  void SetView(ChannelId id, state::TieredCells cells);
  void SetMinInterval(ChannelId id, Duration min_interval);
  void SetCredential(ChannelId id, std::vector<uint8_t> credential);
  // The topic was removed, so what its subscribers remember of its owner no longer counts.
  void ForgetClaims();
  // The topic has another state, whose records may show a client id to be another user's.
  void CheckClientIds();
  // Serves those that the SubscriberSet had no time for, as far as it now has.
  void PlacePostponed();

  // Stops serving everyone, and forgets who was admitted.
  void SuspendAll();
  // Call it after SuspendAll. Null if the home is now here: nobody is served before SetReadiness.
  void SetForwarder(Forwarder* forwarder);
  void SetReadiness(Readiness readiness);

  // ---- As in SubscriberAdmission. These also serve, suspend or refuse whoever is concerned.
  bool TakeAdmittedChange() { return admission_.TakeAdmittedChange(); }
  void SetAdmittingAuthority(std::optional<ChannelId> id) { admission_.SetAuthority(id); }
  void SetService(const ServiceTerms& terms);
  void OnAuthorityVerdict(ChannelId from, const fb::Verdict& verdict) {
    Apply(admission_.OnAuthorityVerdict(from, verdict));
  }
  void OnServiceVerdict(ChannelId from, const fb::Verdict& verdict) {
    Apply(admission_.OnServiceVerdict(from, verdict));
  }
  void OnHomeVerdict(ChannelId id, bool admitted);

 private:
  struct OpenSubscription {
    Subscription subscription;
    uint64_t ticket = 0;
    bool served = false;  // It is in the SubscriberSet.
    PendingWrites pending;
  };
  void Count(const Subscription& subscription, int change);
  void Suspend(OpenSubscription& entry);
  // Puts the subscription into the SubscriberSet or takes it out, as it is now entitled.
  void Place(OpenSubscription& entry);
  void PlaceAll();
  void Apply(const std::optional<SubscriberAdmission::Decision>& decision);
  std::optional<Refusal> CheckClientId(const Subscription& subscription) const;

  Effects& effects_;
  SubscriberSet& subscribers_;
  SubscriberAdmission admission_;
  Forwarder* forwarder_ = nullptr;
  std::optional<Readiness> readiness_;  // Nothing while there is a forwarder.
  absl::node_hash_map<ChannelId, OpenSubscription> entries_;
  std::map<uint64_t, OpenSubscription*> by_ticket_;
  uint64_t last_ticket_ = 0;
  // Tickets, placed in order: of two subscriptions with one client id, the later must win.
  std::set<uint64_t> postponed_;
  size_t count_ = 0;
  size_t credential_bytes_ = 0;
  size_t want_maps_ = 0;
  size_t say_claimed_ = 0;
};

}  // namespace mirrorbus::broker
