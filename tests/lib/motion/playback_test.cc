#include "lib/motion/playback.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "lib/motion/blend.h"
#include "lib/writes/input_codec.h"
#include "world_mirrorbus.h"

namespace mirrorbus::motion {
namespace {

using ::sim::Marker;
using ::sim::Unit;
using ::sim::mb::MarkerField;
using ::sim::mb::UnitField;

template <class T>
schema::TypePtr TypeToSmooth() {
  return schema::ReadDescriptor(Traits<T>::Descriptor()).value();
}

// Times are in milliseconds. The first state is at 0, and frames take 20 ms.
class PlaybackTest : public testing::Test {
 protected:
  static constexpr Micros kMs = 1000;
  static constexpr EntityId kId{1, 1};

  PlaybackTest() {
    const MotionOptions<Unit> options{.position = {UnitField::pos},
                                      .linear = {UnitField::voxels},
                                      .teleports = UnitField::hp,
                                      .max_speed = 100};
    tracks_ = &playback_.Add(
        ChosenFields::Create(codec_.type(), detail::RequestOf(options)).value(), kMirrorHistory);
    playback_.Restart({1, 0}, 20 * kMs);
    playback_.Seed(*tracks_, kId, 0, ValuesOf({}));
    playback_.End(20 * kMs);
  }

  FieldValues ValuesOf(const ::sim::mb::Unit& unit) {
    detail::Record record;
    EXPECT_TRUE(Traits<Unit>::Encode(unit, record).ok());
    return tracks_->fields.Copy([&record](size_t field) { return record.Get(field); });
  }
  // With no unit, the entity is removed.
  void Frame(Micros time, const std::optional<::sim::mb::Unit>& unit, uint64_t commits = 1,
             Micros lateness = 20) {
    playback_.Begin({commit_ += commits, time * kMs});
    if (unit) {
      playback_.Put(*tracks_, kId, 0, ValuesOf(*unit));
    } else {
      playback_.Remove(*tracks_, kId);
    }
    playback_.End((time + lateness) * kMs);
  }
  void MoveTo(Micros time, float x, uint64_t commits = 1, Micros lateness = 20) {
    Frame(time, ::sim::mb::Unit{.pos = {x, 0}}, commits, lateness);
  }
  std::optional<::sim::mb::Unit> Read(std::optional<Micros> moment) {
    detail::ShownRow row{.newest = codec_.Decode({})};
    if (!playback_.Read(*tracks_, tracks_->entities.at(kId), moment, row.chosen)) return {};
    return Shown<Unit>(row);
  }
  float XAt(Micros time) { return Read(time * kMs).value().pos.x; }
  Micros delay() const { return playback_.timeline(0).delay() / kMs; }

  client::InputCodec codec_{TypeToSmooth<Unit>()};
  Playback playback_;
  TrackSet* tracks_ = nullptr;
  uint64_t commit_ = 1;
};

TEST_F(PlaybackTest, InterpolatesBetweenCommitsAndRoundsIntegers) {
  Frame(50, ::sim::mb::Unit{.pos = {1, -2}, .voxels = {{0, 255}}});
  Frame(100, ::sim::mb::Unit{.pos = {3, -2}, .voxels = {{10, 0}}});
  EXPECT_EQ(Read(25 * kMs)->pos, (::sim::mb::Point{0.5, -1}));
  EXPECT_EQ(Read(25 * kMs)->voxels, std::nullopt) << "a value that appears is stepped";
  EXPECT_EQ(XAt(75), 2);
  EXPECT_THAT(*Read(64 * kMs)->voxels, testing::ElementsAre(3, 184));
}

TEST_F(PlaybackTest, AnEntityThatStoodStillMovesOnlyInTheLastInterval) {
  for (int i = 1; i <= 3; ++i) MoveTo(20 * i, i);
  MoveTo(1500, 4);  // The publisher made no commit between.
  EXPECT_EQ(XAt(1480), 3);
  EXPECT_EQ(XAt(1490), 3.5);
  MoveTo(1520, 5);
  MoveTo(1540, 5);
  MoveTo(2000, 6, /*commits=*/23);  // A view gets no frame while nothing in it changes.
  EXPECT_EQ(XAt(1980), 5);
  EXPECT_EQ(XAt(1990), 5.5);
}

TEST_F(PlaybackTest, AMovingEntityGoesSteadilyThroughMergedCommits) {
  for (int i = 1; i <= 3; ++i) MoveTo(20 * i, i);
  MoveTo(260, 13, /*commits=*/10);
  EXPECT_EQ(XAt(160), 8);
}

TEST_F(PlaybackTest, ATeleportIsAJumpAtItsCommit) {
  MoveTo(50, 5.5);  // Over max_speed.
  EXPECT_EQ(XAt(49), 0);
  EXPECT_EQ(XAt(50), 5.5);
  Frame(100, ::sim::mb::Unit{.hp = 1, .pos = {6, 0}});  // Short, but marked.
  EXPECT_EQ(XAt(99), 5.5);
  EXPECT_EQ(XAt(100), 6);
}

TEST_F(PlaybackTest, AnEntityLastsUntilItsRemovalAndComesBackWithNoSlide) {
  Frame(50, std::nullopt);
  MoveTo(100, 1);
  EXPECT_EQ(XAt(49), 0);
  EXPECT_FALSE(Read(50 * kMs));
  EXPECT_FALSE(Read(99 * kMs));
  EXPECT_EQ(XAt(100), 1);
  Frame(150, std::nullopt);
  playback_.Advance(0, kSecond);
  Frame(1000, std::nullopt);
  EXPECT_TRUE(tracks_->entities.empty());
}

TEST_F(PlaybackTest, ExtrapolationIsBoundedAndComesBack) {
  for (int i = 1; i <= 3; ++i) MoveTo(50 * i, i);
  std::vector<float> shown;
  for (Micros moment = 150; moment <= 300; moment += 25) {
    playback_.Advance(25 * kMs, moment * kMs + playback_.timeline(0).delay());
    shown.push_back(Read(std::nullopt)->pos.x);
  }
  EXPECT_THAT(shown, testing::ElementsAre(3, 3.5, 4, 3.5, 3, 3, 3));
  EXPECT_EQ(XAt(200), 3) << "a moment that is asked for is never guessed";
}

TEST_F(PlaybackTest, TheDelayFollowsTheJitterUpAndDown) {
  int tick = 0;
  const auto run = [&](Micros jitter) {
    for (int i = 0; i < 70; ++i, ++tick)
      MoveTo(40 * (tick + 1), tick + 1, 1, 20 + tick % 2 * jitter);
  };
  run(0);
  EXPECT_EQ(delay(), 20 + 40 + 10);
  run(35);
  EXPECT_EQ(delay(), 20 + 35 + 40 + 10);
  run(0);
  for (Micros lateness = 900; lateness >= 20; lateness -= 40, ++tick)
    MoveTo(40 * (tick + 1), tick + 1, 1, lateness);
  EXPECT_EQ(delay(), 20 + 40 + 10) << "one stall is not jitter";
}

TEST_F(PlaybackTest, TheMomentEasesToANewDelayAndNeverGoesBack) {
  playback_.Advance(0, 0);
  for (Micros now = 10; now < 4000; now += 10) {
    if (now % 50 == 0 && now > 500) MoveTo(now - 500, now / 50.0F, 1, 500);
    const Micros before = *playback_.moment();
    playback_.Advance(10 * kMs, now * kMs);
    ASSERT_THAT(*playback_.moment() - before,
                testing::AllOf(testing::Ge(5000), testing::Le(12500)));
  }
  EXPECT_GT(delay(), 550);
  EXPECT_LE(std::abs(3990 - *playback_.moment() / kMs - delay()), 2);
}

TEST_F(PlaybackTest, OneEntitysSamplesAreBoundedAndCounted) {
  for (size_t i = 1; i <= Track::kMaxSamples; ++i) MoveTo(i, i / 16.0F);
  EXPECT_EQ(tracks_->samples_dropped, Track::kMaxSamples / 4);
  EXPECT_EQ(XAt(4000), 250);
  EXPECT_EQ(XAt(1), 64) << "the oldest that is left stands for those before it";
}

TEST(Blend, AnglesTurnTheShorterWayAndStayInTheirRange) {
  EXPECT_EQ(BlendAngle(350, 30, 0.125, 360, false), 355);
  EXPECT_EQ(BlendAngle(350, 30, 0.5, 360, false), 10);
  EXPECT_EQ(BlendAngle(170, -170, 0.75, 360, false), -175);
  EXPECT_EQ(BlendAngle(255, 1, 0.4, 256, true), 0);
  EXPECT_EQ(BlendAngle(720, 730, 0.5, 360, false), 725);
}

TEST(Blend, RotationsTurnSteadilyWhicheverSignTheyHave) {
  const auto about_z = [](double angle, double sign) {
    return Rotation{0, 0, sign * std::sin(angle / 2), sign * std::cos(angle / 2)};
  };
  for (const double sign : {1, -1}) {
    EXPECT_THAT(BlendRotation(about_z(0, 1), about_z(2, sign), 0.25),
                testing::Pointwise(testing::DoubleNear(1e-12), about_z(0.5, 1)));
  }
  EXPECT_EQ(BlendRotation({}, about_z(2, 1), 0.5), Rotation{});
  EXPECT_EQ(BlendLinear(1, NAN, 0.5), 1);
}

template <class T>
std::string RefusalOf(const MotionOptions<T>& options) {
  return std::string(
      ChosenFields::Create(*TypeToSmooth<T>(), detail::RequestOf(options)).status().message());
}

TEST(ChosenFieldsTest, RefusesWhatCannotBeInterpolated) {
  using testing::HasSubstr;
  using F = UnitField;
  EXPECT_THAT(RefusalOf<Unit>({}), HasSubstr("no field of sim.Unit"));
  EXPECT_THAT(RefusalOf<Unit>({.stepped = {F::name}}), HasSubstr("name is the key"));
  EXPECT_THAT(RefusalOf<Unit>({.linear = {F::note}}), HasSubstr("note is not a scalar"));
  EXPECT_THAT(RefusalOf<Unit>({.rotations = {F::pos}}), HasSubstr("pos is not a struct of four"));
  EXPECT_THAT(RefusalOf<Unit>({.linear = {F::hp}, .angles = {F::hp}}), HasSubstr("twice"));
  EXPECT_THAT(RefusalOf<Unit>({.linear = {F::pos}, .max_speed = 1}), HasSubstr("a position"));
  EXPECT_THAT(RefusalOf<Unit>({.angles = {F::hp}, .full_turn = 0}), HasSubstr("full_turn"));
  EXPECT_THAT(RefusalOf<Marker>({.linear = {MarkerField::turn}}), HasSubstr("is a quaternion"));
}

}  // namespace
}  // namespace mirrorbus::motion
