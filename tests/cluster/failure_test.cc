// Clients write while homes and databases fail.
#include <algorithm>
#include <csignal>
#include <deque>
#include <functional>
#include <numeric>

#include "tests/cluster/fixture.h"
#include "tests/endurance/counter.h"
#include "tests/support/tcp_proxy.h"

namespace mirrorbus::test {
namespace {

constexpr char kMapTopic[] = "maps";

// It keeps increments in flight, of the application's counter or of one that a broker hosts.
class Clicker {
 public:
  Clicker(const std::string& endpoints, const std::string& topic, std::vector<int64_t>& sums)
      : hosted_(topic == kMapTopic),
        sums_(sums),
        bus_(Bus::ViaBroker(endpoints, {.timeout = std::chrono::seconds(1)}).value()),
        mirror_((hosted_ ? bus_.Subscribe<>(topic, {.max_rate = 50, .maps = true})
                         : bus_.Subscribe<Counter>(topic, {.max_rate = 50, .join = true}))
                    .value()) {
    EXPECT_TRUE(mirror_.AddMutator<Counter>(kAddMutator, AddToCounter).ok());
  }

  void Step(bool issuing) {
    while (issuing && issued_ - confirmed_ < kInFlight && !testing::Test::HasFailure()) Issue();
    bus_.Poll();
  }

  bool Shows(size_t total) {
    if (mirror_.state() != MirrorState::kVerified || issued_ != confirmed_) return false;
    const auto sum = static_cast<int64_t>(total);
    if (hosted_) return mirror_.Map("map")->Get("n") == MapValue(sum);
    const auto counter = mirror_.Collection<Counter>().Find("n");
    return counter && counter->value() == sum;
  }

  size_t issued() const { return issued_; }
  size_t confirmed() const { return confirmed_; }
  const Mirror& mirror() const { return mirror_; }

  static constexpr size_t kInFlight = 4;

 private:
  void Issue() {
    ++issued_;
    const auto done = [this](const Outcome& outcome) {
      ASSERT_EQ(outcome.fate, Fate::kConfirmed) << outcome.reason;
      ++confirmed_;
      sums_.push_back(std::get<int64_t>(outcome.result.value()));
    };
    const absl::Status queued = hosted_ ? mirror_.Map("map")->Increment("n", 1, done)
                                        : mirror_.Mutate<Counter>(kAddMutator, {"n", 1}, done);
    ASSERT_TRUE(queued.ok()) << queued;
  }

  const bool hosted_;
  std::vector<int64_t>& sums_;
  size_t issued_ = 0;
  size_t confirmed_ = 0;
  Bus bus_;
  Mirror mirror_;
};

class ClusterFailures : public ClusterTest {
 protected:
  ClusterFailures() { takeover_ = "2"; }

  void TearDown() override {
    clickers_.clear();
    authority_.reset();
    ClusterTest::TearDown();
  }

  // Each broker starts with a client of each counter.
  void StartCounting() {
    app_ = Bus::ViaBroker(EndpointsFrom(0), {.timeout = std::chrono::seconds(1)}).value();
    authority_ = app_->Publish<Counter>(kCounterTopic, {.durable = true,
                                                        .authority = true,
                                                        .grace = std::chrono::minutes(5),
                                                        .auto_commit = true})
                     .value();
    ASSERT_TRUE(authority_->AddMutator<Counter>(kAddMutator, AddToCounter).ok());
    for (size_t first = 0; first < kBrokers; ++first) {
      for (const char* topic : {kMapTopic, kCounterTopic})
        clickers_.emplace_back(EndpointsFrom(first), topic, sums_[topic]);
    }
  }

  template <class Condition>
  bool Await(Condition condition) {
    const auto step = [this] {
      for (Clicker& clicker : clickers_) clicker.Step(issuing_);
      if (also_step_) also_step_();
      if (app_) app_->Poll(std::chrono::milliseconds(2));
      if (authority_) {
        EXPECT_TRUE(authority_->status().ok()) << authority_->status();
      }
    };
    return RunUntil([&] { return HasFailure() || condition(); }, step) && !HasFailure();
  }

  // Every client has writes confirmed that it issued after this call.
  testing::AssertionResult AllGoOn() {
    for (Clicker& clicker : clickers_) clicker.Step(issuing_);
    std::vector<size_t> goals;
    goals.reserve(clickers_.size());
    for (const Clicker& clicker : clickers_) goals.push_back(clicker.issued() + Clicker::kInFlight);
    for (size_t i = 0; i < goals.size(); ++i) {
      if (!Await([&] { return clickers_[i].confirmed() >= goals[i]; }))
        return testing::AssertionFailure()
               << "client " << i << " is stuck, and " << ToString(clickers_[i].mirror().state());
    }
    return testing::AssertionSuccess();
  }

  // Each increment was told a sum that no other was, and every mirror and the database agree.
  void ExpectEachCountedOnce() {
    issuing_ = false;
    std::map<std::string, size_t> totals;
    const auto topic_of = [](size_t client) { return client % 2 == 0 ? kMapTopic : kCounterTopic; };
    for (size_t i = 0; i < clickers_.size(); ++i) totals[topic_of(i)] += clickers_[i].issued();
    for (size_t i = 0; i < clickers_.size(); ++i) {
      ASSERT_TRUE(Await([&] { return clickers_[i].Shows(totals[topic_of(i)]); })) << i;
      EXPECT_EQ(clickers_[i].mirror().stats().divergences, 0U);
    }
    for (auto& [topic, sums] : sums_) {
      std::vector<int64_t> every_sum(totals[topic]);
      std::iota(every_sum.begin(), every_sum.end(), 1);
      std::ranges::sort(sums);
      EXPECT_EQ(sums, every_sum) << topic;
    }

    for (Seat& seat : seats_) seat.process->Kill();
    StartMember(0, {"--cluster-allow-async"});  // A promoted database has no standby.
    EXPECT_EQ(Output(Args{"map", "get", kMapTopic, "map", "n"} + Via(0)),
              std::to_string(totals[kMapTopic]).append("\n"));
    Bus bus = Bus::ViaBroker(seats_[0].endpoint).value();
    Mirror stored = bus.Subscribe<Counter>(kCounterTopic).value();
    ASSERT_TRUE(RunUntil([&] { return stored.Collection<Counter>().Find("n").has_value(); },
                         [&] { bus.Poll(std::chrono::milliseconds(10)); }));
    EXPECT_EQ(stored.Collection<Counter>().Find("n")->value(), totals[kCounterTopic]);
  }

  // Waits for it, since a topic is without one for a moment as it moves.
  size_t SettledHomeOf(const std::string& topic) {
    size_t home = kBrokers;
    EXPECT_TRUE(Await([&] {
      home = HomeOf(topic);
      return home != kBrokers;
    }));
    return home % kBrokers;
  }

  std::map<std::string, std::vector<int64_t>> sums_;
  std::deque<Clicker> clickers_;
  std::optional<Bus> app_;
  std::optional<Publisher> authority_;
  std::function<void()> also_step_;
  bool issuing_ = true;
};

TEST_F(ClusterFailures, NoIncrementIsLostOrRepeatedWhileHomesAndDatabasesFail) {
  standby_.emplace(*primary_);
  for (Seat& seat : seats_) seat.url = PostgresServer::UrlOf({primary_->port(), standby_->port()});
  StartMembers();
  StartCounting();
  ASSERT_TRUE(AllGoOn());

  for (const char* topic : {kMapTopic, kCounterTopic}) {
    SCOPED_TRACE(topic);
    const size_t killed = SettledHomeOf(topic);
    seats_.at(killed).process->Kill();
    ASSERT_TRUE(AllGoOn()) << "after a kill";
    StartMember(killed);

    const size_t paused = SettledHomeOf(topic);
    seats_.at(paused).process->Pause();
    ASSERT_TRUE(AllGoOn()) << "during a pause";
    EXPECT_NE(HomeOf(topic), paused);
    seats_.at(paused).process->Resume();
    ASSERT_TRUE(Await([&] { return Healthy(paused); }));
    ASSERT_TRUE(AllGoOn()) << "after a pause";
  }

  primary_->Crash();
  primary_->Start();
  ASSERT_TRUE(AllGoOn()) << "after the database restarted";

  primary_->Crash();
  standby_->Promote();
  database_ = &*standby_;
  ASSERT_TRUE(AllGoOn()) << "after the promotion";
  ExpectEachCountedOnce();
}

TEST_F(ClusterFailures, NoClientFailsWhileTheBrokersAreUpgradedOneByOne) {
  // This thread polls no client while it starts a broker, however long that takes.
  const Args flags = {"--client-timeout", "600"};
  StartMembers(flags);
  StartCounting();
  constexpr char kTicks[] = "ticks";  // It is not stored, so only its publisher has its state.
  Publisher ticker = app_->Publish<Counter>(kTicks, {.if_taken = IfTaken::kStandby}).value();
  ASSERT_TRUE(Await([&] { return ticker.state() == PublisherState::kLive; }));
  ASSERT_TRUE(AllGoOn());

  std::deque<Bus> buses;
  std::deque<Publisher> standbys;
  std::deque<Mirror> mirrors;
  for (size_t first = 0; first < kBrokers; ++first) {
    Bus& bus = buses.emplace_back(Bus::ViaBroker(EndpointsFrom(first)).value());
    mirrors.push_back(bus.Subscribe<Counter>(kTicks).value());
    for (const char* topic : {kTicks, kCounterTopic}) {
      const PublishOptions options{.if_taken = IfTaken::kStandby, .take_over = true};
      standbys.push_back(bus.Publish<Counter>(topic, options).value());
      standbys.back().OnLoaded([topic] { ADD_FAILURE() << "a standby got " << topic; });
    }
  }
  int64_t ticks = 0;
  also_step_ = [&] {
    EXPECT_TRUE(ticker.Collection<Counter>().Put({.name = "n", .value = ++ticks}).ok());
    EXPECT_EQ(ticker.Commit(), absl::OkStatus());
    for (Bus& bus : buses) bus.Poll();
  };
  const auto all_are_served = [&] {
    const int64_t goal = ticks + 1;
    const auto shows = [goal](Mirror& mirror) {
      const auto counter = mirror.Collection<Counter>().Find("n");
      return counter && counter->value() >= goal;
    };
    const auto stands_by = [](const Publisher& standby) {
      EXPECT_EQ(standby.status(), absl::OkStatus());
      return standby.state() == PublisherState::kStandby;
    };
    return AllGoOn() && Await([&] {
             return std::ranges::all_of(mirrors, shows) && std::ranges::all_of(standbys, stands_by);
           });
  };
  ASSERT_TRUE(all_are_served());

  // The second round stops the homes that the first one chose.
  for (size_t turn = 0; turn < 2 * kBrokers; ++turn) {
    SCOPED_TRACE(turn);
    const size_t member = turn % kBrokers;
    seats_.at(member).process->Signal(SIGTERM);
    ASSERT_TRUE(AllGoOn());
    ASSERT_EQ(seats_.at(member).process->Wait(), 0);
    ASSERT_TRUE(all_are_served());
    StartMember(member, flags);
    ASSERT_TRUE(all_are_served());
  }
  also_step_ = nullptr;
  ASSERT_TRUE(Await([&] { return ticker.unacked_commits() == 0; }));
  ExpectEachCountedOnce();
}

TEST_F(ClusterFailures, ClientsLeaveAHomeThatIsCutOffFromTheDatabase) {
  std::deque<TcpProxy> ways;
  for (Seat& seat : seats_) {
    ways.emplace_back(TcpEndpoint(primary_->port()));
    seat.url = PostgresServer::UrlOf({PortOf(ways.back().endpoint())});
  }
  StartMembers();
  StartCounting();
  ASSERT_TRUE(AllGoOn());
  const size_t cut = SettledHomeOf(kCounterTopic);
  ways[cut].Stall();
  ASSERT_TRUE(Await([&] { return !Healthy(cut); }));
  ASSERT_TRUE(AllGoOn());
  EXPECT_NE(HomeOf(kCounterTopic), cut);
  ways[cut].Resume();
  ASSERT_TRUE(Await([&] { return Healthy(cut); }));
  ASSERT_TRUE(AllGoOn());
  ExpectEachCountedOnce();
}

TEST_F(ClusterFailures, APausedHomeThatWakesAcksNothingEvenOfATopicThatIsNotStored) {
  TcpProxy way(TcpEndpoint(primary_->port()));
  seats_[0].url = PostgresServer::UrlOf({PortOf(way.endpoint())});
  StartMember(0, {"--client-timeout", "600"});
  // It never gives up on the home, so its commits are there to be read when that wakes.
  Bus bus = Bus::ViaBroker(seats_[0].endpoint, {.timeout = kPatience, .linger = {}}).value();
  std::vector<Publisher> publishers;
  for (const bool durable : {false, true}) {
    publishers.push_back(
        bus.Publish<Counter>(durable ? "stored" : "t", {.durable = durable}).value());
    ASSERT_TRUE(publishers.back().WaitLive(kPatience).ok());
    ASSERT_TRUE(publishers.back().Commit().ok());
    ASSERT_TRUE(publishers.back().WaitAcked(kPatience).ok());
  }
  StartMember(1);

  seats_[0].process->Pause();
  way.Stall();  // So that it has only its own clock to go by.
  for (Publisher& publisher : publishers) {
    ASSERT_TRUE(publisher.Collection<Counter>().Put({.name = "late"}).ok());
    ASSERT_TRUE(publisher.Commit().ok());
  }
  Output(Pub(Via(1)), R"({"put":{"name":"ada"}})");
  ASSERT_EQ(HomeOf("t"), 1U);
  seats_[0].process->Resume();
  ASSERT_TRUE(RunUntil([&] { return publishers[0].state() != PublisherState::kLive; },
                       [&] { bus.Poll(std::chrono::milliseconds(10)); }));
  for (const Publisher& publisher : publishers) EXPECT_EQ(publisher.unacked_commits(), 1U);
  EXPECT_FALSE(Healthy(0));
}

TEST_F(ClusterFailures, WhileTheDatabaseIsAwayMirrorsKeepTheirDataAndWritesWait) {
  takeover_ = "4";
  StartMembers();
  Output(Pub(Via(0)), R"({"put":{"name":"ada"}})");
  const size_t home = HomeOf("t");
  app_ = Bus::ViaBroker(seats_[0].endpoint).value();
  Mirror mirror = app_->Subscribe<>(kMapTopic, {.maps = true}).value();
  std::vector<Fate> fates;
  const auto note = [&fates](const Outcome& outcome) { fates.push_back(outcome.fate); };
  ASSERT_TRUE(mirror.Map("map")->Put("kept", 1, note).ok());
  ASSERT_TRUE(Await([&] { return fates.size() == 1; }));

  primary_->Stop();
  ASSERT_TRUE(mirror.Map("map")->Increment("n", 1, note).ok());
  ASSERT_TRUE(Await([&] { return mirror.state() == MirrorState::kStale; }));
  for (size_t i = 0; i < kBrokers; ++i) {
    EXPECT_TRUE(Await([&] {
      return Has(Healthz(i), {" 503 ", "the database is away", "Connection refused"});
    }));
    EXPECT_TRUE(Says(*seats_.at(i).process, "the database is away"));
  }
  EXPECT_EQ(mirror.Map("map")->Get("kept"), MapValue(1));
  EXPECT_EQ(fates.size(), 1U);

  primary_->Start();
  ASSERT_TRUE(Await([&] { return fates.size() == 2; }));
  EXPECT_EQ(fates[1], Fate::kConfirmed);
  EXPECT_EQ(Output(Args{"map", "get", kMapTopic, "map", "n"} + Via(1)), "1\n");
  // No home changed, so even a state that only its home had is still there.
  EXPECT_EQ(Dump("name", Via(2)).size(), 1U);
  EXPECT_EQ(HomeOf("t"), home);
}

}  // namespace
}  // namespace mirrorbus::test
