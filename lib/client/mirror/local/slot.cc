#include "lib/client/mirror/local/slot.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "lib/state/hash.h"
#include "mirrorbus/detail/codec.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {

absl::StatusOr<SlotFolder> SlotFolder::Open(const std::string& store, std::string_view topic) {
  const std::string failed = absl::StrCat("cannot use the folder ", store, " as a local store");
  if (store.find('\0') != std::string::npos)
    return absl::InvalidArgumentError("the path of a local store has a zero byte");
  std::error_code error;
  // The process may change its working folder later.
  const std::filesystem::path path =
      std::filesystem::absolute(store, error) /
      absl::StrCat(absl::Hex(state::Hash(codec::BytesOf(topic)), absl::kZeroPad16));
  if (!error && std::filesystem::create_directories(path.parent_path(), error))
    SyncNames(path.parent_path() / "..");
  if (error) return absl::ErrnoToStatus(error.value(), failed);
  if (mkdir(path.c_str(), 0700) == 0) {
    SyncNames(path.parent_path());
  } else if (errno != EEXIST) {
    return absl::ErrnoToStatus(errno, failed);
  }
  return SlotFolder(path);
}

std::set<std::string> SlotFolder::List(std::string_view kind) const {
  std::set<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator file(path_, error), end; !error && file != end;
       file.increment(error)) {
    if (const std::string name = file->path().stem();
        file->path().extension() == ".log" && name.starts_with(kind)) {
      names.insert(name);
    }
  }
  return names;
}

absl::StatusOr<std::optional<Slot>> SlotFolder::Take(std::string_view name) const {
  Slot slot{.base = absl::StrCat(path_, "/", Absl(name))};
  const std::string lock = slot.base + ".lock";
  slot.lock = FileDescriptor(open(lock.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (slot.lock.get() < 0 || flock(slot.lock.get(), LOCK_EX | LOCK_NB) != 0) {
    const int error = errno;
    if (error == EWOULDBLOCK) return std::optional<Slot>();
    return absl::ErrnoToStatus(error, absl::StrCat("cannot lock ", lock));
  }
  slot.lock_not_inherited = std::make_unique<transport::ParentOnlyDescriptor>(slot.lock.get());
  absl::StatusOr<StoredLog> log = StoredLog::Read(slot.log_path());
  if (absl::IsDataLoss(log.status())) {
    return absl::DataLossError(
        absl::StrCat("the local store's file ", log.status().message(),
                     ". It is left as it is: restore it, or move it away to go on without the "
                     "writes that it holds"));
  }
  MB_ASSIGN_OR_RETURN(slot.log, std::move(log));
  return std::optional(std::move(slot));
}

absl::StatusOr<Slot> SlotFolder::TakeAny(std::string_view kind) const {
  std::optional<Slot> spare;
  for (const std::string& name : List(kind)) {
    MB_ASSIGN_OR_RETURN(std::optional<Slot> slot, Take(name));
    if (slot && slot->log.has_pending()) return *std::move(slot);
    if (!spare) spare = std::move(slot);
  }
  for (size_t number = 0; !spare && number < kMaxSlots; ++number) {
    MB_ASSIGN_OR_RETURN(spare, Take(absl::StrCat(Absl(kind), number)));
  }
  if (spare) return *std::move(spare);
  return absl::ResourceExhaustedError(
      absl::StrCat(kMaxSlots, " mirrors of this topic are using the local store already"));
}

}  // namespace mirrorbus::client
