// Each limit, just within it and past it.
#include <zmq.hpp>

#include "absl/strings/str_cat.h"
#include "tests/operator/fixture.h"

namespace mirrorbus::test {
namespace {

class LimitsTest : public OperatedTest {
 protected:
  void Limit(const std::string& name, const std::string& value) {
    name_ = absl::StrCat("limits.", name);
    Operate(
        absl::StrCat("[limits]\n", name, " = ", value, "\n",
                     UserTable("ada", "publish = '*'\nsubscribe = '*'\nwrite = '*'\nadmin = '*'")));
  }
  Args PubTo(const std::string& topic) {
    return Args{"pub", topic, "--schema", nodes_} + As("ada");
  }
  // Entities `first` onwards, each with a text of this size, and a commit.
  static std::string Nodes(int first, int count, size_t bytes = 0) {
    std::string lines;
    uint32_t noise = first + 1;  // So that the text does not compress.
    for (int id = first; id < first + count; ++id) {
      std::string text(bytes, ' ');
      for (char& c : text)
        c = static_cast<char>('a' + ((noise = noise * 1664525 + 1013904223) >> 16) % 26);
      absl::StrAppend(&lines, R"({"put":{"id":)", id, R"(,"text":")", text, "\"}}\n");
    }
    return lines + "{\"commit\":true}\n";
  }
  // The last commit that was within the limit stays, whole.
  void ExpectLastCommitRefused(const std::string& lines, size_t entities_left) {
    ExpectExit(1, PubTo("t"), {name_}, lines);
    ExpectHealthy();
    EXPECT_EQ(Dump("id", As("ada")).size(), entities_left);
  }
  testing::AssertionResult IsRefusal(const absl::Status& status) const {
    if (absl::IsResourceExhausted(status)) return Has(status.ToString(), {name_});
    return testing::AssertionFailure() << status;
  }

  std::string name_;
  const std::string nodes_ = folder_.Write("nodes.fbs", R"(
    table Link { next:Link; }
    table Node { id:int (key); text:string; next:Link; }
    root_type Node;
  )");
};

TEST_F(LimitsTest, MessageBytes) {
  Limit("message_bytes", "'256 KiB'");
  // The topic as a whole may be larger.
  Output(PubTo("t"), Nodes(0, 20, 10'000) + Nodes(20, 20, 10'000));
  ExpectLastCommitRefused(Nodes(0, 1) + Nodes(1, 60, 10'000), 1);
}

TEST_F(LimitsTest, ValueBytes) {
  Limit("value_bytes", "1000");
  Output(PubTo("t"), Nodes(0, 2, 1000));
  ExpectLastCommitRefused(Nodes(0, 1) + Nodes(1, 1, 1001), 1);
  const auto set = [this](size_t bytes) {
    return Args{"map", "set", "maps", "m", "k", '"' + std::string(bytes, 'x') + '"'} + As("ada");
  };
  ExpectExit(1, set(1001), {name_});
  Output(set(900));
}

TEST_F(LimitsTest, Nesting) {
  Limit("nesting", "3");
  Output(PubTo("t"), R"({"put":{"id":1,"next":{"next":{}}}})");
  ExpectLastCommitRefused(Nodes(0, 1) + R"({"put":{"id":1,"next":{"next":{"next":{"next":{}}}}}})",
                          1);
}

TEST_F(LimitsTest, TopicEntities) {
  Limit("topic_entities", "100");
  Output(PubTo("t"), Nodes(0, 100));
  ExpectExit(1, PubTo("u"), {name_}, Nodes(0, 101));
  ExpectLastCommitRefused(Nodes(0, 100) + Nodes(100, 1), 100);
}

TEST_F(LimitsTest, TopicBytes) {
  Limit("topic_bytes", "'1 MiB'");
  ExpectLastCommitRefused(Nodes(0, 5, 100'000) + Nodes(5, 6, 100'000), 5);
}

TEST_F(LimitsTest, FullMapTopicRejectsTheWriteAndTakesOthers) {
  Limit("topic_bytes", "'1 MiB'");
  const auto set = [this](const char* key) {
    return Args{"map", "set", "t", "m", key, "-"} + As("ada");
  };
  const std::string large = '"' + std::string(600'000, 'x') + '"';
  Output(set("first"), large);
  ExpectExit(1, set("second"), {name_}, large);
  Output(Args{"map", "del", "t", "m", "first"} + As("ada"));
  Output(set("second"), large);
}

TEST_F(LimitsTest, Topics) {
  Limit("topics", "3");
  Output(PubTo("t"));
  Output(PubTo("u") + Args{"--durable"});
  ExpectExit(1, PubTo("v"), {name_});
  ExpectExit(1, Args{"sub", "v"} + As("ada"), {name_});
  Output(PubTo("t"));
  Output(Args{"rm", "u"} + As("ada"));
  Output(PubTo("v"));
}

TEST_F(LimitsTest, Connections) {
  Limit("connections", "3");
  Bus third = BusOf("ada");
  Mirror mirror = third.Subscribe<>("healthy").value();
  ASSERT_EQ(mirror.WaitVerified(kPatience), absl::OkStatus());
  ExpectExit(1, Args{"ls"} + As("ada"), {name_});
}

TEST_F(LimitsTest, ClientsThatHaveGoneDoNotCountAsConnections) {
  Limit("connections", "4");
  for (int i = 0; i < 8; ++i) Output(Args{"ls"} + As("ada"));
}

TEST_F(LimitsTest, Channels) {
  Limit("channels", "3");
  Bus bus = BusOf("ada");
  std::vector<Mirror> mirrors;
  const auto subscribe = [&] {
    return mirrors.emplace_back(bus.Subscribe<>("healthy").value()).WaitVerified(kPatience);
  };
  for (int i = 0; i < 3; ++i) EXPECT_EQ(subscribe(), absl::OkStatus());
  EXPECT_TRUE(IsRefusal(subscribe()));
  mirrors.erase(mirrors.begin());
  EXPECT_EQ(subscribe(), absl::OkStatus());
}

TEST_F(LimitsTest, ViewCells) {
  Limit("view_cells", "2");
  const Args dump = Args{"dump", "healthy", "--cell", "1", "--cell", "2"} + As("ada");
  Output(dump);
  ExpectExit(1, dump + Args{"--cell", "3"}, {name_});

  Bus bus = BusOf("ada");
  Mirror mirror = bus.Subscribe<>("healthy").value();
  ASSERT_EQ(mirror.WaitVerified(kPatience), absl::OkStatus());
  ASSERT_EQ(mirror.SetView({1, 2, 3}), absl::OkStatus());
  ASSERT_TRUE(RunUntil([&] { return mirror.state() == MirrorState::kFailed; },
                       [&] { bus.Poll(std::chrono::milliseconds(5)); }));
  EXPECT_TRUE(IsRefusal(mirror.status()));
}

TEST_F(LimitsTest, PendingWrites) {
  Limit("pending_writes", "8");
  Bus bus = BusOf("ada");
  Mirror mirror = bus.Subscribe<>("t", {.maps = true}).value();
  const SharedMap map = mirror.Map("m").value();
  const auto write = [&](int count) {
    for (int i = 0; i < count; ++i) map.Increment("n").IgnoreError();
    return mirror.WaitSettled(kPatience);
  };
  for (int round = 0; round < 3; ++round) EXPECT_EQ(write(8), absl::OkStatus());
  EXPECT_EQ(map.Get("n"), MapValue(int64_t{24}));
  write(1000).IgnoreError();
  EXPECT_TRUE(IsRefusal(mirror.status()));
}

TEST_F(LimitsTest, RequestsPerSecond) {
  Limit("requests_per_second", "50");
  Bus bus = BusOf("ada");
  std::vector<Directory> watches;
  const auto watch = [&](int count) {
    for (int i = 0; i < count; ++i) watches.push_back(bus.Watch().value());
    absl::Status status;
    for (Directory& each : watches) status.Update(each.WaitListed(kPatience));
    return status;
  };
  EXPECT_EQ(watch(40), absl::OkStatus());
  EXPECT_TRUE(IsRefusal(watch(5000)));
  Output(Args{"ls"} + As("ada"));
}

// These come from something that speaks ZeroMQ, has a user's key, and is not a mirrorbus client.
TEST_F(LimitsTest, GarbageAndPartsThatAreTooLargeHarmNobodyElse) {
  Limit("topics", "10");
  zmq::context_t context;
  zmq::socket_t peer(context, zmq::socket_type::dealer);
  peer.set(zmq::sockopt::linger, 0);
  peer.set(zmq::sockopt::curve_serverkey, PublicKey("broker"));
  peer.set(zmq::sockopt::curve_publickey, PublicKey("ada"));
  peer.set(zmq::sockopt::curve_secretkey, KeysOf("ada").secret_key);
  ASSERT_EQ(zmq_socket_monitor(peer.handle(), "inproc://events", ZMQ_EVENT_DISCONNECTED), 0);
  zmq::socket_t events(context, zmq::socket_type::pair);
  events.set(zmq::sockopt::rcvtimeo, static_cast<int>(kPatience.count() * 1000));
  events.connect("inproc://events");
  peer.connect(endpoint_);
  for (const size_t bytes : {0, 3, 64, 100'000, 17 << 20}) {
    peer.send(zmq::buffer(std::string(bytes, '\xff')));
    ExpectHealthy();
  }
  zmq::message_t disconnected;
  EXPECT_TRUE(events.recv(disconnected));
  zmq_socket_monitor(peer.handle(), nullptr, 0);
}

}  // namespace
}  // namespace mirrorbus::test
