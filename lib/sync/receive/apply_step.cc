#include "lib/sync/receive/apply_step.h"

#include <utility>

namespace mirrorbus::sync {

void ApplyStep::Run() {
  const auto check = [this](const wire::Frame& checked, std::optional<CheckFailure>& outcome) {
    absl::Status status = wire::CheckFrame(checked, *store, contents, limits);
    if (status.ok()) return true;
    if (!outcome) outcome = {std::move(status), contents.passed};
    return false;
  };
  if (!check(frame, refusal)) return;
  for (const wire::Frame& fetched : ranges) {
    if (check(fetched, late_refusal)) wire::ApplyFrame(contents, *store);
  }
  if (!ranges.empty()) check(frame, late_refusal);
  ranges.clear();
  if (compares) store->ScrubAll();
  if (frame.kind == wire::FrameKind::kDelta) stale_refs = wire::ApplyFrame(contents, *store);
  if (compares) differing = wire::DifferingRanges(frame, *store);
  store->Repack();
}

}  // namespace mirrorbus::sync
