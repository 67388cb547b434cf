#include "brokers/keeper.h"

#include "brokers/storage/image.h"

namespace mirrorbus::broker {

using JobKind = storage::Job::Kind;

bool Keeper::Behind() const {
  return following() && (!store_ || unstored_.head().epoch != store_->head.epoch ||
                         unstored_.head().commit > store_->head.commit);
}

bool Keeper::FlagsDiffer() const {
  return store_ && !log_suspect_ &&
         (stored_->claimed != claimed_ || stored_->admits != admits_ ||
          (stored_->published && !published_));
}

void Keeper::SetFlags(bool claimed, bool admits) {
  claimed_ = claimed;
  admits_ = admits;
}

void Keeper::Advance(const wire::Frame& frame, state::ChangeSet& changes, Time now) {
  if (following()) unstored_.Advance(changes, &frame, now);
}

void Keeper::CopyFreshness() {
  if (store_ && following() && !Behind()) store_->freshness.Update(unstored_.store().freshness);
}

storage::Job Keeper::TakeJob() {
  busy_ = true;
  freshness_of_job_ = {};
  if (erasing_) return {JobKind::kErase, {name_}};
  if (loading()) return {JobKind::kLoad, *stored_};
  const bool behind = Behind();
  storage::Job job{JobKind::kAppend,
                   behind ? storage::RecordOf(name_, unstored_.store()) : *stored_};
  job.record.claimed = claimed_;
  job.record.admits = admits_;
  job.record.published = published_;
  if (!behind) return job;
  freshness_of_job_ = unstored_.store().freshness;
  if (store_ && !log_suspect_ && store_->head.epoch == job.record.epoch) {
    if (auto delta = unstored_.Delta(store_->head.commit, sync::RequestKind::kDelta)) {
      log_bytes_ += delta->size();
      if (log_bytes_ > std::max(compact_bytes_, snapshot_bytes_)) job.kind = JobKind::kCompact;
      job.frames.push_back(*std::move(delta));
      unstored_.TrimTo(job.record.commit);
      return job;
    }
  }
  job.kind = JobKind::kSnapshot;
  absl::StatusOr<std::vector<wire::Body>> frames = sync::Snapshot(unstored_.store());
  job.status = frames.status();
  if (frames.ok()) job.frames = *std::move(frames);
  return job;
}

void Keeper::Hold(std::unique_ptr<state::Store> store) {
  audience_.StopServing();
  store_ = std::move(store);
  if (store_) audience_.Serve(*store_);
}

void Keeper::Apply(const wire::Body& delta, Time now) {
  if (!store_) return;
  const absl::StatusOr<wire::Frame> frame = sync::Replay(delta, *store_, contents_);
  // Then the damage is in memory, or loading will say that it is not.
  if (!frame.ok() || store_->Digest() != frame->head.digest) return Hold(nullptr);
  audience_.Advance(*frame, contents_.changes, now);
}

void Keeper::Finish(storage::Job& job, Time now) {
  busy_ = false;
  if (job.kind == JobKind::kErase) erasing_ = false;
  if (!job.status.ok()) {
    if (job.kind == JobKind::kLoad) damage_ = job.status;
    // A write that failed may be on the disk all the same.
    log_suspect_ = true;
    return Follow(nullptr);
  }
  if (job.kind == JobKind::kErase) {
    stored_.reset();
    Follow(nullptr);
    return Hold(nullptr);
  }
  stored_ = job.record;
  if (job.kind != JobKind::kAppend) {
    snapshot_bytes_ = job.snapshot_bytes;
    log_bytes_ = job.log_bytes;
  }
  if (job.store) {
    damage_ = absl::OkStatus();
    log_suspect_ = false;
    Hold(std::move(job.store));
  } else if (!job.frames.empty()) {
    Apply(job.frames.front(), now);
  }
  if (store_) store_->freshness.Update(freshness_of_job_);
}

size_t Keeper::Scrub(size_t budget) {
  if (!store_) return 0;
  const size_t bytes = store_->Scrub(budget);
  if (store_->Digest() != store_->head.digest) Hold(nullptr);
  return bytes;
}

}  // namespace mirrorbus::broker
