// The token of a bus's sessions: one for each Hello, and another before that expires. It has no
// socket and no clock.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "lib/session/secret_source.h"

namespace mirrorbus::client {

class SessionToken {
 public:
  // White space around a token is dropped: one from a file often ends in a newline.
  absl::Status Replace(std::string token, GetToken get_token);
  bool empty() const { return source_.empty(); }
  const absl::Status& refusal() const { return source_.refusal(); }
  // The application has replaced the token, and the broker may yet end the session for that.
  bool replacing() const { return replacing_; }

  // The token for a Hello: the same one until it is accepted or refused. Nothing if there is none.
  std::optional<std::string> ForHello(wire::Time now);
  // `life_us` is as in a Welcome. The broker says how long a token holds, so no clocks need agree.
  void OnWelcome(uint64_t life_us, wire::Time now);
  void OnRefused(const absl::Status& cause, wire::Time now);
  void OnLost();

  // During a session, gives a token if one should be sent in a Renew note now.
  std::optional<std::string> ForRenewal(wire::Time now);
  void OnRenewed(uint64_t life_us, std::string_view error, wire::Time now);

  // When ForHello or ForRenewal could give a fixed token again, after it was refused.
  wire::Time Deadline() const;
  // When to call Ask.
  wire::Time NextCallbackTime() const;
  void Ask(wire::Time now);

 private:
  // Nothing until the application has answered, or a refused token may be tried again.
  const std::optional<std::string>& Obtain(wire::Time now);

  SecretSource source_{"token", kMaxTokenBytes};
  std::optional<std::string> next_;
  wire::Time needed_at_ = wire::kNever;
  bool replacing_ = false;
  size_t unanswered_ = 0;  // Renew notes that the broker has yet to answer.
};

}  // namespace mirrorbus::client
