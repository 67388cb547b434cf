#include "lib/client/reader.h"

#include "lib/client/binding.h"

namespace mirrorbus::client {

using detail::Binding;
using detail::RowView;
using state::GenerationOf;

namespace {

template <class Visit>
void ForEachRow(const Binding& binding, Visit visit) {
  if (binding.table == nullptr) return;
  for (const uint8_t* row = binding.table->From(0); row != nullptr;
       row = binding.table->From(state::SlotOf(row) + 1)) {
    visit(row);
  }
}

}  // namespace

Reader::Reader(schema::TypePtr type) : type_(std::move(type)), bound_(Bind(*type_, nullptr)) {
  binding_ = &bound_;
}

size_t Reader::AddAttachment() {
  attachments_.emplace_back();
  return attachments_.size() - 1;
}

void* Reader::FindAttached(size_t attachment, EntityId id) const {
  const auto found = attachments_[attachment].find(id);
  return found == attachments_[attachment].end() ? nullptr : found->second.get();
}

void* Reader::Attach(size_t attachment, EntityId id, std::shared_ptr<void> object) {
  return (attachments_[attachment][id] = std::move(object)).get();
}

void Reader::EmitRemoval(const RowView& before, bool left_view, const Emit& emit) {
  emit(*this, {.before = before, .left_view = left_view});
  for (auto& objects : attachments_) objects.erase(before.Id());
}

void Reader::EmitIfChanged(const RowView& before, const RowView& after, const Emit& emit) {
  bool changed = !before.Exists() || before.InCell() != after.InCell();
  for (size_t field = 0; !changed && field < bound_.places.size(); ++field)
    changed = !before.SameField(after, field);
  if (changed) emit(*this, {before, after});
}

void Reader::EmitJournal(Pass pass, const Emit& emit) {
  if (bound_.table == nullptr || bound_.table->journal_empty()) return;
  bound_.table->ForEachTouched([&](const uint8_t* before, const uint8_t* row) {
    const bool same_entity = GenerationOf(before) == GenerationOf(row);
    if (pass == Pass::kRemovals) {
      if (!same_entity && GenerationOf(before) != 0) {
        EmitRemoval({before, binding_}, store_->view && !bound_.table->WasDestroyed(row), emit);
      }
    } else if (GenerationOf(row) != 0) {
      EmitIfChanged({same_entity ? before : nullptr, binding_}, {row, binding_}, emit);
    }
  });
}

RowView Reader::Counterpart(const uint8_t* row, const Binding& from, const Binding& to) const {
  if (to.table == nullptr) return {};
  if (from.id_salt == to.id_salt) return {to.table->Find(state::IdOf(row)), &to};
  if (!type_->key) return {};
  // A mirror that was past a gap may hold a key twice. Only one of the two lives on.
  const state::Bytes key = RowView(row, &from).Stored(*type_->key).value_or(state::Bytes());
  return {from.table->FindKey(key) == row ? to.table->FindKey(key) : nullptr, &to};
}

void Reader::Rebind(const state::Store* store) {
  store_ = store;
  old_ = std::exchange(bound_, Bind(*type_, store));
  if (attachments_.empty() || old_.id_salt == bound_.id_salt) return;
  ForEachRow(old_, [this](const uint8_t* row) {
    const RowView successor = Counterpart(row, old_, bound_);
    for (auto& objects : attachments_) {
      const auto found = objects.find(RowView(row, &old_).Id());
      if (found == objects.end() || !successor.Exists()) continue;
      auto node = objects.extract(found);
      node.key() = successor.Id();
      objects.insert(std::move(node));
    }
  });
}

void Reader::EmitReplacement(Pass pass, const Emit& emit) {
  if (pass == Pass::kRemovals) {
    ForEachRow(old_, [&](const uint8_t* row) {
      if (!Counterpart(row, old_, bound_).Exists()) {
        EmitRemoval({row, &old_},
                    store_ != nullptr && store_->view && old_.id_salt == bound_.id_salt, emit);
      }
    });
  } else {
    ForEachRow(bound_, [&](const uint8_t* row) {
      EmitIfChanged(Counterpart(row, bound_, old_), {row, binding_}, emit);
    });
  }
}

}  // namespace mirrorbus::client
