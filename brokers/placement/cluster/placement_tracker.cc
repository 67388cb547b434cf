#include "brokers/placement/cluster/placement_tracker.h"

#include <algorithm>

namespace mirrorbus::cluster {

using broker::HomeKind;

void PlacementTracker::Locate(const std::string& topic) {
  places_[topic] = {};
  asking_.insert(topic);
  unwanted_.erase(topic);
  update.homes.erase(topic);
}

void PlacementTracker::Forget(const std::string& topic) {
  const auto place = places_.find(topic);
  if (place == places_.end()) return;
  if (place->second.kind != HomeKind::kAway) unwanted_[topic] = wire::Time();
  places_.erase(place);
  asking_.erase(topic);
  update.homes.erase(topic);
}

std::vector<std::string> PlacementTracker::ToClaim(size_t most) const {
  return {asking_.begin(), std::next(asking_.begin(), std::min(most, asking_.size()))};
}

std::vector<std::string> PlacementTracker::ToRelease(size_t most, wire::Time now) const {
  std::vector<std::string> topics;
  for (const auto& [topic, due] : unwanted_) {
    if (topics.size() == most) break;
    if (now >= due) topics.push_back(topic);
  }
  return topics;
}

void PlacementTracker::OnReleased(const std::vector<std::string>& topics) {
  for (const std::string& topic : topics) unwanted_.erase(topic);
}

void PlacementTracker::ClearHome(const std::string& topic, Place& place) {
  if (std::exchange(place, {}).kind != HomeKind::kUnknown) update.homes[topic] = {};
}

void PlacementTracker::OnRow(const PlacementRow& row, bool claimed, wire::Time now) {
  const std::string& topic = row.topic;
  highest_fence_ = std::max(highest_fence_, row.fence);
  if (row.stored) stored_.insert(topic);
  if (row.stored || stored_.erase(topic) != 0) update.stored[topic] = row.stored;

  const bool here = row.broker == broker_;
  const auto found = places_.find(topic);
  if (found == places_.end()) {
    if (here) unwanted_.try_emplace(topic, now + linger_);
    return;
  }
  Place& place = found->second;
  if (here && place.kind == HomeKind::kHere && place.fence == row.fence) return;
  if (row.broker == 0 || (here && !claimed)) {
    ClearHome(topic, place);
    asking_.insert(topic);
    return;
  }
  asking_.erase(topic);
  if (here) {
    place = {HomeKind::kHere, broker_, row.fence};
    update.homes[topic] = {.kind = HomeKind::kHere, .fence = place.fence, .stored = row.stored};
  } else if (row.endpoint == endpoint_) {
    // The home is the broker that had this address before. The row changes once its lease ends.
    ClearHome(topic, place);
  } else if (place.broker != row.broker) {
    place = {HomeKind::kAway, row.broker};
    update.homes[topic] = {.kind = HomeKind::kAway, .endpoint = row.endpoint};
  }
}

void PlacementTracker::OnPage(const std::string& after,
                              const std::vector<storage::TopicRecord>& page, bool last_page) {
  const auto first = stored_.upper_bound(after);
  const auto end = last_page ? stored_.end() : stored_.upper_bound(page.back().name);
  for (auto topic = first; topic != end; ++topic) update.stored[*topic].reset();
  stored_.erase(first, end);
  for (const storage::TopicRecord& record : page) {
    stored_.insert(record.name);
    update.stored[record.name] = record;
  }
}

void PlacementTracker::OnBrokers(std::set<uint64_t> brokers) {
  const bool none_left = std::ranges::includes(brokers, brokers_);
  brokers_ = std::move(brokers);
  if (none_left) return;
  for (const auto& [topic, place] : places_) {
    if (place.kind != HomeKind::kHere && !brokers_.contains(place.broker)) asking_.insert(topic);
  }
}

void PlacementTracker::Resynchronise(bool expelled) {
  for (auto& [topic, place] : places_) {
    if (place.kind == HomeKind::kHere && !expelled) continue;
    if (place.kind == HomeKind::kHere) ClearHome(topic, place);
    asking_.insert(topic);
  }
}

}  // namespace mirrorbus::cluster
