// Which tiers each frame of a view brings to the present, and the groups that do so.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "brokers/topic/views/sections.h"
#include "brokers/topic/views/tier_schedule.h"
#include "brokers/topic/views/viewed_cell.h"
#include "lib/state/view/tier_plan.h"

namespace mirrorbus::broker {

// A frame brings the first few tiers to the present, and the rest *trail*. A step at which some
// trail has the digest of the others alone. Only a pushed frame may leave tiers trailing.
class ViewTiers {
 public:
  // What a frame builds on: a step, and the commit of that step's oldest tier.
  struct Base {
    uint64_t step = 0;
    uint64_t commit = 0;
  };

  // `viewed` is the view's own list of its cells, in order.
  ViewTiers(const sync::TopicSource& source, Sections& sections,
            const std::vector<ViewedCell>& viewed)
      : source_(source), sections_(sections), viewed_(viewed) {}

  // Call it whenever the plan or the view's cells change.
  void SetPlan(std::shared_ptr<const state::TierPlan> plan);
  const state::TierPlan& plan() const { return *plan_; }
  size_t count() const { return plan_->intervals.size(); }
  // The tier of each of the view's cells.
  std::span<const uint8_t> cell_tiers() const { return cell_tiers_; }

  // ---- Choosing.
  void OnCommit(sync::Time now) { unsent_since_ = std::min(unsent_since_, now); }
  // The next frame is to bring every tier, whether it is due or not.
  void HurryAll() { hurried_ = true; }
  sync::Time due(size_t tier) const {
    return tier == 0 ? schedule_.due(0) : schedule_.DueAlone(tier);
  }
  // Chooses the tiers that trail at `step`, and returns its digest. With no `base`, none may trail.
  // Nothing but the link has kept the frame back since `allowed_at`.
  uint64_t Choose(uint64_t step, std::optional<Base> base, sync::Time allowed_at, sync::Time now);
  // The frame of the step that was last chosen has been pushed.
  void OnPushed(size_t frame_bytes, sync::Time now);
  // A reply is about to bring all the tiers, so no wait for the link is theirs.
  void OnReply() { unsent_since_ = wire::kNever; }

  // The first tier that trails at this step, if it is the one last chosen. Otherwise 0.
  size_t TrailingFrom(uint64_t step) const {
    return step == chosen_.step ? chosen_.trailing_from : 0;
  }
  // For a step at which some trail: the step that it builds on, and the commit of its last tier.
  const Base& trailing_base() const { return chosen_.base; }
  // The oldest commit from which the frame of this step has changes.
  uint64_t FirstCommitOf(uint64_t step, Base base) const;

  // ---- Encoding. Appends the frame's groups, and lists the cells that entered after the base.
  // False if the values exceed `max_bytes`.
  bool AddGroups(uint64_t step, Base base, size_t max_bytes, wire::Section& groups,
                 state::CellSet& entered);

 private:
  using Commits = std::array<uint64_t, kMaxTiers>;
  struct TieredStep {
    uint64_t step = 0;
    Base base;
    size_t trailing_from = 0;
    Commits commits{};  // Where each tier is at this step.
    std::shared_ptr<const state::TierPlan> plan;
  };

  Commits CommitsAt(Base base) const;
  std::vector<uint64_t> CommitOfEachCell(Base base) const;
  size_t FirstTrailing(const Commits& commits, sync::Time now) const;
  state::ChangeSet Crossings(Base base, std::span<const uint64_t> commits, size_t brought);

  const sync::TopicSource& source_;
  Sections& sections_;
  const std::vector<ViewedCell>& viewed_;
  std::shared_ptr<const state::TierPlan> plan_;
  std::vector<uint8_t> cell_tiers_;
  TierSchedule schedule_;
  sync::Time unsent_since_ = wire::kNever;  // When the oldest commit that is not sent came.
  bool hurried_ = false;
  TieredStep chosen_;
  TieredStep pushed_;
  std::array<size_t, kMaxTiers> tier_bytes_{};  // In the last frame that was made.
};

}  // namespace mirrorbus::broker
