// A named number that mirrorbus-bench can measure. To add one, add a file to figures/ that holds a
// constant Figure.
#pragma once

#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "examples/common/processes.h"
#include "tests/bench/system.h"

namespace mirrorbus::bench {

// With --quick, a figure should take under 20 s at these values.
struct Effort {
  int rounds;
  Clock::duration duration;  // Of each timed trial.
};

struct Result {
  double value;
  std::string detail;  // What it was worked out from.
};

// Thrown by a figure whose peer is not installed.
struct Skipped : std::runtime_error {
  using runtime_error::runtime_error;
};

struct Target {
  enum Bound { kAtMost, kAtLeast, kNone };
  Bound bound;
  double value;

  bool MetBy(double figure) const { return bound == kAtMost ? figure <= value : figure >= value; }
};

struct Figure {
  using Measure = Result (*)(const Effort&);
  // Adds itself to All().
  Figure(std::string_view name, Target target, Measure measure);
  static const std::map<std::string_view, const Figure*>& All();

  Target target;
  Measure measure;
};

// For a figure that makes buses itself, and would leave later figures a heap that it has used.
Result InOwnProcess(const std::function<Result()>& measure);

// The same, for a value that holds no pointers.
template <class Measure, class Value = std::invoke_result_t<Measure>>
Value PlainInOwnProcess(Measure measure) {
  const examples::Shared<Value> value;
  InOwnProcess([&] {
    *value = measure();
    return Result{};
  });
  return *value;
}

double Median(std::vector<double> values);

// The median of each measurement. They take turns, so that a noisy spell hits them all alike.
std::vector<double> Medians(int rounds, const std::vector<std::function<double()>>& measurements);

inline double Seconds(Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

}  // namespace mirrorbus::bench
