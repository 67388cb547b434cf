#include "bindings/cli/commands/config.h"

#include <toml++/toml.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <tuple>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "bindings/cli/commands/commands.h"
#include "bindings/cli/io/key_files.h"
#include "bindings/cli/json/error_context.h"
#include "bindings/cli/json/json.h"
#include "lib/transport/keys.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {
namespace {

constexpr size_t kMaxConfigBytes = size_t{64} << 20;

constexpr std::pair<const char*, size_t Limits::*> kLimitNames[] = {
    {"message_bytes", &Limits::message_bytes},
    {"value_bytes", &Limits::value_bytes},
    {"nesting", &Limits::nesting},
    {"topic_entities", &Limits::topic_entities},
    {"topic_bytes", &Limits::topic_bytes},
    {"topics", &Limits::topics},
    {"connections", &Limits::connections},
    {"channels", &Limits::channels},
    {"view_cells", &Limits::view_cells},
    {"pending_writes", &Limits::pending_writes},
    {"requests_per_second", &Limits::requests_per_second}};

constexpr char kAnAmount[] = R"(a whole number above 0, such as 4096 or "64 MiB")";

std::optional<size_t> ReadAmount(absl::string_view text) {
  int shift = 0;
  for (const auto& [unit, bits] : {std::pair("KiB", 10), {"MiB", 20}, {"GiB", 30}}) {
    if (shift == 0 && absl::ConsumeSuffix(&text, unit)) shift = bits;
  }
  int64_t number = 0;
  if (!absl::SimpleAtoi(text, &number) || number < 1 || number > INT64_MAX >> shift)
    return std::nullopt;
  return number << shift;
}

// Builds a reader for each setting. Errors name the setting and its line, but never its value,
// which may be a secret in the wrong place.
class ConfigReader {
 public:
  ConfigReader(std::string path, Config& config) : path_(std::move(path)), config_(config) {}

  absl::Status Read(const toml::table& file) {
    BrokerOptions& broker = config_.broker;
    http::HttpServerOptions& http = config_.http;
    JwtOptions& jwt = broker.access.jwt;
    Settings limits;
    for (const auto& [name, member] : kLimitNames) limits[name] = Amount(broker.limits.*member);
    const Setting top = Table({
        {"listen", Texts(broker.listen)},
        {"data", File([&broker](const std::string& path) { return Assign(broker.data, path); })},
        {"memory", Flag(config_.memory)},
        {"upstream", Each(Text([&broker](const std::string& endpoint) {
           absl::StrAppend(&broker.upstream, broker.upstream.empty() ? "" : ",", endpoint);
           return absl::OkStatus();
         }))},
        {"upstream_key_file", File(broker.upstream_key, ReadPublicKey)},
        {"cluster", Text(broker.cluster)},
        {"cluster_password_file", File(broker.cluster_password, ReadSecretIfAny)},
        {"cluster_allow_async", Flag(broker.cluster_allow_async)},
        {"advertise", Text(broker.advertise)},
        {"takeover", Seconds(broker.takeover)},
        {"key_file", File(broker.access.secret_key, ReadSecretKey)},
        {"insecure", Flag(broker.access.insecure)},
        {"client_timeout", Seconds(broker.client_timeout)},
        {"keep_abandoned", Seconds(broker.keep_abandoned)},
        {"unload_after", Seconds(broker.unload_after)},
        {"remember", Seconds(broker.remember)},
        {"max_remembered", Amount(broker.max_remembered)},
        {"history_bytes", Amount(broker.history_bytes)},
        {"io_threads", Amount(broker.io_threads)},
        {"limits", Table(limits)},
        {"jwt", Table({
                    {"key_files", Each(File([&jwt](const std::string& path) {
                       return Assign(jwt.keys.emplace_back(), ReadJwtKeyFile(path));
                     }))},
                    {"issuer", Text(jwt.issuer)},
                    {"audience", Text(jwt.audience)},
                })},
        {"http", Table({
                     {"listen", Text(http.listen)},
                     {"token_file", TokenFile("")},
                     {"origins", Texts(http.admission.origins)},
                     {"hosts", Texts(http.admission.hosts)},
                     {"max_connections", Amount(http.max_connections)},
                 })},
        {"users", [this](const toml::node& node, const std::string&) { return ReadUsers(node); }},
    });
    return top(file, "");
  }

  absl::Status At(const toml::source_region& place, absl::string_view cause) const {
    return absl::InvalidArgumentError(absl::StrCat(path_, ":", place.begin.line, ": ", cause));
  }

 private:
  using Setting = std::function<absl::Status(const toml::node&, const std::string& name)>;
  using Settings = std::map<std::string, Setting>;
  using TakeText = std::function<absl::Status(const std::string&)>;

  static absl::Status Assign(std::string& target, const absl::StatusOr<std::string>& value) {
    if (value.ok()) target = *value;
    return value.status();
  }

  absl::Status MustBe(const toml::node& node, const std::string& name, const char* what) const {
    return At(node.source(), absl::StrCat(name, " must be ", what));
  }

  absl::Status ReadUsers(const toml::node& node) {
    if (!node.is_table()) return MustBe(node, "users", "a table for each user: [users.NAME]");
    for (const auto& [name, settings] : *node.as_table()) {
      User& user = config_.broker.access.users.emplace_back();
      user.name = name.str();
      const Setting key = Text([&user](const std::string& text) {
        user.keys.push_back(text);
        return transport::CheckKey(text, "this");
      });
      const Setting read = Table({{"keys", Each(key)},
                                  {"token_files", Each(TokenFile(user.name))},
                                  {"publish", Texts(user.publish)},
                                  {"subscribe", Texts(user.subscribe)},
                                  {"write", Texts(user.write)},
                                  {"admin", Texts(user.admin)},
                                  {"relay", Texts(user.relay)}});
      MB_RETURN_IF_ERROR(read(settings, absl::StrCat("users.", user.name)));
    }
    return absl::OkStatus();
  }

  Setting Table(const Settings& settings) const {
    return [this, settings](const toml::node& node, const std::string& name) -> absl::Status {
      if (!node.is_table()) return MustBe(node, name, "a table");
      for (const auto& [key, value] : *node.as_table()) {
        const auto found = settings.find(std::string(key.str()));
        if (found == settings.end()) {
          const auto known = [](std::string* out, const auto& entry) { *out += entry.first; };
          return At(key.source(),
                    absl::StrCat("unknown key ", Quoted(key.str()),
                                 name.empty() ? "" : absl::StrCat(" in [", name, "]"),
                                 "\nExpected one of: ", absl::StrJoin(settings, ", ", known)));
        }
        MB_RETURN_IF_ERROR(
            found->second(value, absl::StrCat(name, name.empty() ? "" : ".", found->first)));
      }
      return absl::OkStatus();
    };
  }

  // An array, or one value alone.
  static Setting Each(const Setting& element) {
    return [element](const toml::node& node, const std::string& name) -> absl::Status {
      if (!node.is_array()) return element(node, name);
      for (const toml::node& each : *node.as_array()) MB_RETURN_IF_ERROR(element(each, name));
      return absl::OkStatus();
    };
  }

  Setting Text(const TakeText& take) const {
    return [this, take](const toml::node& node, const std::string& name) {
      const std::string text = node.value_exact<std::string>().value_or("");
      if (text.empty() || text.find('\0') != std::string::npos)
        return MustBe(node, name, "some text in quotes");
      const absl::Status status = take(text);
      return status.ok() ? status : At(node.source(), In(name, status).message());
    };
  }

  Setting Text(std::string& target) const {
    return Text([&target](const std::string& text) { return Assign(target, text); });
  }

  Setting Texts(std::vector<std::string>& target) const {
    return Each(Text([&target](const std::string& text) {
      target.push_back(text);
      return absl::OkStatus();
    }));
  }

  // Relative to the file, which a service's working folder is not.
  Setting File(const TakeText& take) const {
    return Text([this, take](const std::string& name) {
      const std::string path = std::filesystem::path(path_).parent_path() / name;
      return WithoutSecret(name, take(path));
    });
  }

  Setting File(std::string& target, absl::StatusOr<std::string> (*read)(const std::string&)) const {
    return File([&target, read](const std::string& path) { return Assign(target, read(path)); });
  }

  Setting TokenFile(const std::string& user) const {
    return File([this, user](const std::string& path) {
      http::BearerToken& token =
          config_.http.admission.tokens.emplace_back(http::BearerToken{.user = user});
      return Assign(token.secret, ReadSecretIfAny(path));
    });
  }

  Setting Flag(bool& target) const {
    return [this, &target](const toml::node& node, const std::string& name) {
      if (!node.is_boolean()) return MustBe(node, name, "true or false");
      target = node.as_boolean()->get();
      return absl::OkStatus();
    };
  }

  Setting Amount(size_t& target) const {
    return [this, &target](const toml::node& node, const std::string& name) {
      const std::optional<size_t> amount =
          ReadAmount(node.is_integer() ? absl::StrCat(node.as_integer()->get())
                                       : node.value_exact<std::string>().value_or(""));
      if (!amount) return MustBe(node, name, kAnAmount);
      target = *amount;
      return absl::OkStatus();
    };
  }

  Setting Seconds(Duration& target) const {
    return [this, &target](const toml::node& node, const std::string& name) {
      const std::optional<Duration> time =
          FromSeconds(node.is_number() ? node.value<double>().value_or(-1) : -1);
      if (!time) return MustBe(node, name, "a number of seconds, from 0 to 1e9");
      target = *time;
      return absl::OkStatus();
    };
  }

  const std::string path_;
  Config& config_;
};

}  // namespace

absl::Status ReadConfig(const std::string& path, Config& config) {
  MB_ASSIGN_OR_RETURN(const std::string text, ReadSmallFile(path, kMaxConfigBytes));
  ConfigReader reader(path, config);
  try {
    return reader.Read(toml::parse(text));
  } catch (const toml::parse_error& error) {
    return reader.At(error.source(), Absl(error.description()));
  }
}

absl::Status SetLimit(std::string_view assignment, Limits& limits) {
  std::string names;
  for (const auto& [name, member] : kLimitNames) {
    absl::StrAppend(&names, names.empty() ? "" : ", ", name);
    absl::string_view rest = Absl(assignment);
    if (!absl::ConsumePrefix(&rest, absl::StrCat(name, "="))) continue;
    const std::optional<size_t> amount = ReadAmount(rest);
    if (!amount) return absl::InvalidArgumentError(absl::StrCat(name, " must be ", kAnAmount));
    limits.*member = *amount;
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat("expected NAME=VALUE, with one of: ", names));
}

bool SameButForAccess(const Config& a, const Config& b) {
  const auto fixed = [](const Config& config) {
    const BrokerOptions& broker = config.broker;
    return std::tie(
        broker.listen, broker.data, broker.upstream, broker.upstream_key, broker.cluster,
        broker.cluster_password, broker.advertise, broker.takeover, broker.access.secret_key,
        broker.access.insecure, broker.client_timeout, broker.keep_abandoned, broker.unload_after,
        broker.remember, broker.max_remembered, broker.history_bytes, broker.io_threads,
        broker.cluster_allow_async, config.memory, config.http.listen, config.http.max_connections);
  };
  return fixed(a) == fixed(b) && std::ranges::all_of(kLimitNames, [&](const auto& limit) {
           return a.broker.limits.*limit.second == b.broker.limits.*limit.second;
         });
}

}  // namespace mirrorbus::cli
