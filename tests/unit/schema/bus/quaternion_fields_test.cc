// Quaternions through generated code, from a publisher to a mirror.
#include <cmath>

#include "flatbuffers/flatbuffers.h"
#include "rig_mirrorbus.h"
#include "tests/unit/schema/bus/bus_fixture.h"

namespace mirrorbus::test {
namespace {

using rig::mb::Quat;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Bodies : public BusFixture {
 protected:
  static constexpr Quat kIdentity = {0, 0, 0, 1};
  static constexpr Quat kTilted = {0, 0.6F, 0, 0.8F};

  // As the mirror has it, after a commit.
  rig::mb::Body Seen() {
    EXPECT_TRUE(Deliver(publisher_, mirror_));
    return seen_.Find(1).value().ToValue();
  }

  Publisher publisher_ = Must(publishing_.Publish<rig::Body>("rig"));
  Mirror mirror_ = Must(reading_.Subscribe<rig::Body>("rig"));
  PublishedCollection<rig::Body>& bodies_ = publisher_.Collection<rig::Body>();
  MirroredCollection<rig::Body>& seen_ = mirror_.Collection<rig::Body>();
};

TEST_F(Bodies, ADefaultValueIsStoredAndReadsAsZeros) {
  const rig::mb::Body body = {.id = 1, .joints = {{Quat{}}}, .bone = rig::mb::Bone{}};
  Must(bodies_.Put(body));
  EXPECT_TRUE(Seen() == body);
}

TEST_F(Bodies, EveryWayOfWritingNormalises) {
  auto body = bodies_.Edit(Must(bodies_.Put({.id = 1,
                                             .rotation = {0, -3, 0, -4},
                                             .fine = {-8, {{0, 0, 6}}},
                                             .joints = {{{0, 0, 0, 2}}},
                                             .bone = rig::mb::Bone{{0, 6, 0, 8}}})));
  EXPECT_TRUE(Seen() == (rig::mb::Body{.id = 1,
                                       .rotation = kTilted,
                                       .fine = {0.8, {{0, 0, -0.6}}},
                                       .joints = {{kIdentity}},
                                       .bone = rig::mb::Bone{kTilted}}));
  body.set_rotation({0, 0, 0, -1});
  body.set_joints({{}, {}, {0, 0, 0, 5}});
  body.set_joints_at(1, {0, 3, 0, 4});
  EXPECT_EQ(body.rotation(), kIdentity);
  EXPECT_EQ(Seen().rotation, kIdentity);
  EXPECT_THAT(Seen().joints.value(), ElementsAre(Quat{}, kTilted, kIdentity));
}

TEST_F(Bodies, AMirrorFollowsWholeTurnsAndACopyChangesNothing) {
  auto body = bodies_.Edit(Must(bodies_.Put({.id = 1})));
  // In steps of 5 degrees, which pass through each tie between two components.
  for (int step = 0; step <= 144; ++step) {
    const double half = step * M_PI / 72;
    body.set_rotation(
        {0, static_cast<float>(std::sin(half)), 0, static_cast<float>(std::cos(half))});
    const rig::mb::Body seen = Seen();
    ASSERT_NEAR(std::abs(seen.rotation.y * std::sin(half) + seen.rotation.w * std::cos(half)), 1,
                1e-5);
    const uint64_t digest = publisher_.last_commit().digest;
    Must(bodies_.Put(seen));
    ASSERT_TRUE(Seen() == seen) << step;
    ASSERT_EQ(publisher_.last_commit().digest, digest) << step;
  }
}

TEST_F(Bodies, AFlatBufferHasTheWholeStruct) {
  Must(bodies_.Put({.id = 1,
                    .rotation = kTilted,
                    .fine = {0.1, {{0.2, -0.9, 0.3}}},
                    .joints = {{{1, 2, 3, 4}, {}}},
                    .bone = rig::mb::Bone{{1, 1, -1, 0}}}));
  const rig::mb::Body before = Seen();
  std::vector<uint8_t> buffer = Must(seen_.Find(1).value().ToFlatBuffer());
  auto* rotation = flatbuffers::GetMutableRoot<flatbuffers::Table>(buffer.data())
                       ->GetStruct<Quat*>(flatbuffers::FieldIndexToOffset(1));
  EXPECT_EQ(*rotation, kTilted);

  Must(bodies_.Put({.id = 1}));
  Must(bodies_.PutFlatBuffer(buffer));
  EXPECT_TRUE(Seen() == before);
  rotation->z = NAN;
  EXPECT_THAT(Message(bodies_.PutFlatBuffer(buffer).status()), HasSubstr("rig.Body.rotation: nan"));
}

TEST_F(Bodies, ANumberThatIsNotFiniteIsRefusedByNameAndChangesNothing) {
  const rig::mb::Body before = {.id = 1, .rotation = kTilted, .joints = {{kIdentity}}};
  auto body = bodies_.Edit(Must(bodies_.Put(before)));
  const auto expect = [&](const absl::Status& status, const char* text) {
    EXPECT_EQ(status.code(), absl::StatusCode::kOutOfRange) << text;
    EXPECT_THAT(Message(status), HasSubstr(text));
    EXPECT_TRUE(body.ToValue() == before) << text;
  };
  body.set_rotation({0, NAN, 0, 1});
  expect(publisher_.Commit(),
         "field rig.Body.rotation: nan is out of range (a quaternion must be finite)");
  body.set_joints_at(0, {INFINITY, 0, 0, 1});
  expect(publisher_.Commit(), "joints: inf");
  body.set_bone({{0, 0, 0, NAN}});
  expect(publisher_.Commit(), "turn: nan");
  expect(bodies_.Put({.id = 1, .fine = {-INFINITY, {}}}).status(), "fine: -inf");
}

}  // namespace
}  // namespace mirrorbus::test
