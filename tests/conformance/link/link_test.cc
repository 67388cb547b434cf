// The vectors in this folder: notes, pieces and packed envelopes, with no session around them.
#include <gtest/gtest.h>

#include "tests/conformance/link/link_player.h"

namespace mirrorbus::conformance {
namespace {

class LinkVector : public testing::TestWithParam<std::string> {};

TEST_P(LinkVector, PassesAndIsWhatItsScriptGives) {
  const std::string path = CONFORMANCE_FOLDER "/link/" + GetParam();
  const std::vector<Step> steps = ReadSteps(path + ".jsonl");
  ASSERT_FALSE(steps.empty());
  for (const char* source : {".jsonl", ".txt"}) {
    const std::vector<Step> played = PlayLink(ReadSteps(path + source));
    ASSERT_EQ(played.size(), steps.size());
    for (size_t i = 0; i < steps.size(); ++i)
      ASSERT_EQ(played[i].at("out").dump(), steps[i].at("out").dump())
          << source << ", step " << i + 1;
  }
}

INSTANTIATE_TEST_SUITE_P(, LinkVector,
                         testing::Values("notes", "fragments", "differences", "pieces",
                                         "envelopes"),
                         [](const auto& vector) { return vector.param; });

}  // namespace
}  // namespace mirrorbus::conformance
