#include "mirrorbus/directory.h"

#include <deque>
#include <map>

#include "lib/loop/poll_task.h"
#include "lib/wire/envelope.h"

namespace mirrorbus {
namespace client {

class DirectoryCore : public std::enable_shared_from_this<DirectoryCore> {
 public:
  DirectoryCore(std::shared_ptr<BusCore> bus_core, std::string_view prefix)
      : bus(std::move(bus_core)) {
    channel.topic = prefix;
    channel.on_restart = [this] { relisting_.emplace(); };
    channel.on_listing = [this](const fb::Listing& listing) { OnListing(listing); };
    bus->session().Add(channel);
  }

  const std::shared_ptr<BusCore> bus;
  DirectoryChannel channel;
  std::map<std::string, TopicInfo> topics;
  size_t unreachable = 0;
  bool listed = false;
  bool closed = false;
  std::deque<std::function<void(const TopicInfo&, bool)>> on_change;

 private:
  // A topic that is gone maps to nullopt.
  using Changes = std::map<std::string, std::optional<TopicInfo>>;

  void OnListing(const fb::Listing& listing) {
    Changes& changes = relisting_ ? *relisting_ : pending_;
    wire::ForEach(listing.topics(), [&changes](const fb::TopicEntry& entry) {
      TopicInfo info{std::string(wire::Text(entry.name())),
                     entry.has_publisher(),
                     {},
                     entry.commit(),
                     entry.entities(),
                     entry.subscribers()};
      wire::ForEach(entry.types(),
                    [&info](const flatbuffers::String& type) { info.types.push_back(type.str()); });
      changes[info.name] = entry.gone() ? std::nullopt : std::optional(info);
    });
    if (relisting_ && !listing.complete()) return;
    pending_unreachable_ = listing.unreachable();
    if (relisting_) {
      pending_ = *std::exchange(relisting_, std::nullopt);
      for (const auto& [name, info] : topics) pending_.try_emplace(name);
    }
    deliver_.Schedule();
  }

  void Deliver() {
    listed = bus->session().has_events = true;
    unreachable = pending_unreachable_;
    for (const auto& [name, info] : std::exchange(pending_, {})) {
      const auto old = topics.extract(name);
      if (info) topics[name] = *info;
      if (!info && old) bus->Notify(on_change, closed, old.mapped(), true);
      if (info && (!old || old.mapped().has_publisher != info->has_publisher))
        bus->Notify(on_change, closed, *info, false);
    }
  }

  std::optional<Changes> relisting_;  // The whole list, as it arrives after each connection.
  Changes pending_;
  size_t pending_unreachable_ = 0;
  PollTask<DirectoryCore> deliver_{*bus, *this, &DirectoryCore::Deliver};
};

}  // namespace client

Directory::Directory(std::shared_ptr<client::BusCore> bus, std::string_view prefix)
    : core_(std::make_shared<client::DirectoryCore>(std::move(bus), prefix)) {}
Directory::Directory(Directory&& other) noexcept = default;

Directory& Directory::operator=(Directory&& other) noexcept {
  Directory taken(std::move(other));
  core_.swap(taken.core_);
  return *this;
}

Directory::~Directory() {
  if (!core_) return;
  core_->closed = true;
  core_->bus->Close(core_->channel);
}

std::vector<TopicInfo> Directory::topics() const {
  std::vector<TopicInfo> topics;
  topics.reserve(core_->topics.size());
  for (const auto& [name, info] : core_->topics) topics.push_back(info);
  return topics;
}

size_t Directory::unreachable_brokers() const { return core_->unreachable; }

absl::Status Directory::WaitListed(Duration timeout) {
  const auto core = core_;
  return core->bus->WaitForAnswer(timeout, core->channel, core->listed);
}

void Directory::OnChange(std::function<void(const TopicInfo&, bool gone)> callback) {
  core_->on_change.push_back(std::move(callback));
}

}  // namespace mirrorbus
