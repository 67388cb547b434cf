// The calls that an authority has taken and has yet to answer. Each is in its client's record, so
// it commits, is abandoned and is taken over together with the application's state.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "lib/rows/builtin.h"
#include "lib/writes/log_format.h"
#include "lib/writes/mutator_runner.h"
#include "mirrorbus/published_collection.h"

namespace mirrorbus::client {

class OpenCalls {
 public:
  OpenCalls(detail::RowWriter& records, MutatorRunner& runner, const bool& closed)
      : records_(records), runner_(runner), closed_(closed) {}

  // Runs a call's handler. The packed result is the answer or, if the call stays open, its id.
  absl::StatusOr<std::vector<uint8_t>> Start(MutatorRunner::MutationCaller caller,
                                             const wire::LogEntry& entry);
  // Runs the calls that were resumed and, after Recheck, those that no handler is working on.
  void Deliver();
  // Call this after a takeover (`inherited`) or an Abandon has changed the records.
  void Recheck(bool inherited) { needs_recheck_ |= inherited || has_deferred_; }
  // Drops the answers with these ids, 8 bytes each.
  void OnHeard(uint64_t client, state::Bytes ids);

  bool HasOpen(uint64_t client) const;
  bool needs_recheck() const { return needs_recheck_; }
  uint64_t refused() const { return refused_; }

 private:
  using CallKey = std::pair<uint64_t, uint64_t>;  // The client, and the call's id.

  // Points into the record, so it is valid until that is edited.
  std::vector<PackedOutcome> CallsOf(uint64_t client) const;
  void DropIf(uint64_t client, absl::FunctionRef<bool(const PackedOutcome&)> drop);
  // Adds a call to the record, in place of any with the same id.
  void Record(uint64_t client, const PackedOutcome& call);
  void RestartOrphans();
  // `run` is the handler or a continuation. Unless it defers, the record gets the call's end.
  void Continue(CallKey key,
                absl::FunctionRef<absl::Status(const MutatorRunner::MutationCaller&)> run);

  PublishedCollection<builtin::ClientRecord> records_;
  MutatorRunner& runner_;
  const bool& closed_;
  std::map<CallKey, std::shared_ptr<Continuation>> waiting_;
  bool has_deferred_ = false;
  bool needs_recheck_ = false;
  uint64_t refused_ = 0;
};

}  // namespace mirrorbus::client
