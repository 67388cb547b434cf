#include "brokers/topic/topic_report.h"

#include <algorithm>

#include "brokers/common/link_report.h"

namespace mirrorbus::broker {
namespace {

std::unique_ptr<fb::DeliveryT> DeliveryOf(const sync::Sender::Counters& counters) {
  return std::make_unique<fb::DeliveryT>(
      fb::DeliveryT{.frames = counters.frames,
                    .bytes = counters.bytes,
                    .conflated = counters.conflated,
                    .resends = counters.resends,
                    .repairs = counters.repairs,
                    .baselines = counters.baselines,
                    .divergences = counters.divergences,
                    .requests_dropped = counters.requests_dropped});
}

fb::SubscriberState StateOf(const sync::Sender& sender, const sync::Link& link) {
  if (sender.pushing() && !sender.window_open()) return fb::SubscriberState::Stalled;
  if (sender.confirmed() == 0) return fb::SubscriberState::Joining;
  if (!sender.pushing()) return fb::SubscriberState::Repairing;
  return link.window().overdue() ? fb::SubscriberState::Stalled : fb::SubscriberState::Live;
}

void DescribeSubscriber(const Topic& topic, const Subscription& subscription, uint64_t ticket,
                        fb::TopicReportT& report) {
  if (subscription.takeover || subscription.relayed()) return;
  const TopicContext& context = topic.context();
  const sync::Sender* sender = topic.subscribers().SenderOf(subscription.id);
  const bool fed = sender != nullptr && topic.subscribers().serving();
  const LinkStats& link = context.sessions.LinkStatsOf(subscription.id);
  const uint64_t lag_us = fed ? ReportedMicros(sender->LagAt(context.now)) : 0;
  report.worst_lag = std::max(report.worst_lag, fed ? sender->lag() : 0);
  report.worst_lag_us = std::max(report.worst_lag_us, lag_us);
  report.worst_round_trip_us =
      std::max(report.worst_round_trip_us, ReportedMicros(link.round_trip));
  if (!report.admin) return;
  const ViewRequest& request = subscription.request;
  auto& row = *report.subscribers.emplace_back(std::make_unique<fb::SubscriberReportT>());
  row.id = ticket;
  row.lag_us = lag_us;
  row.link = LinkReportOf(link);
  row.user = subscription.user();
  row.client = static_cast<uint64_t>(request.client.value_or(ClientId{}));
  using Admission = SubscriberAdmission::AdmissionState;
  const Admission admission = topic.subscriptions().admission().StateOf(ticket);
  row.state = admission == Admission::kAwaitsService || admission == Admission::kAwaitsAuthority
                  ? fb::SubscriberState::Applying
                  : fb::SubscriberState::Waiting;
  if (request.stream) row.riders = topic.subscribers().relayed().CountOf(subscription.id.session);
  row.max_window_frames = sync::Sender::kWindowFrames;
  row.max_window_bytes = sync::Sender::kWindowBytes;
  if (request.view && !state::Covers(*request.view, state::kPublicCells))
    row.cells = request.view->size();
  row.min_interval_us = ReportedMicros(subscription.min_interval);
  row.delivery = DeliveryOf(sender != nullptr ? sender->counters() : sync::Sender::Counters());
  if (!fed) return;
  row.state = StateOf(*sender, context.sessions.LinkOf(subscription.id));
  row.lag = sender->lag();
  row.window_frames = sender->unacked_frames();
  row.window_bytes = sender->unacked_bytes();
}

}  // namespace

std::unique_ptr<fb::TopicEntryT> EntryOfTopic(const Topic& topic) {
  auto entry = std::make_unique<fb::TopicEntryT>();
  entry->name = topic.name();
  entry->gone = !topic.part().listed();
  entry->has_publisher = topic.part().has_publisher();
  entry->subscribers = topic.subscriptions().count();
  if (const storage::TopicRecord* record = topic.stored()) {
    entry->types = record->types;
    entry->commit = record->commit;
    entry->entities = record->entities;
  } else if (const state::Store* held = topic.part().store()) {
    entry->types = held->ListedTypes();
    entry->commit = held->head.published;
    entry->entities = held->ListedEntities();
  }
  return entry;
}

void DescribeTopic(const Topic& topic, fb::TopicReportT& report) {
  const TopicContext& context = topic.context();
  const std::unique_ptr<fb::TopicEntryT> entry = EntryOfTopic(topic);
  report.types = std::move(entry->types);
  report.commit = entry->commit;
  report.entities = entry->entities;
  report.has_publisher = entry->has_publisher;
  report.subscriber_count = entry->subscribers;
  if (const state::Store* store = topic.part().store()) {
    if (store->freshness.known())
      report.age_us = ReportedMicros(context.now - std::min(store->freshness.as_of, context.now));
    report.authority = store->origin().authority;
    if (topic.remote() != nullptr) report.state_bytes = store->MemoryBytes();
  }
  if (const LocalTopic* local = topic.local()) {
    report.durable = local->durable();
    report.state_bytes = local->MemoryBytes();
    if (report.admin && local->has_publisher()) {
      report.publisher = local->holder().requester.user;
      if (!local->holder().from_host())
        report.publisher_link = LinkReportOf(context.sessions.LinkStatsOf(local->holder().id));
    }
  }
  const IngestCounters ingest = topic.counters();
  const SubscriberSet& subscribers = topic.subscribers();
  report.commits = ingest.commits;
  report.bytes_in = ingest.bytes;
  report.divergences = ingest.divergences;
  report.frames_abandoned = ingest.frames_abandoned;
  report.inputs_dropped = ingest.inputs_dropped + subscribers.authority().inputs_dropped();
  report.history_bytes = subscribers.source().history().bytes();
  report.history_overflows = subscribers.source().history_overflows();
  report.transfers_dropped = subscribers.interrupted().dropped();
  report.delivery = DeliveryOf(subscribers.delivered());
  topic.subscriptions().ForEach([&](const Subscription& subscription, uint64_t ticket) {
    DescribeSubscriber(topic, subscription, ticket, report);
  });
}

}  // namespace mirrorbus::broker
