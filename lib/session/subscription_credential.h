// A subscription's credential: when to subscribe with one, when to renew it, and what a refusal
// means. It has no socket and no clock.
#pragma once

#include <algorithm>
#include <utility>

#include "lib/session/secret_source.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {

class SubscriptionCredential {
 public:
  const SecretSource& source() const { return source_; }
  // Whether the broker has the channel. A credential then goes in Renew, and not in Subscribe.
  bool open() const { return stage_ != AdmissionStage::kClosed; }
  // Why the mirror is paused. A renewal that fails does not pause one that is being served.
  absl::Status refusal() const {
    return stage_ == AdmissionStage::kAdmitted ? absl::OkStatus() : source_.refusal();
  }
  // When to run the application's callback next, while there is a session.
  wire::Time NextCallbackTime() const {
    if (!source_.renewable()) return wire::kNever;
    return std::max(open() ? renew_at_ : wire::Time(), source_.next_try());
  }

  absl::Status Replace(SecretSource::Secret given) {
    MB_RETURN_IF_ERROR(source_.Replace(std::move(given)));
    renew_at_ = {};
    replaced_ = open();
    return absl::OkStatus();
  }
  // As SecretSource::OnAnswer.
  bool OnAnswer(const absl::StatusOr<Credential>& answer, wire::Time now) {
    if (!source_.OnAnswer(answer, now)) return false;
    renew_at_ =
        answer->expires_in ? SecretSource::RenewalTime(*answer->expires_in, now) : wire::kNever;
    if (stage_ == AdmissionStage::kAdmitted) source_.OnAccepted();
    return true;
  }
  void OnSubscribed() { stage_ = AdmissionStage::kApplied; }
  void OnServing() {
    if (stage_ != AdmissionStage::kApplied) return;
    stage_ = AdmissionStage::kAdmitted;
    source_.OnAccepted();
  }
  // Returns whether to subscribe again in this session.
  bool OnRefused(const absl::Status& cause, wire::Time now) {
    const bool replaced = replaced_;
    OnClosed();
    if (!replaced) source_.OnRefused(cause, now);
    return replaced || source_.renewable();
  }
  void OnClosed() {
    stage_ = AdmissionStage::kClosed;
    replaced_ = false;
  }

 private:
  enum class AdmissionStage { kClosed, kApplied, kAdmitted };

  SecretSource source_{"credential", kMaxCredentialBytes};
  AdmissionStage stage_ = AdmissionStage::kClosed;
  wire::Time renew_at_ = wire::kNever;
  bool replaced_ = false;  // A refusal may be of an older credential than the present one.
};

}  // namespace mirrorbus::client
