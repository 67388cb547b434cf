#include "lib/session/secret_source.h"

#include <gmock/gmock.h>

namespace mirrorbus::client {
namespace {

using std::chrono::seconds;

TEST(SecretSource, HidesACallbacksFirstRefusalAndThenWaitsLongerEachTime) {
  SecretSource source("token", 8);
  ASSERT_TRUE(source.Replace({.callback = [] { return Credential{"fresh"}; }}).ok());
  const absl::Status refusal = absl::UnauthenticatedError("expired");
  const wire::Time now(seconds(100));
  source.OnRefused(refusal, now);
  EXPECT_TRUE(source.refusal().ok());
  for (const int wait : {1, 2, 4, 8, 16, 30, 30}) {
    source.OnRefused(refusal, now);
    EXPECT_EQ(source.next_try(), now + seconds(wait));
  }
  EXPECT_EQ(source.refusal(), refusal);
}

TEST(SecretSource, ShowsAFixedSecretsRefusalAtOnceUntilItIsReplaced) {
  SecretSource source("token", 8);
  ASSERT_TRUE(source.Replace({.fixed = "first"}).ok());
  source.OnRefused(absl::UnauthenticatedError("expired"), {});
  EXPECT_FALSE(source.Replace({.fixed = "far too long"}).ok());
  EXPECT_FALSE(source.refusal().ok());
  ASSERT_TRUE(source.Replace({.fixed = "second"}).ok());
  EXPECT_TRUE(source.refusal().ok());
}

}  // namespace
}  // namespace mirrorbus::client
