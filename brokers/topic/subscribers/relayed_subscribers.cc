#include "brokers/topic/subscribers/relayed_subscribers.h"

namespace mirrorbus::broker {

size_t RelayedSubscribers::CountOf(uint64_t relay) const {
  const auto entry = relays_.find(relay);
  return entry == relays_.end() ? 0 : entry->second.subscribers;
}

const Subscription* RelayedSubscribers::Find(ChannelId id) const {
  const auto found = viewers_.find(id);
  return found == viewers_.end() ? nullptr : found->second.subscription;
}

void RelayedSubscribers::Add(const Subscription& subscription) {
  viewers_[subscription.id].subscription = &subscription;
  ++relays_[subscription.id.session].subscribers;
  changed.insert(subscription.id.session);
  Review(subscription.id);
}

void RelayedSubscribers::Remove(ChannelId id) {
  auto viewer = viewers_.extract(id);
  const uint64_t relay = viewer.key().session;
  unreviewed_.erase(viewer.key());
  Relay& entry = relays_.at(relay);
  if (--entry.subscribers == 0 && entry.viewer_counts.empty()) relays_.erase(relay);
  if (!viewer.mapped().cells.empty()) departed_.emplace_back(relay, std::move(viewer.mapped()));
}

void RelayedSubscribers::ReviewLater(ChannelId id) {
  if (viewers_.contains(id)) unreviewed_.insert(id);
}

size_t RelayedSubscribers::DoOnePostponed() {
  if (!unreviewed_.empty()) {
    const Viewer& viewer = viewers_.at(unreviewed_.extract(unreviewed_.begin()).value());
    const size_t before = viewer.cells.size();
    Review(viewer.subscription->id);
    return before + viewer.cells.size();
  }
  auto [relay, viewer] = std::move(departed_.back());
  departed_.pop_back();
  const size_t cells = viewer.cells.size();
  SetCells(relay, viewer, {});
  if (const Relay& entry = relays_.at(relay); entry.subscribers == 0 && entry.viewer_counts.empty())
    relays_.erase(relay);
  return cells;
}

void RelayedSubscribers::SetCells(uint64_t relay, Viewer& viewer, state::CellSet cells) {
  if (cells == viewer.cells) return;
  std::map<Cell, uint32_t>& viewer_counts = relays_.at(relay).viewer_counts;
  for (const Cell cell : cells) {
    if (viewer_counts[cell]++ != 0) continue;
    index_.AddRelay(cell);
    changed.insert(relay);
  }
  for (const Cell cell : std::exchange(viewer.cells, std::move(cells))) {
    if (--viewer_counts[cell] != 0) continue;
    viewer_counts.erase(cell);
    index_.RemoveRelay(cell);
    changed.insert(relay);
  }
}

void RelayedSubscribers::Review(ChannelId id) {
  const auto found = viewers_.find(id);
  if (found == viewers_.end() || !source_.ready()) return;
  const state::Store& store = source_.store();
  const ViewRequest& request = found->second.subscription->request;
  // The index says whose records a commit touched.
  if (store.origin().assigns_views) index_.Activate(store);
  // A subscriber that sees the whole topic adds no cells: its relay asks for a whole stream.
  SetCells(found->first.session, found->second,
           request.IsWhole(store) ? state::CellSet() : request.Allowed(store).cells);
}

void RelayedSubscribers::ReviewAllLater() {
  for (const auto& [id, viewer] : viewers_) unreviewed_.insert(id);
}

std::optional<state::CellSet> RelayedSubscribers::CellsOf(uint64_t relay) const {
  state::CellSet cells;
  const auto entry = relays_.find(relay);
  if (entry == relays_.end()) return cells;
  const std::map<Cell, uint32_t>& viewer_counts = entry->second.viewer_counts;
  // The public cells sort before the one that stands for them all.
  const auto all_public = viewer_counts.find(state::kPublicCells);
  for (auto it = all_public != viewer_counts.end() ? all_public : viewer_counts.begin();
       it != viewer_counts.end(); ++it) {
    if (cells.size() == state::kMaxSetCells) return std::nullopt;
    cells.push_back(it->first);
  }
  return cells;
}

}  // namespace mirrorbus::broker
