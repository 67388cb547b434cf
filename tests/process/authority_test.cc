// An authority and its clients: the lobby, private cells and inputs.
#include <algorithm>
#include <numeric>
#include <utility>

#include "tests/process/fixture.h"
#include "tests/support/tapped_bus.h"

namespace mirrorbus::test {
namespace {

using Clients = std::vector<ClientId>;
using Serials = std::vector<int64_t>;

constexpr char kToken[] = "a token of sixteen bytes or more";
constexpr milliseconds kTickPeriod{3};

Serials Range(int64_t first, int64_t last) {
  Serials serials(last + 1 - first);
  std::iota(serials.begin(), serials.end(), first);
  return serials;
}

// The authority commits regularly inside Until. Each Order adds 1 to the item "orders".
class Authority : public BusTest {
 protected:
  void SetUp() override {
    StartBroker();
    after_polling_ = [this] {
      if (!committing_ || !server_ || (*server_)->state() != PublisherState::kLive) return;
      if (Clock::now() < next_tick_) return;
      next_tick_ = Clock::now() + kTickPeriod;
      server_->Commit();
    };
  }

  // It replaces any earlier one, which stops as a crash would: with its open edits lost.
  void Serve(PublishOptions options = {}) {
    options.authority = true;
    options.if_taken = IfTaken::kReplace;
    server_.reset();
    Writer& server = server_.emplace(ViaBroker(), kTopic, options);
    server->OnJoin([this](ClientId client) { joined_.push_back(client); });
    server->OnLeave([this](ClientId client) { left_.push_back(client); });
    server->OnInput<world::Order>([this](ClientId client, auto order) {
      taken_[client].push_back(order.serial());
      const auto orders = server_->items().Find("orders");
      Place("orders", orders ? orders->value() + 1 : 1, 0);
    });
    Check(server->WaitLive(kPatience));
  }

  EntityId Place(const std::string& name, int64_t value, Cell cell, const std::string& note = "") {
    return server_->items().Put({.name = name, .value = value, .note = note}, cell).value();
  }

  // Returns once the client sees itself in the lobby.
  Mirror Join(Bus bus, SubscribeOptions options = {}) {
    options.join = true;
    Mirror mirror = Subscribe(std::move(bus), kTopic, options);
    EXPECT_TRUE(Until([&] { return EntryOf(mirror, mirror).connected; }));
    return mirror;
  }
  Bus ViaProxy() { return Polled(Bus::ViaBroker(proxy_.endpoint())); }

  // What `observer` has in its lobby for `client`.
  static LobbyEntry EntryOf(const Mirror& client, const Mirror& observer) {
    const std::vector<LobbyEntry> lobby = observer.lobby();
    const auto entry = std::ranges::find(lobby, client.client_id().value(), &LobbyEntry::client);
    return entry == lobby.end() ? LobbyEntry() : *entry;
  }

  static void SendOrders(Mirror& client, int64_t first, int64_t last) {
    for (const int64_t serial : Range(first, last)) {
      ASSERT_EQ(client.Send<world::Order>({.serial = serial}).value(), serial);
    }
  }
  bool Includes(const Mirror& client, uint64_t input) {
    return Until([&] { return client.inputs_included() == input; });
  }
  Serials& TakenFrom(const Mirror& client) { return taken_[client.client_id().value()]; }

  TcpProxy proxy_{endpoint_};
  std::optional<Writer> server_;
  bool committing_ = true;
  Clock::time_point next_tick_;
  Clients joined_;
  Clients left_;
  std::map<ClientId, Serials> taken_;
};

using Lobby = Authority;

TEST_F(Lobby, ClientsThatDisagreeOnWhoIsThere) {
  Serve({.grace = milliseconds(50)});
  Writer& server = *server_;
  server->OnJoin([&](ClientId client) {
    Check(server->SetPlayer(client, Place("player" + std::to_string(joined_.size()), 1, 0)));
  });
  server->OnLeave([&](ClientId client) {
    for (const LobbyEntry& entry : server->lobby()) {
      if (entry.client == client) server.items().Remove(entry.player.value());
    }
  });
  Mirror first = Join(ViaBroker(), {.view = {{5}}});
  Mirror spectator = Subscribe(ViaBroker());
  std::map<ClientId, bool> heard_to_leave;
  first.OnLobby([&](const LobbyEntry& entry, bool left) { heard_to_leave[entry.client] = left; });
  std::optional<Mirror> second = Join(ViaBroker());
  const ClientId second_id = second->client_id().value();

  EXPECT_EQ(joined_, (Clients{first.client_id().value(), second_id}));
  EXPECT_FALSE(spectator.client_id());
  ASSERT_EQ(server->lobby().size(), 2);
  for (Mirror* mirror : {&first, &*second, &spectator}) {
    ASSERT_TRUE(Until([&] { return mirror->lobby() == server->lobby(); }));
    const EntityId player = EntryOf(*second, *mirror).player.value();
    EXPECT_EQ(mirror->Collection<world::Item>().Find(player).value().name(), "player2");
  }
  EXPECT_FALSE(heard_to_leave.at(second_id));

  second.reset();
  ASSERT_TRUE(Holds(first, "player1=1"));
  EXPECT_EQ(left_, Clients{second_id});
  EXPECT_TRUE(heard_to_leave.at(second_id));
  EXPECT_EQ(first.lobby().size(), 1);
  EXPECT_FALSE(server->AssignView(second_id, {1}).ok());
}

TEST_F(Lobby, ReconnectTakenForANewPlayer) {
  StartBroker({.client_timeout = milliseconds(500)});
  Serve({.grace = std::chrono::hours(1)});
  Mirror observer = Subscribe(ViaBroker());
  Mirror client = Join(ViaProxy());
  const ClientId id = client.client_id().value();
  ASSERT_TRUE(Until([&] { return EntryOf(client, observer).connected; }));

  proxy_.Stall();
  ASSERT_TRUE(Until([&] { return !EntryOf(client, observer).connected; }));
  EXPECT_EQ(EntryOf(client, observer).client, id);
  proxy_.Cut();
  proxy_.Resume();
  ASSERT_TRUE(Until([&] { return EntryOf(client, observer).connected; }));

  StartBroker();
  SendOrders(client, 1, 1);
  ASSERT_TRUE(Includes(client, 1));
  EXPECT_EQ(client.client_id(), id);
  EXPECT_EQ(joined_, Clients{id});
  EXPECT_EQ(left_, Clients{});
}

TEST_F(Lobby, SilentClientThatNeverLeavesOrCannotReturn) {
  StartBroker({.client_timeout = milliseconds(500)});
  Serve({.grace = milliseconds(50)});
  Mirror client = Join(ViaProxy());
  const ClientId id = client.client_id().value();

  proxy_.Stall();
  ASSERT_TRUE(Until([&] { return !left_.empty(); }));
  proxy_.Cut();
  proxy_.Resume();
  ASSERT_TRUE(Until([&] { return joined_.size() == 2; }));
  EXPECT_EQ(joined_, (Clients{id, id}));
  EXPECT_EQ(left_, Clients{id});
}

TEST_F(Lobby, TwoMirrorsActingAsOneClient) {
  Serve();
  Mirror first = Join(ViaBroker(), {.token = kToken});
  const ClientId id = first.client_id().value();
  SendOrders(first, 1, 3);
  ASSERT_TRUE(Includes(first, 3));

  Mirror second = Join(ViaBroker(), {.token = kToken});
  ASSERT_TRUE(Becomes(first, MirrorState::kFailed));
  EXPECT_TRUE(Mentions(first.status(), "token"));
  EXPECT_EQ(second.client_id(), id);
  ASSERT_TRUE(Includes(second, second.Send<world::Order>({.serial = 4}).value()));
  EXPECT_EQ(TakenFrom(second), Range(1, 4));
  EXPECT_EQ(joined_, Clients{id});
  EXPECT_EQ(left_, Clients{});
  EXPECT_FALSE(ViaBroker().Subscribe<world::Item>(kTopic, {.join = true, .token = "short"}).ok());
}

using Interest = Authority;

TEST_F(Interest, CellLoadedTwiceOrNeverUnloaded) {
  Serve();
  std::map<Cell, std::string> history;
  (*server_)->OnViewed([&](Cell cell, bool viewed) {
    history[cell] += viewed ? "+" : "-";
    const std::string name = "chunk" + std::to_string(cell);
    if (!viewed) return server_->Remove(name);
    Place(name, 1, cell);
  });
  Mirror everything = Subscribe(ViaBroker());
  Mirror first = Join(ViaBroker(), {.view = {{1, 2}}});
  ASSERT_TRUE(Holds(first, "chunk1=1 chunk2=1"));
  std::optional<Mirror> second = Subscribe(ViaBroker(), kTopic, {.view = {{2, 3}}});
  ASSERT_TRUE(Holds(*second, "chunk2=1 chunk3=1"));

  Check(first.SetView({4}));
  ASSERT_TRUE(Holds(everything, "chunk2=1 chunk3=1 chunk4=1"));
  second.reset();
  ASSERT_TRUE(Holds(everything, "chunk4=1"));
  EXPECT_EQ(history, (std::map<Cell, std::string>{{1, "+-"}, {2, "+-"}, {3, "+-"}, {4, "+"}}));
}

// Looks for a secret in all that a client's socket receives.
class Privacy : public Authority {
 protected:
  // Too short and too varied to be compressed, so it travels as it is.
  static constexpr char kSecret[] = "q7Zp2Lx9Vb4Kd8Wm";

  Bus Watched(const std::string& name) {
    const auto seen = received_[name] = std::make_shared<std::string>();
    return Polled(TappedBus(endpoint_, [seen](Direction way, const wire::Message& message) {
      if (way == Direction::kSent) return;
      seen->append(message.envelope.begin(), message.envelope.end());
      seen->append(message.piece.bytes.begin(), message.piece.bytes.end());
    }));
  }
  bool Leaked(const std::string& name) const {
    return received_.at(name)->find(kSecret) != std::string::npos;
  }
  bool Sees(Mirror& mirror, const std::string& name) {
    return Until([&] { return mirror.Collection<world::Item>().Find(name).has_value(); });
  }
  // Until the mirror holds all that was written so far, and a baseline of it too.
  bool CatchesUp(Mirror& mirror) {
    server_->Commit();
    Check((*server_)->WaitAcked(kPatience));
    const uint64_t commit = (*server_)->last_commit().number;
    if (!Becomes(mirror, MirrorState::kVerified)) return false;
    const uint64_t baselines = mirror.stats().baselines;
    mirror.RequestBaseline();
    return Until([&] {
      return mirror.last_commit().number >= commit && mirror.stats().baselines > baselines;
    });
  }

  // Shared, since a bus outlives this part of the fixture.
  std::map<std::string, std::shared_ptr<std::string>> received_;
};

TEST_F(Privacy, InventoryReadByAnotherClient) {
  Serve();
  Mirror owner = Join(Watched("owner"), {.view = {{1}}});
  Mirror other = Join(Watched("other"));
  Mirror stranger = Subscribe(Watched("stranger"));
  const Cell inventory = PrivateCellOf(owner.client_id().value());
  Place("sword", 1, inventory, kSecret);
  Place("plans", 1, PrivateCell(1), kSecret);
  Place("coin", 1, 1);
  ASSERT_TRUE(Sees(owner, "sword"));
  ASSERT_TRUE(Leaked("owner"));
  EXPECT_FALSE(owner.Collection<world::Item>().Find("plans"));
  EXPECT_FALSE(other.SetView({inventory}).ok());
  ASSERT_TRUE(Holds(other, "coin=1"));
  ASSERT_TRUE(Holds(stranger, "coin=1"));

  // It is picked up and changed in one commit.
  Place("coin", 2, inventory, kSecret);
  for (Mirror* mirror : {&other, &stranger}) {
    EXPECT_TRUE(Holds(*mirror, ""));
    EXPECT_TRUE(CatchesUp(*mirror));
    EXPECT_FALSE(mirror->HasCell(inventory));
  }
  EXPECT_FALSE(Leaked("other"));
  EXPECT_FALSE(Leaked("stranger"));
}

TEST_F(Privacy, SeeingThroughWalls) {
  Serve({.assign_views = true});
  Place("rules", 0, 0);
  Place("hall", 1, 1);
  Place("vault", 2, 2, kSecret);
  Place("plans", 3, PrivateCell(3), kSecret);
  Mirror greedy = Subscribe(Watched("greedy"), kTopic, {.view = {{1, 2}}, .join = true});
  ASSERT_TRUE(Until([&] { return joined_.size() == 1; }));
  Mirror stranger = Subscribe(Watched("stranger"));
  Mirror peeper = Subscribe(Watched("peeper"), kTopic, {.view = {{2}}});
  ASSERT_TRUE(Holds(greedy, ""));

  Check((*server_)->AssignView(greedy.client_id().value(), {1}));
  ASSERT_TRUE(Holds(greedy, "hall=1 rules=0"));
  Check(greedy.ViewAll());
  Mirror trusted = Subscribe(Watched("trusted"), kTopic, {.join = true});
  ASSERT_TRUE(Until([&] { return joined_.size() == 2; }));
  Check((*server_)->AssignView(trusted.client_id().value(), {2, PrivateCell(3)}));
  ASSERT_TRUE(Sees(trusted, "vault") && Sees(trusted, "plans"));
  ASSERT_TRUE(Leaked("trusted"));

  for (Mirror* mirror : {&greedy, &stranger, &peeper}) ASSERT_TRUE(CatchesUp(*mirror));
  EXPECT_EQ(ContentsOf(greedy), "hall=1 rules=0");
  EXPECT_EQ(ContentsOf(stranger), "");
  EXPECT_EQ(ContentsOf(peeper), "");
  for (const char* name : {"greedy", "stranger", "peeper"}) EXPECT_FALSE(Leaked(name)) << name;

  Check((*server_)->AssignView(trusted.client_id().value(), {}));
  EXPECT_TRUE(Holds(trusted, "rules=0"));
}

using Inputs = Authority;

TEST_F(Inputs, DuplicatesAfterReconnect) {
  Serve();
  Mirror client = Join(ViaProxy());
  const auto& items = client.Collection<world::Item>();
  client.OnCommit([&](const CommitInfo&, bool verified) {
    const auto orders = items.Find("orders");
    EXPECT_TRUE(!verified ||
                std::cmp_equal(client.inputs_included(), orders ? orders->value() : 0));
  });
  client.OnInputsUnknown([](uint64_t first, uint64_t) { ADD_FAILURE() << "unknown: " << first; });

  for (int64_t sent = 0; sent < 100; sent += 20) {
    // The first ten are taken but not acked when the link goes, and the next ten are lost with it.
    committing_ = false;
    SendOrders(client, sent + 1, sent + 10);
    ASSERT_TRUE(Until([&] { return std::ssize(TakenFrom(client)) >= sent + 10; }));
    proxy_.Stall();
    server_->Commit();
    SendOrders(client, sent + 11, sent + 20);
    buses_.back().Poll();
    EXPECT_LE(client.inputs_included(), sent);
    if (sent == 40) StartBroker();
    proxy_.Cut();
    proxy_.Resume();
    committing_ = true;
    ASSERT_TRUE(Includes(client, sent + 20));
  }
  EXPECT_TRUE(Holds(client, "orders=100"));
  EXPECT_EQ(TakenFrom(client), Range(1, 100));
  EXPECT_GT(proxy_.connections(), 5);
}

TEST_F(Inputs, LogThatGrowsWithoutLimitOrStaysFull) {
  constexpr auto kLimit = static_cast<int64_t>(kMaxPendingInputs);
  Mirror client = Subscribe(ViaBroker(), kTopic, {.join = true});
  SendOrders(client, 1, kLimit);
  EXPECT_TRUE(absl::IsResourceExhausted(client.Send<world::Order>({}).status()));

  Serve();
  ASSERT_TRUE(Includes(client, kLimit));
  SendOrders(client, kLimit + 1, kLimit + 1);
  ASSERT_TRUE(Includes(client, kLimit + 1));
  EXPECT_TRUE(TakenFrom(client) == Range(1, kLimit + 1));
}

TEST_F(Inputs, StuckQueue) {
  Serve();
  Mirror client = Join(ViaBroker());
  SendOrders(client, 1, 1);
  EXPECT_FALSE(client.Send<world::Item>({.note = std::string(kMaxInputBytes + 1, 'x')}).ok());
  ASSERT_EQ(client.Send<world::Particle>({}).value(), 2);  // The authority has no callback for it.
  SendOrders(client, 3, 3);
  ASSERT_TRUE(Includes(client, 3));
  EXPECT_EQ(TakenFrom(client), (Serials{1, 3}));
  EXPECT_EQ((*server_)->inputs_skipped(), 1);
  EXPECT_FALSE(Subscribe(ViaBroker()).Send<world::Order>({}).ok()) << "it never joined";
}

TEST_F(Inputs, LostWithAnAbandonedCommit) {
  Serve();
  Mirror client = Join(ViaBroker());
  committing_ = false;
  SendOrders(client, 1, 2);
  ASSERT_TRUE(Until([&] { return TakenFrom(client).size() == 2; }));
  (*server_)->Abandon();
  committing_ = true;
  ASSERT_TRUE(Includes(client, 2));
  EXPECT_EQ(ContentsOf(client), "orders=2");
  EXPECT_EQ(TakenFrom(client), (Serials{1, 2, 1, 2}));
}

// The authority stops with 50 inputs committed, and two more taken but not committed.
class AuthorityRestart : public Authority {
 protected:
  void SetUp() override {
    Authority::SetUp();
    Serve();
    client_ = Join(ViaBroker());
    client_->OnInputsUnknown([this](int64_t first, int64_t last) {
      std::ranges::copy(Range(first, last), std::back_inserter(unknown_));
    });
    SendOrders(*client_, 1, 50);
    ASSERT_TRUE(Includes(*client_, 50));
    committing_ = false;
    SendOrders(*client_, 51, 52);
    ASSERT_TRUE(Until([&] { return TakenFrom(*client_).size() == 52; }));
    taken_.clear();
    committing_ = true;
  }

  std::optional<Mirror> client_;
  Serials unknown_;
};

TEST_F(AuthorityRestart, TheServerForgotTheClient) {
  Serve();
  ASSERT_TRUE(Includes(*client_, 52));
  EXPECT_EQ(unknown_, Range(51, 52));
  SendOrders(*client_, 53, 54);
  ASSERT_TRUE(Includes(*client_, 54));
  EXPECT_EQ(ContentsOf(*client_), "orders=2");
  EXPECT_EQ(TakenFrom(*client_), Range(53, 54));
  EXPECT_EQ(joined_.size(), 2);
}

TEST_F(AuthorityRestart, HeirThatRepeatsOrSkipsInputs) {
  Serve({.take_over = true});
  SendOrders(*client_, 53, 54);
  ASSERT_TRUE(Includes(*client_, 54));
  EXPECT_EQ(ContentsOf(*client_), "orders=54");
  EXPECT_EQ(TakenFrom(*client_), Range(51, 54));
  EXPECT_EQ(unknown_, Serials{});
  EXPECT_EQ(joined_.size(), 1);
  EXPECT_EQ(left_, Clients{});
}

}  // namespace
}  // namespace mirrorbus::test
