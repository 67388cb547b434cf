// Drives a system's publisher through a trial, and takes the figures of the whole run.
#include <sys/eventfd.h>

#include <ctime>
#include <stdexcept>
#include <thread>

#include "tests/bench/cpu_time.h"
#include "tests/bench/figure.h"
#include "tests/bench/roles/board.h"

namespace mirrorbus::bench {
namespace {

constexpr int kWarmUpShare = 5;  // The warm-up is a fifth as long as the measurement.

class Driver {
 public:
  explicit Driver(const Stage& stage)
      : stage_(stage),
        trial_(stage.trial),
        swarm_(trial_.shape),
        source_(trial_.system.publish(stage.endpoints.publisher, trial_.wiring, swarm_)) {}

  void Run() {
    while (!source_->Ready()) Serve();
    stage_.board.publishing = true;
    while (std::ranges::any_of(stage_.subscribers, [](const Progress& p) { return p.pid == 0; })) {
      Serve();
    }
    if (trial_.duration > Clock::duration::zero()) {
      PublishFor(trial_.duration / kWarmUpShare);
      Measure();
    }
    std::ranges::copy(swarm_.entities(), stage_.final_entities.begin());
    stage_.board.finished = true;
    while (true) Serve();
  }

 private:
  void Measure() {
    for (Progress& progress : stage_.subscribers) {
      progress.own_frames = 0;
      progress.frame_bytes = 0;
    }
    const Progress& first = stage_.subscribers.front();
    const uint64_t bytes_in = first.bytes_in;
    const uint64_t bytes_out = first.bytes_out;
    const uint64_t first_tick = swarm_.tick() + 1;
    const double cpu_seconds = SystemCpuSeconds();
    const double relay_cpu_seconds = RelayCpuSeconds();
    const Clock::time_point start = Clock::now();

    PublishFor(trial_.duration);

    Outcome& outcome = stage_.board.outcome;
    outcome.seconds = Seconds(Clock::now() - start);
    outcome.cpu_seconds = SystemCpuSeconds() - cpu_seconds;
    outcome.relay_cpu_seconds = RelayCpuSeconds() - relay_cpu_seconds;
    outcome.ticks = outcome.own_frames = static_cast<double>(swarm_.tick() + 1 - first_tick);
    for (const Progress& progress : stage_.subscribers) {
      outcome.own_frames = std::min(outcome.own_frames, static_cast<double>(progress.own_frames));
    }
    outcome.frame_bytes = static_cast<double>(first.frame_bytes);
    outcome.bytes_in = static_cast<double>(first.bytes_in - bytes_in);
    outcome.bytes_out = static_cast<double>(first.bytes_out - bytes_out);
    if (Paced()) outcome.median_latency_seconds = MedianLatencyFrom(first_tick);
  }

  // Returns once every subscriber has the last tick.
  void PublishFor(Clock::duration duration) {
    Clock::time_point due = Clock::now();
    for (const Clock::time_point end = due + duration; Clock::now() < end;) {
      if (swarm_.tick() - stage_.SlowestTick() >= trial_.lead) {
        // Sleeping until half the lead is free spares every system a context switch a tick.
        AwaitTick(swarm_.tick() - trial_.lead / 2);
      }
      StepWorkload();
      if (Paced()) {
        std::this_thread::sleep_until(due += trial_.period);
        stage_.board.began.at(swarm_.tick()) = Clock::now();
      }
      source_->Publish();
    }
    AwaitTick(swarm_.tick());
  }

  void StepWorkload() {
    if (!trial_.discount_workload) return swarm_.Step();
    const double before = CpuSeconds(CLOCK_THREAD_CPUTIME_ID);
    swarm_.Step();
    workload_cpu_seconds_ += CpuSeconds(CLOCK_THREAD_CPUTIME_ID) - before;
  }

  void AwaitTick(uint64_t tick) {
    stage_.board.awaited_tick = tick;
    while (stage_.SlowestTick() < tick) Serve();
    stage_.board.awaited_tick = 0;
  }

  void Serve() {
    source_->Serve(stage_.wake_fd, kIdleWait);
    eventfd_t ignored = 0;
    eventfd_read(stage_.wake_fd, &ignored);
  }

  bool Paced() const { return trial_.period > Clock::duration::zero(); }

  double RelayCpuSeconds() const {
    return stage_.relay_pid != 0 ? CpuSecondsOf(stage_.relay_pid) : 0;
  }

  double SystemCpuSeconds() const {
    double total = CpuSeconds(CLOCK_PROCESS_CPUTIME_ID) - workload_cpu_seconds_ + RelayCpuSeconds();
    for (const Progress& progress : stage_.subscribers) total += CpuSecondsOf(progress.pid);
    return total;
  }

  double MedianLatencyFrom(uint64_t tick) const {
    std::vector<double> latencies;
    for (; tick <= swarm_.tick(); ++tick) {
      latencies.push_back(Seconds(stage_.board.arrived[tick] - stage_.board.began[tick]));
    }
    return Median(latencies);
  }

  const Stage& stage_;
  const Trial& trial_;
  Swarm swarm_;
  std::unique_ptr<Source> source_;
  double workload_cpu_seconds_ = 0;
};

}  // namespace

void RunPublisher(const Stage& stage) { Driver(stage).Run(); }

}  // namespace mirrorbus::bench
