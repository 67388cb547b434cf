#include "brokers/storage/batch.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "brokers/storage/compressed_frame.h"
#include "brokers/storage/stored_state.h"
#include "schemas/status_macros.h"

namespace mirrorbus::storage {
namespace {

absl::Status RestoreInto(Job& job, std::span<const wire::Body> frames) {
  MB_ASSIGN_OR_RETURN(sync::LoadedSnapshot loaded, Restore(job.record, frames));
  job.store = std::move(loaded.store);
  job.snapshot_bytes = loaded.snapshot_bytes;
  job.log_bytes = loaded.log_bytes;
  return absl::OkStatus();
}

absl::Status LoadTopic(Job& job, Database& database) {
  MB_ASSIGN_OR_RETURN(const std::vector<wire::Body> frames, database.Read(job.record.name));
  return RestoreInto(job, frames);
}

// Compaction works from what is stored, and so costs the socket's thread nothing.
absl::StatusOr<Write> Compacted(Job& job, Database& database) {
  MB_ASSIGN_OR_RETURN(std::vector<wire::Body> frames, database.Read(job.record.name));
  frames.insert(frames.end(), job.frames.begin(), job.frames.end());
  MB_ASSIGN_OR_RETURN(const sync::LoadedSnapshot loaded, Restore(job.record, frames));
  MB_ASSIGN_OR_RETURN(frames, sync::Snapshot(*loaded.store));
  for (const wire::Body& frame : frames) job.snapshot_bytes += frame.size();
  return Write{Write::Kind::kReplace, job.record, std::move(frames)};
}

absl::StatusOr<Write> WriteFor(Job& job, Database& database) {
  if (job.kind == Job::Kind::kCompact) return Compacted(job, database);
  if (job.kind == Job::Kind::kErase) return Write{Write::Kind::kErase, job.record};
  if (job.kind == Job::Kind::kAppend)
    return Write{Write::Kind::kAppend, job.record,
                 job.parts.empty() ? job.frames : std::move(job.parts)};
  // Nothing takes the place of a stored state until it is known to load.
  MB_RETURN_IF_ERROR(RestoreInto(job, job.frames));
  return Write{Write::Kind::kReplace, job.record, std::move(job.frames)};
}

void PurgeRemoved(Batch& batch, Database& database) {
  const auto removals = std::ranges::stable_partition(
      batch.jobs, [](const Job& job) { return job.kind != Job::Kind::kErase || !job.status.ok(); });
  batch.purge |= !removals.empty();
  if (!batch.purge) return;
  std::ranges::move(removals, std::back_inserter(batch.erased));
  batch.jobs.erase(removals.begin(), removals.end());
  batch.purged = database.Purge();
  // The topics are gone even if it has failed.
  if (batch.purged.ok() && !*batch.purged) return;
  std::ranges::move(batch.erased, std::back_inserter(batch.jobs));
  batch.erased.clear();
}

}  // namespace

void Batch::Run(Database& database) {
  if (prefixes) prefixes_status = database.ChangePrefixes(former_prefixes, *prefixes);
  std::vector<Write> writes;
  std::vector<Job*> writers;
  for (Job& job : jobs) {
    if (!job.status.ok()) continue;
    if (job.kind == Job::Kind::kLoad) {
      job.status = LoadTopic(job, database);
    } else if (absl::StatusOr<Write> write = WriteFor(job, database); write.ok()) {
      for (wire::Body& frame : write->frames) frame = CompressFrame(std::move(frame));
      writes.push_back(*std::move(write));
      writers.push_back(&job);
    } else {
      job.status = write.status();
    }
  }
  const absl::Status all = writes.empty() ? absl::OkStatus() : database.Commit(writes);
  // One topic that does not fit must not fail the rest.
  for (size_t i = 0; i < writes.size() && !all.ok(); ++i)
    writers[i]->status = writes.size() == 1 ? all : database.Commit({&writes[i], 1});
  for (Job& job : jobs) {
    if (job.status.ok()) continue;
    const char* verb = job.kind == Job::Kind::kLoad    ? "load"
                       : job.kind == Job::Kind::kErase ? "remove"
                                                       : "store";
    job.status = {job.status.code(), absl::StrCat("the broker cannot ", verb, " topic \"",
                                                  job.record.name, "\": ", job.status.message())};
  }
  PurgeRemoved(*this, database);
  if (probe) probe_status = database.Probe();
}

}  // namespace mirrorbus::storage
