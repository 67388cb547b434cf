#include "brokers/http/inspector/entities_json.h"

#include <algorithm>
#include <array>
#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "brokers/http/inspector/entity_filter.h"
#include "brokers/http/inspector/scatter_plot.h"
#include "brokers/http/report/json_text.h"
#include "lib/dynamic/dynamic.h"
#include "schemas/status_macros.h"

namespace mirrorbus::http {
namespace {

// A search for text stops once it has written this much, so that other requests get their turn.
constexpr size_t kMaxSearchedBytes = size_t{64} << 20;
// The table shows the start of a longer string or vector, and only the size of a large nested
// value.
constexpr size_t kShownValueBytes = 256;
constexpr size_t kLargeValueBytes = 4096;
constexpr size_t kMaxShownTextBytes = 1024;

// The type asked for; else one of the application's own; else one that has entities.
const detail::Rows* ChooseCollection(const std::vector<const detail::Rows*>& all,
                                     const std::string& name) {
  const auto rank = [&](const detail::Rows* rows) {
    const std::string& type = rows->type().name;
    return std::array{type == name, !type.starts_with("mirrorbus."), rows->size() != 0};
  };
  return *std::ranges::max_element(all, {}, rank);
}

// The field asked for; else one with a usual name for that axis; else one that is not yet shown.
const NumberField& ChooseAxis(const schema::EntityType& type, const std::vector<NumberField>& all,
                              const std::string& name, const std::array<const char*, 3>& usual,
                              const NumberField* other) {
  const auto rank = [&](const NumberField& field) {
    const std::string leaf = absl::AsciiStrToLower(field.name.substr(field.name.rfind('.') + 1));
    // A rotation has an x and a y too, but they are no position.
    const bool is_position =
        std::ranges::count(usual, leaf) != 0 && !field.path.back()->type.is_quaternion();
    return std::array{field.name == name, &field != other, is_position, type.key != field.index};
  };
  return *std::ranges::max_element(all, {}, rank);
}

schema::MaybeBytes Shorten(const schema::Field& field, schema::MaybeBytes value) {
  if (!value || value->size() <= kShownValueBytes) return value;
  if (field.storage == schema::Storage::kString) {
    size_t size = kShownValueBytes;
    while (size > 0 && ((*value)[size] & 0xc0) == 0x80) --size;  // Not within a character.
    return value->first(size);
  }
  if (field.storage == schema::Storage::kVector && !field.flexbuffer && field.nested_root < 0) {
    return value->first(std::max<size_t>(kShownValueBytes, field.size));
  }
  return value->size() <= kLargeValueBytes ? value : std::nullopt;
}

// A value is null, or its JSON as a string. A value that is cut short has a hash of the whole, so
// that the page can show when it changes.
ordered_json ValueJson(const detail::RowView& row, const TextColumn& column,
                       RowFormatter& formatter) {
  const schema::MaybeBytes stored = row.Stored(column.field);
  const schema::MaybeBytes shown = Shorten(row.Type().fields[column.field], stored);
  const schema::Bytes whole = stored.value_or(schema::Bytes());
  const size_t shown_bytes = shown.value_or(schema::Bytes()).size();
  const std::string_view text = formatter.Format(column, shown);
  if (shown_bytes == whole.size() && text.size() <= kMaxShownTextBytes)
    return text.empty() ? ordered_json() : ordered_json(text);
  const size_t hash =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(whole.data()), whole.size()});
  return {{"start", text.substr(0, shown_bytes == 0 ? 0 : kMaxShownTextBytes)},
          {"bytes", whole.size()},
          {"hash", absl::StrCat(absl::Hex(hash))}};
}

// The id and the cell are text, since a browser rounds numbers to 53 bits.
ordered_json RowJson(const detail::RowView& row, RowFormatter& formatter) {
  ordered_json values = ordered_json::array();
  for (const TextColumn& column : formatter.columns())
    values.push_back(ValueJson(row, column, formatter));
  return {{"id", absl::StrCat(row.Id().bits())},
          {"cell", absl::StrCat(row.InCell())},
          {"values", std::move(values)}};
}

const char* ColumnKind(const schema::Type& type) {
  if (type.vector || type.is_enum() || type.kind == schema::Kind::kBool) return "other";
  if (type.kind == schema::Kind::kStruct) return "struct";
  return schema::IsScalar(type.kind) ? "number" : "other";
}

ordered_json LayoutJson(const schema::EntityType& type, const RowFormatter& formatter,
                        const std::vector<NumberField>& numbers) {
  ordered_json json = {
      {"type", type.name}, {"columns", ordered_json::array()}, {"numbers", ordered_json::array()}};
  for (const TextColumn& column : formatter.columns()) {
    const schema::Type& field_type = type.fields[column.field].type;
    json["columns"].push_back({{"name", column.name},
                               {"kind", ColumnKind(field_type)},
                               {"key", type.key == column.field},
                               {"type", schema::Describe(type, field_type)}});
  }
  for (const NumberField& number : numbers) json["numbers"].push_back(number.name);
  return json;
}

absl::StatusOr<ordered_json> CollectionJson(const detail::Rows& rows, const EntityQuery& query,
                                            const FieldToJson& to_json) {
  const schema::EntityType& type = rows.type();
  const std::vector<NumberField> numbers = NumberFieldsOf(type);
  RowFormatter formatter(type, to_json);
  EntityFilter filter(numbers, formatter);
  MB_RETURN_IF_ERROR(filter.Parse(query.filter));
  std::optional<ScatterPlot> plot;
  if (!numbers.empty()) {
    const NumberField& x = ChooseAxis(type, numbers, query.x, {"x", "lon", "longitude"}, nullptr);
    plot.emplace(x, ChooseAxis(type, numbers, query.y, {"y", "lat", "latitude"}, &x));
  }

  size_t searched = 0;
  size_t matches = 0;
  ordered_json page = ordered_json::array();
  for (detail::RowView row = rows.From(0);
       row.Exists() && formatter.bytes_written() < kMaxSearchedBytes;
       row = rows.From(row.Id().slot + 1)) {
    ++searched;
    if (!filter.Matches(row)) continue;
    if (plot) plot->Add(row);
    if (matches >= query.first && matches - query.first < query.rows)
      page.push_back(RowJson(row, formatter));
    ++matches;
  }
  ordered_json json = LayoutJson(type, formatter, numbers);
  json["entities"] = rows.size();
  json["searched"] = searched;
  json["matches"] = matches;
  json["rows"] = std::move(page);
  json["plot"] = plot ? plot->ToJson() : ordered_json();
  return json;
}

}  // namespace

absl::StatusOr<std::string> EntitiesJson(const Mirror& mirror, const EntityQuery& query,
                                         const FieldToJson& to_json) {
  const std::vector<const detail::Rows*> all = dynamic::Collections(mirror);
  ordered_json json = {{"state", ToString(mirror.state())},
                       {"commit", mirror.last_commit().number},
                       {"types", ordered_json::array()},
                       {"collection", nullptr}};
  for (const detail::Rows* rows : all)
    json["types"].push_back({{"name", rows->type().name}, {"entities", rows->size()}});
  if (!all.empty()) {
    MB_ASSIGN_OR_RETURN(json["collection"],
                        CollectionJson(*ChooseCollection(all, query.type), query, to_json));
  }
  return ToJsonText(json);
}

}  // namespace mirrorbus::http
