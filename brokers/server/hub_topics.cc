// The lives of a hub's topics: loading, hosting, storing, unloading and dropping them.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "brokers/common/builtins.h"
#include "brokers/maps/map_hosts.h"
#include "brokers/server/hub.h"

namespace mirrorbus::broker {
namespace {

constexpr Duration kSweepInterval = std::chrono::milliseconds(250);
// A host whose clients have gone stays this many times `unload_after`, to see their grace time out.
constexpr int kHostPatience = 6;
// A takeover is this many exchanges. What is left waits for the next timer.
constexpr int kHostRounds = 8;
// A topic that needs another broker, or a lease, stays at least this long when it is idle.
constexpr Duration kLeastStay = std::chrono::seconds(1);
// A loop shows only when a request goes round it.
constexpr Duration kLoopRemembered = std::chrono::minutes(1);
constexpr size_t kStoredScrubBytes = size_t{1} << 20;
constexpr size_t kTopicsScrubbed = 64;
constexpr Duration kVacantVisitInterval = std::chrono::seconds(1);
constexpr Duration kLongestRetention = std::chrono::years(50);

}  // namespace

bool Hub::Exists(std::string_view name) const {
  return topics_.contains(name) || unloaded_.contains(name) || catalog_.contains(name);
}

size_t Hub::CountTopics() const {
  return topics_.size() + unloaded_.size() + catalog_.size() - catalogued_;
}

Topic& Hub::Load(std::string_view name) {
  if (const auto loaded = topics_.find(name); loaded != topics_.end()) return loaded->second;
  std::optional<storage::Record> record;
  if (const auto found = unloaded_.find(name); found != unloaded_.end())
    record = std::move(unloaded_.extract(found).mapped());
  Topic& topic =
      topics_
          .try_emplace(std::string(name), std::string(name), std::move(record), setting_, random_())
          .first->second;
  topic.SetService(services_.TermsOf(name));
  topic.marks.listed_openly = topic.listed() && !NeedsAdmission(topic);
  if (upstream_ != nullptr) Move(topic, {Home::Kind::kAway, options_.upstream});
  if (cluster_) {
    catalogued_ += catalog_.count(name);
    Move(topic, {});
    cluster_->locate(topic.name());
  }
  next_timer_ = std::min(next_timer_, next_sweep_);
  return topic;
}

void Hub::MarkServed(std::string_view prefix) {
  for (auto it = topics_.lower_bound(prefix); it != topics_.end() && it->first.starts_with(prefix);
       ++it) {
    it->second.SetService(services_.TermsOf(it->first));
  }
}

void Hub::Stir(Topic& topic) {
  if (!std::exchange(topic.marks.stirred, true)) stirred_.push_back(&topic);
}

void Hub::OnJobDue(Topic& topic) {
  if (!std::exchange(topic.marks.job_due, true)) jobs_due_.push_back(&topic);
}

void Hub::CloseHost(Topic& topic) {
  topic.EndHost(now_);
  host_->Close(topic.name());
}

void Hub::ReviewHost(Topic& topic, bool expired) {
  if (host_ && host_->Has(topic.name())) {
    if (!topic.MayHost() || expired) return CloseHost(topic);
    if (!host_->Shares(topic.name()) || !topic.IsLarge()) return;
    CloseHost(topic);
  }
  if (topic.gate().wants_maps() && topic.MayHost()) {
    if (!host_) {
      host_ = std::make_unique<MapHosts>(options_, setting_.has_storage, wall_micros_, offloaders_,
                                         random_(), now_);
    }
    if (const absl::Status opened = host_->Open(topic.name(), topic.IsLarge(), now_); !opened.ok())
      Log(absl::StrCat("cannot host topic \"", topic.name(), "\": ", opened.message()));
  }
}

Duration Hub::RetentionLeft(const Topic& topic) const {
  const int64_t wall = wall_micros_();
  const bool outlived = topic.store()->head.epoch == topic.marks.outlived_epoch;
  const std::optional<int64_t> left = LastWriterLeft(*topic.store(), outlived ? 0 : wall);
  if (!left) return Duration::zero();
  const std::chrono::microseconds absent(std::max<int64_t>(wall - *left, 0));
  const auto retention =
      std::chrono::floor<std::chrono::microseconds>(std::min(options_.remember, kLongestRetention));
  return retention - std::min(absent, retention);
}

void Hub::VisitVacant() {
  if (now_ >= first_visits_) {
    first_visits_ = wire::kNever;
    for (const Records* records : {&unloaded_, &catalog_}) {
      for (const auto& [name, record] : *records) {
        if (!record.durable() ||
            (!record.claimed && std::ranges::all_of(record.types, IsBuiltinType)))
          vacant_.Plan({name, now_});
      }
    }
  }
  if (const auto visit = now_ >= next_visit_ ? vacant_.TakeDue(now_) : std::nullopt) {
    next_visit_ = now_ + kVacantVisitInterval;
    if (Exists(visit->topic)) Load(visit->topic).marks.outlived_epoch = visit->epoch;
  }
  next_timer_ = std::min({next_timer_, first_visits_, std::max(next_visit_, vacant_.next())});
}

void Hub::Unload(Topic& topic) {
  vacant_.Cancel(topic.name());
  if (topic.branch() == nullptr && topic.stored() != nullptr && topic.vacant()) {
    vacant_.Plan({topic.name(), now_ + RetentionLeft(topic), topic.store()->head.epoch});
    next_timer_ = std::min(next_timer_, std::max(next_visit_, vacant_.next()));
  }
  if (cluster_ || topic.branch() != nullptr) {
    Move(topic, {});
    catalogued_ -= catalog_.count(topic.name());
    if (cluster_) cluster_->forget(topic.name());
  } else if (topic.stored() != nullptr) {
    unloaded_.emplace(topic.name(), *topic.stored());
  }
  if (topic.marks.job_due) std::erase(jobs_due_, &topic);
  topics_.erase(topics_.find(topic.name()));
}

// The one place where a topic leaves memory.
void Hub::Review(Topic& topic) {
  Topic::Marks& marks = topic.marks;
  if (topic.busy()) {
    marks.stirred = false;
    return;
  }
  topic.Settle();
  if (const Time deadline = topic.Deadline(now_); deadline != wire::kNever) {
    contested_.insert(topic.name());
    next_timer_ = std::min(next_timer_, deadline);
  }
  if (const bool demanded = topic.branch() == nullptr && topic.gate().demanded();
      demanded != marks.demanded) {
    marks.demanded = demanded;
    services_.OnDemand(topic.name(), demanded);
  }
  if (topic.gate().TakeClearedChange()) TellWatchers(topic, /*changed=*/false);
  marks.idle_since = topic.in_use() ? wire::kNever : std::min(marks.idle_since, now_);
  const Duration idle = topic.in_use() ? Duration::min() : now_ - marks.idle_since;
  const bool deserted = topic.store() == nullptr || !HasClients(*topic.store());
  ReviewHost(topic, (deserted ? idle : idle / kHostPatience) >= options_.unload_after);

  const bool may_go = idle >= kLeastStay && now_ >= marks.awaited_until;
  if (topic.branch() != nullptr) {
    const bool expired = topic.store() == nullptr || idle >= options_.unload_after;
    if (topic.at_rest() && may_go && expired) return Unload(topic);
  } else if (!topic.in_use() && topic.at_rest() && !(host_ && host_->Has(topic.name())) &&
             (!cluster_ || may_go)) {
    const bool unload = idle >= options_.unload_after;
    // A writer that it remembers may have yet to hear an outcome, or have more writes on their way.
    if (unload && topic.vacant() && RetentionLeft(topic) == Duration::zero() &&
        upkeep_.failure().ok()) {
      topic.Clear();
    } else if (topic.stored() == nullptr && topic.exists() && idle >= options_.keep_abandoned) {
      Log(absl::StrCat("dropped topic \"", topic.name(), "\", which was abandoned"));
      topic.Clear();
    }
    if (topic.at_rest() && (!topic.exists() || (unload && topic.stored() != nullptr)))
      return Unload(topic);
  }
  marks.stirred = false;
}

// Because time has passed.
bool Hub::NeedsReview(Topic& topic) const {
  if (topic.branch() != nullptr) return !topic.in_use() || topic.branch()->NeedsSettling();
  if (topic.in_use()) return topic.gate().wants_maps() && !topic.has_publisher();
  if (topic.marks.idle_since == wire::kNever || (cluster_ && !topic.exists())) return true;
  const Duration idle = now_ - topic.marks.idle_since;
  return idle >= options_.keep_abandoned ||
         (idle >= options_.unload_after &&
          (topic.stored() != nullptr || topic.has_publisher() || !topic.exists() ||
           (topic.vacant() && RetentionLeft(topic) == Duration::zero())));
}

void Hub::ServeTopicTimers() {
  next_timer_ = wire::kNever;
  for (const std::string& name : std::exchange(contested_, {})) {
    if (const auto topic = topics_.find(name); topic != topics_.end()) topic->second.OnTimer(now_);
  }
  if (now_ >= next_sweep_) {
    next_sweep_ = now_ + kSweepInterval;
    for (auto& [name, topic] : topics_) {
      topic.Sweep();
      if (NeedsReview(topic)) Stir(topic);
    }
    if (setting_.has_storage) ScrubStored();
  }
  VisitVacant();
  if (!topics_.empty()) next_timer_ = std::min(next_timer_, next_sweep_);
}

void Hub::ScrubStored() {
  size_t budget = kStoredScrubBytes;
  for (size_t count = std::min(topics_.size(), kTopicsScrubbed); count > 0 && budget > 0; --count) {
    auto next = topics_.upper_bound(last_scrubbed_);
    if (next == topics_.end()) next = topics_.begin();
    last_scrubbed_ = next->first;
    budget -= std::min(budget, next->second.Scrub(budget));
  }
}

void Hub::RunHost() {
  for (int round = 0; host_ && now_ >= host_->Deadline() && round < kHostRounds; ++round) {
    for (MapHosts::Packet& packet : host_->Poll(now_))
      Dispatch(
          {.route = packet.route, .envelope = packet.envelope, .piece = std::move(packet.piece)});
  }
}

std::optional<storage::Batch> Hub::TakeBatch(Time now) {
  if (batch_out_ || !setting_.has_storage) return std::nullopt;
  if (jobs_due_.empty() ? !services_.unstored && now < upkeep_.due() : now < gathering_.due())
    return std::nullopt;
  now_ = now;
  storage::Batch batch;
  for (Topic* topic : std::exchange(jobs_due_, {})) {
    topic->marks.job_due = false;
    std::optional<storage::Job> job = topic->TakeJob();
    if (job && !lengthy_.Add(*job)) batch.jobs.push_back(*std::move(job));
  }
  upkeep_.AddTo(batch, now);
  if (std::exchange(services_.unstored, false) ||
      (prefixes_failed_ && (batch.probe || !batch.jobs.empty()))) {
    batch.prefixes = services_.claimed();
    batch.former_prefixes = services_.stored();
  }
  batch_out_ = !batch.jobs.empty() || batch.prefixes || batch.probe || batch.purge;
  if (!batch_out_) return std::nullopt;
  gathering_.OnStarted();
  return batch;
}

void Hub::Finish(storage::Batch batch, Time now) {
  now_ = now;
  if (batch.lengthy) {
    lengthy_.OnFinished();
  } else {
    batch_out_ = false;
    gathering_.OnFinished(now);
  }
  bool wrote = batch.prefixes.has_value();
  absl::Status failure = batch.prefixes_status;
  if (wrote) prefixes_failed_ = !failure.ok();
  if (wrote && failure.ok()) services_.OnStored(batch.former_prefixes, *batch.prefixes);
  for (storage::Job& job : batch.jobs) {
    const auto found = topics_.find(job.record.name);
    if (found == topics_.end() || found->second.home().fence != job.record.fence) {
      const size_t work = job.store ? wire::WorkOf(*job.store) : 0;
      offloaders_.Make({})->Discard(std::move(job.store), work);
      continue;
    }
    // Another broker has it, or this one is stopping, or the database has lost the claim. No news
    // would tell of the last, so it asks.
    // Reads have no fence, so what seems damaged after the lease may be a new home's later state.
    if (cluster_ &&
        (absl::IsAborted(job.status) || (absl::IsDataLoss(job.status) && now >= lease_until_))) {
      Move(found->second, {});
      cluster_->locate(job.record.name);
      continue;
    }
    if (job.kind != storage::Job::Kind::kLoad) {
      wrote = true;
      failure.Update(job.status);
    } else if (!job.status.ok()) {
      damaged_[job.record.name] = job.status;
    }
    if (job.status.ok()) damaged_.erase(job.record.name);
    found->second.Finish(job, now);
  }
  for (const std::string& line :
       upkeep_.OnFinished(batch, wrote ? std::optional(failure) : std::nullopt, now))
    Log(line);
}

absl::Status Hub::health() const {
  if (now_ < loop_seen_ + kLoopRemembered) return RelayLoop();
  if (upstream_ != nullptr) return upstream_->health();
  // Another member's trouble is not this one's, or one bad member would have all taken for sick.
  if (cluster_ && members_.IsCutOff(cluster_->endpoint)) {
    return absl::UnavailableError(absl::StrCat("this broker, at ", cluster_->endpoint,
                                               ", cannot reach ",
                                               absl::StrJoin(members_.unreachable(), ", ")));
  }
  return upkeep_.failure().ok() && !damaged_.empty() ? damaged_.begin()->second : upkeep_.failure();
}

}  // namespace mirrorbus::broker
