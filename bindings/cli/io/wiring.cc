#include "bindings/cli/io/wiring.h"

#include <cstdlib>
#include <filesystem>

#include "bindings/cli/io/key_files.h"
#include "mirrorbus/broker.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {
namespace {

std::string FromEnvironment(const char* name, const std::string& otherwise) {
  const char* given = std::getenv(name);
  return given != nullptr && *given != '\0' ? given : otherwise;
}

}  // namespace

std::string DefaultBroker() {
  return FromEnvironment("MIRRORBUS_BROKER", BrokerOptions().listen.front());
}

absl::StatusOr<Bus> Wiring::Open(BusOptions options) const {
  const auto file = [this](const std::string& flag, const char* variable) {
    return flag.empty() && kind == kBroker ? FromEnvironment(variable, "") : flag;
  };
  const std::string own = file(key_file, "MIRRORBUS_KEY");
  const std::string server = file(server_key_file, "MIRRORBUS_SERVER_KEY");
  const std::string token = file(jwt_file, "MIRRORBUS_JWT_FILE");
  const bool needs_no_key = own.empty() && !token.empty();
  if (!needs_no_key && own.empty() != (kind == kBind ? allow_files.empty() : server.empty())) {
    return absl::InvalidArgumentError(
        kind == kBind ? "--key and --allow go together"
                      : "--key and --server-key go together, unless --jwt-file replaces --key");
  }
  if (!own.empty()) {
    MB_ASSIGN_OR_RETURN(options.secret_key, ReadSecretKey(own));
  }
  if (!server.empty()) {
    MB_ASSIGN_OR_RETURN(options.server_key, ReadPublicKey(server));
  }
  for (const std::string& path : allow_files) {
    MB_ASSIGN_OR_RETURN(const std::vector<std::string> keys, ReadPublicKeys(path));
    options.allowed_keys.insert(options.allowed_keys.end(), keys.begin(), keys.end());
  }
  if (!token.empty()) {
    MB_ASSIGN_OR_RETURN(std::string first, ReadSecretIfAny(token));
    // Whatever issues tokens can keep the file fresh. A pipe gives only one.
    std::error_code ignored;
    if (std::filesystem::is_regular_file(token, ignored)) {
      options.get_token = [token] { return ReadSecretIfAny(token); };
    } else {
      options.token = std::move(first);
    }
  }
  options.insecure = insecure;
  if (kind == kBroker) return Bus::ViaBroker(endpoint, options);
  return kind == kBind ? Bus::Bind(endpoint, options) : Bus::Connect(endpoint, options);
}

}  // namespace mirrorbus::cli
