// Following a broker's topics as they come and go.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "mirrorbus/entity.h"

namespace mirrorbus {

namespace client {
class BusCore;
class DirectoryCore;
}  // namespace client

struct TopicInfo {
  std::string name;
  bool has_publisher = false;
  // These are as of the last time the topic was listed, or gained or lost a publisher or a state.
  std::vector<std::string> types;
  uint64_t commit = 0;
  uint64_t entities = 0;
  uint64_t subscribers = 0;
};

// The broker's topics under a prefix, kept current. Dropping it ends the watch.
class Directory {
 public:
  Directory(Directory&& other) noexcept;
  Directory& operator=(Directory&& other) noexcept;
  ~Directory();

  std::vector<TopicInfo> topics() const;  // By name.
  // How many brokers of a cluster the list has to do without. Their topics may be missing from it,
  // or out of date.
  size_t unreachable_brokers() const;
  // Polls the bus until the whole list has arrived.
  absl::Status WaitListed(Duration timeout);
  // Runs inside Poll when a topic appears, gains or loses its publisher, or is dropped (`gone`).
  void OnChange(std::function<void(const TopicInfo&, bool gone)> callback);

 private:
  friend class Bus;
  Directory(std::shared_ptr<client::BusCore> bus, std::string_view prefix);

  std::shared_ptr<client::DirectoryCore> core_;
};

}  // namespace mirrorbus
