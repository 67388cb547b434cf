#include "brokers/storage/sqlite/purger.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "schemas/status_macros.h"

namespace mirrorbus::storage {
namespace {

constexpr uint64_t kPagesPerStep = 256;
// A short step has so few pages that it fits into the room that is reserved on the disk.
constexpr uint64_t kPagesPerShortStep = 32;
constexpr uint64_t kUsualPageBytes = 4096;
constexpr uint64_t kRowOverheadBytes = 32;

}  // namespace

absl::StatusOr<bool> Purger::Step() {
  if (!searched_) MB_RETURN_IF_ERROR(FindLeftovers());
  absl::StatusOr<bool> done = false;
  if (!short_of_room_) done = TryStep(kPagesPerStep);
  short_of_room_ |= absl::IsResourceExhausted(done.status());
  // The file is cut only when the log is copied into it. Shrinking adds little to the log, so
  // SQLite by itself would put that off, and then cut off all the free pages in one go.
  if (done.ok() && !*done && !short_of_room_) sql_.CopyLog().IgnoreError();
  if (!short_of_room_) return done;

  room_.ReleaseReserve();
  done = ShortStep();
  short_of_room_ = done.ok() && !*done;
  if (!short_of_room_) room_.TakeReserve().IgnoreError();  // The next write tries again.
  return done;
}

absl::StatusOr<bool> Purger::ShortStep() {
  MB_RETURN_IF_ERROR(sql_.EmptyLog());
  // Zeroing a large frame would take as much room in the log. Its pages are cut off all the same.
  MB_RETURN_IF_ERROR(sql_.Script("PRAGMA secure_delete=FAST"));
  absl::StatusOr<bool> done = TryStep(kPagesPerShortStep);
  MB_RETURN_IF_ERROR(sql_.Script("PRAGMA secure_delete=ON"));
  return done;
}

absl::StatusOr<bool> Purger::DeleteStep() {
  uint64_t pages = kPagesPerStep;  // Wiping them costs as much as writing them did.
  MB_RETURN_IF_ERROR(DeleteFrames(pages));
  return erased_.empty();
}

absl::Status Purger::FindLeftovers() {
  MB_RETURN_IF_ERROR(sql_.Run("SELECT id >> 32 FROM frames EXCEPT SELECT id FROM topics", {},
                              [this](Sql::Row row) { erased_.insert(row.Number(0)); }));
  searched_ = true;
  return absl::OkStatus();
}

absl::StatusOr<bool> Purger::TryStep(uint64_t pages) {
  MB_RETURN_IF_ERROR(DeleteFrames(pages));
  if (pages == 0) return false;
  MB_RETURN_IF_ERROR(MakeShrinkable());
  MB_ASSIGN_OR_RETURN(const bool shrunk, Shrink(pages));
  if (!shrunk) return false;
  MB_RETURN_IF_ERROR(sql_.EmptyLog());
  // A cached page still has what was wiped on its way into the file, and would bring it to the log.
  sql_.DropCache();
  room_.TakeReserve().IgnoreError();
  return true;
}

// Subtracts the pages that it deletes from `pages`, which ends as 0 unless everything is deleted.
absl::Status Purger::DeleteFrames(uint64_t& pages) {
  for (const uint64_t topic : spared_) erased_.erase(topic);
  if (erased_.empty()) return absl::OkStatus();
  uint64_t bytes_left = pages * kUsualPageBytes;
  auto next = erased_.begin();
  MB_RETURN_IF_ERROR(sql_.Transaction([&]() -> absl::Status {
    while (next != erased_.end() && bytes_left > 0) {
      // The id has a row if its removal was rolled back, or if a new topic has been given it.
      const uint64_t first = *next << 32;
      std::optional<uint64_t> last;
      MB_RETURN_IF_ERROR(sql_.Run(
          "SELECT id, length(bytes) FROM frames WHERE id BETWEEN ? AND ? "
          "AND NOT EXISTS (SELECT 1 FROM topics WHERE topics.id = ?) ORDER BY id LIMIT 256",
          {first, first + UINT32_MAX, *next}, [&](Sql::Row row) {
            if (bytes_left == 0) return;
            last = row.Number(0);
            bytes_left -= std::min(bytes_left, row.Number(1) + kRowOverheadBytes);
          }));
      if (last) {
        MB_RETURN_IF_ERROR(sql_.Run("DELETE FROM frames WHERE id BETWEEN ? AND ?", {first, *last}));
      } else {
        ++next;
      }
    }
    return absl::OkStatus();
  }));
  erased_.erase(erased_.begin(), next);
  pages = bytes_left / kUsualPageBytes;
  return absl::OkStatus();
}

// A file of release 0.1 cannot shrink until it has been rewritten, which also drops what that
// release left in it. That needs room for a copy, so it is tried only once in a run.
absl::Status Purger::MakeShrinkable() {
  if (short_of_room_ || std::exchange(tried_vacuum_, true)) return absl::OkStatus();
  MB_ASSIGN_OR_RETURN(const uint64_t shrinks, sql_.Number("PRAGMA auto_vacuum"));
  if (shrinks != 0) return absl::OkStatus();
  absl::Status rewritten = sql_.Script("PRAGMA auto_vacuum=INCREMENTAL; VACUUM");
  if (rewritten.ok()) return rewritten;
  sql_.EmptyLog().IgnoreError();
  return absl::UnavailableError(absl::StrCat(
      "the file is not rewritten until the next start, because of this: ", rewritten.message()));
}

absl::StatusOr<bool> Purger::Shrink(uint64_t pages) {
  MB_ASSIGN_OR_RETURN(const uint64_t shrinks, sql_.Number("PRAGMA auto_vacuum"));
  MB_ASSIGN_OR_RETURN(const uint64_t free, sql_.Number("PRAGMA freelist_count"));
  if (shrinks != 0 && free != 0) {
    // It also takes what other topics have freed since the last step, so that it comes to an end.
    if (!short_of_room_) pages += free - std::min(free, free_pages_.value_or(free));
    MB_RETURN_IF_ERROR(sql_.Script(absl::StrCat("PRAGMA incremental_vacuum(", pages, ")")));
  }
  free_pages_ = shrinks != 0 && free > pages ? std::optional(free - pages) : std::nullopt;
  return !free_pages_;
}

}  // namespace mirrorbus::storage
