// Requests, responses and counters as plain types, so that only the listener needs Boost.Beast.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace mirrorbus::http {

// A header that is absent is empty.
struct HttpRequest {
  std::string method;
  std::string target;
  std::string host;
  std::string origin;
  std::string authorization;
  std::string fetch_site;
  std::vector<std::string> subprotocols;
  bool proxied = false;  // A header says that it came through a proxy.
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "text/plain; charset=utf-8";
  std::vector<std::pair<std::string, std::string>> headers;
};

// Sends the response to one request. Call it once, from any thread.
using Responder = std::function<void(HttpResponse)>;

enum class HttpRefusal {
  kToken,
  kHost,
  kOrigin,
  kMalformed,
  kTooLarge,
  kTooSlow,
  kConnections,
  kBusy,
  kProxy
};
inline constexpr std::array kRefusalNames = {"token",       "host",      "origin",
                                             "malformed",   "too_large", "too_slow",
                                             "connections", "busy",      "proxy"};

struct HttpCounters {
  void Count(HttpRefusal reason) { ++refusals[static_cast<size_t>(reason)]; }
  HttpResponse Refuse(HttpRefusal reason, int status, std::string cause) {
    Count(reason);
    return {status, std::move(cause) + "\n"};
  }

  std::array<std::atomic<uint64_t>, kRefusalNames.size()> refusals{};
  std::atomic<size_t> connections = 0;
  std::atomic<size_t> websockets = 0;
};

}  // namespace mirrorbus::http
