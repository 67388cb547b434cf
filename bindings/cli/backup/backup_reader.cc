#include "bindings/cli/backup/backup_reader.h"

#include <algorithm>
#include <optional>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "bindings/cli/json/entity_json.h"
#include "bindings/cli/json/error_context.h"
#include "bindings/cli/json/json_number.h"
#include "lib/state/table.h"
#include "mirrorbus/detail/codec.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {
namespace {

absl::StatusOr<Json> NeedMember(Json object, std::string_view name, Json::ValueKind kind) {
  const std::optional<Json> member = object.Find(name);
  if (member && member->Is(kind)) return *member;
  return absl::DataLossError(Quoted(name) + " is missing, or is of the wrong kind");
}

absl::StatusOr<std::string> NeedBase64(Json object, std::string_view name) {
  MB_ASSIGN_OR_RETURN(const Json text, NeedMember(object, name, Json::kString));
  std::string bytes;
  if (absl::Base64Unescape(Absl(text.text()), &bytes)) return bytes;
  return absl::DataLossError(Quoted(name) + " is not base64");
}

std::optional<size_t> FieldNamed(const schema::EntityType& type, const std::string& name) {
  const auto found = std::ranges::find(type.fields, name, &schema::Field::name);
  if (found == type.fields.end()) return std::nullopt;
  return found - type.fields.begin();
}

// As on an ordinary put line, a field that an edited line leaves out takes its default.
absl::Status CompleteEdited(const schema::EntityType& type, detail::Record& record) {
  for (size_t index = 0; index < type.fields.size(); ++index) {
    const schema::Field& field = type.fields[index];
    if (record.IsSet(index)) continue;
    if (field.required) return absl::InvalidArgumentError("field " + field.name + " is required");
    if (field.may_be_absent) record.Set(index, std::nullopt);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status BackupReader::Take(std::string_view text) {
  if (ended_) return absl::DataLossError("this line comes after the backup's last");
  MB_ASSIGN_OR_RETURN(const Json line, document_.Parse(text));
  const bool first = checksum_.lines() == 0;
  if (!first && line.Find("commit")) return TakeLast(line, text);
  checksum_.Add(text);
  if (first) return TakeFirst(line);
  if (line.Find("put")) return TakePut(line);
  if (line.Find("piece")) return TakePiece(line);
  return absl::DataLossError(R"(the line has no "put", "piece" or "commit")");
}

absl::StatusOr<BackupState> BackupReader::Finish() && {
  if (!ended_) return absl::DataLossError("the backup is cut short");
  return std::move(state_);
}

absl::Status BackupReader::TakeFirst(Json line) {
  if (line.Find("commit")) return absl::DataLossError("the backup's first line is missing");
  MB_ASSIGN_OR_RETURN(const Json types, NeedMember(line, "types", Json::kArray));
  for (const Json type : types) {
    MB_ASSIGN_OR_RETURN(const std::string descriptor, NeedBase64(type, "descriptor"));
    MB_ASSIGN_OR_RETURN(own_.emplace_back(), schema::ReadDescriptor(codec::BytesOf(descriptor)));
  }
  if (!edited_) MB_RETURN_IF_ERROR(CheckSchemaFits(own_, of_schema_));
  MB_ASSIGN_OR_RETURN(state_.types, ConvertedTypes(own_, edited_ ? of_schema_ : Types()));
  return absl::OkStatus();
}

absl::Status BackupReader::TakePiece(Json line) {
  MB_ASSIGN_OR_RETURN(const Json field, NeedMember(line, "field", Json::kString));
  MB_ASSIGN_OR_RETURN(const std::string piece, NeedBase64(line, "piece"));
  std::string& value = pieces_[std::string(field.text())];
  if (value.size() + piece.size() > state::kMaxValueBytes)
    return absl::DataLossError("the pieces of " + field.Describe() + " are too long for one value");
  value += piece;
  return absl::OkStatus();
}

absl::Status BackupReader::TakePut(Json line) {
  for (const Json member : line) {
    const std::string_view key = member.key();
    if (key != "put" && key != "type" && key != "cell" && key != "id")
      return absl::DataLossError(Quoted(key) + " does not belong on this line");
  }
  MB_ASSIGN_OR_RETURN(const Json object, NeedMember(line, "put", Json::kObject));
  BackupState::StoredEntity& entity = state_.entities.emplace_back();
  MB_ASSIGN_OR_RETURN(entity.type, TypeOf(line));
  MB_ASSIGN_OR_RETURN(entity.cell, UnsignedMember(line, "cell"));
  const schema::EntityType& type = *state_.types[entity.type];
  MB_RETURN_IF_ERROR(edited_ ? ReadEntity(type, object, FieldsGiven::kSome, entity.record)
                             : ReadExactEntity(type, object, entity.record));
  for (const auto& [name, value] : pieces_) {
    if (object.Find(name))
      return absl::DataLossError("field " + name + " is given here, and in the pieces above");
  }
  MB_RETURN_IF_ERROR(AddPieces(entity));
  return edited_ ? CompleteEdited(type, entity.record) : absl::OkStatus();
}

absl::StatusOr<size_t> BackupReader::TypeOf(Json line) const {
  const std::optional<Json> name = line.Find("type");
  if (!name && own_.size() == 1) return 0;
  if (!name) return absl::DataLossError(R"(the line needs a "type")");
  for (size_t index = 0; index < own_.size(); ++index) {
    if (own_[index]->name == name->text() || state_.types[index]->name == name->text())
      return index;
  }
  return In(R"("type")", Expected("the full name of one of the backup's types", *name));
}

absl::Status BackupReader::AddPieces(BackupState::StoredEntity& entity) {
  const schema::EntityType& from = *own_[entity.type];
  const schema::EntityType& to = *state_.types[entity.type];
  for (const auto& [name, value] : std::exchange(pieces_, {})) {
    const std::optional<size_t> from_field = FieldNamed(from, name);
    const std::optional<size_t> to_field = FieldNamed(to, name);
    if (!from_field || !to_field) {
      return absl::DataLossError(absl::StrCat("the pieces above are of a field ", Quoted(name),
                                              ", which ", to.name, " does not have"));
    }
    if (&from != &to && !SameStoredForm(from, from.fields[*from_field], to, to.fields[*to_field])) {
      return absl::InvalidArgumentError(
          "field " + name + " is in pieces, which cannot be converted: give it as JSON instead");
    }
    entity.record.Set(*to_field, codec::BytesOf(value));
  }
  return absl::OkStatus();
}

absl::Status BackupReader::TakeLast(Json line, std::string_view text) {
  ended_ = true;
  MB_ASSIGN_OR_RETURN(state_.tick, UnsignedMember(line, "tick"));
  if (!pieces_.empty()) return absl::DataLossError("the pieces above have no put line");
  if (edited_) return absl::OkStatus();
  MB_ASSIGN_OR_RETURN(const uint64_t lines, UnsignedMember(line, "lines"));
  text = WithoutOuterSpace(text);
  const size_t mark = text.rfind(kBeforeChecksum);
  const size_t covered = mark == std::string_view::npos ? 0 : mark + kBeforeChecksum.size();
  checksum_.Add(text.substr(0, covered));
  if (text.substr(covered) == checksum_.LineEnd()) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat(lines == checksum_.lines() || lines == 0
                       ? "the backup's checksum is wrong: a line has been changed or moved"
                       : absl::StrCat("the backup has ", checksum_.lines(),
                                      " lines, and was written with ", lines),
                   "\nIf you edited it on purpose, add --edited."));
}

}  // namespace mirrorbus::cli
