// One client's place in a local store. Each mirror that uses a store at a time is a client of its
// own, with its own slot, and a slot outlives it for the next mirror to go on with.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "lib/client/mirror/local/write_journal.h"

namespace mirrorbus::client {

struct Slot {
  std::string log_path() const { return base + ".log"; }
  std::string state_path() const { return base + ".state"; }

  std::string base;     // The path of its files, less their endings.
  FileDescriptor lock;  // The slot belongs to this process while this is open.
  std::unique_ptr<transport::ParentOnlyDescriptor> lock_not_inherited;
  StoredLog log;
};

// The slots of one topic.
class SlotFolder {
 public:
  static constexpr size_t kMaxSlots = 1024;

  static absl::StatusOr<SlotFolder> Open(const std::string& store, std::string_view topic);

  // A free slot whose name starts with `kind`, by preference one with pending writes.
  absl::StatusOr<Slot> TakeAny(std::string_view kind) const;
  // Locks the slot of this name. Nothing if another mirror has locked it.
  absl::StatusOr<std::optional<Slot>> Take(std::string_view name) const;
  // The names of the existing slots that start with `kind`.
  std::set<std::string> List(std::string_view kind) const;
  // The store's own folder, as an absolute path.
  std::string store() const { return path_.substr(0, path_.rfind('/')); }

 private:
  explicit SlotFolder(std::string path) : path_(std::move(path)) {}
  std::string path_;
};

}  // namespace mirrorbus::client
