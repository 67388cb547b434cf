// What listings and reports say about a topic.
#include "brokers/common/link_report.h"
#include "brokers/topic/topic.h"
#include "report_generated.h"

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

size_t MemoryOf(const state::Store* store) { return store != nullptr ? store->MemoryBytes() : 0; }

fb::SubscriberState StateOf(const sync::Sender& sender, const sync::Link& link) {
  if (sender.pushing() && !sender.window_open()) return fb::SubscriberState::Stalled;
  if (sender.confirmed() == 0) return fb::SubscriberState::Joining;
  if (!sender.pushing()) return fb::SubscriberState::Repairing;
  return link.window().overdue() ? fb::SubscriberState::Stalled : fb::SubscriberState::Live;
}

}  // namespace

std::unique_ptr<fb::TopicEntryT> Topic::Entry() const {
  auto entry = std::make_unique<fb::TopicEntryT>();
  entry->name = name_;
  entry->gone = !listed();
  entry->has_publisher = branch_ ? branch_->has_publisher() : has_publisher();
  entry->subscribers = gate_.subscribers();
  if (const storage::Record* record = stored()) {
    entry->types = record->types;
    entry->commit = record->commit;
    entry->entities = record->entities;
  } else if (const state::Store* held = store()) {
    for (const schema::TypePtr& type : held->origin().types) entry->types.push_back(type->name);
    entry->commit = held->head.published;
    entry->entities = held->entities();
  }
  return entry;
}

void Topic::Describe(bool for_admin, fb::TopicReportT& report) const {
  const std::unique_ptr<fb::TopicEntryT> entry = Entry();
  report.types = std::move(entry->types);
  report.commit = entry->commit;
  report.entities = entry->entities;
  report.has_publisher = entry->has_publisher;
  if (for_admin && has_publisher()) {
    report.publisher = claims_.holder()->asker.user;
    if (const ClientSession& peer = *claims_.holder()->seat.peer; !peer.is_host())
      report.publisher_link = LinkReportOf(peer.replicas.link_stats);
  }
  if (store() != nullptr && store()->freshness.known())
    report.age_us = ReportedMicros(setting_.now - std::min(store()->freshness.as_of, setting_.now));
  report.durable = keeper_ != nullptr;
  report.authority = store() != nullptr && store()->origin().authority;
  report.state_bytes =
      MemoryOf(replica_->store()) + MemoryOf(keeper_ || branch_ ? store() : nullptr);
  report.history_bytes = source_.history().bytes();
  const RemoteTopic::Counters relayed = branch_ ? branch_->counters() : RemoteTopic::Counters();
  report.commits = commits_ + relayed.commits;
  report.bytes_in = past_bytes_ + replica_->stats().bytes + relayed.bytes;
  report.subscriber_count = gate_.subscribers();
  report.divergences = divergences();
  report.history_overflows = source_.history_overflows();
  report.inputs_dropped =
      audience_.inputs_dropped() + past_inputs_dropped_ + relayed.inputs_dropped;
  report.transfers_dropped = audience_.interrupted().dropped();
  report.frames_abandoned =
      past_frames_abandoned_ + replica_->stats().frames_abandoned + relayed.frames_abandoned;
  report.delivery = DeliveryOf(audience_.delivered());
  gate_.ForEach([&](const Subscription& subscription, uint64_t id, bool applying) {
    if (subscription.takeover || subscription.rider()) return;
    const sync::Sender* sender = subscription.seat.peer->link.FindSender(subscription.seat.channel);
    const bool fed = sender != nullptr && source_.ready();
    report.worst_lag = std::max(report.worst_lag, fed ? sender->lag() : 0);
    const LinkStats& link = subscription.seat.peer->replicas.link_stats;
    const uint64_t lag_us = fed ? ReportedMicros(sender->LagAt(setting_.now)) : 0;
    report.worst_lag_us = std::max(report.worst_lag_us, lag_us);
    report.worst_round_trip_us =
        std::max(report.worst_round_trip_us, ReportedMicros(link.round_trip));
    if (!for_admin) return;
    auto& row = *report.subscribers.emplace_back(std::make_unique<fb::SubscriberReportT>());
    row.id = id;
    row.lag_us = lag_us;
    row.link = LinkReportOf(link);
    row.user = subscription.user();
    row.client = static_cast<uint64_t>(subscription.wish.client.value_or(ClientId{}));
    row.state = fed        ? StateOf(*sender, subscription.seat.peer->link)
                : applying ? fb::SubscriberState::Applying
                           : fb::SubscriberState::Waiting;
    if (subscription.wish.stream)
      row.riders = audience_.riders().CountOf(subscription.seat.key().first);
    row.max_window_frames = sync::Sender::kWindowFrames;
    row.max_window_bytes = sync::Sender::kWindowBytes;
    if (const auto& view = subscription.wish.view;
        view && !state::Covers(*view, state::kPublicCells))
      row.cells = view->size();
    row.min_interval_us = ReportedMicros(subscription.min_interval);
    row.delivery = DeliveryOf(sender != nullptr ? sender->counters() : sync::Sender::Counters());
    if (!fed) return;
    row.lag = sender->lag();
    row.window_frames = sender->unacked_frames();
    row.window_bytes = sender->unacked_bytes();
  });
}

}  // namespace mirrorbus::broker
