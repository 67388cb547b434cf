// Making keys, and what a client hears when its keys do not fit.
#include <csignal>
#include <filesystem>

#include "tests/operator/fixture.h"

namespace mirrorbus::test {
namespace {

constexpr char kOnePlayer[] = R"({"put":{"name":"ada"}})";

TEST_F(KeyedTest, KeygenKeepsSecretsToTheirOwnerAndOverwritesNothing) {
  const std::string name = folder_.Path("ada");
  const std::string printed = Output({"keygen", name});
  const std::string pair = ReadFile(name + ".key");
  EXPECT_EQ(printed, ReadFile(name + ".pub"));
  EXPECT_EQ(nlohmann::json::parse(pair)["public_key"], Lines(printed).at(0));
  ExpectExit(1, {"keygen", name}, {"ada.key", "exists"});
  EXPECT_EQ(ReadFile(name + ".key"), pair);

  EXPECT_EQ(Output({"keygen", "--token", name}), "");
  EXPECT_EQ(ReadFile(name + ".token").size(), 65);
  EXPECT_EQ(ChildProcess({"sh", "-c", R"("$0" keygen >"$1")", MIRRORBUS_PROGRAM, name}).Wait(), 0);
  EXPECT_NE(nlohmann::json::parse(ReadFile(name))["secret_key"], KeysOf("ada").secret_key);
  for (const char* ending : {".key", ".token", ""}) {
    EXPECT_EQ(std::filesystem::status(name + ending).permissions(), std::filesystem::perms{0600});
  }
}

TEST_F(KeyedTest, SecretInTheWrongPlaceIsNotShown) {
  const std::string secret = "Xq7{w1zK3p!d9(Lm2Rt5@v8Bn4Cy6&Hs0Jf1Ga2e";
  const std::string server = "--server-key=" + KeyFile("broker", ".pub");
  const std::vector<Args> commands = {
      {"ls", "--key", secret, server},
      {"ls", "--key", folder_.Write("long.key", secret + "x"), server},
      {"ls", "--key", folder_.Write("cut.key", R"({"secret_key":")" + secret), server},
      {"broker", "--config", folder_.Write("a.toml", "key_file = '" + secret + "'")},
      {"broker", "--config", folder_.Write("b.toml", "secret_key = '" + secret + "'")}};
  for (const Args& command : commands) {
    const Finished finished = Run(command);
    EXPECT_EQ(finished.code, 1);
    EXPECT_TRUE(Has(finished.errors, {"key"}));
    EXPECT_FALSE(Has(finished.errors, {secret.substr(0, 8)})) << finished.errors;
  }
  ExpectExit(1, {"ls", server}, {"--key and --server-key go together"});
}

TEST_F(OperatedTest, ClientWhoseKeysDoNotFitIsToldWhy) {
  Operate(UserTable("ada", "subscribe = '*'"));
  const Args dump = {"dump", "healthy"};
  ExpectExit(1, dump, {endpoint_, "needs keys"});
  ExpectExit(1, dump + As("stranger"), {"does not allow this client's key", PublicKey("stranger")});
  ExpectExit(1, dump + Args{"--key", KeyFile("ada"), "--server-key", KeyFile("other", ".pub")},
             {"the server key that this client has is not its key"});
  ExpectExit(1, dump + As("ada") + Args{"--connect", endpoint_}, {"wrong wiring", "is a broker"});

  // As people save them, and from the environment.
  const std::string bare =
      folder_.Write("bare", "\xEF\xBB\xBF" + KeysOf("ada").secret_key + "\r\n\r\n");
  ChildProcess client(Args{MIRRORBUS_PROGRAM} + dump,
                      {"MIRRORBUS_BROKER=" + endpoint_, "MIRRORBUS_KEY=" + bare,
                       "MIRRORBUS_SERVER_KEY=" + KeyFile("broker", ".pub")});
  EXPECT_EQ(client.Wait(), 0) << client.errors();
  EXPECT_TRUE(Has(client.output(), {R"("hp":1)"}));
}

TEST_F(KeyedTest, ClientWithKeysDoesNotTalkInTheClear) {
  StartBroker();
  ExpectExit(1, Args{"ls"} + As("ada"), {"has no keys"});
}

TEST_F(KeyedTest, BrokerWithAKeyAndNoUsersLetsNobodyIn) {
  StartBroker({"--key", KeyFile("broker")});
  ExpectExit(1, Args{"ls"} + As("ada"), {"does not allow this client's key"});
}

TEST_F(KeyedTest, DirectPublisherServesOnlyAllowedKeys) {
  const std::string allowed =
      folder_.Write("allowed", PublicKey("ada") + "\r\n" + PublicKey("bob"));
  const Process pub =
      Start(Pub({"--bind", endpoint_, "--key", KeyFile("broker"), "--allow", allowed}));
  pub->Write(kOnePlayer);
  pub->CloseInput();
  const Args direct = {"--connect", endpoint_};
  EXPECT_EQ(Dump("name", direct + As("ada")).size(), 1);
  EXPECT_EQ(Dump("name", direct + As("bob")).size(), 1);
  ExpectExit(1, Args{"dump", "t"} + direct + As("eve"), {"does not allow this client's key"});
  ExpectExit(1, Args{"dump", "t"} + direct, {"needs keys"});
  ExpectExit(1, Pub({"--bind", FreeEndpoint(), "--key", KeyFile("broker")}), {"--allow"});
}

TEST_F(KeyedTest, DirectSubscriberHearsOnlyAllowedKeys) {
  const Process sub = Start({"sub", "t", "--bind", endpoint_, "--key", KeyFile("broker"), "--allow",
                             KeyFile("ada", ".pub")});
  const Args pub = Pub({"--connect", endpoint_});
  ExpectExit(1, pub + As("eve"), {"does not allow this client's key"}, R"({"put":{"name":"eve"}})");
  const Process ada = Start(pub + As("ada") + Args{folder_.Write("in.jsonl", kOnePlayer)});
  Replay seen("name");
  ASSERT_TRUE(seen.Follow(*sub, 1));
  EXPECT_TRUE(seen.entities().contains(R"("ada")"));
  EXPECT_FALSE(Has(sub->output(), {"eve"}));
}

}  // namespace
}  // namespace mirrorbus::test
