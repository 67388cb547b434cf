// Frames that release 0.1 made, with every type of field, compression and patches.
#include <gtest/gtest.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "brokers/storage/format_1.h"
#include "lib/sync/snapshot.h"

namespace mirrorbus::test {
namespace {

class ReleasedFrames : public testing::TestWithParam<std::string> {};

TEST_P(ReleasedFrames, LeadToTheirDigestsOnceUpgraded) {
  std::ifstream file(MIRRORBUS_STORED "/../frames/" + GetParam() + ".jsonl");
  std::vector<wire::Body> frames;
  for (std::string line, bytes; std::getline(file, line);) {
    const nlohmann::json step = nlohmann::json::parse(line);
    // These are a mirror's steps, so a frame may lie past a gap, which no stored one does.
    if (!step.contains("frame") || step["out"]["state"].get<std::string>() != "verified") continue;
    ASSERT_TRUE(absl::Base64Unescape(step["frame"].get<std::string>(), &bytes));
    frames.push_back(storage::UpgradeFrame(wire::Body::Own({bytes.begin(), bytes.end()})).value());
    EXPECT_TRUE(
        std::ranges::equal(storage::UpgradeFrame(frames.back())->bytes, frames.back().bytes));
    const absl::StatusOr<sync::LoadedSnapshot> loaded = sync::ReadSnapshot(frames);
    ASSERT_EQ(loaded.status(), absl::OkStatus());
    EXPECT_EQ(std::to_string(loaded->store->Digest()), step["digest"].get<std::string>());
  }
  EXPECT_GE(frames.size(), 4U);
}

INSTANTIATE_TEST_SUITE_P(, ReleasedFrames, testing::Values("types", "chunks"),
                         [](const auto& vector) { return vector.param; });

}  // namespace
}  // namespace mirrorbus::test
