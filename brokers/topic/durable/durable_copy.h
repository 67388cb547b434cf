// The stored side of a durable topic.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "brokers/storage/batch.h"
#include "brokers/topic/port/service_terms.h"
#include "brokers/topic/subscribers/subscriber_set.h"

namespace mirrorbus::broker {

// It holds a second copy of the state, which is always the stored one, and serves the subscribers
// from that. Nothing queues for the disk: when a write ends, the next is one delta to the present.
class DurableCopy {
 public:
  // Deltas are compacted once they take more than `compact_bytes`, and more than their snapshot.
  DurableCopy(std::string name, std::optional<storage::TopicRecord> stored,
              SubscriberSet& subscribers, size_t history_bytes, size_t compact_bytes)
      : name_(std::move(name)),
        subscribers_(subscribers),
        compact_bytes_(compact_bytes),
        stored_(std::move(stored)),
        unstored_(history_bytes) {}
  DurableCopy(const DurableCopy&) = delete;
  DurableCopy& operator=(const DurableCopy&) = delete;
  ~DurableCopy();

  const std::optional<storage::TopicRecord>& stored() const { return stored_; }
  const state::Store* store() const { return store_.get(); }
  bool loading() const { return stored_ && !store_ && damage_.ok(); }
  bool erasing() const { return erasing_; }
  // Why the stored state could not be loaded.
  const absl::Status& damage() const { return damage_; }
  bool has_job() const {
    return made_ || (!job_running_ && (erasing_ || loading() || Behind() || FlagsDiffer()));
  }
  bool settled() const { return !job_running_ && !has_job(); }

  // What to store: the verified replica of the publisher's state, or null while there is none.
  void Follow(const state::Store* verified);
  bool following() const { return unstored_.ready(); }
  void Advance(const wire::Frame& frame, state::ChangeSet& changes, Time now);
  // While the stored state is the publisher's newest, it is as fresh as that.
  void CopyFreshness();
  void SetOwnership(OwnershipFlags flags) { ownership_ = flags; }
  // That the topic has a publisher is stored along with its commits, and costs no write of its own.
  void SetPublished(bool published) { published_ = published; }
  void Erase() { erasing_ = true; }

  // Needs has_job(). Nothing if the job has to be made on the offloader; has_job() says when it is.
  std::optional<storage::Job> TakeJob();
  // Takes a job that has run if the offloader has to be waited for. OnStateWritable then passes it
  // to `finish`.
  bool Postpone(storage::Job& job);
  // `finish` calls Finish, and may drop this copy.
  void OnStateWritable(const std::function<void(storage::Job&)>& finish);
  // After a failed job the copy follows nothing, and serves what was stored before.
  void Finish(storage::Job& job, Time now);
  // Rehashes about `budget` bytes, and loads the state again if that shows damage.
  size_t Scrub(size_t budget);

 private:
  sync::Offloader& offloader() const { return subscribers_.offloader(); }
  bool merging() const { return offloader().BusyFor(&unstored_); }
  void AddStamps(const wire::Frame& frame, state::ChangeSet& changes, Time now);
  std::optional<storage::Job> MakeJob();
  // Gives the job its frames: a delta from `base` if there can be one, or else a snapshot.
  void Encode(storage::Job& job, std::optional<uint64_t> base, bool heavy);
  // Decides whether a job with frames compacts, and whether it is lengthy.
  void Classify(storage::Job& job);
  bool Compacts(size_t delta_bytes) const {
    return log_bytes_ + delta_bytes > std::max(compact_bytes_, snapshot_bytes_);
  }
  size_t StoredWork() const { return (snapshot_bytes_ + log_bytes_) / wire::kBytesPerWork; }
  bool NeedsReplay(const storage::Job& job) const;
  bool Behind() const;
  bool FlagsDiffer() const;
  void ReplaceStore(std::unique_ptr<state::Store> store);
  void Apply(const wire::Body& delta, Time now);

  const std::string name_;
  SubscriberSet& subscribers_;
  const size_t compact_bytes_;
  std::optional<storage::TopicRecord> stored_;
  std::unique_ptr<state::Store> store_;
  sync::TopicSource unstored_;  // Its history has the commits that no job has been given.
  state::Freshness freshness_of_job_;
  wire::Contents contents_;
  std::optional<storage::Job> made_;  // A job that the offloader has made, and nobody has taken.
  std::optional<storage::Job> postponed_;  // A job that has run, and waits for the offloader.
  // The delta of that job, once the offloader has applied it.
  std::optional<absl::StatusOr<wire::Frame>> replayed_;
  bool job_wanted_ = false;  // TakeJob found the offloader in use.
  absl::Status damage_;
  size_t snapshot_bytes_ = 0;
  size_t log_bytes_ = 0;
  size_t job_work_ = 0;  // Of the frames of the last job that had any.
  OwnershipFlags ownership_;
  bool published_ = true;
  bool job_running_ = false;
  bool erasing_ = false;
  bool log_suspect_ = false;  // A write failed, so the next one replaces all that is stored.
};

}  // namespace mirrorbus::broker
