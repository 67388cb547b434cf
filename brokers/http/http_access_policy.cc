#include "brokers/http/http_access_policy.h"

#include <arpa/inet.h>
#include <sodium.h>

#include <algorithm>
#include <chrono>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "schemas/status_macros.h"

namespace mirrorbus::http {
namespace {

constexpr size_t kLeastTokenBytes = 16;
constexpr size_t kMostTokenBytes = 256;

enum class HostKind { kName, kAddress, kLoopback };

struct HostAndPort {
  std::string host;  // In lower case, with no brackets.
  std::string port;
};

HostAndPort SplitPort(std::string_view text) {
  const size_t colon = text.rfind(':');
  const bool has_port = colon != std::string_view::npos && !text.ends_with(']');
  std::string_view host = has_port ? text.substr(0, colon) : text;
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return {absl::AsciiStrToLower(Absl(host)), std::string(has_port ? text.substr(colon + 1) : "")};
}

HostKind KindOf(const std::string& host) {
  in_addr v4 = {};
  in6_addr v6 = {};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) {
    return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET ? HostKind::kLoopback : HostKind::kAddress;
  }
  if (inet_pton(AF_INET6, host.c_str(), &v6) == 1) {
    return IN6_IS_ADDR_LOOPBACK(&v6) ? HostKind::kLoopback : HostKind::kAddress;
  }
  return host == "localhost" || host.ends_with(".localhost") ? HostKind::kLoopback
                                                             : HostKind::kName;
}

// The origin as a browser spells it: in lower case, with no path and no default port.
absl::StatusOr<std::string> CanonicalOrigin(const std::string& text) {
  std::string origin = absl::AsciiStrToLower(text);
  if (origin == "*") return origin;
  if (origin.ends_with('/')) origin.pop_back();
  const size_t scheme = origin.find("://");
  if (scheme == std::string::npos ||
      origin.find_first_of("/*? ", scheme + 3) != std::string::npos) {
    return absl::InvalidArgumentError(
        absl::StrCat("the origin \"", absl::CHexEscape(text),
                     R"(" is neither SCHEME://HOST[:PORT], as in https://app.example, nor "*")"));
  }
  if ((origin.starts_with("http:") && origin.ends_with(":80")) ||
      (origin.starts_with("https:") && origin.ends_with(":443"))) {
    origin.resize(origin.rfind(':'));
  }
  return origin;
}

// An error never shows the secret.
absl::Status CheckToken(const BearerToken& token, bool broker_has_users) {
  const auto fits_a_header = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("-._~+/=").find(c) != std::string_view::npos;
  };
  if (token.secret.size() < kLeastTokenBytes || token.secret.size() > kMostTokenBytes ||
      !std::ranges::all_of(token.secret, fits_a_header)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a token", token.user.empty() ? "" : " of ", absl::Utf8SafeCEscape(token.user), " must be ",
        kLeastTokenBytes, " to ", kMostTokenBytes, " letters, digits and - . _ ~ + / ="));
  }
  if (broker_has_users && token.user.empty()) {
    return absl::InvalidArgumentError("on a broker with users, each token must belong to one");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ListenAddress> ListenAddress::Parse(const std::string& text) {
  const HostAndPort parts = SplitPort(text);
  ListenAddress address;
  address.ip = parts.host == "localhost" ? "127.0.0.1" : parts.host == "*" ? "0.0.0.0" : parts.host;
  const HostKind kind = KindOf(address.ip);
  uint32_t port = 0;
  if (kind == HostKind::kName ||
      (parts.port != "*" && (!absl::SimpleAtoi(parts.port, &port) || port > UINT16_MAX))) {
    return absl::InvalidArgumentError(
        absl::StrCat("the HTTP address \"", absl::CHexEscape(text),
                     "\" is not HOST:PORT, with an IP address or localhost, as in 127.0.0.1:7401"));
  }
  address.port = port;
  address.loopback = kind == HostKind::kLoopback;
  return address;
}

absl::StatusOr<HttpAccessPolicy> HttpAccessPolicy::Make(const HttpAccessOptions& admission,
                                                        bool loopback, bool insecure) {
  const bool takes_tokens = !admission.tokens.empty() || !admission.jwt.keys.empty();
  if (!takes_tokens && !loopback && !insecure) {
    return absl::FailedPreconditionError(
        "an HTTP port beyond loopback needs a token in the configuration or a JWT key, or else "
        "--insecure");
  }
  HttpAccessPolicy policy;
  MB_ASSIGN_OR_RETURN(policy.signed_tokens_, broker::TokenVerifier::Make(admission.jwt));
  policy.open_ = !takes_tokens && !admission.broker_has_users;
  policy.loopback_ = loopback;
  policy.insecure_ = insecure;
  for (const BearerToken& token : admission.tokens) {
    MB_RETURN_IF_ERROR(CheckToken(token, admission.broker_has_users));
    const std::string user = admission.broker_has_users ? token.user : "";
    const std::string& holder = policy.users_.try_emplace(Hash(token.secret), user).first->second;
    if (holder != user) {
      return absl::InvalidArgumentError(absl::StrCat(absl::Utf8SafeCEscape(holder), " and ",
                                                     absl::Utf8SafeCEscape(user),
                                                     " have the same token"));
    }
  }
  for (const std::string& origin : admission.origins) {
    MB_ASSIGN_OR_RETURN(policy.origins_.emplace_back(), CanonicalOrigin(origin));
  }
  for (const std::string& host : admission.hosts) policy.hosts_.push_back(SplitPort(host).host);
  return policy;
}

HttpAccessPolicy::TokenHash HttpAccessPolicy::Hash(std::string_view token) {
  TokenHash digest;
  crypto_hash_sha256(digest.data(), reinterpret_cast<const uint8_t*>(token.data()), token.size());
  return digest;
}

absl::StatusOr<broker::Principal> HttpAccessPolicy::Identify(std::string_view token) const {
  if (open_) return broker::Principal();
  if (users_.empty() && !signed_tokens_.enabled()) {
    return absl::UnauthenticatedError("this broker has keys, and no user has a token for HTTP");
  }
  if (token.empty()) return absl::UnauthenticatedError("this broker needs a token");
  if (const auto found = users_.find(Hash(token)); found != users_.end())
    return broker::Principal{found->second};
  if (!signed_tokens_.enabled()) return absl::UnauthenticatedError("the token is not known here");
  const int64_t wall_micros =
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  MB_ASSIGN_OR_RETURN(broker::Login login, signed_tokens_.Verify(token, wall_micros));
  return std::move(login.principal);
}

bool HttpAccessPolicy::AllowsHost(std::string_view host) const {
  const std::string name = SplitPort(host).host;
  // Browsers always send a Host. A name with no dot, such as a container's, is not in public DNS.
  return !open_ || name.empty() || KindOf(name) != HostKind::kName ||
         (!loopback_ && name.find('.') == std::string::npos) ||
         std::ranges::count(hosts_, name) != 0;
}

bool HttpAccessPolicy::AllowsOrigin(std::string_view origin, std::string_view host) const {
  if (origin.empty() || std::ranges::count(origins_, "*") != 0 ||
      std::ranges::count(origins_, origin) != 0) {
    return true;
  }
  if (!origin.starts_with("http://") && !origin.starts_with("https://")) return false;
  const std::string_view site = origin.substr(origin.find('/') + 2);
  return site == host || KindOf(SplitPort(site).host) == HostKind::kLoopback;
}

}  // namespace mirrorbus::http
