#include "brokers/storage/shared_database.h"

namespace mirrorbus::storage {

// The database as a lengthy batch sees it. Such a batch has one job, and no prefixes.
class SharedDatabase::Stepping final : public Database {
 public:
  explicit Stepping(SharedDatabase& shared) : shared_(shared) {}

  absl::StatusOr<std::vector<wire::Body>> Read(const std::string& topic) override {
    shared_.Enter(this, /*ahead=*/false);
    auto frames = shared_.database_.ReadInSteps(topic, [this] { Pause(); });
    shared_.Leave();
    return frames;
  }

  absl::Status Commit(std::span<const Write> writes) override {
    shared_.Enter(this, /*ahead=*/false);
    absl::Status status = shared_.database_.CommitInSteps(writes.front(), [this] { Pause(); });
    shared_.Leave();
    return status;
  }

  // All of it, so that no removal is left for a later batch.
  absl::StatusOr<bool> Purge() override {
    shared_.Enter(this, /*ahead=*/false);
    absl::StatusOr<bool> done = shared_.database_.Purge();
    for (; done.ok() && !*done; done = shared_.database_.Purge()) Pause();
    shared_.Leave();
    return done;
  }

  absl::StatusOr<Catalog> List() override { return NotOfOneJob(); }
  absl::Status ChangePrefixes(std::span<const Prefix>, std::span<const Prefix>) override {
    return NotOfOneJob();
  }

 private:
  static absl::Status NotOfOneJob() {
    return absl::InternalError("a lengthy batch only reads and writes its topic");
  }
  void Pause() {
    shared_.Leave();
    shared_.Enter(this, /*ahead=*/false);
  }

  SharedDatabase& shared_;
};

void SharedDatabase::Run(Batch& batch) {
  if (batch.lengthy) {
    Stepping stepping(*this);
    return batch.Run(stepping);
  }
  Enter(&batch, /*ahead=*/true);
  batch.Run(database_);
  Leave();
}

void SharedDatabase::Enter(const void* user, bool ahead) {
  const MutexLock lock(mutex_);
  users_.insert(ahead && !users_.empty() ? users_.begin() + 1 : users_.end(), user);
  while (users_.front() != user) left_.wait(mutex_);
}

void SharedDatabase::Leave() {
  const MutexLock lock(mutex_);
  users_.pop_front();
  left_.notify_all();
}

}  // namespace mirrorbus::storage
