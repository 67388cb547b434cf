// `check`: the verdict that a mirror would reach on connecting.
#include "absl/strings/str_cat.h"
#include "bindings/cli/backup/backup_types.h"
#include "bindings/cli/commands/commands.h"
#include "bindings/cli/io/console.h"
#include "schemas/generator/parse/parse_schema.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {

absl::Status RunCheck(const CheckArgs& args) {
  const auto parse = [&](const std::string& path) {
    return schema::ParseSchema(path, args.schema.include_dirs, args.schema.types);
  };
  MB_ASSIGN_OR_RETURN(const schema::ParsedSchema old_schema, parse(args.old_path));
  MB_ASSIGN_OR_RETURN(const schema::ParsedSchema new_schema, parse(args.new_path));

  std::string findings;
  bool any_shared = false;
  bool compatible = true;
  for (const schema::TypePtr& old_type : old_schema.types) {
    const schema::TypePtr new_type = TypeNamed(new_schema.types, old_type->name);
    if (new_type == nullptr) {
      absl::StrAppend(&findings, "\n", old_type->name, " is only in the old schema");
      continue;
    }
    any_shared = true;
    if (const absl::Status verdict = schema::CheckCompatible(*old_type, *new_type); !verdict.ok()) {
      compatible = false;
      absl::StrAppend(&findings, "\n", verdict.message());
    }
  }
  for (const schema::TypePtr& new_type : new_schema.types) {
    if (TypeNamed(old_schema.types, new_type->name) != nullptr) continue;
    absl::StrAppend(&findings, "\n", new_type->name, " is only in the new schema");
  }

  const std::string both = absl::StrCat(args.old_path, " and ", args.new_path);
  if (!any_shared) return absl::FailedPreconditionError(both + " share no entity type" + findings);
  if (!compatible) return absl::FailedPreconditionError(both + " are not compatible" + findings);
  Note(both + " are compatible" + findings);
  return absl::OkStatus();
}

}  // namespace mirrorbus::cli
