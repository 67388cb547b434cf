// Events, in the cases that the random runs leave out or cannot judge exactly.
#include <algorithm>
#include <list>
#include <string>
#include <vector>

#include "lib/dynamic/dynamic.h"
#include "lib/events/event_writer.h"
#include "tests/simulation/scenes/scene.h"

namespace mirrorbus::sim {
namespace {

using ::sim::Marker;
using ::sim::Unit;
using std::chrono::milliseconds;
using std::chrono::seconds;

// The parameter is the broker that mirrors use: the home, or a relay of it.
class Events : public Scene, public testing::WithParamInterface<const char*> {
 protected:
  struct Listener {
    Program& program;
    Mirror mirror;
    std::string heard;  // The events' names, end to end.
  };

  Events() {
    net_.disk.emplace();
    net_.StartBroker({});
    net_.StartBroker({.upstream = "0"}, 1);
  }

  Publisher Publish(PublishOptions options = {}) {
    options.events = true;
    Program& program = Start();
    program.port.wall_clock_ahead = wall_clock_ahead_;
    Publisher publisher = program.bus.Publish<Unit, Marker>("t", options).value();
    EXPECT_TRUE(RunUntil([&] { return publisher.state() == PublisherState::kLive; }));
    return publisher;
  }
  Listener& Listen(const SubscribeOptions& options = {}) {
    Program& program = Start(GetParam());
    listeners_.push_back({program, program.bus.Subscribe<Unit>("t", options).value()});
    Listener& listener = listeners_.back();
    listener.mirror.OnEvent<Unit>([&listener](auto event) { listener.heard += event.name(); });
    return listener;
  }
  static void Emit(Publisher& publisher, const std::string& name, const EmitOptions& options = {}) {
    EXPECT_EQ(publisher.Emit<Unit>({.name = name}, options), absl::OkStatus());
  }
  // Commits, and waits until the mirrors that are polled have that commit.
  void Deliver(Publisher& publisher) {
    ASSERT_EQ(publisher.Commit(++tick_), absl::OkStatus());
    ASSERT_TRUE(RunUntil([this] {
      return std::ranges::all_of(listeners_, [this](const Listener& each) {
        return each.program.frozen || each.program.port.dead() ||
               each.mirror.last_commit().tick == tick_;
      });
    }));
  }
  void CutOff(Listener& listener, Duration time) {
    listener.program.port.deaf_until = listener.program.port.mute_until = net_.now() + time;
  }

  Duration wall_clock_ahead_{};
  uint64_t tick_ = 0;
  std::list<Listener> listeners_;
};

TEST_P(Events, AllArriveInOrderWhenCommitsAreMerged) {
  Publisher publisher = Publish();
  Listener& slow = Listen({.max_rate = 10});
  Deliver(publisher);
  slow.mirror.OnEvent<Unit>([&](auto event, const EventInfo& info) {
    EXPECT_TRUE(slow.mirror.Collection<Unit>().Find(event.name()).has_value());
    EXPECT_EQ(std::to_string(info.tick) + ",", event.name());
    EXPECT_EQ(info.cell, info.tick % 3);
  });
  std::string emitted;
  for (int i = 0; i < 90; ++i) {
    const std::string name = std::to_string(++tick_) + ",";
    ASSERT_TRUE(publisher.Collection<Unit>().Put({.name = name}).ok());
    Emit(publisher, name, {.cell = tick_ % 3});
    emitted += name;
    ASSERT_TRUE(publisher.Commit(tick_).ok());
    RunFor(milliseconds(10));
  }
  Deliver(publisher);
  EXPECT_EQ(slow.heard, emitted);
  EXPECT_LT(slow.mirror.stats().frames, 20U);
  EXPECT_EQ(slow.mirror.events_missed(), 0U);
}

TEST_P(Events, AMirrorGetsThoseFromWhenItJoinedOrGainedTheCell) {
  wall_clock_ahead_ = std::chrono::hours(5);
  Listener& early = Listen();
  RunFor(seconds(1));
  Publisher publisher = Publish();
  Emit(publisher, "a");
  Deliver(publisher);
  Listener& late = Listen({.view = {{1}}});
  ASSERT_TRUE(RunUntil([&] { return late.mirror.state() == MirrorState::kVerified; }));
  Emit(publisher, "b", {.cell = 2});
  Emit(publisher, "c", {.cell = 1});
  Deliver(publisher);
  ASSERT_TRUE(late.mirror.SetView({2}).ok());
  ASSERT_TRUE(RunUntil([&] { return late.mirror.HasCell(2); }));
  Emit(publisher, "d", {.cell = 2});
  Emit(publisher, "e", {.cell = 1});
  Emit(publisher, "f");
  Deliver(publisher);
  EXPECT_EQ(early.heard, "abcdef");
  EXPECT_EQ(late.heard, "cdf");
  EXPECT_EQ(late.mirror.events_missed(), 0U);
}

TEST_P(Events, TheFirstMirrorOfABusyTopicGetsNoneFromBefore) {
  Publisher publisher = Publish();
  Deliver(publisher);
  RunFor(seconds(1));
  Emit(publisher, "a");
  Deliver(publisher);
  RunFor(milliseconds(20));
  Listener& listener = Listen();
  Deliver(publisher);
  EXPECT_EQ(listener.heard, "");
}

TEST_P(Events, OneForAJoiningClientReachesOnlyThatMirror) {
  Publisher publisher = Publish({.authority = true, .grace = {}, .auto_commit = true});
  int joins = 0;
  publisher.OnJoin(
      [&](ClientId client) { Emit(publisher, std::to_string(++joins), {.client = client}); });
  Listener& watcher = Listen();
  const SubscribeOptions same_client = {.join = true, .token = "0123456789abcdef"};
  for (const char* expected : {"1", "2"}) {
    Listener& client = Listen(same_client);
    // It stalls once its Subscribe is out, so that the event is in its first state.
    client.program.port.on_receive = [&client](const wire::Message&) {
      client.program.frozen = true;
    };
    ASSERT_TRUE(RunUntil([&] { return !publisher.lobby().empty(); }));
    client.program.port.on_receive = nullptr;
    RunFor(milliseconds(50));
    client.program.frozen = false;
    ASSERT_TRUE(RunUntil([&] { return client.mirror.state() == MirrorState::kVerified; }));
    EXPECT_EQ(client.heard, expected);
    client.program.Kill(/*closed=*/true);
    ASSERT_TRUE(RunUntil([&] { return publisher.lobby().empty(); }));
  }
  Deliver(publisher);
  RunFor(milliseconds(50));
  EXPECT_EQ(watcher.heard, "");
  EXPECT_EQ(watcher.mirror.events_missed(), 0U);
}

TEST_P(Events, AnIdlePublishersLifetimesPassWhateverItsWallClockSays) {
  wall_clock_ahead_ = -std::chrono::hours(5);
  Publisher publisher = Publish();
  Listener& present = Listen();
  Listener& away = Listen();
  Deliver(publisher);
  CutOff(away, seconds(4));
  Emit(publisher, "a", {.lifetime = seconds(1)});
  Emit(publisher, "b");
  Emit(publisher, "c", {.lifetime = seconds(60)});
  Deliver(publisher);
  EXPECT_EQ(present.heard, "abc");
  EXPECT_EQ(away.heard, "bc");
  EXPECT_EQ(away.mirror.events_missed(), 1U);
}

TEST_P(Events, AMirrorThatWasAwayIsToldHowManyOfItsOwnItMissed) {
  Publisher publisher = Publish({.authority = true, .event_retention = seconds(1)});
  Listener& away = Listen({.view = {{1}}, .join = true});
  std::vector<uint64_t> counts;
  away.mirror.OnEventsMissed([&counts](uint64_t count) { counts.push_back(count); });
  Deliver(publisher);
  CutOff(away, seconds(5));
  for (int i = 0; i < 3; ++i) {
    for (const Cell cell : {Cell{0}, Cell{1}, Cell{2}, PrivateCell(1)})
      Emit(publisher, "x", {.cell = cell});
    Emit(publisher, "x", {.client = away.mirror.client_id()});
    ASSERT_TRUE(publisher.Commit().ok());
  }
  RunFor(seconds(2));
  Emit(publisher, "a", {.cell = 1});
  Deliver(publisher);
  EXPECT_EQ(away.heard, "a");
  EXPECT_EQ(counts, std::vector<uint64_t>{9});
}

TEST_P(Events, ThoseForEveryoneOutlastAClientsAbsenceFromTheLobby) {
  Publisher publisher = Publish({.authority = true, .assign_views = true, .grace = {}});
  Listener& player = Listen({.join = true});
  const ClientId client = *player.mirror.client_id();
  const auto assign_once_joined = [&] {
    ASSERT_TRUE(RunUntil([&] { return publisher.lobby().size() == 1; }));
    Deliver(publisher);
    EXPECT_FALSE(player.mirror.HasCell(0));
    ASSERT_EQ(publisher.AssignView(client, std::vector<Cell>{1}), absl::OkStatus());
    Deliver(publisher);
  };
  assign_once_joined();
  CutOff(player, seconds(25));
  ASSERT_TRUE(RunUntil([&] { return publisher.lobby().empty(); }));
  Emit(publisher, "a", {.lifetime = seconds(100)});
  ASSERT_EQ(publisher.Commit(++tick_), absl::OkStatus());
  assign_once_joined();
  EXPECT_EQ(player.heard, "a");
}

TEST_P(Events, ShortLivedPublishersDoNotKeepThemForEver) {
  Listener& away = Listen();
  for (const char* name : {"a", "b", "c", "d"}) {
    Publisher publisher = Publish({.if_taken = IfTaken::kReplace, .take_over = true});
    Emit(publisher, name);
    Deliver(publisher);
    RunFor(seconds(11));
    away.program.frozen = *name != 'd';
  }
  ASSERT_TRUE(RunUntil([&] { return away.mirror.last_commit().tick == tick_; }));
  EXPECT_EQ(away.heard, "acd");
  EXPECT_EQ(away.mirror.events_missed(), 1U);
}

TEST_P(Events, TheOldestGoWhenThereIsNoRoom) {
  Publisher publisher = Publish({.event_bytes = 1024});
  Listener& away = Listen();
  Deliver(publisher);
  CutOff(away, seconds(1));
  for (const char name : {'a', 'b', 'c', 'd'}) {
    Emit(publisher, std::string(400, name));
    ASSERT_TRUE(publisher.Commit().ok());
  }
  EXPECT_TRUE(absl::IsResourceExhausted(publisher.Emit<Unit>({.name = std::string(1000, 'e')})));
  Deliver(publisher);
  EXPECT_EQ(away.heard, std::string(400, 'c') + std::string(400, 'd'));
  EXPECT_EQ(away.mirror.events_missed(), 2U);
  EXPECT_EQ(publisher.events_dropped(), 2U);
}

TEST_P(Events, CountsAreKeptForALimitedNumberOfCells) {
  constexpr size_t kCells = client::EventWriter::kMaxIdleSeries + 2;
  Publisher publisher = Publish({.event_retention = milliseconds(1)});
  Listener& listener = Listen({.view = {{1}}});
  Deliver(publisher);
  for (Cell cell = 1; cell <= kCells; ++cell) Emit(publisher, "a", {.cell = cell});
  Deliver(publisher);
  Deliver(publisher);
  EXPECT_EQ(listener.mirror.last_commit().digest, 0U);  // Cell 1's count has gone.
  Emit(publisher, "b", {.cell = 1});
  Deliver(publisher);
  EXPECT_EQ(listener.heard, "ab");
  EXPECT_EQ(listener.mirror.events_missed(), 0U);
}

TEST_P(Events, ASuccessorPassesOnWhatWasStoredAndRepeatsNothing) {
  std::optional<Publisher> first = Publish({.durable = true});
  Listener& present = Listen();
  Listener& away = Listen();
  Deliver(*first);
  CutOff(away, seconds(4));
  away.program.frozen = true;
  Emit(*first, "a");
  Emit(*first, "b", {.lifetime = seconds(60)});
  Deliver(*first);
  first.reset();
  away.program.frozen = false;
  // It emits none itself, and numbers the types differently.
  Publisher second = Start().bus.Publish<Marker, Unit>("t", {.durable = true}).value();
  ASSERT_TRUE(RunUntil([&] { return second.state() == PublisherState::kLive; }));
  Deliver(second);
  Listener& late = Listen();
  Deliver(second);
  EXPECT_EQ(present.heard, "ab");
  EXPECT_EQ(away.heard, "a");
  EXPECT_EQ(late.heard, "");
  EXPECT_EQ(present.mirror.events_missed() + late.mirror.events_missed(), 0U);
  EXPECT_EQ(away.mirror.events_missed(), 1U);
}

TEST_P(Events, OnlyCommittedEditsAndConfirmedMutationsEmit) {
  Publisher publisher = Publish({.authority = true, .auto_commit = true});
  Listener& client = Listen({.join = true});
  const Mutator<Unit> shout = [](Transaction& tx, auto unit) {
    tx.Emit<Unit>(unit.ToValue());
    return unit.hp() == 0 ? absl::AbortedError("no breath") : absl::OkStatus();
  };
  ASSERT_TRUE(publisher.AddMutator<Unit>("shout", shout).ok());
  ASSERT_TRUE(client.mirror.AddMutator<Unit>("shout", shout).ok());
  Deliver(publisher);
  Emit(publisher, "a");
  publisher.Abandon();
  ASSERT_TRUE(client.mirror.Mutate<Unit>("shout", {.name = "b"}).ok());
  ASSERT_TRUE(client.mirror.Mutate<Unit>("shout", {.name = "c", .hp = 0}).ok());
  ASSERT_TRUE(client.mirror.Mutate<Unit>("shout", {.name = "d"}).ok());
  ASSERT_TRUE(RunUntil([&] { return client.mirror.pending_mutations() == 0; }));
  EXPECT_EQ(client.heard, "bd");
}

TEST_P(Events, ListingsAndUntypedMirrorsDoNotShowTheirCollection) {
  for (const bool durable : {false, true}) {
    Publisher publisher = Publish({.if_taken = IfTaken::kReplace, .durable = durable});
    Emit(publisher, "a");
    Deliver(publisher);
    RunFor(seconds(1));
    Bus& bus = Start(GetParam()).bus;
    const Directory directory = bus.Watch().value();
    const Mirror untyped = dynamic::Subscribe(bus, "t", {}).value();
    RunFor(seconds(1));
    EXPECT_EQ(directory.topics().at(0).types, (std::vector<std::string>{"sim.Unit", "sim.Marker"}));
    EXPECT_EQ(directory.topics().at(0).entities, 0U);
    EXPECT_EQ(dynamic::Collections(untyped).size(), 2U);
  }
}

INSTANTIATE_TEST_SUITE_P(HomeOrRelay, Events, testing::Values("0", "1"));

using Emitting = Scene;

TEST_F(Emitting, AnErrorNamesItsCause) {
  Bus& bus = Start().bus;
  Publisher plain = bus.Publish<Unit>("plain").value();
  Publisher publisher = bus.Publish<Unit>("t", {.events = true}).value();
  const ::sim::mb::Unit unit = {.name = "a"};
  const std::vector<std::pair<absl::Status, const char*>> errors = {
      {plain.Emit<Unit>(unit), "PublishOptions::events"},
      {publisher.Emit<Marker>({}), "to emit a sim.Marker, list it"},
      {publisher.Emit<Unit>(unit, {.client = ClientId{1}}), "PublishOptions::authority"},
      {publisher.Emit<Unit>(unit, {.cell = 1, .client = ClientId{1}}), "not to both"},
      {publisher.Emit<Unit>(unit, {.cell = PrivateCell(1)}), "is private"},
      {publisher.Emit<Unit>(unit, {.lifetime = Duration::zero()}), "lifetime is above 0"},
      {bus.Publish<Unit>("u", {.event_retention = {}}).status(), "event_retention"},
      {bus.Publish<Unit>("u", {.event_bytes = 1}).status(), "event_bytes"}};
  for (const auto& [error, part] : errors)
    EXPECT_NE(error.message().find(part), std::string::npos) << error;
}

}  // namespace
}  // namespace mirrorbus::sim
