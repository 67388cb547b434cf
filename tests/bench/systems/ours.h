// For figures that use mirrorbus itself.
#pragma once

#include <cmath>
#include <stdexcept>

#include "mirrorbus/mirror.h"
#include "tests/bench/system.h"

namespace mirrorbus::bench {

inline void Check(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

// Whether a mirrored drone has every field of an entity. The tolerance is for its position.
template <class View>
bool Matches(const View& d, const Entity& e, float tolerance) {
  const auto near = [tolerance](float a, float b) { return std::abs(a - b) <= tolerance; };
  return d.id() == e.id && near(d.x(), e.x) && near(d.y(), e.y) && near(d.z(), e.z) &&
         d.vx() == e.vx && d.vy() == e.vy && d.vz() == e.vz && d.yaw() == e.yaw && d.hp() == e.hp &&
         d.kind() == e.kind && d.flags() == e.flags && d.owner() == e.owner && d.name() == e.Name();
}

// What Ours() and OursQuantised() subscribe with.
class MirrorSink : public Sink {
 public:
  virtual Mirror& mirror() = 0;
};

}  // namespace mirrorbus::bench
