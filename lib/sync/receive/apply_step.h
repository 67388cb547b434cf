// Checking and applying a heavy frame: the work that a replica gives to its offloader.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "lib/wire/frame.h"

namespace mirrorbus::sync {

// Run touches only these fields, so any thread may run it.
struct ApplyStep {
  struct CheckFailure {
    absl::Status cause;
    wire::Limit passed;  // If the cause is ResourceExhausted.
  };

  std::unique_ptr<state::Store> store;  // From Store::Lend.
  wire::Frame frame;                    // A delta, or digests.
  wire::ReceiverLimits limits;
  std::vector<wire::Frame> ranges;  // Fetched ranges, applied before `frame`.
  bool compares = false;            // Also rehash, and find the ranges that differ.

  // ---- What Run fills in.
  std::optional<CheckFailure> refusal;       // `frame` was refused, and nothing has changed.
  std::optional<CheckFailure> late_refusal;  // A range was refused, or `frame` after them.
  wire::Contents contents;
  uint64_t stale_refs = 0;
  std::vector<state::SlotRange> differing;

  void Run();
};

}  // namespace mirrorbus::sync
