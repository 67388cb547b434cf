// Decides who may use the HTTP port, from a request's token, Host header and Origin header.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "brokers/access/token_verifier.h"
#include "brokers/http/http_server.h"

namespace mirrorbus::http {

struct ListenAddress {
  static absl::StatusOr<ListenAddress> Parse(const std::string& text);

  std::string ip;
  uint16_t port = 0;
  bool loopback = false;
};

class HttpAccessPolicy {
 public:
  static absl::StatusOr<HttpAccessPolicy> Make(const HttpAccessOptions& admission, bool loopback,
                                               bool insecure);

  // The user that a token stands for, whose name is empty if the broker has no users.
  absl::StatusOr<broker::Principal> Identify(std::string_view token) const;
  // A port with no tokens refuses unknown host names. Otherwise any web page could read it, by
  // pointing a DNS name of its own at this address.
  bool AllowsHost(std::string_view host) const;
  // A port with no tokens refuses proxied requests: it is safe only while it is reached locally.
  bool AllowsProxies() const { return !open_ || insecure_; }
  bool AllowsOrigin(std::string_view origin, std::string_view host) const;

 private:
  // Tokens are looked up by their hash, so that the time taken says nothing about them.
  using TokenHash = std::array<uint8_t, 32>;
  static TokenHash Hash(std::string_view token);

  std::map<TokenHash, std::string> users_;
  broker::TokenVerifier signed_tokens_;
  bool open_ = false;  // Nobody needs a token.
  bool loopback_ = false;
  bool insecure_ = false;
  std::vector<std::string> origins_;
  std::vector<std::string> hosts_;
};

}  // namespace mirrorbus::http
