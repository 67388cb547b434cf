// A broker, an authority and two clients over TCP, all polled by the test's own thread. Each has a
// bus of its own, so that a test chooses who runs.
#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ledger_mirrorbus.h"
#include "mirrorbus/broker.h"
#include "mirrorbus/bus.h"
#include "tests/support/loopback.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/wait.h"

#define ASSERT_OK(status) ASSERT_EQ((status), absl::OkStatus())
#define EXPECT_OK(status) EXPECT_EQ((status), absl::OkStatus())
// Polls every bus that is not paused until the condition holds.
#define AWAIT(condition) ASSERT_TRUE(Until([&] { return static_cast<bool>(condition); }))

namespace mirrorbus::test {

using ledger::Account;
using ledger::Order;
using ledger::mb::OrderView;
using Lines = std::vector<std::string>;
using Balances = std::map<std::string, int64_t>;

inline constexpr char kLedger[] = "ledger";

inline absl::Status Deposit(Transaction& tx, const OrderView& order) {
  if (!tx.Get<Account>(order.name())) tx.Put<Account>({.name = std::string(order.name())});
  auto account = tx.Edit<Account>(order.name());
  account.set_balance(account.balance() + order.amount());
  if (order.has_note()) account.set_note(order.note());
  tx.SetResult(account.balance());
  return absl::OkStatus();
}

inline absl::Status CloseAccount(Transaction& tx, const OrderView& order) {
  return tx.Remove<Account>(order.name()) ? absl::OkStatus() : absl::NotFoundError("no account");
}

template <class Handle>
Balances BalancesOf(Handle& handle) {
  Balances balances;
  for (const auto account : handle.template Collection<Account>())
    EXPECT_TRUE(balances.emplace(account.name(), account.balance()).second);
  EXPECT_EQ(balances.size(), handle.template Collection<Account>().size());
  return balances;
}

class Writes : public testing::Test {
 protected:
  Writes() { StartBroker(); }

  void StartBroker(bool stored = false, const Limits& limits = {}) {
    broker_.reset();
    broker_ =
        Broker::Start(
            {.listen = {endpoint_}, .data = stored ? folder_.Path("data") : "", .limits = limits})
            .value();
  }
  Bus& NewBus(const std::string& endpoint = "") {
    return buses_.emplace_back(
        Bus::ViaBroker(endpoint.empty() ? endpoint_ : endpoint, {.linger = {}}).value());
  }

  template <class Condition>
  bool Until(Condition condition) {
    return RunUntil(condition, [this] {
      bool news = false;
      for (Bus& bus : buses_) news |= &bus != paused_ && bus.Poll();
      if (!news) std::this_thread::sleep_for(std::chrono::microseconds(200));
    });
  }

  void StartAuthority(PublishOptions options = {}) {
    authority_.reset();
    options.authority = options.auto_commit = true;
    authority_ = server_bus_.Publish<Account, ledger::Rank>(kLedger, options).value();
    AddMutators(*authority_);
  }
  static void AddMutators(auto& handle) {
    EXPECT_OK(handle.template AddMutator<Order>("deposit", Deposit));
    EXPECT_OK(handle.template AddMutator<Order>("close", CloseAccount));
  }
  static Mirror Join(Bus& bus, SubscribeOptions options = {}) {
    options.join = true;
    Mirror mirror = bus.Subscribe<Account, ledger::Rank>(kLedger, options).value();
    AddMutators(mirror);
    return mirror;
  }
  // Its record has arrived, so what it sends now goes out.
  static bool Joined(const Mirror& mirror) {
    return mirror.state() == MirrorState::kVerified &&
           std::ranges::any_of(mirror.lobby(), [&](const LobbyEntry& entry) {
             return entry.client == mirror.client_id() && entry.connected;
           });
  }

  OnOutcome Keep() {
    return [this](const Outcome& outcome) { outcomes_.push_back(outcome); };
  }
  std::vector<Fate> Fates() const {
    std::vector<Fate> fates;
    fates.reserve(outcomes_.size());
    for (const Outcome& outcome : outcomes_) fates.push_back(outcome.fate);
    return fates;
  }
  // As "+a 1", "a 1>2" and "-a".
  static void Listen(Mirror& mirror, Lines& heard) {
    mirror.Collection<Account>().OnChange([&heard](const Change<Account>& change) {
      const std::string name(change.entity().name());
      const std::string balance = std::to_string(change.entity().balance());
      heard.push_back(change.kind() == ChangeKind::kAdded ? '+' + name + ' ' + balance
                      : change.kind() == ChangeKind::kRemoved
                          ? '-' + name
                          : name + ' ' + std::to_string(change.before().balance()) + '>' + balance);
    });
  }

  const ScratchFolder folder_;
  const std::string endpoint_ = FreeEndpoint();
  std::optional<Broker> broker_;
  std::deque<Bus> buses_;
  const Bus* paused_ = nullptr;
  Bus& server_bus_ = NewBus();
  Bus& first_bus_ = NewBus();
  Bus& second_bus_ = NewBus();
  std::optional<Publisher> authority_;
  std::vector<Outcome> outcomes_;
  Lines heard_;
};

}  // namespace mirrorbus::test
