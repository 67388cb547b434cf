// What a hub says about itself: listings, and reports.
#include "brokers/common/link_report.h"
#include "brokers/server/hub.h"
#include "report_generated.h"

namespace mirrorbus::broker {
namespace {

constexpr size_t kRowsPerReportPart = 256;  // Topics, their types and their subscribers.

// Cuts a report into parts.
class ReportWriter {
 public:
  ReportWriter(Seat seat, std::unique_ptr<fb::BrokerReportT> broker) : seat_(seat) {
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
    seat_.peer->Post(
        fb::ReportT{.channel = seat_.channel, .part = {bytes, bytes + builder.GetSize()}});
    part_ = {};
    rows_ = 0;
  }

 private:
  const Seat seat_;
  fb::ReportPartT part_;
  size_t rows_ = 0;
};

}  // namespace

bool Hub::MaySee(const ClientSession& peer, const Requester& asker, std::string_view topic,
                 bool admitted) const {
  if (asker.relayed() && !policy_.Allows(peer.login.principal, Right::kRelay, topic)) return false;
  return (admitted && policy_.Allows(asker, Right::kSubscribe, topic)) ||
         policy_.Oversees(asker, topic);
}

bool Hub::NeedsAdmission(const storage::Record& record) const {
  return record.admits || services_.Admits(record.name);
}

bool Hub::NeedsAdmission(const Topic& topic) const {
  return topic.admits() || services_.Admits(topic.name());
}

// True once it has come to the end.
bool Hub::RunSlice(TopicScan& scan) {
  ClientSession& peer = *scan.seat.peer;
  auto topic = topics_.lower_bound(scan.next_name);
  auto record = unloaded_.lower_bound(scan.next_name);
  for (size_t rows = 0;
       (topic != topics_.end() || record != unloaded_.end()) && !peer.link.broken(); ++rows) {
    const bool loaded =
        record == unloaded_.end() || (topic != topics_.end() && topic->first < record->first);
    const std::string& name = loaded ? topic->first : record->first;
    if (!name.starts_with(scan.prefix)) break;
    if (rows >= TopicScan::kRowsPerSlice) {
      scan.next_name = name;
      return false;
    }
    ++scan.visited;
    const bool admitted =
        loaded ? !NeedsAdmission(topic->second) || topic->second.gate().HasCleared(peer, scan.asker)
               : !NeedsAdmission(record->second);
    if ((loaded || record->second.durable()) && MaySee(peer, scan.asker, name, admitted))
      rows +=
          scan.visit(name, loaded ? &topic->second : nullptr, loaded ? nullptr : &record->second);
    if (loaded) {
      ++topic;
    } else {
      ++record;
    }
  }
  return true;
}

void Hub::Scan(TopicScan scan) {
  if (!RunSlice(scan)) return scans_.Add(std::move(scan));
  // It is more work than other requests, but a few must pass however many topics there are.
  ClientSession& peer = *scan.seat.peer;
  CheckRate(peer, peer.requests.SpendOnWork(
                      std::min(scan.visited / 2, options_.limits.requests_per_second / 16)));
  scan.finish();
}

void Hub::StartWatch(const fb::Watch& watch, const Requester& asker) {
  if (!Open(watch.channel())) return;
  // No name is longer, so the rest of a prefix could not matter.
  const std::string_view prefix = wire::Text(watch.prefix()).substr(0, 256);
  if (std::find(watchers_.begin(), watchers_.end(), sender_) == watchers_.end())
    watchers_.push_back(sender_);
  sender_->watches[watch.channel()] = {std::string(prefix), asker, !cluster_ || watch.local()};
  // A direct publisher has no directory, so its relay lists the topics that it holds.
  if (Surveys(watch.local()) && (upstream_ == nullptr || upstream_->direct() == nullptr))
    return StartSurvey(FanOutRequest::Kind::kWatch, watch.channel(), prefix, asker);
  const Seat seat{sender_, watch.channel()};
  const auto listing = std::make_shared<fb::ListingT>();
  listing->channel = seat.channel;
  sender_->watches[seat.channel].unsent = listing;
  const auto visit = [this, seat, listing](const std::string& name, const Topic* topic,
                                           const storage::Record* record) -> size_t {
    if (topic != nullptr && !topic->listed()) return 0;
    ClientSession::Watch& watching = seat.peer->watches.at(seat.channel);
    if (topic != nullptr && NeedsAdmission(*topic) && !policy_.Oversees(watching.asker, name))
      watching.admitted.insert(name);
    listing->topics.push_back(topic != nullptr ? topic->Entry() : EntryOfRecord(*record));
    if (listing->topics.size() < kTopicsPerListing) return 0;
    seat.peer->Post(*listing);
    listing->topics.clear();
    return 0;
  };
  Scan({seat, asker, std::string(prefix), visit, [seat, listing] {
          listing->complete = true;
          seat.peer->Post(std::move(*listing));
        }});
}

void Hub::OnListingChanged(Topic& topic) { TellWatchers(topic, /*changed=*/true); }

void Hub::TellWatchers(Topic& topic, bool changed) {
  const std::string& name = topic.name();
  const bool open = topic.listed() && !NeedsAdmission(topic);
  if (open && !changed) return;
  const bool was_open = changed && std::exchange(topic.marks.listed_openly, open);
  for (ClientSession* peer : watchers_) {
    for (auto& [channel, watch] : peer->watches) {
      if (!watch.local || !name.starts_with(watch.prefix) ||
          !MaySee(*peer, watch.asker, name, /*admitted=*/true))
        continue;
      bool shown = true;
      bool news = changed;
      if (!policy_.Oversees(watch.asker, name)) {
        const bool admitted =
            topic.listed() && !open && topic.gate().HasCleared(*peer, watch.asker);
        const bool was_admitted =
            admitted ? !watch.admitted.insert(name).second : watch.admitted.erase(name) != 0;
        shown = open || admitted;
        news = changed ? shown || was_open || was_admitted : admitted != was_admitted;
      }
      if (!news) continue;
      // What the first listing has gathered is older, and so goes ahead of this.
      if (const auto unsent = watch.unsent.lock(); unsent && !unsent->topics.empty()) {
        peer->Post(*unsent);
        unsent->topics.clear();
      }
      fb::ListingT listing;
      listing.channel = channel;
      listing.topics.push_back(
          shown ? topic.Entry()
                : std::make_unique<fb::TopicEntryT>(fb::TopicEntryT{.name = name, .gone = true}));
      peer->Post(std::move(listing));
    }
  }
}

void Hub::Inspect(const fb::Inspect& note) {
  if (!Open(note.channel())) return;
  if (scans_.CountOf(*sender_) >= options_.limits.channels) {
    return sender_->Refuse(note.channel(), OverLimit(Reason::kChannels, options_.limits.channels,
                                                     "this connection waits for too many reports"));
  }
  auto broker = std::make_unique<fb::BrokerReportT>();
  broker->uptime_us = std::chrono::floor<std::chrono::microseconds>(now_ - started_).count();
  broker->connections = peers_.size() - host_peers_;
  broker->bytes_sent = roster_.past_bytes_sent;
  broker->bytes_received = roster_.past_bytes_received;
  for (const auto& [route, peer] : peers_) {
    if (peer.is_host()) continue;
    broker->bytes_sent += peer.replicas.link_stats.bytes_sent;
    broker->bytes_received += peer.replicas.link_stats.bytes_received;
  }
  for (const auto& [endpoints, uplink] : uplinks_) {
    auto& upstream = *broker->upstreams.emplace_back(std::make_unique<fb::UpstreamReportT>());
    upstream.endpoint = endpoints;
    upstream.connected = uplink.health().ok();
    upstream.link = LinkReportOf(uplink.link_stats());
  }
  RefusalCounts counts = refusals_;
  if (keys_refused_) counts[static_cast<size_t>(Reason::kUnknownUser)] += keys_refused_();
  for (size_t i = 0; i < counts.size(); ++i) {
    broker->refusals.push_back(
        std::make_unique<fb::TallyT>(fb::TallyT{.name = kReasonNames[i], .count = counts[i]}));
  }
  const Seat seat{sender_, note.channel()};
  const Requester asker{sender_->login.principal};
  fb::BrokerReportT& totals = *broker;  // It goes with the first part.
  const auto writer = std::make_shared<ReportWriter>(seat, std::move(broker));
  const auto describe = [this, asker, writer](const std::string& name, const Topic* topic,
                                              const storage::Record* record) {
    auto report = std::make_unique<fb::TopicReportT>();
    report->name = name;
    report->admin = policy_.Allows(asker, Right::kAdmin, name);
    if (topic != nullptr) {
      topic->Describe(report->admin, *report);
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
  const TopicScan report{seat, asker, std::string(wire::Text(note.prefix()).substr(0, 256)),
                         describe, [seat, writer] {
                           writer->Flush();
                           seat.peer->End(seat.channel, absl::OkStatus());
                         }};
  if (policy_.OverseesAll(asker)) {
    totals.topics = CountTopics();
    return Scan(report);
  }
  const auto count = [&totals](const auto&...) -> size_t {
    ++totals.topics;
    return 0;
  };
  Scan({seat, asker, "", count, [this, report] { Scan(report); }});
}

Hub::Stats Hub::stats() const {
  Stats stats{.loaded_topics = topics_.size(),
              .closing_sessions = ended_peers_.size(),
              .deferred_flushes = deferred_flushes_,
              .heavy = offloaders_.counters()};
  for (const auto& [name, topic] : topics_) {
    stats.history_bytes += topic.source().history().bytes();
    stats.divergences += topic.divergences();
  }
  for (const auto& [route, peer] : peers_) {
    stats.most_unread_bytes =
        std::max<size_t>(stats.most_unread_bytes, peer.link.window().flight());
  }
  return stats;
}

}  // namespace mirrorbus::broker
