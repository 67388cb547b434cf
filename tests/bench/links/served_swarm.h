// A broker with one swarm, and what a subscriber sees of it across a link.
#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "mirrorbus/broker.h"
#include "tests/bench/system.h"

namespace mirrorbus::bench {

inline constexpr int kServedTicksPerSecond = 30;

// Its publisher is on loopback. Any number of threads may measure at once.
class ServedSwarm {
 public:
  struct Join {
    bool finished;  // Otherwise the time is that at which it was given up.
    double seconds;
  };
  struct Freshness {
    double median_age_seconds;
    double frames_per_second;
    double bytes_per_second;
  };
  struct Watch {
    std::function<void()> on_joined;
    Clock::duration warm_up;
    Clock::duration window;
    std::function<uint64_t()> bytes;  // What the link has carried towards the subscriber.
  };

  // `host` is where the broker listens. Each tick moves every entity.
  explicit ServedSwarm(uint32_t entities, const std::string& host = "127.0.0.1");
  ~ServedSwarm();

  // On loopback.
  const std::string& endpoint() const { return endpoint_; }
  // The frames alone, with no envelope, as a subscriber on loopback gets them.
  double state_bytes() const { return state_bytes_; }
  double frame_bytes() const { return frame_bytes_; }

  // From making a bus until its mirror is verified, when it calls `on_end`. Not while it ticks.
  Join MeasureJoin(const std::string& endpoint, Clock::duration patience,
                   const std::function<void()>& on_end) const;

  void StartTicking();
  // The age is the time since the publisher began the tick that the mirror shows, sampled every
  // millisecond. It owes nothing to what the mirror says of its own age.
  Freshness MeasureFreshness(const std::string& endpoint, const Watch& watch) const;

 private:
  void MeasureSizes();
  void Tick();
  void Run();

  const uint16_t port_;
  const std::string endpoint_;
  const Broker broker_;
  Swarm swarm_;
  const std::unique_ptr<Source> source_;
  double state_bytes_ = 0;
  double frame_bytes_ = 0;
  mutable std::mutex mutex_;                    // Guards the next one.
  std::vector<Clock::time_point> tick_starts_;  // By tick.
  std::atomic<bool> ticking_ = false;
  std::atomic<bool> stopping_ = false;
  std::future<void> publisher_;
};

}  // namespace mirrorbus::bench
