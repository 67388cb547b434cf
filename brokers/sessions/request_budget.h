// Holds a session to limits.requests_per_second, without blaming its client for the bursts that
// reconnecting, recovering or a delay on the way make of its requests.
#pragma once

#include <cstddef>

#include "lib/wire/envelope.h"
#include "mirrorbus/entity.h"

namespace mirrorbus::broker {

class RequestBudget {
 public:
  // What each open channel adds to the rate, for the library's own requests on it.
  static constexpr double kPerChannel = 4;

  enum class Kind {
    kFree,       // The client does not choose how many of these it sends.
    kOnChannel,  // It is about a channel that is open.
    kOpening,
  };
  static Kind KindOf(const fb::Note& note);

  // The session's first `reopened` channels are those of a former one, and cost nothing.
  void Start(size_t rate, size_t reopened, wire::Time now);
  // Call it for each message, before any of its requests.
  void OnMessage(size_t channels, wire::Time now);
  // Spend and SpendOnWork return false if the client is over its limit.
  bool Spend(Kind kind, size_t count = 1);
  // Charges for the work that the last kOpening request has caused.
  bool SpendOnWork(size_t count);

 private:
  bool Take(size_t count);

  double rate_ = 0;
  double saved_ = 0;
  double channel_debt_ = 0;
  size_t channels_ = 0;
  size_t reopened_ = 0;
  bool reopening_ = false;
  wire::Time last_message_;
  wire::Time backlog_until_;  // Until then, more than a second's worth may be saved.
};

}  // namespace mirrorbus::broker
