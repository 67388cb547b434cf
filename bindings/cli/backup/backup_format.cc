#include "bindings/cli/backup/backup_format.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "bindings/cli/json/entity_json.h"
#include "lib/state/hash.h"
#include "mirrorbus/detail/codec.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {

void BackupChecksum::Add(std::string_view line) {
  hash_ = state::Hash(codec::BytesOf(WithoutOuterSpace(line)), hash_);
  ++lines_;
}

std::string BackupChecksum::LineEnd() const { return absl::StrFormat(R"(%016x"})", hash_); }

std::string_view WithoutOuterSpace(std::string_view line) {
  const absl::string_view bare = absl::StripAsciiWhitespace(Absl(line));
  return {bare.data(), bare.size()};
}

absl::Status ReadExactEntity(const schema::EntityType& type, Json object, detail::Record& record) {
  MB_RETURN_IF_ERROR(ReadEntity(type, object, FieldsGiven::kSome, record));
  for (size_t field = 0; field < type.fields.size(); ++field) {
    if (!record.IsSet(field)) record.Set(field, std::nullopt);
  }
  return absl::OkStatus();
}

}  // namespace mirrorbus::cli
