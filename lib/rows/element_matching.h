// Works out which elements of a vector that is written continue which of the stored ones.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mirrorbus::client {

struct ListElement {
  std::string_view stored;  // Its stored form.
  std::string identity;     // Its key if `keyed`, or else all of it that the writer knows.
  bool keyed = false;
  bool has_unknown_parts = false;
};

// For each written element, the index of the old one that it continues, unless it is new.
using ElementOrigins = std::vector<std::optional<size_t>>;

// Nothing if the write can be read in two ways that differ in what becomes of an unknown part.
std::optional<ElementOrigins> MatchElements(const std::vector<ListElement>& old,
                                            const std::vector<ListElement>& written);

}  // namespace mirrorbus::client
