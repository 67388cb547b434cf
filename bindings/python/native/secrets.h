// Tokens and credentials: a string, or a hook as _core/secrets.py makes it.
#pragma once

#include "bindings/python/native/arguments.h"
#include "bindings/python/native/handle.h"

namespace mirrorbus::python {

inline bool IsHook(nb::handle secret) { return PyCallable_Check(secret.ptr()) != 0; }

inline GetCredential GetCredentialIn(nb::handle function) {
  return [hook = Hook(function)]() -> absl::StatusOr<Credential> {
    const nb::gil_scoped_acquire held;
    try {
      const nb::object answer = hook();
      if (answer.is_none()) return absl::CancelledError("it is gone");
      if (nb::isinstance<nb::str>(answer)) return absl::UnknownError(BytesIn(answer));
      Credential credential{BytesIn(answer[0])};
      if (!answer[1].is_none()) credential.expires_in = DurationIn(nb::cast<double>(answer[1]));
      return credential;
    } catch (const std::exception& error) {
      return absl::InvalidArgumentError(error.what());
    }
  };
}

inline GetToken GetTokenIn(nb::handle function) {
  return [get = GetCredentialIn(function)]() -> absl::StatusOr<std::string> {
    absl::StatusOr<Credential> answer = get();
    if (!answer.ok()) return answer.status();
    return std::move(answer->value);
  };
}

}  // namespace mirrorbus::python
