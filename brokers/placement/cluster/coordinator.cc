#include "brokers/placement/cluster/coordinator.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace mirrorbus::cluster {
namespace {

// These two limits keep a round short beside the lease.
constexpr size_t kTopicsPerRound = 1000;
constexpr size_t kRecordsPerRound = 10'000;
constexpr Duration kBetweenPrunings = std::chrono::minutes(1);

}  // namespace

using wire::Time;

absl::Status AboutDatabase(absl::string_view what, const absl::Status& cause) {
  return cause.ok() ? cause : absl::Status(cause.code(), absl::StrCat(what, ": ", cause.message()));
}

Coordinator::Coordinator(Options options, Time now)
    : options_(std::move(options)),
      lease_(LeaseFor(options_.takeover)),
      interval_(options_.takeover / 20),
      tracker_(options_.broker, options_.endpoint, 2 * options_.takeover),
      looked_(now) {}

Time Coordinator::Deadline() const {
  if (round_) return Time();
  if (!trouble_.ok()) return retry_at_;
  return tracker_.asking() || page_after_ ? Time() : next_renewal_;
}

std::optional<RegistryCall> Coordinator::TakeCall(Time now) {
  if (now < Deadline()) return std::nullopt;
  if (!round_) round_ = Round();
  while (round_->next <= static_cast<int>(Kind::kPrune)) {
    RegistryCall call{.kind = static_cast<Kind>(round_->next++), .made = now};
    if (Prepare(call)) return call;
  }
  EndRound(now);
  return std::nullopt;
}

bool Coordinator::Prepare(RegistryCall& call) {
  const Time now = call.made;
  // A call can fail for a lock, which must not cost the lease. So after a failure a round only
  // looks, and the next one renews.
  if (!round_->failure.ok() && call.kind != Kind::kLook) return false;
  call.confirmed = {renewals_, options_.confirmed_writes()};
  call.highest_fence = tracker_.highest_fence();
  switch (call.kind) {
    case Kind::kRenew:
      return joined_ && now >= next_renewal_;
    case Kind::kJoin:
      return !joined_;
    case Kind::kExpel:
      // When the database comes back every lease has run out, so the others get time to renew.
      return someone_expired_ && now - unbroken_since_ >= lease_ && now >= next_expulsion_;
    case Kind::kRelease:
      call.topics = tracker_.ToRelease(kTopicsPerRound, now);
      return !call.topics.empty();
    case Kind::kClaim:
      call.topics = tracker_.ToClaim(kTopicsPerRound);
      call.avoided = avoided_;
      return !call.topics.empty();
    case Kind::kLook:
      if (now - looked_ > Registry::kChangesKept / 2) Resynchronise(/*expelled=*/false);
      call.after = position_;
      call.topics = round_->claimed;
      call.with_prefixes = !prefixes_known_;
      return true;
    case Kind::kPage:
      call.after = page_after_.value_or("");
      call.most = kRecordsPerRound;
      return page_after_.has_value();
    case Kind::kPrune:
      return now >= next_pruning_;
  }
  return false;
}

void Coordinator::Finish(RegistryCall call, Time now) {
  if (!call.status.ok()) return OnFailure(call, now);
  switch (call.kind) {
    case Kind::kRenew:
      if (call.renewed) {
        ++renewals_;
        return OnLeased(call.made, now);
      }
      Log("this broker has lost its topics, and joins the cluster again: its lease ran out, or "
          "the database has gone back to an earlier state");
      joined_ = false;
      return Resynchronise(/*expelled=*/true);
    case Kind::kJoin:
      joined_ = true;
      position_ = std::move(call.changes.position);
      return OnLeased(call.made, now);
    case Kind::kExpel:
      return Report(expulsion_trouble_, absl::OkStatus(), "failed brokers are expelled again");
    case Kind::kRelease:
      return tracker_.OnReleased(call.topics);
    case Kind::kClaim:
      round_->claimed = std::move(call.topics);
      return;
    case Kind::kLook:
      return OnChanges(std::move(call.changes), now);
    case Kind::kPage: {
      const bool last = call.page.size() < call.most;
      tracker_.OnPage(call.after, call.page, last);
      page_after_ = last ? std::nullopt : std::optional(call.page.back().name);
      return;
    }
    case Kind::kPrune:
      next_pruning_ = now + kBetweenPrunings;
      return Report(pruning_trouble_, absl::OkStatus(), "old news is deleted again");
  }
}

// No other topic depends on an expulsion or a pruning. So one that fails is put off, and the rounds
// between its tries place topics as usual.
void Coordinator::OnFailure(const RegistryCall& call, Time now) {
  if (call.kind == Kind::kPrune) {
    next_pruning_ = now + kBetweenPrunings;
    return Report(pruning_trouble_, AboutDatabase("cannot delete old news", call.status), "");
  }
  if (call.kind == Kind::kExpel) {
    next_expulsion_ = now + 2 * interval_;
    Report(expulsion_trouble_, AboutDatabase("cannot expel a failed broker", call.status), "");
    round_->next = static_cast<int>(Kind::kLook);
    return;
  }
  round_->failure = call.status;
  if (call.kind != Kind::kRelease && call.kind != Kind::kClaim)
    round_->next = static_cast<int>(Kind::kPrune) + 1;
}

void Coordinator::EndRound(Time now) {
  const absl::Status failure = std::exchange(round_, std::nullopt)->failure;
  retry_at_ = now + interval_;
  Report(trouble_,
         AboutDatabase(absl::IsUnavailable(failure) ? "the database is away" : "the database fails",
                       failure),
         "the database is back");
}

// The database starts counting later than `asked`, so the lease ends here before it does there.
void Coordinator::OnLeased(Time asked, Time now) {
  next_renewal_ = asked + interval_;
  if (now >= renewed_until_) unbroken_since_ = now;
  renewed_until_ = asked + lease_ - lease_ / 20;  // The clocks' rates may differ.
}

void Coordinator::Resynchronise(bool expelled) {
  tracker_.Resynchronise(expelled);
  page_after_ = "";
  prefixes_known_ = false;
}

void Coordinator::OnChanges(Registry::Changes changes, Time now) {
  position_ = std::move(changes.position);
  prefixes_known_ = true;
  looked_ = now;
  OnMembers(changes.members, now);
  ClusterUpdate& update = tracker_.update;
  if (changes.prefixes) update.prefixes = std::move(changes.prefixes);
  for (const PlacementRow& row : changes.rows)
    tracker_.OnRow(row, std::ranges::binary_search(round_->claimed, row.topic), now);
  if (lease_until_ != renewed_until_) update.lease_until = lease_until_ = renewed_until_;
}

void Coordinator::OnMembers(const std::vector<Registry::Member>& members, Time now) {
  std::vector<std::string> endpoints;
  std::set<uint64_t> ids;
  bool twin = false;
  someone_expired_ = false;
  for (const Registry::Member& member : members) {
    if (endpoints.empty() || endpoints.back() != member.endpoint)
      endpoints.push_back(member.endpoint);
    ids.insert(member.id);
    if (member.id == options_.broker) continue;
    someone_expired_ |= member.expired;
    twin |= !member.expired && member.endpoint == options_.endpoint;
  }
  tracker_.OnBrokers(std::move(ids));
  if (endpoints != members_) {
    Log(absl::StrCat("the cluster's brokers are ", absl::StrJoin(endpoints, ", ")));
    tracker_.update.members = members_ = std::move(endpoints);
  }
  if (!someone_expired_) Report(expulsion_trouble_, absl::OkStatus(), "no failed broker is left");
  // For a while it may be the one that this broker has replaced.
  twin_since_ = twin ? std::min(twin_since_, now) : wire::kNever;
  Report(twin_trouble_,
         twin && now - twin_since_ > options_.takeover
             ? absl::AlreadyExistsError(absl::StrCat("another broker also advertises ",
                                                     options_.endpoint, ": give each its own"))
             : absl::OkStatus(),
         "no other broker has this one's address now");
}

absl::Status Coordinator::health(Time now) const {
  for (const absl::Status* trouble : {&trouble_, &twin_trouble_, &expulsion_trouble_}) {
    if (!trouble->ok()) return *trouble;
  }
  if (now < lease_until_) return absl::OkStatus();
  return absl::UnavailableError("the database has not renewed this broker's lease in time");
}

void Coordinator::Report(absl::Status& trouble, const absl::Status& status,
                         const char* all_clear) const {
  if (std::exchange(trouble, status) != status)
    Log(status.ok() ? all_clear : std::string(status.message()));
}

void Coordinator::Log(const std::string& line) const {
  if (options_.log) options_.log(line);
}

}  // namespace mirrorbus::cluster
