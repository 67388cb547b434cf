// Who may have a lazy value: a subscriber that names its cell, and whose view has its key.
#pragma once

#include "brokers/topic/views/cell_index.h"

namespace mirrorbus::broker {

// Takes from a view each lazy cell that does not hold the value of a key in that view. An empty
// cell goes too, so that nothing tells a right guess of a hidden value from a wrong one.
void DropHiddenLazyCells(state::CellSet& view, const state::Store& store, const CellIndex& index);

// Whether a commit, which the store has, may have changed what that takes from some view. Such a
// commit also touches the key's cell, so each view that it matters to hears of it.
bool ChangesLazyValues(const state::ChangeSet& changes, const state::Store& store);

}  // namespace mirrorbus::broker
