// Holding the path of an ipc endpoint. ZeroMQ would silently take over a live one, or delete a
// regular file there.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "lib/transport/os/fork.h"

namespace mirrorbus::transport {

// Holds PATH.lock, so that of two processes that start at once only one binds.
class IpcPath {
 public:
  // Null for an endpoint that has no file.
  static absl::StatusOr<std::unique_ptr<IpcPath>> Take(const std::string& endpoint);
  IpcPath(std::string lock_path, int lock) : lock_path_(std::move(lock_path)), lock_(lock) {}
  IpcPath(const IpcPath&) = delete;
  IpcPath& operator=(const IpcPath&) = delete;
  ~IpcPath();

 private:
  std::string lock_path_;
  int lock_;
  std::optional<ParentOnlyDescriptor> parent_only_{lock_};
};

}  // namespace mirrorbus::transport
