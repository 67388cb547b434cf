#include "lib/client/mirror/collection_reader.h"

#include "lib/rows/binding.h"
#include "mirrorbus/detail/codec.h"

namespace mirrorbus::client {

using detail::Binding;
using detail::RowView;
using state::GenerationOf;
using Departure = state::Table::Departure;

namespace {

template <class Visit>
void ForEachRow(const Binding& binding, Visit visit) {
  if (binding.table == nullptr) return;
  for (const uint8_t* row = binding.table->From(0); row != nullptr;
       row = binding.table->From(state::SlotOf(row) + 1)) {
    visit(row);
  }
}

// Whether two rows differ between the start of their cells and `end`. It reads whole words, so it
// can miss a difference in the last few bytes.
bool DifferInBytes(const uint8_t* a, const uint8_t* b, size_t end) {
  for (size_t at = detail::kRowCell; at + 8 <= end; at += 8) {
    if (detail::DifferingBits<8>(a + at, b + at) != 0) return true;
  }
  return false;
}

}  // namespace

CollectionReader::CollectionReader(schema::TypePtr type)
    : type_(std::move(type)), bound_(Bind(*type_, nullptr)) {
  binding_ = &bound_;
}

size_t CollectionReader::size() const { return predicts() ? prediction_->size() : Rows::size(); }
RowView CollectionReader::Find(EntityId id) const {
  return predicts() ? prediction_->Find(id) : Rows::Find(id);
}
RowView CollectionReader::FindKey(state::Bytes key) const {
  return predicts() ? prediction_->FindKey(key) : Rows::FindKey(key);
}
RowView CollectionReader::From(uint32_t slot) const {
  return predicts() ? prediction_->From(slot) : Rows::From(slot);
}

const KeyOrder& CollectionReader::Order() {
  if (order_) return *order_;
  order_ = OrderKeys(verified_);
  for (RowView row = From(state::kMaxSlots); row.Exists(); row = From(row.Id().slot + 1))
    order_->emplace(codec::TextOf(KeyOf(row)));
  return *order_;
}

void CollectionReader::Set(state::Bytes key, const RowView& row) {
  if (!prediction_) {
    prediction_ = std::make_unique<Prediction>(type_, verified_);
    if (rebasing_) prediction_->BeginRebase(listening());
  }
  if (order_ && !FindKey(key).Exists()) order_->emplace(codec::TextOf(key));
  prediction_->Set(key, row, listening());
}

void CollectionReader::BeginRebase(bool keep) {
  rebasing_ = true;
  const auto unlist = [this](state::Bytes key) {
    if (!verified_.FindKey(key).Exists()) EraseKey(*order_, key);
  };
  if (order_ && bound_.table != nullptr) {
    bound_.table->ForEachTouched([&](const uint8_t* before, const uint8_t* row) {
      const RowView was(GenerationOf(before) != 0 ? before : nullptr, binding_);
      const RowView now(GenerationOf(row) != 0 ? row : nullptr, binding_);
      if (was.Exists() && now.Exists() && was.SameField(now, *type_->key)) return;
      if (was.Exists()) unlist(KeyOf(was));
      if (now.Exists()) order_->emplace(codec::TextOf(KeyOf(now)));
    });
  }
  if (!prediction_) return;
  const RowOverlay& dropped = prediction_->BeginRebase(listening());
  for (uint32_t place = 0; place < dropped.size(); ++place) {
    if (order_) unlist(dropped.KeyAt(place));
    if (keep) Set(dropped.KeyAt(place), dropped.At(place));
  }
}

void CollectionReader::EndRebase(bool replaced) {
  rebasing_ = false;
  if (!prediction_) return;
  std::unordered_map<std::string_view, const uint8_t*> departed;
  if (!replaced && listening() && predicts() && bound_.table != nullptr) {
    bound_.table->ForEachRemoved([&](const uint8_t* before, const uint8_t* /*row*/) {
      departed[codec::TextOf(KeyOf({before, binding_}))] = before;
    });
  }
  prediction_->EndRebase(listening(), [&](state::Bytes key) -> RowView {
    if (replaced) return Verified(old_).FindKey(key);
    if (const auto found = departed.find(codec::TextOf(key)); found != departed.end())
      return {found->second, binding_};
    const uint8_t* row = bound_.table != nullptr ? bound_.table->FindKey(key) : nullptr;
    const uint8_t* was = row != nullptr ? bound_.table->Committed(state::SlotOf(row)) : nullptr;
    return {was != nullptr && GenerationOf(was) == GenerationOf(row) ? was : nullptr, binding_};
  });
}

void CollectionReader::TakeChanges() {
  if (!prediction_) return;
  prediction_->TakeChanges();
  for (uint32_t place = 0; !attachments_.empty() && place < prediction_->before().size(); ++place) {
    const RowView before = prediction_->before().At(place);
    const RowView after = prediction_->after().At(place);
    if (!before.Exists()) continue;
    if (after.Exists()) {
      MoveAttached(before.Id(), after.Id());
    } else if (const RowView hidden = verified_.FindKey(KeyOf(before)); hidden.Exists()) {
      MoveAttached(hidden.Id(), before.Id());  // Rebind may have moved the attachments there.
    }
  }
}

void CollectionReader::EmitPredicted(Pass pass, const Emit& emit) {
  for (uint32_t place = 0; prediction_ && place < prediction_->before().size(); ++place) {
    const RowView before = prediction_->before().At(place);
    const RowView after = prediction_->after().At(place);
    if (pass == Pass::kRest && after.Exists()) EmitIfChanged(before, after, emit);
    if (pass == Pass::kRemovals && before.Exists() && !after.Exists())
      EmitRemoval(before, RemovalCause::kDestroyed, emit);
  }
}

void CollectionReader::MoveAttached(EntityId from, EntityId to) {
  for (auto& objects : attachments_) {
    auto node = objects.extract(from);
    if (!node) continue;
    node.key() = to;
    objects.insert(std::move(node));
  }
}

size_t CollectionReader::AddAttachment() {
  attachments_.emplace_back();
  return attachments_.size() - 1;
}

void* CollectionReader::FindAttached(size_t attachment, EntityId id) const {
  const auto found = attachments_[attachment].find(id);
  return found == attachments_[attachment].end() ? nullptr : found->second.get();
}

void* CollectionReader::Attach(size_t attachment, EntityId id, std::shared_ptr<void> object) {
  return (attachments_[attachment][id] = std::move(object)).get();
}

RemovalCause CollectionReader::CauseOfRemoval(const uint8_t* before, Departure departure) const {
  if (store_ == nullptr || !store_->view || departure == Departure::kDestroyed)
    return RemovalCause::kDestroyed;
  const bool unloaded = !state::Covers(*store_->view, state::CellOf(before));
  return unloaded || departure == Departure::kMoved ? RemovalCause::kLeftView
                                                    : RemovalCause::kUnknown;
}

void CollectionReader::EmitRemoval(const RowView& before, RemovalCause cause, const Emit& emit) {
  emit(*this, {.before = before, .cause = cause});
  for (auto& objects : attachments_) objects.erase(before.Id());
}

void CollectionReader::EmitIfChanged(const RowView& before, const RowView& after,
                                     const Emit& emit) {
  bool changed = !before.Exists() || before.InCell() != after.InCell();
  for (size_t field = 0; !changed && field < bound_.places.size(); ++field)
    changed = !before.SameField(after, field);
  if (changed) emit(*this, {before, after});
}

void CollectionReader::EmitJournal(Pass pass, const Emit& emit) {
  EmitPredicted(pass, emit);
  if (bound_.table == nullptr || bound_.table->journal_empty()) return;
  const state::Table& table = *bound_.table;
  if (pass == Pass::kRemovals) {
    return table.ForEachRemoved([&](const uint8_t* before, const uint8_t* row) {
      if (!Covered({before, binding_}))
        EmitRemoval({before, binding_}, CauseOfRemoval(before, table.DepartureOf(row)), emit);
    });
  }
  table.ForEachTouched([&](const uint8_t* before, const uint8_t* row) {
    if (GenerationOf(row) == 0 || Covered({row, binding_})) return;
    const bool same_entity = GenerationOf(before) == GenerationOf(row);
    const detail::RowChange change = {{same_entity ? before : nullptr, binding_}, {row, binding_}};
    if (DifferInBytes(before, row, bound_.compared_end)) {
      emit(*this, change);
    } else {
      EmitIfChanged(change.before, change.after, emit);
    }
  });
}

RowView CollectionReader::Counterpart(const uint8_t* row, const Binding& from,
                                      const Binding& to) const {
  if (to.table == nullptr) return {};
  if (from.id_salt == to.id_salt) return {to.table->Find(state::IdOf(row)), &to};
  if (!type_->key) return {};
  // A mirror that has missed frames may hold a key twice. Only the indexed row has a counterpart.
  const state::Bytes key = RowView(row, &from).Stored(*type_->key).value_or(state::Bytes());
  return {from.table->FindKey(key) == row ? to.table->FindKey(key) : nullptr, &to};
}

void CollectionReader::Rebind(const state::Store* store) {
  store_ = store;
  order_.reset();
  old_ = std::exchange(bound_, Bind(*type_, store));
  if (attachments_.empty() || old_.id_salt == bound_.id_salt) return;
  ForEachRow(old_, [this](const uint8_t* row) {
    const RowView successor = Counterpart(row, old_, bound_);
    if (successor.Exists()) MoveAttached(RowView(row, &old_).Id(), successor.Id());
  });
}

void CollectionReader::EmitReplacement(Pass pass, const Emit& emit) {
  EmitPredicted(pass, emit);
  if (pass == Pass::kRemovals) {
    ForEachRow(old_, [&](const uint8_t* row) {
      if (!Counterpart(row, old_, bound_).Exists() && !Covered({row, &old_})) {
        EmitRemoval({row, &old_}, CauseOfRemoval(row, Departure::kUntold), emit);
      }
    });
  } else {
    ForEachRow(bound_, [&](const uint8_t* row) {
      if (!Covered({row, binding_}))
        EmitIfChanged(Counterpart(row, bound_, old_), {row, binding_}, emit);
    });
  }
}

}  // namespace mirrorbus::client
