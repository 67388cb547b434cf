// Reading a file of steps, which has one JSON object on each line.
#pragma once

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace mirrorbus::conformance {

using Step = nlohmann::ordered_json;

inline constexpr char kTopic[] = "vectors";

// A line that is not an object is a comment.
inline std::vector<Step> ReadSteps(const std::filesystem::path& path) {
  std::vector<Step> steps;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with('{')) steps.push_back(Step::parse(line));
  }
  return steps;
}

inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

}  // namespace mirrorbus::conformance
