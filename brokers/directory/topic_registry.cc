#include "brokers/directory/topic_registry.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "brokers/common/builtins.h"
#include "schemas/invariant.h"

namespace mirrorbus::broker {
namespace {

constexpr Duration kTopicSweepInterval = std::chrono::milliseconds(250);
constexpr size_t kStoredScrubBytes = size_t{1} << 20;
constexpr size_t kTopicsScrubbed = 64;
constexpr Duration kLongestRetention = std::chrono::years(50);

void ForEachUnder(auto& topics, std::string_view prefix, const auto& visit) {
  for (auto it = topics.lower_bound(prefix); it != topics.end() && it->first.starts_with(prefix);
       ++it)
    visit(it->second);
}

}  // namespace

TopicRegistry::TopicRegistry(Parts parts, const std::optional<storage::Catalog>& stored,
                             size_t compact_bytes, Time now)
    : context_(parts.context),
      parts_(parts),
      topic_context_{context_.options, stored.has_value(), compact_bytes,
                     context_.id,      context_.now,       context_.offloaders,
                     context_.clock,   parts.sessions,     parts.sessions.effects},
      first_visits_(now + std::min<Duration>(context_.options.remember, std::chrono::hours(1))) {
  if (!stored) return;
  for (const storage::TopicRecord& record : stored->topics) unloaded_.emplace(record.name, record);
}

Topic* TopicRegistry::Find(std::string_view name) {
  const auto found = topics_.find(name);
  return found == topics_.end() ? nullptr : &found->second;
}

bool TopicRegistry::Knows(std::string_view name) const {
  return topics_.contains(name) || unloaded_.contains(name) || cluster_records_.contains(name);
}

size_t TopicRegistry::Count() const {
  MB_INVARIANT(cluster_records_loaded_ <= std::min(topics_.size(), cluster_records_.size()));
  return topics_.size() + unloaded_.size() + cluster_records_.size() - cluster_records_loaded_;
}

bool TopicRegistry::NeedsAdmission(const storage::TopicRecord& record) const {
  return record.admits || parts_.prefixes.Admits(record.name);
}

bool TopicRegistry::NeedsAdmission(const Topic& topic) const {
  return topic.part().admits() || parts_.prefixes.Admits(topic.name());
}

Topic& TopicRegistry::Load(std::string_view name, Time now) {
  if (Topic* topic = Find(name)) return *topic;
  std::optional<storage::TopicRecord> record;
  if (const auto found = unloaded_.find(name); found != unloaded_.end())
    record = std::move(unloaded_.extract(found).mapped());
  const std::string key(name);
  Topic::Observer& observer = *this;
  Topic& topic =
      topics_.try_emplace(key, key, std::move(record), topic_context_, observer, context_.random())
          .first->second;
  cluster_records_loaded_ += cluster_records_.count(name);
  topic.SetService(parts_.prefixes.TermsOf(name));
  topic.marks.listed_openly = topic.part().listed() && !NeedsAdmission(topic);
  if (Home home = parts_.placement.Locate(key); home.kind != HomeKind::kHere)
    Move(topic, std::move(home), now);
  next_timer_ = std::min(next_timer_, next_sweep_);
  return topic;
}

void TopicRegistry::RefreshServiceTerms(std::string_view prefix) {
  ForEachUnder(topics_, prefix,
               [this](Topic& topic) { topic.SetService(parts_.prefixes.TermsOf(topic.name())); });
}

std::vector<std::string> TopicRegistry::Demanded(std::string_view prefix) const {
  std::vector<std::string> names;
  ForEachUnder(topics_, prefix, [&names](const Topic& topic) {
    if (topic.marks.demanded && topic.subscriptions().demanded()) names.push_back(topic.name());
  });
  return names;
}

void TopicRegistry::MarkDirty(Topic& topic) {
  if (!std::exchange(topic.marks.dirty, true)) dirty_.push_back(&topic);
}

void TopicRegistry::OnJobDue(Topic& topic) {
  if (!std::exchange(topic.marks.job_due, true)) jobs_due_.push_back(&topic);
}

TopicLifecycle::State TopicRegistry::AdvanceLifecycle(Topic& topic, Time now) {
  TopicLifecycle::Facts facts{.in_use = topic.in_use()};
  if (!facts.in_use) {
    const bool hosted = parts_.hosting.Has(topic);
    facts = {.at_rest = topic.at_rest(),
             .hosted = hosted,
             .has_clients =
                 hosted && topic.part().store() != nullptr && HasClients(*topic.part().store()),
             .remote = topic.remote() != nullptr,
             .movable = parts_.placement.topics_move(),
             .has_state = topic.part().store() != nullptr,
             .exists = topic.exists(),
             .stored = topic.stored() != nullptr};
  }
  return topic.marks.lifecycle.Advance(facts, context_.options, now, [&] {
    return topic.local()->vacant() && RetentionLeft(topic) == Duration::zero() &&
           parts_.storage.failure().ok();
  });
}

// How much longer a vacant topic is needed for the records of its writers, who may have yet to hear
// an outcome, or have more writes on their way.
Duration TopicRegistry::RetentionLeft(const Topic& topic) const {
  using std::chrono::microseconds;
  const int64_t wall = context_.wall_micros();
  const bool outlived = topic.part().store()->head.epoch == topic.marks.outlived_epoch;
  const std::optional<int64_t> left = LastWriterLeft(*topic.part().store(), outlived ? 0 : wall);
  if (!left) return Duration::zero();
  const microseconds absent(std::max<int64_t>(wall - *left, 0));
  const auto retention =
      std::chrono::floor<microseconds>(std::min(context_.options.remember, kLongestRetention));
  return retention - std::min(absent, retention);
}

bool TopicRegistry::ReviewNext(Time now) {
  if (dirty_.empty()) return false;
  Topic& topic = *dirty_.back();
  dirty_.pop_back();
  // A busy topic marks itself dirty again when its heavy step ends.
  if (topic.busy()) {
    topic.marks.dirty = false;
  } else {
    Review(topic, now);
  }
  return true;
}

// The topic keeps its dirty mark until the end, so that nothing here queues it again.
void TopicRegistry::Review(Topic& topic, Time now) {
  using State = TopicLifecycle::State;
  topic.ProcessPending();
  const Time deadline = topic.local() != nullptr ? topic.local()->Deadline() : wire::kNever;
  if (deadline != wire::kNever) {
    timed_.insert(topic.name());
    next_timer_ = std::min(next_timer_, deadline);
  }
  const bool demanded = topic.remote() == nullptr && topic.subscriptions().demanded();
  if (std::exchange(topic.marks.demanded, demanded) != demanded)
    parts_.prefixes.OnDemand(topic.name(), demanded);
  if (topic.subscriptions().TakeAdmittedChange())
    listings_->OnListingChanged(topic, /*entry_changed=*/false);

  if (AdvanceLifecycle(topic, now) == State::kHostExpired) {
    parts_.hosting.Close(topic);
  } else {
    parts_.hosting.Review(topic, now);
  }
  State state = AdvanceLifecycle(topic, now);
  if (state == State::kAbandoned)
    Log(absl::StrCat("dropped topic \"", topic.name(), "\", which was abandoned"));
  if (state == State::kAbandoned || state == State::kVacant) {
    topic.local()->Clear();
    state = AdvanceLifecycle(topic, now);
  }
  if (state == State::kUnloadable) return Unload(topic, now);
  topic.marks.dirty = false;
}

// The one place where a topic leaves memory.
void TopicRegistry::Unload(Topic& topic, Time now) {
  MB_INVARIANT(topic.marks.dirty && !topic.in_use() && !parts_.hosting.Has(topic));
  MB_INVARIANT(!unloaded_.contains(topic.name()));
  vacant_.Cancel(topic.name());
  if (topic.stored() != nullptr && topic.local()->vacant()) {
    vacant_.Plan({topic.name(), now + RetentionLeft(topic), topic.part().store()->head.epoch});
    next_timer_ = std::min(next_timer_, vacant_.next());
  }
  if (parts_.placement.topics_move() || topic.remote() != nullptr) {
    Move(topic, {}, now);
  } else if (topic.stored() != nullptr) {
    unloaded_.emplace(topic.name(), *topic.stored());
  }
  cluster_records_loaded_ -= cluster_records_.count(topic.name());
  parts_.placement.Forget(topic.name());
  if (topic.marks.job_due) std::erase(jobs_due_, &topic);
  topics_.erase(topics_.find(topic.name()));
}

void TopicRegistry::OnTimer(Time now) {
  if (now < next_timer_) return;
  next_timer_ = wire::kNever;
  for (const std::string& name : std::exchange(timed_, {})) {
    const Topic* topic = Find(name);
    if (topic != nullptr && topic->local() != nullptr) topic->local()->OnTimer();
  }
  if (now >= next_sweep_) Sweep(now);
  VisitVacant(now);
  if (!topics_.empty()) next_timer_ = std::min(next_timer_, next_sweep_);
}

// Marks the topics dirty for which the mere passing of time may have left something to do.
void TopicRegistry::Sweep(Time now) {
  using State = TopicLifecycle::State;
  next_sweep_ = now + kTopicSweepInterval;
  for (auto& [name, topic] : topics_) {
    topic.Sweep();
    const State before = topic.marks.lifecycle.state();
    const State state = topic.busy() ? before : AdvanceLifecycle(topic, now);
    const bool steady = state == before && (state == State::kInUse || state == State::kIdle);
    const bool has_work = topic.remote() != nullptr
                              ? state == State::kIdle || topic.remote()->ShrinkDue()
                              : topic.subscriptions().wants_maps() && !topic.part().has_publisher();
    if (!steady || has_work) MarkDirty(topic);
  }
  if (has_storage()) ScrubStored();
}

void TopicRegistry::ScrubStored() {
  size_t budget = kStoredScrubBytes;
  for (size_t count = std::min(topics_.size(), kTopicsScrubbed); count > 0 && budget > 0; --count) {
    auto next = topics_.upper_bound(last_scrubbed_);
    if (next == topics_.end()) next = topics_.begin();
    last_scrubbed_ = next->first;
    if (LocalTopic* local = next->second.local()) budget -= std::min(budget, local->Scrub(budget));
  }
}

// Loads one unloaded topic that may be due for erasing, so that its lifecycle can decide.
void TopicRegistry::VisitVacant(Time now) {
  if (now >= first_visits_) {
    first_visits_ = wire::kNever;
    for (const Records* records : {&unloaded_, &cluster_records_}) {
      for (const auto& [name, record] : *records) {
        if (!record.durable() ||
            (!record.claimed && std::ranges::all_of(record.types, IsBuiltinType)))
          vacant_.Plan({name, now});
      }
    }
  }
  if (const auto visit = vacant_.TakeDue(now); visit && Knows(visit->topic))
    Load(visit->topic, now).marks.outlived_epoch = visit->epoch;
  next_timer_ = std::min({next_timer_, first_visits_, vacant_.next()});
}

std::vector<storage::Job> TopicRegistry::TakeJobs() {
  std::vector<storage::Job> jobs;
  for (Topic* topic : std::exchange(jobs_due_, {})) {
    topic->marks.job_due = false;
    if (topic->local() == nullptr) continue;
    if (std::optional<storage::Job> job = topic->local()->TakeJob())
      jobs.push_back(*std::move(job));
  }
  return jobs;
}

void TopicRegistry::FinishJobs(std::vector<storage::Job>& jobs, std::optional<absl::Status>& writes,
                               Time now) {
  for (storage::Job& job : jobs) {
    const std::string& name = job.record.name;
    Topic* topic = Find(name);
    if (topic == nullptr || topic->home().fence != job.record.fence) {
      const size_t work = job.store ? wire::WorkOf(*job.store) : 0;
      context_.offloaders.Make({})->Discard(std::move(job.store), work);
      continue;
    }
    if (parts_.placement.HasLostHome(job.status, now)) {
      Move(*topic, parts_.placement.Locate(name), now);
      continue;
    }
    if (job.kind != storage::Job::Kind::kLoad) {
      if (!writes || writes->ok()) writes = job.status;
    } else if (!job.status.ok()) {
      damaged_[name] = job.status;
    }
    if (job.status.ok()) damaged_.erase(name);
    topic->local()->Finish(job);
  }
}

void TopicRegistry::Move(Topic& topic, Home home, Time now) {
  parts_.hosting.Close(topic);
  if (std::exchange(topic.marks.demanded, false)) parts_.prefixes.OnDemand(topic.name(), false);
  context_.clock.Observe(now, next_timer_);
  damaged_.erase(topic.name());
  Uplink* uplink = home.kind == HomeKind::kAway ? &parts_.uplinks.To(home.endpoint, now) : nullptr;
  topic.Move(std::move(home), uplink);
}

void TopicRegistry::SetHome(const std::string& name, Home home, Time now) {
  Topic* topic = Find(name);
  if (topic == nullptr) return;
  const Home& old = topic->home();
  if (old.kind != home.kind || old.endpoint != home.endpoint || old.fence != home.fence)
    Move(*topic, std::move(home), now);
}

void TopicRegistry::SetClusterRecord(const std::string& name,
                                     std::optional<storage::TopicRecord> record) {
  bool listed = record && record->durable();
  if (const auto old = cluster_records_.extract(name)) {
    listed |= old.mapped().durable();
    cluster_records_loaded_ -= topics_.count(name);
  }
  if (record) {
    cluster_records_.emplace(name, *std::move(record));
    cluster_records_loaded_ += topics_.count(name);
  }
  if (listed) listings_->OnClusterRecordChanged(name);
}

}  // namespace mirrorbus::broker
