// Mirrors that see part of a topic, and chunks that are edited a block at a time.
#include <algorithm>
#include <numeric>

#include "tests/process/fixture.h"
#include "tests/support/row_memory.h"

namespace mirrorbus::test {
namespace {

class Views : public BusTest {
 protected:
  void SetUp() override { StartBroker(); }

  void Place(const std::string& name, int64_t value, Cell cell) {
    Check(writer_.items().Put({.name = name, .value = value}, cell).status());
  }
  Mirror Viewing(std::vector<Cell> cells) {
    return Subscribe(ViaBroker(), kTopic, {.view = std::move(cells)});
  }
  // Commits, and waits until the broker holds that.
  void Publish() {
    writer_.Commit();
    Check(writer_->WaitAcked(kPatience));
  }
  // One item in each of the cells 0 to 3.
  void FillFourCells() {
    for (const int cell : {0, 1, 2, 3}) Place(std::string(1, "zabc"[cell]), cell, cell);
    Publish();
  }

  Writer writer_{ViaBroker(), kTopic};
};

// The names that were removed, with the reason.
class Removals : public std::map<std::string, std::string> {
 public:
  explicit Removals(Mirror& mirror) {
    mirror.Collection<world::Item>().OnChange([this](const Change<world::Item>& change) {
      if (change.kind() != ChangeKind::kRemoved) return;
      const char* other = change.cause() == RemovalCause::kUnknown ? "unknown" : "destroyed";
      (*this)[std::string(change.entity().name())] += change.left_view() ? "left" : other;
    });
  }
};

TEST_F(Views, GhostAfterLeavingAFilter) {
  Place("walker", 1, 1);
  Publish();
  Mirror mirror = Viewing({1});
  ASSERT_TRUE(Holds(mirror, "walker=1"));
  const EntityId id = mirror.Collection<world::Item>().Find("walker")->Id();
  Events events(mirror);

  Place("walker", 1, 9);
  Publish();
  ASSERT_TRUE(Holds(mirror, ""));
  EXPECT_EQ(events.Take(), "removed walker=1");
  Place("walker", 2, 9);
  Publish();
  writer_.items().Edit(id).MoveToCell(1);
  Publish();

  ASSERT_TRUE(Holds(mirror, "walker=2"));
  EXPECT_EQ(events.Take(), "added walker=2");
  EXPECT_TRUE(mirror.Collection<world::Item>().Find(id));
  EXPECT_EQ(mirror.stats().divergences, 0);
}

TEST_F(Views, DuplicatesFromOverlappingAreas) {
  FillFourCells();
  Mirror mirror = Viewing({1, 2, 2, 3});  // The areas {1, 2} and {2, 3}.
  ASSERT_TRUE(Holds(mirror, "a=1 b=2 c=3 z=0"));
  Events events(mirror);

  Place("b", 2, 9);
  Publish();
  ASSERT_TRUE(Holds(mirror, "a=1 c=3 z=0"));
  Place("b", 4, 9);
  Publish();
  Place("b", 4, 2);
  Publish();
  ASSERT_TRUE(Holds(mirror, "a=1 b=4 c=3 z=0"));
  EXPECT_EQ(events.Take(), "added b=4, removed b=2");

  Check(mirror.SetView({2, 3}));
  ASSERT_TRUE(Holds(mirror, "b=4 c=3 z=0"));
  EXPECT_EQ(events.Take(), "removed a=1");
}

TEST_F(Views, CrossingBetweenViewedCellsSeenAsRemoveAndAdd) {
  Place("walker", 0, 1);
  Publish();
  Mirror mirror = Viewing({1, 2});
  ASSERT_TRUE(Holds(mirror, "walker=0"));
  Events events(mirror);
  auto& items = mirror.Collection<world::Item>();
  const Attachment<int> sprites = items.Attach<int>();
  sprites.For(*items.Find("walker"), 7);

  Place("walker", 1, 2);
  Publish();
  ASSERT_TRUE(Holds(mirror, "walker=1"));
  EXPECT_EQ(events.Take(), "updated walker=0>1");

  Place("walker", 1, 1);
  Publish();
  ASSERT_TRUE(Until([&] { return items.Find("walker").value().InCell() == 1; }));
  EXPECT_EQ(events.Take(), "updated walker=1>1");
  EXPECT_EQ(sprites.For(*items.Find("walker"), 0), 7);
}

TEST_F(Views, LeavingTheViewTakenForDestruction) {
  for (const char* name : {"moved", "killed"}) Place(name, 1, 1);
  Place("unloaded", 1, 2);
  Publish();
  Mirror mirror = Viewing({1, 2});
  ASSERT_TRUE(Holds(mirror, "killed=1 moved=1 unloaded=1"));
  Removals removals(mirror);

  Place("moved", 1, 9);
  writer_.Remove("killed");
  Publish();
  ASSERT_TRUE(Holds(mirror, "unloaded=1"));
  Check(mirror.SetView({1}));
  ASSERT_TRUE(Holds(mirror, ""));

  EXPECT_EQ(removals["moved"], "left");
  EXPECT_EQ(removals["killed"], "destroyed");
  EXPECT_EQ(removals["unloaded"], "left");
}

TEST_F(Views, DestructionDuringAnOutageTakenForLeavingTheView) {
  for (const char* name : {"moved", "killed", "kept"}) Place(name, 1, 1);
  Place("unloaded", 1, 2);
  Publish();
  Mirror mirror = Viewing({1, 2});
  Mirror whole = Subscribe(ViaBroker());
  for (Mirror* each : {&mirror, &whole})
    ASSERT_TRUE(Holds(*each, "kept=1 killed=1 moved=1 unloaded=1"));
  Removals removals(mirror);
  Removals removals_of_whole(whole);

  StartBroker();
  Check(mirror.SetView({1}));
  Place("moved", 1, 9);
  writer_.Remove("killed");
  writer_.Commit();
  ASSERT_TRUE(Holds(mirror, "kept=1"));
  ASSERT_TRUE(Holds(whole, "kept=1 moved=1 unloaded=1"));

  EXPECT_EQ(removals["killed"], "unknown");
  EXPECT_EQ(removals["moved"], "unknown");
  EXPECT_EQ(removals["unloaded"], "left");
  EXPECT_EQ(removals_of_whole["killed"], "destroyed");
}

TEST_F(Views, StuckWithTheKindOfViewThatItBeganWith) {
  FillFourCells();
  Mirror mirror = Subscribe(ViaBroker());
  ASSERT_TRUE(Holds(mirror, "a=1 b=2 c=3 z=0"));
  Events events(mirror);
  Removals removals(mirror);

  Check(mirror.SetView({2}));
  ASSERT_TRUE(Holds(mirror, "b=2 z=0"));
  EXPECT_EQ(events.Take(), "removed a=1, removed c=3");
  EXPECT_EQ(removals["a"], "left");
  Place("a", 4, 1);
  Publish();

  Check(mirror.ViewAll());
  ASSERT_TRUE(Holds(mirror, "a=4 b=2 c=3 z=0"));
  EXPECT_EQ(events.Take(), "added a=4, added c=3");
  Place("new", 5, 77);
  Publish();
  EXPECT_TRUE(Holds(mirror, "a=4 b=2 c=3 new=5 z=0"));
  EXPECT_TRUE(mirror.HasCell(78));
  EXPECT_EQ(mirror.stats().divergences, 0);
}

TEST_F(Views, RowsMoveToLessMemoryOnlyWhenThePollThatShrankTheViewIsOver) {
  for (int i = 0; i < 2000; ++i) Place(std::to_string(i), i, i == 1234 ? 1 : 2);
  Publish();
  Bus bus = Bus::ViaBroker(endpoint_).value();
  Mirror mirror = Subscribe(bus);
  Check(mirror.WaitVerified(kPatience));
  auto& items = mirror.Collection<world::Item>();
  std::optional<world::mb::ItemView> from_callback;
  items.OnChange([&](const Change<world::Item>&) { from_callback = items.Find("1234"); });
  const auto memory = [](const world::mb::ItemView& item) {
    return MemoryOf(item, static_cast<size_t>(world::mb::ItemField::value));
  };

  Check(mirror.SetView({1}));
  ASSERT_TRUE(Until([&] {
    bus.Poll();
    return items.size() == 1;
  }));
  const uint8_t* const before = memory(from_callback.value());
  EXPECT_EQ(memory(items.Find("1234").value()), before);
  bus.Poll();
  EXPECT_NE(memory(items.Find("1234").value()), before);
  EXPECT_EQ(ContentsOf(mirror), "1234=1234");
}

TEST_F(Views, ViewForgottenAfterACutOrABrokerRestart) {
  FillFourCells();
  TcpProxy proxy(endpoint_);
  Mirror mirror = Subscribe(Polled(Bus::ViaBroker(proxy.endpoint())), kTopic, {.view = {{1}}});
  ASSERT_TRUE(Holds(mirror, "a=1 z=0"));
  Events events(mirror);

  proxy.Stall();
  Check(mirror.SetView({1, 2}));
  buses_.back().Poll();
  proxy.Cut();
  proxy.Resume();
  ASSERT_TRUE(Holds(mirror, "a=1 b=2 z=0"));
  EXPECT_EQ(events.Take(), "added b=2");

  StartBroker();
  Place("b", 4, 2);
  writer_.Commit();
  ASSERT_TRUE(Holds(mirror, "a=1 b=4 z=0"));
  EXPECT_EQ(events.Take(), "updated b=2>4");
}

TEST_F(Views, PrivateOrOversizedViewAccepted) {
  FillFourCells();
  Mirror mirror = Viewing({1});
  std::vector<Cell> too_many(2 * kMaxViewCells);
  std::iota(too_many.begin(), too_many.end(), 1);
  for (const std::vector<Cell>& view : std::vector<std::vector<Cell>>{
           {2, PrivateCell(1)}, {PrivateCellOf(ClientId{1})}, {kMaxCell + 1}, too_many}) {
    EXPECT_FALSE(mirror.SetView(view).ok()) << view.back();
    EXPECT_FALSE(buses_.back().Subscribe<world::Item>(kTopic, {.view = view}).ok()) << view.back();
  }
  EXPECT_TRUE(Holds(mirror, "a=1 z=0"));
  EXPECT_FALSE(writer_.items().Put({.name = "hidden"}, PrivateCell(1)).ok()) << "not an authority";
}

using DirectWiring = BusTest;

TEST_F(DirectWiring, FeatureThatNeedsABrokerSilentlyIgnored) {
  Bus publishing = Bus::Bind(endpoint_).value();
  Bus subscribing = Bus::Connect(endpoint_).value();
  EXPECT_TRUE(
      Mentions(publishing.Publish<world::Item>(kTopic, {.authority = true}).status(), "broker"));
  EXPECT_FALSE(publishing.Publish<world::Item>(kTopic, {.assign_views = true}).ok());
  for (const SubscribeOptions& options : {SubscribeOptions{.view = {{1}}}, {.join = true}}) {
    EXPECT_TRUE(Mentions(subscribing.Subscribe<world::Item>(kTopic, options).status(), "broker"));
  }

  Mirror mirror = Subscribe(subscribing);
  EXPECT_TRUE(Mentions(mirror.SetView({1}), "broker"));
  EXPECT_TRUE(mirror.ViewAll().ok()) << "it already sees everything";
  EXPECT_FALSE(mirror.Send<world::Order>({}).ok());
  Writer writer(publishing, kTopic);
  EXPECT_TRUE(Mentions(writer->AssignView(ClientId{1}, {1}), "assign_views"));
  EXPECT_TRUE(Mentions(writer->SetPlayer(ClientId{1}, writer.Put("a", 1)), "authority"));
}

// One chunk, in cell 1, and a subscriber behind a proxy.
class Chunks : public WiringTest {
 protected:
  static constexpr size_t kBlocks = size_t{32} * 32 * 32;
  static constexpr uint32_t kPlace = 7;

  void SetUp() override { StartBrokerIfWired(); }

  void Scramble() {
    std::ranges::generate(blocks_, [this] { return static_cast<uint8_t>(random_()); });
  }
  void PutWhole() {
    Check(chunks_.Put({.place = kPlace, .blocks = blocks_}, 1).status());
    Publish();
  }
  void Dig(size_t index) {
    chunks_.Edit(kPlace).set_blocks_at(index, ++blocks_[index]);
    Publish();
  }
  void Publish() {
    Check(publisher_.Commit());
    Check(publisher_.WaitAcked(kPatience));
  }
  Mirror Join(const SubscribeOptions& options = {}) {
    return SubscriberBus(proxy_.endpoint()).Subscribe<world::Chunk>(kTopic, options).value();
  }
  bool Identical(Mirror& mirror) {
    return Until([&] {
      const auto chunk = mirror.Collection<world::Chunk>().Find(kPlace);
      return mirror.state() == MirrorState::kVerified && chunk &&
             std::ranges::equal(chunk->blocks().bytes(), blocks_);
    });
  }

  TcpProxy proxy_{endpoint_};
  Publisher publisher_ = PublisherBus().Publish<world::Chunk>(kTopic).value();
  PublishedCollection<world::Chunk>& chunks_ = publisher_.Collection<world::Chunk>();
  std::vector<uint8_t> blocks_ = std::vector<uint8_t>(kBlocks);
  std::mt19937 random_;
};
MB_TEST_IN_BOTH_WIRINGS(Chunks);

TEST_P(Chunks, WholeChunkResentForOneBlock) {
  Scramble();
  PutWhole();
  Mirror mirror = Join();
  ASSERT_TRUE(Identical(mirror));
  const uint64_t joined = proxy_.bytes_to_clients();
  ASSERT_GT(joined, kBlocks);

  Dig(12'345);
  ASSERT_TRUE(Identical(mirror));
  ++blocks_.back();
  PutWhole();
  ASSERT_TRUE(Identical(mirror));
  EXPECT_LT(proxy_.bytes_to_clients() - joined, kBlocks / 8);
}

TEST_P(Chunks, TerrainSentUncompressed) {
  for (size_t column = 0; column < kBlocks; column += 32) {
    std::fill_n(&blocks_[column], 12 + random_() % 4, 1);
  }
  PutWhole();
  Mirror mirror = Join();
  ASSERT_TRUE(Identical(mirror));
  EXPECT_LT(proxy_.bytes_to_clients(), kBlocks / 4);
}

using ViewedChunks = Chunks;
INSTANTIATE_TEST_SUITE_P(, ViewedChunks, testing::Values(Wiring::kBroker));

TEST_P(ViewedChunks, VoxelGhostBlocks) {
  Scramble();
  PutWhole();
  Mirror mirror = Join({.view = {{1}}});
  ASSERT_TRUE(Identical(mirror));
  Check(mirror.SetView({2}));
  ASSERT_TRUE(Until([&] { return mirror.Collection<world::Chunk>().empty(); }));
  Dig(100);

  // Slow enough to stop it part of the way through the chunk.
  proxy_.Throttle(kBlocks / 2);
  const uint64_t before = proxy_.bytes_to_clients();
  Check(mirror.SetView({1}));
  ASSERT_TRUE(Until([&] { return proxy_.bytes_to_clients() > before + kBlocks / 16; }));
  proxy_.Stall();
  ASSERT_FALSE(mirror.HasCell(1));
  Dig(200);
  proxy_.Throttle(0);
  proxy_.Resume();

  ASSERT_TRUE(Identical(mirror));
  const uint64_t returned = proxy_.bytes_to_clients();
  Dig(300);
  ASSERT_TRUE(Identical(mirror));
  EXPECT_LT(proxy_.bytes_to_clients() - returned, kBlocks / 8);
  EXPECT_EQ(mirror.stats().divergences, 0);
}

TEST_P(ViewedChunks, ConflatedEditsLostOrSentAsTheWholeChunk) {
  Scramble();
  PutWhole();
  Mirror mirror = Join({.max_rate = 5, .view = {{1}}});
  ASSERT_TRUE(Identical(mirror));
  const MirrorStats joined = mirror.stats();

  constexpr size_t kEdits = 20;
  for (size_t edit = 0; edit < kEdits; ++edit) Dig(edit * 1500);
  ASSERT_TRUE(Identical(mirror));
  EXPECT_LT(mirror.stats().frames - joined.frames, kEdits) << "nothing was conflated";
  EXPECT_LT(mirror.stats().bytes - joined.bytes, kBlocks / 4);
  EXPECT_EQ(mirror.stats().divergences, 0);
}

}  // namespace
}  // namespace mirrorbus::test
