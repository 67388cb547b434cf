#include "brokers/sessions/session_loss.h"

#include <gtest/gtest.h>

namespace mirrorbus::broker {
namespace {

TEST(SessionLoss, TopicsAreKeptAsLongAsThePublisherIsLikelyToReturn) {
  using std::chrono::seconds;
  const absl::Status over_limit = absl::ResourceExhaustedError("too many requests");
  const absl::Status expired = absl::UnauthenticatedError("the token has expired");
  const struct {
    const char* what;
    SessionLoss loss;
    CloseTerms terms;
  } cases[] = {
      {"a closed connection", {.silent_for = seconds(1)}, {false, PublisherElection::kGrace}},
      {"interrupted", {.interrupted = true, .silent_for = seconds(3)}, {false, seconds(7)}},
      {"timed out", {.interrupted = true, .silent_for = seconds(11)}, {false, seconds(0)}},
      {"cut off", {.cut_off = over_limit, .interrupted = true}, {true, seconds(0)}},
      {"an expired token", {.cut_off = expired}, {false, PublisherElection::kGrace}},
      {"a relay", {.relay = true, .silent_for = seconds(1)}, {false, seconds(9)}},
      {"a relay that is cut off", {.relay = true, .cut_off = over_limit}, {true, seconds(10)}},
      {"a map host", {.map_host = true, .interrupted = true}, {false, seconds(0)}},
  };
  for (const auto& each : cases) {
    const CloseTerms terms = each.loss.Terms(/*client_timeout=*/seconds(10));
    EXPECT_EQ(terms.deliberate, each.terms.deliberate) << each.what;
    EXPECT_EQ(terms.keep, each.terms.keep) << each.what;
  }
}

}  // namespace
}  // namespace mirrorbus::broker
