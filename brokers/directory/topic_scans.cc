#include "brokers/directory/topic_scans.h"

#include <algorithm>
#include <utility>

#include "brokers/directory/listing_visibility.h"

namespace mirrorbus::broker {

size_t TopicScans::CountOf(const ClientSession& session) const {
  const uint64_t number = session.link.session();
  return std::distance(scans_.lower_bound({number, 0}), scans_.upper_bound({number, UINT32_MAX}));
}

void TopicScans::Cancel(const ClientSession& session, std::optional<uint32_t> channel) {
  const uint64_t number = session.link.session();
  scans_.erase(scans_.lower_bound({number, channel.value_or(0)}),
               scans_.upper_bound({number, channel.value_or(UINT32_MAX)}));
}

bool TopicScans::RunSlice(TopicScan& scan) const {
  const ClientSession& session = *scan.id.session;
  auto topic = topics_.loaded().lower_bound(scan.next_name);
  auto record = topics_.unloaded().lower_bound(scan.next_name);
  for (size_t rows = 0; !session.link.broken(); ++rows) {
    const bool has_topic = topic != topics_.loaded().end();
    const bool has_record = record != topics_.unloaded().end();
    if (!has_topic && !has_record) break;
    const bool loaded = !has_record || (has_topic && topic->first < record->first);
    const std::string& name = loaded ? topic->first : record->first;
    if (!name.starts_with(scan.prefix)) break;
    if (rows >= TopicScan::kRowsPerSlice) {
      scan.next_name = name;
      return false;
    }
    ++scan.visited;
    const ListingVisibility visibility =
        VisibilityOf(name, scan.requester, session.login.principal, context_.policy);
    if (loaded) {
      const Topic& each = topic++->second;
      if (IsShown(visibility,
                  !topics_.NeedsAdmission(each) || each.subscriptions().admission().HasAdmitted(
                                                       session.link.session(), scan.requester)))
        rows += scan.visit(name, &each, nullptr);
    } else if (const storage::TopicRecord& each = record++->second;
               each.durable() && IsShown(visibility, !topics_.NeedsAdmission(each))) {
      rows += scan.visit(name, nullptr, &each);
    }
  }
  return true;
}

void TopicScans::Run(TopicScan scan) {
  if (!RunSlice(scan)) {
    const ChannelId id = scan.id;
    scans_.insert_or_assign(id, std::move(scan));
    return;
  }
  // A scan is more work than other requests, but a few must pass however many topics there are.
  ClientSession& session = *scan.id.session;
  const Limits& limits = context_.options.limits;
  const size_t work = std::min(scan.visited / 2, limits.requests_per_second / 16);
  session.CheckRate(session.requests.SpendOnWork(work), limits);
  scan.finish();
}

void TopicScans::Continue() {
  if (scans_.empty()) return;
  const auto next = scans_.upper_bound(last_);
  auto node = scans_.extract(next != scans_.end() ? next : scans_.begin());
  last_ = node.key();
  Run(std::move(node.mapped()));
}

}  // namespace mirrorbus::broker
