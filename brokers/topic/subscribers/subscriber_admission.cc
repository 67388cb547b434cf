#include "brokers/topic/subscribers/subscriber_admission.h"

#include "absl/strings/str_cat.h"
#include "schemas/invariant.h"

namespace mirrorbus::broker {
namespace {

// A user of the configuration may be many people, such as all guests, so it counts by session.
// Empty for a requester that cannot be distinguished from others, or has every right.
std::string VisitorOf(uint64_t session, const Requester& requester) {
  if (requester.claims) return absl::StrCat("user ", requester.user);
  return requester.relayed() || requester.user.empty() ? "" : absl::StrCat(session);
}

fb::ApplicantT ApplicantNote(const Subscription& subscription, uint64_t ticket) {
  return {.ticket = ticket,
          .user = subscription.user(),
          .client = static_cast<uint64_t>(subscription.request.client.value_or(ClientId{})),
          .credential = subscription.credential,
          .claims = subscription.requester.claims_json()};
}

std::string_view ReasonOf(const fb::Verdict& verdict) {
  return wire::Text(verdict.reason()).substr(0, SubscriberAdmission::kMaxReasonBytes);
}

Refusal NotAdmitted(const char* by, bool evicted, const fb::Verdict& verdict) {
  const std::string_view reason = ReasonOf(verdict);
  return {Reason::kNotAdmitted, absl::PermissionDeniedError(absl::StrCat(
                                    "the topic's ", by, " has ", evicted ? "evicted" : "refused",
                                    " this subscriber", reason.empty() ? "" : ": ", Absl(reason)))};
}

}  // namespace

fb::VerdictT ForwardedVerdict(const fb::Verdict& verdict, uint32_t channel) {
  return {.channel = channel,
          .ticket = verdict.ticket(),
          .admit = verdict.admit(),
          .reason = std::string(ReasonOf(verdict)),
          .topic = std::string(wire::Text(verdict.topic()).substr(0, 256))};
}

bool SubscriberAdmission::HasAdmitted(uint64_t session, const Requester& requester) const {
  return admitted_.contains(VisitorOf(session, requester));
}

void SubscriberAdmission::Review(AdmissionRecord& applicant) {
  AdmissionState state = AdmissionState::kAdmitted;
  if (service_.flags.admits && applicant.needs_verdict() && !applicant.passed_service) {
    state = AdmissionState::kAwaitsService;
  } else if (!applicant.passed_decider) {
    if (decider_ == Decider::kHome) state = AdmissionState::kAwaitsHome;
    if (decider_ == Decider::kAuthority && applicant.needs_verdict())
      state = AdmissionState::kAwaitsAuthority;
  }
  SetState(applicant, state);
}

void SubscriberAdmission::SetState(AdmissionRecord& applicant, AdmissionState state) {
  const AdmissionState former = std::exchange(applicant.state, state);
  if (former == AdmissionState::kAwaitsService) --awaiting_service_;
  if (state == AdmissionState::kAwaitsService) ++awaiting_service_;
  MB_INVARIANT(awaiting_service_ <= applicants_.size());
  if ((former == AdmissionState::kAdmitted) == (state == AdmissionState::kAdmitted)) return;
  const Subscription& subscription = *applicant.subscription;
  const std::string visitor = VisitorOf(subscription.id.session, subscription.requester);
  if (visitor.empty()) return;
  admitted_changed_ = true;
  if (state == AdmissionState::kAdmitted) {
    ++admitted_[visitor];
  } else if (--admitted_[visitor] == 0) {
    admitted_.erase(visitor);
  }
}

void SubscriberAdmission::Add(uint64_t ticket, const Subscription& subscription) {
  Review(applicants_[ticket] = {&subscription});
}

void SubscriberAdmission::Remove(uint64_t ticket) {
  AdmissionRecord& applicant = applicants_.at(ticket);
  SetState(applicant, AdmissionState::kAwaitsHome);  // The one state that is not counted.
  WithdrawFrom(service_.admitter, ticket, applicant);
  if (authority_ && applicant.needs_verdict())
    context_.effects.Post(*authority_, fb::ApplicantT{.ticket = ticket, .gone = true});
  applicants_.erase(ticket);
  MB_INVARIANT(!applicants_.empty() || admitted_.empty());
}

void SubscriberAdmission::AskForVerdicts(uint64_t ticket) const {
  AskService(ticket, applicants_.at(ticket));
  AskAuthority(ticket, applicants_.at(ticket));
}

void SubscriberAdmission::AskAuthority(uint64_t ticket, const AdmissionRecord& applicant) const {
  if (authority_ && applicant.needs_verdict() && applicant.state != AdmissionState::kAwaitsService)
    context_.effects.Post(*authority_, ApplicantNote(*applicant.subscription, ticket));
}

void SubscriberAdmission::AskService(uint64_t ticket, const AdmissionRecord& applicant) const {
  if (!service_.admitter || !applicant.needs_verdict()) return;
  fb::ApplicantT note = ApplicantNote(*applicant.subscription, service_tickets_from_ + ticket);
  note.topic = topic_;
  context_.effects.Post(*service_.admitter, std::move(note));
}

void SubscriberAdmission::WithdrawFrom(std::optional<ChannelId> service, uint64_t ticket,
                                       const AdmissionRecord& applicant) const {
  if (!service || !applicant.needs_verdict() || !context_.sessions.ServesPrefix(*service)) return;
  context_.effects.Post(
      *service,
      fb::ApplicantT{.ticket = service_tickets_from_ + ticket, .gone = true, .topic = topic_});
}

void SubscriberAdmission::SetDecider(Decider decider) {
  decider_ = decider;
  for (auto& [ticket, applicant] : applicants_) Review(applicant);
}

void SubscriberAdmission::ForgetVerdicts() {
  for (auto& [ticket, applicant] : applicants_) applicant.passed_decider = false;
  SetDecider(Decider::kHome);
}

void SubscriberAdmission::SetAuthority(std::optional<ChannelId> authority) {
  authority_ = authority;
  if (!authority) return;
  for (const auto& [ticket, applicant] : applicants_) AskAuthority(ticket, applicant);
}

bool SubscriberAdmission::SetService(const ServiceTerms& terms) {
  const ServiceTerms former = std::exchange(service_, terms);
  for (auto& [ticket, applicant] : applicants_) {
    if (former.admitter != terms.admitter) {
      WithdrawFrom(former.admitter, ticket, applicant);
      AskService(ticket, applicant);
    }
    const bool awaited_service = applicant.state == AdmissionState::kAwaitsService;
    if (former.flags.admits && !terms.flags.admits) applicant.passed_service = false;
    Review(applicant);
    if (awaited_service) AskAuthority(ticket, applicant);
  }
  return former.flags.admits != terms.flags.admits;
}

std::optional<SubscriberAdmission::Decision> SubscriberAdmission::OnAuthorityVerdict(
    ChannelId from, const fb::Verdict& verdict) {
  const auto found = applicants_.find(verdict.ticket());
  if (from != authority_ || found == applicants_.end() || !found->second.needs_verdict()) return {};
  auto& [ticket, applicant] = *found;
  if (!verdict.admit())
    return Decision{ticket, NotAdmitted("authority", applicant.passed_decider, verdict)};
  applicant.passed_decider = true;
  Review(applicant);
  return Decision{ticket};
}

std::optional<SubscriberAdmission::Decision> SubscriberAdmission::OnServiceVerdict(
    ChannelId from, const fb::Verdict& verdict) {
  const auto found = applicants_.find(verdict.ticket() - service_tickets_from_);
  if (from != service_.admitter || found == applicants_.end() || !found->second.needs_verdict())
    return {};
  auto& [ticket, applicant] = *found;
  if (!verdict.admit())
    return Decision{ticket, NotAdmitted("service", applicant.passed_service, verdict)};
  if (std::exchange(applicant.passed_service, true)) return {};
  Review(applicant);
  AskAuthority(ticket, applicant);
  return Decision{ticket};
}

void SubscriberAdmission::OnHomeVerdict(uint64_t ticket, bool admitted) {
  AdmissionRecord& applicant = applicants_.at(ticket);
  applicant.passed_decider = admitted;
  Review(applicant);
}

}  // namespace mirrorbus::broker
