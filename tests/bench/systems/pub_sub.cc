#include "tests/bench/systems/pub_sub.h"

#include <unistd.h>

#include <array>
#include <cstring>
#include <utility>

namespace mirrorbus::bench {

PubSubSource::PubSubSource(const std::string& endpoint, Wiring wiring)
    : socket_(context_, zmq::socket_type::xpub) {
  if (wiring == Wiring::kDirect) {
    socket_.bind(endpoint);
  } else {
    socket_.connect(endpoint);
  }
}

void PubSubSource::Serve(int wake_fd, std::chrono::milliseconds timeout) {
  std::array<zmq::pollitem_t, 2> watched = {
      {{socket_.handle(), 0, ZMQ_POLLIN}, {nullptr, wake_fd, ZMQ_POLLIN}}};
  zmq::poll(watched, timeout);
  if (watched[0].revents == 0) return;
  for (zmq::message_t event; socket_.recv(event, zmq::recv_flags::dontwait);) {
    const bool subscribes = event.size() == 1 + sizeof(Channel) && *event.data<uint8_t>() == 1;
    if (!subscribes) continue;
    Channel channel = 0;
    std::memcpy(&channel, event.data<uint8_t>() + 1, sizeof channel);
    if (channel != kTickChannel) Welcome(channel);
  }
}

void PubSubSource::Send(Channel channel, std::span<const uint8_t> body) {
  zmq::message_t message(sizeof channel + body.size());
  std::memcpy(message.data(), &channel, sizeof channel);
  std::memcpy(message.data<uint8_t>() + sizeof channel, body.data(), body.size());
  socket_.send(message, zmq::send_flags::none);
}

PubSubSink::PubSubSink(const std::string& endpoint) : socket_(context_, zmq::socket_type::sub) {
  // Subscriptions travel in the order of their bytes, so whoever is welcomed also gets every tick.
  for (const Channel channel : {kTickChannel, static_cast<Channel>(getpid())}) {
    socket_.set(zmq::sockopt::subscribe, zmq::buffer(&channel, sizeof channel));
  }
  socket_.set(zmq::sockopt::linger, 0);
  socket_.connect(endpoint);
}

void PubSubSink::Poll(std::chrono::milliseconds timeout) {
  // A blocking receive makes fewer system calls than zmq_poll.
  if (std::exchange(timeout_, timeout) != timeout) {
    socket_.set(zmq::sockopt::rcvtimeo, static_cast<int>(timeout.count()));
  }
  zmq::message_t message;
  if (!socket_.recv(message)) return;
  auto body = std::span(message.data<const uint8_t>(), message.size()).subspan(sizeof(Channel));
  if (reinterpret_cast<uintptr_t>(body.data()) % sizeof(Channel) != 0) {
    aligned_.assign(body.begin(), body.end());
    body = aligned_;
  }
  Receive(body);
}

void RunProxy(const Endpoints& endpoints) {
  zmq::context_t context;
  zmq::socket_t publishers(context, zmq::socket_type::xsub);
  zmq::socket_t subscribers(context, zmq::socket_type::xpub);
  publishers.bind(endpoints.publisher);
  subscribers.bind(endpoints.subscribers);
  zmq::proxy(publishers, subscribers);
}

}  // namespace mirrorbus::bench
