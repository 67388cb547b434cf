// What pending mutations make of one collection of a mirror.
#pragma once

#include <map>
#include <memory>

#include "absl/functional/function_ref.h"
#include "lib/writes/row_overlay.h"
#include "mirrorbus/detail/collection.h"

namespace mirrorbus::client {

// A Prediction never edits the verified rows, and no call costs more when there are more of them.
class Prediction {
 public:
  Prediction(const schema::TypePtr& type, const detail::Rows& verified);

  // ---- The rows to show, as in detail::Rows. Entities that only predictions have come last.
  bool empty() const { return now_->empty(); }
  size_t size() const { return verified_.size() + growth_; }
  detail::RowView Find(EntityId id) const;
  detail::RowView FindKey(state::Bytes key) const;
  detail::RowView From(uint32_t slot) const;

  // With `has_listeners`, the row that was shown is kept as the old value to report to them.
  void Set(state::Bytes key, const detail::RowView& row, bool has_listeners);

  // ---- A rebase: the verified rows have changed, and the mutations run again between these two.
  // Returns the predictions that it has dropped.
  const RowOverlay& BeginRebase(bool has_listeners);
  // `was` finds a key among the verified rows as they were.
  void EndRebase(bool has_listeners, absl::FunctionRef<detail::RowView(state::Bytes)> was);

  // ---- Announcing. The changes are copied out, since a listener may make further ones.
  void TakeChanges();
  // Whether those changes include this row's key, so that the frame's change to it is not reported.
  bool Covers(const detail::RowView& row) const;
  const RowOverlay& before() const { return *before_; }
  const RowOverlay& after() const { return after_; }  // Has the same places as before().

 private:
  detail::RowView Shown(const detail::RowView& verified) const;

  const detail::Rows& verified_;
  std::unique_ptr<RowOverlay> now_;
  std::unique_ptr<RowOverlay> dropped_;
  bool rebasing_ = false;
  ptrdiff_t growth_ = 0;
  std::map<uint32_t, uint32_t> added_;  // Places in `now_`, by provisional slot.
  uint32_t last_added_ = 0;
  const uint32_t generation_;  // Of its provisional ids, which no other collection's have.

  std::unique_ptr<RowOverlay> reported_;  // What listeners last heard of the keys written since.
  std::unique_ptr<RowOverlay> before_;
  RowOverlay after_;
};

}  // namespace mirrorbus::client
