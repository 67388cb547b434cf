// What `mirrorbus broker` stores when it is given no data folder, and where.
#include <filesystem>
#include <memory>
#include <string>

#include "mirrorbus/bus.h"
#include "tests/cli/program.h"
#include "world_mirrorbus.h"

namespace mirrorbus::test {
namespace {

class StateFolderTest : public ProgramTest {
 protected:
  // Kills any broker that runs. Returns the line that says where the new one stores.
  std::string Restart(const Args& flags = {}) {
    broker_.reset();
    broker_ = std::make_unique<ChildProcess>(Args{MIRRORBUS_PROGRAM, "broker"} + flags,
                                             environment_ + Args{"MIRRORBUS_BROKER=" + endpoint_});
    while (const std::optional<std::string> line = broker_->ReadErrorLine()) {
      if (Has(*line, {"storing "})) return *line;
    }
    ADD_FAILURE() << broker_->errors();
    return "";
  }
  static std::string NameOf(const std::string& endpoint) {
    return "tcp-127.0.0.1-" + std::to_string(PortOf(endpoint));
  }
  void Set(const std::string& value) const { Output({"map", "set", "t", "m", "k", value}); }
  std::string Get() const { return Output({"map", "get", "t", "m", "k"}); }

  const std::string state_ = folder_.Path("state");
  Args environment_ = {"XDG_STATE_HOME=" + state_, "HOME=" + folder_.Path("home"),
                       "STATE_DIRECTORY="};
};

TEST_F(StateFolderTest, MapsOutlastAKillInAFolderThatTheFirstWriteMakes) {
  const std::string data = state_ + "/mirrorbus/" + NameOf(endpoint_);
  EXPECT_TRUE(Has(Restart(), {data}));
  Output(Pub(), R"({"put":{"name":"ada"}})");
  Output({"rm", "t"});
  EXPECT_FALSE(std::filesystem::exists(state_));
  Set("1");
  EXPECT_EQ(std::filesystem::status(data).permissions(), std::filesystem::perms::owner_all);
  Restart();
  EXPECT_EQ(Get(), "1\n");
}

TEST_F(StateFolderTest, ClaimsAndAdmissionOutlastAKill) {
  Restart();
  for (const bool admit : {false, true}) {
    Bus bus = Bus::ViaBroker(endpoint_).value();
    Publisher authority =
        bus.Publish<>(admit ? "closed" : "t", {.authority = true, .maps = true, .admit = admit})
            .value();
    ASSERT_TRUE(authority.WaitLive(kPatience).ok());
    ASSERT_TRUE(authority.Map("m")->Put("k", true).ok());
    ASSERT_TRUE(authority.Commit().ok());
    ASSERT_TRUE(authority.WaitAcked(kPatience).ok());
  }
  Restart();
  EXPECT_EQ(Get(), "true\n");
  ExpectExit(1, {"map", "del", "t", "m", "k", "--timeout", "0.3"}, {"timed out"});
  ExpectExit(1, {"map", "get", "closed", "m", "k", "--timeout", "0.3"}, {"timed out"});
}

TEST_F(StateFolderTest, TheClaimOfATopicThatIsNotDurableOutlastsAKillUntilItIsRemoved) {
  Restart();
  {
    Bus bus = Bus::ViaBroker(endpoint_).value();
    Publisher authority = bus.Publish<::sim::Unit>("game", {.authority = true}).value();
    ASSERT_TRUE(authority.WaitLive(kPatience).ok());
    ASSERT_TRUE(authority.Commit().ok());
    ASSERT_TRUE(authority.WaitAcked(kPatience).ok());
  }
  Set("1");  // It is stored no sooner than the claim.
  Restart();
  EXPECT_FALSE(Has(Output({"ls"}), {"game"}));
  ExpectExit(1, {"map", "set", "game", "m", "k", "1", "--timeout", "0.3"}, {"timed out"});
  Output({"rm", "game"});
  Set("2");
  Restart();
  Output({"map", "set", "game", "m", "k", "1"});
}

TEST_F(StateFolderTest, EndpointsThatEachHaveAFolderAreRefusedTogether) {
  Restart();
  Set("1");
  const std::string first = std::exchange(endpoint_, FreeEndpoint());
  Restart();
  Set("2");
  broker_.reset();
  ChildProcess both({MIRRORBUS_PROGRAM, "broker", "--listen", first, "--listen", endpoint_},
                    environment_);
  EXPECT_TRUE(Says(both, "several of these endpoints have stored topics"));
}

TEST_F(StateFolderTest, EachEndpointHasItsOwnWhateverIsListedBeforeIt) {
  Restart();
  Set("1");
  const std::string first = std::exchange(endpoint_, "ipc://" + folder_.Path("socket"));
  const Process still_running = std::move(broker_);
  EXPECT_TRUE(Has(Restart(), {"/ipc-socket-"}));
  EXPECT_EQ(Output({"ls"}), "");
  Set("2");
  Restart({"--listen", FreeEndpoint(), "--listen", "ipc://" + folder_.Path("./socket")});
  EXPECT_EQ(Get(), "2\n");
  endpoint_ = first;
  EXPECT_EQ(Get(), "1\n");
}

TEST_F(StateFolderTest, AFreePortStoresUnderThePortThatItGot) {
  const std::string line = Restart({"--listen", "tcp://127.0.0.1:*"});
  endpoint_ = TcpEndpoint(std::stoi(line.substr(line.rfind('-') + 1)));
  Set("1");
  Restart();
  EXPECT_EQ(Get(), "1\n");
}

TEST_F(StateFolderTest, MemoryAndRelaysStoreNothing) {
  const std::string with_data = folder_.Write("data.toml", "data = 'state'");
  for (const Args& flags : {Args{"--memory"}, Args{"--memory", "--config", with_data},
                            Args{"--config", folder_.Write("memory.toml", "memory = true")}}) {
    EXPECT_TRUE(Has(Restart(flags), {"storing nothing"}));
    EXPECT_EQ(Output({"ls"}), "");
    Set("1");
  }
  const std::string upstream = std::exchange(endpoint_, FreeEndpoint());
  const ChildProcess relay(
      {MIRRORBUS_PROGRAM, "broker", "--listen", endpoint_, "--upstream", upstream}, environment_);
  Set("2");
  EXPECT_FALSE(std::filesystem::exists(state_));
  ExpectExit(2, {"broker", "--memory", "--data", state_}, {"--memory", "--data"});
  ExpectExit(1, {"broker", "--config", folder_.Write("both.toml", "memory = true\ndata = 'd'")},
             {"memory", "data"});
}

TEST_F(StateFolderTest, WithoutXdgStateHomeItIsTheServicesOrElseInTheHome) {
  environment_[0] = "XDG_STATE_HOME=not/absolute";
  EXPECT_TRUE(Has(Restart(), {folder_.Path("home/.local/state/mirrorbus/" + NameOf(endpoint_))}));
  environment_[2] = "STATE_DIRECTORY=" + state_ + ":" + folder_.Path("second");
  EXPECT_TRUE(Has(Restart(), {state_ + "/" + NameOf(endpoint_)}));
}

TEST_F(StateFolderTest, AFolderThatCannotBeMadeFailsOnlyWhatWouldBeStored) {
  folder_.Write("state", "a file");
  Restart();
  EXPECT_TRUE(Says(*broker_, "--memory"));
  Output(Pub(), R"({"put":{"name":"ada"}})");
  EXPECT_EQ(Dump().size(), 1U);
  ExpectExit(1, {"pub", "d", "--durable", "--schema", schema_}, {state_, "Not a directory"},
             R"({"put":{"name":"ada"}})");
  std::filesystem::remove(state_);
  Output({"map", "set", "maps", "m", "k", "1"});
}

}  // namespace
}  // namespace mirrorbus::test
