// Counts a broker's refusals by reason, and logs them at a limited rate.
#pragma once

#include <algorithm>
#include <string_view>

#include "brokers/common/broker_context.h"
#include "brokers/common/refusals.h"

namespace mirrorbus::broker {

class RefusalLog {
 public:
  // Past this rate, refusals are only counted. A second's worth can be saved up.
  static constexpr int kLinesPerSecond = 50;

  explicit RefusalLog(const BrokerContext& context) : context_(context) {}

  const RefusalCounts& counts() const { return counts_; }

  void Record(const Refusal& refusal, std::string_view user) {
    constexpr Duration kSecond = std::chrono::seconds(1);
    ++counts_[static_cast<size_t>(refusal.reason)];
    const Time until = std::max(allowance_used_until_, context_.now) + kSecond / kLinesPerSecond;
    if (!context_.logger || until > context_.now + kSecond) return;
    allowance_used_until_ = until;
    context_.Log(absl::StrCat("refused ", user.empty() ? "a client" : "user ", Absl(user), ": ",
                              refusal.status.message()));
  }

 private:
  const BrokerContext& context_;
  RefusalCounts counts_{};
  Time allowance_used_until_;
};

}  // namespace mirrorbus::broker
