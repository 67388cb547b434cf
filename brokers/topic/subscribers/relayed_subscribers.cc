#include "brokers/topic/subscribers/relayed_subscribers.h"

namespace mirrorbus::broker {

size_t RelayedSubscribers::CountOf(uint64_t relay) const {
  const auto party = parties_.find(relay);
  return party == parties_.end() ? 0 : party->second.riders;
}

const Subscription* RelayedSubscribers::Find(Seat seat) const {
  const auto found = riders_.find(seat.key());
  return found == riders_.end() ? nullptr : found->second.subscription;
}

void RelayedSubscribers::Add(const Subscription& subscription) {
  const Seat::Key key = subscription.seat.key();
  riders_[key].subscription = &subscription;
  ++parties_[key.first].riders;
  changed.insert(key.first);
  Review(subscription.seat);
}

void RelayedSubscribers::Remove(Seat seat) {
  auto rider = riders_.extract(seat.key());
  const uint64_t relay = rider.key().first;
  unreviewed_.erase(rider.key());
  Party& party = parties_.at(relay);
  if (--party.riders == 0 && party.viewers.empty()) parties_.erase(relay);
  if (!rider.mapped().cells.empty()) departed_.emplace_back(relay, std::move(rider.mapped()));
}

void RelayedSubscribers::ReviewLater(Seat seat) {
  if (riders_.contains(seat.key())) unreviewed_.insert(seat.key());
}

size_t RelayedSubscribers::CatchUp() {
  if (!unreviewed_.empty()) {
    const Rider& rider = riders_.at(unreviewed_.extract(unreviewed_.begin()).value());
    const size_t before = rider.cells.size();
    Review(rider.subscription->seat);
    return before + rider.cells.size();
  }
  auto [relay, rider] = std::move(departed_.back());
  departed_.pop_back();
  const size_t cells = rider.cells.size();
  Show(relay, rider, {});
  if (const Party& party = parties_.at(relay); party.riders == 0 && party.viewers.empty())
    parties_.erase(relay);
  return cells;
}

void RelayedSubscribers::Show(uint64_t relay, Rider& rider, state::CellSet cells) {
  if (cells == rider.cells) return;
  std::map<Cell, uint32_t>& viewers = parties_.at(relay).viewers;
  for (const Cell cell : cells) {
    if (viewers[cell]++ != 0) continue;
    index_.AddRelay(cell);
    changed.insert(relay);
  }
  for (const Cell cell : std::exchange(rider.cells, std::move(cells))) {
    if (--viewers[cell] != 0) continue;
    viewers.erase(cell);
    index_.RemoveRelay(cell);
    changed.insert(relay);
  }
}

void RelayedSubscribers::Review(Seat seat) {
  const auto found = riders_.find(seat.key());
  if (found == riders_.end() || !source_.ready()) return;
  const state::Store& store = source_.store();
  const ViewRequest& wish = found->second.subscription->wish;
  // The index says whose records a commit touched.
  if (store.origin().assigns_views) index_.Activate(store);
  // For one that sees it all, its relay asks for a whole stream.
  Show(found->first.first, found->second,
       wish.IsWhole(store) ? state::CellSet() : wish.Allowed(store));
}

void RelayedSubscribers::ReviewAll() {
  for (const auto& [key, rider] : riders_) Review(rider.subscription->seat);
}

std::optional<state::CellSet> RelayedSubscribers::CellsOf(uint64_t relay) const {
  state::CellSet cells;
  const auto party = parties_.find(relay);
  if (party == parties_.end()) return cells;
  const std::map<Cell, uint32_t>& viewers = party->second.viewers;
  // The public cells sort before the one that stands for them all.
  const auto all_public = viewers.find(state::kPublicCells);
  for (auto it = all_public != viewers.end() ? all_public : viewers.begin(); it != viewers.end();
       ++it) {
    if (cells.size() == state::kMaxSetCells) return std::nullopt;
    cells.push_back(it->first);
  }
  return cells;
}

}  // namespace mirrorbus::broker
