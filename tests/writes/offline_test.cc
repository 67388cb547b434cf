// Writes through outages: remembered clients, deadlines, cancellation, holding and closing.
#include <gmock/gmock.h>

#include "tests/support/tcp_proxy.h"
#include "tests/writes/fixture.h"

namespace mirrorbus::test {
namespace {

using std::chrono::milliseconds;
using ::testing::HasSubstr;

class Offline : public Writes {
 protected:
  void Pay(Mirror& mirror, int64_t amount, const WriteOptions& options = {}) {
    ASSERT_OK(mirror.Mutate<Order>("deposit", {.name = "a", .amount = amount}, Keep(), options));
  }
  // A bus that soon notices a silent link.
  Bus& Through(const TcpProxy& proxy) {
    return buses_.emplace_back(
        Bus::ViaBroker(proxy.endpoint(), {.timeout = milliseconds(300), .linger = {}}).value());
  }
  void RestartBroker(BrokerOptions options) {
    broker_.reset();
    options.listen = {endpoint_};
    broker_ = Broker::Start(options).value();
  }
  static bool AllSent(const Mirror& mirror) {
    return std::ranges::all_of(mirror.pending_writes(), &PendingWrite::sent);
  }
  // The writer pays 1 into a silent link, and 10 once it knows of that. It then leaves the lobby.
  void WriteWhileAway(Mirror& writer, TcpProxy& proxy) {
    AWAIT(Joined(writer));
    proxy.Stall();
    Pay(writer, 1);
    AWAIT(AllSent(writer) && writer.state() == MirrorState::kStale);
    Pay(writer, 10);
    proxy.Cut();
    AWAIT(std::ranges::count(authority_->lobby(), writer.client_id(), &LobbyEntry::client) == 0);
  }
};

TEST_F(Offline, EditsMadeIntoASilentLinkOutliveTheLobbyAndARestartOfEverything) {
  const BrokerOptions options{.data = folder_.Path("data"), .client_timeout = milliseconds(600)};
  RestartBroker(options);
  StartAuthority({.durable = true, .grace = milliseconds(50)});
  TcpProxy proxy(endpoint_);
  Mirror laptop = Join(Through(proxy));
  Mirror colleague = Join(first_bus_);
  AWAIT(Joined(colleague));
  WriteWhileAway(laptop, proxy);
  Pay(colleague, 100);
  AWAIT(outcomes_.size() == 1);
  authority_.reset();
  RestartBroker(options);
  StartAuthority({.durable = true});
  proxy.ResumeNewConnections();
  AWAIT(outcomes_.size() == 3);
  EXPECT_EQ(Fates(), std::vector(3, Fate::kConfirmed));
  EXPECT_EQ(outcomes_[1].result, MapValue(101));
  EXPECT_EQ(outcomes_[2].result, MapValue(111));
}

TEST_F(Offline, LaterWritesWaitBehindALostRecordUntilTheApplicationSaysSo) {
  RestartBroker({.client_timeout = milliseconds(600)});
  for (const bool resume : {true, false}) {
    outcomes_.clear();
    // In turn, the record is too old and is one too many.
    StartAuthority({.if_taken = IfTaken::kReplace,
                    .grace = {},
                    .remember = resume ? Duration::zero() : kDefaultRemember,
                    .max_remembered = resume ? kDefaultMaxRemembered : 0});
    TcpProxy proxy(endpoint_);
    Mirror laptop = Join(Through(proxy));
    int holds = 0;
    laptop.OnHeld([&holds] { ++holds; });
    WriteWhileAway(laptop, proxy);
    EXPECT_EQ(authority_->clients_forgotten(), resume ? 0U : 1U);
    proxy.ResumeNewConnections();
    AWAIT(holds == 1 && Joined(laptop));
    EXPECT_EQ(Fates(), std::vector{Fate::kUnknown});
    EXPECT_THAT(std::string(laptop.WaitSettled(kPatience).message()), HasSubstr("are held"));
    ASSERT_EQ(laptop.pending_writes().size(), 1U);
    EXPECT_FALSE(laptop.pending_writes()[0].sent);
    EXPECT_EQ(laptop.ArgumentsOf<Order>(laptop.pending_writes()[0])->amount, 10);

    ASSERT_OK(resume ? laptop.ResumeWrites() : laptop.DiscardHeldWrites());
    Pay(laptop, 100);
    AWAIT(outcomes_.size() == 3);
    EXPECT_EQ(outcomes_[1].fate, resume ? Fate::kConfirmed : Fate::kRejected);
    EXPECT_EQ(BalancesOf(*authority_), (Balances{{"a", resume ? 110 : 100}}));
  }
}

TEST_F(Offline, AWriteMadeAfterTheLossIsHeldTooAndCancellingItReleasesNothing) {
  StartAuthority();
  Mirror writer = Join(first_bus_);
  int holds = 0;
  writer.OnHeld([&holds] { ++holds; });
  AWAIT(Joined(writer));
  paused_ = &server_bus_;
  Pay(writer, 1);
  authority_.reset();
  AWAIT(!writer.has_publisher());
  paused_ = nullptr;
  StartAuthority();
  AWAIT(holds == 1 && Joined(writer));
  Pay(writer, 10);
  EXPECT_EQ(writer.Cancel(writer.last_write()).value(), Cancellation::kCancelled);
  EXPECT_TRUE(writer.writes_held());
  ASSERT_OK(writer.DiscardHeldWrites());
  Pay(writer, 100);
  AWAIT(outcomes_.size() == 3);
  EXPECT_EQ(Fates(), (std::vector{Fate::kUnknown, Fate::kRejected, Fate::kConfirmed}));
}

TEST_F(Offline, LostInputsHoldLaterOnesUnlessTheApplicationListensForThem) {
  StartAuthority();
  Mirror deaf = Join(first_bus_);
  Mirror listening = Join(second_bus_);
  deaf.OnHeld([] {});
  listening.OnInputsUnknown([](uint64_t, uint64_t) {});
  AWAIT(Joined(deaf) && Joined(listening));
  paused_ = &server_bus_;
  for (Mirror* mirror : {&deaf, &listening}) ASSERT_OK(mirror->Send<Order>({}).status());
  authority_.reset();
  AWAIT(!deaf.has_publisher() && !listening.has_publisher());
  for (Mirror* mirror : {&deaf, &listening}) ASSERT_OK(mirror->Send<Order>({}).status());
  paused_ = nullptr;
  StartAuthority();
  AWAIT(deaf.writes_held() && listening.inputs_included() == 2);
  EXPECT_EQ(deaf.inputs_included(), 1U);
}

TEST_F(Offline, ACommandToADeadRobotNeverRunsInItsNextProcessAfterItsDeadline) {
  const PublishOptions options{.if_taken = IfTaken::kReplace, .take_over = true, .maps = true};
  StartAuthority(options);
  Mirror caller = Join(first_bus_, {.maps = true});
  const SharedMap map = caller.Map("m").value();
  Pay(caller, 1, {.timeout = kPatience});
  AWAIT(outcomes_.size() == 1);

  paused_ = &server_bus_;  // The broker and the caller have yet to notice.
  const WriteOptions soon{.timeout = milliseconds(500)};
  Pay(caller, 10, soon);
  ASSERT_OK(caller.Send<Order>({}, Keep(), soon).status());
  ASSERT_OK(map.Put("k", 1, Keep(), soon));
  Pay(caller, 100);
  const absl::Status waited = caller.WaitSettled(milliseconds(10));
  EXPECT_TRUE(absl::IsDeadlineExceeded(waited));
  EXPECT_THAT(std::string(waited.message()), HasSubstr("may still happen"));
  AWAIT(AllSent(caller) && !map.Contains("k"));
  EXPECT_EQ(BalancesOf(caller), (Balances{{"a", 101}}));

  PublishOptions next = options;
  next.authority = next.auto_commit = true;
  Publisher robot = second_bus_.Publish<Account, ledger::Rank>(kLedger, next).value();
  AddMutators(robot);
  robot.OnInput<Order>([](ClientId, const OrderView&) { ADD_FAILURE() << "a late input ran"; });
  AWAIT(outcomes_.size() == 5);
  for (const size_t late : {1, 2, 3}) {
    EXPECT_EQ(outcomes_[late].fate, Fate::kRejected);
    EXPECT_TRUE(absl::IsDeadlineExceeded(outcomes_[late].reason)) << outcomes_[late].reason;
  }
  EXPECT_EQ(BalancesOf(robot), (Balances{{"a", 101}}));
  EXPECT_EQ(robot.Map("m")->size(), 0U);
}

TEST_F(Offline, TheAuthorityKeepsADeadlineThoughTheCallerIsSilent) {
  StartAuthority();
  Mirror caller = Join(first_bus_);
  Pay(caller, 1, {.timeout = kPatience});
  AWAIT(outcomes_.size() == 1);
  const auto deadline = std::chrono::steady_clock::now() + milliseconds(100);
  Pay(caller, 10, {.timeout = milliseconds(90)});
  ASSERT_TRUE(AllSent(caller));
  std::this_thread::sleep_until(deadline + milliseconds(50));
  paused_ = &first_bus_;  // So it cannot withdraw the write.
  const uint64_t commit = authority_->last_commit().number;
  AWAIT(authority_->last_commit().number > commit);
  paused_ = nullptr;
  AWAIT(outcomes_.size() == 2);
  EXPECT_TRUE(absl::IsDeadlineExceeded(outcomes_[1].reason));
  EXPECT_EQ(BalancesOf(*authority_), (Balances{{"a", 1}}));
}

TEST_F(Offline, ACancellationIsTruthful) {
  Mirror mirror = Join(first_bus_);
  Listen(mirror, heard_);
  Pay(mirror, 1);
  EXPECT_EQ(mirror.Cancel(mirror.last_write()).value(), Cancellation::kCancelled);
  EXPECT_EQ(BalancesOf(mirror), Balances());
  EXPECT_EQ(mirror.Cancel(mirror.last_write()).value(), Cancellation::kTooLate);

  StartAuthority();
  std::optional<Deferred> slow;
  ASSERT_OK(authority_->AddMutator<Order>("slow", [&slow](Transaction& tx, const OrderView&) {
    slow = tx.Defer();
    return absl::OkStatus();
  }));
  AWAIT(Joined(mirror));
  EXPECT_EQ(heard_, Lines());
  ASSERT_OK(mirror.Mutate<Order>("slow", {}, Keep()));
  // Of several entries, and so held back behind the first.
  ASSERT_OK(mirror.Mutate<Order>("deposit", {"a", 10, std::string(40'000, 'x')}, Keep()));
  AWAIT(slow && AllSent(mirror));
  for (const uint64_t number : {2, 3})
    EXPECT_EQ(mirror.Cancel(number).value(), Cancellation::kRequested);
  // A write with a deadline is sent once the authority has given its clock. The request for that
  // follows the cancellations in their channel, so they have arrived by then.
  ASSERT_OK(mirror.Mutate<Order>("close", {.name = "z"}, {}, {.timeout = std::chrono::hours(1)}));
  AWAIT(AllSent(mirror));
  slow->Resume([](Transaction&) { return absl::OkStatus(); });
  AWAIT(outcomes_.size() == 3);
  EXPECT_EQ(Fates(), (std::vector{Fate::kRejected, Fate::kConfirmed, Fate::kRejected}));
  EXPECT_TRUE(absl::IsCancelled(outcomes_[2].reason));
  EXPECT_EQ(BalancesOf(*authority_), Balances());
}

TEST_F(Offline, LatestOnlyWritesNeverFillTheQueue) {
  Mirror room = first_bus_.Subscribe<>("room", {.maps = true}).value();
  const SharedMap map = room.Map("m").value();
  AWAIT(Joined(room));
  broker_.reset();
  for (int64_t step = 1; step <= 10'000; ++step)
    ASSERT_OK(map.Put("x", step, Keep(), {.latest = "x"}));
  EXPECT_LE(room.pending_writes().size(), 9U);
  EXPECT_EQ(map.Get("x"), MapValue(10'000));
  StartBroker();  // With no record. Lost latest-only writes hold nothing.
  AWAIT(outcomes_.size() == 10'000);
  EXPECT_EQ(outcomes_.back().fate, Fate::kConfirmed);
  EXPECT_GE(std::ranges::count_if(outcomes_, &Outcome::replaced), 9'991);
  EXPECT_EQ(map.Get("x"), MapValue(10'000));
}

TEST_F(Offline, CloseWaitsWhileBytesGetThroughAndSendsEachOnce) {
  TcpProxy proxy(endpoint_);
  Bus& bus = NewBus(proxy.endpoint());
  Mirror room = bus.Subscribe<>("room", {.maps = true}).value();
  AWAIT(Joined(room));
  constexpr size_t kBytes = 160'000;
  proxy.Throttle(40'000);
  const uint64_t before = proxy.bytes_to_server();
  ASSERT_OK(room.Map("m")->Put("k", std::string(kBytes, 'x'), Keep()));
  const CloseReport report = room.Close(std::chrono::seconds(2));
  EXPECT_OK(report.status);
  EXPECT_EQ(Fates(), std::vector{Fate::kConfirmed});
  EXPECT_LT(proxy.bytes_to_server() - before, kBytes * 6 / 5);
  EXPECT_EQ(room.state(), MirrorState::kFailed);
  EXPECT_TRUE(absl::IsCancelled(room.Map("m")->Put("k", 1)));
}

TEST_F(Offline, CloseNamesWhatMayHaveRunAndWhatNeverWill) {
  StartAuthority();
  Mirror mirror = Join(first_bus_);
  AWAIT(Joined(mirror));
  paused_ = &server_bus_;
  Pay(mirror, 1);
  broker_.reset();
  AWAIT(mirror.state() == MirrorState::kStale);
  Pay(mirror, 10);
  const CloseReport report = mirror.Close(milliseconds(20));
  EXPECT_THAT(std::string(report.status.message()), HasSubstr("2 write(s)"));
  ASSERT_EQ(report.unconfirmed.size(), 2U);
  EXPECT_EQ(report.unconfirmed[0].outcome.fate, Fate::kUnknown);
  EXPECT_EQ(report.unconfirmed[1].outcome.fate, Fate::kRejected);
  EXPECT_EQ(Fates(), (std::vector{Fate::kUnknown, Fate::kRejected}));
  EXPECT_EQ(BalancesOf(mirror), Balances());

  ASSERT_OK(authority_->Commit());
  EXPECT_THAT(std::string(authority_->Close().message()), HasSubstr("unconfirmed commits"));
  EXPECT_TRUE(absl::IsCancelled(authority_->Commit()));
}

TEST_F(Offline, OnlyClientsThatMayReturnAreRemembered) {
  StartAuthority({.grace = {}, .max_remembered = 0});
  std::optional<Mirror> mirror = Join(first_bus_);
  AWAIT(Joined(*mirror));
  mirror.reset();
  AWAIT(authority_->lobby().empty());
  EXPECT_EQ(authority_->clients_forgotten(), 0U);
}

}  // namespace
}  // namespace mirrorbus::test
