#include "bindings/cli/wiring.h"

#include <cstdlib>

#include "bindings/cli/key_files.h"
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
    return flag.empty() && kind == Kind::kBroker ? FromEnvironment(variable, "") : flag;
  };
  const std::string own = file(key_file, "MIRRORBUS_KEY");
  const std::string server = file(server_key_file, "MIRRORBUS_SERVER_KEY");
  if (own.empty() != (kind == Kind::kBind ? allow_files.empty() : server.empty())) {
    return absl::InvalidArgumentError(kind == Kind::kBind ? "--key and --allow go together"
                                                          : "--key and --server-key go together");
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
  options.insecure = insecure;
  if (kind == Kind::kBroker) return Bus::ViaBroker(endpoint, options);
  return kind == Kind::kBind ? Bus::Bind(endpoint, options) : Bus::Connect(endpoint, options);
}

}  // namespace mirrorbus::cli
