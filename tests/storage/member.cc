#include "tests/storage/member.h"

#include "tests/storage/shop.h"
#include "tests/support/loopback.h"

namespace mirrorbus::test {

Member::Member(const std::string& url, Duration takeover, const std::string& endpoint)
    : node_(Must(cluster::Node::Join({.url = url,
                                      .endpoint = endpoint.empty() ? FreeEndpoint() : endpoint,
                                      .takeover = takeover,
                                      .on_update = [] {}}))) {}

const cluster::ClusterUpdate& Member::Heard() {
  const cluster::ClusterUpdate news = node_->Take();
  if (news.members) heard_.members = news.members;
  if (news.prefixes) heard_.prefixes = news.prefixes;
  for (const auto& [topic, record] : news.stored) heard_.stored[topic] = record;
  for (const auto& [topic, home] : news.homes) heard_.homes[topic] = home;
  if (news.lease_until) heard_.lease_until = news.lease_until;
  return heard_;
}

broker::Home Member::HomeOf(const std::string& topic) {
  if (heard_.homes.try_emplace(topic).second) node_->Locate(topic);
  if (!WaitFor([&] { return Heard().homes.at(topic).kind != broker::HomeKind::kUnknown; }))
    throw std::runtime_error(node_->health().ToString());
  return heard_.homes.at(topic);
}

void Member::Forget(const std::string& topic) {
  node_->Forget(topic);
  heard_.homes.erase(topic);
}

absl::Status Member::Commit(std::span<const storage::Write> writes) {
  std::vector<storage::Write> fenced(writes.begin(), writes.end());
  for (storage::Write& write : fenced) write.record.fence = HomeOf(write.record.name).fence;
  return node_->database()->Commit(fenced);
}

absl::Status Member::CommitInSteps(const storage::Write& write, const Pause& pause) {
  storage::Write fenced = write;
  fenced.record.fence = HomeOf(write.record.name).fence;
  return node_->database()->CommitInSteps(fenced, pause);
}

absl::Status Member::Append(const std::string& topic, uint64_t fence, const std::string& frame) {
  storage::Write write = WriteOf(storage::Write::Kind::kAppend, topic, 1, {frame});
  write.record.fence = fence;
  return node_->database()->Commit({&write, 1});
}

}  // namespace mirrorbus::test
