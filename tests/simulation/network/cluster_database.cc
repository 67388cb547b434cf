#include "tests/simulation/network/cluster_database.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "lib/state/hash.h"
#include "schemas/status_macros.h"

namespace mirrorbus::sim {

void DatabaseSession::Announce(std::optional<std::string> topic) {
  tables_.news.push_back({std::move(topic), net_.now()});
}

std::string DatabaseSession::Position() const {
  return std::to_string(tables_.news_pruned + tables_.news.size());
}

void DatabaseSession::RemoveBroker(uint64_t id) {
  tables_.brokers.erase(id);
  std::erase_if(tables_.homes, [&](const auto& home) {
    if (home.second.broker == id) Announce(home.first);
    return home.second.broker == id;
  });
}

absl::StatusOr<std::string> DatabaseSession::Join(Confirmed confirmed, uint64_t highest_fence) {
  std::string position = Position();
  RemoveBroker(id_);
  tables_.brokers[id_] = {endpoint_, net_.now() + lease_, confirmed};
  tables_.last_fence = std::max(tables_.last_fence, highest_fence);
  return position;
}

absl::StatusOr<bool> DatabaseSession::Renew(Confirmed confirmed) {
  const auto found = tables_.brokers.find(id_);
  if (found == tables_.brokers.end()) return false;
  ClusterTables::Broker& row = found->second;
  if (row.counts.renewals < confirmed.renewals || row.counts.writes < confirmed.writes)
    return false;
  row.expires = net_.now() + lease_;
  row.counts.renewals = confirmed.renewals + 1;
  return true;
}

absl::Status DatabaseSession::Leave() {
  RemoveBroker(id_);
  return absl::OkStatus();
}

absl::Status DatabaseSession::Expel() {
  if (net_.now() < tables_.expulsions_fail_until) return absl::UnavailableError("a lock is held");
  for (const auto& [id, row] : std::map(tables_.brokers)) {
    if (row.expires >= net_.now() || id == id_) continue;
    RemoveBroker(id);
    ++tables_.expulsions;
  }
  return absl::OkStatus();
}

absl::Status DatabaseSession::Prune() {
  if (tables_.pruning_fails) return absl::InternalError("the table has no replica identity");
  while (!tables_.news.empty() && tables_.news.front().made < net_.now() - kChangesKept) {
    tables_.news.pop_front();
    ++tables_.news_pruned;
  }
  return absl::OkStatus();
}

// 0 if no broker can have it.
uint64_t DatabaseSession::ChooseHome(const std::string& topic,
                                     std::span<const std::string> avoided) const {
  std::set<std::tuple<bool, bool, uint64_t, Duration, uint64_t>> ranks;
  for (const auto& [id, row] : tables_.brokers) {
    if (row.expires <= net_.now() && id != id_) continue;
    const bool shunned = std::ranges::count(avoided, row.endpoint) != 0;
    const std::string key = row.endpoint + topic;
    ranks.emplace(shunned, shunned && id != id_,
                  state::Hash(std::vector<uint8_t>(key.begin(), key.end())),
                  net_.now() - row.expires, id);
  }
  return ranks.empty() ? 0 : std::get<4>(*ranks.begin());
}

absl::Status DatabaseSession::Claim(std::span<const std::string> topics,
                                    std::span<const std::string> avoided) {
  if (ChooseHome("", avoided) == 0) return absl::InternalError("a home needs a broker");
  for (const std::string& topic : topics) {
    const auto [home, fresh] = tables_.homes.try_emplace(topic);
    if (fresh) home->second.broker = ChooseHome(topic, avoided);
    if (!fresh && home->second.broker != id_) continue;
    home->second.fence = ++tables_.last_fence;
    Announce(topic);
  }
  return absl::OkStatus();
}

absl::Status DatabaseSession::Release(std::span<const std::string> topics, uint64_t highest_fence) {
  for (const std::string& topic : topics) {
    const auto home = tables_.homes.find(topic);
    if (home == tables_.homes.end() || home->second.broker != id_ ||
        home->second.fence > highest_fence)
      continue;
    tables_.homes.erase(home);
    Announce(topic);
  }
  return absl::OkStatus();
}

std::optional<storage::TopicRecord> DatabaseSession::RecordOf(const std::string& topic) {
  std::vector<storage::TopicRecord> records = List().value().topics;
  const auto record = std::ranges::find(records, topic, &storage::TopicRecord::name);
  if (record == records.end()) return std::nullopt;
  record->fence = 0;
  return *record;
}

absl::StatusOr<cluster::Registry::Changes> DatabaseSession::Look(
    const std::string& position, std::span<const std::string> topics, bool with_prefixes) {
  std::set<std::string> changed(topics.begin(), topics.end());
  const uint64_t seen = std::max<uint64_t>(std::stoull(position), tables_.news_pruned);
  for (size_t i = seen - tables_.news_pruned; i < tables_.news.size(); ++i) {
    const std::optional<std::string>& topic = tables_.news[i].topic;
    if (topic) changed.insert(*topic);
    with_prefixes |= !topic;
  }
  Changes changes{.position = Position()};
  for (const std::string& topic : changed) {
    cluster::PlacementRow row{topic, RecordOf(topic)};
    if (const auto home = tables_.homes.find(topic); home != tables_.homes.end()) {
      row.broker = home->second.broker;
      row.endpoint = tables_.brokers.at(row.broker).endpoint;
      row.fence = home->second.fence;
    }
    changes.rows.push_back(std::move(row));
  }
  for (const auto& [id, row] : tables_.brokers)
    changes.members.push_back({id, row.endpoint, row.expires < net_.now()});
  std::ranges::stable_sort(changes.members, {}, &Member::endpoint);
  if (with_prefixes) changes.prefixes = List().value().prefixes;
  return changes;
}

absl::StatusOr<std::vector<storage::TopicRecord>> DatabaseSession::Page(const std::string& after,
                                                                        size_t most) {
  std::vector<storage::TopicRecord> page = List().value().topics;
  std::erase_if(page,
                [&after](const storage::TopicRecord& record) { return record.name <= after; });
  page.resize(std::min(page.size(), most));
  for (storage::TopicRecord& record : page) record.fence = 0;
  return page;
}

absl::Status DatabaseSession::BeginWrite(std::span<const storage::Write> writes) {
  const auto row = tables_.brokers.find(id_);
  const auto owned = [this](const storage::Write& write) {
    const auto home = tables_.homes.find(write.record.name);
    return home != tables_.homes.end() && home->second.broker == id_ &&
           home->second.fence == write.record.fence;
  };
  if (row == tables_.brokers.end() || !std::ranges::all_of(writes, owned)) {
    ++tables_.fenced_writes;
    return absl::AbortedError("fenced off");
  }
  row->second.counts.writes = ++confirmed_writes_;
  return absl::OkStatus();
}

absl::Status DatabaseSession::Commit(std::span<const storage::Write> writes) {
  MB_RETURN_IF_ERROR(BeginWrite(writes));
  for (const storage::Write& write : writes) {
    if (write.kind != storage::Write::Kind::kAppend || !RecordOf(write.record.name))
      Announce(write.record.name);
  }
  return net_.disk->Commit(writes);
}

absl::Status DatabaseSession::ChangePrefixes(std::span<const storage::Prefix> from,
                                             std::span<const storage::Prefix> to) {
  std::vector<storage::Prefix> prefixes = List().value().prefixes;
  for (const storage::Prefix& prefix : from) {
    if (std::ranges::count(to, prefix) == 0) std::erase(prefixes, prefix);
  }
  for (const storage::Prefix& prefix : to) {
    if (std::ranges::count(from, prefix) + std::ranges::count(prefixes, prefix) == 0)
      prefixes.push_back(prefix);
  }
  MB_RETURN_IF_ERROR(BeginWrite({}));
  Announce(std::nullopt);
  return net_.disk->ChangePrefixes({}, prefixes);
}

}  // namespace mirrorbus::sim
