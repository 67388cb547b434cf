#include "brokers/http/inspector/entities_json.h"

#include <algorithm>
#include <array>
#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "brokers/http/inspector/entity_filter.h"
#include "brokers/http/inspector/scatter_plot.h"
#include "brokers/http/report/report_json.h"
#include "lib/client/access.h"
#include "schemas/status_macros.h"

namespace mirrorbus::http {
namespace {

// A search for text stops once it has written this much, so that other requests get their turn.
constexpr size_t kMaxSearchedBytes = size_t{64} << 20;
// A cell shows the start of a longer string or vector, and only the size of a large nested value.
constexpr size_t kShownValueBytes = 256;
constexpr size_t kLargeValueBytes = 4096;
constexpr size_t kMaxCellBytes = 1024;

using RowsPointer = const detail::Rows*;

RowsPointer ChooseCollection(const std::vector<RowsPointer>& all, const std::string& name) {
  const auto rank = [&](RowsPointer rows) {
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
    return std::array{field.name == name, &field != other, std::ranges::count(usual, leaf) != 0,
                      type.key != field.index};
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

// A value is null, or its JSON as a string. One that is cut has a hash, so that a change shows.
void AppendRow(const detail::RowView& row, RowFormatter& text, std::string& out) {
  const auto shown = [&](size_t field) {
    return Shorten(row.Type().fields[field], row.Stored(field));
  };
  const std::vector<std::string_view>& cells = text.Cells(shown);
  absl::StrAppendFormat(&out, R"({"id":"%d","cell":"%d","values":[)", row.Id().bits(),
                        row.InCell());
  for (size_t i = 0; i < cells.size(); ++i) {
    const size_t field = text.columns()[i].field;
    const schema::Bytes whole = row.Stored(field).value_or(schema::Bytes());
    const size_t part = shown(field).value_or(schema::Bytes()).size();
    if (i != 0) out += ',';
    if (part == whole.size() && cells[i].size() <= kMaxCellBytes) {
      out += cells[i].empty() ? "null" : JsonString(cells[i]);
      continue;
    }
    absl::StrAppendFormat(
        &out, R"({"start":%s,"bytes":%d,"hash":"%x"})",
        JsonString(cells[i].substr(0, part == 0 ? 0 : kMaxCellBytes)), whole.size(),
        std::hash<std::string_view>()({reinterpret_cast<const char*>(whole.data()), whole.size()}));
  }
  out += "]}";
}

const char* ColumnKind(const schema::Type& type) {
  if (type.vector || type.is_enum() || type.kind == schema::Kind::kBool) return "other";
  if (type.kind == schema::Kind::kStruct) return "struct";
  return schema::IsScalar(type.kind) ? "number" : "other";
}

// The names of fields are identifiers, and need no escapes.
std::string LayoutJson(const schema::EntityType& type, const RowFormatter& text,
                       const std::vector<NumberField>& numbers) {
  const auto append_column = [&](std::string* out, const RowFormatter::TextColumn& column) {
    const schema::Field& field = type.fields[column.field];
    absl::StrAppendFormat(out, R"({"name":"%s","kind":"%s","key":%s,"type":%s})", column.name,
                          ColumnKind(field.type), type.key == column.field ? "true" : "false",
                          JsonString(schema::Describe(type, field.type)));
  };
  const auto append_number = [](std::string* out, const NumberField& number) {
    absl::StrAppend(out, "\"", number.name, "\"");
  };
  return absl::StrFormat(R"("type":%s,"columns":[%s],"numbers":[%s])", JsonString(type.name),
                         absl::StrJoin(text.columns(), ",", append_column),
                         absl::StrJoin(numbers, ",", append_number));
}

absl::StatusOr<std::string> CollectionJson(const detail::Rows& rows, const EntityQuery& query,
                                           const EntityWriter& writer) {
  const schema::EntityType& type = rows.type();
  const std::vector<NumberField> numbers = NumberFieldsOf(type);
  RowFormatter text(type, writer);
  EntityFilter filter(numbers, text);
  MB_RETURN_IF_ERROR(filter.Parse(query.filter));
  std::optional<ScatterPlot> plot;
  if (!numbers.empty()) {
    const NumberField& x = ChooseAxis(type, numbers, query.x, {"x", "lon", "longitude"}, nullptr);
    plot.emplace(x, ChooseAxis(type, numbers, query.y, {"y", "lat", "latitude"}, &x));
  }

  size_t searched = 0;
  size_t matches = 0;
  std::string page;
  for (detail::RowView row = rows.From(0); row.Exists() && text.bytes_written() < kMaxSearchedBytes;
       row = rows.From(row.Id().slot + 1)) {
    ++searched;
    if (!filter.Matches(row)) continue;
    if (plot) plot->Add(row);
    if (matches >= query.first && matches - query.first < query.rows) {
      if (!page.empty()) page += ',';
      AppendRow(row, text, page);
    }
    ++matches;
  }
  return absl::StrFormat(R"({%s,"entities":%d,"searched":%d,"matches":%d,"rows":[%s],"plot":%s})",
                         LayoutJson(type, text, numbers), rows.size(), searched, matches, page,
                         plot ? plot->Json() : "null");
}

}  // namespace

absl::StatusOr<std::string> EntitiesJson(const Mirror& mirror, const EntityQuery& query,
                                         const EntityWriter& writer) {
  const std::vector<RowsPointer> all = detail::Access::Collections(mirror);
  std::string collection = "null";
  if (!all.empty()) {
    MB_ASSIGN_OR_RETURN(collection,
                        CollectionJson(*ChooseCollection(all, query.type), query, writer));
  }
  const auto append_type = [](std::string* out, RowsPointer rows) {
    absl::StrAppendFormat(out, R"({"name":%s,"entities":%d})", JsonString(rows->type().name),
                          rows->size());
  };
  return absl::StrFormat(R"({"state":"%s","commit":%d,"types":[%s],"collection":%s})",
                         Absl(ToString(mirror.state())), mirror.last_commit().number,
                         absl::StrJoin(all, ",", append_type), collection);
}

}  // namespace mirrorbus::http
