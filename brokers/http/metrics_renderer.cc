#include "brokers/http/metrics_renderer.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "utf8.h"

namespace mirrorbus::http {
namespace {

class MetricFamilies {
 public:
  // As is usual in Prometheus, the name of a counter ends in _total, and that of a gauge does not.
  void Begin(const std::string& name, const char* help) {
    prometheus::MetricFamily& family = families_.emplace_back();
    family.name = absl::StrCat("mirrorbus_", name);
    family.help = help;
    family.type =
        name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
  }
  void Add(double value, std::vector<prometheus::ClientMetric::Label> labels) {
    prometheus::ClientMetric& metric = families_.back().metric.emplace_back();
    metric.label = std::move(labels);
    metric.counter.value = metric.gauge.value = value;
  }
  void Single(const char* name, const char* help, double value) {
    Begin(name, help);
    Add(value, {});
  }
  std::string Text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  std::vector<prometheus::MetricFamily> families_;
};

void AddUpstreams(const fb::BrokerReportT& broker, MetricFamilies& families) {
  using Upstream = const fb::UpstreamReportT&;
  const auto add = [&](std::string_view name, const char* help, const auto& value_of) {
    families.Begin("upstream_" + std::string(name), help);
    for (const auto& upstream : broker.upstreams)
      families.Add(value_of(*upstream), {{"endpoint", utf8::replace_invalid(upstream->endpoint)}});
  };
  if (broker.upstreams.empty()) return;
  add("connected", "1 while the upstream answers.", [](Upstream u) { return u.connected ? 1 : 0; });
  add("round_trip_seconds", "To the upstream and back.",
      [](Upstream u) { return u.link->round_trip_us / 1e6; });
  add("send_rate_bytes_per_second", "What the link has been seen to deliver to the upstream.",
      [](Upstream u) { return u.link->send_rate; });
  add("receive_rate_bytes_per_second", "What the link has been seen to deliver from the upstream.",
      [](Upstream u) { return u.link->receive_rate; });
  add("sent_bytes_total", "Bytes of all messages to the upstream.",
      [](Upstream u) { return u.link->bytes_sent; });
  add("received_bytes_total", "Bytes of all messages from the upstream.",
      [](Upstream u) { return u.link->bytes_received; });
}

}  // namespace

void MetricsRenderer::AssignLabels(const FullReport& report) {
  std::erase_if(labelled_, [&](const std::string& name) {
    return !std::ranges::binary_search(report.topics, name, {}, &fb::TopicReportT::name);
  });
  for (size_t i = 0; i < kFigureCount; ++i) {
    if (Figures()[i].kind != FigureKind::kCounter) rest_[i] = 0;
  }
  std::map<std::string, FigureValues> latest;
  for (const fb::TopicReportT& topic : report.topics) {
    if (labelled_.size() < kMaxTopicLabels && utf8::is_valid(topic.name))
      labelled_.insert(topic.name);
    if (labelled_.contains(topic.name)) continue;
    const FigureValues& last = last_of_rest_[topic.name];
    FigureValues& values = latest[topic.name];
    for (size_t i = 0; i < kFigureCount; ++i) {
      const TopicFigure& figure = Figures()[i];
      const uint64_t value = values[i] = figure.Of(topic).value_or(0);
      if (figure.kind == FigureKind::kWorst) {
        rest_[i] = std::max(rest_[i], value);
      } else {
        rest_[i] +=
            figure.kind == FigureKind::kCounter && value >= last[i] ? value - last[i] : value;
      }
    }
  }
  last_of_rest_ = std::move(latest);
}

std::string MetricsRenderer::Render(const FullReport& report, const HttpCounters& port,
                                    bool healthy) {
  AssignLabels(report);
  MetricFamilies families;
  families.Single("healthy", "1 while /healthz answers 200.", healthy ? 1 : 0);
  families.Single("uptime_seconds", "Time since the broker started.",
                  report.broker.uptime_us / 1e6);
  families.Single("connections", "Clients with a session.", report.broker.connections);
  families.Single("topics", "Topics in the broker.", report.broker.topics);
  families.Single("unlabelled_topics", "Topics that share the empty label.", last_of_rest_.size());
  families.Single("sent_bytes_total", "Bytes of all messages to clients.",
                  report.broker.bytes_sent);
  families.Single("received_bytes_total", "Bytes of all messages from clients.",
                  report.broker.bytes_received);
  AddUpstreams(report.broker, families);
  families.Begin("refusals_total", "Refusals by the broker.");
  for (const auto& tally : report.broker.refusals) {
    families.Add(tally->count, {{"reason", tally->name}});
  }
  families.Single("http_connections", "Connections to the HTTP port.", port.connections);
  families.Single("http_websockets", "WebSockets among those connections.", port.websockets);
  families.Begin("http_refusals_total", "Refusals by the HTTP port.");
  for (size_t i = 0; i < kRefusalNames.size(); ++i) {
    families.Add(port.refusals[i], {{"reason", kRefusalNames[i]}});
  }

  const bool has_rest = !last_of_rest_.empty() || rest_ != FigureValues{};
  for (size_t i = 0; i < kFigureCount; ++i) {
    const TopicFigure& figure = Figures()[i];
    families.Begin(absl::StrCat("topic_", figure.metric), figure.help);
    for (const std::string& name : labelled_) {
      const auto topic = std::ranges::lower_bound(report.topics, name, {}, &fb::TopicReportT::name);
      if (const auto value = figure.Of(*topic))
        families.Add(figure.InMetric(*value), {{"topic", name}});
    }
    if (has_rest) families.Add(figure.InMetric(rest_[i]), {{"topic", ""}});
  }
  return families.Text();
}

}  // namespace mirrorbus::http
