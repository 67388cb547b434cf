// JSON lines, as `mirrorbus pub` reads them. Each is also tried as a value of `mirrorbus map`.
#include <algorithm>
#include <string>

#include "absl/strings/str_split.h"
#include "bindings/cli/json/map_json.h"
#include "bindings/cli/lines/line_applier.h"
#include "lib/dynamic/dynamic.h"
#include "tests/fuzz/scenes.h"
#include "tests/fuzz/zoo.h"

namespace mirrorbus::fuzz {
namespace {

void CheckMapValue(std::string_view line) {
  const absl::StatusOr<MapValue> value = cli::ReadMapValue(line);
  if (!value.ok()) return;
  std::string text;
  cli::WriteMapValue(*value, text);
  const absl::StatusOr<MapValue> again = cli::ReadMapValue(text);
  Promise(again.ok() && again->index() == value->index(), "a map's value reads back as its kind");
}

void CheckPrinted(const detail::RowView& row) {
  std::string first;
  cli::WriteEntity(
      row.Type(), [&row](size_t field) { return row.Stored(field); }, first);
  cli::JsonDocument document;
  const absl::StatusOr<cli::Json> json = document.Parse(first);
  detail::Record record;
  Promise(json.ok() && cli::ReadEntity(row.Type(), *json, cli::FieldsGiven::kAll, record).ok(),
          "what is printed can be read");
  for (size_t field = 0; field < row.Type().fields.size(); ++field) {
    const auto& fallback = row.Type().fields[field].default_value;
    const detail::MaybeBytes held = row.Stored(field);
    const detail::MaybeBytes read = record.IsSet(field) ? record.Get(field)
                                    : fallback          ? detail::MaybeBytes(*fallback)
                                                        : std::nullopt;
    Promise(held.has_value() == read.has_value() && (!held || std::ranges::equal(*held, *read)),
            "what is printed reads back as the same bits");
  }
}

class LineSink : sim::Process {
 public:
  explicit LineSink(sim::Net& net)
      : Process(net, /*via_broker=*/false),
        publisher_(dynamic::Publish(bus_, "zoo", {.types = ZooTypes()}).value()),
        collections_{&dynamic::Writer(publisher_, 0), &dynamic::Writer(publisher_, 1)},
        applier_(collections_) {}

  bool Take(std::string_view line) {
    const uint64_t digest = publisher_.last_commit().digest;
    const bool applied = applier_.Apply(line).ok();
    Promise(publisher_.Commit().ok(), "whatever was applied can be committed");
    Promise(applied || publisher_.last_commit().digest == digest,
            "a line that fails changes nothing");
    return applied;
  }

  void CheckEntities() const {
    for (const detail::RowWriter* rows : collections_) {
      for (detail::RowView row = rows->From(0); row.Exists(); row = rows->From(row.Id().slot + 1))
        CheckPrinted(row);
    }
  }

 private:
  Publisher publisher_;
  const std::vector<detail::RowWriter*> collections_;
  cli::LineApplier applier_;
};

bool RunLines(InputView input) {
  Studio studio(/*with_broker=*/false);
  LineSink sink(studio.net());
  bool accepted = true;
  const absl::string_view text(reinterpret_cast<const char*>(input.data()), input.size());
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    CheckMapValue({line.data(), line.size()});
    accepted &= sink.Take({line.data(), line.size()});
  }
  sink.CheckEntities();
  return accepted;
}

std::vector<Input> LinesSeeds() {
  std::vector<Input> seeds;
  Input lines;
  for (const std::string_view commit : ZooCommits()) {
    lines.insert(lines.end(), commit.begin(), commit.end());
    seeds.push_back(lines);
  }
  return seeds;
}

}  // namespace

Target LinesTarget() { return {LinesSeeds, RunLines}; }

}  // namespace mirrorbus::fuzz
