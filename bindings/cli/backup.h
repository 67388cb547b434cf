// What a backup says about its topic, as "backup" on its first line and on its commit line.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "bindings/cli/json.h"
#include "lib/client/access.h"

namespace mirrorbus::cli {

struct Backup : detail::TopicShape {
  bool maps = false;
};

Backup BackupOf(const Mirror& mirror);
// An authority's lobby, client records and maps are in no schema. Of these a backup has the maps.
bool IsBuiltInType(std::string_view name);
bool IsMapType(std::string_view name);

// An object with the members that are true.
std::string ToJson(const Backup& backup);
absl::StatusOr<std::optional<Backup>> FindBackup(Json line);

}  // namespace mirrorbus::cli
