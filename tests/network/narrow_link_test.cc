// Narrow links on real sockets, whose buffers hide a backlog. The simulator has the timing.
#include "tests/network/fixture.h"

namespace mirrorbus::test {
namespace {

class NarrowLink : public NetworkTest {
 protected:
  NarrowLink() {
    StartBroker();
    proxy_.emplace(endpoint_);
  }

  static void PutItems(Writer& writer, int count) {
    for (int i = 0; i < count; ++i) writer.Put(std::to_string(i), i, /*note_bytes=*/1000);
    writer.Commit();
  }
  // The bytes that a join takes on loopback.
  uint64_t BytesOfAJoin(const std::string& topic, const Writer& writer) {
    Mirror mirror = Polled(Bus::ViaBroker(endpoint_)).Subscribe<world::Item>(topic).value();
    EXPECT_TRUE(Shows(mirror, writer));
    return mirror.stats().bytes;
  }
  bool Shows(Mirror& mirror, const Writer& writer) {
    return Verifies(mirror) && Until([&] { return ContentsOf(mirror) == writer.contents(); });
  }

  std::optional<TcpProxy> proxy_;
};

TEST_F(NarrowLink, AJoinThatOutlastsTheTimeoutTakesOneConnectionAndItsBytesOnce) {
  PutItems(*writer_, 150);
  const uint64_t bytes = BytesOfAJoin("t", *writer_);
  proxy_->Throttle(bytes / 4);
  Mirror mirror = Subscribe(Bus::ViaBroker(proxy_->endpoint()));
  ASSERT_TRUE(Shows(mirror, *writer_));
  EXPECT_EQ(proxy_->connections(), 1U);
  EXPECT_LE(proxy_->bytes_to_clients(), 1.2 * bytes);
  EXPECT_NEAR(static_cast<double>(buses_.back().link().bytes_received) / proxy_->bytes_to_clients(),
              1, 0.05);
}

TEST_F(NarrowLink, AJoinThatIsCutGoesOnFromWhereItWas) {
  PutItems(*writer_, 150);
  const uint64_t bytes = BytesOfAJoin("t", *writer_);
  proxy_->Throttle(bytes / 2);
  Mirror mirror = Subscribe(Bus::ViaBroker(proxy_->endpoint()));
  ASSERT_TRUE(Until([&] { return mirror.stats().bytes > bytes / 2; }));
  proxy_->Cut();
  ASSERT_TRUE(Shows(mirror, *writer_));
  EXPECT_LE(proxy_->bytes_to_clients(), 1.3 * bytes);
}

TEST_F(NarrowLink, ALargeCommitGoesUpOnceThroughACut) {
  proxy_->Throttle(60'000);
  Writer writer(Polled(Bus::ViaBroker(proxy_->endpoint())), "up");
  PutItems(writer, 200);
  ASSERT_TRUE(Until([&] { return proxy_->bytes_to_server() > 70'000; }));
  proxy_->Cut();
  const uint64_t bytes = BytesOfAJoin("up", writer);
  EXPECT_LE(proxy_->bytes_to_server(), 1.3 * bytes);
}

TEST_F(NarrowLink, AStreamThatOverloadsItBuildsNoBacklog) {
  proxy_->Throttle(32'000);
  Mirror mirror = Subscribe(Bus::ViaBroker(proxy_->endpoint()));
  ASSERT_TRUE(Verifies(mirror));
  const auto commit = [&] { return (*writer_)->last_commit().number; };
  // Each commit is as large as a piece, and they come much faster than the link takes them.
  uint64_t frames = 0;
  ASSERT_TRUE(Until([&] {
    PutItems(*writer_, 2);
    frames = mirror.stats().frames;
    return frames >= 30;
  }));
  ASSERT_TRUE(Until([&] { return mirror.last_commit().number == commit(); }));
  EXPECT_LE(mirror.stats().frames - frames, 8U);
}

}  // namespace
}  // namespace mirrorbus::test
