// For figures that look inside a mirrorbus subscriber.
#pragma once

#include "mirrorbus/mirror.h"
#include "tests/bench/system.h"

namespace mirrorbus::bench {

// What Ours() and OursQuantised() subscribe with.
class MirrorSink : public Sink {
 public:
  virtual Mirror& mirror() = 0;
};

}  // namespace mirrorbus::bench
