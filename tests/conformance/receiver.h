// Gives a vector's steps to a mirror, and says what came of each. README.md has the format.
#pragma once

#include <optional>
#include <string>

#include "tests/conformance/station.h"
#include "tests/conformance/vector_file.h"

namespace mirrorbus::conformance {

class Receiver {
 public:
  Receiver();

  // The step's "out". Throws if it is a reply to something that the mirror has not asked.
  Step Take(const Step& step);
  // The request that awaits a reply, if any.
  const std::optional<Letter>& asking() const { return asking_; }

 private:
  Step Observe();

  Station station_{99};
  Mirror mirror_;
  Step events_ = Step::array();
  std::optional<Letter> asking_;
};

}  // namespace mirrorbus::conformance
