// The state that a sender's frames lead to. Chance never finds the digest of a frame that it has
// changed, and without that the frame would go no further than the first replica.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "lib/wire/frame.h"
#include "tests/simulation/network/net.h"

namespace mirrorbus::fuzz {

inline constexpr wire::ReceiverLimits kFuzzLimits{
    .entities = 4096, .bytes = 16 << 20, .value_bytes = 1 << 20};

class Shadow {
 public:
  // Checks a frame and applies it, whatever base it names. False if it is refused.
  bool Take(const wire::Body& body);
  // Null before the first baseline.
  state::Store* store() const { return store_.get(); }

 private:
  std::unique_ptr<state::Store> store_;
};

// Gives each frame that travels in one piece the digest of the state that it leads to, unless its
// time is odd.
class Sealer {
 public:
  void Seal(sim::Packet& packet);

 private:
  std::map<std::pair<std::string, uint32_t>, Shadow> shadows_;  // By route and channel.
};

}  // namespace mirrorbus::fuzz
