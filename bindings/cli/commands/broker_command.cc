// `broker`: its settings from flags and a file, its HTTP port, and what signals do to it.
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "bindings/cli/commands/commands.h"
#include "bindings/cli/commands/config.h"
#include "bindings/cli/commands/state_folder.h"
#include "bindings/cli/io/console.h"
#include "bindings/cli/io/key_files.h"
#include "bindings/cli/json/entity_json.h"
#include "bindings/cli/json/error_context.h"
#include "brokers/access/policy.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {
namespace {

constexpr char kEndpointForHttp[] = "inproc://mirrorbus-http";
// For the broker's own files and sockets, and for telling the next clients that it is full.
constexpr size_t kSpareDescriptors = 128;

// Either flag takes the place of both settings in the file.
absl::Status ChooseStorage(const BrokerArgs& args, Config& config) {
  BrokerOptions& broker = config.broker;
  if (args.memory || !args.data.empty()) {
    config.memory = args.memory;
    broker.data = args.data;
  }
  const bool placed = !broker.data.empty() || !broker.cluster.empty();
  if (config.memory && placed)
    return absl::InvalidArgumentError(
        "memory stores nothing, so it takes no data folder or cluster");
  if (config.memory || placed || !broker.upstream.empty()) return absl::OkStatus();
  MB_ASSIGN_OR_RETURN(broker.state_folder, StateFolder());
  return absl::OkStatus();
}

absl::StatusOr<Config> LoadConfig(const BrokerArgs& args) {
  Config config = {.broker = {.listen = {}, .log = true}};
  if (!args.config.empty()) MB_RETURN_IF_ERROR(ReadConfig(args.config, config));
  BrokerOptions& broker = config.broker;
  http::HttpAccessOptions& admission = config.http.admission;

  if (!args.listen.empty()) broker.listen = args.listen;
  if (broker.listen.empty()) broker.listen = {DefaultBroker().substr(0, DefaultBroker().find(','))};
  if (!args.upstream.empty()) broker.upstream = args.upstream;
  if (!args.upstream_key_file.empty()) {
    MB_ASSIGN_OR_RETURN(broker.upstream_key, ReadPublicKey(args.upstream_key_file));
  }
  if (!args.cluster.empty()) broker.cluster = args.cluster;
  if (!args.cluster_password_file.empty()) {
    MB_ASSIGN_OR_RETURN(broker.cluster_password, ReadSecretIfAny(args.cluster_password_file));
  }
  broker.cluster_allow_async |= args.cluster_allow_async;
  MB_RETURN_IF_ERROR(ChooseStorage(args, config));
  if (!args.advertise.empty()) broker.advertise = args.advertise;
  broker.takeover = args.takeover.value_or(broker.takeover);
  if (!args.key_file.empty()) {
    MB_ASSIGN_OR_RETURN(broker.access.secret_key, ReadSecretKey(args.key_file));
  }
  JwtOptions& jwt = broker.access.jwt;
  if (!args.jwt_key_files.empty()) jwt.keys.clear();
  for (const std::string& path : args.jwt_key_files) {
    MB_ASSIGN_OR_RETURN(jwt.keys.emplace_back(), ReadJwtKeyFile(path));
  }
  if (!args.jwt_issuer.empty()) jwt.issuer = args.jwt_issuer;
  if (!args.jwt_audience.empty()) jwt.audience = args.jwt_audience;
  broker.access.insecure = args.insecure.value_or(broker.access.insecure);
  broker.client_timeout = args.client_timeout.value_or(broker.client_timeout);
  broker.keep_abandoned = args.keep_abandoned.value_or(broker.keep_abandoned);
  broker.unload_after = args.unload_after.value_or(broker.unload_after);
  broker.remember = args.remember.value_or(broker.remember);
  broker.max_remembered = args.max_remembered.value_or(broker.max_remembered);
  broker.history_bytes = args.history_bytes.value_or(broker.history_bytes);
  for (const std::string& limit : args.limits) MB_RETURN_IF_ERROR(SetLimit(limit, broker.limits));
  if (!args.http.empty()) config.http.listen = args.http;
  if (!args.http_origins.empty()) admission.origins = args.http_origins;
  const auto of_no_user = [](const http::BearerToken& token) { return token.user.empty(); };
  if (!args.http_token_file.empty()) {
    std::erase_if(admission.tokens, of_no_user);
    MB_ASSIGN_OR_RETURN(admission.tokens.emplace_back().secret,
                        ReadSecretIfAny(args.http_token_file));
  }

  MB_RETURN_IF_ERROR(broker::Policy::Make(broker.access).status());
  admission.broker_has_users = !broker.access.secret_key.empty();
  if (admission.broker_has_users && std::ranges::any_of(admission.tokens, of_no_user)) {
    return absl::InvalidArgumentError(
        "on a broker with keys each HTTP token belongs to a user: name it in token_files");
  }
  admission.jwt = jwt;
  if (!jwt.keys.empty() && std::ranges::any_of(admission.tokens, of_no_user)) {
    return absl::InvalidArgumentError(
        "on a broker with a JWT key, HTTP clients show signed tokens too: drop the HTTP token");
  }
  return config;
}

// Every client takes a descriptor, and storage needs some too.
void FitToDescriptors(Limits& limits) {
  rlimit files = {};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  const rlimit raised = {files.rlim_max, files.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;
  const size_t room = files.rlim_cur - std::min<size_t>(kSpareDescriptors, files.rlim_cur / 2);
  if (limits.connections <= room) return;
  limits.connections = room;
  Note(absl::StrCat("limits.connections is lowered to ", room, ": the process may open only ",
                    files.rlim_cur, " files"));
}

// A service's ipc socket is for other accounts, as its loopback port is, but the umask would keep
// them out. In the folder that systemd makes for the service, that folder's mode decides instead.
absl::Status OpenServiceSocket(const std::string& endpoint) {
  namespace fs = std::filesystem;
  const char* folders = std::getenv("RUNTIME_DIRECTORY");
  absl::string_view rest = endpoint;
  if (folders == nullptr || !absl::ConsumePrefix(&rest, "ipc://")) return absl::OkStatus();
  const fs::path socket = std::string(rest);
  for (const absl::string_view folder : absl::StrSplit(folders, ':')) {
    std::error_code error;
    if (!fs::equivalent(socket.parent_path(), std::string(folder), error)) continue;
    if (chmod(socket.c_str(), 0666) != 0)
      return absl::ErrnoToStatus(errno, absl::StrCat("cannot open ", endpoint, " to others"));
  }
  return absl::OkStatus();
}

class Daemon {
 public:
  Daemon(const BrokerArgs& args, Config config) : args_(args), started_(std::move(config)) {}

  absl::Status Run() {
    MB_RETURN_IF_ERROR(Start());
    while (!StopRequested()) {
      if (TakeReloadRequest()) {
        const absl::Status status = In("not reloaded, so nothing has changed", Reload());
        Note(status.ok() ? "reloaded keys and rights" : std::string(status.message()));
      } else {
        WaitFor(kNoFile, kNever);
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Start() {
    BrokerOptions options = started_.broker;
    FitToDescriptors(options.limits);
    const bool http = !started_.http.listen.empty();
    if (http) options.listen.emplace_back(kEndpointForHttp);
    MB_ASSIGN_OR_RETURN(broker_, Broker::Start(options));
    if (http) MB_RETURN_IF_ERROR(StartHttp());

    if (!options.access.secret_key.empty() && options.access.users.empty() &&
        options.access.jwt.keys.empty())
      Note("the broker has a key and no users, so it refuses every client");
    for (const std::string& endpoint : broker_->endpoints()) {
      MB_RETURN_IF_ERROR(OpenServiceSocket(endpoint));
      if (endpoint != kEndpointForHttp) Note(absl::StrCat("listening on ", endpoint));
    }
    if (http) Note(absl::StrCat("inspector at ", http_->url(), "/"));
    NoteStorage();
    return absl::OkStatus();
  }

  void NoteStorage() const {
    if (started_.memory) Note("storing nothing: all topics end with the broker");
    if (broker_->data().empty()) return;
    Note(absl::StrCat("storing in ", broker_->data()));
    if (const absl::Status writable = CheckWritable(broker_->data()); !writable.ok()) {
      Note(absl::StrCat("shared maps and durable topics will fail until it can write there (",
                        writable.message(), "): give --data DIR, or --memory"));
    }
  }

  absl::Status StartHttp() {
    http::HttpServerOptions options = started_.http;
    options.broker = kEndpointForHttp;
    options.insecure = started_.broker.access.insecure;
    options.health = [this] { return broker_->status(); };
    options.field_to_json = WriteField;
    MB_ASSIGN_OR_RETURN(http_, http::HttpServer::Start(options));
    return absl::OkStatus();
  }

  // What needs a restart does not hold up a revocation that comes with it.
  absl::Status Reload() {
    MB_ASSIGN_OR_RETURN(Config config, LoadConfig(args_));
    Access access = started_.broker.access;
    if (access.secret_key.empty() != config.broker.access.secret_key.empty())
      return absl::FailedPreconditionError("turning keys on or off needs a restart");
    if (access.jwt.keys.empty() != config.broker.access.jwt.keys.empty())
      return absl::FailedPreconditionError("turning signed tokens on or off needs a restart");
    access.users = config.broker.access.users;
    access.jwt = config.broker.access.jwt;
    // The users are checked by now, so only this first step can still refuse.
    if (http_) MB_RETURN_IF_ERROR(http_->Reload(config.http.admission));
    MB_RETURN_IF_ERROR(broker_->Reload(access));
    if (!SameButForAccess(started_, config))
      Note("settings other than users, tokens, origins and hosts change only with a restart");
    return absl::OkStatus();
  }

  const BrokerArgs& args_;
  const Config started_;
  std::optional<Broker> broker_;
  std::unique_ptr<http::HttpServer> http_;  // Goes before the broker does.
};

}  // namespace

absl::Status RunBroker(const BrokerArgs& args) {
  MB_ASSIGN_OR_RETURN(Config config, LoadConfig(args));
  MB_RETURN_IF_ERROR(CatchSignals());
  CatchReloadSignal();
  return Daemon(args, std::move(config)).Run();
}

}  // namespace mirrorbus::cli
