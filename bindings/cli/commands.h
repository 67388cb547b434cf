// The program's commands, which return its exit code. docs/command.md is the manual.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bindings/cli/wiring.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::cli {

struct SchemaArgs {
  std::vector<std::string> include_dirs;
  std::vector<std::string> types;
};

int RunBroker(const BrokerOptions& options);

struct PubArgs {
  std::string topic;
  std::string schema_path;
  SchemaArgs schema;
  std::string input = "-";
  Wiring wiring;
  PublishOptions options;
  double rate = 0;
  bool realtime = false;
  bool hold = false;
  std::optional<Duration> timeout;
};
int RunPub(const PubArgs& args);

struct MirrorArgs {
  std::string topic;
  Wiring wiring;
  SubscribeOptions options;
  std::optional<Duration> timeout;
  bool stats = false;
};
int RunSub(const MirrorArgs& args);
int RunDump(const MirrorArgs& args);

struct DirectoryArgs {
  std::string topic;  // For `ls`, a prefix.
  Wiring wiring;
  std::optional<Duration> timeout;
  bool json = false;
};
int RunLs(const DirectoryArgs& args);
int RunRm(const DirectoryArgs& args);

struct NewArgs {
  std::string type;
  std::vector<std::string> fields;
  std::optional<std::string> project;
};
int RunNew(const NewArgs& args);

struct CheckArgs {
  std::string old_path;
  std::string new_path;
  SchemaArgs schema;
};
int RunCheck(const CheckArgs& args);

}  // namespace mirrorbus::cli
