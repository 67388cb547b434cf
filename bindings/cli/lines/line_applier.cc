#include "bindings/cli/lines/line_applier.h"

#include <algorithm>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "bindings/cli/json/entity_json.h"
#include "bindings/cli/json/error_context.h"
#include "bindings/cli/json/json_number.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {
namespace {

constexpr std::string_view kActions[] = {"put", "patch", "remove", "event", "commit"};
constexpr std::string_view kBesideEdit[] = {"type", "cell", "id", "backup"};
constexpr std::string_view kBesideEvent[] = {"type", "cell", "lifetime"};
constexpr std::string_view kBesideCommit[] = {"verified", "digest", "time",
                                              "tick",     "backup", "events_missed"};

bool Has(std::span<const std::string_view> names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

absl::Status WrongForm(absl::string_view cause) {
  return absl::InvalidArgumentError(absl::StrCat(
      cause, "\nExpected one whole JSON object on each line, in one of these forms:\n",
      R"({"put": {"FIELD": VALUE, ...}}  {"patch": {...}}  {"remove": KEY}  {"commit": true})",
      R"(  {"event": {...}})"));
}

absl::StatusOr<Json> ActionOf(Json line) {
  std::optional<Json> action;
  for (const Json member : line) {
    if (!Has(kActions, member.key())) continue;
    if (action) {
      return WrongForm(
          absl::StrCat("the line has both ", Quoted(action->key()), " and ", Quoted(member.key())));
    }
    action = member;
  }
  if (!action) return WrongForm(R"(the line has no "put", "patch", "remove", "event" or "commit")");
  using Names = std::span<const std::string_view>;
  const Names beside = action->key() == "commit"  ? Names(kBesideCommit)
                       : action->key() == "event" ? Names(kBesideEvent)
                                                  : Names(kBesideEdit);
  for (const Json member : line) {
    if (member == *action || Has(beside, member.key())) continue;
    return WrongForm(
        absl::StrCat(Quoted(member.key()), " does not belong beside ", Quoted(action->key())));
  }
  return *action;
}

absl::StatusOr<LineApplier::Effect> ReadCommit(Json line) {
  LineApplier::Effect effect = {.kind = LineKind::kCommit};
  MB_ASSIGN_OR_RETURN(effect.tick, UnsignedMember(line, "tick"));
  if (const auto verified = line.Find("verified"); verified && verified->text() == "false")
    effect.kind = LineKind::kUnverifiedCommit;
  if (const std::optional<Json> time = line.Find("time"); time && time->Is(Json::kNumber)) {
    MB_ASSIGN_OR_RETURN(effect.seconds, ReadDouble(*time));
  }
  return effect;
}

absl::StatusOr<Duration> ReadLifetime(Json value) {
  const std::chrono::duration<double> seconds(
      value.Is(Json::kNumber) ? ReadDouble(value).value_or(0) : 0);
  if (seconds.count() <= 0 || seconds > kMaxEventLifetime)
    return In(R"("lifetime")", Expected("a number of seconds, above 0 and up to 86400", value));
  return std::max(Duration(1), std::chrono::round<Duration>(seconds));
}

absl::StatusOr<std::string> NameOf(Json id) {
  if (id.Is(Json::kString) || id.Is(Json::kNumber)) return std::string(id.text());
  return Expected("an id, which is a string", id);
}

// "game.Player" is also "Player".
bool EndsInName(std::string_view full_name, std::string_view name) {
  return full_name.size() > name.size() && full_name.ends_with(name) &&
         full_name[full_name.size() - name.size() - 1] == '.';
}

}  // namespace

absl::StatusOr<Json> ParseLine(std::string_view text, JsonDocument& document) {
  const absl::string_view bare = absl::StripAsciiWhitespace(Absl(text));
  // An array that is spread over several lines would otherwise be a syntax error in its first.
  if (absl::StartsWith(bare, "[") && bare.find('\0') == absl::string_view::npos) {
    return WrongForm(
        "the line starts a JSON array, and the input must be JSON Lines\n"
        "For an array of entities, use: jq -c '.[] | {put: .}'\n"
        "For an array of whole lines, use: jq -c '.[]'");
  }
  if (bare == "{")
    return WrongForm("this object is spread over several lines; to join them, use: jq -c .");
  const absl::StatusOr<Json> line = document.Parse(text);
  if (!line.ok() && absl::StrContains(bare, "}\r{"))
    return WrongForm("the lines end in a carriage return alone; save the file with LF or CRLF");
  if (!line.ok()) return WrongForm(line.status().message());
  if (!line->Is(Json::kObject)) return WrongForm("the line is " + line->Describe());
  return *line;
}

struct LineApplier::Edit {
  const schema::EntityType& type() const { return collection.rows->type(); }

  InputCollection& collection;
  Json value;
  std::optional<Json> id;
  std::optional<Cell> cell;
  bool write;
};

LineApplier::LineApplier(const std::vector<detail::RowWriter*>& collections,
                         const Backup& restoring, Emit emit)
    : restoring_(restoring), emit_(std::move(emit)) {
  for (detail::RowWriter* rows : collections) collections_.push_back({.rows = rows});
}

absl::StatusOr<LineApplier::Effect> LineApplier::Take(std::string_view text, bool write) {
  MB_ASSIGN_OR_RETURN(const Json line, ParseLine(text, document_));
  MB_ASSIGN_OR_RETURN(const std::optional<Backup> backup, FindBackup(line));
  if (backup && backup->format == kBackupFormat) {
    return absl::FailedPreconditionError(
        line.Find("commit") ? "this line ends a backup whose first line is missing"
                            : "this line starts a backup: restore it with --replace, by itself");
  }
  MB_ASSIGN_OR_RETURN(const Json action, ActionOf(line));
  if (backup && ToJson(*backup) != ToJson(restoring_)) {
    return absl::FailedPreconditionError(
        "this is a backup of an authority's topic: restore it with --replace, from its first line");
  }
  MB_ASSIGN_OR_RETURN(Effect effect,
                      action.key() == "commit" ? ReadCommit(line) : TakeEdit(line, action, write));
  effect.of_backup = backup.has_value();
  return effect;
}

absl::StatusOr<LineApplier::Effect> LineApplier::TakeEdit(Json line, Json action, bool write) {
  MB_ASSIGN_OR_RETURN(InputCollection* const collection, CollectionOf(line));
  MB_ASSIGN_OR_RETURN(const Cell cell,
                      UnsignedMember(line, "cell", restoring_.authority ? UINT64_MAX : kMaxCell));
  const Edit edit = {*collection, action, line.Find("id"),
                     line.Find("cell") ? std::optional(cell) : std::nullopt, write};
  record_.Clear();
  if (action.key() == "remove") {
    MB_ASSIGN_OR_RETURN(const bool removed, Remove(edit));
    return Effect{.kind = removed ? LineKind::kEdit : LineKind::kNothingToRemove};
  }
  MB_RETURN_IF_ERROR(action.key() == "event" ? EmitEvent(edit, line)
                     : action.key() == "put" ? Put(edit)
                                             : Patch(edit));
  return Effect();
}

absl::StatusOr<LineApplier::InputCollection*> LineApplier::CollectionOf(Json line) {
  const std::optional<Json> name = line.Find("type");
  std::vector<InputCollection*> matches;
  for (InputCollection& collection : collections_) {
    const std::string& full_name = collection.rows->type().name;
    if (name ? full_name == name->text() : collections_.size() == 1) return &collection;
    if (name && EndsInName(full_name, name->text())) matches.push_back(&collection);
  }
  if (matches.size() == 1) return matches.front();
  const auto of_maps = [](const InputCollection& each) {
    return IsMapType(each.rows->type().name);
  };
  if (std::ranges::all_of(collections_, of_maps))
    return absl::InvalidArgumentError("the line is not of a shared map, so it needs --schema");
  const auto append_name = [](std::string* out, const InputCollection& collection) {
    *out += collection.rows->type().name;
  };
  const std::string choice = "one of " + absl::StrJoin(collections_, ", ", append_name);
  if (name) return In(R"("type")", Expected(choice, *name));
  return absl::InvalidArgumentError(R"(the line needs a "type", )" + choice);
}

absl::Status LineApplier::Put(const Edit& edit) {
  auto& [rows, names] = edit.collection;
  MB_RETURN_IF_ERROR(ReadEntity(edit.type(), edit.value, FieldsGiven::kAll, record_));
  if (!edit.write) return absl::OkStatus();
  if (edit.type().key || !edit.id) return rows->Put(record_, edit.cell).status();

  MB_ASSIGN_OR_RETURN(std::string name, NameOf(*edit.id));
  if (const auto known = names.find(name); known != names.end()) {
    return rows->Replace(known->second, record_, edit.cell);
  }
  MB_ASSIGN_OR_RETURN(const EntityId id, rows->Put(record_, edit.cell));
  names.emplace(std::move(name), id);
  return absl::OkStatus();
}

absl::Status LineApplier::Patch(const Edit& edit) {
  auto& [rows, names] = edit.collection;
  const schema::EntityType& type = edit.type();
  MB_RETURN_IF_ERROR(ReadEntity(type, edit.value, FieldsGiven::kSome, record_));

  const std::string& key_name = type.key ? type.fields[*type.key].name : "id";
  const std::optional<Json> key = type.key ? edit.value.Find(key_name) : edit.id;
  if (!key || key->Is(Json::kNull)) {
    return absl::InvalidArgumentError(
        absl::StrCat("a patch needs ", Quoted(key_name), ", to tell which entity it is for"));
  }
  if (!edit.write) return absl::OkStatus();
  detail::RowView row;
  if (type.key) {
    row = rows->FindKey(*record_.Get(*type.key));
  } else {
    MB_ASSIGN_OR_RETURN(const std::string name, NameOf(*key));
    if (const auto known = names.find(name); known != names.end()) row = rows->Find(known->second);
  }
  if (!row.Exists()) {
    return absl::NotFoundError(
        absl::StrCat("there is no ", type.name, " with ", key_name, " ", key->Describe()));
  }
  for (size_t field = 0; field < type.fields.size(); ++field) {
    if (!record_.IsSet(field)) record_.Set(field, row.Stored(field));
  }
  return rows->Replace(row.Id(), record_, edit.cell);
}

absl::Status LineApplier::EmitEvent(const Edit& edit, Json line) {
  if (!emit_) return absl::InvalidArgumentError("a backup has no events");
  MB_RETURN_IF_ERROR(ReadEntity(edit.type(), edit.value, FieldsGiven::kAll, record_));
  EmitOptions options = {.cell = edit.cell};
  if (const std::optional<Json> lifetime = line.Find("lifetime")) {
    MB_ASSIGN_OR_RETURN(options.lifetime, ReadLifetime(*lifetime));
  }
  return edit.write ? emit_(edit.type(), record_, options) : absl::OkStatus();
}

absl::StatusOr<bool> LineApplier::Remove(const Edit& edit) {
  auto& [rows, names] = edit.collection;
  if (edit.type().key) {
    MB_RETURN_IF_ERROR(ReadKey(edit.type(), edit.value, record_));
    if (!edit.write) return true;
    const detail::RowView row = rows->FindKey(*record_.Get(*edit.type().key));
    return row.Exists() && rows->Remove(row.Id());
  }
  MB_ASSIGN_OR_RETURN(const std::string name, NameOf(edit.value));
  if (!edit.write) return true;
  const auto known = names.extract(name);
  return known && rows->Remove(known.mapped());
}

}  // namespace mirrorbus::cli
