#include "brokers/http/report/report_json.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace mirrorbus::http {
namespace {

const char* JsonBool(bool value) { return value ? "true" : "false"; }

std::string LinkJson(const fb::LinkReportT& link) {
  return absl::StrFormat(R"({"round_trip_us":%d,"send_rate":%d,"receive_rate":%d,"bytes_sent":%d,)"
                         R"("bytes_received":%d})",
                         link.round_trip_us, link.send_rate, link.receive_rate, link.bytes_sent,
                         link.bytes_received);
}

void AppendUpstream(std::string* out, const std::unique_ptr<fb::UpstreamReportT>& upstream) {
  absl::StrAppendFormat(out, R"({"endpoint":%s,"connected":%s,"link":%s})",
                        JsonString(upstream->endpoint), JsonBool(upstream->connected),
                        LinkJson(*upstream->link));
}

// Client ids are text, since many readers round numbers to 53 bits.
void AppendSubscriber(std::string* out, const std::unique_ptr<fb::SubscriberReportT>& row) {
  absl::StrAppendFormat(
      out,
      R"({"id":%d,"user":%s,"client":%s,"state":"%s","lag":%d,"window_frames":%d,)"
      R"("max_window_frames":%d,"window_bytes":%d,"max_window_bytes":%d,"cells":%d,)"
      R"("min_interval_us":%d,"lag_us":%d,"link":%s)",
      row->id, JsonString(row->user),
      row->client == 0 ? "null" : absl::StrCat("\"", row->client, "\""), NameOf(row->state),
      row->lag, row->window_frames, row->max_window_frames, row->window_bytes,
      row->max_window_bytes, row->cells, row->min_interval_us, row->lag_us, LinkJson(*row->link));
  for (const TopicFigure& figure : Figures()) {
    if (figure.of_delivery == nullptr) continue;
    absl::StrAppend(out, ",\"", figure.name, "\":", (*row->delivery).*figure.of_delivery);
  }
  *out += '}';
}

}  // namespace

std::string JsonString(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/true,
                                   nlohmann::json::error_handler_t::replace);
}

std::string ReportJson(const FullReport& report,
                       absl::FunctionRef<bool(const fb::TopicReportT&)> with_subscribers) {
  const auto append_text = [](std::string* out, const std::string& text) {
    *out += JsonString(text);
  };
  const auto append_tally = [](std::string* out, const std::unique_ptr<fb::TallyT>& tally) {
    absl::StrAppend(out, JsonString(tally->name), ":", tally->count);
  };
  const auto append_topic = [&](std::string* out, const fb::TopicReportT& topic) {
    absl::StrAppendFormat(
        out, R"({"topic":%s,"types":[%s],"publisher":%s,"durable":%s,"authority":%s,"commit":%d)",
        JsonString(topic.name), absl::StrJoin(topic.types, ",", append_text),
        JsonString(topic.publisher), JsonBool(topic.durable), JsonBool(topic.authority),
        topic.commit);
    for (const TopicFigure& figure : Figures()) {
      const std::optional<uint64_t> value = figure.Of(topic);
      absl::StrAppend(out, ",\"", figure.name, "\":", value ? absl::StrCat(*value) : "null");
    }
    if (topic.publisher_link)
      absl::StrAppend(out, R"(,"publisher_link":)", LinkJson(*topic.publisher_link));
    if (topic.admin && with_subscribers(topic)) {
      absl::StrAppend(out, R"(,"subscribers":[)",
                      absl::StrJoin(topic.subscribers, ",", AppendSubscriber), "]");
    }
    *out += '}';
  };
  const fb::BrokerReportT& broker = report.broker;
  return absl::StrFormat(
      R"({"uptime_seconds":%.3f,"connections":%d,"topic_count":%d,"bytes_sent":%d,)"
      R"("bytes_received":%d,"upstreams":[%s],"refusals":{%s},"topics":[%s]})",
      broker.uptime_us / 1e6, broker.connections, broker.topics, broker.bytes_sent,
      broker.bytes_received, absl::StrJoin(broker.upstreams, ",", AppendUpstream),
      absl::StrJoin(broker.refusals, ",", append_tally),
      absl::StrJoin(report.topics, ",", append_topic));
}

}  // namespace mirrorbus::http
