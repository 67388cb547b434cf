// One broker's way to the topics that a cluster stores in PostgreSQL.
#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "brokers/storage/database.h"
#include "brokers/storage/postgres/pq.h"

namespace mirrorbus::storage {

// While the database is away a call waits, and tries again. Writes are numbered, and the database
// keeps the last number, so one whose answer was lost is never made twice.
class Postgres final : public Database {
 public:
  // Told why a call waits, and OK when it no longer does.
  using OnTrouble = std::function<void(const absl::Status&)>;

  // `broker` is its row in mirrorbus.brokers.
  Postgres(Pq::Target target, std::string session_name, uint64_t broker, Pq::Wait patience,
           OnTrouble on_trouble);

  absl::StatusOr<Catalog> List() override;
  absl::StatusOr<std::vector<wire::Body>> Read(const std::string& topic) override;
  absl::Status Commit(std::span<const Write> writes) override;
  absl::Status ChangePrefixes(std::span<const Prefix> from, std::span<const Prefix> to) override;
  absl::StatusOr<std::vector<wire::Body>> ReadInSteps(const std::string& topic,
                                                      const Pause& pause) override;
  // The frames first go under an id that no topic has, and one last transaction gives them to it.
  absl::Status CommitInSteps(const Write& write, const Pause& pause) override;

  // ---- These are safe from any thread.
  // The number of the last write that the database confirmed.
  uint64_t confirmed() const { return confirmed_; }
  // Once the database is found to be away, calls fail with Aborted instead of waiting.
  void StopWaiting();

 private:
  absl::Status Persist(const std::function<absl::Status()>& attempt);
  absl::StatusOr<std::vector<Pq::Rows>> Query(const std::vector<Pq::Statement>& statements);
  absl::Status Store(std::span<const Write> fenced, std::vector<Pq::Statement> statements);
  absl::Status Stage(const Write& write, uint64_t id, const Pause& pause);
  absl::Status DropFrames(uint64_t id, const Pause& pause);
  absl::Status DropStrayFrames(const Pause& pause);

  Pq pq_;
  const uint64_t broker_;
  const OnTrouble on_trouble_;
  uint64_t started_ = 0;
  std::atomic<uint64_t> confirmed_ = 0;
  std::atomic<bool> stopping_ = false;
  bool gave_up_ = false;
  bool strays_possible_ = true;  // A broker may have stopped in the middle of CommitInSteps.
};

// From `name, epoch, commit_number, digest, entities, types, flags` at the start of a row.
TopicRecord RecordAt(const Pq::Rows& rows, int row);

inline constexpr char kSelectPrefixes[] =
    "SELECT prefix, username, checksum FROM mirrorbus.prefixes ORDER BY 1, 2";
absl::StatusOr<std::vector<Prefix>> PrefixesIn(const Pq::Rows& rows);

}  // namespace mirrorbus::storage
