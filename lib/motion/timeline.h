// The commits of one tier of a view: how often and how late they come, and so which moment to show.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>

#include "mirrorbus/entity.h"

namespace mirrorbus::motion {

// A length of time, or a time on the publisher's clock.
using Micros = int64_t;

inline constexpr Micros kSecond = 1'000'000;
// Times are cut to between 0 and this, so that no sum overflows and a double holds each exactly.
inline constexpr Micros kLatestTime = Micros{1} << 52;

inline Micros MicrosIn(Duration time) {
  return std::chrono::floor<std::chrono::microseconds>(time).count();
}

class Timeline {
 public:
  // `age` is that of the first state. It stands for the frames' lateness until that is measured.
  Timeline(uint64_t commit, Micros time, Micros age);
  // For a tier that starts at this time, beside one that is already shown.
  Timeline(const Timeline& nearest, Micros time);

  Micros newest() const { return newest_; }      // The time of its last commit.
  Micros interval() const { return interval_; }  // The usual time between frames.
  Micros delay() const { return delay_; }        // How far in the past it aims to be.
  std::optional<Micros> moment() const { return moment_; }

  // Notes that an entity has changed in the commit that is being taken, and returns when it began
  // to. It was last known to be unchanged at `known`, and `moving` if it changed then too.
  Micros OnChange(uint64_t commit, Micros time, Micros known, bool moving);
  // Ends a commit, which has brought the tier up to `time`, or left it alone if that is not new.
  void OnCommit(uint64_t commit, Micros time, std::optional<Micros> now);
  // Moves the moment on by `elapsed`, and by a little more or less until it has the right delay.
  void Advance(Micros elapsed, Micros now);

 private:
  struct LateFrame {
    Micros time = 0;
    Micros lateness = 0;  // From its commit to its arrival.
    Micros gap = 0;       // Since the frame before, or 0 if no entity moved through both.
  };

  void ChooseDelay();

  uint64_t commit_;
  Micros newest_;
  Micros interval_;
  Micros delay_;
  std::optional<Micros> moment_;
  Micros arrived_ = 0;  // When its last commit arrived.
  std::deque<Micros> gaps_;
  std::deque<LateFrame> frames_;
  // Of the commit that is being taken.
  bool changed_ = false;
  bool moving_ = false;
};

}  // namespace mirrorbus::motion
