#include "lib/client/mirror/local/local_store.h"

#include "absl/strings/str_cat.h"
#include "lib/client/mirror/local/record_fields.h"
#include "lib/sync/snapshot.h"
#include "lib/wire/identity.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {
namespace {

// A state that keeps changing is written at about 100 KB a second, within these intervals.
constexpr Duration kStateTimePerByte = std::chrono::microseconds(10);
constexpr Duration kLeastStateInterval = std::chrono::seconds(1);
constexpr Duration kMostStateInterval = std::chrono::seconds(60);

void RestoreDeadline(LoggedWrite& write, int64_t elapsed, int64_t wall) {
  if (write.deadline() == nullptr) return;
  WriteTerms terms = *write.terms;
  WriteDeadline& deadline = *terms.deadline;
  // A clock that was set back cannot say how long the write has waited.
  const bool measurable = 0 <= deadline.made_on_wall && deadline.made_on_wall <= wall;
  deadline.at = elapsed + (measurable ? deadline.timeout - (wall - deadline.made_on_wall) : 0);
  write.terms = std::make_shared<WriteTerms>(std::move(terms));
}

}  // namespace

absl::StatusOr<Slot> LocalStore::TakeSlot(const SlotFolder& folder,
                                          const MirrorChannel& subscription, bool own_token) {
  if (!own_token) return folder.TakeAny(subscription.client ? kWriterSlots : "reader-");
  MB_ASSIGN_OR_RETURN(
      std::optional<Slot> slot,
      folder.Take(absl::StrCat("client-", static_cast<uint64_t>(*subscription.client))));
  if (slot) return *std::move(slot);
  return absl::AlreadyExistsError("another mirror with the same token is using the local store");
}

absl::StatusOr<std::unique_ptr<LocalStore>> LocalStore::Open(Slot slot, MirrorChannel& subscription,
                                                             InputLog& log, ElapsedClock& clock,
                                                             int64_t wall_micros) {
  StoredLog stored = std::move(slot.log);
  LogPosition& position = stored.position;
  const bool is_new = stored.token.empty();
  if (is_new) stored.token = subscription.token;
  // A log that was ended starts anew, under another opener, so that a state which still shows its
  // record cannot mislead this mirror.
  if (std::exchange(position.ended, false) || is_new) {
    stored.opener = subscription.opener;
    position.log.reset();
    position.taken = 0;
  }
  std::unique_ptr<LocalStore> store(new LocalStore(std::move(slot), log));
  if (subscription.client) {
    subscription.token = stored.token;
    subscription.opener = stored.opener;
    MB_ASSIGN_OR_RETURN(subscription.client, wire::ClientOf(stored.token));
    store->owner_ = static_cast<uint64_t>(*subscription.client);
  }
  subscription.claimed |= stored.claimed;

  const absl::StatusOr<uint64_t> included = store->LoadState();
  if (!included.ok()) {
    store->state_status_ = {included.status().code(),
                            absl::StrCat("the stored state cannot be shown, and will be replaced: ",
                                         included.status().message())};
  }
  // A state that has outlived its log would pass for one that includes the new log's writes.
  if (is_new && store->state_) {
    position.last = position.sent_through = position.settled_through = *included;
  }
  std::vector<LoggedWrite> confirmed;
  std::vector<LoggedWrite> pending;
  for (auto& [number, write] : stored.writes) {
    RestoreDeadline(write, clock.Now(), wall_micros);
    if (number > position.settled_through) {
      pending.push_back(write);
    } else if (number > included.value_or(0)) {
      confirmed.push_back(write);
    }
  }
  const LogPosition restored = position;
  store->journal_.emplace(store->slot_.log_path(), std::move(stored), log.position(),
                          subscription.claimed);
  log.Restore(restored, std::move(confirmed), std::move(pending), *store->journal_);
  MB_RETURN_IF_ERROR(store->journal_->Save(/*sync=*/true));
  return store;
}

void LocalStore::ReplaceClient(const MirrorChannel& subscription) {
  owner_ = static_cast<uint64_t>(subscription.client.value_or(ClientId{}));
  journal_->ReplaceClient(subscription.token, subscription.opener);
}

absl::StatusOr<uint64_t> LocalStore::LoadState() {
  const std::string path = slot_.state_path();
  MB_ASSIGN_OR_RETURN(const std::vector<wire::Body> records, RecordFile::Read(path));
  if (records.empty()) return 0;
  FieldReader in(records.front().bytes);
  if (in.Number() != owner_) return 0;
  const uint64_t included = in.Number();
  const uint64_t published = in.Number();
  std::optional<state::CellSet> view;
  if (in.Number() != 0) view.emplace();
  while (view && in.ok() && !in.done()) view->push_back(in.Number());
  absl::StatusOr<sync::LoadedSnapshot> image = sync::ReadSnapshot(std::span(records).subspan(1));
  if (!image.ok())
    return absl::DataLossError(absl::StrCat(path, " is damaged: ", image.status().message()));
  state_ = std::move(image->store);
  state_->head.published = published;
  if (view) state_->SetView(state::MakeCellSet(*std::move(view)), {});
  state_->Repack();
  return included;
}

absl::StatusOr<size_t> LocalStore::WriteState(const state::Store& store) {
  // The log goes first, so that a stored state never includes a write that is stored as pending.
  MB_RETURN_IF_ERROR(journal_->Save(/*sync=*/true));
  MB_ASSIGN_OR_RETURN(const std::vector<wire::Body> frames, sync::Snapshot(store));
  const uint64_t included = log_.position().settled_through;
  FieldWriter head;
  head.Number(owner_).Number(included).Number(store.head.published).Number(store.view ? 1 : 0);
  for (const Cell cell : store.view.value_or(state::CellSet())) head.Number(cell);
  std::vector<RecordFile::Record> records = {head.bytes};
  size_t bytes = 0;
  for (const wire::Body& frame : frames) bytes += records.emplace_back(frame.bytes).size();
  MB_RETURN_IF_ERROR(RecordFile(slot_.state_path()).Replace(records));
  journal_->DropConfirmed(included);
  return bytes;
}

void LocalStore::SaveState(const state::Store& store, Time now) {
  const absl::StatusOr<size_t> bytes = WriteState(store);
  state_status_ = bytes.status();
  const Duration pause = kStateTimePerByte * static_cast<int64_t>(bytes.value_or(0));
  next_state_save_ = now + std::min(kMostStateInterval, kLeastStateInterval + pause);
}

}  // namespace mirrorbus::client
