// Which states may follow a stored one.
#pragma once

#include <optional>
#include <string>

#include "brokers/common/refusals.h"
#include "lib/state/store.h"

namespace mirrorbus::broker {

// For the start of a baseline of `epoch`: it has to continue the stored commit, with types that
// lose nothing of it.
std::optional<Refusal> CheckOrigin(const std::string& topic, const state::Store& stored,
                                   const state::Origin& origin, uint64_t epoch);
// For its end: within the stored epoch, it must not be behind the stored commit or at odds with it.
std::optional<Refusal> CheckHead(const std::string& topic, const state::Head& stored,
                                 const state::Head& head);

}  // namespace mirrorbus::broker
