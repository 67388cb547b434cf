// JSON for values that are bytes: strings and FlexBuffers.
//
// Bytes with no JSON form of their own, such as a string that is not UTF-8, are written raw, as
// {"$bytes":[255,97]}. So output stays strict, and reads back as the same value.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "bindings/cli/json/json.h"

namespace mirrorbus::cli {

// Readers append to `out`. Those of strings and FlexBuffers take the raw form too.
bool IsRawBytes(Json value);
absl::Status ReadRawBytes(Json value, std::vector<uint8_t>& out);
absl::Status ReadString(Json value, std::vector<uint8_t>& out);
absl::Status ReadFlexBuffer(Json value, std::vector<uint8_t>& out);

// Writers take any bytes.
void WriteRawBytes(std::span<const uint8_t> bytes, std::string& out);
void WriteString(std::span<const uint8_t> bytes, std::string& out);
void WriteFlexBuffer(std::span<const uint8_t> bytes, std::string& out);

}  // namespace mirrorbus::cli
