#include "lib/client/mirror/prediction.h"

#include <atomic>

#include "lib/rows/key_order.h"

namespace mirrorbus::client {
namespace {

// Provisional ids have slots above any real one, and below the one that ends an iteration.
constexpr uint32_t kProvisionalSlots = UINT32_MAX - 1 - state::kMaxSlots;

uint32_t NewProvisionalGeneration() {
  static std::atomic<uint32_t> last = 0;
  return ++last;
}

}  // namespace

Prediction::Prediction(const schema::TypePtr& type, const detail::Rows& verified)
    : verified_(verified),
      now_(std::make_unique<RowOverlay>(type)),
      dropped_(std::make_unique<RowOverlay>(type)),
      generation_(NewProvisionalGeneration()),
      reported_(std::make_unique<RowOverlay>(type)),
      before_(std::make_unique<RowOverlay>(type)),
      after_(type) {}

detail::RowView Prediction::Shown(const detail::RowView& verified) const {
  const std::optional<uint32_t> place = now_->Find(KeyOf(verified));
  return place ? now_->At(*place) : verified;
}

detail::RowView Prediction::Find(EntityId id) const {
  if (const detail::RowView row = verified_.Find(id); row.Exists()) return Shown(row);
  const auto added = added_.find(id.slot);
  return added != added_.end() && now_->IdAt(added->second) == id ? now_->At(added->second)
                                                                  : detail::RowView();
}

detail::RowView Prediction::FindKey(state::Bytes key) const {
  const std::optional<uint32_t> place = now_->Find(key);
  return place ? now_->At(*place) : verified_.FindKey(key);
}

detail::RowView Prediction::From(uint32_t slot) const {
  for (auto row = verified_.From(slot); row.Exists(); row = verified_.From(row.Id().slot + 1)) {
    // Only damage gives two rows one key, but an iteration must end even then.
    if (const auto shown = Shown(row); shown.Exists() && shown.Id() == row.Id()) return shown;
  }
  for (auto added = added_.lower_bound(slot); added != added_.end(); ++added) {
    if (const detail::RowView row = now_->At(added->second); row.Exists()) return row;
  }
  return {};
}

void Prediction::Set(state::Bytes key, const detail::RowView& row, bool has_listeners) {
  std::optional<uint32_t> place = now_->Find(key);
  const detail::RowView shown = place ? now_->At(*place) : verified_.FindKey(key);
  if (has_listeners && !rebasing_ && !reported_->Find(key)) reported_->Add(key, shown);
  growth_ += (row.Exists() ? 1 : 0) - (shown.Exists() ? 1 : 0);
  if (place) return now_->Assign(*place, row);
  place = now_->Add(key, row);
  if (shown.Exists()) return now_->SetId(*place, shown.Id());
  const std::optional<uint32_t> last = rebasing_ ? dropped_->Find(key) : std::nullopt;
  EntityId id = last ? dropped_->IdAt(*last) : EntityId{.slot = 0};
  if (id.slot < state::kMaxSlots)
    id = {state::kMaxSlots + last_added_++ % kProvisionalSlots, generation_};
  now_->SetId(*place, id);
  added_[id.slot] = *place;
}

const RowOverlay& Prediction::BeginRebase(bool has_listeners) {
  for (uint32_t place = 0; has_listeners && place < now_->size(); ++place) {
    if (!reported_->Find(now_->KeyAt(place))) reported_->Add(now_->KeyAt(place), now_->At(place));
  }
  now_.swap(dropped_);
  added_.clear();
  growth_ = 0;
  rebasing_ = true;
  return *dropped_;
}

void Prediction::EndRebase(bool has_listeners,
                           absl::FunctionRef<detail::RowView(state::Bytes)> was) {
  for (uint32_t place = 0; has_listeners && place < now_->size(); ++place) {
    if (const state::Bytes key = now_->KeyAt(place); !reported_->Find(key))
      reported_->Add(key, was(key));
  }
  dropped_->Clear();
  rebasing_ = false;
}

void Prediction::TakeChanges() {
  before_->Clear();
  after_.Clear();
  before_.swap(reported_);
  for (uint32_t place = 0; place < before_->size(); ++place)
    after_.Add(before_->KeyAt(place), FindKey(before_->KeyAt(place)));
}

bool Prediction::Covers(const detail::RowView& row) const {
  return !before_->empty() && before_->Find(KeyOf(row));
}

}  // namespace mirrorbus::client
