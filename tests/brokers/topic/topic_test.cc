// A whole topic, driven by requests alone, and judged by its effects.
#include "brokers/topic/topic.h"

#include <random>

#include "brokers/topic/topic_report.h"
#include "tests/brokers/topic/topic_rig.h"
#include "tests/lib/origin.h"

namespace mirrorbus::broker {
namespace {

class LoneTopic : public TopicRig, Topic::Observer {
 protected:
  void Publish(uint64_t session, fb::PublishT note) {
    note.epoch = session;
    topic_.Publish(PublisherRequest::Read(Session(session), *Packed<fb::Publish>(note), {},
                                          PublisherRequest::From::kApplication));
  }

  // The action of this kind among the effects, all of which it drops.
  template <class Action>
  Action Take() {
    Action found;
    for (const ChannelEffect& effect : std::exchange(effects_.pending, {})) {
      if (const auto* action = std::get_if<Action>(&effect.action)) found = *action;
    }
    return found;
  }

  // The topic gets a state of about this size.
  void Serve(size_t bytes) {
    std::string noise(bytes, 0);
    std::ranges::generate(noise, std::minstd_rand(1));
    origin_.table().Write(origin_.Put("a", 1), test::kVoxels, test::BytesOf(noise));
    origin_.Commit();
    Publish(test::kEpoch, {});
    replica_ = Take<effect::AttachReplica>().replica;
    publisher_.OnRequest(replica_->Step(now_).requests.at(0), 1, 0);
    Commit();
  }
  void Commit() {
    origin_.Commit();
    while (const auto piece = publisher_.Next({now_})) replica_->OnPiece(*piece, 0, now_);
    replica_->Step(now_);
  }
  // A new subscriber is sent the first piece of the state.
  void StartTransfer(uint64_t session) {
    topic_.Subscribe({.id = Session(session)});
    const std::shared_ptr<sync::Sender> sender = Take<effect::AttachSender>().sender;
    sender->OnRequest({.id = 1, .kind = sync::RequestKind::kBaseline, .epoch = test::kEpoch}, 1, 0);
    EXPECT_TRUE(sender->Next({.now = now_, .piece_bytes = 100}));
  }

  Topic topic_{"t", std::nullopt, context_, *this, 1};

 private:
  test::Origin origin_;
  sync::Sender publisher_{origin_.source, 1, {}};
  std::shared_ptr<sync::Replica> replica_;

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

TEST_F(LoneTopic, ItReportsTheInterruptedTransfersThatItHasNoRoomFor) {
  Serve(1000);
  uint64_t session = test::kEpoch;
  const auto dropped_after_cuts = [&](size_t cuts) {
    for (; cuts > 0; --cuts) {
      StartTransfer(++session);
      topic_.Leave(Session(session), /*deliberate=*/false);
    }
    fb::TopicReportT report;
    DescribeTopic(topic_, report);
    return report.transfers_dropped;
  };
  EXPECT_EQ(dropped_after_cuts(InterruptedTransfers::kMaxTransfers), 0U);
  EXPECT_EQ(dropped_after_cuts(2), 2U);
  // Those that expire make room, and do not count.
  now_ += sync::kTransferLife;
  topic_.Sweep();
  EXPECT_EQ(dropped_after_cuts(1), 2U);
}

TEST_F(LoneTopic, ItKeepsHistoryForATransferThatIsCutButNotForOneThatIsClosed) {
  Serve(2 * wire::kPieceBytes);
  const sync::TopicSource& source = topic_.subscribers().source();
  for (const bool deliberate : {true, false}) {
    const uint64_t start = source.head().commit;
    StartTransfer(1);
    topic_.Leave(Session(1), deliberate);
    for (int i = 0; i < 3; ++i) Commit();
    ASSERT_EQ(source.head().commit, start + 3);
    EXPECT_EQ(source.history().oldest_base() > start, deliberate);
  }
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
