// Who is asked about a subscription, in which order, and whose answer counts.
#include "brokers/topic/subscribers/subscriber_admission.h"

#include "tests/brokers/topic/topic_rig.h"

namespace mirrorbus::broker {
namespace {

class Admitting : public TopicRig {
 protected:
  using AdmissionState = SubscriberAdmission::AdmissionState;
  using Decider = SubscriberAdmission::Decider;
  static constexpr uint64_t kTicket = 7;
  static constexpr uint32_t kSeed = 3;
  static constexpr uint64_t kServiceTicket = (uint64_t{kSeed} << 32) + kTicket;

  Admitting() { subscription_.requester.user = "ann"; }

  void Subscribe(Decider decider) {
    admission_.SetDecider(decider);
    admission_.Add(kTicket, subscription_);
    admission_.AskForVerdicts(kTicket);
  }
  AdmissionState state() const { return admission_.StateOf(kTicket); }
  bool admitted() const { return admission_.HasAdmitted(1, subscription_.requester); }
  static Packed<fb::Verdict> Says(bool admit, uint64_t ticket = kTicket) {
    return Packed<fb::Verdict>({.ticket = ticket, .admit = admit, .reason = "full"});
  }

  const ChannelId authority_ = Session(2);
  const ChannelId service_ = Session(3);
  const ServiceTerms admitting_service_{{true, true}, service_};
  const std::string topic_ = "room/1";
  Subscription subscription_{.id = Session(1)};
  SubscriberAdmission admission_{topic_, context_, kSeed};
};

TEST_F(Admitting, TheServiceIsAskedBeforeTheAuthority) {
  admission_.SetService(admitting_service_);
  admission_.SetAuthority(authority_);
  Subscribe(Decider::kAuthority);
  EXPECT_EQ(state(), AdmissionState::kAwaitsService);
  EXPECT_EQ(admission_.awaiting_service(), 1U);
  EXPECT_EQ(TakeEffects(), "3:Applicant");
  admission_.OnServiceVerdict(service_, *Says(true, kServiceTicket));
  EXPECT_EQ(state(), AdmissionState::kAwaitsAuthority);
  EXPECT_EQ(TakeEffects(), "2:Applicant");
  EXPECT_FALSE(admitted());
  admission_.OnAuthorityVerdict(authority_, *Says(true));
  EXPECT_EQ(state(), AdmissionState::kAdmitted);
  EXPECT_TRUE(admitted());
  admission_.Remove(kTicket);
  EXPECT_EQ(TakeEffects(), "3:Applicant 2:Applicant");
  EXPECT_TRUE(TakenNote(0).AsApplicant()->gone && TakenNote(1).AsApplicant()->gone);
  EXPECT_FALSE(admitted());
}

TEST_F(Admitting, AVerdictFromAnotherChannelOrForAnEarlierTopicIsIgnored) {
  admission_.SetService(admitting_service_);
  admission_.SetAuthority(authority_);
  Subscribe(Decider::kAuthority);
  EXPECT_FALSE(admission_.OnServiceVerdict(authority_, *Says(true, kServiceTicket)));
  EXPECT_FALSE(admission_.OnServiceVerdict(service_, *Says(true, kTicket)));
  EXPECT_FALSE(admission_.OnAuthorityVerdict(subscription_.id, *Says(true)));
  EXPECT_EQ(state(), AdmissionState::kAwaitsService);
}

TEST_F(Admitting, ANewAuthorityIsAskedAgainAndMayEvictWhoeverStayedMeanwhile) {
  admission_.SetAuthority(authority_);
  Subscribe(Decider::kAuthority);
  admission_.OnAuthorityVerdict(authority_, *Says(true));
  admission_.SetAuthority(Session(4));
  EXPECT_EQ(TakeEffects(), "2:Applicant 4:Applicant");
  EXPECT_EQ(state(), AdmissionState::kAdmitted);
  const auto decision = admission_.OnAuthorityVerdict(Session(4), *Says(false));
  ASSERT_TRUE(decision && decision->refusal);
  EXPECT_EQ(decision->refusal->status.message(),
            "the topic's authority has evicted this subscriber: full");
}

TEST_F(Admitting, ASubscriberWaitsWhileTheServiceIsAwayAndGoesOnOnceThatStopsAdmitting) {
  admission_.SetService({.flags = {true, true}});
  admission_.SetAuthority(authority_);
  Subscribe(Decider::kAuthority);
  EXPECT_EQ(state(), AdmissionState::kAwaitsService);
  EXPECT_EQ(TakeEffects(), "");
  EXPECT_TRUE(admission_.SetService({.flags = {.claimed = true}}));
  EXPECT_EQ(state(), AdmissionState::kAwaitsAuthority);
  EXPECT_EQ(TakeEffects(), "2:Applicant");
}

TEST_F(Admitting, OneThatReadsEverythingWaitsOnlyForAHomeElsewhere) {
  subscription_.request.everything = true;
  admission_.SetService(admitting_service_);
  admission_.SetAuthority(authority_);
  Subscribe(Decider::kAuthority);
  EXPECT_EQ(state(), AdmissionState::kAdmitted);
  EXPECT_EQ(TakeEffects(), "");
  admission_.ForgetVerdicts();
  EXPECT_EQ(state(), AdmissionState::kAwaitsHome);
  admission_.OnHomeVerdict(kTicket, true);
  EXPECT_EQ(state(), AdmissionState::kAdmitted);
}

}  // namespace
}  // namespace mirrorbus::broker
