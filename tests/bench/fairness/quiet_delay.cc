// The worst delay of quiet topics, while another client of their broker does heavy things. The
// figure is the worst of those over its limit.
#include <unistd.h>

#include <array>
#include <atomic>
#include <optional>

#include "absl/strings/str_format.h"
#include "mirrorbus/broker.h"
#include "mirrorbus/bus.h"
#include "swarm_mirrorbus.h"
#include "tests/bench/fairness/tenant.h"
#include "tests/bench/figure.h"
#include "tests/bench/roles/roles.h"
#include "tests/bench/systems/ours.h"
#include "tests/support/loopback.h"
#include "tests/support/postgres_server.h"
#include "tests/support/scratch_folder.h"

namespace mirrorbus::bench {
namespace {

enum QuietTopic { kQuietInMemory, kQuietDurable, kQuietMap, kQuietTopics };
constexpr std::array<double, kQuietTopics> kMostDelayMs = {50, 100, 100};
constexpr std::chrono::milliseconds kQuietPause{5};
// What an operation leaves behind, such as memory to free, counts as part of it.
constexpr std::chrono::milliseconds kAftermath{300};

struct DelayBoard {
  std::array<std::atomic<uint64_t>, kQuietTopics> writes;
  std::array<std::atomic<double>, kQuietTopics> worst_ms;  // Since the tenant last took it.
  double worst_ratio;
  std::array<char, 4096> table;
};

// Writes, waits until its mirror shows that, and pauses, for ever.
void RunQuietTopic(const std::string& endpoint, QuietTopic kind, DelayBoard& board) {
  Bus bus = Bus::ViaBroker(endpoint, {.timeout = kPatience}).value();
  const std::string topic = absl::StrFormat("quiet/%d", kind);
  std::optional<Publisher> publisher;
  if (kind != kQuietMap) {
    publisher = bus.Publish<swarm::Drone>(topic, {.durable = kind == kQuietDurable}).value();
    Check(publisher->WaitLive(kPatience));
  }
  Mirror mirror =
      (publisher ? bus.Subscribe<swarm::Drone>(topic) : bus.Subscribe<>(topic, {.maps = true}))
          .value();
  for (uint32_t count = 0;; ++count) {
    const Clock::time_point start = Clock::now();
    if (publisher) {
      Check(publisher->Collection<swarm::Drone>().Put({.id = 1, .owner = count}).status());
      Check(publisher->Commit());
      Check(mirror.WaitVerified(publisher->last_commit().number, kPatience));
    } else {
      Check(mirror.Map("map")->Increment("count"));
      Check(mirror.WaitSettled(kPatience));
    }
    const double delay_ms = 1000 * Seconds(Clock::now() - start);
    if (delay_ms > board.worst_ms[kind]) board.worst_ms[kind] = delay_ms;
    ++board.writes[kind];
    std::this_thread::sleep_for(kQuietPause);
  }
}

// Returns once each quiet topic has ended the write that it has under way.
void AwaitQuietWrites(const DelayBoard& board) {
  for (const std::atomic<uint64_t>& writes : board.writes) {
    for (const uint64_t before = writes; writes == before;)
      std::this_thread::sleep_for(kQuietPause);
  }
}

void RunTenant(const std::string& endpoint, uint32_t entities, DelayBoard& board) {
  std::string table = absl::StrFormat("worst ms of a quiet topic\n  %-30s %9s %9s %9s %9s",
                                      "beside", "in memory", "durable", "map", "(took, s)");
  const Measure measure = [&](std::string_view name, const std::function<void()>& operation) {
    AwaitQuietWrites(board);
    for (std::atomic<double>& worst : board.worst_ms) worst = 0;
    const Clock::time_point start = Clock::now();
    operation();
    const double seconds = Seconds(Clock::now() - start);
    std::this_thread::sleep_for(kAftermath);
    AwaitQuietWrites(board);
    absl::StrAppendFormat(&table, "\n  %-30s", std::string(name));
    for (size_t kind = 0; kind < kQuietTopics; ++kind) {
      const double worst = board.worst_ms[kind];
      absl::StrAppendFormat(&table, " %9.0f", worst);
      board.worst_ratio = std::max(board.worst_ratio, worst / kMostDelayMs[kind]);
    }
    absl::StrAppendFormat(&table, " %9.2f", seconds);
  };
  measure("nothing", [] { std::this_thread::sleep_for(std::chrono::seconds(2)); });
  RunHeavyTenant(endpoint, entities, measure);
  table.copy(board.table.data(), board.table.size() - 1);
}

// With no `cluster`, the broker stores in SQLite.
Result QuietDelay(uint32_t entities, const std::string& cluster = "") {
  const examples::Shared<DelayBoard> board;
  const test::ScratchFolder folder;
  const std::string endpoint = test::FreeEndpoint();
  std::list<examples::Process> roles;
  roles.emplace_back([&] {
    BrokerOptions options;
    options.listen = {endpoint};
    options.client_timeout = kPatience;
    options.unload_after = kUnloadAfter;
    options.cluster = cluster;
    if (cluster.empty()) options.data = folder.path();
    const Broker broker = Broker::Start(options).value();
    while (true) pause();
  });
  Await(roles, [&] { return test::IsListening(test::PortOf(endpoint)); });
  for (const QuietTopic kind : {kQuietInMemory, kQuietDurable, kQuietMap})
    roles.emplace_back([&] { RunQuietTopic(endpoint, kind, *board); });
  examples::Process& tenant = roles.emplace_back([&] { RunTenant(endpoint, entities, *board); });
  Await(
      roles, [&] { return tenant.Ended(); }, 5 * kPatience);
  return {board->worst_ratio, board->table.data()};
}

Result QuietDelayInCluster(const Effort&) {
  if (const std::string reason = test::WhyNoPostgres(); !reason.empty()) throw Skipped(reason);
  const test::PostgresServer server;
  return QuietDelay(1'000'000, server.url());
}

const Figure kQuietDelaySmall("quiet_delay_100k", {Target::kAtMost, 1},
                              [](const Effort&) { return QuietDelay(100'000); });
const Figure kQuietDelayLarge("quiet_delay_1m", {Target::kAtMost, 1},
                              [](const Effort&) { return QuietDelay(1'000'000); });
const Figure kQuietDelayCluster("quiet_delay_1m_cluster", {Target::kAtMost, 1},
                                QuietDelayInCluster);

}  // namespace
}  // namespace mirrorbus::bench
