// Events in the lines of `pub` and `sub`.
#include "tests/cli/program.h"

namespace mirrorbus::test {
namespace {

class EventLinesTest : public ProgramTest {
 protected:
  Args PubBoth() const { return Pub({"--type", "Player", "--type", "Spark"}); }

  // What `sub` prints before its line for this commit, less earlier commit lines.
  static std::string LinesUpTo(ChildProcess& sub, uint64_t commit) {
    std::string text;
    while (const std::optional<std::string> line = sub.ReadLine()) {
      const nlohmann::json json = nlohmann::json::parse(*line);
      if (!json.contains("commit")) text += *line + "\n";
      if (json.contains("events_missed")) text += "missed " + json["events_missed"].dump() + "\n";
      if (json.value("commit", uint64_t{0}) >= commit) break;
    }
    return text;
  }
};

TEST_F(EventLinesTest, SubPrintsWhatPubReadsAfterTheStateOfItsCommit) {
  StartBroker();
  const Process pub = Start(PubBoth());
  const Process all = Start({"sub", "t"});
  const Process near = Start({"sub", "t", "--cell", "1"});
  pub->Write("{\"commit\":1}\n");
  EXPECT_EQ(LinesUpTo(*all, 1) + LinesUpTo(*near, 1), "");

  const std::string put = R"({"put":{"name":"a","hp":1,"x":0},"type":"game.Player"})"
                          "\n";
  const std::string far = R"({"event":{"heat":2},"cell":2,"lifetime":90.5,"type":"game.Spark"})"
                          "\n";
  const std::string rest = R"({"event":{"name":"b","hp":3,"x":0},"type":"game.Player"})"
                           "\n"
                           R"({"event":{"heat":1},"cell":1,"type":"game.Spark"})"
                           "\n";
  pub->Write(far + rest + put + "{\"commit\":2,\"events_missed\":5}\n");
  EXPECT_EQ(LinesUpTo(*all, 2), put + far + rest);
  EXPECT_EQ(LinesUpTo(*near, 2), put + rest);

  const Process late = Start({"sub", "t"});
  EXPECT_EQ(LinesUpTo(*late, 2), put);
  for (const Args& command :
       {Args{"dump", "t"}, Args{"dump", "t", "--all"}, Args{"ls", "--json"}}) {
    const std::string output = Output(command);
    EXPECT_FALSE(Has(output, {"Event"}) || Has(output, {"\"event\""})) << output;
  }
}

TEST_F(EventLinesTest, SubSaysHowManyItMissed) {
  StartBroker();
  const Process pub = Start(Pub());
  const Process sub = Start({"sub", "t"});
  pub->Write("{\"commit\":1}\n");
  EXPECT_EQ(LinesUpTo(*sub, 1), "");
  pub->Write("{\"commit\":2}\n");
  EXPECT_EQ(LinesUpTo(*sub, 2), "");
  // It reads on once another, at 20 frames a second, has had two more commits.
  sub->Pause();
  const Process watcher = Start({"sub", "t", "--max-rate", "20"});
  EXPECT_EQ(LinesUpTo(*watcher, 2), "");
  pub->Write("{\"event\":{\"name\":\"a\"},\"lifetime\":0.001}\n{\"commit\":3}\n");
  LinesUpTo(*watcher, 3);
  pub->Write("{\"commit\":4}\n");
  LinesUpTo(*watcher, 4);
  sub->Resume();
  EXPECT_EQ(LinesUpTo(*sub, 4), "missed 1\n");
  EXPECT_TRUE(Says(*sub, "missed 1 event(s)"));
}

TEST_F(EventLinesTest, ABadLineNamesItsFault) {
  StartBroker();
  ExpectExit(1, PubBoth(), {"needs a \"type\""}, R"({"event":{}})");
  ExpectExit(1, Pub(), {"heat"}, R"({"event":{"name":"a","heat":1}})");
  ExpectExit(1, Pub(), {"\"lifetime\"", "seconds"}, R"({"event":{"name":"a"},"lifetime":0})");
  ExpectExit(1, Pub(), {"\"id\" does not belong"}, R"({"event":{"name":"a"},"id":"x"})");
}

}  // namespace
}  // namespace mirrorbus::test
