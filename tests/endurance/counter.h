// What the counter's clients and its authority share.
#pragma once

#include "counter_mirrorbus.h"
#include "mirrorbus/bus.h"

namespace mirrorbus::test {

using endurance::Counter;

inline constexpr char kCounterTopic[] = "counters";
inline constexpr char kAddMutator[] = "add";

inline absl::Status AddToCounter(Transaction& transaction, endurance::mb::CounterView by) {
  const auto counter = transaction.Get<Counter>(by.name());
  const int64_t sum = (counter ? counter->value() : 0) + by.value();
  transaction.Put<Counter>({.name = std::string(by.name()), .value = sum});
  transaction.SetResult(sum);
  return absl::OkStatus();
}

}  // namespace mirrorbus::test
