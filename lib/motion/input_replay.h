// Runs a client's unconfirmed inputs over a copy of one entity.
#pragma once

#include <span>
#include <vector>

#include "lib/state/store.h"
#include "mirrorbus/detail/motion_rows.h"

namespace mirrorbus::motion {

struct ReplayedInput {
  uint64_t number = 0;
  size_t which = 0;  // Its type's place in ReplayRequest::inputs.
  std::vector<uint8_t> fields;
};

// The copy is in a publisher's kind of table, so each write is rounded as the authority's is, and
// one that is out of range changes nothing. `entity` is of `type`, and its id is from `store`
// unless it is only predicted.
void ReplayInputs(const schema::TypePtr& type, const state::Store* store,
                  const detail::RowView& entity, std::span<const ReplayedInput> inputs,
                  const std::function<detail::RowView(const ReplayedInput&)>& decode,
                  const detail::ReplayRequest& request);

}  // namespace mirrorbus::motion
