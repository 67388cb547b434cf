#include "tests/simulation/net.h"

namespace mirrorbus::sim {

using transport::Role;

Port::Port(Net& net) : net_(net), dice_(net.dice_.Bits()) {}
Port::~Port() { net_.ports_.erase(connection_); }

void Port::Kill(bool closed) {
  dead_ = true;
  inbox_.clear();
  net_.Disconnect(*this, closed);
}

// A bus looks for events only now and then, so a dead one has its clock put forward.
Time Port::Now() { return net_.now_ + std::chrono::seconds(dead_ ? 1 : 0); }
int64_t Port::WallMicros() { return net_.now_.time_since_epoch() / std::chrono::microseconds(1); }
uint64_t Port::Random() { return dice_.Bits(); }

absl::Status Port::Open(Role role) {
  role_ = role;
  net_.Connect(*this);
  return absl::OkStatus();
}

void Port::Reconnect() {
  if (dead_ || role_ == Role::kDirectPublisher) return;  // It is the one that binds.
  inbox_.clear();
  net_.Disconnect(*this, net_.now_ >= mute_until);
  net_.Connect(*this);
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
    if (net_.on_to_broker) net_.on_to_broker({connection_, message.envelope, message.piece});
    net_.Launch("", connection_, message);
    return true;
  }
  for (const auto& [connection, port] : net_.ports_) {
    if (role_ == Role::kDirectSubscriber ? port->role_ == Role::kDirectPublisher
                                         : port->prefixes_.contains(message.route)) {
      net_.Launch(connection, message.route, message);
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
  return {.disconnected = std::exchange(disconnected_, false),
          .failure = dead_ ? absl::CancelledError("killed") : absl::OkStatus()};
}

void Net::Connect(Port& port) {
  port.connection_ = std::to_string(++connections_);
  ports_[port.connection_] = &port;
}

void Net::Disconnect(Port& port, bool closed) {
  ports_.erase(port.connection_);
  if (!closed) half_open_.insert(port.connection_);
  if (!closed || port.role_ != Role::kDirectPublisher) return;
  for (const auto& [connection, other] : ports_) other->disconnected_ = true;
}

void Net::Launch(const std::string& to, std::string_view route, const wire::Message& message) {
  if (dice_.Percent(faults.loss) || (filter && filter(message))) return;
  for (int copies = dice_.Percent(faults.duplication) ? 2 : 1; copies > 0; --copies) {
    flights_.emplace(now_ + std::chrono::milliseconds(1) + dice_.Millis(faults.jitter_ms),
                     Flight{to,
                            {std::string(route),
                             {message.envelope.begin(), message.envelope.end()},
                             message.piece}});
  }
}

bool Net::Send(const wire::Message& message) {
  if (!ports_.contains(message.route)) return half_open_.contains(message.route);
  Launch(std::string(message.route), "", message);
  return true;
}

void Net::Advance(Duration step) {
  now_ += step;
  while (!flights_.empty() && flights_.begin()->first <= now_) {
    Flight flight = std::move(flights_.extract(flights_.begin()).mapped());
    if (flight.to.empty()) {
      if (hub_) hub_->Receive(flight.packet.message(), now_);
      continue;
    }
    const auto found = ports_.find(flight.to);
    if (found == ports_.end() || now_ < found->second->deaf_until) continue;
    Port& port = *found->second;
    if (port.role_ != Role::kDirectSubscriber || port.inbox_.size() < high_water_mark_) {
      port.inbox_.push_back(std::move(flight.packet));
    }
  }
  if (!hub_) return;
  if (now_ >= hub_->Deadline()) hub_->OnTimer(now_);
  RunStorage();
}

void Net::RunStorage() {
  if (batch_ && now_ < batch_due_) return;
  if (syncing()) {
    batch_->Run(*disk);
    batch_ran_ = true;
  } else {
    if (batch_) hub_->Finish(*std::move(batch_), now_);
    batch_ = hub_->TakeBatch(now_);
    batch_ran_ = false;
  }
  if (batch_) batch_due_ = now_ + dice_.Millis(faults.sync_ms);
}

void Net::StartBroker(const BrokerOptions& options) {
  wire::Outlet& outlet = *this;
  broker::Hub::Setup setup{.compact_bytes = compact_bytes};
  if (disk) setup.stored = disk->List().value();
  hub_ =
      std::make_unique<broker::Hub>(options, outlet, nullptr, dice_.Bits(), now_, std::move(setup));
}

void Net::KillBroker(bool closed) {
  hub_.reset();
  batch_.reset();
  for (const auto& [connection, port] : ports_) port->disconnected_ |= closed;
}

}  // namespace mirrorbus::sim
