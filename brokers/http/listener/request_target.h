// The path and the query of a request.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"

namespace mirrorbus::http {

class RequestTarget {
 public:
  explicit RequestTarget(const std::string& target);

  const std::string& path() const { return path_; }
  // A parameter's decoded value, or empty if it is absent. Of repeated parameters the last counts.
  std::string Text(const std::string& name) const;
  absl::StatusOr<uint32_t> Number(const std::string& name, uint32_t if_absent, uint32_t most) const;

 private:
  std::string path_;
  std::map<std::string, std::string> parameters_;
};

}  // namespace mirrorbus::http
