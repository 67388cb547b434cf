#include "brokers/http/broker_reader.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "brokers/http/report/json_text.h"
#include "lib/dynamic/dynamic.h"
#include "schemas/status_macros.h"

namespace mirrorbus::http {
namespace {

constexpr std::chrono::milliseconds kReportLife(400);
constexpr std::chrono::seconds kLongestReportLife(10);
constexpr int kRestPerReport = 10;
constexpr std::chrono::seconds kReportTimeout(5);
constexpr double kFramesPerSecond = 5;
constexpr std::chrono::seconds kMirrorLife(5);
constexpr std::chrono::seconds kCrowdedMirrorLife(1);
constexpr std::chrono::seconds kReaderLife(10);

wire::Time SteadyNow() { return std::chrono::steady_clock::now(); }

}  // namespace

bool IsKnownAs(const fb::TopicReportT& topic, const std::string& name) {
  return topic.name == name ||
         (name.find("\uFFFD") != std::string::npos && ToJsonText(topic.name) == ToJsonText(name));
}

absl::StatusOr<const FullReport*> BrokerReader::LatestReport() {
  if (const wire::Time asked = SteadyNow(); !report_ || asked >= report_expiry_) {
    report_.reset();
    MB_ASSIGN_OR_RETURN(report_, FetchReport(bus_, "", kReportTimeout));
    // Making a report holds up replication, so the longer one took, the longer it is reused.
    const Duration took = SteadyNow() - asked;
    report_expiry_ =
        SteadyNow() + std::clamp<Duration>(kRestPerReport * took, kReportLife, kLongestReportLife);
  }
  return &*report_;
}

absl::StatusOr<const Mirror*> BrokerReader::MirrorOf(const std::string& topic) {
  MB_ASSIGN_OR_RETURN(const FullReport* report, LatestReport());
  const auto listed = std::ranges::find_if(
      report->topics, [&](const fb::TopicReportT& entry) { return IsKnownAs(entry, topic); });
  if (listed == report->topics.end()) {
    return absl::NotFoundError("there is no such topic, or you have no right to it");
  }
  // A subscription would keep a removed topic in the list, or make an application open one.
  if (listed->types.empty()) {
    mirrors_.erase(topic);
    return absl::NotFoundError("nothing has been committed to this topic");
  }
  auto cached = mirrors_.find(topic);
  if (cached == mirrors_.end()) {
    if (mirrors_.size() == kMaxMirrors) DropMirrorsIdleFor(kCrowdedMirrorLife);
    if (mirrors_.size() == kMaxMirrors) {
      return absl::ResourceExhaustedError(
          absl::StrCat("a user may inspect ", kMaxMirrors, " topics at once"));
    }
    const SubscribeOptions options{.hold_on_gap = true, .max_rate = kFramesPerSecond};
    MB_ASSIGN_OR_RETURN(
        Mirror mirror,
        dynamic::Subscribe(bus_, listed->name, {.options = options, .everything = listed->admin}));
    cached = mirrors_.emplace(topic, CachedMirror{std::move(mirror), SteadyNow()}).first;
  }
  // A mirror that has failed or been refused is left to expire. A later request makes a new one.
  if (const MirrorState state = cached->second.mirror.state();
      state == MirrorState::kFailed || state == MirrorState::kPaused)
    return cached->second.mirror.status();
  cached->second.used = SteadyNow();
  return &cached->second.mirror;
}

void BrokerReader::DropMirrorsIdleFor(Duration time) {
  std::erase_if(mirrors_,
                [&](const auto& entry) { return SteadyNow() >= entry.second.used + time; });
}

bool BrokerReader::Poll() {
  DropMirrorsIdleFor(kMirrorLife);
  bus_.Poll();
  return report_ && SteadyNow() < report_expiry_ + kReaderLife;
}

}  // namespace mirrorbus::http
