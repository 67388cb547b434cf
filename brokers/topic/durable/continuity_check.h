// Which states may follow a stored one.
#pragma once

#include <optional>
#include <string>

#include "brokers/common/refusals.h"
#include "lib/state/store.h"

namespace mirrorbus::broker {

// At the start of a baseline of `epoch`: the new state has to continue the stored commit, with
// types that lose nothing of the stored state.
std::optional<Refusal> CheckOrigin(const std::string& topic, const state::Store& stored,
                                   const state::Origin& origin, uint64_t epoch);
// At its end: within the stored epoch, the new state must not be older than the stored commit, or
// have another digest for that commit.
std::optional<Refusal> CheckHead(const std::string& topic, const state::Head& stored,
                                 const state::Head& head);

}  // namespace mirrorbus::broker
