#include "lib/session/session_token.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {

absl::Status SessionToken::Replace(std::string token, GetToken get_token) {
  absl::StripAsciiWhitespace(&token);
  SecretSource::Secret given{std::move(token)};
  if (get_token) {
    given.callback = [get_token = std::move(get_token)]() -> absl::StatusOr<Credential> {
      MB_ASSIGN_OR_RETURN(std::string fresh, get_token());
      absl::StripAsciiWhitespace(&fresh);
      return Credential{std::move(fresh)};
    };
  }
  MB_RETURN_IF_ERROR(source_.Replace(std::move(given)));
  next_.reset();
  needed_at_ = wire::Time();
  replacing_ = true;
  return absl::OkStatus();
}

const std::optional<std::string>& SessionToken::Obtain(wire::Time now) {
  if (!source_.renewable() && now >= source_.next_try()) next_ = source_.given().fixed;
  return next_;
}

std::optional<std::string> SessionToken::ForHello(wire::Time now) {
  needed_at_ = Obtain(now) ? wire::kNever : now;
  return next_;
}

void SessionToken::OnWelcome(uint64_t life_us, wire::Time now) {
  source_.OnAccepted();
  replacing_ = false;
  next_.reset();
  const std::chrono::microseconds life(std::min(life_us, uint64_t{1} << 52));
  needed_at_ =
      life_us != 0 && source_.renewable() ? SecretSource::RenewalTime(life, now) : wire::kNever;
}

void SessionToken::OnRefused(const absl::Status& cause, wire::Time now) {
  source_.OnRefused(cause, now);
  OnLost();
}

void SessionToken::OnLost() {
  next_.reset();
  needed_at_ = wire::kNever;
  unanswered_ = 0;
  replacing_ = false;
}

std::optional<std::string> SessionToken::ForRenewal(wire::Time now) {
  if (now < needed_at_ || !Obtain(now)) return std::nullopt;
  needed_at_ = wire::kNever;
  ++unanswered_;
  return std::exchange(next_, std::nullopt);
}

void SessionToken::OnRenewed(uint64_t life_us, std::string_view error, wire::Time now) {
  // Only the answer to the newest token counts.
  if (unanswered_ == 0 || --unanswered_ != 0 || needed_at_ != wire::kNever) return;
  if (error.empty()) return OnWelcome(life_us, now);
  source_.OnRefused(absl::UnauthenticatedError(Absl(error)), now);
  needed_at_ = now;
  replacing_ = false;
}

wire::Time SessionToken::Deadline() const {
  // Only a refusal sets a time for a fixed token. Flush follows each other change.
  return source_.renewable() || refusal().ok() ? wire::kNever
                                               : std::max(needed_at_, source_.next_try());
}

wire::Time SessionToken::NextCallbackTime() const {
  return source_.renewable() && !next_ ? std::max(needed_at_, source_.next_try()) : wire::kNever;
}

void SessionToken::Ask(wire::Time now) {
  if (now < NextCallbackTime()) return;
  absl::StatusOr<Credential> answer = source_.Ask();
  if (source_.OnAnswer(answer, now)) next_ = std::move(answer->value);
  replacing_ &= next_.has_value();
}

}  // namespace mirrorbus::client
