// What the writer and the reader of a backup must agree on. See docs/reference/file-formats.md.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "bindings/cli/json/json.h"
#include "mirrorbus/detail/row.h"
#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::cli {

// A backup's last line is in the checksum up to the end of this text, and the checksum follows.
inline constexpr std::string_view kBeforeChecksum = R"(,"checksum":")";

// Covers lines and their order, but not the white space around each, which editors change.
class BackupChecksum {
 public:
  void Add(std::string_view line);
  uint64_t lines() const { return lines_; }
  // What follows kBeforeChecksum on the last line.
  std::string LineEnd() const;

 private:
  uint64_t hash_ = 0;
  uint64_t lines_ = 0;
};

std::string_view WithoutOuterSpace(std::string_view line);

// Reads the entity of a put line exactly: a field that it leaves out is absent, whatever its
// default is.
absl::Status ReadExactEntity(const schema::EntityType& type, Json object, detail::Record& record);

}  // namespace mirrorbus::cli
