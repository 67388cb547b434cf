// Listings and reports that are under way. Each goes through the topics by name, a slice at a turn.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "brokers/directory/topic_registry.h"
#include "brokers/sessions/client_session.h"

namespace mirrorbus::broker {

// No topic's name is longer than this, so the rest of a prefix could not matter.
inline std::string ScanPrefix(std::string_view prefix) {
  return std::string(prefix.substr(0, 256));
}

struct TopicScan {
  // One slice has this many topics and rows of subscribers, or one topic.
  static constexpr size_t kRowsPerSlice = 1024;

  SessionChannel id;
  Requester requester;
  std::string prefix;
  // Called for each topic that the requester may see, which is either loaded or only a record. It
  // returns how many rows it has added beside the topic's own.
  std::function<size_t(const std::string& name, const Topic*, const storage::TopicRecord*)> visit;
  std::function<void()> finish;
  std::string next_name = prefix;
  size_t visited = 0;
};

// The scans take turns. Each has a channel, so limits.channels bounds those of a session.
class TopicScans {
 public:
  TopicScans(const BrokerContext& context, const TopicRegistry& topics)
      : context_(context), topics_(topics) {}

  bool empty() const { return scans_.empty(); }
  size_t CountOf(const ClientSession& session) const;

  // Runs a slice of the scan now, and leaves the rest to Continue.
  void Run(TopicScan scan);
  void Continue();
  // With no channel, it cancels all of the session's scans.
  void Cancel(const ClientSession& session, std::optional<uint32_t> channel);

 private:
  // True once the scan has come to the end.
  bool RunSlice(TopicScan& scan) const;

  const BrokerContext& context_;
  const TopicRegistry& topics_;
  std::map<ChannelId, TopicScan> scans_;
  ChannelId last_;
};

}  // namespace mirrorbus::broker
