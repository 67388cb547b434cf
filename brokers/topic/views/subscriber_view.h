// What one subscriber sees of a topic.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "brokers/topic/views/awaited_writes.h"
#include "brokers/topic/views/sections.h"
#include "brokers/topic/views/view_tiers.h"

namespace mirrorbus::broker {

// What a subscriber asks to see, and from where.
struct ViewRequest {
  std::optional<state::CellSet> view;  // Nothing for the default.
  std::optional<ClientId> client;
  bool everything = false;  // Private cells too, for a takeover.
  // Where the mirror is. Steps go on from there, so that it takes them as newer.
  uint64_t epoch = 0;
  uint64_t step = 0;
  bool stream = false;  // A relay's, whose cells are those that its subscribers view.
  std::shared_ptr<const state::TierPlan> tiers;  // Those of `view`, if it has any.

  void SetView(state::TieredCells asked) {
    view = std::move(asked.cells);
    tiers = std::move(asked.tiers);
  }
  bool IsWhole(const state::Store& store) const {
    return everything || (!view && !store.origin().authority);
  }
  // Its view, unless it is whole or a stream. It has every lazy cell that was named, which a
  // relay may hold, but a subscriber is shown only those that DropHiddenLazyCells leaves.
  state::TieredCells Allowed(const state::Store& store) const;
};

// What a commit means for views, beside the cells that it touched.
struct CommitNews {
  uint64_t previous = 0;             // The commit before it.
  bool regrouped = false;            // It changed which cells a relay's store holds.
  bool lazy = false;                 // As ChangesLazyValues says.
  std::vector<ClientId> reassigned;  // As ReassignedBy says.
  sync::Time time;                   // When it came.
};

// In order, the clients whose assigned views a commit may have changed. The store has the commit.
std::vector<ClientId> ReassignedBy(const state::ChangeSet& changes, const state::Store& store);

// A subscriber that sees all of a topic gets the publisher's own frames. Any other gets a state of
// its own, whose numbered *steps* take the place of commits, since a view can change when the topic
// does not. So acks, windows and recovery work on a view just as they do on a topic.
class SubscriberView final : public sync::FrameSource {
 public:
  // A step that the subscriber may hold.
  struct ViewStep {
    uint64_t number = 0;
    uint64_t commit = 0;  // That of its oldest tier.
    uint64_t digest = 0;
  };
  // What a later view needs in order to go on from the steps of this one.
  struct Memory {
    ViewRequest request;  // As Resume gives it.
    state::CellSet cells;
    std::vector<uint64_t> since;  // For each cell, the step at which it entered.
    std::deque<ViewStep> steps;
  };

  SubscriberView(sync::TopicSource& source, CellIndex& index, Sections& sections,
                 ViewRequest request);
  ~SubscriberView() override;
  SubscriberView(const SubscriberView&) = delete;
  SubscriberView& operator=(const SubscriberView&) = delete;

  bool whole() const { return whole_; }
  size_t cells() const override { return cells_.size(); }
  // In a relay: the store lacks some cell that the view is to show.
  bool lacking() const { return lacking_; }
  // The last commit of the source that the view has heard of.
  uint64_t at() const { return at_; }
  // Whether that commit changed the private cell of the view's client.
  bool TouchedOwnCell() const;
  // What to ask for in order to resume from this view.
  ViewRequest Resume() const;
  Memory Remember() const;
  // For a new view, whose steps are numbered above those remembered.
  void Restore(const Memory& memory);

  // The source is ready, with a store that the view has not shown.
  void Restart();
  // The view shows nothing, and follows no commit, until Restart.
  void Pause() {
    paused_ = true;
    SetLags(false);
  }
  void SetView(state::TieredCells view);
  // For a relay's stream: the cells that the relay's subscribers view.
  void SetStreamCells(state::CellSet cells);
  // The commit may have touched a cell of the view, or regrouped cells that it lacks. This takes
  // the same time however wide the view is, and leaves it lagging until CatchUp.
  void OnCommit(const CommitNews& news);
  // Follows all the commits since the view began to lag. False if none of them concerned it.
  bool CatchUp();
  // The view's client has sent these entries of its log.
  void OnInputs(const fb::Inputs& inputs) { awaited_.Add(inputs); }
  // Forgets the steps before `base`, and returns the oldest commit that it needs history from.
  uint64_t TrimTo(uint64_t base);

  bool ready() const override {
    return Following() && !lacks_essential_ && (whole_ || index_.active());
  }
  const state::Head& head() const override { return whole_ ? source_.head() : head_; }
  std::optional<uint64_t> DigestAt(uint64_t step) const override;
  bool Refresh() override;
  const state::Store& store() const override { return source_.store(); }
  wire::FrameSpec Spec(wire::FrameKind kind, bool lasting) override;
  std::optional<wire::Body> Delta(uint64_t base, sync::RequestKind kind) override;
  void PinHistory(uint64_t requester, std::optional<uint64_t> step, sync::Time now) override;
  size_t WorkOf(uint64_t base, sync::RequestKind kind) const override;
  sync::Time NextTieredPush(uint64_t base) const override;
  void ChooseTiers(uint64_t base, sync::Time allowed_at, sync::Time now) override;
  void ChooseAllTiers() override;
  void OnTiersPushed(size_t frame_bytes, sync::Time now) override {
    tiers_->OnPushed(frame_bytes, now);
  }

 private:
  // What happened while the view lagged.
  struct Missed {
    uint64_t after = 0;  // The view's head shows this commit.
    sync::Time since;    // When the next one came.
    bool regrouped = false;
    bool lazy = false;
    bool reassigned = false;
    bool heartbeat = false;
  };
  bool Following() const { return source_.ready() && !paused_; }
  bool Shown() const { return !steps_.empty() && steps_.back().number == head_.commit; }
  const ViewStep* FindStep(uint64_t number) const;
  std::optional<uint64_t> CommitOf(uint64_t step) const;
  void NextStep(uint64_t unchanged_until);
  size_t TrailingFrom() const { return tiers_ ? tiers_->TrailingFrom(head_.commit) : 0; }
  state::TieredCells Held();
  state::TieredCells Allowed();
  bool Shows(const state::TieredCells& view) const;
  void Reconsider();
  void Show(state::TieredCells view);
  void SetCells(state::CellSet cells);
  bool AddGroups(uint64_t base, uint64_t commit, size_t max_bytes, wire::Section& groups,
                 state::CellSet& entered);
  void UpdateHead();
  wire::Visible Visible() const;

  sync::TopicSource& source_;
  CellIndex& index_;
  Sections& sections_;
  ViewRequest request_;
  state::CellSet stream_cells_;
  bool whole_ = true;
  bool paused_ = false;
  bool lacking_ = false;
  bool lacks_essential_ = false;  // The store lacks a cell that a mirror cannot do without.
  uint64_t at_ = 0;
  Missed missed_;
  uint64_t whole_until_ = 0;  // Steps up to this were the topic's own commits.
  state::Head head_;
  state::CellSet cells_;
  std::vector<ViewedCell> viewed_;  // One for each of `cells_`.
  uint64_t view_since_ = 0;
  std::deque<ViewStep> steps_;
  std::unique_ptr<ViewTiers> tiers_;  // Null for a view with no tiers.
  AwaitedWrites awaited_;
};

}  // namespace mirrorbus::broker
