// The kernel's count of TCP payload. Unlike a proxy, it changes no timing.
#pragma once

namespace mirrorbus::bench {

struct TcpPayload {
  double received = 0;
  double sent = 0;
};

// The totals of all the connections that this process has open.
TcpPayload TcpPayloadOfProcess();

}  // namespace mirrorbus::bench
