// What one user sees of the broker, through a connection with that user's rights.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "brokers/http/report/full_report.h"
#include "lib/wire/message.h"
#include "mirrorbus/bus.h"

namespace mirrorbus::http {

class BrokerReader {
 public:
  // Each mirror is a whole copy of its topic.
  static constexpr size_t kMaxMirrors = 8;

  explicit BrokerReader(Bus bus) : bus_(std::move(bus)) {}

  // Results are valid until the next call. They are cached, so however many requests come, the
  // broker makes at most a few reports a second, and five frames for each mirror.
  absl::StatusOr<const FullReport*> LatestReport();
  absl::StatusOr<const Mirror*> MirrorOf(const std::string& topic);

  // Polls the bus, and drops idle mirrors. Returns false once the reader itself is idle.
  bool Poll();
  int fd() const { return bus_.fd(); }
  wire::Time Deadline() const { return bus_.NextDeadline(); }

 private:
  struct CachedMirror {
    Mirror mirror;
    wire::Time used;
  };
  void DropMirrorsIdleFor(Duration time);

  Bus bus_;
  std::optional<FullReport> report_;
  wire::Time report_expiry_;
  std::map<std::string, CachedMirror> mirrors_;
};

// Whether `name` is the topic's name as a browser has it: JSON turns invalid UTF-8 into U+FFFD.
bool IsKnownAs(const fb::TopicReportT& topic, const std::string& name);

}  // namespace mirrorbus::http
