// The program's commands. Those that choose their own exit code return it, and the others a status.
// docs/reference/command.md is the manual.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "bindings/cli/io/wiring.h"

namespace mirrorbus::cli {

// Nothing unless from 0 to 1e9, which keeps a wait within the range of the clocks.
inline std::optional<Duration> FromSeconds(double seconds) {
  if (!(seconds >= 0 && seconds <= 1e9)) return std::nullopt;
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

struct SchemaArgs {
  std::vector<std::string> include_dirs;
  std::vector<std::string> types;
};

// Each argument that is given overrides the configuration file.
struct BrokerArgs {
  std::string config;
  std::vector<std::string> listen;
  std::string data;
  bool memory = false;
  std::string upstream;
  std::string upstream_key_file;
  std::string cluster;
  std::string cluster_password_file;
  bool cluster_allow_async = false;
  std::string advertise;
  std::optional<Duration> takeover;
  std::string key_file;
  std::vector<std::string> jwt_key_files;
  std::string jwt_issuer;
  std::string jwt_audience;
  std::optional<bool> insecure;
  std::optional<Duration> client_timeout;
  std::optional<Duration> keep_abandoned;
  std::optional<Duration> unload_after;
  std::optional<Duration> remember;
  std::optional<size_t> max_remembered;
  std::optional<size_t> history_bytes;
  std::vector<std::string> limits;  // NAME=VALUE.
  std::string http;
  std::string http_token_file;
  std::vector<std::string> http_origins;
};
absl::Status RunBroker(const BrokerArgs& args);

struct KeygenArgs {
  std::string name;
  bool token = false;
};
absl::Status RunKeygen(const KeygenArgs& args);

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
  bool edited = false;
  std::optional<Duration> timeout;
};
absl::Status RunPub(const PubArgs& args);

struct MirrorArgs {
  std::string topic;
  Wiring wiring;
  SubscribeOptions options;
  std::optional<Duration> timeout;
  std::string credential_file;
  bool stats = false;
  bool all = false;
};
int RunSub(const MirrorArgs& args);
int RunDump(const MirrorArgs& args);

struct MapArgs {
  enum class Verb { kGet, kSet, kDel, kIncr, kList, kWatch };

  Verb verb = Verb::kGet;
  std::string topic;
  std::string map;
  std::optional<std::string> key;
  std::string value = "1";  // JSON, or "-" for standard input.
  std::optional<std::string> match;
  MapOptions options;
  Wiring wiring;
  std::optional<Duration> timeout;
  std::string token_file;
  std::string credential_file;
};
int RunMap(const MapArgs& args);

struct DirectoryArgs {
  std::string topic;  // A prefix, except for `rm`.
  Wiring wiring;
  std::optional<Duration> timeout;
  bool json = false;
  Duration interval = std::chrono::seconds(1);  // For `top`.
};
absl::Status RunLs(const DirectoryArgs& args);
absl::Status RunRm(const DirectoryArgs& args);
absl::Status RunStats(const DirectoryArgs& args);
absl::Status RunTop(const DirectoryArgs& args);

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
absl::Status RunCheck(const CheckArgs& args);

}  // namespace mirrorbus::cli
