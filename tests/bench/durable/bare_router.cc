// The floor for any system on ZeroMQ: a ROUTER that adds up and answers, and stores nothing.
#include <deque>
#include <zmq.hpp>

#include "tests/bench/durable/durable.h"
#include "tests/bench/roles/roles.h"
#include "tests/support/loopback.h"

namespace mirrorbus::bench {
namespace {

// A request is a number of increments, and its answer is the counter.
void SendNumber(zmq::socket_t& socket, int64_t number) {
  socket.send(zmq::buffer(&number, sizeof number), zmq::send_flags::none);
}

bool ReceiveNumber(zmq::socket_t& socket, int64_t& number, zmq::recv_flags flags) {
  return socket.recv(zmq::buffer(&number, sizeof number), flags).has_value();
}

class BareIncrementers final : public Incrementers {
 public:
  BareIncrementers(uint16_t port, size_t in_flight) : in_flight_(static_cast<int64_t>(in_flight)) {
    for (size_t i = 0; i < kWriters; ++i) {
      zmq::socket_t& socket = sockets_.emplace_back(context_, zmq::socket_type::dealer);
      socket.connect(test::TcpEndpoint(port));
      ready_.Add(socket.get(zmq::sockopt::fd), i);
      Issue(socket);
      Drain(socket, true);
    }
  }

  void Step(bool more) override {
    ready_.Wait(kCheckEvery, [&](size_t i) { Drain(sockets_[i], more); });
  }

  int64_t ReadCounter() override {
    int64_t counter = -1;
    SendNumber(sockets_.front(), 0);
    ReceiveNumber(sockets_.front(), counter, zmq::recv_flags::none);
    return counter;
  }

 private:
  void Issue(zmq::socket_t& socket) {
    issued += in_flight_;
    SendNumber(socket, in_flight_);
  }

  // A socket's descriptor signals only after a read has found nothing.
  void Drain(zmq::socket_t& socket, bool more) {
    for (int64_t counter = 0; ReceiveNumber(socket, counter, zmq::recv_flags::dontwait);) {
      confirmed += in_flight_;
      if (more) Issue(socket);
    }
  }

  const int64_t in_flight_;
  zmq::context_t context_;
  std::deque<zmq::socket_t> sockets_;
  ReadySet ready_;
};

void ServeBare(uint16_t port, const std::string& /*folder*/) {
  zmq::context_t context;
  zmq::socket_t socket(context, zmq::socket_type::router);
  socket.bind(test::TcpEndpoint(port));
  int64_t counter = 0;
  int64_t count = 0;
  for (zmq::message_t route;
       socket.recv(route) && ReceiveNumber(socket, count, zmq::recv_flags::none);) {
    socket.send(route, zmq::send_flags::sndmore);
    SendNumber(socket, counter += count);
  }
}

}  // namespace

DurableSystem BareRouter() {
  return {ServeBare, [](uint16_t port, size_t in_flight) {
            return std::make_unique<BareIncrementers>(port, in_flight);
          }};
}

}  // namespace mirrorbus::bench
