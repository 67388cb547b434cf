// A loopback TCP proxy that is narrow, long or faulty on request.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

namespace mirrorbus::test {

// Forwards from a port of its own to a server on 127.0.0.1, on its own thread. A client is closed
// if the server is not there. Every call has taken effect when it returns.
class TcpProxy {
 public:
  // `server` is "tcp://127.0.0.1:PORT".
  explicit TcpProxy(const std::string& server);
  ~TcpProxy();

  // Where clients connect.
  std::string endpoint() const;

  // Stops forwarding, closes included, on present and future connections. They all stay open.
  void Stall();
  void Resume();
  // Resumes for future connections only: the present ones stay open and silent for good.
  void ResumeNewConnections();
  // Closes the present connections.
  void Cut();
  // Limits each direction of each connection; 0 lifts the limit. What a sender has in excess waits
  // in the kernel's buffers, as it would in a deep queue, and goes on at the new rate.
  void Throttle(uint64_t bytes_per_second);
  // Delays each direction by half of this, after the throttle. A new connection first waits as
  // TCP's handshake would. There is no slow start, and no loss.
  void Delay(std::chrono::nanoseconds round_trip);

  // TCP payload forwarded so far.
  uint64_t bytes_to_clients() const;
  uint64_t bytes_to_server() const;
  // Connections that reached the server so far.
  uint64_t connections() const;

 private:
  class Forwarder;
  std::unique_ptr<Forwarder> forwarder_;
};

}  // namespace mirrorbus::test
