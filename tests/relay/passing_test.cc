// What passes through a chain of relays to the root, and back.
#include <set>

#include "tests/relay/fixture.h"
#include "tests/support/scratch_folder.h"

namespace mirrorbus::test {
namespace {

TEST_F(RelayTest, AnAuthorityHearsOfClientsBehindRelaysAsOfItsOwn) {
  const std::string relay = StartChain();
  Writer writer(Via(relay), kTopic,
                {.authority = true, .grace = kPatience * 2, .auto_commit = true});
  std::set<Cell> viewed;
  std::vector<std::pair<ClientId, int64_t>> inputs;
  writer->OnViewed(
      [&](Cell cell, bool on) { on ? viewed.insert(cell).second : viewed.erase(cell); });
  writer->OnInput<world::Order>([&](ClientId client, auto order) {
    inputs.emplace_back(client, order.serial());
    PutIn(writer, PrivateCellOf(client), std::to_string(order.serial()), order.serial());
  });
  Mirror ann = Subscribe(Via(relay), kTopic, {.view = {{7}}, .join = true});
  {
    Mirror bob = Subscribe(Via(relay), kTopic, {.view = {{8}}, .join = true});
    Mirror onlooker = Subscribe(Via(relay));
    ASSERT_TRUE(ann.Send<world::Order>({.serial = 1}).ok());
    EXPECT_TRUE(Holds(ann, "1=1"));
    ASSERT_TRUE(bob.Send<world::Order>({.serial = 2}).ok());
    EXPECT_TRUE(Holds(bob, "2=2"));
    EXPECT_EQ(inputs, (decltype(inputs){{*ann.client_id(), 1}, {*bob.client_id(), 2}}));
    EXPECT_TRUE(Until([&] { return viewed == std::set<Cell>{7, 8}; }));
    PutIn(writer, 0, "all", 0);
    writer.Commit();
    EXPECT_TRUE(Holds(ann, "1=1 all=0"));
    EXPECT_TRUE(Holds(onlooker, "all=0"));
  }
  // It closed, so it gets no grace time.
  EXPECT_TRUE(Until([&] { return writer->lobby().size() == 1 && viewed == std::set<Cell>{7}; }));
}

TEST_F(RelayTest, ASubscriberThatIsNotAdmittedGetsNothingOfARelaysCopy) {
  const std::string relay = StartChain();
  Writer writer(Via(relay), kTopic, {.authority = true, .admit = true});
  std::map<std::string, uint64_t> tickets;
  writer->OnApplicant([&](const Applicant& each) { tickets[each.credential] = each.ticket; });
  writer.Set("a", 1);
  Mirror guest = Subscribe(Via(relay), kTopic, {.credential = "guest"});
  Mirror stranger = Subscribe(Via(relay), kTopic, {.credential = "stranger"});
  ASSERT_TRUE(Until([&] { return tickets.size() == 2; }));
  ASSERT_TRUE(writer->Admit(tickets["guest"]).ok());
  EXPECT_TRUE(Holds(guest, "a=1"));
  ASSERT_TRUE(writer->Refuse(tickets["stranger"], "not invited").ok());
  ASSERT_TRUE(Becomes(stranger, MirrorState::kPaused));
  EXPECT_TRUE(Mentions(stranger.status(), "not invited"));
  EXPECT_EQ(stranger.stats().frames, 0U);
  ASSERT_TRUE(writer->Refuse(tickets["guest"], "time is up").ok());
  EXPECT_TRUE(Becomes(guest, MirrorState::kPaused));
}

TEST_F(RelayTest, IncrementsCountOnceThroughARelaysDeath) {
  const ScratchFolder folder;
  StartBroker({.data = folder.Path("data")});
  const std::string doomed = FreeEndpoint();
  Peer process({"broker", doomed, endpoint_});
  Mirror mirror =
      Via(doomed + "," + StartRelay(endpoint_)).Subscribe<>(kTopic, {.maps = true}).value();
  const SharedMap map = mirror.Map("counters").value();
  int confirmed = 0;
  for (int i = 0; i < 100; ++i) {
    ASSERT_TRUE(map.Increment("n", 1,
                              [&](const Outcome& outcome) {
                                confirmed += outcome.fate == Fate::kConfirmed ? 1 : 0;
                              })
                    .ok());
    if (i == 40) Check(mirror.WaitSettled(kPatience));
    if (i == 60) process.Kill();
  }
  ASSERT_TRUE(mirror.WaitSettled(kPatience).ok());
  EXPECT_EQ(confirmed, 100);
  EXPECT_EQ(map.Get("n"), MapValue(int64_t{100}));

  ASSERT_TRUE(mirror.Map("lazy", {.lazy = true})->Put("key", std::string(100, 'x')).ok());
  ASSERT_TRUE(mirror.WaitSettled(kPatience).ok());
  Mirror reader = Via(StartRelay(endpoint_)).Subscribe<>(kTopic, {.maps = true}).value();
  ASSERT_TRUE(reader.WaitVerified(kPatience).ok());
  EXPECT_EQ(reader.Map("lazy")->Fetch("key", kPatience).value(), MapValue(std::string(100, 'x')));
}

TEST_F(RelayTest, ACommitThatARelayLosesOnItsWayUpIsSentAgainAndStored) {
  const ScratchFolder folder;
  StartBroker({.data = folder.Path("data")});
  TcpProxy proxy(endpoint_);
  const std::string relay = StartRelay(proxy.endpoint());
  {
    Writer writer(Via(relay), kTopic, {.durable = true});
    ASSERT_TRUE(writer->WaitLive(kPatience).ok());
    writer.Set("a", 1);
    ASSERT_TRUE(writer->WaitAcked(kPatience).ok());
    proxy.Stall();
    writer.Set("b", 2);
    proxy.Cut();
    proxy.Resume();
    ASSERT_TRUE(writer->WaitAcked(kPatience).ok());
  }
  StartBroker({.data = folder.Path("data")});
  Writer heir(Via(relay), kTopic, {.durable = true});
  ASSERT_TRUE(heir->WaitLive(kPatience).ok());
  heir.Set("c", 3);
  Mirror mirror = Subscribe(Via(relay));
  EXPECT_TRUE(Holds(mirror, "a=1 b=2 c=3"));
}

TEST_F(RelayTest, ListingsDemandAndRemovalsPassThrough) {
  const std::string relay = StartChain();
  Bus bus = Via(relay);
  Directory directory = bus.Watch("zo").value();
  Service service = bus.Serve("zo").value();
  std::optional<Writer> writer;
  service.OnDemand([&](const std::string& topic, bool wanted) {
    if (!wanted) return writer.reset();
    writer.emplace(bus, topic);
    writer->Set("a", 1);
  });
  {
    Mirror mirror = Subscribe(Via(relay));
    EXPECT_TRUE(Holds(mirror, "a=1"));
    ASSERT_TRUE(Until([&] { return directory.topics().size() == 1; }));
    EXPECT_TRUE(Mentions(Via(relay).RemoveTopic(kTopic, kPatience), "has a publisher"));
  }
  ASSERT_TRUE(Until([&] { return !directory.topics().at(0).has_publisher; }));
  EXPECT_TRUE(bus.RemoveTopic(kTopic, kPatience).ok());
  EXPECT_TRUE(Until([&] { return directory.topics().empty(); }));

  // What a restarted root no longer has is reported gone.
  {
    Writer passing(ViaBroker(), "zoo");
    passing.Set("a", 1);
    ASSERT_TRUE(passing->WaitAcked(kPatience).ok());
  }
  ASSERT_TRUE(Until([&] { return directory.topics().size() == 1; }));
  StartBroker();
  EXPECT_TRUE(Until([&] { return directory.topics().empty(); }));
  Mirror mirror = Subscribe(Via(relay));
  EXPECT_TRUE(Holds(mirror, "a=1"));
}

}  // namespace
}  // namespace mirrorbus::test
