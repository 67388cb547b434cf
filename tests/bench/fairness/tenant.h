// A client that does every heavy thing that a broker can be asked for, one after another.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "tests/bench/system.h"

namespace mirrorbus::bench {

// The broker is to unload a stored topic this long after its last client has gone.
inline constexpr std::chrono::milliseconds kUnloadAfter{200};

// Runs `operation`, and measures the quiet topics meanwhile.
using Measure = std::function<void(std::string_view name, const std::function<void()>& operation)>;

// Throws if an operation fails, or a mirror ends wrong.
void RunHeavyTenant(const std::string& endpoint, uint32_t entities, const Measure& measure);

}  // namespace mirrorbus::bench
