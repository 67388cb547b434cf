#include "lib/transport/endpoint.h"

#include <arpa/inet.h>
#include <sys/un.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "schemas/status_macros.h"

namespace mirrorbus::transport {
namespace {

constexpr std::string_view kTcp = "tcp://";
constexpr std::string_view kIpc = "ipc://";
constexpr std::string_view kInproc = "inproc://";

absl::Status Invalid(std::string_view endpoint, const char* cause) {
  return absl::InvalidArgumentError(
      absl::StrCat("endpoint \"", absl::Utf8SafeCEscape(Absl(endpoint)), "\" ", cause));
}

}  // namespace

absl::Status CheckEndpoint(std::string_view endpoint) {
  if (endpoint.starts_with(kTcp)) {
    const size_t colon = endpoint.rfind(':');
    const std::string_view port = endpoint.substr(colon + 1);
    uint32_t number = 0;
    const bool valid =
        port == "*" || (absl::SimpleAtoi(Absl(port), &number) && number <= UINT16_MAX);
    return colon > kTcp.size() && valid
               ? absl::OkStatus()
               : Invalid(endpoint, "needs a host and a port up to 65535: tcp://127.0.0.1:7400");
  }
  if (endpoint.starts_with(kIpc) &&
      endpoint.size() - kIpc.size() >= sizeof(sockaddr_un::sun_path)) {
    return Invalid(endpoint, "is too long: an ipc path has at most 107 bytes");
  }
  for (const std::string_view scheme : {kIpc, kInproc}) {
    if (endpoint.starts_with(scheme) && endpoint.size() > scheme.size()) return absl::OkStatus();
  }
  return Invalid(endpoint, "is not tcp://HOST:PORT, ipc://PATH or inproc://NAME");
}

std::optional<TcpParts> SplitTcp(std::string_view endpoint) {
  if (!endpoint.starts_with(kTcp)) return std::nullopt;
  const size_t colon = endpoint.rfind(':');
  const size_t source_end = endpoint.rfind(';', colon);
  const size_t start = source_end == std::string_view::npos ? kTcp.size() : source_end + 1;
  std::string_view host = endpoint.substr(start, colon - start);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return TcpParts{std::string(endpoint.substr(0, start)), std::string(host),
                  std::string(endpoint.substr(colon + 1))};
}

absl::Status CheckConnectable(std::string_view endpoint) {
  MB_RETURN_IF_ERROR(CheckEndpoint(endpoint));
  const std::optional<TcpParts> tcp = SplitTcp(endpoint);
  if (!tcp) return absl::OkStatus();
  const auto fits_host = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view(".-_:%").find(c) != std::string_view::npos;
  };
  if (!tcp->host.empty() && std::ranges::all_of(tcp->host, fits_host) &&
      std::ranges::all_of(tcp->port, absl::ascii_isdigit))
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("cannot connect to ", absl::Utf8SafeCEscape(Absl(endpoint)),
                   ": it needs a host name or an address, and a port number"));
}

bool IsLocal(std::string_view endpoint) {
  if (!endpoint.starts_with(kTcp)) return true;
  const std::string host(endpoint.substr(kTcp.size(), endpoint.rfind(':') - kTcp.size()));
  if (host == "localhost" || host == "lo") return true;
  if (host.starts_with('[') && host.ends_with(']')) {
    in6_addr address{};
    return inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &address) == 1 &&
           IN6_IS_ADDR_LOOPBACK(&address);
  }
  in_addr address{};
  return inet_pton(AF_INET, host.c_str(), &address) == 1 &&
         ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

}  // namespace mirrorbus::transport
