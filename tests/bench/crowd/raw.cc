// The floor for a crowd: a ROUTER that reads one byte of each message, and sends messages of one
// part that it never copies. On each leg they have the mean size of those that were counted.
// Where there are inputs, they come on the same schedule, and the publisher's messages follow them.
#include <algorithm>
#include <cmath>
#include <vector>
#include <zmq.hpp>

#include "tests/bench/crowd/crowd.h"
#include "tests/bench/crowd/input_schedule.h"
#include "tests/bench/crowd/ready_set.h"
#include "tests/bench/roles/roles.h"

namespace mirrorbus::bench {
namespace {

// A message's first byte.
enum Kind : uint8_t { kFiller, kHello, kTick, kInput };

// Sends a leg's messages, at a rate that need not be whole.
class Sender {
 public:
  Sender(const Flow& flow, double per_turn, Kind kind = kFiller)
      : body_(std::max<size_t>(1, std::lround(flow.bytes / flow.messages)), kind),
        per_turn_(per_turn) {}

  // How many messages this turn has.
  int Turn() {
    credit_ += per_turn_;
    const int count = static_cast<int>(credit_);
    credit_ -= count;
    return count;
  }
  size_t Send(zmq::socket_t& socket) {
    socket.send(zmq::message_t(body_.data(), body_.size(), nullptr), zmq::send_flags::none);
    return body_.size();
  }

 private:
  std::vector<uint8_t> body_;
  double per_turn_;
  double credit_ = 0;
};

zmq::socket_t Dealer(zmq::context_t& context, const std::string& endpoint) {
  zmq::socket_t socket(context, zmq::socket_type::dealer);
  socket.set(zmq::sockopt::linger, 0);
  socket.connect(endpoint);
  return socket;
}

// The messages of a tick that subscribers send on their own schedule. The rest answer frames.
double InputsOf(const CrowdShape& shape, const Traffic& traffic) {
  if (!shape.inputs) return 0;
  return std::min(traffic[kFromSubscribers].messages, static_cast<double>(shape.subscribers));
}

void Route(const CrowdStage& stage, const Traffic& traffic) {
  const size_t crowd = stage.shape.subscribers;
  const double inputs = InputsOf(stage.shape, traffic);
  // The publisher's tick brings it at least one message, and an input at most one.
  const double forwarded = std::clamp(traffic[kToPublisher].messages - 1, 0.0, inputs);
  Sender forwarder(traffic[kToPublisher], inputs == 0 ? 0 : forwarded / inputs);
  Sender to_publisher(traffic[kToPublisher], traffic[kToPublisher].messages - forwarded);
  Sender to_subscribers(traffic[kToSubscribers],
                        traffic[kToSubscribers].messages / static_cast<double>(crowd));
  zmq::context_t context;
  zmq::socket_t socket(context, zmq::socket_type::router);
  socket.set(zmq::sockopt::backlog, static_cast<int>(crowd));
  socket.bind(stage.endpoint);
  const auto take_turn = [&](Sender& sender, std::string_view route) {
    for (int count = sender.Turn(); count > 0; --count) {
      socket.send(zmq::buffer(route), zmq::send_flags::sndmore);
      sender.Send(socket);
    }
  };

  std::vector<std::string> subscribers;
  std::string publisher;
  zmq::message_t route;
  zmq::message_t message;
  while (socket.recv(route) && socket.recv(message)) {
    if (*message.data<uint8_t>() == kHello) {
      subscribers.push_back(route.to_string());
      stage.board.gathered = subscribers.size() == crowd;
    } else if (*message.data<uint8_t>() == kTick) {
      publisher = route.to_string_view();
      take_turn(to_publisher, publisher);
      for (const std::string& subscriber : subscribers) take_turn(to_subscribers, subscriber);
    } else if (*message.data<uint8_t>() == kInput && !publisher.empty()) {
      take_turn(forwarder, publisher);
    }
  }
}

void Publish(const CrowdStage& stage, const Traffic& traffic) {
  const Flow& flow = traffic[kFromPublisher];
  Sender filler(flow, std::max(flow.messages - 1, 0.0));
  Sender last(flow, 1, kTick);
  zmq::context_t context;
  zmq::socket_t socket = Dealer(context, stage.endpoint);
  const auto tick = [&] {
    for (int count = filler.Turn(); count > 0; --count) {
      stage.board.Count(kFromPublisher, filler.Send(socket));
    }
    stage.board.Count(kFromPublisher, last.Send(socket));
  };
  const auto serve = [&](std::chrono::milliseconds timeout) {
    socket.set(zmq::sockopt::rcvtimeo, static_cast<int>(timeout.count()));
    if (zmq::message_t message; socket.recv(message)) {
      stage.board.Count(kToPublisher, message.size());
    }
  };
  stage.Perform(tick, serve);
  while (true) serve(std::chrono::seconds(1));
}

void Subscribe(const CrowdStage& stage, const Traffic& traffic) {
  const Flow& flow = traffic[kFromSubscribers];
  const size_t crowd = stage.shape.subscribers;
  const double inputs_a_tick = InputsOf(stage.shape, traffic);
  Sender inputs(flow, inputs_a_tick / static_cast<double>(crowd), kInput);
  Sender answers(flow, (flow.messages - inputs_a_tick) / traffic[kToSubscribers].messages);
  zmq::context_t context(1, static_cast<int>(2 * crowd));
  std::vector<zmq::socket_t> sockets(crowd);
  // A socket's descriptor signals only after a read has found nothing.
  const auto drain = [&](size_t index) {
    for (zmq::message_t message; sockets[index].recv(message, zmq::recv_flags::dontwait);) {
      stage.board.Count(kToSubscribers, message.size());
      for (int count = answers.Turn(); count > 0; --count) {
        stage.board.Count(kFromSubscribers, answers.Send(sockets[index]));
      }
    }
  };
  ReadySet ready;
  for (size_t i = 0; i < sockets.size(); ++i) {
    const Kind hello = kHello;
    sockets[i] = Dealer(context, stage.endpoint);
    sockets[i].send(zmq::buffer(&hello, sizeof hello), zmq::send_flags::none);
    ready.Add(sockets[i].get(zmq::sockopt::fd), i);
    drain(i);
  }
  InputSchedule schedule(stage.shape);
  while (stage.shape.inputs && !stage.board.finished) {
    schedule.SendDue([&](size_t index) {
      for (int count = inputs.Turn(); count > 0; --count) {
        stage.board.Count(kFromSubscribers, inputs.Send(sockets[index]));
      }
      drain(index);
    });
    ready.Wait(std::chrono::ceil<std::chrono::milliseconds>(schedule.due() - Clock::now()), drain);
  }
  while (!stage.board.finished) ready.Wait(kCheckEvery, drain);
}

}  // namespace

CrowdSystem RawCrowd(const CrowdShape& shape, const Traffic& traffic) {
  return {shape, [traffic](const CrowdStage& stage) { Route(stage, traffic); },
          [traffic](const CrowdStage& stage) { Publish(stage, traffic); },
          [traffic](const CrowdStage& stage) { Subscribe(stage, traffic); }};
}

}  // namespace mirrorbus::bench
