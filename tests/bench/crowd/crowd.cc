#include "tests/bench/crowd/crowd.h"

#include <sys/resource.h>

#include "tests/bench/cpu_time.h"
#include "tests/bench/figure.h"
#include "tests/bench/roles/roles.h"
#include "tests/support/loopback.h"

namespace mirrorbus::bench {
namespace {

constexpr int kWarmUpTicks = 8;
// A bus has a connection, a poller, and a descriptor for each of its ZeroMQ sockets.
constexpr rlim_t kFilesNeeded = 8 * kCrowdShape.subscribers;

void RaiseFileLimit() {
  rlimit files{};
  test::Checked(getrlimit(RLIMIT_NOFILE, &files), "getrlimit");
  if (files.rlim_max < kFilesNeeded) {
    throw std::runtime_error("it needs `ulimit -Hn` of " + std::to_string(kFilesNeeded));
  }
  files.rlim_cur = std::max(files.rlim_cur, kFilesNeeded);
  test::Checked(setrlimit(RLIMIT_NOFILE, &files), "setrlimit");
}

// Adds the running totals, times a weight.
void Sample(const CrowdStage& stage, double weight) {
  CrowdBoard& board = stage.board;
  for (size_t leg = 0; leg < kLegs; ++leg) {
    board.outcome.traffic[leg].messages +=
        weight * static_cast<double>(board.counters[leg].messages);
    board.outcome.traffic[leg].bytes += weight * static_cast<double>(board.counters[leg].bytes);
  }
  board.outcome.frames += weight * static_cast<double>(board.frames);
  board.outcome.relay_cpu_seconds += weight * CpuSecondsOf(stage.relay_pid);
}

}  // namespace

void CrowdStage::Perform(const std::function<void()>& tick,
                         const std::function<void(std::chrono::milliseconds)>& serve) const {
  board.publishing = true;
  while (!board.gathered) serve(kCheckEvery);

  Clock::time_point due = Clock::now();
  const auto run = [&](int64_t ticks) {
    for (; ticks > 0; --ticks) {
      tick();
      due += shape.period;
      do {
        const Clock::duration left = std::max(due - Clock::now(), Clock::duration::zero());
        serve(std::chrono::ceil<std::chrono::milliseconds>(left));
      } while (Clock::now() < due);
    }
  };
  run(kWarmUpTicks);
  board.measuring = true;
  const int64_t ticks = duration / shape.period;
  const Clock::time_point start = Clock::now();
  Sample(*this, -1 / static_cast<double>(ticks));
  run(ticks);
  Sample(*this, 1 / static_cast<double>(ticks));
  board.outcome.ticks_per_second = static_cast<double>(ticks) / Seconds(Clock::now() - start);
  board.finished = true;
}

CrowdOutcome RunCrowd(const CrowdSystem& system, Clock::duration duration) {
  RaiseFileLimit();
  const examples::Shared<CrowdBoard> board;
  CrowdStage stage = {system.shape, test::FreeEndpoint(), duration, *board};

  std::list<examples::Process> roles;
  stage.relay_pid = roles.emplace_back([&] { system.relay(stage); }).pid();
  Await(roles, [&] { return test::IsListening(test::PortOf(stage.endpoint)); });
  roles.emplace_back([&] { system.publisher(stage); });
  Await(roles, [&] { return board->publishing.load(); });
  roles.emplace_back([&] { system.subscribers(stage); });
  Await(roles, [&] { return roles.back().Ended(); });
  return board->outcome;
}

}  // namespace mirrorbus::bench
