#include "brokers/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

namespace mirrorbus::broker {

std::function<void(const std::string&)> StandardErrorLog() {
  auto logger =
      std::make_shared<spdlog::logger>("broker", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  return [logger](const std::string& line) {
    logger->log(spdlog::level::info, spdlog::string_view_t(line));
  };
}

}  // namespace mirrorbus::broker
