#include "lib/session/secret_source.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "absl/strings/str_cat.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {
namespace {

constexpr Duration kLeastAskInterval = std::chrono::milliseconds(250);
constexpr Duration kFirstRefusalWait = std::chrono::seconds(1);
constexpr Duration kLongestRefusalWait = std::chrono::seconds(30);
constexpr Duration kLongestSecretLife = std::chrono::years(50);

}  // namespace

absl::Status SecretSource::CheckSize(const std::string& secret) const {
  if (secret.size() <= max_bytes_) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("a ", noun_, " has at most ", max_bytes_, " bytes"));
}

absl::Status SecretSource::Replace(Secret given) {
  MB_RETURN_IF_ERROR(CheckSize(given.fixed));
  if (given.callback && !given.fixed.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("give a ", noun_, " or a callback for one, not both"));
  }
  given_ = std::move(given);
  OnAccepted();
  next_try_ = {};
  return absl::OkStatus();
}

absl::StatusOr<Credential> SecretSource::Ask() const try {
  return GetCredential(given_.callback)();
} catch (const std::exception& error) {
  return absl::UnknownError(error.what());
}

bool SecretSource::OnAnswer(const absl::StatusOr<Credential>& answer, wire::Time now) {
  next_try_ = now + kLeastAskInterval;
  const absl::Status fault = answer.ok() ? CheckSize(answer->value) : answer.status();
  if (fault.ok()) return true;
  Pause(absl::UnauthenticatedError(
            absl::StrCat("the ", noun_, " callback failed: ", fault.message())),
        now);
  return false;
}

void SecretSource::OnRefused(const absl::Status& cause, wire::Time now) {
  if (std::exchange(refused_, true) || !renewable()) Pause(cause, now);
}

void SecretSource::OnAccepted() {
  refusal_ = absl::OkStatus();
  refused_ = false;
  wait_ = {};
}

void SecretSource::Pause(absl::Status cause, wire::Time now) {
  refusal_ = std::move(cause);
  wait_ = std::clamp(2 * wait_, kFirstRefusalWait, kLongestRefusalWait);
  next_try_ = now + wait_;
}

wire::Time SecretSource::RenewalTime(Duration life, wire::Time now) {
  return now + std::max(kLeastAskInterval, std::min(life, kLongestSecretLife) / 4 * 3);
}

}  // namespace mirrorbus::client
