#include "brokers/topic/durable/durable_copy.h"

#include "brokers/storage/delta_parts.h"
#include "brokers/storage/steps.h"
#include "brokers/storage/stored_state.h"

namespace mirrorbus::broker {

using JobKind = storage::Job::Kind;

namespace {
constexpr uint64_t kUnstoredPin = 0;
}  // namespace

DurableCopy::~DurableCopy() {
  if (offloader().BusyFor(this) || merging()) offloader().Cancel();
  const size_t work = store_ ? wire::WorkOf(*store_) : 0;
  offloader().Discard(std::move(store_), work);
}

void DurableCopy::Follow(const state::Store* verified) {
  if (offloader().BusyFor(this)) offloader().Wait();
  if (merging()) offloader().Cancel();
  unstored_.Reset(verified);
}

bool DurableCopy::Behind() const {
  return following() && (!store_ || unstored_.head().epoch != store_->head.epoch ||
                         unstored_.head().commit > store_->head.commit);
}

bool DurableCopy::FlagsDiffer() const {
  return store_ && !log_suspect_ &&
         (OwnershipFlags{stored_->claimed, stored_->admits} != ownership_ ||
          (stored_->published && !published_));
}

// Stamps that overflowed would cost a snapshot, after which subscribers start again. So they are
// pinned while a commit is added, and merged if they do not fit.
void DurableCopy::Advance(const wire::Frame& frame, state::ChangeSet& changes, Time now) {
  if (!following()) return;
  const state::History& history = unstored_.history();
  unstored_.PinHistory(kUnstoredPin, history.oldest_base(), now);
  if (!unstored_.MustMerge(changes) || !offloader().Heavy(history.WorkAfter(history.oldest_base())))
    return AddStamps(frame, changes, now);
  struct Merging {
    wire::Frame frame;
    state::ChangeSet changes;
    state::ChangeSet merged;
  };
  const auto step = std::make_shared<Merging>(Merging{frame, std::exchange(changes, {})});
  offloader().Start(
      &unstored_, [this, step] { step->merged = unstored_.MergedHistory(); },
      [this, step, now] {
        unstored_.ReplaceWithMerged(std::move(step->merged));
        AddStamps(step->frame, step->changes, now);
      });
}

void DurableCopy::AddStamps(const wire::Frame& frame, state::ChangeSet& changes, Time now) {
  unstored_.Advance(changes, &frame, now);
  unstored_.PinHistory(kUnstoredPin, std::nullopt, now);
}

void DurableCopy::CopyFreshness() {
  if (store_ && following() && !Behind()) store_->freshness.Update(unstored_.store().freshness);
}

std::optional<storage::Job> DurableCopy::TakeJob() {
  if (made_) return std::exchange(made_, std::nullopt);
  job_wanted_ = !offloader().writable();
  return job_wanted_ ? std::nullopt : MakeJob();
}

std::optional<storage::Job> DurableCopy::MakeJob() {
  job_running_ = true;
  freshness_of_job_ = {};
  if (erasing_)
    return storage::Job{
        .kind = JobKind::kErase, .record = {name_}, .lengthy = offloader().Heavy(StoredWork())};
  if (loading()) return storage::Job{.kind = JobKind::kLoad, .record = *stored_, .lengthy = true};
  const bool behind = Behind();
  storage::Job job{JobKind::kAppend,
                   behind ? storage::RecordOf(name_, unstored_.store()) : *stored_};
  job.record.claimed = ownership_.claimed;
  job.record.admits = ownership_.admits;
  job.record.published = published_;
  if (!behind) return job;
  freshness_of_job_ = unstored_.store().freshness;
  std::optional<uint64_t> base;
  if (store_ && !log_suspect_ && store_->head.epoch == job.record.epoch &&
      store_->head.commit >= unstored_.history().oldest_base()) {
    base = store_->head.commit;
  }
  job_work_ = base ? unstored_.history().WorkAfter(*base) : wire::WorkOf(unstored_.store());
  if (!offloader().Heavy(job_work_)) {
    Encode(job, base, /*heavy=*/false);
    Classify(job);
    return job;
  }
  const auto making = std::make_shared<storage::Job>(std::move(job));
  offloader().Start(
      this, [this, making, base] { Encode(*making, base, /*heavy=*/true); },
      [this, making] {
        Classify(*making);
        made_ = std::move(*making);
      });
  return std::nullopt;
}

void DurableCopy::Encode(storage::Job& job, std::optional<uint64_t> base, bool heavy) {
  if (auto delta = base ? unstored_.Delta(*base, sync::RequestKind::kDelta) : std::nullopt) {
    if (heavy && delta->size() > storage::kStepBytes && !Compacts(delta->size())) {
      job.parts = storage::DeltaParts(
          unstored_.store(), *base,
          state::Merge(unstored_.history().After(*base), unstored_.store()), storage::kStepBytes);
    }
    job.frames.push_back(*std::move(delta));
    unstored_.TrimTo(job.record.commit);
    return;
  }
  job.kind = JobKind::kSnapshot;
  absl::StatusOr<std::vector<wire::Body>> frames = sync::Snapshot(unstored_.store());
  job.status = frames.status();
  if (frames.ok()) job.frames = *std::move(frames);
  unstored_.TrimTo(job.record.commit);
}

void DurableCopy::Classify(storage::Job& job) {
  if (job.kind == JobKind::kSnapshot) {
    job.lengthy = offloader().Heavy(job_work_ + StoredWork());
    return;
  }
  if (Compacts(job.frames.front().size())) job.kind = JobKind::kCompact;
  log_bytes_ += job.frames.front().size();
  job.lengthy = job.kind == JobKind::kCompact || !job.parts.empty();
}

bool DurableCopy::NeedsReplay(const storage::Job& job) const {
  return job.status.ok() && !job.store && !job.frames.empty() && store_ &&
         offloader().Heavy(job_work_);
}

bool DurableCopy::Postpone(storage::Job& job) {
  if (offloader().writable() && !NeedsReplay(job)) return false;
  postponed_ = std::move(job);
  offloader().AskForTurn();
  return true;
}

void DurableCopy::OnStateWritable(const std::function<void(storage::Job&)>& finish) {
  if (!postponed_) {
    if (std::exchange(job_wanted_, false) && !made_ && has_job()) made_ = MakeJob();
    return;
  }
  const auto job = std::make_shared<storage::Job>(*std::exchange(postponed_, std::nullopt));
  if (!NeedsReplay(*job)) return finish(*job);
  const std::shared_ptr<state::Store> borrower =
      store_->Lend([&offloader = offloader()] { offloader.Wait(); });
  offloader().Start(
      this,
      [this, job, borrower] {
        replayed_ = sync::Replay(job->frames.front(), *borrower, contents_);
      },
      [this, job, borrower, finish] {
        store_->TakeBack(*borrower);
        store_->head = borrower->head;
        finish(*job);
      });
}

void DurableCopy::ReplaceStore(std::unique_ptr<state::Store> store) {
  subscribers_.StopServing();
  const size_t work = store_ ? wire::WorkOf(*store_) : 0;
  offloader().Discard(std::exchange(store_, std::move(store)), work);
  if (store_) subscribers_.Serve(*store_, /*stored=*/true);
}

void DurableCopy::Apply(const wire::Body& delta, Time now) {
  if (!store_) return;
  absl::StatusOr<wire::Frame> frame =
      replayed_ ? *std::exchange(replayed_, std::nullopt) : sync::Replay(delta, *store_, contents_);
  // A mismatch drops the copy, which is loaded again. That shows whether the disk is damaged too.
  if (!frame.ok() || store_->Digest() != frame->head.digest) return ReplaceStore(nullptr);
  frame->work = wire::WorkOf(*frame);
  subscribers_.Advance(*frame, contents_.changes, now);
}

void DurableCopy::Finish(storage::Job& job, Time now) {
  job_running_ = false;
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
    return ReplaceStore(nullptr);
  }
  stored_ = job.record;
  if (job.kind != JobKind::kAppend) {
    snapshot_bytes_ = job.snapshot_bytes;
    log_bytes_ = job.log_bytes;
  }
  if (job.store) {
    damage_ = absl::OkStatus();
    log_suspect_ = false;
    ReplaceStore(std::move(job.store));
  } else if (!job.frames.empty()) {
    Apply(job.frames.front(), now);
  }
  if (store_) store_->freshness.Update(freshness_of_job_);
}

size_t DurableCopy::Scrub(size_t budget) {
  if (!store_ || offloader().busy()) return 0;
  const size_t bytes = store_->Scrub(budget);
  if (store_->Digest() != store_->head.digest) ReplaceStore(nullptr);
  return bytes;
}

}  // namespace mirrorbus::broker
