// `map`: reading, writing and watching a shared map.
#include <unistd.h>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "bindings/cli/commands/commands.h"
#include "bindings/cli/io/console.h"
#include "bindings/cli/io/key_files.h"
#include "bindings/cli/io/line_reader.h"
#include "bindings/cli/json/error_context.h"
#include "bindings/cli/json/json.h"
#include "bindings/cli/json/map_json.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {
namespace {

using enum MapArgs::Verb;

class MapClient {
 public:
  MapClient(const MapArgs& args, Bus& bus, Mirror& mirror, SharedMap map)
      : args_(args), bus_(bus), mirror_(mirror), map_(std::move(map)) {}

  absl::Status Run(const MapValue& value) {
    if (args_.verb == kWatch) return WatchKeys();
    if (args_.verb != kGet && args_.verb != kList) return Write(value);
    MB_RETURN_IF_ERROR(Await([this] { return Verified(); }, deadline_));
    return args_.verb == kGet ? Get() : ListKeys();
  }

 private:
  bool Verified() const { return mirror_.state() == MirrorState::kVerified; }

  absl::Status Get() {
    MB_ASSIGN_OR_RETURN(const std::optional<MapValue> value, Fetch(*args_.key, deadline_));
    if (!value) {
      return absl::NotFoundError(
          absl::StrCat("map ", Quoted(args_.map), " has no key ", Quoted(*args_.key)));
    }
    return PrintValue(*value);
  }

  absl::Status ListKeys() {
    for (auto& [key, value] : map_.Entries()) {
      if (!value) {
        MB_ASSIGN_OR_RETURN(value, Fetch(key, After(timeout_)));
      }
      if (!value) continue;  // Removed meanwhile.
      std::string line = absl::StrCat(R"({"key":)", Quoted(key), R"(,"value":)");
      WriteMapValue(*value, line);
      output_.Write(line += "}\n");
    }
    output_.Flush();
    return StopRequested() && output_.ended() ? absl::CancelledError("stopped") : output_.status();
  }

  absl::Status Write(const MapValue& value) {
    const OnOutcome done = [this](const Outcome& outcome) { outcome_ = outcome; };
    MB_RETURN_IF_ERROR(args_.verb == kSet   ? map_.Put(*args_.key, value, done)
                       : args_.verb == kDel ? map_.Remove(*args_.key, done)
                                            : map_.Increment(*args_.key, value, done));
    absl::Status waited = Await([this] { return outcome_.has_value(); }, deadline_);
    if (absl::IsDeadlineExceeded(waited)) {
      // The mirror knows what holds the write up, such as a full disk.
      const absl::Status obstacle = mirror_.WaitSettled(Duration::zero());
      if (!obstacle.ok()) waited = In("timed out", obstacle);
    }
    if (!outcome_ || outcome_->fate == Fate::kUnknown) {
      absl::Status cause = outcome_ ? outcome_->reason : waited;
      // A refusal says it all, and without one frame from the broker nothing was sent.
      if (absl::IsPermissionDenied(cause) || absl::IsAlreadyExists(cause) ||
          mirror_.stats().frames == 0)
        return cause;
      return In("the write may or may not have happened", cause);
    }
    if (outcome_->fate == Fate::kRejected) return In("the write was rejected", outcome_->reason);
    return args_.verb == kIncr && outcome_->result ? PrintValue(*outcome_->result)
                                                   : absl::OkStatus();
  }

  absl::Status WatchKeys() {
    const OnMapChange print = [this](const MapChange& change) {
      if (!args_.key || change.key == *args_.key) PrintChange(change);
    };
    if (args_.match) {
      MB_RETURN_IF_ERROR(map_.OnChange(*args_.match, print));
    } else {
      map_.OnChange(print);
    }
    const auto over = [this] { return StopRequested() || reader_left_ || output_.ended(); };
    MB_RETURN_IF_ERROR(Await([&] { return over() || Verified(); }, After(args_.timeout)));
    MB_RETURN_IF_ERROR(Await(over, kNever));
    return output_.status();
  }

  void PrintChange(const MapChange& change) {
    std::string line = absl::StrCat(R"({"key":)", Quoted(change.key));
    if (change.after) {
      WriteMapValue(*change.after, line += R"(,"value":)");
    } else {
      line += change.kind == ChangeKind::kRemoved ? R"(,"removed":true)" : R"(,"lazy":true)";
    }
    if (change.before) WriteMapValue(*change.before, line += R"(,"previous":)");
    if (change.client) {
      absl::StrAppendFormat(&line, R"(,"client":"%016x")", static_cast<uint64_t>(*change.client));
    }
    output_.Write(line += "}\n");
  }

  // Nothing if there is no such key.
  absl::StatusOr<std::optional<MapValue>> Fetch(const std::string& key,
                                                Clock::time_point deadline) {
    std::optional<MapValue> value;
    const auto known = [&] {
      value = map_.Get(key);
      return value || !map_.Contains(key);
    };
    MB_RETURN_IF_ERROR(Await(known, deadline));
    return value;
  }

  static absl::Status PrintValue(const MapValue& value) {
    std::string text;
    WriteMapValue(value, text);
    return Print(text += '\n');
  }

  absl::Status Await(absl::FunctionRef<bool()> done, Clock::time_point deadline) {
    // With no events asked for, poll() reports only a pipe whose reader has gone.
    const pollfd reader = args_.verb == kWatch ? pollfd{.fd = STDOUT_FILENO} : kNoFile;
    while (!done()) {
      if (Ended(mirror_)) return mirror_.status();
      if (StopRequested()) return absl::CancelledError("stopped");
      if (Clock::now() >= deadline) {
        const bool heard = mirror_.state() == MirrorState::kAbsent || mirror_.stats().frames > 0;
        return absl::DeadlineExceededError(
            absl::StrCat("timed out waiting for ", heard ? "the topic's authority, through " : "",
                         args_.wiring.Peer(bus_)));
      }
      reader_left_ = PollBus(bus_, deadline, reader);
      output_.Flush();
    }
    return absl::OkStatus();
  }

  const MapArgs& args_;
  Bus& bus_;
  Mirror& mirror_;
  const SharedMap map_;
  const Duration timeout_ = args_.timeout.value_or(kDefaultTimeout);
  const Clock::time_point deadline_ = After(timeout_);
  StandardOutput output_;
  std::optional<Outcome> outcome_;
  bool reader_left_ = false;
};

absl::Status UseMap(const MapArgs& args, const MapValue& value) {
  SubscribeOptions options = {.maps = true};
  if (args.options.cell) options.view = {*args.options.cell};
  MB_ASSIGN_OR_RETURN(options.token, ReadSecretIfAny(args.token_file));
  MB_ASSIGN_OR_RETURN(options.credential, ReadSecretIfAny(args.credential_file));
  MB_RETURN_IF_ERROR(CatchSignals());
  // Its callbacks must outlive the mirror, whose end settles what is pending.
  std::optional<MapClient> client;
  MB_ASSIGN_OR_RETURN(Bus bus, args.wiring.Open({.linger = Duration::zero()}));
  MB_ASSIGN_OR_RETURN(Mirror mirror, bus.Subscribe<>(args.topic, options));
  MB_ASSIGN_OR_RETURN(SharedMap map, mirror.Map(args.map, args.options));
  return client.emplace(args, bus, mirror, std::move(map)).Run(value);
}

}  // namespace

int RunMap(const MapArgs& args) {
  const bool piped = args.value == "-";
  const absl::StatusOr<std::string> text =
      piped ? ReadSmallFile("/dev/stdin", kMaxLineBytes) : args.value;
  if (!text.ok()) return ExitCode(text.status());
  const absl::StatusOr<MapValue> value = ReadMapValue(*text);
  if (!value.ok()) {
    Note(absl::StrCat("the value: ", value.status().message(),
                      piped ? "" : "\nA string needs its quotes: '\"text\"'"));
    return piped ? kFailure : kBadUsage;
  }
  return ExitCode(UseMap(args, *value));
}

}  // namespace mirrorbus::cli
