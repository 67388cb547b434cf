#include "brokers/topic/views/view_tiers.h"

#include <algorithm>
#include <tuple>

#include "lib/wire/groups/group_writer.h"

namespace mirrorbus::broker {
namespace {

// A stamp that a frame needs beside the sections of its cells.
struct CrossingStamp {
  uint32_t collection = 0;
  state::Id id;
  state::GroupKind kind = state::GroupKind::kWhole;
  Cell left = 0;
  friend auto operator<=>(const CrossingStamp&, const CrossingStamp&) = default;
};

state::ChangeSet GroupCrossings(std::vector<CrossingStamp> stamps) {
  std::sort(stamps.begin(), stamps.end());
  stamps.erase(std::unique(stamps.begin(), stamps.end()), stamps.end());
  state::ChangeSet changes;
  state::ChangeSetBuilder builder;
  for (size_t i = 0; i < stamps.size(); ++i) {
    const CrossingStamp& stamp = stamps[i];
    IsDeparture(stamp.kind) ? builder.Depart(stamp.kind, stamp.id, stamp.left)
                            : builder.Whole(stamp.id);
    if (i + 1 == stamps.size() || stamps[i + 1].collection != stamp.collection)
      builder.Finish(stamp.collection, changes);
  }
  return changes;
}

}  // namespace

void ViewTiers::SetPlan(std::shared_ptr<const state::TierPlan> plan) {
  plan_ = std::move(plan);
  schedule_.SetIntervals(plan_->intervals);
  cell_tiers_.clear();
  for (const ViewedCell& viewed : viewed_) cell_tiers_.push_back(plan_->TierOf(viewed.entry->cell));
}

// Only the last pushed step is remembered in full. For any other, a delta from its oldest tier's
// commit serves every tier.
ViewTiers::Commits ViewTiers::CommitsAt(Base base) const {
  if (base.step == pushed_.step && pushed_.trailing_from != 0) return pushed_.commits;
  Commits commits;
  commits.fill(base.commit);
  return commits;
}

std::vector<uint64_t> ViewTiers::CommitOfEachCell(Base base) const {
  const Commits commits = CommitsAt(base);
  const bool same_plan = !pushed_.plan || pushed_.plan == plan_;
  std::vector<uint64_t> each(viewed_.size());
  for (size_t i = 0; i < each.size(); ++i)
    each[i] = commits[same_plan ? cell_tiers_[i] : pushed_.plan->TierOf(viewed_[i].entry->cell)];
  return each;
}

size_t ViewTiers::FirstTrailing(const Commits& commits, sync::Time now) const {
  // Tiers go early rather than let the history that they need be dropped.
  if (hurried_ || source_.WillSoonDrop(commits.back())) return 0;
  std::array<bool, kMaxTiers> changed{};
  for (size_t i = 0; i < viewed_.size(); ++i)
    changed[cell_tiers_[i]] |= viewed_[i].entry->touched_at > commits[cell_tiers_[i]];
  for (size_t tier = 1; tier < count(); ++tier) {
    if (changed[tier] && now < schedule_.due(tier)) return tier;
  }
  return 0;
}

uint64_t ViewTiers::Choose(uint64_t step, std::optional<Base> base, sync::Time allowed_at,
                           sync::Time now) {
  const sync::Time ready_at = std::max({unsent_since_, allowed_at, schedule_.due(0)});
  schedule_.OnWaited(now - std::min(ready_at, now), now);
  chosen_ = {.step = step, .plan = plan_};
  if (base) {
    chosen_.base = *base;
    chosen_.commits = CommitsAt(*base);
    chosen_.trailing_from = FirstTrailing(chosen_.commits, now);
    std::fill_n(chosen_.commits.begin(), chosen_.trailing_from, source_.head().commit);
  }
  uint64_t digest = 0;
  for (size_t i = 0; i < viewed_.size(); ++i) {
    if (chosen_.trailing_from == 0 || cell_tiers_[i] < chosen_.trailing_from)
      digest += viewed_[i].entry->digest;
  }
  return digest;
}

void ViewTiers::OnPushed(size_t frame_bytes, sync::Time now) {
  schedule_.OnSent(std::exchange(tier_bytes_, {}), frame_bytes, now);
  unsent_since_ = wire::kNever;
  hurried_ = false;
  pushed_ = chosen_;
}

uint64_t ViewTiers::FirstCommitOf(uint64_t step, Base base) const {
  const size_t trailing_from = TrailingFrom(step);
  return trailing_from != 0 ? CommitsAt(base)[trailing_from - 1] : base.commit;
}

// A cell's section removes each entity that left the cell, and brings each that came, but only
// since that cell's own commit. So:
// - An entity that a section removes comes whole, if it is in a cell whose section will not bring
//   it. That cell trails, or brought it in an earlier frame.
// - An entity that went from a trailing cell, and is no longer in the view, is removed at once. Its
//   key or its slot may be another's by now.
state::ChangeSet ViewTiers::Crossings(Base base, std::span<const uint64_t> commits,
                                      size_t brought) {
  const state::Store& store = source_.store();
  const auto place_of = [this](const uint8_t* row) -> std::optional<size_t> {
    if (row == nullptr) return std::nullopt;
    const auto found = std::partition_point(
        viewed_.begin(), viewed_.end(),
        [row](const ViewedCell& viewed) { return viewed.entry->cell < state::CellOf(row); });
    if (found == viewed_.end() || found->entry->cell != state::CellOf(row)) return std::nullopt;
    return found - viewed_.begin();
  };
  const uint64_t newest = CommitsAt(base).front();
  std::vector<CrossingStamp> stamps;
  std::vector<Sections::Departure> departures;
  for (size_t tier = 0; tier < count(); ++tier) {
    for (size_t from = 0; from < viewed_.size(); ++from) {
      if (cell_tiers_[from] != tier || viewed_[from].since > base.step) continue;
      const bool trails = tier >= brought;
      sections_.ListDepartures(*viewed_[from].entry, trails ? newest : commits[from], departures);
      for (const Sections::Departure& departure : departures) {
        const uint8_t* row = store.table(departure.collection).Find(departure.id);
        const std::optional<size_t> to = place_of(row);
        if (trails && !to) {
          // A relay's store also lacks the entities that live on in other cells.
          const bool destroyed = row == nullptr && !store.view;
          stamps.push_back({departure.collection, departure.id,
                            destroyed ? state::GroupKind::kDestroyed : departure.kind,
                            viewed_[from].entry->cell});
        } else if (!trails && to && viewed_[*to].since <= base.step &&
                   (cell_tiers_[*to] >= brought || departure.commit <= commits[*to])) {
          stamps.push_back({departure.collection, departure.id});
        }
      }
    }
  }
  return GroupCrossings(std::move(stamps));
}

bool ViewTiers::AddGroups(uint64_t step, Base base, size_t max_bytes, wire::Section& groups,
                          state::CellSet& entered) {
  const size_t brought = TrailingFrom(step) != 0 ? TrailingFrom(step) : count();
  const std::vector<uint64_t> commits = CommitOfEachCell(base);
  tier_bytes_ = {};
  // Sections works quickest on one base at a time.
  for (size_t tier = 0; tier < brought; ++tier) {
    for (size_t i = 0; i < viewed_.size(); ++i) {
      if (cell_tiers_[i] != tier) continue;
      const CellIndex::Entry& cell = *viewed_[i].entry;
      const bool stayed = viewed_[i].since <= base.step;
      if (stayed && cell.touched_at <= commits[i]) continue;
      const wire::SectionRef section =
          stayed ? sections_.Changes(cell, commits[i]) : sections_.Contents(cell);
      if (groups.value_bytes + section.value_bytes > max_bytes) return false;
      if (!stayed) entered.push_back(cell.cell);
      groups.Append(section);
      tier_bytes_[tier] += section.bytes.size();
    }
  }
  std::sort(entered.begin(), entered.end());
  wire::Section crossings;
  if (!wire::EncodeGroups(source_.store(), Crossings(base, commits, brought),
                          max_bytes - groups.value_bytes, crossings)) {
    return false;
  }
  groups.Append(crossings.ref());
  return true;
}

}  // namespace mirrorbus::broker
