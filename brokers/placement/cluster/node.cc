#include "brokers/placement/cluster/node.h"

#include <condition_variable>
#include <random>
#include <thread>

#include "brokers/placement/cluster/coordinator.h"
#include "brokers/placement/cluster/registry/postgres_registry.h"
#include "brokers/storage/postgres/postgres.h"
#include "brokers/storage/postgres/tables.h"
#include "lib/transport/os/blocked_signals.h"
#include "schemas/mutex.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cluster {
namespace {

using Clock = std::chrono::steady_clock;

// Several hosts mean that a standby may be promoted, and only a synchronous one has every commit.
// So this is FailedPrecondition if there are several, and the primary waits for none.
absl::Status CheckStandby(const storage::Pq::Target& target, const std::string& session_name) {
  storage::Pq pq(target, session_name, std::chrono::seconds(30), storage::Pq::Wait::zero());
  MB_ASSIGN_OR_RETURN(const std::vector<storage::Pq::Rows> rows,
                      pq.Run({{"SELECT trim(current_setting('synchronous_standby_names'))"}}));
  if (!pq.HasSeveralHosts() || !rows[0].Bytes(0, 0).empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "it has several hosts and no synchronous standby, so a promotion would lose confirmed "
      "writes. Set synchronous_standby_names in PostgreSQL, or accept that with "
      "--cluster-allow-async (cluster_allow_async = true)");
}

// Runs a Coordinator's calls on PostgreSQL.
class PostgresNode final : public Node {
 public:
  PostgresNode(Options options, uint64_t id)
      : options_(std::move(options)),
        registry_({options_.url, options_.password}, id, options_.endpoint,
                  Coordinator::LeaseFor(options_.takeover)),
        database_(std::make_shared<storage::Postgres>(
            storage::Pq::Target{options_.url, options_.password}, SessionName(id, "storage"), id,
            std::chrono::ceil<storage::Pq::Wait>(Coordinator::LeaseFor(options_.takeover)),
            [this](const absl::Status& cause) { OnStorageTrouble(cause); })),
        coordinator_({.broker = id,
                      .endpoint = options_.endpoint,
                      .takeover = options_.takeover,
                      .confirmed_writes = [this] { return database_->confirmed(); },
                      .log = options_.log},
                     Clock::now()) {
    // The first rounds run here, so that the broker's first client finds the node ready.
    const MutexLock lock(mutex_);
    while (coordinator_.Deadline() == wire::Time()) RunRound();
    thread_ = transport::StartThread([this] { Run(); });
  }

  ~PostgresNode() override {
    {
      const MutexLock lock(mutex_);
      stopping_ = true;
    }
    registry_.connection().ResetPatience();
    changed_.notify_one();
    thread_.join();
    // Leaving frees the topics at once. If that fails, they are freed when the lease runs out.
    if (registry_.connection().connected()) registry_.Leave().IgnoreError();
  }

  std::shared_ptr<storage::Database> database() override { return database_; }
  void StopWaiting() override { database_->StopWaiting(); }
  const std::string& endpoint() const override { return options_.endpoint; }

  void Locate(const std::string& topic) override {
    const MutexLock lock(mutex_);
    coordinator_.Locate(topic);
    changed_.notify_one();
  }

  void Forget(const std::string& topic) override {
    const MutexLock lock(mutex_);
    coordinator_.Forget(topic);
  }

  void Avoid(std::vector<std::string> endpoints) override {
    const MutexLock lock(mutex_);
    coordinator_.Avoid(std::move(endpoints));
  }

  ClusterUpdate Take() override {
    const MutexLock lock(mutex_);
    return coordinator_.TakeUpdate();
  }

  absl::Status health() const override {
    const MutexLock lock(mutex_);
    absl::Status health = coordinator_.trouble();
    health.Update(storage_trouble_);
    health.Update(coordinator_.health(Clock::now()));
    return {health.code(), health.message()};  // A copy that shares no memory.
  }

 private:
  void Run() {
    const MutexLock lock(mutex_);
    while (!stopping_) {
      if (const wire::Time due = coordinator_.Deadline(); Clock::now() < due) {
        changed_.wait_until(mutex_, due);
      } else {
        RunRound();
      }
    }
  }

  void RunRound() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    while (std::optional<RegistryCall> call = coordinator_.TakeCall(Clock::now())) {
      mutex_.unlock();
      call->Run(registry_);
      mutex_.lock();
      coordinator_.Finish(*std::move(call), Clock::now());
      if (!coordinator_.has_update()) continue;
      mutex_.unlock();
      options_.on_update();
      mutex_.lock();
    }
    if (coordinator_.trouble().ok()) registry_.connection().ResetPatience();
  }

  void OnStorageTrouble(const absl::Status& cause) {
    const absl::Status trouble = AboutDatabase("writes wait for the database", cause);
    const MutexLock lock(mutex_);
    if (std::exchange(storage_trouble_, trouble) == trouble || !options_.log) return;
    options_.log(trouble.ok() ? "writes to the database go on" : std::string(trouble.message()));
  }

  const Options options_;
  PostgresRegistry registry_;  // Only the node's thread makes calls on it.
  const std::shared_ptr<storage::Postgres> database_;

  mutable Mutex mutex_;
  std::condition_variable_any changed_;
  Coordinator coordinator_ ABSL_GUARDED_BY(mutex_);
  absl::Status storage_trouble_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Node>> Node::Join(const Options& options) {
  MB_RETURN_IF_ERROR(storage::Pq::CheckUrl(options.url));
  std::random_device entropy;
  const uint64_t id = std::uniform_int_distribution<uint64_t>(1, INT64_MAX)(entropy);
  const storage::Pq::Target target{options.url, options.password};
  absl::Status usable;
  if (!options.allow_async) usable = CheckStandby(target, SessionName(id, "standby"));
  if (usable.ok()) usable = storage::PrepareTables(target, SessionName(id, "tables"));
  MB_RETURN_IF_ERROR(AboutDatabase("cannot use the cluster's database", usable));
  return std::make_unique<PostgresNode>(options, id);
}

}  // namespace mirrorbus::cluster
