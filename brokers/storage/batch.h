// The work that a hub hands to storage at one time: all that came up during the batch before.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "brokers/storage/database.h"
#include "lib/state/store.h"

namespace mirrorbus::storage {

// One topic's work in a batch. A topic has at most one job under way.
struct Job {
  enum class Kind {
    kLoad,      // Only the record is given.
    kAppend,    // A delta, or only a changed record.
    kCompact,   // The same, after which the topic's frames are replaced by a snapshot.
    kSnapshot,  // A whole state.
    kErase,
  };
  Kind kind = Kind::kLoad;
  TopicRecord record;
  std::vector<wire::Body> frames;
  std::vector<wire::Body> parts;  // If any, they are stored in place of a large delta.
  bool lengthy = false;           // Other topics should not wait for it.

  // ---- What Run fills in.
  absl::Status status;
  std::unique_ptr<state::Store> store;  // For kLoad and kSnapshot, with its digest checked.
  size_t snapshot_bytes = 0;            // These two are what is now stored, but for kAppend.
  size_t log_bytes = 0;
};

// It shares nothing that changes with the hub, so any thread may run it.
struct Batch {
  std::vector<Job> jobs;
  bool lengthy = false;  // It has one such job and nothing else, and runs beside other batches.
  std::optional<std::vector<Prefix>> prefixes;  // If they have changed.
  std::vector<Prefix> former_prefixes;          // What they were changed from.
  absl::Status prefixes_status;
  // These ask for the database's calls of the same names. A removal asks for a purge too.
  bool probe = false;
  bool purge = false;
  absl::Status probe_status;
  absl::StatusOr<bool> purged = true;
  // Removals that are stored, and go from batch to batch until a purge ends. They then join `jobs`.
  std::vector<Job> erased;

  // The jobs' writes share one commit, and so one sync.
  void Run(Database& database);
};

}  // namespace mirrorbus::storage
