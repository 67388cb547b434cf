// Gives a session vector's steps to a client, in a broker's place. README.md has the format.
#pragma once

#include <cstdint>

#include "lib/sync/link/note_differences.h"
#include "tests/conformance/sessions/scripted_client.h"
#include "tests/conformance/station.h"

namespace mirrorbus::conformance {

class SessionPlayer {
 public:
  // Takes the vector's first step, which Take must get too.
  explicit SessionPlayer(const Step& subscribe);

  // Returns the step's "out".
  Step Take(const Step& step);

 private:
  void Deliver(Letter letter);
  void ReadSent();

  Station station_;
  ScriptedClient client_;
  sync::DifferenceReader differences_;
  Step sent_ = Step::array();
  uint64_t messages_delivered_ = 0;
  uint64_t notes_delivered_ = 0;
  uint64_t last_message_read_ = 0;
  uint64_t notes_read_ = 0;
  uint32_t last_request_ = 0;
};

}  // namespace mirrorbus::conformance
