#include "tests/bench/links/served_swarm.h"

#include <algorithm>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "swarm_mirrorbus.h"
#include "tests/bench/figure.h"
#include "tests/bench/systems/ours.h"
#include "tests/support/loopback.h"
#include "tests/support/tapped_bus.h"
#include "tests/support/wait.h"

namespace mirrorbus::bench {
namespace {

constexpr std::chrono::milliseconds kServedPoll(20);
constexpr std::chrono::milliseconds kAgeSampleInterval(1);
constexpr Clock::duration kServedTickInterval =
    Clock::duration(std::chrono::seconds(1)) / kServedTicksPerSecond;

void RunOrThrow(const std::function<bool()>& condition, const std::function<void()>& step) {
  if (!test::RunUntil(condition, step)) throw std::runtime_error("a mirror was never verified");
}

}  // namespace

ServedSwarm::ServedSwarm(uint32_t entities, const std::string& host)
    : port_(test::FreePort()),
      endpoint_(test::TcpEndpoint(port_)),
      broker_(Broker::Start({.listen = {absl::StrCat("tcp://", host, ":", port_)},
                             .access = {.insecure = true}})
                  .value()),
      swarm_({.entities = entities, .moves = entities, .churn = 0}),
      source_(Ours().publish(endpoint_, Wiring::kRelayed, swarm_)),
      tick_starts_(swarm_.tick() + 1, Clock::now()) {
  MeasureSizes();
  publisher_ = std::async(std::launch::async, [this] { Run(); });
}

ServedSwarm::~ServedSwarm() {
  stopping_ = true;
  publisher_.wait();
}

void ServedSwarm::MeasureSizes() {
  RunOrThrow([this] { return source_->Ready(); }, [this] { source_->Serve(-1, kServedPoll); });
  size_t bytes = 0;
  Bus bus = test::TappedBus(endpoint_, [&bytes](test::Direction, const wire::Message& message) {
    bytes += message.piece.size();
  });
  const Mirror mirror = bus.Subscribe<swarm::Drone>("swarm").value();
  const auto bytes_until_current = [&] {
    RunOrThrow([&] { return mirror.last_commit().tick == swarm_.tick(); },
               [&] {
                 source_->Serve(-1, {});
                 bus.Poll(kServedPoll);
               });
    return static_cast<double>(std::exchange(bytes, 0));
  };
  state_bytes_ = bytes_until_current();
  Tick();
  frame_bytes_ = bytes_until_current();
}

void ServedSwarm::Tick() {
  swarm_.Step();
  {
    const std::lock_guard lock(mutex_);
    tick_starts_.push_back(Clock::now());
  }
  source_->Publish();
}

void ServedSwarm::StartTicking() { ticking_ = true; }

void ServedSwarm::Run() {
  for (Clock::time_point due = Clock::now(); !stopping_;) {
    const Clock::time_point now = Clock::now();
    if (now < due) {
      source_->Serve(-1, std::chrono::ceil<std::chrono::milliseconds>(due - now));
      continue;
    }
    due = std::max(due + kServedTickInterval, now);
    if (ticking_) Tick();
    source_->Serve(-1, {});
  }
}

ServedSwarm::Join ServedSwarm::MeasureJoin(const std::string& endpoint, Clock::duration patience,
                                           const std::function<void()>& on_end) const {
  const Clock::time_point start = Clock::now();
  bool verified = false;
  const std::unique_ptr<Sink> sink = Ours().subscribe(
      endpoint, Wiring::kRelayed, [&verified](uint64_t, uint64_t) { verified = true; });
  const bool finished =
      test::RunUntil([&] { return verified; }, [&] { sink->Poll(kServedPoll); }, patience);
  const double seconds = Seconds(Clock::now() - start);
  on_end();
  if (finished && !sink->Holds(swarm_.entities()))
    throw std::runtime_error("a mirror differs from its publisher");
  return {finished, seconds};
}

ServedSwarm::Freshness ServedSwarm::MeasureFreshness(const std::string& endpoint,
                                                     const Watch& watch) const {
  struct Arrival {
    Clock::time_point at;
    uint64_t tick;
  };
  std::vector<Arrival> arrivals;
  const std::unique_ptr<Sink> sink =
      Ours().subscribe(endpoint, Wiring::kRelayed, [&arrivals](uint64_t tick, uint64_t) {
        arrivals.push_back({Clock::now(), tick});
      });
  const auto poll_for = [&](Clock::duration duration) {
    for (const Clock::time_point end = Clock::now() + duration; Clock::now() < end;)
      sink->Poll(kServedPoll);
  };
  RunOrThrow([&] { return !arrivals.empty(); }, [&] { sink->Poll(kServedPoll); });
  if (watch.on_joined) watch.on_joined();
  poll_for(watch.warm_up);

  const size_t arrived_before = arrivals.size();
  const uint64_t bytes_before = watch.bytes();
  const Clock::time_point start = Clock::now();
  poll_for(watch.window);
  const uint64_t bytes = watch.bytes() - bytes_before;
  const Clock::time_point end = Clock::now();

  std::vector<double> ages;
  const std::lock_guard lock(mutex_);
  size_t shown = arrived_before - 1;
  for (Clock::time_point at = start; at < end; at += kAgeSampleInterval) {
    while (shown + 1 < arrivals.size() && arrivals[shown + 1].at <= at) ++shown;
    ages.push_back(Seconds(at - tick_starts_.at(arrivals[shown].tick)));
  }
  return {.median_age_seconds = Median(std::move(ages)),
          .frames_per_second = (arrivals.size() - arrived_before) / Seconds(end - start),
          .bytes_per_second = bytes / Seconds(end - start)};
}

}  // namespace mirrorbus::bench
