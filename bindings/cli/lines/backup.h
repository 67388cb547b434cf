// What a backup says about itself and its topic, as "backup" on its first line.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "bindings/cli/json/json.h"
#include "lib/dynamic/dynamic.h"

namespace mirrorbus::cli {

// The format of release 0.1: ordinary lines, with no types, no checksum and no format number.
inline constexpr uint64_t kUntypedBackupFormat = 1;
inline constexpr uint64_t kBackupFormat = 2;

struct Backup : dynamic::TopicShape {
  bool maps = false;
  uint64_t format = kUntypedBackupFormat;
};

Backup BackupOf(const Mirror& mirror);
// An authority's lobby, client records and maps are in no schema. Of these a backup has the maps.
bool IsBuiltInType(std::string_view name);
bool IsMapType(std::string_view name);

// An object with the format and the members that are true.
std::string ToJson(const Backup& backup);
absl::StatusOr<std::optional<Backup>> FindBackup(Json line);

}  // namespace mirrorbus::cli
