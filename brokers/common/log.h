// Keeps spdlog, which is slow to compile, in one file.
#pragma once

#include <functional>
#include <string>

namespace mirrorbus::broker {

std::function<void(const std::string&)> StandardErrorLog();

}  // namespace mirrorbus::broker
