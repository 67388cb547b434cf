// Seeded chance that gives the same numbers with every standard library.
#pragma once

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <random>
#include <stdexcept>
#include <string>

namespace mirrorbus::sim {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}
  uint64_t Bits() { return engine_(); }
  uint64_t Below(uint64_t limit) { return engine_() % limit; }
  bool Percent(int chance) { return static_cast<int>(Below(100)) < chance; }
  std::chrono::milliseconds Millis(uint64_t limit) {
    return std::chrono::milliseconds(Below(limit + 1));
  }
  template <class T>
  T Pick(std::initializer_list<T> options) {
    return options.begin()[Below(options.size())];
  }

 private:
  std::mt19937_64 engine_;
};

// A broken promise ends the run.
inline void Require(bool condition, const char* promise) {
  if (!condition) throw std::runtime_error(promise);
}

}  // namespace mirrorbus::sim
