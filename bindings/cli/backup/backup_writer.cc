#include "bindings/cli/backup/backup_writer.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "bindings/cli/io/line_reader.h"
#include "bindings/cli/json/entity_json.h"
#include "bindings/cli/lines/backup.h"
#include "bindings/cli/lines/line_printer.h"
#include "lib/dynamic/dynamic.h"
#include "lib/state/table.h"
#include "mirrorbus/detail/codec.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {
namespace {

// Of one entity's stored bytes, this many are written as JSON.
constexpr size_t kMaxBytesAsJson = size_t{1} << 20;
// Long names and many defaults can make even those too long a line.
constexpr size_t kMaxEntityText = kMaxLineBytes / 4;
constexpr size_t kBackupPieceBytes = size_t{768} << 10;

std::string Base64(detail::Bytes bytes) { return absl::Base64Escape(Absl(codec::TextOf(bytes))); }

}  // namespace

void BackupWriter::Write(std::string_view topic, const Mirror& mirror) {
  std::vector<const detail::Rows*> collections = dynamic::Collections(mirror);
  std::erase_if(collections, [](const detail::Rows* rows) {
    return IsBuiltInType(rows->type().name) && !IsMapType(rows->type().name);
  });
  const auto append_type = [](std::string* out, const detail::Rows* rows) {
    absl::StrAppend(out, R"({"name":)", Quoted(rows->type().name), R"(,"descriptor":")",
                    Base64(rows->type().descriptor), "\"}");
  };
  WriteLine(absl::StrCat(R"({"backup":)", ToJson(BackupOf(mirror)), R"(,"topic":)", Quoted(topic),
                         R"(,"types":[)", absl::StrJoin(collections, ",", append_type), "]}"));
  for (const detail::Rows* rows : collections) {
    for (auto row = rows->From(0); row.Exists(); row = rows->From(row.Id().slot + 1))
      WriteRow(row, collections.size() > 1);
  }
  // "backup" keeps a file that has lost its first line from passing for ordinary lines.
  const std::string last = absl::StrCat(OpenCommitLine(mirror.last_commit(), true), R"(,"backup":)",
                                        ToJson({.format = kBackupFormat}), R"(,"lines":)",
                                        checksum_.lines() + 1, Absl(kBeforeChecksum));
  checksum_.Add(last);
  write_(absl::StrCat(last, checksum_.LineEnd(), "\n"));
}

void BackupWriter::WriteRow(const detail::RowView& row, bool with_type) {
  const schema::EntityType& type = row.Type();
  ChooseForms(row);
  for (size_t field = 0; field < type.fields.size(); ++field) {
    const detail::MaybeBytes value = in_pieces_[field] ? row.Stored(field) : std::nullopt;
    if (value) WritePieces(type.fields[field].name, *value);
  }
  std::string line = R"({"put":)" + entity_;
  if (!type.key) AppendId(row.Id(), line += R"(,"id":)");
  if (row.InCell() != 0) absl::StrAppend(&line, R"(,"cell":)", row.InCell());
  if (with_type) absl::StrAppend(&line, R"(,"type":)", Quoted(type.name));
  WriteLine(std::move(line) + "}");
}

void BackupWriter::ChooseForms(const detail::RowView& row) {
  const size_t fields = row.Type().fields.size();
  in_pieces_.assign(fields, false);
  size_t room = kMaxBytesAsJson;
  for (size_t field = 0; field < fields; ++field) {
    const size_t size = row.Stored(field).value_or(detail::Bytes()).size();
    in_pieces_[field] = size > room;
    if (size <= room) room -= size;
  }
  for (int tries = 0; tries < 2; ++tries) {
    if (TryJson(row)) return;
  }
  in_pieces_.assign(fields, true);
  entity_ = "{}";
}

bool BackupWriter::TryJson(const detail::RowView& row) {
  const schema::EntityType& type = row.Type();
  entity_.clear();
  WriteEntity(
      type, [&](size_t field) { return in_pieces_[field] ? std::nullopt : row.Stored(field); },
      entity_);
  if (entity_.size() > kMaxEntityText) return false;
  const absl::StatusOr<Json> json = document_.Parse(entity_);
  read_back_.Clear();
  if (!json.ok() || !ReadExactEntity(type, *json, read_back_).ok()) return false;
  bool exact = true;
  for (size_t field = 0; field < type.fields.size(); ++field) {
    if (in_pieces_[field] || state::SameBytes(row.Stored(field), read_back_.Get(field))) continue;
    in_pieces_[field] = true;
    exact = false;
  }
  return exact;
}

// An empty value has one piece, since one with none is absent.
void BackupWriter::WritePieces(const std::string& field, detail::Bytes value) {
  do {
    const detail::Bytes piece = value.first(std::min(value.size(), kBackupPieceBytes));
    WriteLine(absl::StrCat(R"({"field":)", Quoted(field), R"(,"piece":")", Base64(piece), "\"}"));
    value = value.subspan(piece.size());
  } while (!value.empty());
}

void BackupWriter::WriteLine(std::string line) {
  checksum_.Add(line);
  write_(line += '\n');
}

}  // namespace mirrorbus::cli
