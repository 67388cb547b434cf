#include "brokers/storage/storage_upkeep.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace mirrorbus::broker {

void StorageUpkeep::AddTo(storage::Batch& batch, wire::Time now) {
  batch.probe = now >= next_probe_;
  batch.purge = now >= next_purge_;
  batch.erased = std::exchange(erased_, {});
}

std::vector<std::string> StorageUpkeep::OnFinished(storage::Batch& batch,
                                                   std::optional<absl::Status> writes,
                                                   wire::Time now) {
  std::vector<std::string> lines;
  // A probe that fails says less than the write did.
  if (batch.probe && !writes) writes = batch.probe_status.ok() ? absl::OkStatus() : failure_;
  if (writes) {
    if (*writes != failure_)
      lines.emplace_back(writes->ok() ? "storage works again" : std::string(writes->message()));
    failure_ = *std::move(writes);
    next_probe_ = failure_.ok() ? wire::kNever : now + kRetryInterval;
  }

  // A lengthy batch holds no removal back, and its purge says nothing of those that others do.
  if (batch.lengthy && batch.purged.ok()) return lines;
  if (!batch.lengthy) erased_ = std::move(batch.erased);
  if (!batch.purge) return lines;
  const absl::Status& failure = batch.purged.status();
  next_purge_ = !failure.ok() ? now + kRetryInterval : *batch.purged ? wire::kNever : wire::Time();
  if (!failure.ok() && failure != purge_failure_)
    lines.push_back(absl::StrCat("removed data is still in the files: ", failure.message()));
  if (!failure.ok()) purge_failure_ = failure;
  if (next_purge_ == wire::kNever && !std::exchange(purge_failure_, absl::OkStatus()).ok())
    lines.emplace_back("purging removed data works again");
  return lines;
}

}  // namespace mirrorbus::broker
