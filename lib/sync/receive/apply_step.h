// The part of taking a frame whose time grows with the frame or the store.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "lib/wire/frame.h"

namespace mirrorbus::sync {

// It touches only its own fields, so any thread may run it.
struct ApplyStep {
  struct Refusal {
    absl::Status cause;
    wire::Limit passed;  // If the cause is ResourceExhausted.
  };

  std::unique_ptr<state::Store> store;  // From Store::Lend.
  wire::Frame frame;                    // A delta, or digests.
  wire::Limits limits;
  std::vector<wire::Frame> ranges;  // They are applied first.
  bool compares = false;            // It rehashes the store, and finds the ranges that differ.

  // ---- What Run fills in.
  std::optional<Refusal> refusal;       // Of the frame. Then nothing has changed.
  std::optional<Refusal> late_refusal;  // Of the ranges, or of the frame once they were applied.
  wire::Contents contents;
  uint64_t stale_refs = 0;
  std::vector<state::SlotRange> differing;

  void Run();
};

}  // namespace mirrorbus::sync
