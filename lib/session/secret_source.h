// A token or a credential: when to ask the application for one, and what a refusal means. It has no
// socket and no clock.
#pragma once

#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "lib/wire/message.h"
#include "mirrorbus/credential.h"

namespace mirrorbus::client {

class SecretSource {
 public:
  // A fixed secret, a callback that gives one, or neither.
  struct Secret {
    std::string fixed;
    GetCredential callback;
  };

  // `noun` names the secret in errors.
  SecretSource(const char* noun, size_t max_bytes) : noun_(noun), max_bytes_(max_bytes) {}

  // Takes a new secret and forgets all refusals. An error changes nothing.
  absl::Status Replace(Secret given);
  const Secret& given() const { return given_; }
  bool renewable() const { return given_.callback != nullptr; }
  bool empty() const { return !renewable() && given_.fixed.empty(); }
  // Why no secret has been accepted. OK until the application should see that.
  const absl::Status& refusal() const { return refusal_; }
  // Before this time, no secret is to be asked for or tried again.
  wire::Time next_try() const { return next_try_; }

  // Runs a copy of the callback, so that it may replace or drop this object.
  absl::StatusOr<Credential> Ask() const;
  // Takes the result of Ask. Returns false if it holds no secret that can be sent.
  bool OnAnswer(const absl::StatusOr<Credential>& answer, wire::Time now);
  // The first refusal of a callback's secret is not shown, since its next one usually works.
  void OnRefused(const absl::Status& cause, wire::Time now);
  void OnAccepted();

  // When to replace a secret that holds for `life` from now.
  static wire::Time RenewalTime(Duration life, wire::Time now);

 private:
  absl::Status CheckSize(const std::string& secret) const;
  void Pause(absl::Status cause, wire::Time now);

  const char* const noun_;
  const size_t max_bytes_;
  Secret given_;
  absl::Status refusal_;
  bool refused_ = false;  // A secret has been refused since one was last accepted.
  wire::Time next_try_;
  Duration wait_{};
};

}  // namespace mirrorbus::client
