// A replica, fed by hand.
#include "lib/sync/receive/replica.h"

#include <gtest/gtest.h>

#include "tests/lib/origin.h"

namespace mirrorbus::test {
namespace {

using std::chrono::milliseconds;
using sync::RequestKind;

class ReplicaTest : public testing::Test, public sync::Replica::Listener {
 protected:
  absl::Status Accept(const state::Store&) override { return verdict_on_types_; }
  void OnReplaced(const state::Store*) override {}

  void Join(bool hold_on_gap = false) {
    origin_.Commit();
    replica_.emplace(*this, hold_on_gap, 1);
    replica_->Follow(kEpoch, origin_.store().head.commit, now_);
    Recover();
    asked_.clear();
  }
  void Give(const wire::Body& frame, uint64_t number, uint32_t request) {
    replica_->OnPiece({number, request, 0, static_cast<uint32_t>(frame.size()), frame}, 0, now_);
    Step();
  }
  // A frame's number is its commit, as in the direct wiring.
  void Push(const wire::Body& frame) { Give(frame, wire::OpenFrame(frame)->head.commit, 0); }
  void Step() {
    sync::Replica::Output output = replica_->Step(now_);
    pending_.insert(pending_.end(), output.requests.begin(), output.requests.end());
    if (output.ack) acked_ = output.ack->commit;
  }
  void AnswerOne() {
    const sync::Request request = pending_.front();
    pending_.pop_front();
    asked_.push_back(request.kind);
    Give(origin_.source.Answer(request, 0, now_)->frame, 0, request.id);
  }
  void Recover() {
    for (Step(); !pending_.empty();) AnswerOne();
    EXPECT_EQ(replica_->state(), MirrorState::kVerified);
    EXPECT_EQ(Dump(*replica_->store()), Dump(origin_.store()));
  }
  const MirrorStats& stats() const { return replica_->stats(); }

  absl::Status verdict_on_types_;
  Origin origin_;
  std::optional<sync::Replica> replica_;
  wire::Time now_ = wire::Time() + std::chrono::hours(1);
  std::deque<sync::Request> pending_;
  std::vector<RequestKind> asked_;
  uint64_t acked_ = 0;
};

TEST_F(ReplicaTest, CountsTheUnfinishedFramesThatItGivesUp) {
  Join();
  const wire::Body start = wire::Body::Own(std::vector<uint8_t>(10));
  for (uint64_t hash = 1; hash <= sync::kMaxHeld + 2; ++hash)
    replica_->OnPiece({.total = 100, .bytes = start, .hash = hash}, 0, now_);
  EXPECT_EQ(stats().frames_abandoned, 2);
}

TEST_F(ReplicaTest, FramesMissedBeforeLeavingTheBroadcastAreLost) {
  for (const bool offline : {false, true}) {
    Join();
    Push(origin_.Commit());
    for (int missed = 0; missed < 5; ++missed) origin_.Commit();
    if (offline) replica_->GoOffline();
    replica_->LeaveBroadcast();
    replica_->SwitchPath(now_);
    replica_->Follow(kEpoch, 0, now_);
    Recover();
    EXPECT_EQ(stats().frames_lost, 5);

    origin_.Commit();
    replica_->SwitchPath(now_);
    Recover();
    EXPECT_EQ(stats().frames_lost, 5) << "a link merges commits, and loses none";
  }
}

TEST_F(ReplicaTest, ABeatOfNoEpochIsIgnored) {
  replica_.emplace(*this, false, 1);
  replica_->Follow(0, 0, now_);
  replica_->OnBeat({}, 0, true);
  Step();
  EXPECT_EQ(replica_->state(), MirrorState::kAbsent);
}

TEST_F(ReplicaTest, AFrameOfNoEpochIsIgnoredAfterTheTypesWereRefused) {
  verdict_on_types_ = absl::FailedPreconditionError("other types");
  origin_.Commit();
  replica_.emplace(*this, false, 1);
  replica_->Follow(kEpoch, 0, now_);
  Step();
  AnswerOne();
  ASSERT_EQ(replica_->state(), MirrorState::kFailed);

  replica_->Follow(0, 0, now_);
  origin_.store().head.epoch = 0;
  origin_.Put("a", 1);
  Push(origin_.Commit());
  EXPECT_EQ(replica_->store(), nullptr);
  EXPECT_EQ(replica_->status(), verdict_on_types_);
}

TEST_F(ReplicaTest, DeltaOnTheWrongBase) {
  origin_.Put("field", 'A');
  Join();
  origin_.Put("field", 'B');
  origin_.Put("key", 1);
  const wire::Body to_b = origin_.Commit();
  Push(to_b);
  Push(to_b);
  origin_.Put("field", 'A');
  origin_.Remove("key");
  // These are lost, and no ack has arrived for five ticks, so the next is built on commit 1.
  for (int tick = 0; tick < 4; ++tick) origin_.Commit();
  Push(origin_.source.Push(1));
  Push(to_b);
  EXPECT_EQ(Dump(*replica_->store()), Dump(origin_.store()));
  EXPECT_EQ(replica_->state(), MirrorState::kVerified);
  EXPECT_TRUE(pending_.empty());
  EXPECT_EQ(stats().divergences + stats().repairs, 0U);
}

TEST_F(ReplicaTest, LateUpdateForAReusedSlotIsIgnoredAndCounted) {
  origin_.Put("old", 1);
  Join();
  origin_.table().Write(origin_.Put("old", 2), kNote, BytesOf("late"));
  const wire::Body update = origin_.Commit();
  origin_.Remove("old");
  ASSERT_EQ(state::IdOf(origin_.Put("new", 9)), (state::Id{0, 2}));
  origin_.Commit();
  Push(origin_.source.Push(1));
  Push(update);  // An older frame is not even looked at.
  EXPECT_EQ(stats().stale_refs, 0U);
  // The update itself, whatever frame carries it.
  EXPECT_EQ(Apply(update, *replica_->store()).value(), 1U);
  EXPECT_EQ(Dump(*replica_->store()), Dump(origin_.store()));
}

TEST_F(ReplicaTest, UpdateForAnUnknownIdTriggersRepair) {
  Join();
  origin_.Put("a", 1);
  origin_.Commit();
  origin_.Put("a", 2);
  Push(origin_.Commit());
  EXPECT_EQ(replica_->state(), MirrorState::kRepairing);
  EXPECT_EQ(replica_->store()->head.commit, 3U);
  EXPECT_EQ(acked_, 1U);
  Recover();
  EXPECT_EQ(asked_, std::vector{RequestKind::kDelta});
  EXPECT_EQ(acked_, 3U);
  EXPECT_EQ(stats().stale_refs, 1U);
  EXPECT_EQ(stats().frames_lost, 1U);
  EXPECT_EQ(stats().divergences, 0U);
}

TEST_F(ReplicaTest, PastAGapMovedNumbersWaitForTheRepairAndOtherChangesDoNot) {
  origin_.Put("a", 1);
  Join();
  origin_.Put("a", 1000);
  origin_.Commit();
  origin_.Put("a", 1001);
  origin_.Put("b", 1);
  Push(origin_.Commit());
  const state::Table& table = replica_->store()->table(0);
  EXPECT_EQ(state::Load<uint16_t>(table.Read(table.FindKey(BytesOf("a")), kHp)->data()), 1);
  EXPECT_NE(table.FindKey(BytesOf("b")), nullptr);
  Recover();
  EXPECT_EQ(stats().divergences, 0U);
}

TEST_F(ReplicaTest, HoldOnGapKeepsTheLastVerifiedCommit) {
  origin_.Put("a", 1);
  Join(/*hold_on_gap=*/true);
  const std::string verified = Dump(origin_.store());
  origin_.Put("b", 1);
  origin_.Commit();
  origin_.Put("a", 2);
  Push(origin_.Commit());
  EXPECT_EQ(replica_->state(), MirrorState::kRepairing);
  EXPECT_EQ(Dump(*replica_->store()), verified);
  Recover();
}

TEST_F(ReplicaTest, TruncatedFrameIsRefusedWithAReasonAndChangesNothing) {
  Join();
  origin_.Put("a", 1);
  const wire::Body frame = origin_.Commit();
  Give(frame.Slice(0, frame.size() / 2), 2, 0);
  EXPECT_EQ(stats().frames_refused, 1U);
  EXPECT_NE(std::string(replica_->status().message()).find("truncated"), std::string::npos);
  EXPECT_EQ(replica_->store()->entities(), 0U);
  // The next beat shows what is missing.
  replica_->OnBeat({kEpoch, 2, origin_.store().head.digest}, 2, false);
  Recover();
  EXPECT_TRUE(replica_->status().ok());
}

TEST_F(ReplicaTest, DamageIsRepairedByItsRangeAlone) {
  for (int i = 0; i < 5000; ++i) origin_.Put(std::to_string(i), 1);
  Join();
  state::Table& table = replica_->store()->table(0);
  table.Row(4321)[table.columns()[kHp].offset] ^= 4;
  replica_->Scrub(SIZE_MAX, now_);
  EXPECT_EQ(replica_->state(), MirrorState::kRepairing);
  const uint64_t bytes = stats().bytes;
  Recover();
  EXPECT_EQ(asked_,
            (std::vector{RequestKind::kCompare, RequestKind::kRanges, RequestKind::kClose}));
  EXPECT_LT(stats().bytes - bytes, bytes / 10);
  EXPECT_EQ(stats().divergences, 1U);
  EXPECT_EQ(stats().range_repairs, 1U);
  EXPECT_EQ(stats().baselines, 1U);
}

TEST_F(ReplicaTest, DivergenceThatRangesCannotMendEndsInABaseline) {
  origin_.Put("a", 1);
  Join();
  replica_->store()->table(0).Row(0)[detail::kRowHash] ^= 1;  // The bookkeeping, not a value.
  replica_->Scrub(SIZE_MAX, now_);
  for (Step(); !pending_.empty();) AnswerOne();
  now_ += milliseconds(100);
  Recover();
  EXPECT_EQ(asked_.back(), RequestKind::kBaseline);
  EXPECT_EQ(stats().baselines, 2U);
}

TEST_F(ReplicaTest, PermanentFaultCausesNoStorm) {
  origin_.Put("a", 1);
  Join();
  origin_.Find("a")[origin_.table().columns()[kHp].offset] ^= 1;  // The publisher's own memory.
  replica_->RequestBaseline();
  for (int tick = 0; tick < 6000; ++tick, now_ += milliseconds(10)) {
    for (Step(); !pending_.empty();) AnswerOne();
    ASSERT_EQ(replica_->state(), MirrorState::kRepairing);
  }
  EXPECT_GT(asked_.size(), 5U);
  EXPECT_LT(asked_.size(), 25U);
  EXPECT_TRUE(absl::IsDataLoss(replica_->status()));
}

TEST_F(ReplicaTest, JoinUnderChurnFinishesAndKeepsTheOldStateMeanwhile) {
  for (int i = 0; i < 30000; ++i) origin_.Put(std::to_string(i), 0);
  Join();
  const uint64_t held = replica_->store()->Digest();
  replica_->RequestBaseline();
  int round = 0;
  for (Step(); !pending_.empty(); AnswerOne()) {
    ASSERT_EQ(replica_->store()->Digest(), held);
    // A key moves from the start of the slots to their end, so the stream sees it twice.
    origin_.Remove(std::to_string(++round));
    origin_.Put("filler " + std::to_string(round), 1);
    origin_.Put(std::to_string(round), 1);
    origin_.Commit();
  }
  EXPECT_GT(round, 4);
  EXPECT_EQ(stats().baselines, 2U);
  EXPECT_EQ(Dump(*replica_->store()), Dump(origin_.store()));
  EXPECT_GE(state::SlotOf(replica_->store()->table(0).FindKey(BytesOf("2"))), 30000U);
}

TEST_F(ReplicaTest, AnAnswerThatWasOnItsWayThroughAShortSilenceStillCounts) {
  Join();
  replica_->RequestBaseline();
  Step();
  replica_->GoOffline();
  replica_->Follow(kEpoch, 0, now_);
  Step();
  ASSERT_EQ(pending_.size(), 2U);
  AnswerOne();
  EXPECT_EQ(stats().baselines, 2U);
}

TEST_F(ReplicaTest, WaitsStaleAtASourceThatIsBehind) {
  Origin behind;
  behind.Commit();
  origin_.Commit();
  Join();
  replica_->GoOffline();
  replica_->Follow(kEpoch, 0, now_);
  Step();
  Give(behind.source.Answer(pending_.back(), 0, now_)->frame, 0, pending_.back().id);
  EXPECT_EQ(replica_->state(), MirrorState::kStale);
  EXPECT_EQ(replica_->store()->head.commit, 2U);
}

}  // namespace
}  // namespace mirrorbus::test
