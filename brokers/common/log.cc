#include "brokers/common/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "absl/strings/str_cat.h"

namespace mirrorbus::broker {
namespace {

// Lines quote what clients sent, which must neither start a line nor steer a terminal.
std::string WithoutControls(const std::string& line) {
  std::string plain;
  for (size_t i = 0; i < line.size(); ++i) {
    auto byte = static_cast<unsigned char>(line[i]);
    const bool c1 = byte == 0xc2 && (static_cast<unsigned char>(line[i + 1]) & 0xe0) == 0x80;
    if (c1) byte = line[++i];
    if (c1 || byte < 0x20 || byte == 0x7f) {
      absl::StrAppend(&plain, "\\x", absl::Hex(byte, absl::kZeroPad2));
    } else {
      plain += line[i];
    }
  }
  return plain;
}

}  // namespace

std::function<void(const std::string&)> StandardErrorLog() {
  auto logger =
      std::make_shared<spdlog::logger>("broker", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  return [logger](const std::string& line) {
    const std::string plain = WithoutControls(line);
    logger->log(spdlog::level::info, spdlog::string_view_t(plain));
  };
}

}  // namespace mirrorbus::broker
