// Calls: their outcomes, their limits, and what they survive.
#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "bank_mirrorbus.h"
#include "tests/simulation/scenes/faulty_scene.h"

namespace mirrorbus::sim {
namespace {

using bank::Account;
using bank::Slip;
using std::chrono::seconds;

// Adds 1 to the account that is named after the order, and answers with that account.
absl::Status FillOrder(Transaction& tx, uint32_t order) {
  bank::mb::Account account{.name = std::to_string(order), .balance = 1};
  if (const auto old = tx.Get<Account>(account.name)) account.balance += old->balance();
  tx.Put<Account>(account);
  tx.SetAnswer<Account>(account);
  return absl::OkStatus();
}

// An authority. It answers the call "now" at once, and "buy" when told to.
struct Till {
  struct Purchase {
    uint32_t order = 0;
    uint64_t id = 0;
    Deferred later;
  };

  Till(Bus& bus, PublishOptions options) : topic(Open(bus, options)) {
    Handle("now", [](Transaction& tx, auto slip) { return FillOrder(tx, slip.order()); });
    Handle("buy", [this](Transaction& tx, auto slip) {
      open.push_back({slip.order(), tx.id(), tx.Defer()});
      return absl::OkStatus();
    });
    topic.OnInput<Slip>([this](ClientId, auto) { ++inputs; });
  }
  static Publisher Open(Bus& bus, PublishOptions options) {
    options.if_taken = IfTaken::kReplace;
    options.authority = true;
    return bus.Publish<Account>("till", options).value();
  }
  void Handle(std::string_view name, const Mutator<Slip>& handler) {
    EXPECT_EQ(topic.AddCallHandler<Slip>(name, handler), absl::OkStatus());
  }
  void Finish(size_t index = 0) {
    open.at(index).later.Resume(
        [order = open[index].order](Transaction& tx) { return FillOrder(tx, order); });
    open.erase(open.begin() + index);
  }

  Publisher topic;
  std::deque<Purchase> open;
  int inputs = 0;
};

// A client, which checks that each call ends once, and after the state that it made.
struct Buyer {
  explicit Buyer(Bus& bus) : mirror(bus.Subscribe<Account>("till", {.join = true}).value()) {}

  absl::Status Call(std::string_view name, uint32_t order, Duration timeout = seconds(60)) {
    return mirror.Call<Slip, Account>(
        name, {.order = order}, timeout, [=, this](const auto& outcome) {
          EXPECT_TRUE(ended.emplace(order, outcome).second) << "order " << order << " ended twice";
          if (!outcome.answer.ok()) return;
          EXPECT_EQ(outcome.answer->name, std::to_string(order));
          EXPECT_EQ(BalanceOf(order), outcome.answer->balance);
        });
  }
  int64_t BalanceOf(uint32_t order) {
    const auto account = mirror.Collection<Account>().Find(std::to_string(order));
    return account ? account->balance() : 0;
  }

  std::map<uint32_t, CallOutcome<Account>> ended;
  Mirror mirror;
};

class Calls : public Scene {
 protected:
  Calls() {
    net_.StartBroker({});
    StartTill({.auto_commit = true});
    client_ = &Start();
    buyer_.emplace(client_->bus);
    EXPECT_TRUE(RunUntil([this] { return !buyer_->mirror.lobby().empty(); }));
  }

  void StartTill(const PublishOptions& options) {
    if (till_) server_->Kill(/*closed=*/true);
    server_ = &Start();
    till_.emplace(server_->bus, options);
  }
  // Returns once the client knows that the authority has the call open.
  void Open(uint32_t order, Duration timeout = seconds(60)) {
    ASSERT_EQ(buyer_->Call("buy", order, timeout), absl::OkStatus());
    ASSERT_TRUE(RunUntil([this] { return buyer_->mirror.pending_writes().empty(); }));
  }
  void ExpectEnd(uint32_t order, Fate fate, absl::StatusCode code = absl::StatusCode::kOk,
                 std::string_view text = "") {
    ASSERT_TRUE(RunUntil([&] { return buyer_->ended.contains(order); })) << order;
    const CallOutcome<Account>& outcome = buyer_->ended.at(order);
    EXPECT_EQ(outcome.fate, fate) << order;
    EXPECT_EQ(outcome.answer.status().code(), code) << outcome.answer.status();
    EXPECT_NE(outcome.answer.status().ToString().find(text), std::string::npos)
        << outcome.answer.status();
  }

  Program* server_ = nullptr;
  Program* client_ = nullptr;
  std::optional<Till> till_;
  std::optional<Buyer> buyer_;
};

TEST_F(Calls, AnOpenCallHoldsUpNoInputMutationOrCall) {
  ASSERT_TRUE(
      till_->topic.AddMutator<Slip>("nothing", [](auto&, auto) { return absl::OkStatus(); }).ok());
  Open(1);
  Open(2);
  ASSERT_TRUE(buyer_->mirror.Send<Slip>({}).ok());
  ASSERT_TRUE(buyer_->mirror.Mutate<Slip>("nothing", {}).ok());
  ASSERT_TRUE(buyer_->Call("now", 3).ok());
  ExpectEnd(3, Fate::kConfirmed);
  EXPECT_EQ(till_->inputs, 1);
  EXPECT_EQ(buyer_->mirror.pending_mutations(), 0U);
  till_->Finish(1);
  ExpectEnd(2, Fate::kConfirmed);
  EXPECT_FALSE(buyer_->ended.contains(1));
  till_->Finish();
  ExpectEnd(1, Fate::kConfirmed);
}

TEST_F(Calls, ADeadlineCostsTheNextInputNoRoundTrip) {
  ASSERT_TRUE(buyer_->Call("buy", 1, seconds(1)).ok());
  ASSERT_TRUE(buyer_->mirror.Send<Slip>({}).ok());
  EXPECT_TRUE(buyer_->mirror.pending_writes().back().sent);
}

TEST_F(Calls, AnErrorNamesItsCauseAndChangesNothing) {
  till_->Handle("fails", [](Transaction& tx, auto slip) {
    FillOrder(tx, slip.order()).IgnoreError();
    return absl::NotFoundError("sold out");
  });
  till_->Handle("mute", [](Transaction& tx, auto) {
    tx.Put<Account>({.name = "mute"});
    return absl::OkStatus();
  });
  till_->Handle("long", [](Transaction& tx, auto) {
    tx.SetAnswer<Account>({.name = std::string(kMaxResultBytes, 'x')});
    return absl::OkStatus();
  });
  uint32_t order = 0;
  for (const char* name : {"fails", "mute", "long", "absent"})
    ASSERT_TRUE(buyer_->Call(name, ++order).ok());
  Open(5);
  till_->open.clear();
  ExpectEnd(1, Fate::kRejected, absl::StatusCode::kNotFound, "sold out");
  ExpectEnd(2, Fate::kRejected, absl::StatusCode::kInternal, "no answer");
  ExpectEnd(3, Fate::kRejected, absl::StatusCode::kOutOfRange, "limit");
  ExpectEnd(4, Fate::kRejected, absl::StatusCode::kUnimplemented, "call handler \"absent\"");
  ExpectEnd(5, Fate::kRejected, absl::StatusCode::kCancelled, "gave up");
  EXPECT_TRUE(buyer_->mirror.Collection<Account>().empty());
  EXPECT_TRUE(absl::IsInvalidArgument(buyer_->Call("", 6)));
  EXPECT_TRUE(absl::IsInvalidArgument(buyer_->Call("now", 6, seconds(0))));
}

TEST_F(Calls, AnAnswerOfAnotherTypeIsAnErrorOfACallThatRan) {
  till_->Handle("slip", [](Transaction& tx, auto) {
    tx.SetAnswer<Slip>({});
    return absl::OkStatus();
  });
  ASSERT_TRUE(buyer_->Call("slip", 1).ok());
  ExpectEnd(1, Fate::kConfirmed, absl::StatusCode::kInvalidArgument, "bank.Slip");
}

TEST_F(Calls, AClientCannotCallAMutatorNorMutateByAHandler) {
  ASSERT_TRUE(
      till_->topic.AddMutator<Slip>("own", [](auto&, auto) { return absl::OkStatus(); }).ok());
  absl::Status mutated;
  ASSERT_TRUE(
      buyer_->mirror.Mutate<Slip>("call:buy", {}, [&](const Outcome& end) { mutated = end.reason; })
          .ok());
  ASSERT_TRUE(buyer_->Call("own", 1).ok());
  ExpectEnd(1, Fate::kRejected, absl::StatusCode::kUnimplemented);
  EXPECT_TRUE(absl::IsUnimplemented(mutated));
}

TEST_F(Calls, ADeadlineSaysWhetherTheCallMayHaveRun) {
  Open(1, seconds(1));
  ExpectEnd(1, Fate::kUnknown, absl::StatusCode::kDeadlineExceeded);
  till_->Finish();
  EXPECT_TRUE(RunUntil([this] { return buyer_->BalanceOf(1) == 1; }));

  net_.KillBroker(/*closed=*/true);
  ASSERT_TRUE(RunUntil([this] { return buyer_->mirror.state() == MirrorState::kStale; }));
  ASSERT_TRUE(buyer_->Call("now", 2, seconds(1)).ok());
  ExpectEnd(2, Fate::kRejected, absl::StatusCode::kDeadlineExceeded);
  net_.StartBroker({});
  ASSERT_TRUE(buyer_->Call("now", 3).ok());
  ExpectEnd(3, Fate::kConfirmed);
  EXPECT_EQ(buyer_->BalanceOf(2), 0);
}

TEST_F(Calls, BothSidesLimitAClientsOpenCalls) {
  for (uint32_t order = 0; order < kMaxOpenCalls; ++order) Open(order, seconds(20));
  EXPECT_TRUE(absl::IsResourceExhausted(buyer_->Call("now", 100)));
  ExpectEnd(0, Fate::kUnknown, absl::StatusCode::kDeadlineExceeded);
  ASSERT_TRUE(buyer_->Call("now", 101).ok());
  ExpectEnd(101, Fate::kRejected, absl::StatusCode::kResourceExhausted);
  EXPECT_EQ(till_->topic.calls_refused(), 1U);

  // An answer that nobody waits for is heard too, and makes room.
  till_->Finish();
  ASSERT_TRUE(RunUntil([this] { return buyer_->BalanceOf(0) == 1; }));
  ASSERT_TRUE(buyer_->Call("now", 102).ok());
  ExpectEnd(102, Fate::kConfirmed);
}

TEST_F(Calls, NoOtherClientSeesACallOrItsAnswer) {
  const std::string secret = "only for the caller";
  const auto sightings = [&secret](Program& program) {
    auto count = std::make_shared<int>();
    program.port.on_receive = [count, secret](const wire::Message& message) {
      *count += std::ranges::search(message.piece.bytes, secret).empty() ? 0 : 1;
    };
    return count;
  };
  Program& other = Start();
  const auto by_caller = sightings(*client_);
  const auto by_other = sightings(other);
  const Buyer bystander(other.bus);
  ASSERT_TRUE(till_->topic
                  .AddCallHandler<Account>("echo",
                                           [](Transaction& tx, auto account) {
                                             tx.Defer().Resume(
                                                 [answer = account.ToValue()](Transaction& rest) {
                                                   rest.SetAnswer<Account>(answer);
                                                   return absl::OkStatus();
                                                 });
                                             return absl::OkStatus();
                                           })
                  .ok());
  ASSERT_TRUE(RunUntil([&] { return bystander.mirror.lobby().size() == 2; }));
  ASSERT_TRUE(
      (buyer_->mirror.Call<Account, Account>("echo", {.name = secret}, seconds(5), {}).ok()));
  RunFor(seconds(2));
  EXPECT_GT(*by_caller, 0);
  EXPECT_EQ(*by_other, 0);
}

TEST_F(Calls, ASuccessorRunsAnOpenCallAgainWithItsId) {
  Open(1);
  const uint64_t id = till_->open.at(0).id;
  StartTill({.take_over = true, .auto_commit = true});
  ASSERT_TRUE(RunUntil([this] { return !till_->open.empty(); }));
  EXPECT_EQ(till_->open.front().id, id);
  till_->Finish();
  ExpectEnd(1, Fate::kConfirmed);
}

TEST_F(Calls, AnAuthorityThatStartsAfreshLosesCallsAndHoldsNoWrite) {
  Open(1);
  server_->frozen = true;
  ASSERT_TRUE(buyer_->Call("buy", 2).ok());
  StartTill({.auto_commit = true});
  ExpectEnd(1, Fate::kUnknown, absl::StatusCode::kDataLoss);
  ExpectEnd(2, Fate::kUnknown, absl::StatusCode::kDataLoss);
  EXPECT_FALSE(buyer_->mirror.writes_held());
  EXPECT_TRUE(till_->open.empty());
}

TEST_F(Calls, AnAbandonedAnswerIsMadeAgain) {
  Open(1);
  StartTill({.take_over = true});
  ASSERT_TRUE(RunUntil([this] { return till_->topic.state() == PublisherState::kLive; }));
  RunFor(seconds(1));
  EXPECT_TRUE(till_->open.empty()) << "it ran before the first commit";
  ASSERT_TRUE(till_->topic.Commit().ok());
  for (const bool abandon : {true, false}) {
    ASSERT_TRUE(RunUntil([this] { return !till_->open.empty(); }));
    till_->Finish();
    RunFor(seconds(1));
    EXPECT_TRUE(buyer_->ended.empty());
    if (abandon) till_->topic.Abandon();
  }
  ASSERT_TRUE(till_->topic.Commit().ok());
  ExpectEnd(1, Fate::kConfirmed);
  EXPECT_EQ(buyer_->BalanceOf(1), 1);
}

TEST_F(Calls, AClientThatClosesStaysInTheLobbyUntilItsCallEnds) {
  Open(1);
  buyer_->mirror.Close();
  ExpectEnd(1, Fate::kUnknown, absl::StatusCode::kCancelled);
  RunFor(seconds(15));
  EXPECT_EQ(till_->topic.lobby().size(), 1U);
  till_->Finish();
  EXPECT_TRUE(RunUntil([this] { return till_->topic.lobby().empty(); }));
  EXPECT_EQ(till_->topic.Collection<Account>().size(), 1U);
}

TEST_F(Calls, AnAnswerWaitsForAClientThatIsAwayBeyondItsGraceTime) {
  Open(1, seconds(300));
  client_->frozen = true;
  RunFor(seconds(25));
  till_->Finish();
  ASSERT_TRUE(RunUntil([this] { return till_->topic.lobby().empty(); }));
  client_->frozen = false;
  ExpectEnd(1, Fate::kConfirmed);
}

TEST_F(Calls, AMirrorThatFailsEndsItsOpenCalls) {
  Open(1);
  client_->Kill(/*closed=*/true);
  ASSERT_TRUE(RunUntil([this] { return buyer_->ended.contains(1); }));
  EXPECT_EQ(buyer_->ended.at(1).fate, Fate::kUnknown);
}

using CallsUnderFaults = FaultyScene;

TEST_P(CallsUnderFaults, EachEndsOnceAndTakesEffectAsItsOutcomeSays) {
  constexpr uint32_t kOrders = 40;
  constexpr Duration kPatient = seconds(300);
  Program* server = nullptr;
  std::optional<Till> till;
  const auto start_till = [&] {
    if (server != nullptr) server->Kill(/*closed=*/true);
    server = &Start();
    till.emplace(server->bus,
                 PublishOptions{.durable = true, .grace = kPatient, .auto_commit = true});
  };
  start_till();
  Buyer buyer(client_->bus);
  ASSERT_TRUE(RunUntil([&] { return !buyer.mirror.lobby().empty(); }));

  uint32_t made = 0;
  std::set<uint32_t> hasty;
  std::map<uint32_t, uint64_t> ids;
  for (int tick = 0; tick < 4000 && buyer.ended.size() < kOrders; ++tick) {
    const bool in_haste = dice_.Percent(30);
    const Duration timeout =
        in_haste ? std::chrono::milliseconds(50) + dice_.Millis(500) : kPatient;
    if (made < kOrders && dice_.Percent(30) &&
        buyer.Call(dice_.Pick({"now", "buy", "buy"}), made, timeout).ok()) {
      if (in_haste) hasty.insert(made);
      ++made;
      const uint64_t fault = dice_.Below(24);
      if (fault == 0) CutClient();
      if (fault == 1) RestartBroker(dice_.Below(2));
      if (fault == 2 || fault == 3) start_till();
    }
    if (till->topic.state() == PublisherState::kFailed) start_till();
    for (const Till::Purchase& purchase : till->open)
      EXPECT_EQ(ids.emplace(purchase.order, purchase.id).first->second, purchase.id);
    if (!till->open.empty() && dice_.Percent(20)) till->Finish(dice_.Below(till->open.size()));
    RunFor(std::chrono::milliseconds(50));
  }
  ASSERT_EQ(buyer.ended.size(), kOrders);

  // A last call follows every earlier write, and its answer brings the final state.
  ASSERT_TRUE(buyer.Call("buy", kOrders, kPatient).ok());
  ASSERT_TRUE(RunUntil([&] {
    while (!till->open.empty()) till->Finish();
    return buyer.ended.contains(kOrders);
  }));
  for (const auto& [order, outcome] : buyer.ended) {
    SCOPED_TRACE(testing::Message() << "order " << order << ": " << outcome.answer.status());
    const bool crowded_out = absl::IsResourceExhausted(outcome.answer.status());
    EXPECT_TRUE(outcome.answer.ok() || hasty.contains(order) || crowded_out);
    EXPECT_GE(buyer.BalanceOf(order), outcome.fate == Fate::kConfirmed ? 1 : 0);
    EXPECT_LE(buyer.BalanceOf(order), outcome.fate == Fate::kRejected ? 0 : 1);
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, CallsUnderFaults, testing::Range(1, 13));

}  // namespace
}  // namespace mirrorbus::sim
