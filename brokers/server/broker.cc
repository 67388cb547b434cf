// The broker's socket and threads.
#include "mirrorbus/broker.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <functional>
#include <random>
#include <thread>

#include "brokers/common/log.h"
#include "brokers/common/thread_pool.h"
#include "brokers/placement/cluster/node.h"
#include "brokers/server/endpoints.h"
#include "brokers/server/held_pieces.h"
#include "brokers/server/hub.h"
#include "brokers/server/option_checks.h"
#include "brokers/storage/sqlite/endpoint_folder.h"
#include "brokers/storage/worker.h"
#include "lib/transport/os/batch_scheduling.h"
#include "lib/transport/os/blocked_signals.h"
#include "lib/transport/os/fork.h"
#include "lib/transport/os/poller.h"
#include "lib/transport/zmq/socket.h"
#include "schemas/mutex.h"
#include "schemas/status_macros.h"

namespace mirrorbus {
namespace {

// Under a flood, timers, storage and a request to stop are still seen after this many messages, or
// after this long.
constexpr int kMessagesPerRound = 256;
constexpr Duration kLongestRound = std::chrono::milliseconds(4);
// This many topics can have a heavy step at once. The steps of further topics wait.
constexpr size_t kMostHeavyThreads = 16;

wire::Time Now() { return std::chrono::steady_clock::now(); }

int64_t WallMicros() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
}

}  // namespace

class Broker::Server {
 public:
  struct Parts {
    std::vector<std::string> endpoints;
    std::string data;
    std::unique_ptr<transport::Socket> socket;
    std::unique_ptr<transport::Poller> poller;
    std::unique_ptr<cluster::Node> node;
    std::shared_ptr<storage::Database> database;
    broker::Hub::Setup setup;
  };

  Server(const BrokerOptions& options, Parts parts)
      : secret_key_(options.access.secret_key),
        insecure_(options.access.insecure),
        takes_tokens_(!options.access.jwt.keys.empty()),
        has_uplinks_(!options.upstream.empty() || parts.node),
        endpoints_(std::move(parts.endpoints)),
        data_(std::move(parts.data)),
        socket_(std::move(parts.socket)),
        poller_(std::move(parts.poller)),
        node_(std::move(parts.node)),
        hub_(options, outlet_, options.log ? broker::StandardErrorLog() : nullptr,
             std::uniform_int_distribution<uint64_t>()(entropy_), Now(),
             WithThreads(std::move(parts.setup))) {
    if (parts.database) worker_.emplace(std::move(parts.database), [this] { poller_->Wake(); });
    health_ = hub_.health();
    const transport::BatchScheduling batched;
    thread_ = transport::StartThread([this] { Run(); });
  }

  ~Server() {
    stopping_ = true;
    if (node_) node_->StopWaiting();
    poller_->Wake();
    thread_.join();
  }

  const std::vector<std::string>& endpoints() const { return endpoints_; }
  const std::string& data() const { return data_; }
  bool inherited() const { return stamp_.inherited(); }

  absl::Status Reload(const Access& access) {
    if (inherited()) return transport::InheritedError("broker");
    if (access.secret_key != secret_key_ || access.insecure != insecure_) {
      return absl::FailedPreconditionError(
          "the broker's own key, and whether it is insecure, change only at a restart");
    }
    if (access.jwt.keys.empty() == takes_tokens_)
      return absl::FailedPreconditionError("turning signed tokens on or off needs a restart");
    MB_ASSIGN_OR_RETURN(broker::Policy policy, broker::Policy::Make(access));
    const MutexLock lock(mutex_);
    while (new_policy_) reloaded_.wait(mutex_);
    new_policy_ = std::move(policy);
    poller_->Wake();
    while (new_policy_) reloaded_.wait(mutex_);
    return absl::OkStatus();
  }

  absl::Status health() const {
    if (inherited()) return transport::InheritedError("broker");
    if (node_) MB_RETURN_IF_ERROR(node_->health());
    const MutexLock lock(mutex_);
    // A plain copy would share memory by a count that ThreadSanitizer cannot see.
    return {health_.code(), health_.message()};
  }

 private:
  broker::Hub::Setup WithThreads(broker::Hub::Setup setup) {
    setup.executor = &heavy_threads_;
    setup.lengthy_batches = true;
    return setup;
  }

  void Run() {
    poller_->Add(socket_->fd(), false);
    wire::Message message;
    while (!stopping_) {
      const bool unread = ReadRound(message);
      // A send can use up the descriptor's signal, so only wait straight after an empty read.
      const bool more = Work() || unread;
      Wait(more ? wire::Time() : hub_.Deadline());
    }
    for (Work(); hub_.storing(); Work()) {
      poller_->Remove(socket_->fd());
      Wait(hub_.Deadline());
    }
    if (worker_) socket_->LingerOnClose();  // For the last acks.
  }

  // True if more messages may be waiting.
  bool ReadRound(wire::Message& message) {
    wire::Time end = wire::kNever;
    for (int count = 0; count < kMessagesPerRound; ++count) {
      if (!socket_->Receive(message)) return false;
      const wire::Time now = Now();
      hub_.Receive(message, now);
      outlet_.EndTurn();
      if (now >= end) break;
      end = std::min(end, now + kLongestRound);
    }
    return true;
  }

  void Wait(wire::Time until) {
    const transport::Poller::Ready ready = poller_->Wait(until);
    if (ready.auxiliary) hub_.WakeUplinks();
    if (ready.woken) OnWoken();
    outlet_.EndTurn();
  }

  // True if it may have sent something.
  bool Work() {
    const wire::Time now = Now();
    const bool timer = now >= hub_.Deadline();
    if (timer) hub_.OnTimer(now);
    outlet_.EndTurn();
    if (timer && has_uplinks_) {
      const MutexLock lock(mutex_);
      health_ = hub_.health();
    }
    Store();
    return timer;
  }

  void Store() {
    if (!worker_) return;
    if (std::optional<storage::Batch> batch = hub_.TakeBatch(Now()))
      worker_->Start(*std::move(batch));
    while (std::optional<storage::Batch> batch = hub_.TakeLengthyBatch())
      worker_->Start(*std::move(batch));
  }

  void OnWoken() {
    const MutexLock lock(mutex_);
    if (node_) {
      hub_.Apply(node_->Take(), Now());
      health_ = hub_.health();
    }
    while (std::optional<storage::Batch> batch = worker_ ? worker_->Take() : std::nullopt) {
      hub_.Finish(*std::move(batch), Now());
      health_ = hub_.health();
      Store();
    }
    if (!new_policy_) return;
    socket_->Allow(new_policy_->keys());
    hub_.SetPolicy(*std::exchange(new_policy_, std::nullopt), Now());
    reloaded_.notify_all();
  }

  const transport::ProcessStamp stamp_;
  const std::string secret_key_;
  const bool insecure_;
  const bool takes_tokens_;
  const bool has_uplinks_;
  const std::vector<std::string> endpoints_;
  const std::string data_;
  const std::unique_ptr<transport::Socket> socket_;
  const std::unique_ptr<transport::Poller> poller_;
  const std::unique_ptr<cluster::Node> node_;  // It holds the lease until the hub has gone.
  std::random_device entropy_;
  broker::ThreadPool heavy_threads_{kMostHeavyThreads, [this] { poller_->Wake(); }};
  broker::HeldPieces outlet_{*socket_};
  broker::Hub hub_;
  std::optional<storage::Worker> worker_;

  std::atomic<bool> stopping_ = false;
  mutable Mutex mutex_;
  std::condition_variable_any reloaded_;
  std::optional<broker::Policy> new_policy_ ABSL_GUARDED_BY(mutex_);
  absl::Status health_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

absl::StatusOr<Broker> Broker::Start(const BrokerOptions& options) {
  MB_RETURN_IF_ERROR(broker::CheckOptions(options));
  Server::Parts parts;
  MB_ASSIGN_OR_RETURN(parts.setup.policy, broker::Policy::Make(options.access));
  if (!options.data.empty()) {
    parts.data = options.data;
    MB_ASSIGN_OR_RETURN(parts.database, storage::OpenSqlite(options.data));
    MB_ASSIGN_OR_RETURN(parts.setup.stored, parts.database->List());
  }
  MB_ASSIGN_OR_RETURN(parts.poller, transport::Poller::Make());
  const transport::Security security{.secret_key = options.access.secret_key,
                                     .allowed_keys = parts.setup.policy.keys(),
                                     .any_key = parts.setup.policy.tokens().enabled(),
                                     .insecure = options.access.insecure};
  MB_ASSIGN_OR_RETURN(parts.socket, broker::Listen(options, security, parts.endpoints));
  if (broker::StoresByEndpoint(options)) {
    MB_ASSIGN_OR_RETURN(parts.data, storage::ChooseFolder(options.state_folder, parts.endpoints));
    MB_ASSIGN_OR_RETURN(parts.database, storage::OpenSqliteAtFirstWrite(parts.data));
    MB_ASSIGN_OR_RETURN(parts.setup.stored, parts.database->List());
  }
  MB_ASSIGN_OR_RETURN(parts.setup.dial, broker::MakeDial(options, parts.endpoints, *parts.poller));
  if (!options.cluster.empty()) {
    MB_ASSIGN_OR_RETURN(const std::string endpoint, broker::Advertised(options, parts.endpoints));
    const cluster::Node::Options joining{
        .url = options.cluster,
        .password = options.cluster_password,
        .allow_async = options.cluster_allow_async,
        .endpoint = endpoint,
        .takeover = options.takeover,
        .log = options.log ? broker::StandardErrorLog() : nullptr,
        .on_update = [poller = parts.poller.get()] { poller->Wake(); }};
    MB_ASSIGN_OR_RETURN(parts.node, cluster::Node::Join(joining));
    parts.database = parts.node->database();
    parts.setup.stored.emplace();
    parts.setup.cluster = {endpoint, std::bind_front(&cluster::Node::Locate, parts.node.get()),
                           std::bind_front(&cluster::Node::Forget, parts.node.get()),
                           std::bind_front(&cluster::Node::Avoid, parts.node.get())};
  }
  parts.setup.wall_micros = WallMicros;
  parts.setup.keys_refused = [socket = parts.socket.get()] { return socket->keys_refused(); };
  return Broker(std::make_unique<Server>(options, std::move(parts)));
}

Broker::Broker(std::unique_ptr<Server> server) : server_(std::move(server)) {}
Broker::Broker(Broker&& other) noexcept = default;

Broker& Broker::operator=(Broker&& other) noexcept {
  Broker taken(std::move(other));
  server_.swap(taken.server_);
  return *this;
}

Broker::~Broker() {
  if (server_ && server_->inherited()) transport::NeverDestroy(std::move(server_));
}

const std::vector<std::string>& Broker::endpoints() const { return server_->endpoints(); }
const std::string& Broker::data() const { return server_->data(); }
absl::Status Broker::Reload(const Access& access) { return server_->Reload(access); }
absl::Status Broker::status() const { return server_->health(); }

}  // namespace mirrorbus
