// Where a broker keeps durable topics. docs/reference/file-formats.md describes the frames.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/wire/body.h"

namespace mirrorbus::storage {

// What is known of a stored topic without loading it.
struct TopicRecord {
  std::string name;
  uint64_t epoch = 0;
  uint64_t commit = 0;
  uint64_t digest = 0;
  uint64_t entities = 0;
  std::vector<std::string> types;
  bool claimed = false;    // An application is its authority.
  bool admits = false;     // That authority admits its subscribers.
  uint64_t fence = 0;      // In a cluster, that of the home which writes. It is not stored.
  bool published = false;  // It has a publisher, for whom a broker that loads it should wait.

  // A record that is not durable has no state, and only says who owns the topic.
  bool durable() const { return epoch != 0; }
  friend bool operator==(const TopicRecord&, const TopicRecord&) = default;
};

// The topics under it belong to an application, which that user runs.
struct Prefix {
  std::string text;
  std::string user;
  friend bool operator==(const Prefix&, const Prefix&) = default;
};

struct Catalog {
  std::vector<TopicRecord> topics;
  std::vector<Prefix> prefixes;
  bool unpurged = false;  // An earlier run may have left work for Database::Purge.
};

struct Write {
  enum class Kind {
    kAppend,   // `frames`, of which there may be none, follow those that are stored.
    kReplace,  // They take their place.
    kErase,    // Only the record's name is read.
  };
  Kind kind = Kind::kAppend;
  TopicRecord record;
  std::vector<wire::Body> frames;
};

inline bool OnlyErases(std::span<const Write> writes) {
  return std::ranges::all_of(writes,
                             [](const Write& write) { return write.kind == Write::Kind::kErase; });
}

// Calls block, and come from one thread at a time. Frames are opaque to it. Errors are DataLoss for
// damage, ResourceExhausted for a full disk, and Aborted for a topic that is another broker's.
class Database {
 public:
  virtual ~Database() = default;

  virtual absl::StatusOr<Catalog> List() = 0;
  // A topic's frames, in order. None if it is not stored.
  virtual absl::StatusOr<std::vector<wire::Body>> Read(const std::string& topic) = 0;
  // Each of these two writes is all or nothing, and once it returns OK no crash undoes it.
  virtual absl::Status Commit(std::span<const Write> writes) = 0;
  // A database that brokers share stores only the difference, and so keeps the others' changes.
  virtual absl::Status ChangePrefixes(std::span<const Prefix> from, std::span<const Prefix> to) = 0;
  // Whether it takes writes now. It changes no topic.
  virtual absl::Status Probe() { return Commit({}); }
  // One short step of taking what erased topics have left out of its files. True once that is done.
  virtual absl::StatusOr<bool> Purge() { return true; }

  // Read and Commit, for a topic that may be large. They call `pause` between steps of about
  // kStepBytes, and until that returns other calls may come, about other topics.
  using Pause = std::function<void()>;
  virtual absl::StatusOr<std::vector<wire::Body>> ReadInSteps(const std::string& topic,
                                                              const Pause& /*pause*/) {
    return Read(topic);
  }
  virtual absl::Status CommitInSteps(const Write& write, const Pause& /*pause*/) {
    return Commit({&write, 1});
  }
};

// Makes the folder if need be, and keeps other brokers out of it until it is dropped.
absl::StatusOr<std::unique_ptr<Database>> OpenSqlite(const std::string& folder);

}  // namespace mirrorbus::storage
