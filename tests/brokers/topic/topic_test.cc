// A whole topic, driven by requests alone, and judged by its effects.
#include "brokers/topic/topic.h"

#include "tests/brokers/topic/topic_rig.h"

namespace mirrorbus::broker {
namespace {

class LoneTopic : public TopicRig, Topic::Observer {
 protected:
  void Publish(uint64_t session, fb::PublishT note) {
    note.epoch = session;
    topic_.Publish(PublisherRequest::Read(Session(session), *Packed<fb::Publish>(note), {},
                                          PublisherRequest::From::kApplication));
  }

  Topic topic_{"t", std::nullopt, context_, *this, 1};

 private:
  void OnListingChanged(Topic&) override {}
  void MarkDirty(Topic&) override {}
  void OnJobDue(Topic&) override {}
  void OnErased(const Topic&) override {}
  void Log(const std::string&) override {}
};

TEST_F(LoneTopic, AStandbyIsWelcomedWhenTheHolderCloses) {
  Publish(1, {});
  EXPECT_EQ(TakeEffects(), "1:Claim 1:+replica");
  Publish(2, {.if_taken = fb::IfTaken::Standby});
  EXPECT_EQ(TakeEffects(), "2:Claim 1:ping");
  EXPECT_FALSE(TakenNote(0).AsClaim()->granted);
  topic_.Leave(Session(1), /*deliberate=*/true);
  EXPECT_EQ(TakeEffects(), "1:-replica 2:Claim 2:+replica");
  EXPECT_EQ(TakenNote(1).AsClaim()->displaced, 1U);
}

TEST_F(LoneTopic, ASubscriberGetsNoSenderUntilItsAuthorityAdmitsIt) {
  Publish(1, {.authority = true, .admits = true});
  TakeEffects();
  topic_.Subscribe({.id = Session(2)});
  ASSERT_EQ(TakeEffects(), "1:Applicant");
  const uint64_t ticket = TakenNote(0).AsApplicant()->ticket;
  topic_.part().OnVerdict(Session(1), *Packed<fb::Verdict>({.ticket = ticket, .admit = true}));
  EXPECT_EQ(TakeEffects(), "2:+sender 2:Serving");
  topic_.part().OnVerdict(Session(1), *Packed<fb::Verdict>({.ticket = ticket, .admit = false}));
  EXPECT_EQ(TakeEffects(), "2:-sender 1:Applicant 2:not_admitted");
}

TEST_F(LoneTopic, AMoveKeepsTheSubscribersAndNothingElse) {
  Publish(1, {.authority = true});
  Publish(2, {.if_taken = fb::IfTaken::Standby});
  topic_.Subscribe({.id = Session(3)});
  ASSERT_FALSE(topic_.MayHost());
  TakeEffects();
  topic_.Move({}, nullptr);
  EXPECT_EQ(TakeEffects(), "1:-replica 1:reopen 2:reopen 3:Serving 3:-sender");
  topic_.Move({.kind = HomeKind::kHere}, nullptr);
  EXPECT_EQ(TakeEffects(), "3:+sender 3:Serving");
  EXPECT_FALSE(TakenNote(1).AsServing()->has_publisher);
  // The subscriber has heard that the topic is an application's, and remembers that.
  EXPECT_FALSE(topic_.MayHost());
  topic_.Leave(Session(3), /*deliberate=*/true);
  EXPECT_TRUE(topic_.MayHost());
}

}  // namespace
}  // namespace mirrorbus::broker
