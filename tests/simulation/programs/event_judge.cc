#include "tests/simulation/programs/event_judge.h"

#include <algorithm>
#include <utility>

namespace mirrorbus::sim {

EventJudge::EventJudge(const Net& net, Mirror& mirror, const PublishOptions& topic,
                       const Ledger& ledger)
    : net_(net), mirror_(mirror), topic_(topic), ledger_(ledger), subscribed_at_(net.now()) {
  for (const Cell cell : kAssignable) cells_[cell];
  cells_[0];
  if (const std::optional<ClientId> client = mirror.client_id()) cells_[PrivateCellOf(*client)];
  mirror.OnEvent<Unit>([this](const mb::UnitView& event, const EventInfo& info) {
    arrivals_.push_back({PrintOf(event), info.tick});
  });
  mirror.OnEventsMissed([this](uint64_t count) { missed_ += count; });
}

void EventJudge::OnUnverified() const {
  Require(arrivals_.empty() && missed_ == 0, "events come only with a verified state");
}

void EventJudge::OnVerified(const std::function<uint64_t(Cell)>& tick_of_cell,
                            const std::optional<std::vector<Cell>>& wished_view) {
  const uint64_t tick = mirror_.last_commit().tick;
  std::vector<Owed> owed;
  bool lagging = false;
  for (auto& [cell, known] : cells_) {
    if (mirror_.HasCell(cell)) {
      AddOwed(cell, tick_of_cell(cell), owed);
      known.followed = true;
      lagging |= tick_of_cell(cell) != tick;
    } else if (cell != 0 && (topic_.assign_views || cell > kMaxCell ||
                             (wished_view && std::ranges::count(*wished_view, cell) == 0))) {
      untold_may_lapse_ |= std::exchange(known.followed, false) && untold_ != 0;
    } else {
      lagging |= known.followed;
    }
  }
  std::ranges::sort(owed, {}, [](const Owed& each) { return std::pair(each.tick, each.place); });
  auto arrival = arrivals_.begin();
  for (const Owed& each : owed) {
    if (arrival != arrivals_.end() && arrival->print == each.event->print) {
      Require(arrival++->tick == each.tick, "an event names the commit that emitted it");
      CheckArrival(each);
    } else {
      CheckAbsence(each);
    }
  }
  Require(arrival == arrivals_.end(),
          "an event arrives once, in order, after its state, and only where it is owed");
  untold_may_lapse_ |= publisher_ == 0 || std::ranges::any_of(owed, &Owed::optional) ||
                       (untold_ != 0 && publisher_ != ledger_[tick].publisher);
  untold_ += owed.size() - arrivals_.size();
  Require(missed_ <= untold_, "a mirror is never told of more events than it missed");
  untold_ -= missed_;
  // A batch that has gone leaves a lagging cell at once, and is counted when that cell catches up.
  Require(untold_ == 0 || untold_may_lapse_ || lagging,
          "a mirror is told exactly how many events it missed");
  if (!lagging) untold_ = 0;
  untold_may_lapse_ &= untold_ != 0;
  delivered_ += arrivals_.size();
  arrivals_.clear();
  missed_ = 0;
  publisher_ = ledger_[tick].publisher;
}

void EventJudge::AddOwed(Cell cell, uint64_t held_tick, std::vector<Owed>& owed) {
  FollowedCell& known = cells_[cell];
  const bool own = mirror_.client_id() && cell == PrivateCellOf(*mirror_.client_id());
  for (std::optional<uint64_t> tick = held_tick; tick && known.ticks.insert(*tick).second;
       tick = ledger_[*tick].parent) {
    if (publisher_ != 0 && !known.followed) continue;
    const Snapshot& commit = ledger_[*tick];
    const bool optional =
        publisher_ == 0 ? !own : commit.publisher != publisher_ && commit.time < subscribed_at_;
    for (size_t place = 0; place < commit.events.size(); ++place) {
      if (commit.events[place].print.cell == cell)
        owed.push_back({*tick, place, &commit.events[place], held_tick, optional});
    }
  }
}

void EventJudge::CheckArrival(const Owed& owed) const {
  const Duration age = ledger_[owed.held_tick].time - ledger_[owed.tick].time;
  Require(age <= owed.event->lifetime.value_or(Duration::max()),
          "no event arrives after its lifetime");
  // Faults can spoil any estimate of a clock, but not this bound.
  const Duration waited = net_.now() - subscribed_at_;
  Require(publisher_ != 0 || age <= waited + waited / 1000 + std::chrono::milliseconds(1),
          "a joiner gets no event from before it joined");
}

void EventJudge::CheckAbsence(const Owed& owed) const {
  const Duration age = ledger_[mirror_.last_commit().tick].time - ledger_[owed.tick].time;
  Require(owed.optional || owed.event->lifetime || age > topic_.event_retention ||
              topic_.event_bytes < PublishOptions().event_bytes,
          "an event that is still kept arrives");
}

}  // namespace mirrorbus::sim
