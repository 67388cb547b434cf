#include "brokers/directory/reporter.h"

#include <memory>
#include <string>
#include <utility>

#include "brokers/common/link_report.h"
#include "brokers/topic/topic_report.h"

namespace mirrorbus::broker {
namespace {

constexpr size_t kRowsPerReportPart = 256;  // Topics, their types and their subscribers.

// Cuts a report into parts.
class ReportWriter {
 public:
  ReportWriter(ClientSession& session, uint32_t channel, std::unique_ptr<fb::BrokerReportT> broker)
      : session_(session), channel_(channel) {
    part_.broker = std::move(broker);
  }

  void Add(std::unique_ptr<fb::TopicReportT> topic) {
    const std::string name = topic->name;
    auto subscribers = std::exchange(topic->subscribers, {});
    if (rows_ >= kRowsPerReportPart) Flush();
    rows_ += 1 + topic->types.size();
    part_.topics.push_back(std::move(topic));
    for (auto& subscriber : subscribers) {
      if (rows_++ >= kRowsPerReportPart) {
        Flush();
        part_.topics.push_back(std::make_unique<fb::TopicReportT>());
        part_.topics.back()->name = name;
      }
      part_.topics.back()->subscribers.push_back(std::move(subscriber));
    }
  }

  void Flush() {
    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(fb::ReportPart::Pack(builder, &part_));
    const uint8_t* bytes = builder.GetBufferPointer();
    session_.Post(fb::ReportT{.channel = channel_, .part = {bytes, bytes + builder.GetSize()}});
    part_ = {};
    rows_ = 0;
  }

 private:
  ClientSession& session_;
  const uint32_t channel_;
  fb::ReportPartT part_;
  size_t rows_ = 0;
};

std::unique_ptr<fb::BrokerReportT> TotalsOf(const Reporter& reporter, Time now) {
  auto broker = std::make_unique<fb::BrokerReportT>();
  const LinkStats traffic = reporter.sessions.Traffic();
  broker->uptime_us =
      std::chrono::floor<std::chrono::microseconds>(now - reporter.context.clock.start()).count();
  broker->connections = reporter.sessions.connections();
  broker->bytes_sent = traffic.bytes_sent;
  broker->bytes_received = traffic.bytes_received;
  for (const auto& [endpoints, uplink] : reporter.uplinks.all()) {
    auto& upstream = *broker->upstreams.emplace_back(std::make_unique<fb::UpstreamReportT>());
    upstream.endpoint = endpoints;
    upstream.connected = uplink.health().ok();
    upstream.link = LinkReportOf(uplink.link_stats());
  }
  RefusalCounts counts = reporter.sessions.refusals().counts();
  if (reporter.keys_refused)
    counts[static_cast<size_t>(Reason::kUnknownUser)] += reporter.keys_refused();
  for (size_t i = 0; i < counts.size(); ++i) {
    broker->refusals.push_back(
        std::make_unique<fb::TallyT>(fb::TallyT{.name = kReasonNames[i], .count = counts[i]}));
  }
  return broker;
}

}  // namespace

void Reporter::Start(ClientSession& session, const fb::Inspect& note, Time now) const {
  const SessionChannel id{&session, note.channel()};
  const size_t limit = context.options.limits.channels;
  if (scans.CountOf(session) >= limit) {
    return session.Refuse(id.channel, OverLimit(Reason::kChannels, limit,
                                                "this connection waits for too many reports"));
  }
  const Requester requester{session.login.principal};
  std::unique_ptr<fb::BrokerReportT> broker = TotalsOf(*this, now);
  fb::BrokerReportT& totals = *broker;  // The writer keeps it until the first part is sent.
  const auto writer = std::make_shared<ReportWriter>(session, id.channel, std::move(broker));
  const auto describe = [this, requester, writer](const std::string& name, const Topic* topic,
                                                  const storage::TopicRecord* record) {
    auto report = std::make_unique<fb::TopicReportT>();
    report->name = name;
    report->admin = context.policy.Allows(requester, Right::kAdmin, name);
    if (topic != nullptr) {
      DescribeTopic(*topic, *report);
    } else {
      report->types = record->types;
      report->durable = true;
      report->commit = record->commit;
      report->entities = record->entities;
      report->delivery = std::make_unique<fb::DeliveryT>();
    }
    const size_t rows = report->subscriber_count;
    writer->Add(std::move(report));
    return rows;
  };
  const TopicScan report{id, requester, ScanPrefix(wire::Text(note.prefix())), describe,
                         [&session, id, writer] {
                           writer->Flush();
                           session.End(id.channel, absl::OkStatus());
                         }};
  if (context.policy.OverseesAll(requester)) {
    totals.topics = topics.Count();
    return scans.Run(report);
  }
  // For anyone else the total counts only the topics that it may see, which takes a scan of all.
  const auto count = [&totals](const auto&...) -> size_t {
    ++totals.topics;
    return 0;
  };
  scans.Run({id, requester, "", count, [this, report] { scans.Run(report); }});
}

}  // namespace mirrorbus::broker
