// How types of builtin.fbs are treated differently from an application's.
#pragma once

#include <string_view>

namespace mirrorbus::schema {

constexpr bool IsBuiltinName(std::string_view type_name) {
  return type_name.starts_with("mirrorbus.builtin.");
}

// The collection that holds a topic's recent events. Listings and applications are not shown it.
inline constexpr std::string_view kEventBatchName = "mirrorbus.builtin.EventBatch";

// The collection in which an authority tells each client what it has taken.
inline constexpr std::string_view kClientRecordName = "mirrorbus.builtin.ClientRecord";

// A client's record is on the path of every write and has one reader, so it is never compressed.
constexpr bool IsCompressible(std::string_view type_name) { return type_name != kClientRecordName; }

}  // namespace mirrorbus::schema
