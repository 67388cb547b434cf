// The vectors in this folder: one client's whole exchange with a broker.
#include <gtest/gtest.h>

#include "tests/conformance/sessions/session_player.h"
#include "tests/conformance/sessions/session_recorder.h"

namespace mirrorbus::conformance {
namespace {

class SessionVector : public testing::TestWithParam<std::string> {
 protected:
  static std::string PathEnding(const char* extension) {
    return CONFORMANCE_FOLDER "/sessions/" + GetParam() + extension;
  }
};

// A new recording may differ in its ids and in how the broker divides its messages.
TEST_P(SessionVector, ItsScriptStillEndsTheSame) {
  const std::vector<Step> made = RecordSession(ReadSteps(PathEnding(".txt")));
  const std::vector<Step> steps = ReadSteps(PathEnding(".jsonl"));
  ASSERT_FALSE(steps.empty());
  for (const char* name : {"state", "cells", "pending", "shown"})
    EXPECT_EQ(made.back().at("out").at(name).dump(), steps.back().at("out").at(name).dump());
}

TEST_P(SessionVector, AClientPassesIt) {
  const std::vector<Step> steps = ReadSteps(PathEnding(".jsonl"));
  ASSERT_FALSE(steps.empty());
  SessionPlayer player(steps[0]);
  for (size_t i = 0; i < steps.size(); ++i)
    ASSERT_EQ(player.Take(steps[i]).dump(), steps[i].at("out").dump()) << "line " << i + 1;
  EXPECT_EQ(steps.back().at("out").at("state"), "verified");
  EXPECT_EQ(steps.back().at("out").at("pending"), 0);
}

INSTANTIATE_TEST_SUITE_P(, SessionVector,
                         testing::Values("requests", "views", "tiers", "prediction", "maps", "lazy",
                                         "events"),
                         [](const auto& vector) { return vector.param; });

}  // namespace
}  // namespace mirrorbus::conformance
