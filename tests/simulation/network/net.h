// A network on simulated time, in place of ZeroMQ, that loses, repeats, delays and reorders,
// and whose links can be narrow.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "brokers/server/hub.h"
#include "lib/transport/network.h"
#include "schemas/invariant.h"
#include "tests/simulation/network/dice.h"
#include "tests/simulation/network/disk.h"
#include "tests/support/manual_executor.h"

namespace mirrorbus::sim {

using wire::Time;

// A link that carries messages in order, at a rate, the same in each direction.
struct Path {
  double rate = 0;  // Bytes a second, or 0 for no limit.
  Duration round_trip{};
  size_t buffer_bytes = SIZE_MAX;  // A message that would wait behind more than this is lost.
  // What has arrived, towards the side that connects and away from it.
  uint64_t bytes_down = 0;
  uint64_t bytes_up = 0;
};

struct Faults {
  int loss = 0;  // Percent, in each direction.
  int duplication = 0;
  int jitter_ms = 0;  // Each message is delayed by up to this, on its own.
  int sync_ms = 0;    // A batch takes up to this to reach the disk, and again to be reported.
  Path path;          // Each port has such a link, unless it has its own.
  // For the calls of a cluster's placement, in each direction: the most delay, and percent lost.
  int database_ms = 0;
  int database_loss = 0;
};

struct Packet {
  std::string route;
  std::vector<uint8_t> envelope;
  wire::Body piece;
  wire::Message message() const { return {route, envelope, piece}; }
};

// Broker 0 is the only one, or the root of the relays.
inline constexpr size_t kBrokers = 3;
// As a relay's upstream. Brokers are at their numbers.
inline constexpr char kDirectEndpoint[] = "direct";

class Net;

// One process's socket.
class Port final : public transport::Network {
 public:
  explicit Port(Net& net);
  Port(Net& net, std::string_view endpoints);
  ~Port() override;

  // From now on the process is dead: it sends nothing, and its handles fail at the next Poll.
  // With `closed`, its peers see the connection close.
  void Kill(bool closed);
  // As if the network had brought it.
  void Deliver(Packet packet) { inbox_.push_back(std::move(packet)); }
  bool has_input() const { return !inbox_.empty() || disconnected_; }
  bool dead() const { return dead_; }
  bool subscribed_to(std::string_view route) const { return prefixes_.contains(route); }

  Time deaf_until;  // Partitions, in each direction.
  Time mute_until;
  Path* path = nullptr;
  Duration clock_ahead{};  // Of the simulation's: its monotonic clock, and its wall clock.
  Duration wall_clock_ahead{};
  std::function<void(const wire::Message&)> on_send;
  std::function<void(const wire::Message&)> on_receive;

  Time Now() override;
  int64_t WallMicros() override;
  uint64_t Random() override;
  absl::Status Open(transport::Role role) override;
  void Reconnect() override;
  bool ReportSilence(Duration timeout) override;
  size_t endpoint_count() const override { return endpoints_.size(); }
  void Subscribe(std::string_view prefix, bool on) override;
  bool Send(const wire::Message& message) override;
  bool Receive(wire::Message& message) override;
  bool Readable() override { return !inbox_.empty(); }
  transport::Events Wait(Time until) override;
  void Wake() override {}
  int fd() const override { return -1; }
  std::string endpoint() const override { return endpoints_.front(); }

 private:
  friend class Net;
  Net& net_;
  Path& link() const;

  Dice dice_;  // Its own, so that a recording of its messages can be played back to another.
  std::vector<std::string> endpoints_;  // The one in use comes first.
  std::optional<size_t> owner_;         // The broker whose uplink it is.
  std::optional<transport::Role> role_;
  std::string connection_;
  Time connected_at_;
  // When each direction of its link is next free.
  Time down_free_at_;
  Time up_free_at_;
  std::multiset<std::string, std::less<>> prefixes_;
  std::deque<Packet> inbox_;
  Packet current_;
  bool disconnected_ = false;
  bool dead_ = false;
};

class Net final : wire::MessageSink {
 public:
  Net(Dice& dice, size_t high_water_mark) : dice_(dice), high_water_mark_(high_water_mark) {
    check_invariants = true;
  }

  Time now() const { return now_; }
  // Moves time on, and delivers what is due.
  void Advance(Duration step);
  Time next_arrival() const { return flights_.empty() ? wire::kNever : flights_.begin()->first; }
  // Loses all that is on its way over this path, and all that follows on the same connections. With
  // `closed`, both ends see those close.
  void Cut(const Path& path, bool closed);

  struct InCluster {
    broker::Locator locator;
    std::function<storage::Database*()> database;  // Null while the broker cannot reach it.
  };
  void StartBroker(const BrokerOptions& options, size_t number = 0,
                   std::optional<InCluster> cluster = {});
  void KillBroker(bool closed, size_t number = 0);
  // Cuts its uplinks off in both directions.
  void Isolate(size_t number, Time until);
  // No broker reaches this one, though clients do. It replaces an earlier time.
  void Shun(size_t number, Time until) { shunned_until_[number] = until; }
  // It does nothing, and what arrives for it waits.
  void Pause(size_t number, Time until) { nodes_[number].paused_until = until; }
  bool paused(size_t number) const { return now_ < nodes_[number].paused_until; }
  // Null unless MIRRORBUS_TRACE is set. It prints each line with the time and this number.
  broker::Logger LogOf(size_t number) const;
  broker::Hub* hub(size_t number = 0) const { return nodes_[number].hub.get(); }
  // A batch is on its way to the disk, or is there and the broker has yet to hear of it.
  bool syncing(size_t number) const { return nodes_[number].batch && !nodes_[number].batch_ran; }
  bool synced_unheard(size_t number) const {
    return nodes_[number].batch && nodes_[number].batch_ran;
  }

  // The endpoints of each new client. By default, broker 0.
  std::function<std::string()> entrance;
  Faults faults;
  Path* uplink_path = nullptr;  // For relays.
  std::optional<Disk> disk;     // For the brokers that start from now on.
  size_t compact_bytes = broker::Hub::Setup().compact_bytes;
  size_t heavy_work = 0;  // If set, brokers set so much work aside, and it ends at random times.
  // Loses the messages for which it returns true.
  std::function<bool(const wire::Message&)> filter;
  // Sees each message that a client sends broker 0, with its route.
  std::function<void(const wire::Message&)> on_to_broker;

 private:
  friend class Port;
  struct Flight {
    std::string to;  // A port's connection; empty for the broker.
    Packet packet;
    size_t broker = 0;
    std::string over;             // The connection whose link it takes.
    uint64_t* counter = nullptr;  // Of that link's bytes.
  };
  struct Node {
    std::unique_ptr<broker::Hub> hub;
    std::optional<storage::Batch> batch;
    bool batch_ran = false;
    Time batch_due;
    std::function<storage::Database*()> database;
    Time paused_until;
    std::vector<Packet> unread;
  };
  bool Send(const wire::Message& message) override;
  // `over` is the port that connects, and `to` another only if the message goes up from that.
  void Launch(Port& over, const std::string& to, std::string_view route,
              const wire::Message& message, size_t broker = 0);
  void RunStorage(Node& node);
  void Connect(Port& port);
  void Disconnect(Port& port, bool closed);

  Dice& dice_;
  const size_t high_water_mark_;
  Time now_ = Time() + std::chrono::hours(1);
  std::multimap<Time, Flight> flights_;
  std::map<std::string, Port*, std::less<>> ports_;
  std::set<std::string, std::less<>> half_open_;
  std::set<std::string, std::less<>> cut_;
  uint64_t connections_ = 0;
  std::array<Time, kBrokers> shunned_until_{};
  test::ManualExecutor executor_;
  std::array<Node, kBrokers> nodes_;
};

}  // namespace mirrorbus::sim
