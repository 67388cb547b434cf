// One collection of a mirror: finds the real changes, and keeps the application's data.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "lib/state/store.h"
#include "mirrorbus/detail/collection.h"

namespace mirrorbus::client {

class Reader final : public detail::RowReader {
 public:
  using Callbacks = std::deque<std::function<void(const detail::RowChange&)>>;
  using Emit = std::function<void(Reader&, const detail::RowChange&)>;
  // Changes come in two passes, so that all of a mirror's removals precede the rest.
  enum class Pass { kRemovals, kRest };
  using Changes = void (Reader::*)(Pass, const Emit&);  // EmitJournal or EmitReplacement.

  explicit Reader(schema::TypePtr type);

  const schema::TypePtr& type_ptr() const { return type_; }
  const Callbacks& callbacks() const { return callbacks_; }
  bool listening() const { return !callbacks_.empty() || !attachments_.empty(); }

  void OnChange(std::function<void(const detail::RowChange&)> callback) override {
    callbacks_.push_back(std::move(callback));
  }
  size_t AddAttachment() override;
  void* FindAttached(size_t attachment, EntityId id) const override;
  void* Attach(size_t attachment, EntityId id, std::shared_ptr<void> object) override;

  // What changed in the table's journal.
  void EmitJournal(Pass pass, const Emit& emit);
  // Moves to another store. The old one must last until EmitReplacement is done.
  void Rebind(const state::Store* store);
  void EmitReplacement(Pass pass, const Emit& emit);

 private:
  // The same entity in the other of the old and new tables.
  detail::RowView Counterpart(const uint8_t* row, const detail::Binding& from,
                              const detail::Binding& to) const;
  void EmitRemoval(const detail::RowView& before, bool left_view, const Emit& emit);
  void EmitIfChanged(const detail::RowView& before, const detail::RowView& after, const Emit& emit);

  schema::TypePtr type_;
  detail::Binding bound_;
  detail::Binding old_;
  const state::Store* store_ = nullptr;
  Callbacks callbacks_;
  std::deque<std::unordered_map<EntityId, std::shared_ptr<void>>> attachments_;
};

}  // namespace mirrorbus::client
