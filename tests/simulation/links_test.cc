// Progress, bytes and age on links that are narrow, long or cut, on every hop.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "tests/simulation/network/link_rig.h"

namespace mirrorbus::sim {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

Path PathOf(double kbit, int round_trip_ms) { return {kbit * 125, milliseconds(round_trip_ms)}; }

std::string NameOf(const Path& path) {
  return std::to_string(static_cast<int>(path.rate / 125)) + " kbit/s, " +
         std::to_string(path.round_trip / milliseconds(1)) + " ms";
}

double Millis(Duration time) { return std::chrono::duration<double, std::milli>(time).count(); }

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

bool Shows(const Mirror& mirror, const Publisher& publisher) {
  return mirror.state() == MirrorState::kVerified &&
         mirror.last_commit().number == publisher.last_commit().number;
}

// An entity of LinkRig::Write with this many bytes of values takes about kEntityBytes in a frame.
constexpr size_t kValueBytes = 974;
constexpr size_t kEntityBytes = 1000;

class OnEachHop : public testing::TestWithParam<Hop> {
 protected:
  // The hops around a relay run the same window, so two of the paths are enough for them.
  static std::vector<Path> Paths(std::vector<Path> paths) {
    const Hop hop = GetParam();
    if (hop != Hop::kToSubscriber && hop != Hop::kFromPublisher && hop != Hop::kDirect)
      paths.resize(2);
    return paths;
  }
};

TEST_P(OnEachHop, AJoinTakesItsBytesOnceAndLittleMoreThanTheirTime) {
  for (const Path& path : Paths({PathOf(32, 3000), PathOf(100'000, 600), PathOf(32, 20),
                                 PathOf(256, 150), PathOf(2000, 600), PathOf(100'000, 20)})) {
    SCOPED_TRACE(NameOf(path));
    const size_t entities = path.rate < 1e5 ? 150 : 1600;
    LinkRig rig(GetParam(), path);
    Publisher publisher = rig.Publish("t");
    rig.Write(publisher, entities, kValueBytes);
    const Time start = rig.now();
    const Mirror mirror = rig.Subscribe("t");
    ASSERT_TRUE(rig.RunUntil([&] { return Shows(mirror, publisher); }, seconds(200)));
    const size_t bytes = entities * kEntityBytes;
    // At 32 kbit/s heartbeats alone are a tenth of the link, and the direct wiring has two kinds.
    const double overhead = path.rate >= 8000 ? 1.2 : GetParam() == Hop::kDirect ? 1.5 : 1.3;
    EXPECT_LE(rig.bytes(), overhead * bytes);
    // ZeroMQ's handshake, which is not simulated, takes two of the eight round trips.
    EXPECT_LE(Millis(rig.now() - start), std::max(1.3, overhead) * Millis(rig.TimeFor(bytes)) +
                                             6 * Millis(path.round_trip) + 50);
  }
}

TEST_P(OnEachHop, ATransferThatIsCutGoesOnFromWhereItWas) {
  struct Case {
    size_t entities;
    bool joining;
    bool view;
  };
  for (const Case& each : {Case{300, true, false}, Case{300, true, true}, Case{1, true, false},
                           Case{1, false, false}, Case{1, false, true}}) {
    if (each.view && GetParam() == Hop::kDirect) continue;
    for (const bool closed : {true, false}) {
      SCOPED_TRACE(testing::Message() << each.entities << " entities, joining " << each.joining
                                      << ", view " << each.view << ", closed " << closed);
      constexpr size_t kBytes = 300'000;
      LinkRig rig(GetParam(), PathOf(256, 150));
      Publisher publisher = rig.Publish("t");
      const size_t bytes_each = each.entities == 1 ? kBytes : kValueBytes;
      rig.Write(publisher, each.entities, each.joining ? bytes_each : 1);
      SubscribeOptions options;
      if (each.view) options.view = {{1}};
      const Mirror mirror = rig.Subscribe("t", options);
      if (!each.joining) {
        ASSERT_TRUE(rig.RunUntil([&] { return Shows(mirror, publisher); }, seconds(10)));
        rig.Write(publisher, 1, kBytes);
      }
      // The topic moves on meanwhile, so no frame could be made again as it was.
      auto& units = publisher.Collection<::sim::Unit>();
      const uint64_t large = publisher.last_commit().number;
      uint16_t hp = 0;
      rig.Every(seconds(1), [&] {
        ASSERT_TRUE(units.Put({.name = "moving", .hp = ++hp}, 1).ok());
        ASSERT_TRUE(publisher.Commit().ok());
      });
      for (size_t cut = 1; cut <= 3; ++cut) {
        ASSERT_TRUE(rig.RunUntil([&] { return rig.bytes() > cut * kBytes / 4; }, seconds(30)));
        rig.net.Cut(rig.path, closed);
      }
      ASSERT_TRUE(rig.RunUntil(
          [&] {
            return mirror.state() == MirrorState::kVerified && mirror.last_commit().number >= large;
          },
          seconds(60)));
      // A direct publisher broadcasts a piece of 128 KiB before it can know that the link is
      // narrow.
      EXPECT_LE(rig.bytes(), 1.3 * kBytes + (GetParam() == Hop::kDirect ? wire::kPieceBytes : 0));
      EXPECT_EQ(mirror.stats().divergences, 0U);
    }
  }
}

struct Overload {
  double median_age_ms = 0;
  double median_error_ms = 0;  // Of Mirror::age.
  double use = 0;
  uint64_t frames = 0;
};

Overload Measure(LinkRig& rig, const Mirror& mirror, Duration time) {
  std::vector<double> ages;
  std::vector<double> errors;
  const uint64_t bytes = rig.bytes();
  const uint64_t frames = mirror.stats().frames;
  for (const Time end = rig.now() + time; rig.now() < end;) {
    rig.Run(milliseconds(13));
    ages.push_back(Millis(rig.TrueAge(mirror)));
    errors.push_back(std::abs(Millis(mirror.age()) - ages.back()));
  }
  return {Median(ages), Median(errors), Millis(rig.TimeFor(rig.bytes() - bytes)) / Millis(time),
          mirror.stats().frames - frames};
}

TEST_P(OnEachHop, AnOverloadedLinkCarriesFreshStatesAndIsFull) {
  for (const Path& path : Paths({PathOf(64, 20), PathOf(256, 600), PathOf(32, 3000),
                                 PathOf(256, 150), PathOf(2000, 20), PathOf(2000, 600)})) {
    SCOPED_TRACE(NameOf(path));
    // Three times what the link carries, at 30 commits a second.
    const auto frame_bytes = static_cast<size_t>(path.rate / 10);
    LinkRig rig(GetParam(), path);
    Publisher publisher = rig.Publish("t");
    const Mirror mirror = rig.Subscribe("t");
    rig.Every(milliseconds(33), [&] { rig.Write(publisher, 1, frame_bytes); });
    rig.Run(seconds(6) + 15 * path.round_trip);
    ASSERT_EQ(mirror.state(), MirrorState::kVerified);
    // Long enough for the first measures of the path to be forgotten.
    const Overload seen =
        Measure(rig, mirror, std::max<Duration>(seconds(25), 45 * path.round_trip));
    const double frame_ms = Millis(rig.TimeFor(frame_bytes + 300));
    EXPECT_LE(seen.median_age_ms, Millis(path.round_trip) + 3 * frame_ms);
    EXPECT_GE(seen.use, 0.8);
    EXPECT_LE(seen.median_error_ms, 40);
  }
}

// With no queue at all, the median age is half a round trip, half a tick, and one and a half
// frames.
TEST_P(OnEachHop, ANewFrameDoesNotWaitBehindAWholeOne) {
  for (const Path& path : Paths({PathOf(64, 20), PathOf(64, 150), PathOf(256, 20)})) {
    for (const int frame_ms : {65, 150}) {
      SCOPED_TRACE(NameOf(path) + ", frames of " + std::to_string(frame_ms) + " ms");
      LinkRig rig(GetParam(), path);
      Publisher publisher = rig.Publish("t");
      const Mirror mirror = rig.Subscribe("t");
      const auto value_bytes = static_cast<size_t>(path.rate * frame_ms / 1000) - 90;
      rig.Every(milliseconds(33), [&] { rig.Write(publisher, 1, value_bytes); });
      // A direct link begins behind the broadcast, and is timed again after 10 s.
      rig.Run(seconds(GetParam() == Hop::kDirect ? 20 : 4));
      const Overload seen = Measure(rig, mirror, seconds(4));
      const double most_queue_ms = Millis(path.round_trip) / 4 + 55;
      EXPECT_LE(seen.median_age_ms,
                (Millis(path.round_trip) + 33 + 3 * frame_ms) / 2 + most_queue_ms);
      EXPECT_GE(seen.use, 0.9);
    }
  }
}

TEST_P(OnEachHop, TheRateFollowsALinkThatNarrowsAndWidens) {
  LinkRig rig(GetParam(), PathOf(20'000, 150));
  Publisher publisher = rig.Publish("t");
  const Mirror mirror = rig.Subscribe("t");
  rig.Every(milliseconds(20), [&] { rig.Write(publisher, 1, 3000); });
  rig.Run(seconds(3));
  EXPECT_GE(Measure(rig, mirror, seconds(2)).frames, 99U);
  rig.path.rate = PathOf(256, 150).rate;
  rig.Run(seconds(6));
  EXPECT_LE(Measure(rig, mirror, seconds(3)).median_age_ms, 150 + 3 * Millis(rig.TimeFor(3300)));
  rig.path.rate = PathOf(20'000, 150).rate;
  rig.Run(seconds(2));
  EXPECT_GE(Measure(rig, mirror, seconds(2)).frames, 99U);
}

TEST_P(OnEachHop, ALongWideLinkCarriesEveryCommit) {
  LinkRig rig(GetParam(), PathOf(100'000, 1000));
  Publisher publisher = rig.Publish("t");
  const Mirror mirror = rig.Subscribe("t");
  rig.Every(milliseconds(8), [&] { rig.Write(publisher, 1, 12'000); });
  rig.Run(seconds(9));
  EXPECT_GE(Measure(rig, mirror, seconds(2)).frames, 245U);
}

TEST_P(OnEachHop, ASmallTopicDoesNotWaitBehindTheBulkOfOthers) {
  LinkRig rig(GetParam(), PathOf(256, 150));
  Publisher small = rig.Publish("small");
  const Mirror fresh = rig.Subscribe("small");
  rig.Every(milliseconds(100), [&] { rig.Write(small, 1, 8); });
  std::vector<Publisher> publishers;
  std::vector<Mirror> mirrors;
  for (int i = 0; i < 20; ++i) {
    publishers.push_back(rig.Publish(std::to_string(i)));
    rig.Write(publishers.back(), 40, kValueBytes);
  }
  rig.Run(seconds(1));
  mirrors.reserve(publishers.size());
  for (int i = 0; i < 20; ++i) mirrors.push_back(rig.Subscribe(std::to_string(i)));
  rig.Run(seconds(3));
  EXPECT_LE(Measure(rig, fresh, seconds(10)).median_age_ms, 350);
  EXPECT_TRUE(std::ranges::none_of(
      mirrors, [](const Mirror& mirror) { return mirror.state() == MirrorState::kVerified; }));
  ASSERT_TRUE(rig.RunUntil([&] { return Shows(mirrors.back(), publishers.back()); }, seconds(40)));
}

TEST_P(OnEachHop, AgeTellsAnIdlePublisherFromAFrozenOne) {
  LinkRig rig(GetParam(), PathOf(2000, 150));
  Publisher publisher = rig.Publish("t");
  const Mirror mirror = rig.Subscribe("t");
  EXPECT_EQ(mirror.age(), Duration::max());
  EXPECT_EQ(mirror.publisher_time(), std::nullopt);
  rig.Write(publisher, 1, 8);
  rig.Run(seconds(3));
  for (int i = 0; i < 50; ++i) {
    rig.Run(milliseconds(130));
    ASSERT_LE(Millis(mirror.age()), 1600);  // A heartbeat for each of up to three hops.
  }
  EXPECT_NEAR(Millis(mirror.publisher_time().value() - rig.publishers_clock()), 0, 5);
  EXPECT_NEAR(
      Millis(std::max(rig.subscribing().link().round_trip, rig.publishing().link().round_trip)),
      rig.net.uplink_path == nullptr ? 150 : 2, 10);

  rig.Write(publisher, 1, 8);
  rig.publisher_frozen = true;
  rig.Run(seconds(2));
  EXPECT_EQ(mirror.state(), MirrorState::kVerified);
  EXPECT_NEAR(Millis(mirror.age()), 2000, 10);
}

std::string NameOfHop(const testing::TestParamInfo<Hop>& hop) {
  constexpr std::array kNames = {"ToSubscriber",  "FromPublisher", "ToRelay", "FromRelay",
                                 "RelayToClient", "ClientToRelay", "Direct"};
  return kNames.at(static_cast<size_t>(hop.param));
}

INSTANTIATE_TEST_SUITE_P(Links, OnEachHop,
                         testing::Values(Hop::kToSubscriber, Hop::kFromPublisher, Hop::kToRelay,
                                         Hop::kFromRelay, Hop::kRelayToClient, Hop::kClientToRelay,
                                         Hop::kDirect),
                         NameOfHop);

TEST(Links, ASlowLinksFirstMessagesDoNotMakeItLookFast) {
  for (const Hop hop : {Hop::kToSubscriber, Hop::kFromPublisher, Hop::kDirect}) {
    for (const Path& path : {PathOf(32, 3000), PathOf(64, 150)}) {
      SCOPED_TRACE(NameOf(path));
      LinkRig rig(hop, path);
      Publisher publisher = rig.Publish("t");
      rig.Write(publisher, 30, kValueBytes);
      const Mirror mirror = rig.Subscribe("t");
      double most = 0;
      rig.Every(milliseconds(10), [&] {
        for (const LinkStats& link : {rig.publishing().link(), rig.subscribing().link()}) {
          if (link.round_trip >= path.round_trip)
            most = std::max({most, link.send_rate, link.receive_rate});
        }
      });
      ASSERT_TRUE(rig.RunUntil([&] { return Shows(mirror, publisher); }, seconds(60)));
      EXPECT_NEAR(most / path.rate, 1, 0.5);
    }
  }
}

TEST(Links, TheBusMeasuresItsRateAndCountsItsBytes) {
  LinkRig rig(Hop::kToSubscriber, PathOf(1000, 150));
  Publisher publisher = rig.Publish("t");
  rig.Write(publisher, 500, kValueBytes);
  const Mirror mirror = rig.Subscribe("t");
  ASSERT_TRUE(rig.RunUntil([&] { return Shows(mirror, publisher); }, seconds(10)));
  const LinkStats link = rig.subscribing().link();
  EXPECT_NEAR(link.receive_rate / rig.path.rate, 1, 0.05);
  EXPECT_NEAR(static_cast<double>(link.bytes_received) / rig.path.bytes_down, 1, 0.01);
  // The path also counts ZeroMQ's 2 bytes a message, which are about a tenth of a packed ack.
  EXPECT_NEAR(static_cast<double>(link.bytes_sent) / rig.path.bytes_up, 0.9, 0.05);
}

TEST(Links, AProgramThatPollsRarelyStillFillsAFastLink) {
  for (const Duration interval : {Duration(milliseconds(16)), Duration(seconds(1))}) {
    LinkRig rig(Hop::kToSubscriber, PathOf(1'000'000, 2));
    rig.subscriber_polls_every = interval;
    Publisher publisher = rig.Publish("t");
    rig.Write(publisher, 4000, kValueBytes);
    rig.Run(seconds(1));
    const Mirror mirror = rig.Subscribe("t");
    EXPECT_TRUE(rig.RunUntil([&] { return Shows(mirror, publisher); }, 11 * interval));
  }
}

TEST(Links, TheMaximumRateChangesWhileRunning) {
  for (const Hop hop : {Hop::kToSubscriber, Hop::kRelayToClient}) {
    LinkRig rig(hop, PathOf(10'000, 20));
    Publisher publisher = rig.Publish("t");
    Mirror mirror = rig.Subscribe("t", {.max_rate = 0.01});
    rig.Every(milliseconds(10), [&] { rig.Write(publisher, 1, 8); });
    rig.Run(seconds(1));
    for (const double rate : {5.0, 0.0, 20.0}) {
      ASSERT_TRUE(mirror.SetMaxRate(rate).ok());
      // The rate outlasts the session.
      if (rate == 20) rig.net.Cut(rig.path, /*closed=*/true);
      rig.Run(seconds(1));
      EXPECT_NEAR(Measure(rig, mirror, seconds(2)).frames, rate == 0 ? 200 : 2 * rate, 4);
    }
    EXPECT_TRUE(absl::IsInvalidArgument(mirror.SetMaxRate(-1)));
  }
}

TEST(Links, AnAuthorityHasEachClientsRoundTripAndLag) {
  for (const Hop hop : {Hop::kToSubscriber, Hop::kFromPublisher, Hop::kToRelay, Hop::kFromRelay,
                        Hop::kRelayToClient}) {
    SCOPED_TRACE(static_cast<int>(hop));
    LinkRig rig(hop, PathOf(10'000, 200));
    Publisher authority = rig.Publish("t", {.authority = true});
    std::optional<Mirror> mirror = rig.Subscribe("t", {.join = true});
    const ClientId client = *mirror->client_id();
    EXPECT_FALSE(authority.LinkOf(client));
    rig.Every(milliseconds(50), [&] { rig.Write(authority, 1, 8); });
    rig.Run(seconds(5));
    EXPECT_NEAR(Millis(authority.LinkOf(client).value().round_trip), 200, 20);
    EXPECT_LE(Millis(authority.LinkOf(client).value().lag), 250);
    rig.subscriber_polls_every = seconds(5);
    rig.Run(seconds(4));
    EXPECT_GE(Millis(authority.LinkOf(client).value().lag), 2500);
    rig.subscriber_polls_every = {};
    mirror.reset();
    rig.Run(seconds(2));
    EXPECT_FALSE(authority.LinkOf(client));
  }
}

TEST(Links, SmallInputsDoNotWaitBehindLargeOnesWhichGoOnce) {
  for (const Hop hop : {Hop::kToSubscriber, Hop::kFromPublisher, Hop::kToRelay}) {
    SCOPED_TRACE(static_cast<int>(hop));
    LinkRig rig(hop, PathOf(64, 150));
    std::array authorities = {rig.Publish("bulk", {.authority = true, .auto_commit = true}),
                              rig.Publish("small", {.authority = true, .auto_commit = true})};
    for (Publisher& authority : authorities)
      authority.OnInput<::sim::Unit>([](ClientId, const auto&) {});
    Mirror bulk = rig.Subscribe("bulk", {.join = true});
    Mirror small = rig.Subscribe("small", {.join = true});
    rig.Run(seconds(6));
    const auto input_bytes = [&] {
      return hop == Hop::kFromPublisher ? rig.path.bytes_down : rig.path.bytes_up;
    };
    const uint64_t before = input_bytes();
    for (int i = 0; i < 10; ++i)
      ASSERT_TRUE(bulk.Send<::sim::Unit>({.voxels = std::vector<uint8_t>(16'000)}).ok());
    rig.Run(seconds(3));
    for (uint64_t number = 1; number <= 5; ++number) {
      ASSERT_TRUE(bulk.SetView({number}).ok());  // This has to wait for its own channel.
      ASSERT_TRUE(small.SetView({number}).ok());
      ASSERT_TRUE(small.Send<::sim::Unit>({}).ok());
      EXPECT_TRUE(
          rig.RunUntil([&] { return small.inputs_included() == number; },
                       rig.path.round_trip + 7 * rig.TimeFor(sync::SendWindow::kLeastPieceBytes)));
    }
    EXPECT_LT(bulk.inputs_included(), 10U);
    ASSERT_TRUE(rig.RunUntil([&] { return bulk.inputs_included() == 10; }, seconds(40)));
    EXPECT_LE(input_bytes() - before, 1.3 * 160'000);
  }
}

TEST(Links, ALargeWriteThatIsCutGoesOnFromWhereItWas) {
  for (const Hop hop : {Hop::kToSubscriber, Hop::kFromPublisher, Hop::kToRelay}) {
    for (const bool closed : {true, false}) {
      SCOPED_TRACE(testing::Message() << static_cast<int>(hop) << ", closed " << closed);
      constexpr size_t kBytes = 600'000;
      LinkRig rig(hop, PathOf(1000, 150));
      Publisher authority = rig.Publish("t", {.authority = true, .auto_commit = true});
      std::vector<uint8_t> sent(kBytes);
      std::ranges::generate(sent, [&] { return static_cast<uint8_t>(rig.dice.Bits()); });
      int runs = 0;
      const auto check = [&](Transaction&, const auto& unit) {
        ++runs;
        EXPECT_TRUE(std::ranges::equal(unit.voxels().bytes(), sent));
        return absl::OkStatus();
      };
      ASSERT_TRUE(authority.AddMutator<::sim::Unit>("check", check).ok());
      Mirror mirror = rig.Subscribe("t", {.join = true});
      ASSERT_TRUE(mirror.Mutate<::sim::Unit>("check", {.voxels = sent}).ok());
      const uint64_t& bytes = hop == Hop::kFromPublisher ? rig.path.bytes_down : rig.path.bytes_up;
      for (size_t cut = 1; cut <= 3; ++cut) {
        ASSERT_TRUE(rig.RunUntil([&] { return bytes > cut * kBytes / 4; }, seconds(30)));
        rig.net.Cut(rig.path, closed);
      }
      ASSERT_TRUE(rig.RunUntil([&] { return mirror.pending_writes().empty(); }, seconds(60)));
      EXPECT_EQ(runs, 1);
      EXPECT_LE(bytes, 1.2 * kBytes);
    }
  }
}

TEST(Links, ADirectSubscriberReturnsToTheBroadcastOnceItsLinkIsWide) {
  LinkRig rig(Hop::kDirect, PathOf(256, 20));
  uint64_t broadcast = 0;
  rig.net.filter = [&broadcast](const wire::Message& message) {
    broadcast += message.route.starts_with("t") ? 1 : 0;
    return false;
  };
  Publisher publisher = rig.Publish("t");
  const Mirror mirror = rig.Subscribe("t");
  rig.Every(milliseconds(20), [&] { rig.Write(publisher, 1, 3000); });
  rig.Run(seconds(6));
  broadcast = 0;
  rig.Run(seconds(30));
  EXPECT_EQ(broadcast, 0U);
  const uint64_t lost_by_leaving = mirror.stats().frames_lost;
  rig.path.rate = PathOf(100'000, 20).rate;
  rig.Run(seconds(25));
  EXPECT_GT(broadcast, 0U);
  EXPECT_GE(Measure(rig, mirror, seconds(2)).frames, 99U);
  EXPECT_EQ(mirror.stats().frames_lost, lost_by_leaving);
}

}  // namespace
}  // namespace mirrorbus::sim
