// Calls: requests to an authority that have a typed answer, and hold up none of a client's writes.
#pragma once

#include <cstddef>
#include <functional>

#include "absl/status/statusor.h"
#include "mirrorbus/detail/row.h"
#include "mirrorbus/entity.h"
#include "mirrorbus/write.h"

namespace mirrorbus {

inline constexpr size_t kMaxOpenCalls = 32;  // Of one client.

template <class Answer>
struct CallOutcome {
  // kConfirmed: it ran, and the mirror's verified state includes its writes. kRejected: it changed
  // nothing in the topic, and never will. kUnknown: it may have run, or may still.
  Fate fate = Fate::kUnknown;
  // A confirmed call has an error here only if the authority answered with another type.
  absl::StatusOr<typename Traits<Answer>::Value> answer;
};

template <class Answer>
using OnCallOutcome = std::function<void(const CallOutcome<Answer>&)>;

namespace detail {

// The row is valid until the mirror is next used.
using OnRawAnswer = std::function<void(Fate, const absl::StatusOr<RowView>& answer)>;

template <class Answer>
OnRawAnswer UntypedAnswer(OnCallOutcome<Answer> done) {
  return [done = std::move(done)](Fate fate, const absl::StatusOr<RowView>& row) {
    if (!done) return;
    if (!row.ok()) return done({fate, row.status()});
    done({fate, typename Traits<Answer>::View(*row).ToValue()});
  };
}

}  // namespace detail
}  // namespace mirrorbus
