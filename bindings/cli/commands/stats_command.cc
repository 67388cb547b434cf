// `stats` and `top`.
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "bindings/cli/commands/commands.h"
#include "bindings/cli/io/console.h"
#include "bindings/cli/stats/stats_table.h"
#include "bindings/cli/stats/top_screen.h"
#include "brokers/http/report/report_json.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {
namespace {

// `top` reads no keys while it waits for a report.
constexpr std::chrono::seconds kTopPatience(2);
// Between the first two reports, from which the first rates come.
constexpr std::chrono::milliseconds kFirstInterval(250);

std::string ReportLine(const http::FullReport& report) {
  return absl::StrCat(http::ReportJson(report, [](const fb::TopicReportT&) { return true; }), "\n");
}

// False if it is time to stop.
bool RestUntil(Clock::time_point due, Bus& bus, pollfd keys) {
  while (!StopRequested()) {
    if (PollBus(bus, due, keys) && TopScreen::QuitPressed()) return false;
    if (Clock::now() >= due) return true;
  }
  return false;
}

}  // namespace

absl::Status RunStats(const DirectoryArgs& args) {
  MB_ASSIGN_OR_RETURN(Bus bus, args.wiring.Open());
  MB_ASSIGN_OR_RETURN(const http::FullReport report,
                      http::FetchReport(bus, args.topic, args.timeout.value_or(kDefaultTimeout)));
  return Print(args.json ? ReportLine(report)
                         : absl::StrCat(absl::StrJoin(ReportTables(report), "\n"), "\n"));
}

absl::Status RunTop(const DirectoryArgs& args) {
  MB_ASSIGN_OR_RETURN(Bus bus, args.wiring.Open());
  MB_ASSIGN_OR_RETURN(http::FullReport earlier,
                      http::FetchReport(bus, args.topic, args.timeout.value_or(kDefaultTimeout)));
  MB_RETURN_IF_ERROR(CatchSignals());
  StandardOutput output;
  std::optional<TopScreen> screen;
  if (!args.json && isatty(STDOUT_FILENO) != 0) screen.emplace(output);
  for (Duration rest = std::min<Duration>(args.interval, kFirstInterval);
       !output.ended() && RestUntil(After(rest), bus, screen ? screen->keys() : kNoFile);
       rest = args.interval) {
    absl::StatusOr<http::FullReport> report =
        http::FetchReport(bus, args.topic, args.timeout.value_or(kTopPatience));
    if (!report.ok()) {
      // It outlasts a broker's restart, but not a refusal.
      if (!absl::IsDeadlineExceeded(report.status())) return report.status();
      const std::string cause(report.status().message());
      screen ? screen->Show({Printable(cause)}) : Note(cause);
      continue;
    }
    if (screen) {
      const winsize size = TopScreen::Size();
      screen->Show(ReportTables(*report, &earlier, size.ws_row, size.ws_col));
    } else {
      output.Write(
          args.json ? ReportLine(*report)
                    : absl::StrCat(absl::StrJoin(ReportTables(*report, &earlier), "\n"), "\n\n"));
      output.Flush();
    }
    earlier = *std::move(report);
  }
  return output.status();
}

}  // namespace mirrorbus::cli
