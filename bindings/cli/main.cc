// The command line. Only this file includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <charconv>
#include <functional>
#include <map>
#include <memory>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "bindings/cli/commands/commands.h"
#include "bindings/cli/commands/config.h"
#include "bindings/cli/io/console.h"
#include "schemas/generator/gen_command.h"

namespace mirrorbus::cli {
namespace {

// Keeps a wait within the range of the clocks.
constexpr double kMinRate = 1e-6;

// What each command runs, once the whole command line has been accepted.
using Actions = std::map<const CLI::App*, std::function<int()>>;

template <class Result, class Args>
Args& Runs(Result (*run)(const Args&), const CLI::App& command, Actions& actions) {
  const auto args = std::make_shared<Args>();
  actions[&command] = [run, args] { return ExitCode(run(*args)); };
  return *args;
}

CLI::Option* AddNumber(CLI::App& command, const std::string& name, const std::string& help,
                       const std::function<bool(double)>& take, const std::string& expected) {
  const auto checked = [=](const double& number) {
    if (!take(number)) throw CLI::ValidationError(name, "expected " + expected);
  };
  return command.add_option_function<double>(name, checked, help);
}

template <class Target>
void AddSeconds(CLI::App& command, const std::string& name, Target& target,
                const std::string& help) {
  const auto take = [&target](double seconds) {
    const std::optional<Duration> time = FromSeconds(seconds);
    if (time) target = *time;
    return time.has_value();
  };
  AddNumber(command, name, help, take, "0 to 1e9 seconds")->type_name("SECONDS");
}

CLI::Option* AddRate(CLI::App& command, const std::string& name, double& target,
                     const std::string& help) {
  const auto take = [&target](double rate) {
    target = rate;
    return rate >= kMinRate && std::isfinite(rate);
  };
  return AddNumber(command, name, help, take, "a rate above 0")->type_name("HZ");
}

// One value each time it is given, so that it never takes a positional argument.
CLI::Option* AddRepeatable(CLI::App& command, const std::string& name,
                           std::vector<std::string>& target, const std::string& help) {
  return command.add_option(name, target, help + "; repeatable")->allow_extra_args(false);
}

// An empty value is refused: it is a shell variable that was never set, not a wish for the default.
CLI::Option* AddText(CLI::App& command, const std::string& name, std::string& target,
                     const std::string& type, const std::string& help) {
  const auto filled = [](const std::string& text) { return text.empty() ? "is empty" : ""; };
  return command.add_option(name, target, help)->type_name(type)->check(filled);
}

// Unlike CLI11's own reading of an optional, this takes an empty value as given.
template <class T>
CLI::Option* AddOptional(CLI::App& command, const std::string& name, std::optional<T>& target,
                         const std::string& help = "") {
  return command.add_option_function<T>(
      name, [&target](const T& value) { target = value; }, help);
}

CLI::Option* AddEndpoint(CLI::App& command, const std::string& name, Wiring::WiringKind kind,
                         Wiring& wiring, const std::string& help) {
  const auto take = [&wiring, kind](const std::string& endpoint) {
    wiring.kind = kind;
    wiring.endpoint = endpoint;
  };
  return command.add_option_function<std::string>(name, take, help)->type_name("EP");
}

CLI::Option* AddBrokerEndpoint(CLI::App& command, Wiring& wiring) {
  wiring.endpoint = DefaultBroker();
  AddText(command, "--key", wiring.key_file, "FILE",
          "This side's secret key (default for a broker: $MIRRORBUS_KEY)");
  AddText(command, "--server-key", wiring.server_key_file, "FILE",
          "The other side's public key (default for a broker: $MIRRORBUS_SERVER_KEY)");
  AddText(command, "--jwt-file", wiring.jwt_file, "FILE",
          "A signed token for the broker (default: $MIRRORBUS_JWT_FILE)");
  return AddEndpoint(command, "--broker", Wiring::kBroker, wiring,
                     "The broker, or several with commas between (default: $MIRRORBUS_BROKER, "
                     "then tcp://127.0.0.1:7400)");
}

void AddWiring(CLI::App& command, Wiring& wiring, std::vector<CLI::Option*> need_broker = {}) {
  need_broker.push_back(AddBrokerEndpoint(command, wiring));
  CLI::Option* bind =
      AddEndpoint(command, "--bind", Wiring::kBind, wiring, "With no broker: listen here");
  CLI::Option* connect = AddEndpoint(command, "--connect", Wiring::kConnect, wiring,
                                     "With no broker: connect to here");
  bind->excludes(connect)->excludes("--server-key");
  need_broker.push_back(command.get_option("--jwt-file"));
  AddRepeatable(command, "--allow", wiring.allow_files, "Public keys that may connect")
      ->type_name("FILE")
      ->needs(bind);
  command.add_flag("--insecure", wiring.insecure, "Listen beyond loopback with no keys")
      ->needs(bind);
  for (CLI::Option* option : need_broker) option->excludes(bind)->excludes(connect);
}

void AddSchemaOptions(CLI::App& command, SchemaArgs& args) {
  AddRepeatable(command, "-I", args.include_dirs, "A folder of included schemas")->type_name("DIR");
  AddRepeatable(command, "--type", args.types,
                "An entity table (default: those marked (entity), else the root_type)")
      ->type_name("NAME");
}

void AddBroker(CLI::App& app, Actions& actions) {
  CLI::App& command = *app.add_subcommand("broker", "Serve topics until stopped");
  BrokerArgs& args = Runs(RunBroker, command, actions);
  AddText(command, "--config", args.config, "FILE", "Settings in TOML, which these flags override");
  AddRepeatable(command, "--listen", args.listen,
                "Where to listen (default: $MIRRORBUS_BROKER, then tcp://127.0.0.1:7400)")
      ->type_name("EP");
  AddText(
      command, "--data", args.data, "DIR",
      "Store durable topics and shared maps here (default: $XDG_STATE_HOME/mirrorbus/ENDPOINT)");
  command.add_flag("--memory", args.memory, "Store nothing: all topics end with the broker")
      ->excludes("--data");
  AddText(command, "--upstream", args.upstream, "EP",
          "Relay this broker or direct publisher, or several with commas between")
      ->excludes("--data");
  AddText(command, "--upstream-key", args.upstream_key_file, "FILE", "The upstream's public key");
  AddText(command, "--cluster", args.cluster, "URL",
          "Join the brokers that share this PostgreSQL database: postgresql://...")
      ->excludes("--data")
      ->excludes("--memory")
      ->excludes("--upstream");
  command.add_flag("--cluster-allow-async", args.cluster_allow_async,
                   "Accept several hosts with no synchronous standby: a promotion can lose writes");
  AddText(command, "--cluster-password-file", args.cluster_password_file, "FILE",
          "The database's password");
  AddText(command, "--advertise", args.advertise, "EP",
          "Where the cluster's other brokers reach this one (default: where it listens)");
  AddSeconds(command, "--takeover", args.takeover,
             "This broker's topics have a new home this soon after it fails (default: 5)");
  AddText(command, "--http", args.http, "HOST:PORT", "Serve the inspector, metrics and WebSockets");
  AddText(command, "--http-token-file", args.http_token_file, "FILE",
          "The token that HTTP clients need, on a broker with no keys");
  AddRepeatable(command, "--http-origin", args.http_origins, "A site that may open WebSockets")
      ->type_name("URL");
  AddText(command, "--key", args.key_file, "FILE", "The broker's secret key");
  AddRepeatable(command, "--jwt-key", args.jwt_key_files,
                "Take tokens signed with this secret, public key or JWK set")
      ->type_name("FILE");
  AddText(command, "--jwt-issuer", args.jwt_issuer, "TEXT", "What a token's \"iss\" must be");
  AddText(command, "--jwt-audience", args.jwt_audience, "TEXT", "What its \"aud\" must be");
  command.add_flag_function(
      "--insecure", [&args](int64_t on) { args.insecure = on > 0; },
      "Listen beyond loopback with no keys or token");
  AddRepeatable(command, "--limit", args.limits, "As in the file's [limits]")
      ->type_name("NAME=VALUE")
      ->check([](const std::string& limit) {
        Limits limits;
        return std::string(SetLimit(limit, limits).message());
      });
  AddSeconds(command, "--keep-abandoned", args.keep_abandoned,
             "Keep a topic that nobody uses for this long, unless it is stored (default: a day)");
  AddSeconds(command, "--unload-after", args.unload_after,
             "Keep such a topic in memory for this long if it is stored (default: 15)");
  AddSeconds(
      command, "--remember", args.remember,
      "Keep the write record of a shared map's absent client for this long (default: 30 days)");
  const CLI::Validator amount = CLI::Range(int64_t{0}, int64_t{1} << 40).description("");
  AddOptional(command, "--max-remembered", args.max_remembered,
              "Keep at most this many such records for a topic (default: 10000)")
      ->check(amount);
  AddSeconds(command, "--client-timeout", args.client_timeout,
             "End the session of a client that is silent for this long (default: 10)");
  AddOptional(command, "--history-bytes", args.history_bytes,
              "Room for each topic's change stamps (default: 16 MiB)")
      ->check(amount)
      ->type_name("BYTES");
}

void AddKeygen(CLI::App& app, Actions& actions) {
  CLI::App& command = *app.add_subcommand("keygen", "Make a key pair, or a token");
  KeygenArgs& args = Runs(RunKeygen, command, actions);
  AddText(command, "NAME", args.name, "", "Write NAME.key and NAME.pub (default: print the pair)");
  command.add_flag("--token", args.token, "Make a token instead, in NAME.token");
}

void AddPub(CLI::App& app, Actions& actions) {
  CLI::App& command = *app.add_subcommand("pub", "Publish a topic from JSON Lines");
  PubArgs& args = Runs(RunPub, command, actions);
  command.add_option("TOPIC", args.topic)->required();
  command.add_option("FILE", args.input, "Lines to publish (default: standard input)");
  AddText(command, "--schema", args.schema_path, "F.fbs", "The schema; a backup needs none");
  command.callback([&args] {
    if (args.schema_path.empty() && !args.options.overwrite) throw CLI::RequiredError("--schema");
  });
  AddSchemaOptions(command, args.schema);
  command.add_flag("--realtime", args.realtime, "Pace commits by the times in a recording")
      ->excludes(AddRate(command, "--rate", args.rate, "At most this many commits a second"));
  command.add_flag("--hold", args.hold, "Keep running after the input ends");
  AddSeconds(command, "--timeout", args.timeout,
             "Fail after waiting this long for the broker (default: no limit)");

  static const std::map<std::string, IfTaken> kChoices = {
      {"fail", IfTaken::kFail}, {"standby", IfTaken::kStandby}, {"replace", IfTaken::kReplace}};
  const auto choose = [&args](const std::string& name) {
    const auto choice = kChoices.find(name);
    if (choice == kChoices.end()) {
      throw CLI::ValidationError("--if-taken", "expected fail, standby or replace");
    }
    args.options.if_taken = choice->second;
  };
  CLI::Option* if_taken = command.add_option_function<std::string>(
      "--if-taken", choose, "If the topic has a publisher: fail (default), standby or replace");
  CLI::Option* take_over = command.add_flag("--take-over", args.options.take_over,
                                            "Continue from the state that the broker holds");
  CLI::Option* durable =
      command.add_flag("--durable", args.options.durable, "Have the broker store the topic");
  CLI::Option* replace = command.add_flag("--replace", args.options.overwrite,
                                          "Replace a stored state, as to restore a backup");
  replace->excludes(take_over);
  command
      .add_flag("--edited", args.edited, "Restore a backup that was edited, as the schema's types")
      ->needs(replace);
  AddWiring(command, args.wiring, {if_taken, take_over, durable, replace});
}

CLI::Option* AddCredential(CLI::App& command, std::string& path) {
  return AddText(command, "--credential-file", path, "FILE",
                 "For an authority that admits its subscribers");
}

void AddMirrorOptions(CLI::App& command, MirrorArgs& args, const std::string& default_timeout) {
  command.add_option("TOPIC", args.topic)->required();
  AddSeconds(command, "--timeout", args.timeout,
             "Fail if not verified by then (default: " + default_timeout + ")");
  command.add_flag("--stats", args.stats, "End standard error with a JSON line of counters");
}

// CLI11 would read "010" as octal, and wrap a negative number.
Cell ReadCell(const std::string& word, const std::string& option = "--cell") {
  Cell cell = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), cell);
  if (error != std::errc() || end != word.data() + word.size() || cell > kMaxCell) {
    throw CLI::ValidationError(option, "expected 0 to " + std::to_string(kMaxCell));
  }
  return cell;
}

CLI::Option* AddCells(CLI::App& command, std::optional<std::vector<Cell>>& view) {
  const auto take = [&view](const std::vector<std::string>& words) {
    view.emplace();
    for (const std::string& word : words) view->push_back(ReadCell(word));
  };
  return command
      .add_option_function<std::vector<std::string>>("--cell", take,
                                                     "See only this cell, and cell 0; repeatable")
      ->allow_extra_args(false)
      ->type_name("N");
}

// The cells of --cell, which is read first, become the first tier.
CLI::Option* AddTiers(CLI::App& command, SubscribeOptions& options) {
  const auto take = [&options](const std::vector<std::string>& words) {
    options.tiers = {{std::exchange(options.view, std::nullopt).value_or(std::vector<Cell>())}};
    for (const std::string& word : words) {
      const std::vector<std::string> parts = absl::StrSplit(word, ':');
      Tier& tier = options.tiers.emplace_back();
      if (parts.size() != 2 || !absl::SimpleAtod(parts[0], &tier.max_rate))
        throw CLI::ValidationError("--tier", "expected a rate and cells, such as 2:10,11");
      for (const auto cell : absl::StrSplit(parts[1], ','))
        tier.cells.push_back(ReadCell(std::string(cell), "--tier"));
    }
  };
  return command
      .add_option_function<std::vector<std::string>>(
          "--tier", take, "See these cells too, at most so often; repeatable, from the nearest")
      ->allow_extra_args(false)
      ->type_name("HZ:N,N");
}

void AddSubAndDump(CLI::App& app, Actions& actions) {
  CLI::App& sub = *app.add_subcommand("sub", "Print a topic's changes as JSON Lines");
  MirrorArgs& args = Runs(RunSub, sub, actions);
  AddMirrorOptions(sub, args, "no limit");
  sub.add_flag("--hold-on-gap", args.options.hold_on_gap, "Print only verified states");
  AddWiring(sub, args.wiring,
            {AddRate(sub, "--max-rate", args.options.max_rate, "At most so many frames a second"),
             AddCells(sub, args.options.view), AddTiers(sub, args.options),
             AddCredential(sub, args.credential_file)});

  CLI::App& dump = *app.add_subcommand("dump", "Print one verified state as JSON Lines");
  MirrorArgs& dump_args = Runs(RunDump, dump, actions);
  AddMirrorOptions(dump, dump_args, "10");
  CLI::Option* cells = AddCells(dump, dump_args.options.view);
  CLI::Option* all = dump.add_flag("--all", dump_args.all, "A backup: private cells and maps too");
  AddWiring(dump, dump_args.wiring,
            {cells, all->excludes(cells), AddCredential(dump, dump_args.credential_file)});
}

void AddMapVerb(CLI::App& command, MapArgs::Verb verb, Actions& actions) {
  using enum MapArgs::Verb;
  MapArgs& args = Runs(RunMap, command, actions);
  args.verb = verb;
  command.add_option("TOPIC", args.topic)->required();
  command.add_option("MAP", args.map)->required();
  if (verb != kList) AddOptional(command, "KEY", args.key)->required(verb != kWatch);
  if (verb == kSet) command.add_option("JSON", args.value, "Or - for standard input")->required();
  if (verb == kSet) command.add_flag("--lazy", args.options.lazy, "Clients get it when they ask");
  if (verb == kIncr) command.add_option("JSON", args.value, "The number to add (default: 1)");
  if (verb == kWatch)
    AddOptional(command, "--match", args.match, "Only keys that match as a whole")
        ->type_name("RE2");
  const auto place = [&args](const std::string& word) { args.options.cell = ReadCell(word); };
  command.add_option_function<std::string>("--cell", place, "The cell that the map is in")
      ->type_name("N");
  AddSeconds(command, "--timeout", args.timeout,
             verb == kWatch ? "Fail if not verified by then (default: no limit)"
                            : "Fail if not done by then (default: 10)");
  AddText(command, "--token-file", args.token_file, "FILE", "The secret behind this client's id");
  AddCredential(command, args.credential_file);
  AddBrokerEndpoint(command, args.wiring);
}

void AddMap(CLI::App& app, Actions& actions) {
  using enum MapArgs::Verb;
  CLI::App& map = *app.add_subcommand("map", "Read, write or watch a shared map");
  map.require_subcommand(1);
  AddMapVerb(*map.add_subcommand("get", "Print a key's value"), kGet, actions);
  AddMapVerb(*map.add_subcommand("set", "Give a key a value"), kSet, actions);
  AddMapVerb(*map.add_subcommand("del", "Remove a key"), kDel, actions);
  AddMapVerb(*map.add_subcommand("incr", "Add to a number, and print the sum"), kIncr, actions);
  AddMapVerb(*map.add_subcommand("list", "Print every key and value"), kList, actions);
  AddMapVerb(*map.add_subcommand("watch", "Print them, and then each change"), kWatch, actions);
}

void AddDirectoryCommand(CLI::App& command, absl::Status (*run)(const DirectoryArgs&),
                         Actions& actions, const std::string& prefix_help) {
  DirectoryArgs& args = Runs(run, command, actions);
  const bool one_topic = command.get_name() == "rm";
  command.add_option(one_topic ? "TOPIC" : "PREFIX", args.topic, prefix_help)->required(one_topic);
  if (command.get_name() == "top")
    AddSeconds(command, "--interval", args.interval, "Between updates (default: 1)");
  AddBrokerEndpoint(command, args.wiring);
  AddSeconds(command, "--timeout", args.timeout,
             "Fail if there is no answer by then (default: 10)");
  command.add_flag("--json", args.json, "Print JSON Lines");
}

void AddDirectoryCommands(CLI::App& app, Actions& actions) {
  AddDirectoryCommand(*app.add_subcommand("ls", "List a broker's topics"), RunLs, actions,
                      "List only the topics that start with this");
  AddDirectoryCommand(*app.add_subcommand("rm", "Drop a topic that has no publisher"), RunRm,
                      actions, "");
  AddDirectoryCommand(*app.add_subcommand("stats", "Print a broker's counters"), RunStats, actions,
                      "Only the topics that start with this");
  AddDirectoryCommand(*app.add_subcommand("top", "Show a broker's counters live"), RunTop, actions,
                      "Only the topics that start with this");
}

void AddNew(CLI::App& app, Actions& actions) {
  CLI::App& command = *app.add_subcommand("new", "Print a schema, or write a project around one");
  NewArgs& args = Runs(RunNew, command, actions);
  command.add_option("TYPE", args.type, "The table, as Player or game.Player")->required();
  command.add_option("FIELD", args.fields, "NAME:TYPE[=DEFAULT][:key]")->required();
  AddOptional(command, "--project", args.project, "Write a CMake project here")->type_name("DIR");
  command.footer("Example: mirrorbus new Player name:string:key pos:vec3 hp:ushort=100");
}

void AddGen(CLI::App& app, Actions& actions) {
  CLI::App& command = *app.add_subcommand("gen", "Generate typed code from a schema");
  schema::AddGenOptions(command, Runs(schema::RunGen, command, actions));
}

void AddCheck(CLI::App& app, Actions& actions) {
  CLI::App& command =
      *app.add_subcommand("check", "Tell whether programs built with two schemas read each other");
  CheckArgs& args = Runs(RunCheck, command, actions);
  command.add_option("OLD", args.old_path)->required();
  command.add_option("NEW", args.new_path)->required();
  AddSchemaOptions(command, args.schema);
}

// The innermost command that was named, and the words that name it.
std::pair<const CLI::App*, std::string> Chosen(const CLI::App& app) {
  if (app.get_subcommands().empty()) return {&app, app.get_name()};
  const auto [command, words] = Chosen(*app.get_subcommands().front());
  return {command, app.get_name() + ' ' + words};
}

int Main(int argc, char** argv) {
  HoldClosedStreams();
  CLI::App app("Live, verified copies of a publisher's entities.", "mirrorbus");
  app.set_version_flag("--version", "mirrorbus " MIRRORBUS_VERSION);
  app.require_subcommand(0, 1);
  Actions actions;
  for (const auto add : {AddBroker, AddPub, AddSubAndDump, AddMap, AddDirectoryCommands, AddKeygen,
                         AddNew, AddGen, AddCheck}) {
    add(app, actions);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    Note(std::string(error.what()) + "\nSee: " + Chosen(app).second + " --help");
    return kBadUsage;
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return kBadUsage;
  }
  return actions.at(Chosen(app).first)();
}

}  // namespace
}  // namespace mirrorbus::cli

int main(int argc, char** argv) { return mirrorbus::cli::Main(argc, argv); }
