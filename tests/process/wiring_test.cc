// Transports, who binds, stock ZeroMQ peers, other event loops, and mistakes in setting up.
#include <poll.h>

#include <zmq_addon.hpp>

#include "lib/wire/envelope.h"
#include "tests/process/fixture.h"
#include "tests/support/scratch_folder.h"
#include "wire_generated.h"

namespace mirrorbus::test {
namespace {

class Transport : public BusTest, public testing::WithParamInterface<std::string_view> {
 protected:
  // A baseline, then a delta.
  void ExpectReplication(Writer& writer, Mirror& mirror) {
    writer.Set("a", 1);
    ASSERT_TRUE(Holds(mirror, "a=1"));
    writer.Set("a", 2);
    ASSERT_TRUE(Holds(mirror, "a=2"));
    EXPECT_EQ(mirror.stats().baselines, 1);
  }

  const ScratchFolder folder_;
  const std::string address_ = GetParam() == "tcp"   ? endpoint_
                               : GetParam() == "ipc" ? "ipc://" + folder_.Path("bus")
                                                     : "inproc://" + folder_.path();
};
INSTANTIATE_TEST_SUITE_P(, Transport, testing::Values("tcp", "ipc", "inproc"),
                         [](const auto& info) { return std::string(info.param); });

TEST_P(Transport, SubscriberConnectsBeforeThePublisherBinds) {
  Mirror mirror = Subscribe(Polled(Bus::Connect(address_)));
  Writer writer(Polled(Bus::Bind(address_)), kTopic);
  ExpectReplication(writer, mirror);
}

TEST_P(Transport, PublisherConnectsBeforeTheSubscriberBinds) {
  Writer writer(Polled(Bus::Connect(address_)), kTopic);
  Mirror mirror = Subscribe(Polled(Bus::Bind(address_)));
  ExpectReplication(writer, mirror);
}

TEST_P(Transport, ClientsConnectBeforeTheBrokerStarts) {
  Writer writer(Polled(Bus::ViaBroker(address_)), kTopic);
  Mirror mirror = Subscribe(Polled(Bus::ViaBroker(address_)));
  broker_ = Broker::Start({.listen = {address_}}).value();
  ExpectReplication(writer, mirror);
}

TEST_P(Transport, SecondPublisherStealsTheAddress) {
  Writer writer(Polled(Bus::Bind(address_)), kTopic);
  const auto second = Bus::Bind(address_).value().Publish<world::Item>(kTopic);
  EXPECT_TRUE(Mentions(second.status(), address_));
  Mirror mirror = Subscribe(Polled(Bus::Connect(address_)));
  ExpectReplication(writer, mirror);
}

TEST_P(Transport, AddressStillInUseAfterItsOwnerIsDropped) {
  // It keeps ZeroMQ's threads alive, which do the closing.
  const Bus bystander = Bus::ViaBroker("inproc://nobody").value();
  for (int round = 0; round < 20; ++round) {
    ASSERT_EQ(Broker::Start({.listen = {address_}}).status(), absl::OkStatus());
    ASSERT_EQ(Bus::Bind(address_).value().Publish<world::Item>(kTopic).status(), absl::OkStatus());
  }
}

TEST_P(Transport, DirectClientsWaitForEverAtABroker) {
  broker_ = Broker::Start({.listen = {address_}}).value();
  Mirror mirror = Subscribe(Polled(Bus::Connect(address_)));
  Writer writer(Polled(Bus::Connect(address_)), kTopic);
  ASSERT_TRUE(Becomes(mirror, MirrorState::kFailed));
  EXPECT_TRUE(Mentions(mirror.status(), "broker"));
  ASSERT_TRUE(Becomes(writer, PublisherState::kFailed));
  EXPECT_TRUE(Mentions(writer->status(), "broker"));
}

TEST_P(Transport, BrokerClientWaitsForEverAtADirectPublisher) {
  Writer writer(Polled(Bus::Bind(address_)), kTopic);
  Mirror lost = Subscribe(Polled(Bus::ViaBroker(address_)));
  ASSERT_TRUE(Becomes(lost, MirrorState::kFailed));
  EXPECT_TRUE(Mentions(lost.status(), "broker"));
  Mirror mirror = Subscribe(Polled(Bus::Connect(address_)));
  ExpectReplication(writer, mirror);
}

TEST_P(Transport, MirrorOfTheWrongTypeAccepted) {
  const std::string direct_address = GetParam() == "tcp" ? FreeEndpoint() : address_ + "-direct";
  broker_ = Broker::Start({.listen = {address_}}).value();
  for (const bool direct : {true, false}) {
    Writer writer(Polled(direct ? Bus::Bind(direct_address) : Bus::ViaBroker(address_)), kTopic);
    writer.Set("a", 1);
    Bus bus = Polled(direct ? Bus::Connect(direct_address) : Bus::ViaBroker(address_));
    const Mirror mirror = bus.Subscribe<world::Particle>(kTopic).value();
    ASSERT_TRUE(Becomes(mirror, MirrorState::kFailed));
    EXPECT_TRUE(Mentions(mirror.status(), "world.Particle"));
    EXPECT_TRUE(Mentions(mirror.status(), "world.Item"));
  }
}

using Embedded = BusTest;

TEST_F(Embedded, LocalAndRemotePlayersDisagree) {
  broker_ = Broker::Start({.listen = {"inproc://server", "tcp://127.0.0.1:*"}}).value();
  const Bus local = Polled(Bus::ViaBroker("inproc://server"));
  Writer writer(local, kTopic);
  Mirror player = Subscribe(local);
  Peer remote(BrokerClient("subscribe", broker_->endpoints().at(1)));
  writer.Set("a", 1);
  EXPECT_TRUE(Holds(player, "a=1"));
  EXPECT_TRUE(Holds(remote, "a=1"));
}

// zmq_proxy between an XSUB and an XPUB, as in the ZeroMQ guide.
class StockProxy : public BusTest {
 protected:
  StockProxy() {
    publishers_.bind(endpoint_);
    subscribers_.bind(downstream_);
    thread_ =
        std::thread([this] { zmq_proxy(publishers_.handle(), subscribers_.handle(), nullptr); });
  }
  ~StockProxy() override {
    context_.shutdown();
    thread_.join();
  }

  const std::string downstream_ = FreeEndpoint();
  zmq::context_t context_{1};
  zmq::socket_t publishers_{context_, zmq::socket_type::xsub};
  zmq::socket_t subscribers_{context_, zmq::socket_type::xpub};
  std::thread thread_;
};

TEST_F(StockProxy, LateJoinerGetsNoBaseline) {
  Writer writer(Polled(Bus::Connect(endpoint_)), kTopic);
  Writer neighbour(Polled(Bus::Connect(endpoint_)), "neighbour");
  writer.Set("a", 1);
  neighbour.Set("n", 1);
  Mirror early = Subscribe(Polled(Bus::Connect(downstream_)));
  ASSERT_TRUE(Holds(early, "a=1"));
  writer.Set("b", 2);
  const Bus bus = Polled(Bus::Connect(downstream_));
  Mirror late = Subscribe(bus);
  Mirror other = Subscribe(bus, "neighbour");
  EXPECT_TRUE(Holds(late, "a=1 b=2"));
  EXPECT_TRUE(Holds(other, "n=1"));
  EXPECT_TRUE(Holds(early, "a=1 b=2"));
  EXPECT_EQ(early.stats().baselines, 1) << "it took another subscriber's reply";
}

TEST_F(StockProxy, SecondPublisherAccepted) {
  Writer first(Polled(Bus::Connect(endpoint_)), kTopic);
  first.Set("first", 1);
  Mirror mirror = Subscribe(Polled(Bus::Connect(downstream_)));
  ASSERT_TRUE(Holds(mirror, "first=1"));

  Writer second(Polled(Bus::Connect(endpoint_)), kTopic);
  std::ignore = second->Commit();
  ASSERT_TRUE(Becomes(second, PublisherState::kFailed));
  EXPECT_TRUE(Mentions(second->status(), "publisher"));
  first.Set("first", 2);
  EXPECT_TRUE(Holds(mirror, "first=2"));
}

using StockSocket = BusTest;

TEST_F(StockSocket, SubCannotReadFrames) {
  Writer writer(Polled(Bus::Bind(endpoint_)), kTopic);
  zmq::context_t context;
  zmq::socket_t socket(context, zmq::socket_type::sub);
  const std::string prefix = std::string(kTopic) + '\0';
  socket.set(zmq::sockopt::subscribe, prefix);
  socket.set(zmq::sockopt::linger, 0);
  socket.connect(endpoint_);

  std::map<uint64_t, uint64_t> digests;  // By commit.
  std::vector<zmq::message_t> parts;
  ASSERT_TRUE(Until([&] {
    writer.Set("a", static_cast<int64_t>(digests.size()));
    digests[writer->last_commit().number] = writer->last_commit().digest;
    parts.clear();
    return zmq::recv_multipart(socket, std::back_inserter(parts), zmq::recv_flags::dontwait) == 2;
  }));

  EXPECT_EQ(parts[0].to_string(), prefix);
  // A small frame follows its envelope in one part. It is copied, to align it.
  const std::span<const uint8_t> part(parts[1].data<uint8_t>(), parts[1].size());
  const std::span<const uint8_t> piece = part.subspan(wire::EnvelopeSizeIn(part));
  const std::vector<uint8_t> body(piece.begin(), piece.end());
  ASSERT_TRUE(flatbuffers::Verifier(body.data(), body.size()).VerifyBuffer<fb::Frame>(nullptr));
  const fb::Frame& frame = *fb::GetFrame(body.data());
  EXPECT_EQ(frame.head()->digest(), digests.at(frame.head()->commit()));
}

class ForeignLoop : public WiringTest {
 protected:
  // Calls Poll only when the descriptor or the deadline says to.
  bool LoopUntil(Bus& bus, const std::function<bool()>& condition) {
    return RunUntil(condition, [&] {
      const Clock::time_point now = Clock::now();
      const auto sleep = std::clamp(bus.NextDeadline(), now, now + kPatience) - now;
      pollfd watched = {bus.fd(), POLLIN};
      poll(&watched, 1, static_cast<int>(std::chrono::ceil<milliseconds>(sleep).count()));
      bus.Poll();
      ++turns_;
    });
  }

  Bus Unpolled(const BusOptions& options) {
    Bus bus = SubscriberBus(endpoint_, options);
    buses_.pop_back();
    return bus;
  }

  int turns_ = 0;
};
MB_TEST_IN_BOTH_WIRINGS(ForeignLoop);

TEST_P(ForeignLoop, DescriptorMissesAMessage) {
  StartBrokerIfWired({.client_timeout = std::chrono::hours(1)});
  Peer publisher(PublisherPeer());
  Bus bus = Unpolled({.timeout = std::chrono::hours(1)});  // So no deadline can cover for it.
  Mirror mirror = Subscribe(bus);
  for (int i = 0; i < 200; ++i) {
    const uint64_t commit = publisher.Number("set a " + std::to_string(i));
    const Clock::time_point start = Clock::now();
    ASSERT_TRUE(LoopUntil(bus, [&] { return mirror.last_commit().number == commit; }));
    ASSERT_LT(Clock::now() - start, kPatience / 2);
  }
  EXPECT_EQ(ContentsOf(mirror), "a=199");
}

TEST_P(ForeignLoop, DeadlineMissesSilenceOrSpins) {
  std::optional<Peer> broker;
  if (!Direct()) broker.emplace(std::vector<std::string>{"broker", endpoint_});
  Peer publisher(PublisherPeer());
  publisher.Ask("set a 1");
  Bus bus = Unpolled({});
  Mirror mirror = Subscribe(bus);
  ASSERT_TRUE(LoopUntil(bus, [&] { return mirror.state() == MirrorState::kVerified; }));

  (Direct() ? publisher : *broker).Pause();
  turns_ = 0;
  const Clock::time_point start = Clock::now();
  ASSERT_TRUE(LoopUntil(bus, [&] { return mirror.state() == MirrorState::kStale; }));
  EXPECT_LT(Clock::now() - start, BusOptions().timeout + kSlack);
  EXPECT_LT(turns_, 1000);
}

TEST_P(ForeignLoop, WakeIsLost) {
  Bus bus = Unpolled({});
  const Mirror mirror = Subscribe(bus);
  ASSERT_TRUE(WaitFor([&] { return !bus.Poll(); }));

  bus.Wake();
  pollfd watched = {bus.fd(), POLLIN};
  EXPECT_EQ(poll(&watched, 1, 0), 1);
  EXPECT_TRUE(bus.Poll(kPatience));
  EXPECT_FALSE(bus.Poll());

  // Some of these come before the Poll, and some during it.
  for (int i = 0; i < 50; ++i) {
    const std::jthread waker([&] { bus.Wake(); });
    ASSERT_TRUE(bus.Poll(kPatience));
  }
}

}  // namespace
}  // namespace mirrorbus::test
