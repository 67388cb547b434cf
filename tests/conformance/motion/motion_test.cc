// The vectors in this folder: smooth motion and the replay of inputs, with no frames around them.
#include <gtest/gtest.h>

#include "tests/conformance/motion/motion_player.h"

namespace mirrorbus::conformance {
namespace {

class MotionVector : public testing::TestWithParam<std::string> {};

TEST_P(MotionVector, Passes) {
  const std::vector<Step> steps = ReadSteps(CONFORMANCE_FOLDER "/motion/" + GetParam() + ".jsonl");
  ASSERT_FALSE(steps.empty());
  const std::vector<Step> played = PlayMotion(steps);
  for (size_t i = 0; i < steps.size(); ++i)
    ASSERT_EQ(played[i].at("out"), steps[i].at("out")) << "step " << i + 1;
}

INSTANTIATE_TEST_SUITE_P(, MotionVector, testing::Values("fields", "jitter", "tiers", "replay"),
                         [](const auto& vector) { return vector.param; });

}  // namespace
}  // namespace mirrorbus::conformance
