// What the inspector shows of a mirror: one page of a filtered collection, and a plot of all of it.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "brokers/http/inspector/field_to_json.h"
#include "mirrorbus/mirror.h"

namespace mirrorbus::http {

// A type or an axis that the topic lacks gives way to a default.
struct EntityQuery {
  static constexpr uint32_t kMaxRows = 200;

  std::string topic;
  std::string type;
  std::string filter;
  std::string x;
  std::string y;
  uint32_t first = 0;
  uint32_t rows = 50;
};

absl::StatusOr<std::string> EntitiesJson(const Mirror& mirror, const EntityQuery& query,
                                         const FieldToJson& to_json);

}  // namespace mirrorbus::http
