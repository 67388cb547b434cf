// The files of page/, built into the program.
#pragma once

#include <optional>
#include <string_view>

namespace mirrorbus::http {

// embed.cmake writes the definition.
std::optional<std::string_view> PageFile(std::string_view name);

}  // namespace mirrorbus::http
