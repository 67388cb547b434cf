// Brokers and programs on simulated time, for tests that script each fault.
#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <string_view>

#include "lib/client/access.h"
#include "tests/simulation/network/net.h"
#include "world_mirrorbus.h"

namespace mirrorbus::sim {

class Scene : public testing::Test {
 protected:
  struct Program {
    Port& port;
    Bus bus;
    bool frozen = false;

    // With `closed`, its broker sees the connection close.
    void Kill(bool closed) {
      port.Kill(closed);
      bus.Poll();
    }
  };

  Program& Start(std::string_view endpoints = "0") {
    auto port = std::make_unique<Port>(net_, endpoints);
    Port& kept = *port;
    programs_.push_back(
        {kept, detail::Access::OnNetwork(std::move(port), true, {.linger = {}}).value()});
    return programs_.back();
  }

  // False if the time passes first.
  bool RunUntil(const std::function<bool()>& done, Duration most = std::chrono::seconds(30)) {
    for (const Time end = net_.now() + most; !done(); PollAll()) {
      if (net_.now() >= end) return false;
      net_.Advance(kTick);
    }
    return true;
  }
  void RunFor(Duration time) {
    RunUntil([] { return false; }, time);
  }

  // Only the programs run.
  void PauseBrokers(Duration time) {
    for (Duration passed{}; passed < time; passed += kTick) {
      for (Program& program : programs_) program.port.clock_ahead += kTick;
      PollAll();
    }
    for (Program& program : programs_) program.port.clock_ahead -= time;
    net_.Advance(time);
  }

  Dice dice_{1};
  Net net_{dice_, 1000};

 private:
  static constexpr Duration kTick = std::chrono::milliseconds(10);

  void PollAll() {
    for (Program& program : programs_) {
      if (!program.frozen) program.bus.Poll();
    }
  }

  std::list<Program> programs_;
};

}  // namespace mirrorbus::sim
