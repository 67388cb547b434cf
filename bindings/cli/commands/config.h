// A broker's settings, and the TOML file that holds them. docs/operations/broker.md lists them.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "brokers/http/http_server.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::cli {

struct Config {
  BrokerOptions broker;
  bool memory = false;           // Store nothing, rather than in the state folder.
  http::HttpServerOptions http;  // Off unless `listen` is set.
};

// Sets what the file names, and reads the key and token files that it points to. An error has the
// file and line.
absl::Status ReadConfig(const std::string& path, Config& config);

// From "NAME=VALUE", which is as in the file's [limits].
absl::Status SetLimit(std::string_view assignment, Limits& limits);

// Whether the two agree on all that a running broker cannot change.
bool SameButForAccess(const Config& a, const Config& b);

}  // namespace mirrorbus::cli
