#include "lib/state/view/cell_members.h"

#include <algorithm>

namespace mirrorbus::state {

void CellMembers::Add(Cell cell, uint32_t slot) {
  if (!Lists(cell)) return;
  lists_[cell].slots.push_back(slot);
  ++listed_;
}

void CellMembers::Sweep(Cell cell, SlotList& list) {
  auto& slots = list.slots;
  list.left = 0;
  listed_ -= slots.size();
  const auto end = std::remove_if(slots.begin(), slots.end(),
                                  [&](uint32_t slot) { return !is_member_(slot, cell); });
  // A slot that left and came back is listed twice.
  std::sort(slots.begin(), end);
  slots.erase(std::unique(slots.begin(), end), slots.end());
  listed_ += slots.size();
}

void CellMembers::OnLeft(Cell cell) {
  const auto found = Lists(cell) ? lists_.find(cell) : lists_.end();
  if (found == lists_.end()) return;
  auto& [slots, left] = found->second;
  if (2 * ++left <= slots.size()) return;
  Sweep(cell, found->second);
  if (slots.empty()) {
    lists_.erase(found);
  } else if (4 * slots.size() < slots.capacity()) {
    slots.shrink_to_fit();
  }
}

std::span<const uint32_t> CellMembers::SlotsOf(Cell cell) {
  const auto found = lists_.find(cell);
  if (found == lists_.end()) return {};
  if (found->second.left != 0) Sweep(cell, found->second);
  return found->second.slots;
}

bool CellMembers::CanFollow(const ViewChange& change) const {
  if (Covers(change.view, kPublicCells))
    return !lists_public_ && (change.entered.empty() || IsPrivate(change.entered.front()));
  return lists_public_;
}

size_t CellMembers::CountUnloaded(const ViewChange& change) const {
  size_t count = lists_.size();
  for (const auto& [cell, list] : lists_) count += change.Unloads(cell) ? list.slots.size() : 0;
  return count;
}

std::vector<uint32_t> CellMembers::TakeUnloaded(const ViewChange& change) {
  std::vector<uint32_t> slots;
  for (auto next = lists_.begin(); next != lists_.end();) {
    const auto entry = next++;
    if (!change.Unloads(entry->first)) continue;
    slots.insert(slots.end(), entry->second.slots.begin(), entry->second.slots.end());
    lists_.erase(entry);
  }
  listed_ -= slots.size();
  return slots;
}

size_t CellMembers::MemoryBytes() const {
  return lists_.capacity() * (sizeof(Cell) + sizeof(SlotList)) + listed_ * sizeof(uint32_t);
}

}  // namespace mirrorbus::state
