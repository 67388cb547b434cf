#include "brokers/access/policy.h"

#include <gtest/gtest.h>

#include <regex>

#include "absl/strings/str_replace.h"
#include "lib/transport/keys.h"

namespace mirrorbus::broker {
namespace {

// Every word of up to `length` of these letters.
std::vector<std::string> AllWords(std::string_view letters, size_t length) {
  std::vector<std::string> words = {""};
  for (size_t i = 0; words[i].size() < length; ++i) {
    for (const char letter : letters) words.push_back(words[i] + letter);
  }
  return words;
}

TEST(PolicyTest, PatternsMatchAsARegularExpressionWould) {
  const std::vector<std::string> topics = AllWords("a/", 5);
  for (const std::string& pattern : AllWords("a/*", 5)) {
    const std::regex expression(absl::StrReplaceAll(pattern, {{"*", ".*"}}));
    for (const std::string& topic : topics) {
      ASSERT_EQ(MatchesPattern(pattern, topic), std::regex_match(topic, expression))
          << pattern << " on " << topic;
    }
  }
}

TEST(PolicyTest, PrefixNeedsAPatternThatCoversAllOfIt) {
  const User user = {.name = "u", .publish = {"docs/*", "one", "a*z"}};
  const Policy policy = Policy::Make({transport::NewSecretKey(), {user}}).value();
  for (const char* prefix : {"docs/", "docs/x"})
    EXPECT_TRUE(policy.AllowsUnder({"u"}, Right::kPublish, prefix)) << prefix;
  for (const char* prefix : {"", "docs", "one", "az"})
    EXPECT_FALSE(policy.AllowsUnder({"u"}, Right::kPublish, prefix)) << prefix;
  EXPECT_FALSE(policy.AllowsUnder({"u"}, Right::kSubscribe, "docs/"));
}

TEST(PolicyTest, KeyDecidesWhateverTheRouteClaims) {
  const std::string key = transport::NewSecretKey();
  const Policy policy = Policy::Make({transport::NewSecretKey(),
                                      {{.name = "guest", .keys = {key}}, {.name = "root"}}})
                            .value();
  EXPECT_EQ(policy.Identify(key, GatewayRoute("root")), "guest");
  EXPECT_EQ(policy.Identify(transport::NewSecretKey(), GatewayRoute("root")), std::nullopt);
  EXPECT_EQ(policy.Identify("", GatewayRoute("root")), "root");
  for (const std::string& route :
       {GatewayRoute(""), GatewayRoute("gone"), std::string(kGatewayRoute)})
    EXPECT_EQ(policy.Identify("", route), std::nullopt);
  EXPECT_EQ(policy.Identify("", "in process"), "");
}

TEST(PolicyTest, RefusesUsersThatItCouldNotTellApart) {
  const std::string secret = transport::NewSecretKey();
  const std::string key = transport::NewSecretKey();
  const auto cause = [](const Access& access) { return Policy::Make(access).status().ToString(); };
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "needs a secret key", cause({"", {{.name = "a"}}}));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "a name has", cause({secret, {{.name = ""}}}));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "twice",
                      cause({secret, {{.name = "a"}, {.name = "a"}}}));
  EXPECT_PRED_FORMAT2(
      testing::IsSubstring, "the same key",
      cause({secret, {{.name = "a", .keys = {key}}, {.name = "b", .keys = {key}}}}));
}

}  // namespace
}  // namespace mirrorbus::broker
