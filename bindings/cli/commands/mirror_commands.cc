// `sub` and `dump`.
#include <unistd.h>

#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "bindings/cli/backup/backup_writer.h"
#include "bindings/cli/commands/commands.h"
#include "bindings/cli/io/console.h"
#include "bindings/cli/io/key_files.h"
#include "bindings/cli/json/json.h"
#include "bindings/cli/lines/backup.h"
#include "bindings/cli/lines/line_printer.h"
#include "lib/dynamic/dynamic.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {
namespace {

class MirrorCommand {
 public:
  MirrorCommand(const MirrorArgs& args, Bus& bus, Mirror& mirror)
      : args_(args),
        bus_(bus),
        mirror_(mirror),
        printer_(mirror, [this](std::string_view line) { output_.Write(line); }) {}

  absl::Status Sub() {
    dynamic::OnAnyChange(mirror_,
                         [this](const detail::RowChange& change) { printer_.PrintChange(change); });
    dynamic::OnAnyEvent(mirror_, [this](const detail::RowView& row, const EventInfo& info) {
      printer_.PrintEvent(row, info);
    });
    mirror_.OnEventsMissed([this](uint64_t count) {
      if (count != mirror_.events_missed()) return;
      Note(absl::StrCat("missed ", count, " event(s) of ", Topic(),
                        R"( (said only once: see "events_missed" in the commit lines))"));
    });
    mirror_.OnCommit([this](const CommitInfo& commit, bool verified) {
      printer_.PrintCommit(commit, verified);
      output_.Flush();
      was_verified_ |= verified;
    });
    MB_RETURN_IF_ERROR(AwaitVerified(args_.timeout));
    for (bool stale = false; Going(); Step(kNever)) {
      if (mirror_.state() == MirrorState::kStale && !std::exchange(stale, true)) {
        Note(Topic() + " is stale; waiting for " + args_.wiring.Peer());
      }
      if (mirror_.state() == MirrorState::kVerified && std::exchange(stale, false)) {
        Note(Topic() + " is verified again");
      }
    }
    return Outcome();
  }

  absl::Status Dump() {
    MB_RETURN_IF_ERROR(AwaitVerified(args_.timeout.value_or(kDefaultTimeout)));
    if (was_verified_ && args_.all) {
      BackupWriter([this](std::string_view line) {
        output_.Write(line);
      }).Write(args_.topic, mirror_);
    } else if (was_verified_) {
      if (BackupOf(mirror_).maps) Note(Topic() + " has shared maps, which only --all includes");
      printer_.PrintState();
    }
    output_.Flush();
    if (StopRequested() && (!was_verified_ || output_.ended())) {
      return absl::CancelledError("stopped before the whole state was written");
    }
    return Outcome();
  }

 private:
  bool Going() const {
    return !StopRequested() && !reader_left_ && !output_.ended() && !Ended(mirror_);
  }

  void Step(Clock::time_point deadline) {
    // With no events asked for, poll() reports only a pipe whose reader has gone.
    reader_left_ = PollBus(bus_, deadline, {.fd = STDOUT_FILENO});
    was_verified_ |= mirror_.state() == MirrorState::kVerified;
  }

  absl::Status AwaitVerified(std::optional<Duration> timeout) {
    const auto still_waiting_at = [this](Clock::time_point deadline) {
      while (Going() && !was_verified_ && Clock::now() < deadline) Step(deadline);
      return Going() && !was_verified_;
    };
    if (!timeout && still_waiting_at(After(kQuietWait))) Note("waiting: " + Obstacle());
    if (!still_waiting_at(After(timeout))) {
      if (was_verified_ && !args_.all && dynamic::ShapeOf(mirror_).assigns_views)
        Note(Topic() + " assigns its views, so only dump --all shows its entities");
      return absl::OkStatus();
    }
    return absl::DeadlineExceededError(absl::StrCat(Topic(), " was not verified within ",
                                                    std::chrono::duration<double>(*timeout).count(),
                                                    " s: ", Obstacle()));
  }

  std::string Obstacle() const {
    if (!bus_.connection().ok()) return "no connection to " + args_.wiring.Peer(bus_);
    if (!mirror_.status().ok()) return std::string(mirror_.status().message());
    if (mirror_.state() == MirrorState::kAbsent) return args_.wiring.Peer() + " has no such topic";
    if (mirror_.stats().bytes > 0) return "its state is still arriving";
    return "nothing has come from " + args_.wiring.Peer();
  }

  absl::Status Outcome() const { return Ended(mirror_) ? mirror_.status() : output_.status(); }

  std::string Topic() const { return "topic " + Quoted(args_.topic); }

  const MirrorArgs& args_;
  Bus& bus_;
  Mirror& mirror_;
  StandardOutput output_;
  LinePrinter printer_;
  bool was_verified_ = false;
  bool reader_left_ = false;
};

using Command = absl::Status (MirrorCommand::*)();

// What `--stats` prints.
struct Measurements {
  MirrorStats stats;
  LinkStats link;
  Duration age = Duration::max();
};

absl::Status Watch(const MirrorArgs& args, Command command, Measurements& measured) {
  SubscribeOptions options = args.options;
  MB_ASSIGN_OR_RETURN(options.credential, ReadSecretIfAny(args.credential_file));
  MB_RETURN_IF_ERROR(CatchSignals());
  MB_ASSIGN_OR_RETURN(Bus bus, args.wiring.Open());
  MB_ASSIGN_OR_RETURN(
      Mirror mirror,
      dynamic::Subscribe(bus, args.topic, {.options = options, .everything = args.all}));
  if (args.wiring.kind == Wiring::kBind) Note("listening on " + bus.endpoint());
  absl::Status status = (MirrorCommand(args, bus, mirror).*command)();
  measured = {mirror.stats(), bus.link(), mirror.age()};
  return status;
}

int Run(const MirrorArgs& args, Command command) {
  Measurements measured;
  const int code = ExitCode(Watch(args, command, measured));
  if (!args.stats) return code;
  const auto& [stats, link, age] = measured;
  const auto micros = [](Duration time) {
    return std::chrono::ceil<std::chrono::microseconds>(time).count();
  };
  absl::FPrintF(stderr,
                R"({"frames":%d,"bytes":%d,"frames_lost":%d,"frames_refused":%d,)"
                R"("frames_dropped":%d,"stale_refs":%d,"divergences":%d,"baselines":%d,)"
                R"("repairs":%d,"range_repairs":%d,"frames_abandoned":%d,"age_us":%s,)"
                R"("link":{"round_trip_us":%d,"send_rate":%.0f,"receive_rate":%.0f,)"
                R"("bytes_sent":%d,"bytes_received":%d}})"
                "\n",
                stats.frames, stats.bytes, stats.frames_lost, stats.frames_refused,
                stats.frames_dropped, stats.stale_refs, stats.divergences, stats.baselines,
                stats.repairs, stats.range_repairs, stats.frames_abandoned,
                age == Duration::max() ? "null" : absl::StrCat(micros(age)),
                micros(link.round_trip), link.send_rate, link.receive_rate, link.bytes_sent,
                link.bytes_received);
  return code;
}

}  // namespace

int RunSub(const MirrorArgs& args) { return Run(args, &MirrorCommand::Sub); }
int RunDump(const MirrorArgs& args) { return Run(args, &MirrorCommand::Dump); }

}  // namespace mirrorbus::cli
