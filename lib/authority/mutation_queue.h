// The order in which an authority takes writes: each entry of a client's log once, with no gaps.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/authority/open_calls.h"
#include "lib/loop/bus_core.h"
#include "lib/rows/builtin.h"
#include "lib/wire/envelope.h"
#include "lib/wire/log_entry.h"
#include "lib/writes/collection_writer.h"
#include "lib/writes/elapsed_clock.h"
#include "lib/writes/log_format.h"
#include "lib/writes/mutator_runner.h"
#include "mirrorbus/published_collection.h"

namespace mirrorbus::client {

class MutationQueue {
 public:
  // Past these limits entries are dropped and counted. A client's next note shows the gap, and its
  // record then asks for them again.
  static constexpr size_t kMaxQueuedBytes = size_t{16} << 20;        // Of notes awaiting Poll.
  static constexpr size_t kMaxBacklogBytes = size_t{8} << 20;        // Of one client's backlog.
  static constexpr size_t kMaxAllBacklogsBytes = size_t{256} << 20;  // Of all backlogs together.

  MutationQueue(BusCore& bus, uint64_t epoch, CollectionWriter& records, MutatorRunner& runner,
                const bool& closed)
      : bus_(bus),
        epoch_(epoch),
        records_(records),
        edits_(records.edits()),
        runner_(runner),
        closed_(closed),
        clock_(bus.network()),
        calls_(records, runner, closed) {}

  void OnNote(const fb::Inputs& inputs);
  void Deliver();
  // Whether a mutation of this client's has started and waits for Deferred::Resume.
  bool HasDeferredMutation(uint64_t client);
  void Forget(uint64_t client);
  // Makes the client's record say which parts of its next write need not be sent again.
  void RecordParts(uint64_t client);

  void OnInput(state::Bytes descriptor,
               std::function<void(ClientId, const detail::RowView&)> callback);
  OpenCalls& calls() { return calls_; }
  uint64_t skipped() const { return skipped_; }
  uint64_t dropped() const { return dropped_; }

  // Is given the fields of each write that is about to run.
  std::function<void(ClientId, state::Bytes)> before_write;
  // Is offered each mutation first. If it returns a packed result, which is empty for none, the
  // mutation is confirmed, and neither its mutator nor `after_mutation` runs.
  std::function<std::optional<state::Bytes>(ClientId, const wire::LogEntry&)> try_in_place;
  // Runs after each mutation, with whether it was confirmed. It must call `write_record` before it
  // lets the application run, since the application may commit or abandon.
  std::function<void(bool, absl::FunctionRef<void()> write_record)> after_mutation;

 private:
  // What a client's record is about to say. A run of mutations writes the record only once.
  struct RecordUpdate {
    uint64_t client = 0;
    uint64_t taken = 0;
    size_t recorded_bytes = 0;  // The size of the outcomes that the record already holds.
  };
  struct WaitingEntry {
    bool mutation = false;
    std::string name;
    std::vector<uint8_t> fields;
    int64_t deadline = 0;
    std::string refusal;

    bool starts_arguments() const { return mutation && name == kMoreArguments; }
    size_t cost() const { return sizeof *this + name.size() + fields.size() + refusal.size(); }
  };
  // One client's entries that cannot run yet. They wait for a deferred mutation, for the client to
  // ack earlier outcomes, or for the rest of their arguments.
  struct ClientBacklog {
    uint64_t log = 0;
    uint64_t first = 0;
    std::string user;
    std::deque<WaitingEntry> entries;
    size_t bytes = 0;
    std::shared_ptr<Continuation> continuation;  // Set while the first mutation is deferred.
  };
  struct EntryContext {
    uint64_t client = 0;
    uint64_t log = 0;
    uint64_t number = 0;  // A long mutation has the number of its last entry.
    std::string_view user;
    int64_t deadline = 0;      // On `clock_`; 0 for none.
    std::string_view refusal;  // If not empty, why the broker forbids the write.
  };
  struct InputHandler {
    explicit InputHandler(const schema::TypePtr& type) : codec(type) {}
    InputCodec codec;
    std::deque<std::function<void(ClientId, const detail::RowView&)>> callbacks;
  };

  void TakeBatch(const fb::InputsT& batch);
  // Whether entries before the batch are missing. If so, the record asks the client for them.
  bool FindGap(const fb::InputsT& batch, const ClientBacklog* backlog);
  // Starts a RecordUpdate unless one is open. False if the client's record has another log.
  bool BeginUpdate(uint64_t client, uint64_t log);
  bool HasRoomForOutcomes() const;
  void WriteUpdate();
  void DropAcked(uint64_t client, uint64_t acked);
  // Null if the client has no backlog. One that no longer follows on from the record is dropped.
  ClientBacklog* BacklogOf(uint64_t client);
  bool IsFull(const ClientBacklog& backlog) const;
  void AddToBacklog(ClientBacklog& backlog, const EntryContext& context,
                    const wire::LogEntry& entry);
  // Replaces a waiting entry with one that is rejected in its turn, unless it has started.
  void Withdraw(ClientBacklog& backlog, size_t index);
  void RunBacklog(uint64_t client);
  void StartCall(const EntryContext& context, const wire::LogEntry& entry);
  // These return the continuation of a mutation that is deferred, and so not yet taken.
  std::shared_ptr<Continuation> Run(const EntryContext& context, const wire::LogEntry& entry);
  std::shared_ptr<Continuation> RecordOutcome(const EntryContext& context,
                                              const absl::Status& status);
  // Adds the entry to the RecordUpdate. `body` is the packed result or, with an error, its reason.
  bool MarkTaken(const EntryContext& context, absl::StatusCode code, state::Bytes body);
  // Fails if the entry is withdrawn, forbidden, late or too large.
  absl::Status CheckRunnable(const EntryContext& context, const wire::LogEntry& entry);
  static MutatorRunner::MutationCaller CallerOf(const EntryContext& context);
  size_t CountBacklogBytes() const;

  BusCore& bus_;
  const uint64_t epoch_;
  PublishedCollection<builtin::ClientRecord> records_;
  OpenEdits& edits_;
  MutatorRunner& runner_;
  const bool& closed_;
  ElapsedClock clock_;
  OpenCalls calls_;

  std::vector<fb::InputsT> batches_;
  size_t queued_bytes_ = 0;
  std::map<uint64_t, ClientBacklog> backlogs_;
  size_t backlog_bytes_ = 0;
  std::list<InputHandler> handlers_;
  std::optional<RecordUpdate> update_;
  std::vector<uint8_t> outcomes_;
  uint64_t skipped_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace mirrorbus::client
