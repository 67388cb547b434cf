#include "brokers/cluster/node.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <random>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "brokers/cluster/leases.h"
#include "brokers/storage/postgres/postgres.h"
#include "brokers/storage/postgres/tables.h"
#include "lib/transport/blocked_signals.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cluster {
namespace {

using Clock = std::chrono::steady_clock;
using wire::Time;

// So that a round stays short beside the lease.
constexpr size_t kTopicsPerRound = 1000;
constexpr size_t kRecordsPerRound = 10'000;
constexpr Duration kBetweenSweeps = std::chrono::minutes(1);

absl::Status AboutDatabase(absl::string_view what, const absl::Status& cause) {
  return cause.ok() ? cause : absl::Status(cause.code(), absl::StrCat(what, ": ", cause.message()));
}

class PostgresNode final : public Node {
 public:
  // A takeover is a lease that runs out, a round to see that, and time to load and reconnect.
  PostgresNode(Options options, uint64_t id)
      : options_(std::move(options)),
        id_(id),
        lease_(options_.takeover * 3 / 5),
        interval_(options_.takeover / 20),
        leases_({options_.url, options_.password}, id, options_.endpoint, lease_),
        database_(std::make_shared<storage::Postgres>(
            storage::Pq::Target{options_.url, options_.password}, SessionName(id, "storage"), id,
            std::chrono::ceil<storage::Pq::Wait>(lease_),
            [this](const absl::Status& cause) {
              Report(storage_trouble_, AboutDatabase("writes wait for the database", cause),
                     "writes to the database go on");
            })),
        ledger_(id, options_.endpoint, 2 * options_.takeover) {
    // So that the broker's first client finds it ready.
    while (Step() && page_after_) {
    }
    thread_ = transport::StartThread([this] { Run(); });
  }

  ~PostgresNode() override {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    leases_.connection().ResetPatience();
    changed_.notify_one();
    thread_.join();
    // Otherwise the lease runs out.
    if (leases_.connection().connected()) leases_.Leave().IgnoreError();
  }

  std::shared_ptr<storage::Database> database() override { return database_; }
  void StopWaiting() override { database_->StopWaiting(); }

  void Locate(const std::string& topic) override {
    const std::lock_guard lock(mutex_);
    ledger_.Locate(topic);
    changed_.notify_one();
  }

  void Forget(const std::string& topic) override {
    const std::lock_guard lock(mutex_);
    ledger_.Forget(topic);
  }

  News Take() override {
    const std::lock_guard lock(mutex_);
    return std::exchange(ledger_.news, {});
  }

  absl::Status health() const override {
    const std::lock_guard lock(mutex_);
    for (const absl::Status* trouble : {&lease_trouble_, &storage_trouble_, &twin_trouble_}) {
      if (!trouble->ok()) return {trouble->code(), trouble->message()};  // Shares no memory.
    }
    if (Clock::now() < lease_until_) return absl::OkStatus();
    return absl::UnavailableError("the database has not renewed this broker's lease in time");
  }

 private:
  void Run() {
    std::unique_lock lock(mutex_);
    for (bool worked = true; !stopping_;) {
      changed_.wait_until(lock, worked ? next_renewal_ : Clock::now() + interval_, [&] {
        return stopping_ || (worked && (ledger_.asking() || page_after_));
      });
      if (stopping_) break;
      lock.unlock();
      worked = Step();
      lock.lock();
    }
  }

  bool Step() {
    const absl::Status status = Round();
    if (status.ok()) leases_.connection().ResetPatience();
    Report(lease_trouble_,
           AboutDatabase(
               absl::IsUnavailable(status) ? "the database is away" : "the database fails", status),
           "the database is back");
    std::unique_lock lock(mutex_);
    const bool any = !ledger_.news.empty();
    lock.unlock();
    if (any) options_.on_news();
    return status.ok();
  }

  absl::Status Round() {
    if (!joined_ || Clock::now() >= next_renewal_) MB_RETURN_IF_ERROR(Renew());
    // What follows can fail for a lock, which must not cost the lease.
    absl::Status status = Sweep();
    std::unique_lock lock(mutex_);
    const std::vector<std::string> unwanted = ledger_.ToRelease(kTopicsPerRound, Clock::now());
    const uint64_t highest_fence = ledger_.highest_fence();
    std::vector<std::string> claimed = ledger_.ToClaim(kTopicsPerRound);
    lock.unlock();
    if (status.ok() && !unwanted.empty()) {
      status = leases_.Release(unwanted, highest_fence);
      const std::lock_guard guard(mutex_);
      if (status.ok()) ledger_.OnReleased(unwanted);
    }
    if (status.ok() && !claimed.empty()) status = leases_.Claim(claimed);
    if (!status.ok()) claimed.clear();
    MB_RETURN_IF_ERROR(Look(claimed));
    return status.ok() && page_after_ ? ReadPage() : status;
  }

  absl::Status Renew() {
    // The database starts counting later than this, so the lease ends here before it does there.
    const Time asked = Clock::now();
    next_renewal_ = asked + interval_;
    if (joined_) {
      MB_ASSIGN_OR_RETURN(joined_, leases_.Renew(database_->confirmed()));
      if (!joined_) {
        Log("this broker has lost its topics, and joins the cluster again: its lease ran out, or "
            "the database has gone back to an earlier state");
        Doubt(/*expelled=*/true);
      }
    }
    if (!joined_) {
      std::unique_lock lock(mutex_);
      const uint64_t highest_fence = ledger_.highest_fence();
      lock.unlock();
      MB_RETURN_IF_ERROR(leases_.Join(database_->confirmed(), highest_fence));
      joined_ = true;
    }
    if (const Time now = Clock::now(); now >= renewed_until_) unbroken_since_ = now;
    renewed_until_ = asked + lease_ - lease_ / 20;  // The clocks' rates may differ.
    return absl::OkStatus();
  }

  // When the database comes back every lease has run out, so the others get time to renew theirs.
  absl::Status Sweep() {
    const Time now = Clock::now();
    if (now - unbroken_since_ < lease_ || !(someone_expired_ || now >= next_sweep_))
      return absl::OkStatus();
    next_sweep_ = now + kBetweenSweeps;
    return leases_.Sweep();
  }

  void Doubt(bool expelled) {
    const std::lock_guard lock(mutex_);
    ledger_.Doubt(expelled);
    page_after_ = "";
    prefixes_known_ = false;
  }

  absl::Status Look(const std::vector<std::string>& claimed) {
    if (Clock::now() - looked_ > Leases::kNewsKept / 2) Doubt(/*expelled=*/false);
    MB_ASSIGN_OR_RETURN(Leases::Survey survey, leases_.Look(claimed, !prefixes_known_));
    prefixes_known_ = true;
    looked_ = Clock::now();
    std::vector<std::string> members = NoteMembers(survey.members);

    const std::lock_guard lock(mutex_);
    News& news = ledger_.news;
    if (members != members_) news.members = members_ = std::move(members);
    if (survey.prefixes) news.prefixes = std::move(survey.prefixes);
    for (const Sighting& sighting : survey.sightings)
      ledger_.OnSighting(sighting, std::ranges::binary_search(claimed, sighting.topic), looked_);
    if (lease_until_ != renewed_until_) news.lease_until = lease_until_ = renewed_until_;
    return absl::OkStatus();
  }

  // Returns their endpoints.
  std::vector<std::string> NoteMembers(const std::vector<Leases::Member>& members) {
    std::vector<std::string> endpoints;
    bool twin = false;
    someone_expired_ = false;
    for (const Leases::Member& member : members) {
      if (endpoints.empty() || endpoints.back() != member.endpoint)
        endpoints.push_back(member.endpoint);
      if (member.id == id_) continue;
      someone_expired_ |= member.expired;
      twin |= !member.expired && member.endpoint == options_.endpoint;
    }
    if (endpoints != members_)
      Log(absl::StrCat("the cluster's brokers are ", absl::StrJoin(endpoints, ", ")));
    // For a while it may be the one that this broker has replaced.
    twin_since_ = twin ? std::min(twin_since_, looked_) : wire::kNever;
    Report(twin_trouble_,
           twin && looked_ - twin_since_ > options_.takeover
               ? absl::AlreadyExistsError(absl::StrCat("another broker also advertises ",
                                                       options_.endpoint, ": give each its own"))
               : absl::OkStatus(),
           "no other broker has this one's address now");
    return endpoints;
  }

  absl::Status ReadPage() {
    MB_ASSIGN_OR_RETURN(const std::vector<storage::Record> page,
                        leases_.Page(*page_after_, kRecordsPerRound));
    const bool last = page.size() < kRecordsPerRound;
    const std::lock_guard lock(mutex_);
    ledger_.OnPage(*page_after_, page, last);
    page_after_ = last ? std::nullopt : std::optional(page.back().name);
    return absl::OkStatus();
  }

  void Report(absl::Status& trouble, const absl::Status& status, const char* all_clear) {
    std::unique_lock lock(mutex_);
    if (std::exchange(trouble, status) == status) return;
    lock.unlock();
    Log(status.ok() ? all_clear : std::string(status.message()));
  }

  void Log(const std::string& line) const {
    if (options_.log) options_.log(line);
  }

  const Options options_;
  const uint64_t id_;
  const Duration lease_;
  const Duration interval_;

  // ---- The thread's own.
  Leases leases_;
  const std::shared_ptr<storage::Postgres> database_;
  bool joined_ = false;
  bool someone_expired_ = false;
  bool prefixes_known_ = false;
  std::optional<std::string> page_after_ = "";  // While the stored topics are being listed.
  std::vector<std::string> members_;
  Time next_renewal_;
  Time renewed_until_;
  Time unbroken_since_;
  Time next_sweep_;
  Time looked_ = Clock::now();
  Time twin_since_ = wire::kNever;

  mutable std::mutex mutex_;  // Guards the rest.
  std::condition_variable changed_;
  Ledger ledger_;
  Time lease_until_;  // As the hub is told, which is only together with what it has lost.
  absl::Status lease_trouble_;
  absl::Status storage_trouble_;
  absl::Status twin_trouble_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Node>> Node::Join(const Options& options) {
  MB_RETURN_IF_ERROR(storage::Pq::CheckUrl(options.url));
  std::random_device entropy;
  const uint64_t id = std::uniform_int_distribution<uint64_t>(1, INT64_MAX)(entropy);
  MB_RETURN_IF_ERROR(AboutDatabase(
      "cannot use the cluster's database",
      storage::PrepareTables({options.url, options.password}, SessionName(id, "tables"))));
  return std::make_unique<PostgresNode>(options, id);
}

}  // namespace mirrorbus::cluster
