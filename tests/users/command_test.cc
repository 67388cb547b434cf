// Signed tokens as an operator and a script use them.
#include <csignal>

#include "tests/cli/program.h"
#include "tests/users/issuer.h"

namespace mirrorbus::test {
namespace {

class TokenCommands : public ProgramTest {
 protected:
  static nlohmann::json Claims(const nlohmann::json& more = nlohmann::json::object()) {
    nlohmann::json claims = {{"sub", "ada"},
                             {"aud", "boards"},
                             {"mirrorbus", {{"publish", "t"}, {"subscribe", "t"}, {"write", "t"}}}};
    claims.update(more);
    return claims;
  }
  Args With(const std::string& token) {
    return {"--jwt-file", folder_.Write("token", token + "\r\n")};
  }

  const Issuer issuer_{"ES256", "first"};
};

TEST_F(TokenCommands, EachBadTokenIsRefusedWithItsReasonAndNoneIsLogged) {
  StartBroker(
      {"--jwt-key", folder_.Write("login.pem", issuer_.key_file()), "--jwt-audience", "boards"});
  const std::string good = issuer_.Sign(Claims());
  EXPECT_EQ(Output(Args{"map", "incr", "t", "m", "n"} + With(good)), "1\n");
  const std::string body = Base64Url(Claims().dump());
  const std::pair<std::string, std::string> cases[] = {
      {issuer_.Sign(Claims({{"exp", SecondsFromNow(-1)}})), "the token has expired"},
      {Base64Url(R"({"alg":"none"})") + "." + body + ".", "the token is not signed"},
      {Issuer("ES256").Sign(Claims()), "the token's signature is wrong"},
      {issuer_.Sign(Claims({{"aud", "shop"}})), "the token's audience"}};
  for (const auto& [token, reason] : cases) {
    ExpectExit(1, Args{"ls"} + With(token), {reason});
    EXPECT_TRUE(Says(*broker_, reason));
  }
  for (const Args& command : {Pub(), Args{"sub", "t"}, Args{"map", "get", "t", "m", "n"}})
    ExpectExit(1, command + With(cases[0].first), {"expired"}, "{\"commit\":true}\n");
  ExpectExit(1, {"ls"}, {"needs a token"});
  const Finished inline_token = Run({"ls", "--jwt-file", good});
  EXPECT_TRUE(Has(inline_token.errors, {"expected a file"}));
  // The header and the claims of every token start so.
  EXPECT_FALSE(Has(broker_->errors() + inline_token.errors, {"eyJ"}));
}

TEST_F(TokenCommands, SighupReadsTheKeySetAgain) {
  const auto write_keys = [this](const Issuer& issuer) {
    folder_.Write("keys.json",
                  nlohmann::json{{"keys", nlohmann::json::array({issuer.Jwk()})}}.dump());
  };
  write_keys(issuer_);
  Output({"keygen", folder_.Path("broker")});
  StartBroker({"--config", folder_.Write("broker.toml", R"(
    key_file = "broker.key"
    [jwt]
    key_files = ["keys.json"]
    audience = "boards"
  )")});
  const Args server = {"--server-key", folder_.Path("broker.pub")};
  const Process watcher =
      Start(Args{"map", "watch", "t", "m"} + server + With(issuer_.Sign(Claims())));
  const Args increment = Args{"map", "incr", "t", "m", "n"} + server;
  EXPECT_EQ(Output(increment + Args{"--jwt-file", folder_.Path("token")}), "1\n");
  ASSERT_TRUE(watcher->ReadLine());

  folder_.Write("keys.json", "{\"keys\": [");
  broker_->Signal(SIGHUP);
  ASSERT_TRUE(Says(*broker_, "keys.json: this looks like a JWK or a JWK set"));
  const Issuer second("ES256", "second");
  write_keys(second);
  broker_->Signal(SIGHUP);
  EXPECT_EQ(watcher->Wait(), 1);
  EXPECT_TRUE(Has(watcher->errors(), {"no key with the token's key id"}));
  EXPECT_EQ(Output(increment + With(second.Sign(Claims()))), "2\n");
}

TEST_F(TokenCommands, SettingsThatCannotWorkAreErrors) {
  const std::string key = folder_.Write("secret", Issuer().key_file());
  ExpectExit(1, {"broker", "--jwt-audience", "boards"}, {"needs a JWT key"});
  ExpectExit(1, {"broker", "--jwt-key", folder_.Write("weak", "hunter2")},
             {"weak: a secret needs"});
  ExpectExit(1, {"broker", "--jwt-key", key, "--http-token-file", key}, {"drop the HTTP token"});
}

}  // namespace
}  // namespace mirrorbus::test
