// `pub`: the loop that reads lines, paces commits and waits for the broker.
#include <algorithm>
#include <iterator>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "bindings/cli/backup/backup_reader.h"
#include "bindings/cli/commands/commands.h"
#include "bindings/cli/io/console.h"
#include "bindings/cli/io/line_reader.h"
#include "bindings/cli/json/error_context.h"
#include "bindings/cli/lines/line_applier.h"
#include "lib/dynamic/dynamic.h"
#include "schemas/generator/parse/parse_schema.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {
namespace {

// Within the link's window, so that a replay reaches the broker commit by commit.
constexpr uint64_t kMaxUnackedCommits = 32;
// How long earlier commits have to reach the broker, after a bad line and after a signal.
constexpr std::chrono::seconds kFlushAfterError(5);
constexpr std::chrono::milliseconds kFlushAfterSignal(400);
// How much lateness is made up for, since a wait is only as fine as a millisecond.
constexpr std::chrono::milliseconds kCatchUp(20);
constexpr double kMaxPauseSeconds = 1e9;

// Its waits fail with kCancelled once a stop is requested.
class PubCommand {
 public:
  PubCommand(const PubArgs& args, Bus& bus, Publisher& publisher,
             const std::vector<detail::RowWriter*>& collections, const Backup& restoring,
             LineApplier::Emit emit)
      : args_(args),
        bus_(bus),
        publisher_(publisher),
        collections_(collections),
        applier_(collections, restoring, std::move(emit)) {}

  absl::Status Run(LineReader& input) { return Conclude(Publish(input)); }
  // The publisher has the state's types.
  absl::Status Run(BackupState& state) { return Conclude(Restore(state)); }

 private:
  using Condition = absl::FunctionRef<bool()>;

  absl::Status Conclude(const absl::Status& status) {
    if (status.ok()) return status;
    if (publisher_.state() == PublisherState::kFailed) return status;

    publisher_.Abandon();
    const bool stopped = absl::IsCancelled(status);
    if (!stopped && !absl::IsDeadlineExceeded(status)) {
      Await([&] { return Acked(); }, After(kFlushAfterError)).IgnoreError();
    }
    if (StopRequested()) publisher_.WaitAcked(kFlushAfterSignal).IgnoreError();
    return stopped ? ReportStop() : status;
  }

  absl::Status Restore(BackupState& state) {
    for (; !state.entities.empty(); state.entities.pop_front()) {
      const BackupState::StoredEntity& entity = state.entities.front();
      MB_RETURN_IF_ERROR(In("nothing is restored",
                            collections_[entity.type]->Put(entity.record, entity.cell).status()));
    }
    MB_RETURN_IF_ERROR(AwaitLive());
    MB_RETURN_IF_ERROR(publisher_.Commit(state.tick));
    ++commits_;
    return AwaitEnd();
  }

  absl::Status Publish(LineReader& input) {
    if (!args_.options.overwrite) MB_RETURN_IF_ERROR(AwaitState(input));
    const auto where = [&input] { return input.Where(); };
    for (;;) {
      while (const std::optional<std::string_view> line = input.Next()) {
        MB_RETURN_IF_ERROR(Take(*line, where));
      }
      if (input.ended()) break;
      MB_RETURN_IF_ERROR(ReadMore(input));
    }
    if (of_backup_ && commits_ == 0) {
      return absl::DataLossError(input.Where() +
                                 ": the backup is cut short, so nothing of it is restored");
    }
    if (unverified_) {
      return absl::DataLossError(input.Where() +
                                 ": the recording ends in a state that was not verified, so the "
                                 "lines after its last verified commit are not published");
    }
    // That is what a dump that failed leaves.
    if (args_.options.overwrite && commits_ == 0 && open_lines_ == 0) {
      return absl::DataLossError(
          R"(the input is empty, so nothing is replaced: to empty the topic, give {"commit":true})");
    }
    if (open_lines_ > 0 || commits_ == 0) MB_RETURN_IF_ERROR(Commit(0));
    return AwaitEnd();
  }

  absl::Status AwaitEnd() {
    MB_RETURN_IF_ERROR(AwaitBroker([&] { return Acked(); }));
    if (!args_.hold && args_.wiring.kind == Wiring::kBroker) return absl::OkStatus();
    return Await([] { return false; }, kNever);
  }

  absl::Status ReadMore(LineReader& input) {
    const bool readable = PollBus(bus_, kNever, {.fd = input.fd(), .events = POLLIN});
    MB_RETURN_IF_ERROR(Health());
    return readable ? input.Read() : absl::OkStatus();
  }

  // Only the broker knows whether there is a state to continue from. Until it says, the first
  // commit's lines are checked and held, so that a bad one does not wait for it.
  absl::Status AwaitState(LineReader& input) {
    if (args_.wiring.kind != Wiring::kBroker) return absl::OkStatus();
    std::vector<std::pair<std::string, std::string>> held;  // Each line, and where it is.
    for (bool whole = false; !whole && publisher_.state() != PublisherState::kLive;) {
      if (const std::optional<std::string_view> line = input.Next()) {
        const absl::StatusOr<LineApplier::Effect> effect = applier_.Check(*line);
        if (!effect.ok()) return In(input.Where(), effect.status());
        held.emplace_back(*line, input.Where());
        whole = effect->kind == LineKind::kCommit;
      } else if (input.ended()) {
        whole = true;
      } else {
        MB_RETURN_IF_ERROR(ReadMore(input));
      }
    }
    MB_RETURN_IF_ERROR(AwaitLive());
    for (const auto& line : held)
      MB_RETURN_IF_ERROR(Take(line.first, [&line] { return line.second; }));
    return absl::OkStatus();
  }

  absl::Status Take(std::string_view line, absl::FunctionRef<std::string()> where) {
    const absl::StatusOr<LineApplier::Effect> effect = applier_.Apply(line);
    if (!effect.ok()) return In(where(), effect.status());
    if (effect->of_backup && !of_backup_ && open_lines_ > 0 && args_.options.overwrite) {
      return absl::DataLossError(where() + ": this line ends a backup whose first line is missing");
    }
    ++open_lines_;
    of_backup_ |= effect->of_backup;
    if (effect->kind == LineKind::kNothingToRemove && !std::exchange(noted_removal_, true)) {
      Note(where() + ": there is no such entity to remove (said only once)");
    }
    unverified_ |= effect->kind == LineKind::kUnverifiedCommit;
    if (effect->kind != LineKind::kCommit) return absl::OkStatus();
    unverified_ = false;
    if (args_.realtime && !effect->seconds) {
      return absl::InvalidArgumentError(
          where() + R"(: with --realtime a commit line needs "time", a number of seconds)");
    }
    return Commit(effect->tick, effect->seconds);
  }

  absl::Status Commit(uint64_t tick, std::optional<double> seconds = {}) {
    if (commits_ == 0) MB_RETURN_IF_ERROR(AwaitLive());
    MB_RETURN_IF_ERROR(Pace(seconds));
    MB_RETURN_IF_ERROR(publisher_.Commit(tick));
    open_lines_ = 0;
    // The first commit travels as a baseline, and those made meanwhile would follow as one.
    return AwaitRoom(++commits_ == 1 ? 1 : kMaxUnackedCommits);
  }

  absl::Status Pace(std::optional<double> seconds) {
    double pause = args_.rate > 0 ? 1 / args_.rate : 0;
    if (args_.realtime && seconds) {
      pause = std::clamp(*seconds - last_seconds_.value_or(*seconds), 0.0, kMaxPauseSeconds);
      last_seconds_ = seconds;
    }
    const Clock::time_point now = Clock::now();
    due_ += std::chrono::round<Clock::duration>(std::chrono::duration<double>(pause));
    due_ = commits_ == 0 ? now : std::max(due_, now - kCatchUp);
    return Await([] { return false; }, due_);
  }

  // A broker that has gone quiet does not hold up the input: it gets one delta when it is back.
  absl::Status AwaitRoom(uint64_t limit) {
    const auto has_room = [&] { return publisher_.unacked_commits() < limit; };
    if (!conflating_) MB_RETURN_IF_ERROR(Await(has_room, After(kQuietWait)));
    if (!conflating_ && !has_room()) {
      Note(args_.wiring.Peer() + " has yet to ack; further commits will reach it as one");
    }
    conflating_ = !has_room();
    return absl::OkStatus();
  }

  absl::Status AwaitLive() {
    if (args_.wiring.kind != Wiring::kBroker) return absl::OkStatus();
    return AwaitBroker([&] { return publisher_.state() == PublisherState::kLive; });
  }

  absl::Status AwaitBroker(Condition done) {
    const Clock::time_point deadline = After(args_.timeout);
    const auto waiting = [&] {
      const bool standby = publisher_.state() == PublisherState::kStandby;
      return "waiting for " + (standby ? "the topic's publisher to go" : args_.wiring.Peer(bus_));
    };
    MB_RETURN_IF_ERROR(Await(done, std::min(deadline, After(kQuietWait))));
    if (!done() && Clock::now() < deadline) Note(waiting());
    MB_RETURN_IF_ERROR(Await(done, deadline));
    return done() ? absl::OkStatus() : absl::DeadlineExceededError("timed out " + waiting());
  }

  // Reaching the deadline is no failure.
  absl::Status Await(Condition done, Clock::time_point deadline) {
    while (Health().ok() && !done() && Clock::now() < deadline) PollBus(bus_, deadline);
    return Health();
  }

  absl::Status Health() const {
    if (publisher_.state() == PublisherState::kFailed) return publisher_.status();
    if (!bus_.token_status().ok() && !bus_.connection().ok()) return bus_.connection();
    return StopRequested() ? absl::CancelledError() : absl::OkStatus();
  }

  bool Acked() const { return publisher_.unacked_commits() == 0; }

  absl::Status ReportStop() const {
    if (!Acked()) {
      return absl::UnavailableError(absl::StrCat("stopped with ", publisher_.unacked_commits(),
                                                 " commit(s) unconfirmed by ",
                                                 args_.wiring.Peer(bus_)));
    }
    if (commits_ == 0 && publisher_.state() != PublisherState::kLive) {
      return absl::UnavailableError("stopped with everything unconfirmed: " + args_.wiring.Peer() +
                                    " had not granted the topic");
    }
    if (open_lines_ > 0) {
      Note(absl::StrCat("stopped; ", open_lines_, " line(s) after the last commit are dropped"));
    }
    return absl::OkStatus();
  }

  const PubArgs& args_;
  Bus& bus_;
  Publisher& publisher_;
  const std::vector<detail::RowWriter*> collections_;
  LineApplier applier_;
  uint64_t commits_ = 0;
  uint64_t open_lines_ = 0;
  Clock::time_point due_;
  std::optional<double> last_seconds_;
  bool conflating_ = false;
  bool noted_removal_ = false;
  bool of_backup_ = false;
  bool unverified_ = false;  // The open lines include an unverified commit.
};

// Waits until the input has a line, or has ended.
absl::Status AwaitLine(LineReader& input) {
  while (!input.Peek() && !input.ended()) {
    if (StopRequested()) return absl::CancelledError("stopped before anything was replaced");
    if (WaitFor({.fd = input.fd(), .events = POLLIN}, kNever)) MB_RETURN_IF_ERROR(input.Read());
  }
  return absl::OkStatus();
}

// What a first line says of a backup, if it starts one. For one of release 0.1, `types` become
// those that it is restored with.
absl::StatusOr<std::optional<Backup>> ReadFirstLine(std::string_view text, Types& types) {
  JsonDocument document;
  MB_ASSIGN_OR_RETURN(const Json line, ParseLine(text, document));
  MB_ASSIGN_OR_RETURN(const std::optional<Backup> backup, FindBackup(line));
  if (!backup || backup->format == kBackupFormat) return backup;
  Note("this backup is from release 0.1 and has no checksum, so a lost line would go unnoticed");
  if (types.size() > 1 && line.Find("put") && !line.Find("type")) {
    MB_ASSIGN_OR_RETURN(const schema::TypePtr type, TypeOfUntypedLine(line, types));
    types = {type};
  }
  if (backup->maps) std::ranges::copy(dynamic::MapTypes(), std::back_inserter(types));
  return backup;
}

// The same for the input's first line, which stays the next.
absl::StatusOr<std::optional<Backup>> PeekAtBackup(LineReader& input, Types& types) {
  MB_RETURN_IF_ERROR(AwaitLine(input));
  const std::optional<std::string_view> line = input.Peek();
  if (!line) return std::nullopt;
  absl::StatusOr<std::optional<Backup>> backup = ReadFirstLine(*line, types);
  if (!backup.ok()) input.Next();
  return backup.ok() ? backup : In(input.Where(), backup.status());
}

absl::StatusOr<BackupState> ReadBackup(LineReader& input, BackupReader reader) {
  const auto refusal = [&input](const absl::Status& cause) {
    return In(input.Where() + ": nothing is restored", cause);
  };
  for (;;) {
    MB_RETURN_IF_ERROR(AwaitLine(input));
    const std::optional<std::string_view> line = input.Next();
    if (!line) break;
    if (const absl::Status status = reader.Take(*line); !status.ok()) return refusal(status);
  }
  absl::StatusOr<BackupState> state = std::move(reader).Finish();
  if (!state.ok()) return refusal(state.status());
  return state;
}

}  // namespace

absl::Status RunPub(const PubArgs& args) {
  Types types;
  if (!args.schema_path.empty()) {
    MB_ASSIGN_OR_RETURN(
        const schema::ParsedSchema parsed,
        schema::ParseSchema(args.schema_path, args.schema.include_dirs, args.schema.types));
    types = parsed.types;
  }
  LineReader input;
  MB_RETURN_IF_ERROR(input.Open(args.input));
  MB_RETURN_IF_ERROR(CatchSignals());
  Backup restoring;
  PublishOptions options = args.options;
  options.events = true;
  if (args.options.overwrite) {
    MB_ASSIGN_OR_RETURN(const std::optional<Backup> backup, PeekAtBackup(input, types));
    restoring = backup.value_or(Backup());
    options.events = !backup;
  }
  std::optional<BackupState> state;
  if (restoring.format == kBackupFormat) {
    MB_ASSIGN_OR_RETURN(state, ReadBackup(input, BackupReader(types, args.edited)));
    types = state->types;
  }
  if (types.empty()) {
    return absl::InvalidArgumentError(
        "the input does not start with a backup's line of types, so it needs --schema");
  }
  // Publishing does its own waiting for acks.
  MB_ASSIGN_OR_RETURN(Bus bus, args.wiring.Open({.linger = Duration::zero()}));
  MB_ASSIGN_OR_RETURN(
      Publisher publisher,
      dynamic::Publish(bus, args.topic, {types, options, /*continue_stored=*/true, restoring}));
  if (args.wiring.kind == Wiring::kBind) Note("listening on " + bus.endpoint());

  std::vector<detail::RowWriter*> collections(types.size());
  for (size_t i = 0; i < types.size(); ++i) collections[i] = &dynamic::Writer(publisher, i);
  LineApplier::Emit emit = [&publisher](const auto&... event) {
    return dynamic::Emit(publisher, event...);
  };
  PubCommand publishing(args, bus, publisher, collections, restoring,
                        options.events ? std::move(emit) : nullptr);
  return state ? publishing.Run(*state) : publishing.Run(input);
}

}  // namespace mirrorbus::cli
