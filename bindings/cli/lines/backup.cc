#include "bindings/cli/lines/backup.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "bindings/cli/json/error_context.h"
#include "bindings/cli/json/json_number.h"

namespace mirrorbus::cli {
namespace {

struct BackupFlag {
  std::string_view name;
  bool Backup::*member;
};

constexpr BackupFlag kBackupFlags[] = {{"authority", &Backup::authority},
                                       {"assigns_views", &Backup::assigns_views},
                                       {"claimed", &Backup::claimed},
                                       {"admits", &Backup::admits},
                                       {"maps", &Backup::maps}};

}  // namespace

Backup BackupOf(const Mirror& mirror) {
  Backup backup = {dynamic::ShapeOf(mirror)};
  backup.format = kBackupFormat;
  // Whoever publishes a plain topic claims it, so that goes without saying.
  backup.claimed &= backup.authority;
  backup.maps = std::ranges::any_of(dynamic::Collections(mirror), [](const detail::Rows* rows) {
    return IsMapType(rows->type().name);
  });
  return backup;
}

bool IsBuiltInType(std::string_view name) { return name.starts_with("mirrorbus.builtin."); }

bool IsMapType(std::string_view name) {
  return std::ranges::any_of(dynamic::MapTypes(),
                             [name](const schema::TypePtr& map) { return map->name == name; });
}

std::string ToJson(const Backup& backup) {
  std::string members = absl::StrCat(R"("format":)", backup.format);
  for (const BackupFlag& flag : kBackupFlags) {
    if (backup.*flag.member) absl::StrAppend(&members, ",", Quoted(flag.name), ":true");
  }
  return absl::StrCat("{", members, "}");
}

absl::StatusOr<std::optional<Backup>> FindBackup(Json line) {
  const std::optional<Json> object = line.Find("backup");
  if (!object) return std::nullopt;
  if (!object->Is(Json::kObject)) return In(R"("backup")", Expected("an object", *object));
  Backup backup;
  for (const Json member : *object) {
    if (member.key() == "format") {
      if (member.text() != std::to_string(kBackupFormat)) {
        return absl::InvalidArgumentError(absl::StrCat("the backup has format ", member.Describe(),
                                                       ", which this version cannot restore"));
      }
      backup.format = kBackupFormat;
      continue;
    }
    const BackupFlag* flag = std::ranges::find(kBackupFlags, member.key(), &BackupFlag::name);
    if (flag == std::end(kBackupFlags)) {
      return absl::InvalidArgumentError(absl::StrCat(R"("backup" has )", Quoted(member.key()),
                                                     ", which this version cannot restore"));
    }
    if (!member.Is(Json::kBool)) return In(Quoted(member.key()), Expected("true or false", member));
    backup.*flag->member = member.text() == "true";
  }
  return backup;
}

}  // namespace mirrorbus::cli
