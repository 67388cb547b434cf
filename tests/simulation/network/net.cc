#include "tests/simulation/network/net.h"

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "absl/strings/str_split.h"

namespace mirrorbus::sim {

using transport::Role;

namespace {

// With ZeroMQ's own framing.
size_t BytesOnTheWire(const Packet& packet) {
  return packet.envelope.size() + 2 + (packet.piece.size() == 0 ? 0 : packet.piece.size() + 9);
}

}  // namespace

Port::Port(Net& net) : Port(net, net.entrance ? net.entrance() : "0") {}
Port::Port(Net& net, std::string_view endpoints)
    : net_(net), dice_(net.dice_.Bits()), endpoints_(absl::StrSplit(std::string(endpoints), ',')) {}
Port::~Port() { net_.ports_.erase(connection_); }

void Port::Kill(bool closed) {
  dead_ = true;
  inbox_.clear();
  net_.Disconnect(*this, closed);
}

// A bus looks for events only now and then, so a dead one has its clock put forward.
Time Port::Now() { return net_.now_ + clock_ahead + std::chrono::seconds(dead_ ? 1 : 0); }
int64_t Port::WallMicros() {
  return (net_.now_ + wall_clock_ahead).time_since_epoch() / std::chrono::microseconds(1);
}
uint64_t Port::Random() { return dice_.Bits(); }

absl::Status Port::Open(Role role) {
  role_ = role;
  net_.Connect(*this);
  return absl::OkStatus();
}

void Port::Reconnect() {
  if (dead_ || role_ == Role::kDirectPublisher) return;  // It is the one that binds.
  inbox_.clear();
  net_.Disconnect(*this, net_.now_ >= mute_until && !net_.cut_.contains(connection_));
  if (link().rate != 0) net_.cut_.insert(connection_);  // Its backlog goes with it.
  std::rotate(endpoints_.begin(), endpoints_.begin() + 1, endpoints_.end());
  net_.Connect(*this);
}

Path& Port::link() const { return path != nullptr ? *path : net_.faults.path; }

// As the real transport does, it gives a new connection time for its first answer.
bool Port::ReportSilence(Duration) {
  if (net_.now_ < connected_at_ + 2 * link().round_trip) return false;
  Reconnect();
  return true;
}

void Port::Subscribe(std::string_view prefix, bool on) {
  if (on) {
    prefixes_.emplace(prefix);
    Send({});
  } else {
    prefixes_.erase(prefixes_.find(prefix));
  }
}

bool Port::Send(const wire::Message& message) {
  if (dead_) return true;
  if (on_send) on_send(message);
  if (net_.now_ < mute_until) return true;
  if (role_ == Role::kBrokerClient) {
    if (endpoint() == kDirectEndpoint) return true;
    if (net_.on_to_broker && endpoint() == "0")
      net_.on_to_broker({connection_, message.envelope, message.piece});
    net_.Launch(*this, "", connection_, message, std::stoul(endpoint()));
    return true;
  }
  for (const auto& [connection, port] : net_.ports_) {
    if (role_ == Role::kDirectSubscriber ? port->role_ == Role::kDirectPublisher
                                         : port->prefixes_.contains(message.route)) {
      net_.Launch(role_ == Role::kDirectSubscriber ? *this : *port, connection, message.route,
                  message);
    }
  }
  return true;
}

bool Port::Receive(wire::Message& message) {
  if (inbox_.empty()) return false;
  current_ = std::move(inbox_.front());
  inbox_.pop_front();
  message = current_.message();
  if (on_receive) on_receive(message);
  return true;
}

transport::Events Port::Wait(Time) {
  if (role_ == Role::kBrokerClient && endpoint() == kDirectEndpoint)
    return {.failure = absl::FailedPreconditionError("wrong wiring")};
  return {.disconnected = std::exchange(disconnected_, false),
          .failure = dead_ ? absl::CancelledError("killed") : absl::OkStatus()};
}

void Net::Connect(Port& port) {
  port.connection_ = std::to_string(++connections_);
  ports_[port.connection_] = &port;
  port.connected_at_ = port.down_free_at_ = port.up_free_at_ = now_;
}

void Net::Cut(const Path& path, bool closed) {
  for (const auto& [connection, port] : std::map(ports_)) {
    if (port->path != &path) continue;
    cut_.insert(connection);
    if (!closed) continue;
    Disconnect(*port, closed);
    Connect(*port);
    port->disconnected_ = true;
  }
}

void Net::Disconnect(Port& port, bool closed) {
  ports_.erase(port.connection_);
  if (!closed) half_open_.insert(port.connection_);
  if (!closed || port.role_ != Role::kDirectPublisher) return;
  for (const auto& [connection, other] : ports_)
    other->disconnected_ |= other->role_ == Role::kDirectSubscriber;
}

void Net::Launch(Port& over, const std::string& to, std::string_view route,
                 const wire::Message& message, size_t broker) {
  if (dice_.Percent(faults.loss) || (filter && filter(message))) return;
  if (over.owner_ && over.role_ == Role::kBrokerClient && over.endpoint() != kDirectEndpoint &&
      now_ < shunned_until_[std::stoul(over.endpoint())])
    return;
  Path& path = over.link();
  const bool down = to == over.connection_;
  const Flight flight{
      to,
      {std::string(route), {message.envelope.begin(), message.envelope.end()}, message.piece},
      broker,
      over.connection_,
      down ? &path.bytes_down : &path.bytes_up};
  Time leaves = now_;
  if (path.rate != 0) {
    Time& free_at = down ? over.down_free_at_ : over.up_free_at_;
    if (sync::Seconds(free_at - now_) * path.rate > static_cast<double>(path.buffer_bytes)) return;
    const std::chrono::duration<double> length(static_cast<double>(BytesOnTheWire(flight.packet)) /
                                               path.rate);
    leaves = free_at = std::max(free_at, now_) + std::chrono::ceil<Duration>(length);
  }
  const Duration delay = std::max<Duration>(path.round_trip / 2, std::chrono::milliseconds(1));
  for (int copies = dice_.Percent(faults.duplication) ? 2 : 1; copies > 0; --copies)
    flights_.emplace(leaves + delay + dice_.Millis(faults.jitter_ms), flight);
}

bool Net::Send(const wire::Message& message) {
  const auto port = ports_.find(message.route);
  if (port == ports_.end()) return half_open_.contains(message.route);
  Launch(*port->second, port->first, "", message);
  return true;
}

void Net::Advance(Duration step) {
  now_ += step;
  for (Node& node : nodes_) {
    if (now_ < node.paused_until) continue;
    for (const Packet& packet : std::exchange(node.unread, {}))
      node.hub->Receive(packet.message(), now_);
  }
  while (!flights_.empty() && flights_.begin()->first <= now_) {
    Flight flight = std::move(flights_.extract(flights_.begin()).mapped());
    if (cut_.contains(flight.over)) continue;
    *flight.counter += BytesOnTheWire(flight.packet);
    if (flight.to.empty()) {
      Node& node = nodes_[flight.broker];
      if (node.hub && paused(flight.broker)) {
        node.unread.push_back(std::move(flight.packet));
      } else if (node.hub) {
        node.hub->Receive(flight.packet.message(), now_);
      }
      continue;
    }
    const auto found = ports_.find(flight.to);
    if (found == ports_.end() || now_ < found->second->deaf_until) continue;
    Port& port = *found->second;
    if (port.role_ != Role::kDirectSubscriber || port.inbox_.size() < high_water_mark_) {
      port.inbox_.push_back(std::move(flight.packet));
    }
  }
  while (executor_.waiting() != 0 && dice_.Percent(80))
    executor_.Run(dice_.Below(executor_.waiting()));
  for (Node& node : nodes_) {
    if (!node.hub || now_ < node.paused_until) continue;
    node.hub->WakeUplinks();
    if (now_ >= node.hub->Deadline()) node.hub->OnTimer(now_);
    RunStorage(node);
  }
}

void Net::RunStorage(Node& node) {
  if (node.batch && now_ < node.batch_due) return;
  if (node.batch && !node.batch_ran) {
    storage::Database* database = node.database ? node.database() : &*disk;
    if (database == nullptr) return;
    node.batch->Run(*database);
    node.batch_ran = true;
  } else {
    if (node.batch) node.hub->Finish(*std::move(node.batch), now_);
    node.batch = node.hub->TakeBatch(now_);
    node.batch_ran = false;
  }
  if (node.batch) node.batch_due = now_ + dice_.Millis(faults.sync_ms);
}

broker::Logger Net::LogOf(size_t number) const {
  if (std::getenv("MIRRORBUS_TRACE") == nullptr) return nullptr;
  return [this, number](const std::string& line) {
    std::cerr << now_.time_since_epoch() / std::chrono::milliseconds(1) << " ms, " << number << ": "
              << line << "\n";
  };
}

void Net::StartBroker(const BrokerOptions& options, size_t number,
                      std::optional<InCluster> cluster) {
  wire::MessageSink& outlet = *this;
  broker::Hub::Setup setup{.compact_bytes = compact_bytes};
  if (cluster) {
    setup.cluster = std::move(cluster->locator);
    nodes_[number].database = std::move(cluster->database);
  }
  if (disk && options.upstream.empty())
    setup.stored = setup.cluster ? storage::Catalog() : disk->List().value();
  if (heavy_work != 0) {
    setup.executor = &executor_;
    setup.heavy_work = heavy_work;
  }
  setup.dial = [this, number](const std::string& endpoints) {
    auto port = std::make_unique<Port>(*this, endpoints);
    port->owner_ = number;
    port->path = uplink_path;
    return std::unique_ptr<transport::Network>(std::move(port));
  };
  nodes_[number].hub = std::make_unique<broker::Hub>(options, outlet, LogOf(number), dice_.Bits(),
                                                     now_, std::move(setup));
}

void Net::KillBroker(bool closed, size_t number) {
  for (const auto& [connection, port] : ports_) {
    if (port->owner_ == number && !closed) half_open_.insert(connection);
    port->disconnected_ |=
        closed && port->role_ == Role::kBrokerClient && port->endpoint() == std::to_string(number);
  }
  nodes_[number] = {};
}

void Net::Isolate(size_t number, Time until) {
  for (const auto& [connection, port] : ports_) {
    if (port->owner_ == number) port->deaf_until = port->mute_until = until;
  }
}

}  // namespace mirrorbus::sim
