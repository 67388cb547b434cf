// Smooth motion, the replay of inputs and the authority's history, over a link with jitter.
#include <algorithm>
#include <cmath>
#include <deque>
#include <optional>

#include "lib/client/mirror/authority_client.h"
#include "lib/client/mirror/mirror_core.h"
#include "tests/simulation/scenes/scene.h"

namespace mirrorbus::sim {
namespace {

using ::sim::Marker;
using ::sim::Unit;
using ::sim::mb::MarkerField;
using ::sim::mb::UnitField;
using std::chrono::milliseconds;
using std::chrono::seconds;

// The authority commits every 50 ms, and the client draws every 10 ms. Their clocks differ.
class Motion : public Scene {
 protected:
  Motion() {
    net_.StartBroker({});
    Program& server = Start();
    server.port.wall_clock_ahead = std::chrono::hours(5);
    world_ = server.bus.Publish<Unit, Marker>("t", {.authority = true}).value();
    runner_ = units().Put({.name = "runner"}, 1).value();
    client_ = &Start();
    client_->port.path = &path_;
    client_->port.clock_ahead = seconds(77);
  }

  void TearDown() override { RunFor(seconds(1)); }  // The last commit is acked.

  void Join(const SubscribeOptions& given = {}) {
    SubscribeOptions options;
    options = given;
    options.join = true;
    mirror_ = client_->bus.Subscribe<Unit, Marker>("t", options).value();
    drawn_ = mirror_->Smooth<Unit>(options_).value();
    Play(seconds(4));
    ASSERT_EQ(mirror_->state(), MirrorState::kVerified);
  }
  // `draw` runs for each picture.
  void Play(
      Duration time, const std::function<void()>& draw = [] {}) {
    for (Duration passed{}; passed < time; passed += milliseconds(10)) {
      if (pictures_++ % 5 == 0) {
        step_(++tick_);
        ASSERT_TRUE(world_->Commit(tick_).ok());
      }
      RunFor(milliseconds(10));
      moment_ = mirror_->AdvanceMotion();
      draw();
    }
  }
  PublishedCollection<Unit>& units() { return world_->Collection<Unit>(); }
  float ShownX() { return drawn_->Find(runner_).value().pos.x; }
  Duration delay() { return *mirror_->publisher_time() - *moment_; }
  // How far the runner's step in any picture is from 0.1, which is its true speed.
  float Unevenness(Duration time) {
    float worst = 0;
    Play(time, [&, last = ShownX()]() mutable {
      worst = std::max(worst, std::abs(ShownX() - last - 0.1F));
      last = ShownX();
    });
    return worst;
  }

  const MotionOptions<Unit> options_{.position = {UnitField::pos}, .max_speed = 100};
  Path path_{.round_trip = milliseconds(100)};
  Program* client_ = nullptr;
  std::optional<Publisher> world_;
  std::optional<Mirror> mirror_;
  std::optional<SmoothCollection<Unit>> drawn_;
  std::optional<PublisherTime> moment_;
  EntityRef<Unit> runner_;
  std::function<void(int)> step_ = [this](int tick) {
    units().Edit(runner_).set_pos({0.5F * tick, 3 * std::sin(0.4F * tick)});
  };
  int tick_ = 0;
  int pictures_ = 0;
};

TEST_F(Motion, IsEvenUnderJitterWithADelayThatFollowsIt) {
  Join();
  const Duration calm = delay();
  EXPECT_GT(calm, milliseconds(100));
  EXPECT_LT(calm, milliseconds(150));
  net_.faults.jitter_ms = 40;
  Play(seconds(4));
  EXPECT_GT(delay(), calm + milliseconds(30));
  EXPECT_LT(Unevenness(seconds(5)), 0.02);
  net_.faults.jitter_ms = 0;
  EXPECT_LT(Unevenness(seconds(15)), 0.02);
  EXPECT_LT(delay(), calm + milliseconds(10));
}

TEST_F(Motion, IsEvenWhenCommitsAreMerged) {
  Join({.max_rate = 4});
  const uint64_t frames = mirror_->stats().frames;
  EXPECT_LT(Unevenness(seconds(5)), 0.02);
  EXPECT_LE(mirror_->stats().frames - frames, 21U);
}

TEST_F(Motion, NothingSlidesAfterATeleportASpawnOrEnteringTheView) {
  step_ = [](int) {};
  const EntityId outside = units().Put({.name = "outside", .pos = {50, 0}}, 2).value();
  Join({.view = {{1}}});
  units().Edit(runner_).set_pos({900, 0});
  units().Edit(outside).set_pos({51, 0}).MoveToCell(1);
  const EntityId spawned = units().Put({.name = "spawned", .pos = {70, 0}}, 1).value();
  Play(milliseconds(10));
  const PublisherTime committed = world_->last_commit().time;
  Play(seconds(1), [&] {
    const bool after = *moment_ >= committed;
    EXPECT_EQ(ShownX(), after ? 900 : 0);
    for (const auto& [id, x] : {std::pair(outside, 51.0F), std::pair(spawned, 70.0F)}) {
      const auto unit = drawn_->Find(id);
      ASSERT_EQ(unit.has_value(), after);
      EXPECT_TRUE(!unit || unit->pos.x == x);
    }
  });
  EXPECT_EQ(std::distance(drawn_->begin(), drawn_->end()), 3);
}

TEST_F(Motion, AnEntityThatStoodStillStartsAtItsTrueSpeed) {
  Join({.view = {{1}}});
  const auto run = std::exchange(step_, [](int) {});
  const int stopped_at = tick_;
  Play(milliseconds(20'200));
  EXPECT_EQ(ShownX(), 0.5F * stopped_at);
  tick_ = stopped_at;
  step_ = run;
  Play(seconds(1), [&, last = ShownX()]() mutable {
    EXPECT_NEAR(ShownX() - last, 0.05, 0.06);
    last = ShownX();
  });
  EXPECT_LT(Unevenness(seconds(1)), 0.01);
}

TEST_F(Motion, ARemovedEntityIsShownUntilTheMomentOfItsRemoval) {
  const std::string note(100, 'n');
  const EntityId doomed = units().Put({.name = "doomed", .note = note}).value();
  Join();
  units().Remove(doomed);
  ASSERT_TRUE(units().Put({.name = "heir"}).ok());
  Play(milliseconds(10));
  const PublisherTime committed = world_->last_commit().time;
  int outlived = 0;
  Play(seconds(1), [&] {
    const auto unit = drawn_->Find(doomed);
    ASSERT_EQ(unit.has_value(), *moment_ < committed);
    EXPECT_TRUE(!unit || (unit->name == "doomed" && unit->note == note && unit->Id() == doomed));
    outlived += unit && !mirror_->Collection<Unit>().Find(doomed) ? 1 : 0;
  });
  EXPECT_GT(outlived, 3);
}

TEST_F(Motion, GoesOnThroughLossABaselineAndANewPublisher) {
  Join();
  const auto forwards = [&, last = ShownX()]() mutable {
    EXPECT_GT(ShownX(), last - 0.11);  // Coming back from an extrapolation.
    last = ShownX();
  };
  net_.faults.loss = 10;
  Play(seconds(5), forwards);
  net_.faults.loss = 0;
  mirror_->RequestBaseline();
  Play(seconds(12), forwards);
  EXPECT_GT(mirror_->stats().repairs, 0U);
  EXPECT_EQ(mirror_->stats().baselines, 2U);
  EXPECT_LT(Unevenness(seconds(1)), 0.02);

  RunFor(milliseconds(20));
  world_.reset();
  world_ = Start()
               .bus.Publish<Unit, Marker>("t", {.if_taken = IfTaken::kReplace, .authority = true})
               .value();
  runner_ = units().Put({.name = "runner"}).value();
  Play(seconds(4));
  EXPECT_EQ(std::distance(drawn_->begin(), drawn_->end()), 1);
  EXPECT_LT(Unevenness(seconds(1)), 0.02);
}

TEST_F(Motion, AFarTierIsEvenTooAndACrossingDoesNotJump) {
  const EntityId near = units().Put({.name = "near"}, 1).value();
  units().Edit(runner_).MoveToCell(2);
  step_ = [&, run = step_](int tick) {
    run(tick);
    units().Edit(near).set_pos({0.5F * tick, 0});
  };
  Join({.tiers = {{.cells = {1}}, {.cells = {2}, .max_rate = 3}}});
  const auto behind = [&] { return *moment_ - drawn_->Find(runner_)->Moment(); };
  Play(seconds(2));
  EXPECT_LT(Unevenness(seconds(3)), 0.02);
  EXPECT_GT(behind(), milliseconds(200));
  EXPECT_EQ(drawn_->Find(near)->Moment(), *moment_);
  EXPECT_LT(delay(), milliseconds(150));

  // While it changes its delay, it goes a quarter faster, or slower, or waits for a frame.
  const std::function<void()> draw = [&, last = ShownX()]() mutable {
    EXPECT_NEAR(ShownX() - last, 0.07, 0.075);
    last = ShownX();
  };
  const auto comes_near = [&] {
    Play(seconds(3), draw);
    return behind() == Duration::zero();
  };
  units().Edit(runner_).MoveToCell(1);
  EXPECT_TRUE(comes_near());
  units().Edit(runner_).MoveToCell(2);
  EXPECT_FALSE(comes_near());
  ASSERT_TRUE(mirror_->SetTiers({{.cells = {1, 2}}}).ok());
  EXPECT_TRUE(comes_near());
  ASSERT_TRUE(mirror_->SetTiers({{.cells = {1}}, {.cells = {2}, .max_rate = 3}}).ok());
  EXPECT_FALSE(comes_near());
}

TEST_F(Motion, InterpolatedValuesAreNotQuantised) {
  const EntityId id = world_->Collection<Marker>().Put({}).value();
  step_ = [&](int tick) { world_->Collection<Marker>().Edit(id).set_height(tick); };
  Join();
  const auto markers = mirror_->Smooth<Marker>({.linear = {MarkerField::height}}).value();
  Play(seconds(3));
  Play(milliseconds(200), [&, last = markers.Find(id)->height]() mutable {
    EXPECT_NEAR(markers.Find(id)->height - last, 0.2, 0.02);
    last = markers.Find(id)->height;
  });
}

TEST_F(Motion, TheAuthoritySeesWhatTheClientShowed) {
  const auto past = world_->Remember<Unit>(options_).value();
  std::deque<::sim::mb::Point> shown;
  int shots = 0;
  world_->OnInput<Marker>([&](ClientId client, ::sim::mb::MarkerView) {
    const auto seen = past.SeenBy(client).Find(runner_).value();
    EXPECT_EQ(seen.pos, shown.front());
    EXPECT_GT(units().Find(runner_)->pos().x - seen.pos.x, 1);
    shown.pop_front();
    ++shots;
  });
  net_.faults.jitter_ms = 15;
  Join();
  Play(seconds(3), [&] {
    if (pictures_ % 3 != 0) return;
    shown.push_back(drawn_->Find(runner_)->pos);
    ASSERT_TRUE(mirror_->Send<Marker>({}, {}, {.with_moment = true}).ok());
  });
  Play(seconds(1));
  EXPECT_EQ(shots, 100);
  EXPECT_EQ(past.moments_too_old(), 0U);
}

TEST_F(Motion, AClientCannotClaimAMomentOutsideTheHistory) {
  const auto past = world_->Remember<Unit>(options_, milliseconds(500)).value();
  EXPECT_FALSE(world_->Remember<Unit>(options_, seconds(11)).ok());
  std::optional<float> behind;
  ASSERT_TRUE(world_
                  ->AddMutator<Marker>("shoot",
                                       [&](Transaction& tx, ::sim::mb::MarkerView) {
                                         behind = 0.5F * tick_ -
                                                  past.SeenBy(tx.client()).Find(runner_)->pos.x;
                                         return absl::OkStatus();
                                       })
                  .ok());
  Join();
  const auto shoot = [&](PublisherTime claim, bool with_moment) {
    detail::Access::CoreOf(*mirror_).client().shown_moment = claim;
    EXPECT_TRUE(mirror_->Mutate<Marker>("shoot", {}, {}, {.with_moment = with_moment}).ok());
    Play(milliseconds(300));
    return std::exchange(behind, std::nullopt).value();
  };
  EXPECT_NEAR(shoot(*moment_ - seconds(2), true), 4.75, 0.25);
  EXPECT_NEAR(shoot(PublisherTime::min(), true), 4.75, 0.25);
  EXPECT_EQ(shoot(*moment_, false), 0);
  EXPECT_EQ(shoot(PublisherTime::max(), true), 0);
  EXPECT_EQ(past.moments_too_old(), 2U);
}

TEST_F(Motion, OnlyAWriteThatAsksCarriesTheMoment) {
  mirror_ = client_->bus.Subscribe<Unit, Marker>("t", {.join = true}).value();
  ASSERT_TRUE(mirror_->Send<Marker>({}).ok());
  const size_t plain = mirror_->pending_writes().back().arguments.size();
  Join();
  for (const bool with_moment : {false, true}) {
    ASSERT_TRUE(mirror_->Send<Marker>({.weight = 3}, {}, {.with_moment = with_moment}).ok());
    const PendingWrite write = mirror_->pending_writes().back();
    EXPECT_EQ(write.arguments.size(), plain + (with_moment ? 13 : 0));
    EXPECT_EQ(mirror_->ArgumentsOf<Marker>(write)->weight, 3);
  }
}

TEST_F(Motion, AReplayPredictsExactlyWhatTheAuthorityWillHold) {
  // Each climb is rounded to whole steps, so a sum that was rounded once would be wrong.
  const auto step = []<class Input>(::sim::mb::MarkerEditor self, Input input) {
    if constexpr (std::is_same_v<Input, ::sim::mb::MarkerView>) {
      self.set_height(self.height() + input.weight());
    } else {
      self.set_height(self.height() / input.hp());
    }
  };
  auto& markers = world_->Collection<Marker>();
  const EntityRef<Marker> player = markers.Put({.weight = 7}).value();
  std::vector<float> held;
  const auto take = [&](ClientId, auto input) {
    step(markers.Edit(player), input);
    held.push_back(markers.Find(player)->height());
  };
  world_->OnInput<Marker>(take);
  world_->OnInput<Unit>(take);
  Join();
  EXPECT_FALSE((mirror_->Replay<Marker, Marker>(step))) << "it has no player yet";
  EXPECT_EQ(mirror_->Replay<Marker>(step, player)->weight, 7);
  ASSERT_TRUE(world_->SetPlayer(*mirror_->client_id(), player).ok());
  Play(seconds(1));

  net_.faults = {.loss = 5, .jitter_ms = 30};
  std::vector<float> predicted;
  size_t most_pending = 0;
  Play(seconds(2), [&] {
    ASSERT_TRUE((predicted.size() % 7 == 6 ? mirror_->Send<Unit>({.hp = 2})
                                           : mirror_->Send<Marker>({.weight = 1.6}))
                    .ok());
    predicted.push_back(mirror_->Replay<Marker, Unit, Marker>(step)->height);
    most_pending = std::max(most_pending, mirror_->pending_writes().size());
  });
  net_.faults = {};
  Play(seconds(3));
  EXPECT_GT(most_pending, 10U);
  EXPECT_EQ(predicted, held);
  EXPECT_EQ(predicted[5], 12);
}

}  // namespace
}  // namespace mirrorbus::sim
