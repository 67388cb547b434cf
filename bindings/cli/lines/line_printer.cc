#include "bindings/cli/lines/line_printer.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "bindings/cli/json/entity_json.h"
#include "bindings/cli/lines/backup.h"
#include "lib/dynamic/dynamic.h"

namespace mirrorbus::cli {
namespace {

using detail::RowView;

detail::Bytes KeyOf(const RowView& row) {
  return row.Stored(*row.Type().key).value_or(detail::Bytes());
}

std::vector<uint8_t> Copy(detail::Bytes bytes) { return {bytes.begin(), bytes.end()}; }

// Whether lines call the two by the same name.
bool SameName(const RowView& a, const RowView& b) {
  return a.Type().key ? std::ranges::equal(KeyOf(a), KeyOf(b)) : a.Id() == b.Id();
}

}  // namespace

void AppendId(EntityId id, std::string& out) {
  absl::StrAppend(&out, "\"", id.slot, ":", id.generation, "\"");
}

std::string OpenCommitLine(const CommitInfo& commit, bool verified) {
  const int64_t micros = std::max<int64_t>(commit.time.time_since_epoch().count(), 0);
  std::string line = absl::StrFormat(
      R"({"commit":%d,"verified":%s,"digest":"%016x","time":%d.%06d)", commit.number,
      verified ? "true" : "false", commit.digest, micros / 1'000'000, micros % 1'000'000);
  if (commit.tick != 0) absl::StrAppend(&line, R"(,"tick":)", commit.tick);
  return line;
}

std::vector<const detail::Rows*> LinePrinter::Printed() const {
  std::vector<const detail::Rows*> collections = dynamic::Collections(mirror_);
  std::erase_if(collections,
                [](const detail::Rows* rows) { return IsBuiltInType(rows->type().name); });
  return collections;
}

void LinePrinter::PrintState() {
  for (const detail::Rows* rows : Printed()) {
    for (RowView row = rows->From(0); row.Exists(); row = rows->From(row.Id().slot + 1)) {
      PrintPut(row, false);
    }
  }
  PrintCommit(mirror_.last_commit(), true);
}

void LinePrinter::PrintChange(const detail::RowChange& change) {
  const RowView& before = change.before;
  const RowView& after = change.after;
  if (IsBuiltInType((after.Exists() ? after : before).Type().name)) return;
  if (before.Exists() && !(after.Exists() && SameName(before, after))) PrintRemove(before);
  // A put with no cell leaves an entity where it is, so a move to cell 0 must be spelled out.
  if (after.Exists()) PrintPut(after, before.Exists() && before.InCell() != 0);
}

void LinePrinter::PrintEvent(const RowView& row, const EventInfo& info) {
  PrintSurvivors();
  line_ = R"({"event":)";
  WriteEntity(
      row.Type(), [&](size_t field) { return row.Stored(field); }, line_);
  if (info.cell != 0) absl::StrAppend(&line_, R"(,"cell":)", info.cell);
  if (info.lifetime) {
    absl::StrAppendFormat(&line_, R"(,"lifetime":%.8g)",
                          std::chrono::duration<double>(*info.lifetime).count());
  }
  EndLine(row.Type());
}

void LinePrinter::PrintCommit(const CommitInfo& commit, bool verified) {
  PrintSurvivors();
  line_ = OpenCommitLine(commit, verified);
  const uint64_t earlier = std::exchange(events_missed_, mirror_.events_missed());
  if (events_missed_ != earlier)
    absl::StrAppend(&line_, R"(,"events_missed":)", events_missed_ - earlier);
  write_(line_ += "}\n");
}

void LinePrinter::PrintPut(const RowView& row, bool with_cell) {
  const schema::EntityType& type = row.Type();
  line_ = R"({"put":)";
  WriteEntity(
      type, [&](size_t field) { return row.Stored(field); }, line_);
  if (!type.key) {
    AppendId(row.Id(), line_ += R"(,"id":)");
  } else if (!removed_.empty()) {
    removed_.erase({type.name, Copy(KeyOf(row))});
  }
  if (with_cell || row.InCell() != 0) absl::StrAppend(&line_, R"(,"cell":)", row.InCell());
  EndLine(type);
}

void LinePrinter::PrintRemove(const RowView& row) {
  const schema::EntityType& type = row.Type();
  line_ = R"({"remove":)";
  if (type.key) {
    if (!removed_.emplace(type.name, Copy(KeyOf(row))).second) return;
    WriteKey(type, KeyOf(row), line_);
  } else {
    AppendId(row.Id(), line_);
  }
  EndLine(type);
}

// Past a gap two entities may share a key. When one goes, its "remove" line takes the other away
// from a reader too, so that one is put again.
void LinePrinter::PrintSurvivors() {
  if (removed_.empty()) return;
  const std::vector<const detail::Rows*> collections = Printed();
  for (const auto& [type_name, key] : std::exchange(removed_, {})) {
    for (const detail::Rows* rows : collections) {
      if (rows->type().name != type_name || !rows->type().key) continue;
      if (const RowView row = rows->FindKey(key); row.Exists()) PrintPut(row, false);
    }
  }
}

void LinePrinter::EndLine(const schema::EntityType& type) {
  if (only_type_.empty()) {
    only_type_ = type.name;
    several_types_ = Printed().size() > 1;
  }
  // A restarted publisher may bring other types.
  several_types_ |= type.name != only_type_;
  if (several_types_) absl::StrAppend(&line_, R"(,"type":)", Quoted(type.name));
  write_(line_ += "}\n");
}

}  // namespace mirrorbus::cli
