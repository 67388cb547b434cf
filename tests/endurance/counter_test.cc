// 50 clients increment one counter 1,000 times each, while links are cut and servers are killed.
#include "tests/endurance/counter.h"

#include <gtest/gtest.h>
#include <poll.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <optional>
#include <vector>

#include "tests/support/child_process.h"
#include "tests/support/loopback.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/tcp_proxy.h"

namespace mirrorbus::test {
namespace {

constexpr size_t kClients = 50;
constexpr size_t kIncrementsEach = MIRRORBUS_INCREMENTS_EACH;
constexpr size_t kTotal = kClients * kIncrementsEach;
constexpr size_t kInFlightEach = kIncrementsEach / 40;
// Each frame makes every client run its pending increments again, all on this one thread.
constexpr double kFramesPerSecond = 5;
// Faults follow progress, so that however fast the machine is, each finds writes in flight.
constexpr size_t kFaults = 12;
constexpr size_t kBetweenFaults = kTotal / (kFaults + 1);
static_assert(kBetweenFaults > 2 * kClients * kInFlightEach);

// The counter is an application's entity, or a key of a map that the broker looks after.
enum class Keeper { kApplication, kBroker };

class Incrementer {
 public:
  Incrementer(const std::string& endpoint, Keeper keeper)
      : keeper_(keeper),
        bus_(Bus::ViaBroker(endpoint).value()),
        mirror_((keeper == Keeper::kBroker
                     ? bus_.Subscribe<>(kCounterTopic, {.max_rate = kFramesPerSecond, .maps = true})
                     : bus_.Subscribe<Counter>(kCounterTopic,
                                               {.max_rate = kFramesPerSecond, .join = true}))
                    .value()) {
    EXPECT_TRUE(mirror_.AddMutator<Counter>(kAddMutator, AddToCounter).ok());
  }

  // Each confirmed increment appends the sum that it made, and issues the next.
  void Start(std::vector<int64_t>& sums) {
    for (size_t i = 0; i < kInFlightEach; ++i) Issue(sums);
  }

  int64_t Shown() {
    if (keeper_ == Keeper::kBroker)
      return std::get<int64_t>(mirror_.Map("map")->Get("n").value_or(int64_t{0}));
    const auto counter = mirror_.Collection<Counter>().Find("n");
    return counter ? counter->value() : 0;
  }

  Bus& bus() { return bus_; }
  Mirror& mirror() { return mirror_; }

 private:
  void Issue(std::vector<int64_t>& sums) {
    if (issued_ == kIncrementsEach) return;
    ++issued_;
    const auto done = [this, &sums](const Outcome& outcome) {
      ASSERT_EQ(outcome.fate, Fate::kConfirmed) << outcome.reason;
      sums.push_back(std::get<int64_t>(outcome.result.value()));
      Issue(sums);
    };
    const absl::Status queued = keeper_ == Keeper::kBroker
                                    ? mirror_.Map("map")->Increment("n", 1, done)
                                    : mirror_.Mutate<Counter>(kAddMutator, {"n", 1}, done);
    ASSERT_TRUE(queued.ok()) << queued;
  }

  const Keeper keeper_;
  Bus bus_;
  Mirror mirror_;
  size_t issued_ = 0;
};

class Endurance : public testing::Test {
 protected:
  void Count(Keeper keeper) {
    RestartBroker();
    if (keeper == Keeper::kApplication) RestartAuthority();
    for (size_t i = 0; i < kClients; ++i)
      clients_.emplace_back(proxy_.endpoint(), keeper).Start(sums_);

    for (size_t fault = 1; fault <= kFaults; ++fault) {
      ASSERT_TRUE(Await([&] { return sums_.size() >= fault * kBetweenFaults; })) << Progress();
      ASSERT_TRUE(std::ranges::any_of(
          clients_, [](Incrementer& client) { return client.mirror().pending_mutations() != 0; }));
      Strike(fault);
    }
    ASSERT_TRUE(Await([&] { return sums_.size() >= kTotal; })) << Progress();
    EXPECT_GE(proxy_.connections(), kClients * kFaults / 2);

    // Each caller was told a sum that no other was.
    std::vector<int64_t> every_sum(kTotal);
    std::iota(every_sum.begin(), every_sum.end(), 1);
    std::ranges::sort(sums_);
    EXPECT_TRUE(sums_ == every_sum);
    for (Incrementer& client : clients_)
      ASSERT_TRUE(Await([&] { return client.Shown() == int64_t{kTotal}; })) << client.Shown();

    // Now only the disk has it.
    authority_.reset();
    clients_.clear();
    RestartBroker();
    Incrementer newcomer(endpoint_, keeper);
    ASSERT_TRUE(newcomer.mirror().WaitVerified(kPatience).ok());
    EXPECT_EQ(newcomer.Shown(), int64_t{kTotal});
  }

 private:
  // Dropping a ChildProcess kills it with SIGKILL.
  void RestartBroker() {
    broker_.emplace(
        std::vector<std::string>{MIRRORBUS_COUNTER_SERVER, "broker", endpoint_, data_.path()});
  }
  void RestartAuthority() {
    authority_.emplace(
        std::vector<std::string>{MIRRORBUS_COUNTER_SERVER, "authority", proxy_.endpoint()});
  }

  // In turn: the broker, the authority, both, and every link.
  void Strike(size_t fault) {
    const bool broker = fault % 2 == 1;
    const bool authority = authority_ && fault % 4 >= 2;
    if (authority) authority_->Kill();
    if (broker) RestartBroker();
    if (authority) RestartAuthority();
    if (!broker && !authority) proxy_.Cut();
  }

  void PollClients() {
    std::vector<pollfd> fds;
    auto until = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
    for (Incrementer& client : clients_) {
      client.bus().Poll();
      fds.push_back({client.bus().fd(), POLLIN});
      until = std::min(until, client.bus().NextDeadline());
    }
    const auto now = std::chrono::steady_clock::now();
    poll(fds.data(), fds.size(),
         std::chrono::ceil<std::chrono::milliseconds>(std::max(until, now) - now).count());
  }

  template <class Condition>
  bool Await(Condition condition) {
    const auto stopped = [this] {
      return HasFailure() || !broker_->Running() || (authority_ && !authority_->Running());
    };
    return RunUntil([&] { return condition() || stopped(); }, [this] { PollClients(); }) &&
           !stopped();
  }

  std::string Progress() {
    return (testing::Message() << sums_.size() << " confirmed\n"
                               << broker_->errors() << (authority_ ? authority_->errors() : ""))
        .GetString();
  }

  const ScratchFolder data_;
  const std::string endpoint_ = FreeEndpoint();
  TcpProxy proxy_{endpoint_};
  std::optional<ChildProcess> broker_;
  std::optional<ChildProcess> authority_;
  std::vector<int64_t> sums_;
  std::deque<Incrementer> clients_;
};

TEST_F(Endurance, NoMutationIsLostOrRepeatedWhenTheBrokerAndTheAuthorityAreKilled) {
  Count(Keeper::kApplication);
}

TEST_F(Endurance, NoIncrementOfASharedMapIsLostOrRepeatedWhenTheBrokerIsKilled) {
  Count(Keeper::kBroker);
}

}  // namespace
}  // namespace mirrorbus::test
