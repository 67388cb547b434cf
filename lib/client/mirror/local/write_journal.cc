#include "lib/client/mirror/local/write_journal.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "lib/client/mirror/local/record_fields.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {
namespace {

// A journal is written afresh once it has grown by this much, and to twice its size.
constexpr size_t kRewriteBytes = size_t{256} << 10;

void PutPosition(const LogPosition& position, bool claimed, FieldWriter& out) {
  out.Number((position.log ? 1 : 0) | (position.held ? 2 : 0) | (claimed ? 4 : 0) |
             (position.ended ? 8 : 0) | (position.user.empty() ? 0 : 16))
      .Number(position.log.value_or(0))
      .Number(position.taken)
      .Number(position.last)
      .Number(position.sent_through)
      .Number(position.settled_through);
  if (!position.user.empty()) out.Text(position.user);
}

void TakePosition(FieldReader& in, StoredLog& stored) {
  const uint64_t flags = in.Number();
  const uint64_t log = in.Number();
  stored.claimed = (flags & 4) != 0;
  stored.position = {.log = (flags & 1) != 0 ? std::optional(log) : std::nullopt,
                     .taken = in.Number(),
                     .last = in.Number(),
                     .sent_through = in.Number(),
                     .settled_through = in.Number(),
                     .held = (flags & 2) != 0,
                     .ended = (flags & 8) != 0,
                     .user = (flags & 16) != 0 ? in.Text() : std::string()};
}

// A null `write` records that the write of this number has gone.
void PutWrite(uint64_t number, const LoggedWrite* write, FieldWriter& out) {
  out.Number(number).Sized(write != nullptr ? wire::Bytes(write->packed) : wire::Bytes());
  if (write == nullptr) return;
  const WriteDeadline deadline =
      write->deadline() != nullptr ? *write->deadline() : WriteDeadline();
  out.Number(static_cast<uint64_t>(write->withdrawal))
      .Text(write->latest())
      .Number(deadline.made_on_wall)
      .Number(deadline.timeout);
}

bool TakeWrite(FieldReader& in, StoredLog& stored) {
  LoggedWrite write{.number = in.Number()};
  wire::Bytes packed = in.Sized();
  stored.writes.erase(write.number);
  if (packed.empty()) return true;
  wire::LogEntry entry;
  const uint64_t withdrawal = in.Number();
  if (!entry.Read(packed) || withdrawal > static_cast<uint64_t>(Withdrawal::kLate)) return false;
  write.Pack(entry);
  write.withdrawal = static_cast<Withdrawal>(withdrawal);
  WriteTerms terms{.latest = in.Text()};
  const WriteDeadline deadline{.made_on_wall = static_cast<int64_t>(in.Number()),
                               .timeout = static_cast<int64_t>(in.Number())};
  if (deadline.timeout != 0) terms.deadline = deadline;
  write.terms = std::make_shared<WriteTerms>(std::move(terms));
  stored.position.last = std::max(stored.position.last, write.number);
  stored.writes.emplace(write.number, std::move(write));
  return true;
}

}  // namespace

absl::StatusOr<StoredLog> StoredLog::Read(const std::string& path) {
  MB_ASSIGN_OR_RETURN(const std::vector<wire::Body> records, RecordFile::Read(path));
  StoredLog stored;
  for (const wire::Body& record : records) {
    FieldReader in(record.bytes);
    if (&record == &records.front()) {
      stored.token = in.Text();
      stored.opener = in.Number();
    }
    TakePosition(in, stored);
    bool sound = true;
    while (sound && in.ok() && !in.done()) sound = TakeWrite(in, stored);
    if (!sound || !in.ok()) return absl::DataLossError(absl::StrCat(path, " is not a log"));
  }
  return stored;
}

WriteJournal::WriteJournal(std::string path, StoredLog stored, const LogPosition& position,
                           const bool& claimed)
    : file_(std::move(path)),
      stored_(std::move(stored)),
      position_(position),
      claimed_(claimed),
      confirmed_(std::distance(stored_.writes.begin(),
                               stored_.writes.upper_bound(stored_.position.settled_through))) {}

absl::Status WriteJournal::Rewrite() {
  FieldWriter out;
  out.Text(stored_.token).Number(stored_.opener);
  PutPosition(position_, claimed_, out);
  for (const auto& [number, write] : stored_.writes) PutWrite(number, &write, out);
  MB_RETURN_IF_ERROR(file_.Replace(std::array{RecordFile::Record(out.bytes)}));
  room_ = std::max(kRewriteBytes, out.bytes.size());
  changed_.clear();
  return absl::OkStatus();
}

absl::Status WriteJournal::Append(const LoggedWrite* added, uint64_t removed) {
  if (stamp_.inherited()) return transport::InheritedError("local store");
  if (!file_.appendable() || room_ == 0) MB_RETURN_IF_ERROR(status_ = Rewrite());
  FieldWriter out;
  PutPosition(position_, claimed_, out);
  for (const uint64_t number : changed_) {
    const auto found = stored_.writes.find(number);
    PutWrite(number, found != stored_.writes.end() ? &found->second : nullptr, out);
  }
  if (added != nullptr) PutWrite(added->number, added, out);
  if (removed != 0) PutWrite(removed, nullptr, out);
  MB_RETURN_IF_ERROR(status_ = file_.Append(out.bytes));
  room_ -= std::min(room_, out.bytes.size());
  changed_.clear();
  stored_.position = position_;
  stored_.claimed = claimed_;
  stored_.writes.erase(removed);
  edits_unsynced_ |= added != nullptr || removed != 0;
  return absl::OkStatus();
}

absl::Status WriteJournal::Add(const LoggedWrite& write, uint64_t replaced) {
  MB_RETURN_IF_ERROR(Append(&write, replaced));
  (stored_.writes[write.number] = write).done = nullptr;
  stored_.position.last = write.number;
  return absl::OkStatus();
}

absl::Status WriteJournal::Cancel(const LoggedWrite& unsent) {
  return Append(nullptr, unsent.number);
}

void WriteJournal::OnWithdrawn(const LoggedWrite& write) {
  stored_.writes.at(write.number).withdrawal = write.withdrawal;
  changed_.insert(write.number);
  edits_unsynced_ = true;
}

void WriteJournal::Remove(uint64_t number) {
  if (stored_.writes.erase(number) != 0) changed_.insert(number);
}

void WriteJournal::OnSettled(const LoggedWrite& write, Fate fate) {
  if (fate != Fate::kConfirmed || !write.mutation) return Remove(write.number);
  if (write.withdrawn()) {  // The withdrawal came too late, so the write is shown after all.
    stored_.writes.at(write.number).withdrawal = Withdrawal::kNone;
    changed_.insert(write.number);
  }
  if (++confirmed_ > kMaxConfirmedKept) DropConfirmed(stored_.writes.begin()->first);
}

void WriteJournal::DropConfirmed(uint64_t through) {
  for (; confirmed_ != 0 && stored_.writes.begin()->first <= through; --confirmed_)
    Remove(stored_.writes.begin()->first);
}

void WriteJournal::ReplaceClient(std::string token, uint64_t opener) {
  stored_.token = std::move(token);
  stored_.opener = opener;
  DropConfirmed(position_.settled_through);
  room_ = 0;  // Only a file's first record has the token.
  Save(/*sync=*/true).IgnoreError();
}

absl::Status WriteJournal::Save(bool sync) {
  if (stamp_.inherited()) return transport::InheritedError("local store");
  if (!file_.appendable() || room_ == 0 || !changed_.empty() || stored_.position != position_ ||
      stored_.claimed != claimed_) {
    MB_RETURN_IF_ERROR(Append(nullptr, 0));
  }
  if (std::exchange(edits_unsynced_, false) || sync) return status_ = file_.Sync();
  return absl::OkStatus();
}

}  // namespace mirrorbus::client
