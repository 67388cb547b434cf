// The command line. Only this file includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdlib>
#include <functional>
#include <map>
#include <memory>

#include "bindings/cli/commands.h"
#include "bindings/cli/console.h"
#include "schemas/generator/gen_command.h"

namespace mirrorbus::cli {
namespace {

// Both keep a wait within the range of the clocks.
constexpr double kMaxSeconds = 1e9;
constexpr double kMinRate = 1e-6;

// What each command runs, once the whole command line has been accepted.
using Actions = std::map<const CLI::App*, std::function<int()>>;

std::string DefaultBroker() {
  const char* given = std::getenv("MIRRORBUS_BROKER");
  return given != nullptr && *given != '\0' ? given : BrokerOptions().listen.front();
}

template <class Args>
Args& Runs(int (*run)(const Args&), const CLI::App& command, Actions& actions) {
  const auto args = std::make_shared<Args>();
  actions[&command] = [run, args] { return run(*args); };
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
    if (!(seconds >= 0 && seconds <= kMaxSeconds)) return false;
    target = std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
    return true;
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

CLI::Option* AddEndpoint(CLI::App& command, const std::string& name, Wiring::Kind kind,
                         Wiring& wiring, const std::string& help) {
  const auto take = [&wiring, kind](const std::string& endpoint) { wiring = {kind, endpoint}; };
  return command.add_option_function<std::string>(name, take, help)->type_name("EP");
}

CLI::Option* AddBrokerEndpoint(CLI::App& command, Wiring& wiring) {
  wiring.endpoint = DefaultBroker();
  return AddEndpoint(command, "--broker", Wiring::Kind::kBroker, wiring,
                     "The broker, or several with commas between (default: $MIRRORBUS_BROKER, "
                     "then tcp://127.0.0.1:7400)");
}

void AddWiring(CLI::App& command, Wiring& wiring, std::vector<CLI::Option*> need_broker = {}) {
  need_broker.push_back(AddBrokerEndpoint(command, wiring));
  CLI::Option* bind =
      AddEndpoint(command, "--bind", Wiring::Kind::kBind, wiring, "With no broker: listen here");
  CLI::Option* connect = AddEndpoint(command, "--connect", Wiring::Kind::kConnect, wiring,
                                     "With no broker: connect to here");
  bind->excludes(connect);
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
  BrokerOptions& options = Runs(RunBroker, command, actions);
  const std::string brokers = DefaultBroker();
  options.listen = {brokers.substr(0, brokers.find(','))};
  options.log = true;
  AddRepeatable(command, "--listen", options.listen,
                "Where to listen (default: $MIRRORBUS_BROKER, then tcp://127.0.0.1:7400)")
      ->type_name("EP");
  AddSeconds(command, "--keep-abandoned", options.keep_abandoned,
             "Keep a topic that nobody uses for this long (default: a day)");
  AddSeconds(command, "--client-timeout", options.client_timeout,
             "End the session of a client that is silent for this long (default: 10)");
  command
      .add_option("--history-bytes", options.history_bytes,
                  "Room for each topic's change stamps (default: 16 MiB)")
      ->check(CLI::Range(int64_t{0}, int64_t{1} << 40).description(""))
      ->type_name("BYTES");
}

void AddPub(CLI::App& app, Actions& actions) {
  CLI::App& command = *app.add_subcommand("pub", "Publish a topic from JSON Lines");
  PubArgs& args = Runs(RunPub, command, actions);
  command.add_option("TOPIC", args.topic)->required();
  command.add_option("FILE", args.input, "Lines to publish (default: standard input)");
  command.add_option("--schema", args.schema_path, "The schema")->required()->type_name("F.fbs");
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
  AddWiring(command, args.wiring, {if_taken, take_over});
}

void AddMirrorOptions(CLI::App& command, MirrorArgs& args, const std::string& default_timeout) {
  command.add_option("TOPIC", args.topic)->required();
  AddSeconds(command, "--timeout", args.timeout,
             "Fail if not verified by then (default: " + default_timeout + ")");
  command.add_flag("--stats", args.stats, "End standard error with a JSON line of counters");
}

CLI::Option* AddCells(CLI::App& command, std::optional<std::vector<Cell>>& view) {
  const auto take = [&view](const std::vector<std::string>& words) {
    view.emplace();
    for (const std::string& word : words) {
      // CLI11 would read "010" as octal, and wrap a negative number.
      Cell cell = 0;
      const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), cell);
      if (error != std::errc() || end != word.data() + word.size() || cell > kMaxCell) {
        throw CLI::ValidationError("--cell", "expected 0 to " + std::to_string(kMaxCell));
      }
      view->push_back(cell);
    }
  };
  return command
      .add_option_function<std::vector<std::string>>("--cell", take,
                                                     "See only this cell, and cell 0; repeatable")
      ->allow_extra_args(false)
      ->type_name("N");
}

void AddSubAndDump(CLI::App& app, Actions& actions) {
  CLI::App& sub = *app.add_subcommand("sub", "Print a topic's changes as JSON Lines");
  MirrorArgs& args = Runs(RunSub, sub, actions);
  AddMirrorOptions(sub, args, "no limit");
  sub.add_flag("--hold-on-gap", args.options.hold_on_gap, "Print only verified states");
  AddWiring(sub, args.wiring,
            {AddRate(sub, "--max-rate", args.options.max_rate, "At most so many frames a second"),
             AddCells(sub, args.options.view)});

  CLI::App& dump = *app.add_subcommand("dump", "Print one verified state as JSON Lines");
  MirrorArgs& dump_args = Runs(RunDump, dump, actions);
  AddMirrorOptions(dump, dump_args, "10");
  AddWiring(dump, dump_args.wiring, {AddCells(dump, dump_args.options.view)});
}

void AddDirectoryOptions(CLI::App& command, DirectoryArgs& args) {
  AddBrokerEndpoint(command, args.wiring);
  AddSeconds(command, "--timeout", args.timeout,
             "Fail if there is no answer by then (default: 10)");
  command.add_flag("--json", args.json, "Print JSON Lines");
}

void AddLsAndRm(CLI::App& app, Actions& actions) {
  CLI::App& ls = *app.add_subcommand("ls", "List a broker's topics");
  DirectoryArgs& ls_args = Runs(RunLs, ls, actions);
  ls.add_option("PREFIX", ls_args.topic, "List only the topics that start with this");
  AddDirectoryOptions(ls, ls_args);

  CLI::App& rm = *app.add_subcommand("rm", "Drop a topic that has no publisher");
  DirectoryArgs& rm_args = Runs(RunRm, rm, actions);
  rm.add_option("TOPIC", rm_args.topic)->required();
  AddDirectoryOptions(rm, rm_args);
}

void AddNew(CLI::App& app, Actions& actions) {
  CLI::App& command = *app.add_subcommand("new", "Print a schema, or write a project around one");
  NewArgs& args = Runs(RunNew, command, actions);
  command.add_option("TYPE", args.type, "The table, as Player or game.Player")->required();
  command.add_option("FIELD", args.fields, "NAME:TYPE[=DEFAULT][:key]")->required();
  const auto take = [&args](const std::string& folder) { args.project = folder; };
  command.add_option_function<std::string>("--project", take, "Write a CMake project here")
      ->type_name("DIR");
  command.footer("Example: mirrorbus new Player name:string:key pos:vec3 hp:ushort=100");
}

void AddGen(CLI::App& app, Actions& actions) {
  CLI::App& command = *app.add_subcommand("gen", "Generate typed code from a schema");
  const auto run = +[](const schema::GenArguments& args) { return ExitCode(schema::RunGen(args)); };
  schema::AddGenOptions(command, Runs(run, command, actions));
}

void AddCheck(CLI::App& app, Actions& actions) {
  CLI::App& command =
      *app.add_subcommand("check", "Tell whether programs built with two schemas read each other");
  CheckArgs& args = Runs(RunCheck, command, actions);
  command.add_option("OLD", args.old_path)->required();
  command.add_option("NEW", args.new_path)->required();
  AddSchemaOptions(command, args.schema);
}

int Main(int argc, char** argv) {
  HoldClosedStreams();
  CLI::App app("Live, verified copies of a publisher's entities.", "mirrorbus");
  app.set_version_flag("--version", "mirrorbus " MIRRORBUS_VERSION);
  app.require_subcommand(0, 1);
  Actions actions;
  for (const auto add : {AddBroker, AddPub, AddSubAndDump, AddLsAndRm, AddNew, AddGen, AddCheck}) {
    add(app, actions);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    const std::string command = chosen.empty() ? "" : chosen.front()->get_name() + " ";
    Note(std::string(error.what()) + "\nSee: mirrorbus " + command + "--help");
    return kBadUsage;
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return kBadUsage;
  }
  return actions.at(app.get_subcommands().front())();
}

}  // namespace
}  // namespace mirrorbus::cli

int main(int argc, char** argv) { return mirrorbus::cli::Main(argc, argv); }
