// The sockets under both plain ZeroMQ peers. A tick is one message of one part, which starts with
// the channel that it is on. A subscriber joins by subscribing to a channel of its own as well.
#pragma once

#include <zmq.hpp>

#include "tests/bench/system.h"

namespace mirrorbus::bench {

// Eight bytes, so that what follows stays aligned.
using Channel = uint64_t;
inline constexpr Channel kTickChannel = 0;

class PubSubSource : public Source {
 public:
  PubSubSource(const std::string& endpoint, Wiring wiring);
  void Serve(int wake_fd, std::chrono::milliseconds timeout) final;

 protected:
  void Send(Channel channel, std::span<const uint8_t> body);

 private:
  // Sends a new subscriber the present state.
  virtual void Welcome(Channel channel) = 0;

  zmq::context_t context_;
  zmq::socket_t socket_;
};

class PubSubSink : public Sink {
 public:
  explicit PubSubSink(const std::string& endpoint);
  void Poll(std::chrono::milliseconds timeout) final;

 private:
  // The body is aligned to eight bytes.
  virtual void Receive(std::span<const uint8_t> body) = 0;

  zmq::context_t context_;
  zmq::socket_t socket_;
  std::chrono::milliseconds timeout_{-1};
  std::vector<uint8_t> aligned_;
};

// A stock XSUB/XPUB proxy.
void RunProxy(const Endpoints& endpoints);

}  // namespace mirrorbus::bench
