// One collection of a mirror. It shows the verified rows with the predictions on top, reports real
// changes, and keeps the application's attachments.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <unordered_map>

#include "lib/client/mirror/prediction.h"
#include "lib/state/store.h"
#include "lib/writes/transaction_target.h"
#include "mirrorbus/detail/collection.h"

namespace mirrorbus::client {

class CollectionReader final : public detail::RowReader, public TransactionTarget {
 public:
  using Callbacks = std::deque<std::function<void(const detail::RowChange&)>>;
  using Emit = std::function<void(CollectionReader&, const detail::RowChange&)>;
  // Changes come in two passes, so that all of a mirror's removals precede the rest.
  enum class Pass { kRemovals, kRest };
  static constexpr std::array kPasses = {Pass::kRemovals, Pass::kRest};
  // One of the three Emit functions.
  using Changes = void (CollectionReader::*)(Pass, const Emit&);

  explicit CollectionReader(schema::TypePtr type);

  const Callbacks& callbacks() const { return callbacks_; }
  bool listening() const { return keeps_changes_ || !callbacks_.empty() || !attachments_.empty(); }
  // Keeps old values for a caller of the Emit functions that has added no callback.
  void KeepChanges() { keeps_changes_ = true; }
  bool wants_journal() const { return listening() || order_; }

  size_t size() const override;
  detail::RowView Find(EntityId id) const override;
  detail::RowView FindKey(state::Bytes key) const override;
  detail::RowView From(uint32_t slot) const override;

  const detail::Rows& rows() const override { return *this; }
  const KeyOrder& Order() override;
  void Set(state::Bytes key, const detail::RowView& row) override;

  void OnChange(std::function<void(const detail::RowChange&)> callback) override {
    callbacks_.push_back(std::move(callback));
  }
  size_t AddAttachment() override;
  void* FindAttached(size_t attachment, EntityId id) const override;
  void* Attach(size_t attachment, EntityId id, std::shared_ptr<void> object) override;

  // The verified rows have changed, by Rebind if `replaced`. The pending mutations run again
  // between these two calls, unless the predictions are to be kept as they are.
  void BeginRebase(bool keep);
  void EndRebase(bool replaced);
  // Collects what the predictions have changed. Call it before any of the Emit functions.
  void TakeChanges();

  // Reports only what the predictions changed. The other two report that first.
  void EmitPredicted(Pass pass, const Emit& emit);
  // Reports the changes that the last frame made.
  void EmitJournal(Pass pass, const Emit& emit);
  // Moves to another store. The old one must last until EmitReplacement is done.
  void Rebind(const state::Store* store);
  void EmitReplacement(Pass pass, const Emit& emit);

 private:
  class Verified final : public detail::Rows {
   public:
    explicit Verified(const detail::Binding& binding) { binding_ = &binding; }
  };

  bool predicts() const { return prediction_ && !prediction_->empty(); }
  bool Covered(const detail::RowView& row) const { return prediction_ && prediction_->Covers(row); }
  void MoveAttached(EntityId from, EntityId to);
  // Finds a row's entity in the other table: in the new one for an old row, or the reverse.
  detail::RowView Counterpart(const uint8_t* row, const detail::Binding& from,
                              const detail::Binding& to) const;
  RemovalCause CauseOfRemoval(const uint8_t* before, state::Table::Departure departure) const;
  void EmitRemoval(const detail::RowView& before, RemovalCause cause, const Emit& emit);
  void EmitIfChanged(const detail::RowView& before, const detail::RowView& after, const Emit& emit);

  schema::TypePtr type_;
  detail::Binding bound_;
  detail::Binding old_;
  const state::Store* store_ = nullptr;
  Verified verified_{bound_};
  std::unique_ptr<Prediction> prediction_;  // Null until the first predicted write.
  bool rebasing_ = false;
  std::optional<KeyOrder> order_;
  bool keeps_changes_ = false;
  Callbacks callbacks_;
  std::deque<std::unordered_map<EntityId, std::shared_ptr<void>>> attachments_;
};

}  // namespace mirrorbus::client
