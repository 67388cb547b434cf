#include "brokers/http/http_access_policy.h"

#include <gtest/gtest.h>

namespace mirrorbus::http {
namespace {

constexpr char kAdasToken[] = "0123456789abcdef";

HttpAccessPolicy OnLoopback(const HttpAccessOptions& options) {
  return HttpAccessPolicy::Make(options, /*loopback=*/true, /*insecure=*/false).value();
}

TEST(HttpAccessPolicy, APortBeyondLoopbackNeedsATokenOrInsecure) {
  EXPECT_FALSE(HttpAccessPolicy::Make({}, /*loopback=*/false, /*insecure=*/false).ok());
  EXPECT_TRUE(HttpAccessPolicy::Make({}, false, true).ok());
  EXPECT_TRUE(HttpAccessPolicy::Make({.tokens = {{kAdasToken}}}, false, false).ok());
}

TEST(HttpAccessPolicy, ATokenStandsForItsUser) {
  const auto policy = OnLoopback({.tokens = {{kAdasToken, "ada"}}, .broker_has_users = true});
  EXPECT_EQ(policy.Identify(kAdasToken).value().user, "ada");
  EXPECT_FALSE(policy.Identify("").ok());
  EXPECT_FALSE(policy.Identify("fedcba9876543210").ok());
  EXPECT_TRUE(policy.AllowsHost("any.example"));
  EXPECT_TRUE(policy.AllowsProxies());
}

TEST(HttpAccessPolicy, APortWithNoTokensRefusesProxiesAndUnlistedNames) {
  const auto policy = OnLoopback({.hosts = {"Listed.example"}});
  for (const char* host : {"localhost:7401", "127.0.0.1", "[::1]:7401", "listed.example:80"})
    EXPECT_TRUE(policy.AllowsHost(host)) << host;
  EXPECT_FALSE(policy.AllowsHost("other.example"));
  EXPECT_FALSE(policy.AllowsProxies());
}

TEST(HttpAccessPolicy, APageMustBeListedOrLocalOrThePortsOwn) {
  const auto policy = OnLoopback({.origins = {"https://App.example:443/"}});
  for (const char* origin : {"", "https://app.example", "http://localhost:3000", "http://own:7401"})
    EXPECT_TRUE(policy.AllowsOrigin(origin, "own:7401")) << origin;
  for (const char* origin : {"null", "http://app.example", "http://own:80"})
    EXPECT_FALSE(policy.AllowsOrigin(origin, "own:7401")) << origin;
}

}  // namespace
}  // namespace mirrorbus::http
