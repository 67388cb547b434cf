// Recordings of real clients and a real broker, from which the seeds are made.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "tests/fuzz/actor.h"
#include "tests/fuzz/script.h"

namespace mirrorbus::fuzz {

// A network without faults. On each, the broker and each role draw the same random numbers,
// so that recorded messages name the right sessions and epochs when they are played back.
class Studio {
 public:
  explicit Studio(bool with_broker);
  std::unique_ptr<Actor> Cast(Role role);
  sim::Net& net() { return net_; }

 private:
  sim::Dice dice_{1};
  sim::Net net_{dice_, 1000};
};

struct Recording {
  Script to_broker;  // Routes tell the clients apart.
  std::vector<std::pair<Role, Script>> to_clients;
};

std::vector<Recording> RecordScenes();

}  // namespace mirrorbus::fuzz
