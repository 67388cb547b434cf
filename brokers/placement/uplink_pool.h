// A broker's connections to other brokers: one for each, made when it is first needed.
#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <utility>

#include "brokers/common/broker_context.h"
#include "brokers/topic/remote/uplink.h"

namespace mirrorbus::broker {

// It must outlive the topics and requests that use its uplinks.
class UplinkPool {
 public:
  UplinkPool(Dial dial, Logger logger) : dial_(std::move(dial)), logger_(std::move(logger)) {}

  const std::map<std::string, Uplink>& all() const { return uplinks_; }
  Uplink& To(const std::string& endpoints, Time now) {
    const auto log = [this](const std::string& line) {
      if (logger_) logger_(line);
    };
    return uplinks_.try_emplace(endpoints, endpoints, dial_, now, log).first->second;
  }

  void Wake() {
    for (auto& [endpoints, uplink] : uplinks_) uplink.Wake();
  }
  Time Deadline() const {
    Time due = wire::kNever;
    for (const auto& [endpoints, uplink] : uplinks_) due = std::min(due, uplink.Deadline());
    return due;
  }

  // Reads and flushes the uplinks that are due, and calls `process_pending` after each step. Closes
  // those that nothing uses, unless they are in `kept`.
  void Run(Time now, std::span<const std::string> kept, const auto& process_pending) {
    for (auto it = uplinks_.begin(); it != uplinks_.end();) {
      Uplink& uplink = it->second;
      if (uplink.Deadline() <= now) {
        for (int count = 0; count < kMessagesPerRound && uplink.Receive(now); ++count)
          process_pending();
        uplink.Flush(now);
        process_pending();
      }
      const bool spare = uplink.unused() && std::ranges::count(kept, it->first) == 0;
      it = spare ? uplinks_.erase(it) : std::next(it);
    }
  }

 private:
  // Under a flood from one uplink, everything else gets its turn after this many messages.
  static constexpr int kMessagesPerRound = 256;

  const Dial dial_;
  const Logger logger_;
  std::map<std::string, Uplink> uplinks_;
};

}  // namespace mirrorbus::broker
