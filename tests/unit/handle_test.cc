// The typed handles, through a broker on the simulated network.
#include <gtest/gtest.h>

#include "lib/client/access.h"
#include "tests/simulation/network/net.h"
#include "tests/simulation/programs/model.h"

namespace mirrorbus::sim {
namespace {

using std::chrono::milliseconds;

class Handles : public testing::Test {
 protected:
  Handles() {
    net_.StartBroker({});
    mirror_->OnRepair([this](const RepairReport& report) { reports_.push_back(report); });
  }
  Bus NewBus() {
    return detail::Access::OnNetwork(std::make_unique<Port>(net_), true, {.linger = {}}).value();
  }
  void Run(Duration duration = milliseconds(50)) {
    for (const Time end = net_.now() + duration; net_.now() < end;) {
      net_.Advance(milliseconds(1));
      bus_.Poll();
    }
  }
  void Deliver(uint64_t tick = 0) {
    ASSERT_TRUE(publisher_->Commit(tick).ok());
    Run();
    ASSERT_EQ(mirror_->state(), MirrorState::kVerified);
    ASSERT_EQ(ContentsOf(*mirror_), ContentsOf(*publisher_));
  }
  void Restart() {
    publisher_.reset();
    publisher_ = bus_.Publish<Unit, Marker>("t").value();
  }
  PublishedCollection<Unit>& units() { return publisher_->Collection<Unit>(); }
  MirroredCollection<Unit>& seen() { return mirror_->Collection<Unit>(); }

  Dice dice_{1};
  Net net_{dice_, 1000};
  Bus bus_ = NewBus();
  std::optional<Publisher> publisher_ = bus_.Publish<Unit, Marker>("t").value();
  std::optional<Mirror> mirror_ = bus_.Subscribe<Unit, Marker>("t").value();
  std::vector<RepairReport> reports_;
};

TEST_F(Handles, AMirrorRefusedForItsTypeIsSentNothingMoreUntilANewPublisher) {
  publisher_.reset();
  publisher_ = bus_.Publish<Marker>("t").value();
  mirror_ = bus_.Subscribe<Unit>("t").value();
  const auto churn = [this] {
    for (int i = 0; i < 50; ++i) {
      ASSERT_TRUE(publisher_->Collection<Marker>().Put({}).ok());
      ASSERT_TRUE(publisher_->Commit().ok());
      Run();
    }
  };
  churn();
  ASSERT_EQ(mirror_->state(), MirrorState::kFailed);
  const uint64_t bytes = mirror_->stats().bytes;
  churn();
  EXPECT_EQ(mirror_->stats().bytes, bytes);
  Restart();
  churn();
  EXPECT_EQ(mirror_->state(), MirrorState::kVerified);
}

TEST_F(Handles, AnUpdateTellsItsFieldsAndOldValuesAfterTheWholeCommit) {
  const EntityId ada = units().Put({.name = "ada", .note = "first"}).value();
  Deliver();
  int calls = 0;
  seen().OnChange([&](const Change<Unit>& change) {
    ++calls;
    EXPECT_EQ(change.kind(), ChangeKind::kUpdated);
    EXPECT_EQ(change.entity().Id(), ada);
    EXPECT_TRUE(change.Changed(mb::UnitField::hp));
    EXPECT_FALSE(change.Changed(mb::UnitField::note));
    EXPECT_EQ(change.before().hp(), 100);
    EXPECT_EQ(change.entity().hp(), 90);
    EXPECT_EQ(mirror_->Collection<Marker>().size(), 1U);
  });
  units().Edit("ada").set_hp(90).set_note("other").set_note("first");
  ASSERT_TRUE(publisher_->Collection<Marker>().Put({}).ok());
  Deliver(42);
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(mirror_->last_commit().tick, 42U);
  EXPECT_EQ(mirror_->last_commit().time.time_since_epoch(),
            net_.now().time_since_epoch() - milliseconds(50));
}

TEST_F(Handles, SetEachWritesAllOrNone) {
  std::vector<EntityId> ids = {units().Put({.name = "a"}).value(),
                               units().Put({.name = "b"}).value()};
  EXPECT_TRUE(units().SetEach(&mb::UnitEditor::set_hp, ids, std::vector<uint16_t>{1, 2}).ok());
  ids[1].generation++;
  EXPECT_TRUE(
      absl::IsNotFound(units().SetEach(&mb::UnitEditor::set_hp, ids, std::vector<uint16_t>{3, 4})));
  Deliver();
  EXPECT_EQ(seen().Find("a")->hp(), 1);
  EXPECT_EQ(seen().Find("b")->hp(), 2);
}

TEST_F(Handles, EditEachSendsOnlyWhatChangedAndCanBeAbandoned) {
  std::vector<EntityId> ids;
  ids.reserve(301);
  for (int i = 0; i < 300; ++i) ids.push_back(units().Put({.name = std::to_string(i)}).value());
  ids.push_back(ids[7]);
  Deliver();
  const auto bytes_of = [&](auto edit) {
    const uint64_t before = mirror_->stats().bytes;
    units().EditEach(ids, edit);
    Deliver();
    return mirror_->stats().bytes - before;
  };
  const uint64_t empty = bytes_of([](size_t, mb::UnitEditor) {});
  EXPECT_EQ(bytes_of([](size_t, mb::UnitEditor unit) { unit.set_hp(100); }), empty);
  EXPECT_GT(bytes_of([](size_t i, mb::UnitEditor unit) { unit.set_hp(i); }), empty + 299);
  units().EditEach(ids, [](size_t, mb::UnitEditor unit) { unit.set_hp(1); });
  publisher_->Abandon();
  Deliver();
  EXPECT_EQ(seen().Find("7")->hp(), 300);
  EXPECT_EQ(seen().Find("299")->hp(), 299);
}

TEST_F(Handles, EditEachNeverWritesToTheHeirOfARemovedEntity) {
  const std::vector<EntityId> ids = {units().Put({.name = "a"}).value(),
                                     units().Put({.name = "b"}).value(), EntityId{1U << 20, 1}};
  std::vector<bool> existed;
  units().EditEach(ids, [&](size_t i, mb::UnitEditor unit) {
    existed.push_back(static_cast<bool>(unit));
    unit.set_hp(1);
    if (i != 0) return;
    units().Remove(ids[1]);
    EXPECT_EQ(units().Put({.name = "heir"})->slot, ids[1].slot);
  });
  EXPECT_EQ(existed, std::vector({true, false, false}));
  EXPECT_TRUE(absl::IsNotFound(publisher_->Commit()));
  Deliver();
  EXPECT_EQ(seen().Find("a")->hp(), 1);
  EXPECT_EQ(seen().Find("heir")->hp(), 100);
}

TEST_F(Handles, AFailedWriteFailsTheCommitOnceAndLosesNothing) {
  const EntityId gone = units().Put({.name = "gone"}).value();
  mb::UnitEditor stale = units().Edit(gone);
  units().Remove(gone);
  ASSERT_EQ(units().Put({.name = "heir"})->slot, gone.slot);
  stale.set_hp(1);
  EXPECT_TRUE(absl::IsNotFound(publisher_->Commit()));
  units().Edit("heir").set_voxels_at(3, 1);
  EXPECT_TRUE(absl::IsOutOfRange(publisher_->Commit()));
  EXPECT_EQ(publisher_->last_commit().number, 0U);
  Deliver();
  EXPECT_EQ(seen().Find("heir")->hp(), 100);
}

TEST_F(Handles, AnAbandonedIdIsNeverGivenAgain) {
  const EntityId abandoned = units().Put({.name = "a"}).value();
  publisher_->Abandon();
  EXPECT_NE(units().Put({.name = "b"}).value(), abandoned);
  EXPECT_FALSE(units().Find(abandoned));
}

TEST_F(Handles, AttachedDataFollowsItsKeyAcrossARestartAndDiesWithItsEntity) {
  const auto sprite = std::make_shared<int>();
  const auto sprites = seen().Attach<std::shared_ptr<int>>();
  const EntityId old_id = units().Put({.name = "ada"}).value();
  Deliver();
  sprites.For(*seen().Find("ada"), sprite);
  std::vector<ChangeKind> kinds;
  seen().OnChange([&](const Change<Unit>& change) {
    kinds.push_back(change.kind());
    EXPECT_EQ(sprites.Find(change.entity().Id()) != nullptr, change.entity().name() == "ada");
  });

  Restart();
  Run();
  EXPECT_TRUE(seen().Find(old_id)) << "the old state stays until the new epoch's first commit";
  ASSERT_TRUE(units().Put({.name = "bob"}).ok());
  ASSERT_TRUE(units().Put({.name = "ada"}).ok());
  Deliver();
  EXPECT_FALSE(seen().Find(old_id));
  EXPECT_EQ(*sprites.Find(seen().Find("ada")->Id()), sprite);
  units().Remove("ada");
  Deliver();
  EXPECT_EQ(kinds, (std::vector{ChangeKind::kAdded, ChangeKind::kRemoved}));
  EXPECT_EQ(sprite.use_count(), 1);
}

TEST_F(Handles, ARepairReportsWhatWasMissingExtraAndDifferent) {
  const EntityId extra = units().Put({.name = "extra"}).value();
  const EntityId different = units().Put({.name = "different"}).value();
  ASSERT_TRUE(units().Put({.name = "untouched"}).ok());
  Deliver();
  int pieces = 0;  // The first goes to the broker, and the second to the mirror.
  net_.filter = [&pieces](const wire::Message& message) {
    return message.piece.size() != 0 && ++pieces == 2;
  };
  units().Remove(extra);
  units().Edit(different).set_hp(1);
  const EntityId missing = units().Put({.name = "missing"}).value();
  ASSERT_TRUE(publisher_->Commit().ok());
  Run(milliseconds(1000));
  EXPECT_EQ(mirror_->stats().frames_lost, 1U) << "a lost last frame is noticed";
  ASSERT_EQ(reports_.size(), 1U);
  for (const auto& [list, id] : {std::pair{reports_[0].missing, missing},
                                 {reports_[0].extra, extra},
                                 {reports_[0].different, different}}) {
    ASSERT_EQ(list.size(), 1U);
    EXPECT_EQ(list[0].id, id);
    EXPECT_EQ(list[0].type, "sim.Unit");
  }
}

TEST_F(Handles, ARequestedBaselineCallsBackForNoUnchangedEntity) {
  ASSERT_TRUE(units().Put({.name = "a"}).ok());
  Deliver();
  seen().OnChange([](const auto&) { ADD_FAILURE(); });
  mirror_->RequestBaseline();
  Run();
  EXPECT_EQ(mirror_->stats().baselines, 2U);
  EXPECT_EQ(reports_.at(0).method, RepairMethod::kBaseline);
}

TEST_F(Handles, AnAckWithTheWrongDigestMakesTheBrokerAskForARecheck) {
  Deliver();
  auto port = std::make_unique<Port>(net_);
  port->on_send = [forged = false](const wire::Message& message) mutable {
    if (!wire::IsPacked(message.envelope) ||
        wire::EnvelopeReader().Open(message)->acks() == nullptr || std::exchange(forged, true)) {
      return;
    }
    const_cast<uint8_t&>(message.envelope.back()) ^= 1;  // It ends with an ack's digest.
  };
  Bus other = detail::Access::OnNetwork(std::move(port), true, {}).value();
  const Mirror mirror = other.Subscribe<Unit>("t").value();
  for (int step = 0; step < 100; ++step) {
    Run(milliseconds(1));
    other.Poll();
  }
  EXPECT_EQ(mirror.stats().divergences, 1U);
  EXPECT_EQ(mirror.state(), MirrorState::kVerified);
}

TEST_F(Handles, CallbacksRunOnlyInPollAndMayCommitSubscribeAndDropTheirMirror) {
  Deliver();
  int calls = 0;
  std::optional<Mirror> second;
  seen().OnChange([&](const auto&) {
    ++calls;
    EXPECT_TRUE(publisher_->Commit().ok());
    EXPECT_TRUE(absl::IsFailedPrecondition(publisher_->WaitAcked(milliseconds(1))));
    second = bus_.Subscribe<Unit>("t").value();
    mirror_.reset();
  });
  ASSERT_TRUE(units().Put({.name = "a"}).ok());
  ASSERT_TRUE(units().Put({.name = "b"}).ok());
  for (int tick = 0; tick < 20; ++tick) {
    ASSERT_TRUE(publisher_->Commit().ok());
    net_.Advance(milliseconds(1));
  }
  EXPECT_EQ(calls, 0);
  Run();
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(second->Collection<Unit>().size(), 2U);
}

TEST_F(Handles, AnExceptionLeavesThroughPollAfterTheFramesOtherCallbacks) {
  Deliver();
  int calls = 0;
  seen().OnChange([&](const auto&) {
    if (++calls == 1) throw std::logic_error("from the application");
  });
  ASSERT_TRUE(units().Put({.name = "a"}).ok());
  ASSERT_TRUE(units().Put({.name = "b"}).ok());
  ASSERT_TRUE(publisher_->Commit().ok());
  EXPECT_THROW(Run(), std::logic_error);
  EXPECT_EQ(calls, 2);
  Deliver();
}

TEST_F(Handles, HandlesOfABusThatHasFailedFailToo) {
  auto owned = std::make_unique<Port>(net_);
  Port& port = *owned;
  Bus bus = detail::Access::OnNetwork(std::move(owned), true, {}).value();
  port.Kill(true);
  bus.Poll();
  EXPECT_EQ(bus.Subscribe<Unit>("t")->state(), MirrorState::kFailed);
  EXPECT_EQ(bus.Publish<Unit>("t")->state(), PublisherState::kFailed);
}

TEST(DirectHandles, ADeadPublishersBacklogDoesNotStopItsSuccessor) {
  Dice dice(1);
  Net net(dice, 1000);
  const auto open = [&net](Port*& port) {
    auto owned = std::make_unique<Port>(net);
    port = owned.get();
    return detail::Access::OnNetwork(std::move(owned), false, {}).value();
  };
  std::array<Port*, 3> ports{};
  Bus reading = open(ports[0]);
  const Mirror mirror = reading.Subscribe<Unit>("t").value();
  Publisher old = open(ports[1]).Publish<Unit>("t").value();
  std::optional<Publisher> successor;
  // Broadcasts that go on with nobody behind them to answer are what a backlog looks like.
  for (int tick = 0; tick < 1000; ++tick) {
    if (tick == 100) {
      ports[1]->deaf_until = wire::kNever;
      successor = open(ports[2]).Publish<Unit>("t").value();
    }
    if (tick < 600) {
      ASSERT_TRUE(old.Commit(1).ok());
    }
    if (successor) {
      ASSERT_TRUE(successor->Commit(2).ok()) << tick;
    }
    net.Advance(milliseconds(10));
    reading.Poll();
  }
  EXPECT_EQ(mirror.last_commit().tick, 2U);
}

TEST_F(Handles, BadArgumentsAreRefusedByCause) {
  const auto cause = [](const auto& result) { return std::string(result.status().message()); };
  EXPECT_EQ(cause(bus_.Subscribe<Unit>("")), "a topic name has 1 to 255 bytes, not 0");
  EXPECT_EQ(cause(bus_.Publish<Unit>("a\nb")), "topic name \"a\\nb\" has a control character");
  EXPECT_EQ(cause(bus_.Publish<Unit, Unit>("a")), "type sim.Unit is listed twice");
  EXPECT_TRUE(absl::IsInvalidArgument(bus_.Subscribe<Unit>("a", {.max_rate = -1}).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(units().Put({.name = "a"}, kMaxCell + 1).status()));
  EXPECT_TRUE(
      absl::IsInvalidArgument(units().Replace(units().Put({.name = "a"}).value(), {.name = "b"})));
  for (const char* endpoint :
       {"localhost:7400", "tcp://127.0.0.1", "tcp://127.0.0.1:70000", "ipc://"}) {
    EXPECT_NE(cause(Bus::ViaBroker(endpoint)).find(endpoint), std::string::npos);
  }
}

}  // namespace
}  // namespace mirrorbus::sim
