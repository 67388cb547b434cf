// Keeps a file in step with a client's log. Each record has the log's position and the writes that
// have changed, so the file holds a consistent log wherever a crash ends it.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "lib/client/mirror/local/record_file.h"
#include "lib/client/mirror/log/input_log.h"
#include "lib/transport/os/fork.h"

namespace mirrorbus::client {

// What a journal's file holds.
struct StoredLog {
  // If there is no such file, this gives a log with no token.
  static absl::StatusOr<StoredLog> Read(const std::string& path);
  bool has_pending() const {
    return !writes.empty() && writes.rbegin()->first > position.settled_through;
  }

  std::string token;
  uint64_t opener = 0;
  bool claimed = false;  // As MirrorChannel::claimed.
  LogPosition position;
  // By number: the pending writes, after the confirmed mutations that the stored state lacks. Their
  // deadlines have no `at`.
  std::map<uint64_t, LoggedWrite> writes;
};

class WriteJournal final : public InputLog::LogStorage {
 public:
  // Past this, the oldest confirmed mutations are missing from the stale state after a crash.
  static constexpr size_t kMaxConfirmedKept = 4096;

  // `position` and `claimed` are the live ones, which each record copies.
  WriteJournal(std::string path, StoredLog stored, const LogPosition& position,
               const bool& claimed);

  absl::Status Add(const LoggedWrite& write, uint64_t replaced) override;
  absl::Status Cancel(const LoggedWrite& unsent) override;
  void OnWithdrawn(const LoggedWrite& write) override;
  void OnSettled(const LoggedWrite& write, Fate fate) override;
  // The stored state now includes the confirmed mutations up to this number.
  void DropConfirmed(uint64_t through);
  // The log is now another client's. If the file cannot be written, the next Save tries again.
  void ReplaceClient(std::string token, uint64_t opener);

  // Writes what has changed, so that it outlasts the process. What the application has made or
  // taken back is also made to outlast a power cut, and with `sync` so is all the rest.
  absl::Status Save(bool sync);
  // Why the last write to the file failed, until one succeeds.
  const absl::Status& status() const { return status_; }

 private:
  // Appends what has changed, and with it a write to add and one to remove, if given.
  absl::Status Append(const LoggedWrite* added, uint64_t removed);
  absl::Status Rewrite();
  void Remove(uint64_t number);

  const transport::ProcessStamp stamp_;
  RecordFile file_;
  StoredLog stored_;  // Its writes are current. Its other fields are as last written to the file.
  const LogPosition& position_;
  const bool& claimed_;
  std::set<uint64_t> changed_;  // The writes whose copies in the file are out of date.
  size_t confirmed_ = 0;
  size_t room_ = 0;  // How much more may be appended before the file is written afresh.
  bool edits_unsynced_ = false;
  absl::Status status_;
};

}  // namespace mirrorbus::client
