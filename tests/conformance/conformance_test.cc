#include <gtest/gtest.h>

#include <filesystem>

#include "tests/conformance/producer.h"

namespace mirrorbus::conformance {
namespace {

class Conformance : public testing::TestWithParam<std::string> {
 protected:
  static std::filesystem::path PathIn(const char* folder, const char* extension) {
    return std::filesystem::path(CONFORMANCE_FOLDER) / folder / (GetParam() + extension);
  }

  static std::vector<Step> Committed() { return ReadSteps(PathIn("vectors", ".jsonl")); }
};

// A frame's bytes vary with the versions of FlatBuffers and zstd, and the offsets of ids with the
// release. The digest covers the generations without those.
std::string StableText(Step step) {
  step.erase("frame");
  for (const char* list : {"events", "entities"}) {
    for (Step& named : step.at("out").at(list))
      named["id"] = EntityId::FromBits(std::stoull(named.at("id").get<std::string>())).slot;
  }
  return step.dump();
}

TEST_P(Conformance, TheVectorIsCurrent) {
  std::vector<Step> made = Produce(PathIn("scripts", ".txt"));
  std::vector<Step> committed = Committed();
  ASSERT_EQ(made.size(), committed.size());
  for (size_t i = 0; i < made.size(); ++i) {
    ASSERT_EQ(StableText(made[i]), StableText(committed[i])) << "line " << i + 1;
  }
}

TEST_P(Conformance, AMirrorPassesTheVector) {
  const std::vector<Step> steps = Committed();
  ASSERT_FALSE(steps.empty());
  Receiver receiver;
  for (size_t i = 0; i < steps.size(); ++i)
    ASSERT_EQ(receiver.Take(steps[i]).dump(), steps[i].at("out").dump()) << "line " << i + 1;
  EXPECT_EQ(steps.back().at("out").at("state"), "verified");
  EXPECT_EQ(steps.back().at("out").at("digest"), steps.back().at("digest"));
}

INSTANTIATE_TEST_SUITE_P(, Conformance,
                         testing::Values("fields", "moves", "chunks", "loss", "ranges", "schema"),
                         [](const auto& vector) { return vector.param; });

}  // namespace
}  // namespace mirrorbus::conformance
