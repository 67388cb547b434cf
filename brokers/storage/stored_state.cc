#include "brokers/storage/stored_state.h"

#include "absl/strings/str_cat.h"
#include "brokers/storage/compressed_frame.h"
#include "brokers/storage/format_1.h"
#include "schemas/status_macros.h"

namespace mirrorbus::storage {
namespace {

absl::StatusOr<sync::LoadedSnapshot> Rebuild(const TopicRecord& record,
                                             std::span<const wire::Body> frames) {
  std::vector<wire::Body> upgraded;
  for (const wire::Body& stored : frames) {
    MB_ASSIGN_OR_RETURN(const wire::Body frame, ExpandFrame(stored));
    MB_ASSIGN_OR_RETURN(upgraded.emplace_back(), UpgradeFrame(frame));
  }
  MB_ASSIGN_OR_RETURN(sync::LoadedSnapshot loaded, sync::ReadSnapshot(upgraded));
  const state::Store& store = *loaded.store;
  if (store.head.epoch != record.epoch || store.head.commit != record.commit) {
    return absl::DataLossError(
        absl::StrCat("its frames end at commit ", store.head.commit, ", not ", record.commit));
  }
  if (store.head.digest != record.digest)
    return absl::DataLossError("its entities do not match its digest");
  return loaded;
}

}  // namespace

TopicRecord RecordOf(std::string name, const state::Store& store) {
  TopicRecord record{std::move(name), store.head.epoch, store.head.commit, store.head.digest,
                     store.ListedEntities()};
  record.types = store.ListedTypes();
  return record;
}

absl::StatusOr<sync::LoadedSnapshot> Restore(const TopicRecord& record,
                                             std::span<const wire::Body> frames) {
  absl::StatusOr<sync::LoadedSnapshot> loaded = Rebuild(record, frames);
  if (loaded.ok()) return loaded;
  return absl::DataLossError(absl::StrCat("its state is damaged: ", loaded.status().message()));
}

}  // namespace mirrorbus::storage
