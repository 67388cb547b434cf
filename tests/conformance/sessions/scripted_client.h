// The application in a session vector: it makes the calls that steps name, and says what it sees.
#pragma once

#include <map>
#include <string>

#include "accounts_mirrorbus.h"
#include "mirrorbus/bus.h"
#include "tests/conformance/vector_file.h"

namespace mirrorbus::conformance {

// No timeout or heartbeat falls within a vector.
inline constexpr Duration kSessionTimeout = std::chrono::minutes(10);

// The mutator "transfer".
absl::Status RunTransfer(Transaction& tx, ::vectors::mb::TransferView transfer);

class ScriptedClient {
 public:
  ScriptedClient(Bus& bus, const Step& subscribe);
  ScriptedClient(const ScriptedClient&) = delete;
  ScriptedClient& operator=(const ScriptedClient&) = delete;

  // Throws if the call is unknown, or fails.
  void Call(const Step& step);
  // A step's "out", less what was sent. Events and outcomes are those since the last time.
  Step Observe();

 private:
  void CallMap(const Step& step);

  Step events_ = Step::array();
  Step outcomes_ = Step::array();
  Step emitted_ = Step::array();
  std::map<std::string, SharedMap> maps_;
  Mirror mirror_;
};

}  // namespace mirrorbus::conformance
