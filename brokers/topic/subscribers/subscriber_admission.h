// Which subscriptions may be served: who has to admit each, and what they have answered.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "brokers/topic/port/service_terms.h"
#include "brokers/topic/port/topic_context.h"
#include "brokers/topic/subscribers/subscription.h"

namespace mirrorbus::broker {

// Copies a verdict for the next broker, with its texts cut to their limits.
fb::VerdictT ForwardedVerdict(const fb::Verdict& verdict, uint32_t channel);

// Where both a service and an authority admit subscribers, the service is asked first. Each
// subscription is known by its ticket, a number that is used once in the topic's life.
class SubscriberAdmission {
 public:
  static constexpr size_t kMaxReasonBytes = 1024;

  // Who has the last word on a subscription, after the service.
  enum class Decider { kNobody, kAuthority, kHome };
  enum class AdmissionState { kAwaitsService, kAwaitsAuthority, kAwaitsHome, kAdmitted };
  struct Decision {
    uint64_t ticket = 0;
    std::optional<Refusal> refusal;  // The caller then removes the subscription.
  };

  // `seed` is random.
  SubscriberAdmission(const std::string& topic, const TopicContext& context, uint32_t seed)
      : topic_(topic), context_(context), service_tickets_from_(uint64_t{seed} << 32) {}

  AdmissionState StateOf(uint64_t ticket) const { return applicants_.at(ticket).state; }
  size_t awaiting_service() const { return awaiting_service_; }
  // Whether that requester has a subscription which needs no further verdict.
  bool HasAdmitted(uint64_t session, const Requester& requester) const;
  // Whether that may have changed for anyone, since the last call.
  bool TakeAdmittedChange() { return std::exchange(admitted_changed_, false); }

  // The subscription stays at its address until Remove.
  void Add(uint64_t ticket, const Subscription& subscription);
  void Remove(uint64_t ticket);
  // Sends the subscription to the service and the authority. If it is admitted, it stays so
  // until they answer.
  void AskForVerdicts(uint64_t ticket) const;

  void SetDecider(Decider decider);
  // Forgets what any authority or home has answered, and makes the home the decider.
  void ForgetVerdicts();
  // A new authority is asked about every subscription. Those admitted stay so until it answers.
  void SetAuthority(std::optional<ChannelId> authority);
  // The same for a new service. Returns whether any subscription's state may have changed.
  bool SetService(const ServiceTerms& terms);

  // These two return nothing for a verdict that is stale, or comes from the wrong channel.
  std::optional<Decision> OnAuthorityVerdict(ChannelId from, const fb::Verdict& verdict);
  std::optional<Decision> OnServiceVerdict(ChannelId from, const fb::Verdict& verdict);
  void OnHomeVerdict(uint64_t ticket, bool admitted);

 private:
  struct AdmissionRecord {
    const Subscription* subscription = nullptr;
    bool passed_service = false;
    bool passed_decider = false;
    AdmissionState state = AdmissionState::kAwaitsHome;  // Only SetState changes it.

    // One that reads everything is the publisher itself, or an admin. A relay's stream serves only
    // subscribers that apply for themselves.
    bool needs_verdict() const {
      return !subscription->request.everything && !subscription->request.stream;
    }
  };
  void Review(AdmissionRecord& applicant);
  void SetState(AdmissionRecord& applicant, AdmissionState state);
  // These do nothing unless there is somebody to ask, and the applicant needs a verdict.
  void AskAuthority(uint64_t ticket, const AdmissionRecord& applicant) const;
  void AskService(uint64_t ticket, const AdmissionRecord& applicant) const;
  void WithdrawFrom(std::optional<ChannelId> service, uint64_t ticket,
                    const AdmissionRecord& applicant) const;

  const std::string& topic_;
  const TopicContext& context_;
  // A service's channel outlives the topic, so a late verdict must fit no later topic's ticket.
  const uint64_t service_tickets_from_;
  ServiceTerms service_;
  Decider decider_ = Decider::kHome;
  std::optional<ChannelId> authority_;
  std::map<uint64_t, AdmissionRecord> applicants_;  // By ticket.
  size_t awaiting_service_ = 0;
  std::map<std::string, size_t> admitted_;  // How many subscriptions, by visitor.
  bool admitted_changed_ = false;
};

}  // namespace mirrorbus::broker
