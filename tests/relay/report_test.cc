// What brokers report of their links, beside what a proxy on the link knows.
#include "lib/dynamic/dynamic.h"
#include "tests/relay/fixture.h"

namespace mirrorbus::test {
namespace {

fb::BrokerReportT BrokerReportAt(const std::string& endpoint) {
  Bus bus = Bus::ViaBroker(endpoint).value();
  const auto parts = dynamic::Inspect(bus, "", kPatience).value();
  fb::BrokerReportT report;
  flatbuffers::GetRoot<fb::ReportPart>(parts.at(0).data())->broker()->UnPackTo(&report);
  return report;
}

TEST_F(RelayTest, AReportHasTheRoundTripAndBytesOfTheLinkToTheUpstream) {
  constexpr uint64_t kRoundTripMicros = 50000;
  StartBroker();
  TcpProxy proxy(endpoint_);
  proxy.Delay(std::chrono::microseconds(kRoundTripMicros));
  const std::string relay = StartRelay(proxy.endpoint());
  Writer writer(ViaBroker(), kTopic, {});
  for (int64_t i = 0; i < 2000; ++i) PutIn(writer, 0, std::to_string(i * i * 7919), i * i * i);
  writer.Commit();
  Mirror mirror = Subscribe(Via(relay));
  ASSERT_TRUE(Becomes(mirror, MirrorState::kVerified));

  const fb::BrokerReportT report = BrokerReportAt(relay);
  ASSERT_EQ(report.upstreams.size(), 1);
  const fb::UpstreamReportT& upstream = *report.upstreams[0];
  EXPECT_EQ(upstream.endpoint, proxy.endpoint());
  EXPECT_GE(upstream.link->round_trip_us, kRoundTripMicros);
  EXPECT_LE(upstream.link->bytes_received, proxy.bytes_to_clients());
  EXPECT_GE(upstream.link->bytes_received, proxy.bytes_to_clients() * 3 / 4);
  EXPECT_GE(report.bytes_sent, mirror.stats().bytes);

  const fb::TopicReportT at_root = ReportAt(endpoint_);
  ASSERT_EQ(at_root.subscribers.size(), 1);
  EXPECT_GE(at_root.worst_round_trip_us, kRoundTripMicros);
  EXPECT_GT(at_root.subscribers[0]->link->send_rate, 0);
  EXPECT_GE(at_root.subscribers[0]->link->bytes_sent, upstream.link->bytes_received);

  const uint64_t sent = BrokerReportAt(endpoint_).bytes_sent;
  relays_.clear();
  ASSERT_TRUE(Until([&] { return ReportAt(endpoint_).subscribers.empty(); }));
  EXPECT_GE(BrokerReportAt(endpoint_).bytes_sent, sent);
}

}  // namespace
}  // namespace mirrorbus::test
