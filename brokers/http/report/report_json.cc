#include "brokers/http/report/report_json.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "brokers/http/report/json_text.h"

namespace mirrorbus::http {
namespace {

ordered_json LinkJson(const fb::LinkReportT& link) {
  return {{"round_trip_us", link.round_trip_us},
          {"send_rate", link.send_rate},
          {"receive_rate", link.receive_rate},
          {"bytes_sent", link.bytes_sent},
          {"bytes_received", link.bytes_received}};
}

ordered_json SubscriberJson(const fb::SubscriberReportT& row) {
  // A client id is text, since many readers round numbers to 53 bits.
  ordered_json json = {
      {"id", row.id},
      {"user", row.user},
      {"client", row.client == 0 ? ordered_json() : ordered_json(absl::StrCat(row.client))},
      {"state", NameOf(row.state)},
      {"lag", row.lag},
      {"window_frames", row.window_frames},
      {"max_window_frames", row.max_window_frames},
      {"window_bytes", row.window_bytes},
      {"max_window_bytes", row.max_window_bytes},
      {"cells", row.cells},
      {"min_interval_us", row.min_interval_us},
      {"lag_us", row.lag_us},
      {"link", LinkJson(*row.link)}};
  for (const TopicFigure& figure : Figures()) {
    if (figure.of_delivery != nullptr) json[figure.name] = (*row.delivery).*figure.of_delivery;
  }
  return json;
}

ordered_json TopicJson(const fb::TopicReportT& topic, bool with_subscribers) {
  ordered_json json = {{"topic", topic.name},          {"types", topic.types},
                       {"publisher", topic.publisher}, {"durable", topic.durable},
                       {"authority", topic.authority}, {"commit", topic.commit}};
  for (const TopicFigure& figure : Figures()) {
    const std::optional<uint64_t> value = figure.Of(topic);
    json[figure.name] = value ? ordered_json(*value) : ordered_json();
  }
  if (topic.publisher_link) json["publisher_link"] = LinkJson(*topic.publisher_link);
  if (!with_subscribers) return json;
  ordered_json& subscribers = json["subscribers"] = ordered_json::array();
  for (const auto& row : topic.subscribers) subscribers.push_back(SubscriberJson(*row));
  return json;
}

ordered_json BrokerJson(const fb::BrokerReportT& broker) {
  ordered_json json = {{"uptime_seconds", std::round(broker.uptime_us / 1e3) / 1e3},
                       {"connections", broker.connections},
                       {"topic_count", broker.topics},
                       {"bytes_sent", broker.bytes_sent},
                       {"bytes_received", broker.bytes_received},
                       {"upstreams", ordered_json::array()},
                       {"refusals", ordered_json::object()},
                       {"topics", ordered_json::array()}};
  for (const auto& upstream : broker.upstreams) {
    json["upstreams"].push_back({{"endpoint", upstream->endpoint},
                                 {"connected", upstream->connected},
                                 {"link", LinkJson(*upstream->link)}});
  }
  for (const auto& tally : broker.refusals) json["refusals"][tally->name] = tally->count;
  return json;
}

}  // namespace

std::string ReportJson(const FullReport& report,
                       absl::FunctionRef<bool(const fb::TopicReportT&)> with_subscribers) {
  // Topics become text one by one, and go into the empty list that ends the object. One tree of
  // them all would take several times the memory, and a broker may have very many.
  const auto append_topic = [&](std::string* out, const fb::TopicReportT& topic) {
    *out += ToJsonText(TopicJson(topic, topic.admin && with_subscribers(topic)));
  };
  std::string text = ToJsonText(BrokerJson(report.broker));
  text.insert(text.rfind(']'), absl::StrJoin(report.topics, ",", append_topic));
  return text;
}

}  // namespace mirrorbus::http
