// Tokens and key files, with no broker.
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "brokers/access/policy.h"
#include "lib/transport/keys.h"
#include "tests/cli/program.h"
#include "tests/users/issuer.h"

namespace mirrorbus::test {
namespace {

using nlohmann::json;

constexpr int64_t kNowSeconds = 1'800'000'000;

// The user, or else why there is none.
std::string Judged(const JwtOptions& options, const std::string& token) {
  const auto verifier = broker::TokenVerifier::Make(options);
  if (!verifier.ok()) return std::string(verifier.status().message());
  const auto login = verifier->Verify(token, kNowSeconds * 1'000'000);
  return login.ok() ? login->principal.user : std::string(login.status().message());
}

json AdaWith(const json& more = json::object()) {
  json claims = {{"sub", "ada"}};
  claims.update(more);
  return claims;
}

TEST(TokenVerifier, TakesEachAlgorithmFromItsOwnFileAndFromAKeySet) {
  const std::vector<Issuer> issuers = {Issuer("HS256", "a"), Issuer("RS256", "b"),
                                       Issuer("ES256", "c"), Issuer("ES256", "d")};
  json set = {{"keys", {{{"kty", "OKP"}, {"crv", "Ed25519"}}}}};
  for (const Issuer& issuer : issuers) set["keys"].push_back(issuer.Jwk());
  for (const Issuer& issuer : issuers) {
    const std::string token = issuer.Sign(AdaWith());
    EXPECT_EQ(Judged({{issuer.key_file()}}, token), "ada");
    EXPECT_EQ(Judged({{issuer.Jwk().dump()}}, token), "ada");
    EXPECT_EQ(Judged({{set.dump(2)}}, token), "ada");
  }
  EXPECT_TRUE(Has(Judged({{set.dump()}}, Issuer("ES256", "e").Sign(AdaWith())), {"key id"}));
  EXPECT_TRUE(Has(Judged({{set.dump()}}, Issuer("ES256", "c").Sign(AdaWith())), {"signature"}));
}

TEST(TokenVerifier, SaysWhyItRefuses) {
  const Issuer issuer("RS256");
  const JwtOptions options{{issuer.key_file()}, "login", "boards"};
  const auto claims = [](const json& more) {
    json all = AdaWith({{"iss", "login"}, {"aud", json::array({"shop", "boards"})}});
    all.update(more);
    return all;
  };
  const std::string good = issuer.Sign(claims({{"exp", kNowSeconds + 1}}));
  ASSERT_EQ(Judged(options, good), "ada");
  const std::string header = good.substr(0, good.find('.') + 1);
  const std::string body = Base64Url(claims({{"sub", "root"}}).dump());
  const std::pair<std::string, const char*> cases[] = {
      {issuer.Sign(claims({{"exp", kNowSeconds}})), "has expired"},
      {issuer.Sign(claims({{"exp", "never"}})), "not a number"},
      {issuer.Sign(claims({{"nbf", kNowSeconds + 61}})), "not valid yet"},
      {issuer.Sign(claims({{"aud", "shop"}})), "audience"},
      {issuer.Sign(AdaWith({{"iss", "login"}})), "audience"},
      {issuer.Sign(claims({{"iss", "other"}})), "issuer"},
      {issuer.Sign(claims({{"sub", ""}})), "\"sub\""},
      {issuer.Sign(claims({{"sub", "a\nb"}})), "\"sub\""},
      {issuer.Sign(claims({{"mirrorbus", {{"write", true}}}})), "\"mirrorbus\" claim"},
      {Base64Url(R"({"alg":"none"})") + "." + body + ".", "not signed"},
      {header + body + ".", "not signed"},
      {header + body + good.substr(good.rfind('.')), "signature is wrong"},
      {Issuer::OfSecret(issuer.key_file()).Sign(claims(json::object())), "algorithm"},
      {"hunter2", "not a JWT"},
      {std::string(8193, 'x'), "at most 8192"}};
  for (const auto& [token, reason] : cases) EXPECT_TRUE(Has(Judged(options, token), {reason}));
}

TEST(TokenVerifier, ReadsKeyFilesAsPeopleSaveThem) {
  for (const char* algorithm : {"HS256", "ES256"}) {
    const Issuer issuer(algorithm);
    const std::string& key = issuer.key_file();
    const auto with = [&key](const char* line_end) {
      return absl::StrReplaceAll(key, {{"\n", line_end}});
    };
    for (const std::string& file : {"\xEF\xBB\xBF" + with("\r\n") + "\r\n", "\n  " + with("\n  "),
                                    with("\\n"), with(" "), issuer.Jwk().dump(1, '\t') + "\r\n"}) {
      EXPECT_EQ(Judged({{file}}, issuer.Sign(AdaWith())), "ada") << file;
    }
  }
  const Issuer issuer("ES256");
  const std::string& pem = issuer.key_file();
  EXPECT_EQ(Judged({{absl::Base64Escape(pem)}}, issuer.Sign(AdaWith())), "ada");
  const std::pair<std::string, const char*> bad[] = {
      {"hunter2", "at least 32 bytes"},
      {issuer.PrivatePem(), "private key"},
      {pem.substr(0, 90), "cut short"},
      {issuer.Jwk().dump().substr(0, 90), "not valid JSON"},
      {"https://login.example/.well-known/jwks.json", "is a URL"},
      {"\xFF\xFE" + pem, "UTF-16"}};
  for (const auto& [file, reason] : bad) EXPECT_TRUE(Has(Judged({{file}}, ""), {reason}));
}

TEST(TokenVerifier, ATokenHasItsOwnRightsAndNeverThoseOfANamesakeOrARelay) {
  using broker::Right;
  const Issuer issuer;
  const auto policy = broker::Policy::Make({.secret_key = transport::NewSecretKey(),
                                            .users = {{.name = "ada", .admin = {"*"}}},
                                            .jwt = {{issuer.key_file()}}})
                          .value();
  const std::string stranger = transport::NewSecretKey();
  const std::string token =
      issuer.Sign(AdaWith({{"mirrorbus", {{"subscribe", "doc/*"}, {"relay", "*"}}}}));
  const broker::Principal who = policy.LogIn(stranger, "route", token, 0).value().principal;
  EXPECT_TRUE(policy.Allows(who, Right::kSubscribe, "doc/1"));
  EXPECT_FALSE(policy.Allows(who, Right::kSubscribe, "other"));
  EXPECT_FALSE(policy.Allows(who, Right::kAdmin, "doc/1"));
  EXPECT_FALSE(policy.Allows(who, Right::kRelay, "doc/1"));
  EXPECT_FALSE(policy.LogIn(stranger, broker::GatewayRoute("ada"), "", 0).ok());
  EXPECT_FALSE(policy.LogIn("", broker::GatewayRoute(""), "", 0).ok());
}

}  // namespace
}  // namespace mirrorbus::test
