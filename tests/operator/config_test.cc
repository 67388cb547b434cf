#include <algorithm>
#include <csignal>
#include <filesystem>
#include <regex>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "mirrorbus/broker.h"
#include "tests/operator/fixture.h"

namespace mirrorbus::test {
namespace {

using ConfigTest = KeyedTest;

TEST_F(ConfigTest, FaultsAreNamedWithTheirLine) {
  const std::vector<std::pair<std::string, Args>> cases = {
      {"\nlisten_on = 'x'", {":2: ", R"(unknown key "listen_on")", "listen,"}},
      {"[limits]\ntopics = 1\ntopcs = 2", {":3: ", R"(unknown key "topcs" in [limits])"}},
      {"[users.ada]\n\nread = ['*']", {":3: ", "[users.ada]", "subscribe"}},
      {"[htp]", {":1: ", R"("htp")"}},
      {"[limits]\ntopics = -1", {":2: ", "limits.topics must be a whole number"}},
      {"[limits]\ntopic_bytes = '4 GB'", {":2: ", "64 MiB"}},
      {"[limits]\ntopic_bytes = '9999999999999 GiB'", {":2: "}},
      {"[limits]\nnesting = 65", {"nesting"}},
      {"insecure = 'false'", {":1: ", "true or false"}},
      {"client_timeout = nan", {":1: ", "seconds"}},
      {"listen = [\n'tcp://127.0.0.1:*',\n7400]", {":3: ", "in quotes"}},
      {"data = 'a'\ndata = 'b'", {":2: ", "redefine"}},
      {"\n\nkey_file = 'none.key'", {":3: ", folder_.Path("none.key"), "No such file"}},
      {"[users.ada]\nkeys = ['short']", {":2: ", "users.ada.keys", "not a key"}},
      {"[[users]]\nname = 'ada'", {":1: ", "[users.NAME]"}},
      {"[users.ada]\nadmin = '*'", {"needs a secret key"}}};
  for (const auto& [text, parts] : cases)
    ExpectExit(1, {"broker", "--config", folder_.Write("broker.toml", text)}, parts);
  ExpectExit(1, {"broker", "--config", folder_.Path("none.toml")}, {"none.toml", "No such file"});
  ExpectExit(2, {"broker", "--limit", "topcs=1"}, {"topics"});
  ExpectExit(2, {"broker", "--data", ""}, {"--data", "empty"});
}

TEST_F(ConfigTest, FlagsOverrideTheFileAndPathsAreRelativeToIt) {
  const std::string unused = FreeEndpoint();
  const std::string file = folder_.Write(
      "этс/broker.toml", absl::StrCat("\xEF\xBB\xBFlisten = '", unused,
                                      "'\r\ndata = 'данные'\r\n[limits]\r\ntopics = 1\r\n"
                                      "topic_entities = 1"));
  StartBroker({"--config", file, "--limit", "topics=2"});
  EXPECT_FALSE(IsListening(PortOf(unused)));
  Output({"pub", "other", "--schema", schema_, "--durable"});
  ExpectExit(1, Pub(), {"limits.topic_entities"},
             "{\"put\":{\"name\":\"a\"}}\n{\"put\":{\"name\":\"b\"}}");
  EXPECT_TRUE(std::filesystem::is_directory(folder_.Path("этс/данные")));
}

TEST_F(ConfigTest, TheBrokerHasAsManyIoThreadsAsItIsGiven) {
  ExpectExit(1, {"broker", "--config", folder_.Write("broker.toml", "io_threads = 65")},
             {"at most 64"});
  StartBroker({"--config", folder_.Write("broker.toml", "io_threads = 3")});
  Output(Pub(), R"({"put":{"name":"ada"}})");
  EXPECT_EQ(Dump("name").size(), 1U);
  const auto io_threads = [this] {
    const std::filesystem::directory_iterator threads(
        absl::StrCat("/proc/", broker_->pid(), "/task"));
    return std::ranges::count_if(threads, [](const auto& thread) {
      return ReadFile(thread.path() / "comm").starts_with("ZMQbg/IO");
    });
  };
  EXPECT_TRUE(WaitFor([&] { return io_threads() == 3; })) << io_threads();
}

TEST_F(ConfigTest, ShippedFileWorksWithEverySettingOnAndShowsTheRealLimits) {
  const std::string shipped = ReadFile(SHIPPED_CONFIG);
  const std::string all =
      absl::StrReplaceAll(std::regex_replace(shipped, std::regex("\n#([a-z\\[])"), "\n$1"),
                          {{"/var/lib/mirrorbus", "data"},
                           {":7401", ":0"},
                           {"token_file =", "#"},
                           {"issuer =", "#"},
                           {"audience =", "#"},
                           {"root.example:7400", FreeEndpoint().substr(6)},
                           {"db1.example,db2.example", FreeEndpoint().substr(6)}});
  KeyFile("broker");
  KeyFile("upstream");
  folder_.Write("database.password", "secret\n");
  Output({"keygen", "--token", folder_.Path("game")});
  // Every key is read before the broker finds that some do not go together.
  ExpectExit(1, {"broker", "--config", folder_.Write("broker.toml", all)}, {"relay"});
  const std::string text =
      std::regex_replace(all, std::regex("\n(upstream|cluster|advertise)"), "\n#");
  StartBroker({"--config", folder_.Write("broker.toml", text)});
  EXPECT_TRUE(Says(*broker_, "inspector at http://127.0.0.1:"));

  const Limits limits;
  EXPECT_TRUE(Has(absl::StrReplaceAll(text, {{"_", ""}}),
                  {absl::StrCat("messagebytes = \"", limits.message_bytes >> 20, " MiB"),
                   absl::StrCat("valuebytes = \"", limits.value_bytes >> 20, " MiB"),
                   absl::StrCat("topicbytes = \"", limits.topic_bytes >> 30, " GiB"),
                   absl::StrCat("nesting = ", limits.nesting, "\n"),
                   absl::StrCat("topicentities = ", limits.topic_entities, "\n"),
                   absl::StrCat("topics = ", limits.topics, "\n"),
                   absl::StrCat("\nconnections = ", limits.connections, "\n"),
                   absl::StrCat("channels = ", limits.channels, "\n"),
                   absl::StrCat("viewcells = ", limits.view_cells, "\n"),
                   absl::StrCat("pendingwrites = ", limits.pending_writes, "\n"),
                   absl::StrCat("requestspersecond = ", limits.requests_per_second, "\n")}));
}

TEST_F(ConfigTest, OthersTextCannotSteerATerminal) {
  ExpectExit(1, {"broker", "--config", "é\x1b[2J\xC2\x9B\x9B\xE2\x82"},
             {R"(é\x1b[2J\xc2\x9b\x9b\xe2\x82: )"});
}

}  // namespace
}  // namespace mirrorbus::test
