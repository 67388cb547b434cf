#include "tests/bench/crowd/tcp_payload.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <filesystem>
#include <stdexcept>
#include <string>

namespace mirrorbus::bench {

TcpPayload TcpPayloadOfProcess() {
  TcpPayload total;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    tcp_info info{};
    socklen_t size = sizeof info;
    if (getsockopt(std::stoi(entry.path().filename()), IPPROTO_TCP, TCP_INFO, &info, &size) != 0)
      continue;
    total.received += static_cast<double>(info.tcpi_bytes_received);
    total.sent += static_cast<double>(info.tcpi_bytes_sent - info.tcpi_bytes_retrans);
  }
  if (total.sent == 0) throw std::runtime_error("this kernel does not count the bytes of TCP");
  return total;
}

}  // namespace mirrorbus::bench
