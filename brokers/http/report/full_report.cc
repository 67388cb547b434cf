#include "brokers/http/report/full_report.h"

#include <algorithm>
#include <iterator>

#include "lib/dynamic/dynamic.h"
#include "schemas/status_macros.h"

namespace mirrorbus::http {
namespace {

template <auto kMember>
std::optional<uint64_t> Member(const fb::TopicReportT& topic) {
  return topic.*kMember;
}

void AddTopic(fb::TopicReportT topic, std::vector<fb::TopicReportT>& topics) {
  if (!topic.delivery) topic.delivery = std::make_unique<fb::DeliveryT>();
  for (const auto& subscriber : topic.subscribers) {
    if (!subscriber->delivery) subscriber->delivery = std::make_unique<fb::DeliveryT>();
    if (!subscriber->link) subscriber->link = std::make_unique<fb::LinkReportT>();
  }
  if (topics.empty() || topics.back().name != topic.name) {
    topics.push_back(std::move(topic));
  } else {
    std::ranges::move(topic.subscribers, std::back_inserter(topics.back().subscribers));
  }
}

}  // namespace

absl::StatusOr<FullReport> FetchReport(Bus& bus, std::string_view prefix, Duration timeout) {
  MB_ASSIGN_OR_RETURN(const auto parts, dynamic::Inspect(bus, prefix, timeout));
  FullReport report;
  for (const std::vector<uint8_t>& bytes : parts) {
    flatbuffers::Verifier verifier(bytes.data(), bytes.size(), /*max_depth=*/8,
                                   /*max_tables=*/bytes.size() / 4);
    if (bytes.empty() || !fb::VerifyReportPartBuffer(verifier)) {
      return absl::DataLossError("the broker's report is malformed");
    }
    fb::ReportPartT part;
    fb::GetReportPart(bytes.data())->UnPackTo(&part);
    if (part.broker) report.broker = std::move(*part.broker);
    for (const auto& topic : part.topics) AddTopic(std::move(*topic), report.topics);
  }
  for (const auto& upstream : report.broker.upstreams) {
    if (!upstream->link) upstream->link = std::make_unique<fb::LinkReportT>();
  }
  return report;
}

const char* NameOf(fb::SubscriberState state) {
  constexpr std::array kNames = {"waiting", "applying", "joining", "live", "stalled", "repairing"};
  static_assert(kNames.size() == static_cast<size_t>(fb::SubscriberState::MAX) + 1);
  const auto index = static_cast<size_t>(state);
  return index < kNames.size() ? kNames[index] : "unknown";
}

const std::array<TopicFigure, kFigureCount>& Figures() {
  using enum FigureKind;
  using Topic = fb::TopicReportT;
  using Sent = fb::DeliveryT;
  static constexpr auto kFigures = std::to_array<TopicFigure>({
      {"entities", "entities", kGauge, "Entities in the topic.", Member<&Topic::entities>},
      {"publishers", "publishers", kGauge, "1 if the topic has a publisher.",
       Member<&Topic::has_publisher>},
      {"subscriber_count", "subscribers", kGauge, "Open subscriptions.",
       Member<&Topic::subscriber_count>},
      {"worst_lag", "worst_lag_commits", kWorst,
       "The most commits that any one subscriber has not acked.", Member<&Topic::worst_lag>},
      {"worst_lag_us", "worst_lag_seconds", kWorst,
       "The longest that a frame has been on its way to a subscriber, without an ack.",
       Member<&Topic::worst_lag_us>},
      {"worst_round_trip_us", "worst_round_trip_seconds", kWorst,
       "The longest round trip to a subscriber.", Member<&Topic::worst_round_trip_us>},
      {"age_us", "age_seconds", kWorst,
       "How long ago the state was last known to be the publisher's newest.",
       Member<&Topic::age_us>},
      {"state_bytes", "state_bytes", kGauge, "Memory that the entities take.",
       Member<&Topic::state_bytes>},
      {"history_bytes", "history_bytes", kGauge, "Memory that change stamps take.",
       Member<&Topic::history_bytes>},
      {"commits", "commits_total", kCounter, "Commits taken from publishers.",
       Member<&Topic::commits>},
      {"bytes_in", "received_bytes_total", kCounter, "Bytes of frames from publishers.",
       Member<&Topic::bytes_in>},
      {"bytes_out", "sent_bytes_total", kCounter, "Bytes of frames to subscribers.", nullptr,
       &Sent::bytes},
      {"frames", "sent_frames_total", kCounter, "Frames to subscribers.", nullptr, &Sent::frames},
      {"conflated", "conflated_commits_total", kCounter,
       "Commits that reached a subscriber in the frame of a later one.", nullptr, &Sent::conflated},
      {"resends", "resends_total", kCounter, "Requests that were answered again.", nullptr,
       &Sent::resends},
      {"repairs", "repairs_total", kCounter, "Catch-ups and digest comparisons served.", nullptr,
       &Sent::repairs},
      {"baselines", "baselines_total", kCounter, "Whole states served.", nullptr, &Sent::baselines},
      {"divergences", "divergences_total", kCounter, "Wrong digests at subscribers.", nullptr,
       &Sent::divergences},
      {"requests_dropped", "dropped_requests_total", kCounter,
       "Requests for frames that found a subscriber's queue full.", nullptr,
       &Sent::requests_dropped},
      {"broker_divergences", "broker_divergences_total", kCounter,
       "Wrong digests in the broker's own copy.", Member<&Topic::divergences>},
      {"history_overflows", "history_overflows_total", kCounter,
       "Times that change stamps were dropped for want of room.",
       Member<&Topic::history_overflows>},
      {"inputs_dropped", "dropped_inputs_total", kCounter,
       "Batches of inputs that were not passed to the authority.", Member<&Topic::inputs_dropped>},
      {"transfers_dropped", "dropped_transfers_total", kCounter,
       "Interrupted transfers to subscribers that were forgotten for want of room.",
       Member<&Topic::transfers_dropped>},
      {"frames_abandoned", "abandoned_frames_total", kCounter,
       "Frames that reached the broker in part, and were given up.",
       Member<&Topic::frames_abandoned>},
  });
  return kFigures;
}

}  // namespace mirrorbus::http
