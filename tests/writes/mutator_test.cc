#include <random>
#include <stdexcept>

#include "tests/support/tcp_proxy.h"
#include "tests/writes/fixture.h"

namespace mirrorbus::test {
namespace {

using enum Fate;

class Mutators : public Writes {
 protected:
  void SetUp() override {
    StartAuthority();
    AWAIT(Joined(first_) && Joined(second_));
    Listen(first_, heard_);
  }
  void Pay(Mirror& mirror, const std::string& name, int64_t amount, const char* how = "deposit") {
    ASSERT_OK(mirror.Mutate<Order>(how, {.name = name, .amount = amount}, Keep()));
  }
  void Settle() {
    AWAIT(first_.pending_mutations() + second_.pending_mutations() == 0 &&
          BalancesOf(first_) == BalancesOf(*authority_) &&
          BalancesOf(second_) == BalancesOf(*authority_));
  }
  // The authority holds "slow" mutations in `waiting_`; the first client predicts them as deposits.
  void AddSlowDeposit() {
    ASSERT_OK(first_.AddMutator<Order>("slow", Deposit));
    ASSERT_OK(
        authority_->AddMutator<Order>("slow", [this](Transaction& tx, const OrderView& order) {
          waiting_.push_back(tx.Defer());
          return Deposit(tx, order);
        }));
  }
  void Release(const std::string& name, int64_t balance) {
    waiting_.back().Resume([=](Transaction& tx) {
      tx.Put<Account>({.name = name, .balance = balance});
      return absl::OkStatus();
    });
  }

  Mirror first_ = Join(first_bus_);
  Mirror second_ = Join(second_bus_);
  std::vector<Deferred> waiting_;
};

TEST_F(Mutators, APredictionShowsAtOnceAndItsConfirmationIsNoChange) {
  const uint64_t digest = first_.last_commit().digest;
  Pay(first_, "a", 5);
  auto& accounts = first_.Collection<Account>();
  EXPECT_EQ(BalancesOf(first_), (Balances{{"a", 5}}));
  EXPECT_EQ(accounts.Find(accounts.Find("a")->Id())->name(), "a");
  EXPECT_EQ(first_.last_commit().digest, digest);
  const auto labels = accounts.Attach<std::string>();
  labels.For(*accounts.Find("a"), "kept");
  first_bus_.Poll();
  EXPECT_EQ(heard_, Lines{"+a 5"});
  EXPECT_TRUE(outcomes_.empty());

  Settle();
  EXPECT_EQ(heard_, Lines{"+a 5"});
  ASSERT_EQ(Fates(), std::vector{kConfirmed});
  EXPECT_EQ(outcomes_[0].result, MapValue(5));
  EXPECT_EQ(accounts.Find("a")->Id(), authority_->Collection<Account>().Find("a")->Id());
  EXPECT_EQ(labels.For(*accounts.Find("a"), "lost"), "kept");
  EXPECT_EQ(first_.stats().divergences, 0U);
}

TEST_F(Mutators, PendingMutationsRunAgainOnNewStateAndOnlyTheNetChangeIsHeard) {
  AddSlowDeposit();
  Pay(first_, "a", 1, "slow");
  Pay(first_, "b", 2);
  const EntityId provisional = first_.Collection<Account>().Find("b")->Id();
  AWAIT(waiting_.size() == 1);
  Pay(second_, "a", 100);
  AWAIT(BalancesOf(first_)["a"] == 101);
  EXPECT_EQ(heard_, (Lines{"+a 1", "+b 2", "a 1>101"}));
  EXPECT_EQ(first_.Collection<Account>().Find("b")->Id(), provisional);
  EXPECT_EQ(BalancesOf(*authority_), (Balances{{"a", 100}}));  // Only the first client waits.

  Release("a", 101);
  Settle();
  EXPECT_EQ(heard_.size(), 3U);
  EXPECT_EQ(BalancesOf(second_), (Balances{{"a", 101}, {"b", 2}}));
  EXPECT_EQ(waiting_.size(), 1U);
}

TEST_F(Mutators, ADeferredMutationThatIsDroppedIsRejected) {
  AddSlowDeposit();
  Pay(first_, "a", 1, "slow");
  Pay(first_, "b", 2);
  AWAIT(waiting_.size() == 1);
  waiting_.clear();
  Settle();
  EXPECT_EQ(Fates(), (std::vector{kRejected, kConfirmed}));
  EXPECT_EQ(BalancesOf(first_), (Balances{{"b", 2}}));
}

TEST_F(Mutators, ADeferredMutationFinishesThoughItsClientHasLeft) {
  AddSlowDeposit();
  Pay(first_, "a", 1, "slow");
  AWAIT(waiting_.size() == 1);
  first_ = first_bus_.Subscribe<Account>(kLedger).value();
  AWAIT(std::ranges::count(authority_->lobby(), false, &LobbyEntry::connected) == 1);
  Release("a", 7);
  AWAIT(BalancesOf(second_)["a"] == 7 && authority_->lobby().size() == 1);
}

TEST_F(Mutators, StuckQueue) {
  ASSERT_OK(first_.AddMutator<Order>("throw", Deposit));
  ASSERT_OK(first_.AddMutator<Order>("missing", Deposit));
  ASSERT_OK(authority_->AddMutator<Order>(
      "throw", [](Transaction& tx, const OrderView& order) -> absl::Status {
        EXPECT_OK(Deposit(tx, order));
        throw std::runtime_error("out of cheese");
      }));
  Pay(first_, "a", 1);
  Pay(first_, "a", 10, "throw");
  Pay(first_, "b", 20, "missing");
  ASSERT_OK(first_.Mutate<ledger::Garbled>("deposit", {.name = 1}, Keep()));
  Pay(first_, "a", 2);
  EXPECT_EQ(BalancesOf(first_), (Balances{{"a", 13}, {"b", 20}}));
  Settle();
  EXPECT_EQ(BalancesOf(first_), (Balances{{"a", 3}}));
  ASSERT_EQ(Fates(), (std::vector{kConfirmed, kRejected, kRejected, kRejected, kConfirmed}));
  EXPECT_EQ(outcomes_[1].reason, absl::InternalError("the mutator threw: out of cheese"));
  EXPECT_EQ(outcomes_[2].reason,
            absl::UnimplementedError("the authority has no mutator \"missing\""));
  EXPECT_TRUE(absl::IsInvalidArgument(outcomes_[3].reason));
}

TEST_F(Mutators, AFailureAnywhereUndoesEveryCollectionAndSparesTheAuthoritysOwnEdits) {
  const std::vector<std::function<absl::Status(Transaction&)>> endings = {
      [](Transaction&) { return absl::AbortedError("no"); },
      [](Transaction& tx) { return tx.Edit<Account>("nobody").set_balance(1), absl::OkStatus(); },
      [](Transaction& tx) {
        return tx.Put<Account>({.name = "x"}, kMaxCell + 1), absl::OkStatus();
      },
      [](Transaction& tx) {
        return tx.SetResult(std::string(kMaxResultBytes + 1, 'x')), absl::OkStatus();
      },
      [this](Transaction&) { return authority_->Commit(); },
      [this](Transaction&) { return authority_->Abandon(), absl::OkStatus(); }};
  ASSERT_OK(authority_->AddMutator<Order>("fail", [&](Transaction& tx, const OrderView& order) {
    tx.Put<ledger::Rank>({.place = 1});
    EXPECT_TRUE(tx.Remove<Account>("own"));
    return endings.at(order.amount())(tx);
  }));
  ASSERT_OK(authority_->Collection<Account>().Put({.name = "own", .balance = 1}).status());
  for (size_t i = 0; i < endings.size(); ++i) Pay(first_, "", i, "fail");
  Settle();
  EXPECT_EQ(Fates(), std::vector(endings.size(), kRejected));
  EXPECT_EQ(BalancesOf(second_), (Balances{{"own", 1}}));
  EXPECT_TRUE(authority_->Collection<ledger::Rank>().empty());
}

TEST_F(Mutators, TheEditorOfAMissingOrRemovedKeyIsFalse) {
  ASSERT_OK(authority_->AddMutator<Order>("probe", [](Transaction& tx, const OrderView& order) {
    EXPECT_FALSE(tx.Edit<Account>("a"));
    EXPECT_OK(Deposit(tx, order));
    EXPECT_TRUE(tx.Edit<Account>("a"));
    EXPECT_TRUE(tx.Remove<Account>("a"));
    EXPECT_FALSE(tx.Edit<Account>("a"));
    return absl::OkStatus();
  }));
  Pay(first_, "a", 1, "probe");
  Settle();
  EXPECT_EQ(Fates(), std::vector{kConfirmed});
}

TEST_F(Mutators, AMutatorSeesItsCallerAndWhereItRuns) {
  const Mutator<Order> sign = [](Transaction& tx, const OrderView&) {
    tx.Put<Account>({.name = tx.is_authority() ? "decided" : "predicted",
                     .balance = static_cast<int64_t>(tx.client())});
    return absl::OkStatus();
  };
  ASSERT_OK(first_.AddMutator<Order>("sign", sign));
  ASSERT_OK(authority_->AddMutator<Order>("sign", sign));
  EXPECT_TRUE(absl::IsAlreadyExists(first_.AddMutator<Order>("sign", sign)));
  EXPECT_TRUE(absl::IsInvalidArgument(first_.Mutate<Order>("mb.more", {})));
  const auto client = static_cast<int64_t>(*first_.client_id());
  Pay(first_, "", 0, "sign");
  EXPECT_EQ(BalancesOf(first_), (Balances{{"predicted", client}}));
  Settle();
  EXPECT_EQ(BalancesOf(first_), (Balances{{"decided", client}}));
}

TEST_F(Mutators, AScanMergesStatePredictionsAndOwnWritesInOrderOfKey) {
  using ledger::Rank;
  std::vector<std::vector<int>> scans;
  const Mutator<Order> rank = [&](Transaction& tx, const OrderView& order) {
    tx.Remove<Rank>(-order.amount());
    tx.Put<Rank>({.place = static_cast<int>(order.amount())});
    scans.clear();
    for (const KeyRange<int>& range :
         {KeyRange<int>{}, {.from = -1, .before = 300}, {.limit = 2}}) {
      scans.emplace_back();
      for (const auto& row : tx.Scan<Rank>(range)) scans.back().push_back(row.place());
    }
    return absl::OkStatus();
  };
  ASSERT_OK(first_.AddMutator<Order>("rank", rank));
  ASSERT_OK(authority_->AddMutator<Order>("rank", rank));
  Pay(first_, "", 2, "rank");  // Both build their index now, and must keep it up.
  Settle();
  for (const int place : {300, -1, 70000, 5})
    ASSERT_OK(authority_->Collection<Rank>().Put({.place = place}).status());
  ASSERT_OK(authority_->Commit());
  AWAIT(first_.Collection<Rank>().size() == 5);
  Pay(first_, "", 256, "rank");
  Pay(first_, "", -5, "rank");
  const std::vector<std::vector<int>> expected = {
      {-5, -1, 2, 256, 300, 70000}, {-1, 2, 256}, {-5, -1}};
  EXPECT_EQ(std::exchange(scans, {}), expected);
  paused_ = &first_bus_;
  first_bus_.Poll();
  AWAIT(authority_->Collection<Rank>().Find(-5));
  EXPECT_EQ(scans, expected);
}

TEST_F(Mutators, ARebaseRunsOnlyWhatIsPendingAndTellsOnlyWhatChanged) {
  for (int i = 0; i < 5000; ++i)
    ASSERT_OK(authority_->Collection<Account>().Put({.name = std::to_string(i)}).status());
  ASSERT_OK(authority_->Commit());
  AWAIT(first_.Collection<Account>().size() == 5000);
  int runs = 0;
  ASSERT_OK(first_.AddMutator<Order>("counted", [&](Transaction& tx, const OrderView& order) {
    ++runs;
    EXPECT_EQ(tx.Scan<Account>({.prefix = "499"}).size(), 11U);
    return Deposit(tx, order);
  }));
  Pay(first_, "7", 1, "counted");
  first_bus_.Poll();
  heard_.clear();
  paused_ = &server_bus_;
  authority_->Collection<Account>().Edit("8").set_balance(1);
  ASSERT_OK(authority_->Commit());
  AWAIT(!heard_.empty());
  EXPECT_EQ(heard_, Lines{"8 0>1"});
  EXPECT_EQ(runs, 2);
}

// Listeners alone rebuild what the mirror shows, whatever they themselves write meanwhile.
TEST_F(Mutators, ListenersTrackWhatIsShownThroughRandomWritesAndRestarts) {
  std::mt19937 random(1);
  const auto write = [&](Mirror& mirror) {
    Pay(mirror, std::string(1 + random() % 2 * 20, 'a' + random() % 4), random() % 3,
        random() % 3 == 0 ? "close" : "deposit");
  };
  for (Mirror* mirror : {&first_, &second_})
    mirror->OnHeld([mirror] { EXPECT_OK(mirror->ResumeWrites()); });
  Balances told;
  int echoes = 300;
  first_.Collection<Account>().OnChange([&](const Change<Account>& change) {
    const std::string name(change.entity().name());
    ASSERT_EQ(told.contains(name), change.kind() != ChangeKind::kAdded);
    if (told.contains(name)) {
      ASSERT_EQ(told[name], change.before().balance());
    }
    if (random() % 4 == 0 && echoes-- > 0) write(first_);
    told[name] = change.entity().balance();
    if (change.kind() == ChangeKind::kRemoved) told.erase(name);
  });
  for (int step = 1; step <= 1500; ++step) {
    write(random() % 2 == 0 ? first_ : second_);
    buses_[random() % 3].Poll();
    if (step % 500 == 250) StartAuthority({.take_over = step == 750});
    if (step % 100 != 0) continue;
    Settle();
    first_bus_.Poll();
    if (first_.pending_mutations() == 0) {
      ASSERT_EQ(told, BalancesOf(first_));
    }
  }
  Settle();
  EXPECT_EQ(told, BalancesOf(first_));
  EXPECT_EQ(outcomes_.size(), 1800U - std::max(echoes, 0));
  EXPECT_GT(std::ranges::count(Fates(), kRejected), 0);
}

TEST_F(Mutators, RejectionsSurviveConflationAndAFullRecord) {
  ASSERT_OK(authority_->AddMutator<Order>("odd", [](Transaction&, const OrderView& order) {
    return order.amount() % 2 == 0
               ? absl::OkStatus()
               : absl::AbortedError(std::to_string(order.amount()) + std::string(2000, ' '));
  }));
  first_ = Join(first_bus_, {.max_rate = 20});
  for (int i = 0; i < 400; ++i) Pay(first_, "", i, "odd");
  Settle();
  ASSERT_EQ(outcomes_.size(), 400U);
  for (int i = 0; i < 400; ++i) {
    ASSERT_EQ(outcomes_[i].fate, i % 2 == 0 ? kConfirmed : kRejected);
    if (i % 2 == 0) continue;
    ASSERT_EQ(std::stoi(std::string(outcomes_[i].reason.message())), i);
    ASSERT_EQ(outcomes_[i].reason.message().size(), 1024U);
  }
}

TEST_F(Mutators, LargeArgumentsArriveWholeUpToTheLimit) {
  std::string note(kMaxMutationBytes - 100, ' ');
  for (size_t i = 0; i < note.size(); ++i) note[i] = 'a' + i % 23;
  ASSERT_OK(first_.Mutate<Order>("deposit", {.name = "a", .amount = 1, .note = note}, Keep()));
  Pay(first_, "a", 2);
  Settle();
  EXPECT_EQ(Fates(), (std::vector{kConfirmed, kConfirmed}));
  EXPECT_TRUE(second_.Collection<Account>().Find("a")->note() == note);
  note.resize(kMaxMutationBytes);
  EXPECT_TRUE(absl::IsOutOfRange(first_.Mutate<Order>("deposit", {.name = "b", .note = note})));
  EXPECT_FALSE(first_.Collection<Account>().Find("b"));
}

TEST_F(Mutators, MutationsQueueThroughAnOutageUpToTheLimit) {
  broker_.reset();
  AWAIT(first_.state() == MirrorState::kStale);
  for (size_t i = 0; i < kMaxPendingInputs; ++i) Pay(first_, "a", 1);
  EXPECT_TRUE(
      absl::IsResourceExhausted(first_.Mutate<Order>("deposit", {.name = "a", .amount = 1})));
  EXPECT_EQ(BalancesOf(first_)["a"], kMaxPendingInputs);
  EXPECT_TRUE(absl::IsDeadlineExceeded(first_.WaitSettled({})));
  StartBroker();
  Settle();
  EXPECT_EQ(BalancesOf(second_)["a"], kMaxPendingInputs);
  EXPECT_EQ(Fates(), std::vector(kMaxPendingInputs, kConfirmed));
}

TEST_F(Mutators, TheServerForgotTheClient) {
  for (int i = 0; i < 50; ++i) Pay(first_, "a", 1);
  Settle();
  while (authority_->last_commit().number < 900) ASSERT_OK(authority_->Commit());
  outcomes_.clear();
  Pay(first_, "a", 1);
  Pay(first_, "b", 1);
  first_bus_.Poll();
  StartAuthority();
  Settle();
  EXPECT_EQ(Fates(), (std::vector{kUnknown, kUnknown}));
  EXPECT_EQ(BalancesOf(first_), Balances{});
  EXPECT_LT(first_.last_commit().number, 900U);
  Pay(first_, "c", 3);
  EXPECT_TRUE(first_.writes_held());
  ASSERT_OK(first_.ResumeWrites());
  Settle();
  EXPECT_EQ(outcomes_.back().fate, kConfirmed);
  EXPECT_EQ(BalancesOf(second_), (Balances{{"c", 3}}));
}

TEST_F(Mutators, DuplicatesAfterReconnect) {
  TcpProxy proxy(endpoint_);
  Mirror client = Join(NewBus(proxy.endpoint()));
  // Each tenth increment cuts the link, after it is applied and before the client can hear so.
  ASSERT_OK(authority_->AddMutator<Order>("cut", [&](Transaction& tx, const OrderView& order) {
    proxy.Cut();
    return Deposit(tx, order);
  }));
  for (size_t sent = 10; sent <= 100; sent += 10) {
    for (int i = 0; i < 10; ++i) Pay(client, "a", 1, i == 5 ? "cut" : "deposit");
    AWAIT(BalancesOf(*authority_)["a"] > static_cast<int64_t>(sent) - 5);
    if (sent == 50) StartBroker();
    AWAIT(outcomes_.size() == sent);
  }
  EXPECT_GT(proxy.connections(), 10U);
  EXPECT_EQ(BalancesOf(client)["a"], 100);
  for (int i = 0; i < 100; ++i) EXPECT_EQ(outcomes_[i].result, MapValue(i + 1));
}

TEST_F(Mutators, AMirrorThatFailsSettlesEachMutationOnce) {
  const std::string token(16, 't');
  first_ = Join(first_bus_, {.token = token});
  AWAIT(Joined(first_));
  paused_ = &server_bus_;
  Pay(first_, "a", 1);
  Mirror twin = Join(second_bus_, {.token = token});
  AWAIT(first_.state() == MirrorState::kFailed);
  EXPECT_EQ(Fates(), std::vector{kUnknown});
  EXPECT_EQ(BalancesOf(first_), Balances{});
  EXPECT_TRUE(absl::IsAborted(first_.Mutate<Order>("deposit", {})));
}

TEST_F(Mutators, ResendsPileUpBehindAStalledLink) {
  TcpProxy proxy(endpoint_);
  Mirror client = Join(NewBus(proxy.endpoint()));
  AWAIT(Joined(client));
  // It takes longer to send than the interval of resends.
  proxy.Throttle(250'000);
  ASSERT_OK(client.Mutate<Order>("deposit", {.name = "a", .note = std::string(400'000, 'x')}));
  AWAIT(client.pending_mutations() == 0);
  // This one would wait behind any copies.
  Pay(client, "a", 1);
  AWAIT(client.pending_mutations() == 0);
  EXPECT_LT(proxy.bytes_to_server(), 600'000U);
}

TEST_F(Mutators, HangOnExitWithUnconfirmedMutations) {
  Bus bus = Bus::ViaBroker(FreeEndpoint(), {.linger = std::chrono::milliseconds(20)}).value();
  testing::internal::CaptureStderr();
  {
    Mirror mirror = Join(bus);
    Pay(mirror, "a", 1);
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "mirrorbus: the mirror of topic \"ledger\" closed with 1 unconfirmed mutations\n");
}

}  // namespace
}  // namespace mirrorbus::test
