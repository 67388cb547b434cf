#include "tests/simulation/network/cluster.h"

#include <algorithm>

namespace mirrorbus::sim {

Cluster::Node::Node(Cluster& cluster, size_t number, uint64_t id, Duration takeover)
    : session(cluster.net_, cluster.tables, id, std::to_string(number),
              cluster::Coordinator::LeaseFor(takeover)),
      placement({.broker = id,
                 .endpoint = std::to_string(number),
                 .takeover = takeover,
                 .confirmed_writes = [this] { return session.confirmed_writes(); },
                 .log = cluster.net_.LogOf(number)},
                cluster.net_.now()) {}

Net::InCluster Cluster::Join(size_t number, Duration takeover) {
  nodes_[number] = std::make_unique<Node>(*this, number, ++last_id_, takeover);
  Node* node = nodes_[number].get();
  const auto locate = [node](const std::string& topic) {
    node->homes.erase(topic);
    node->placement.Locate(topic);
  };
  const auto forget = [node](const std::string& topic) {
    node->homes.erase(topic);
    node->placement.Forget(topic);
  };
  return {.locator = {std::to_string(number), locate, forget,
                      std::bind_front(&cluster::Coordinator::Avoid, &node->placement)},
          .database = [this, number, node] { return Reaches(number) ? &node->session : nullptr; }};
}

void Cluster::OnEnded(size_t number, bool leaves) {
  if (nodes_[number] && leaves && Reaches(number)) nodes_[number]->session.Leave().IgnoreError();
  nodes_[number].reset();
}

void Cluster::CutOff(size_t number, Time until) {
  cut_off_until_[number] = std::max(cut_off_until_[number], until);
}

void Cluster::LoseHome(const std::string& topic) {
  tables.homes.erase(topic);
  lost_homes_.insert(topic);
}

std::optional<size_t> Cluster::HomeOf(const std::string& topic) const {
  const auto home = tables.homes.find(topic);
  if (home == tables.homes.end()) return std::nullopt;
  return std::stoul(tables.brokers.at(home->second.broker).endpoint);
}

void Cluster::Step() {
  for (size_t number = 0; number < kBrokers; ++number) {
    if (!nodes_[number] || net_.paused(number)) continue;
    RunCalls(number);
    if (nodes_[number]->placement.has_update()) Tell(number);
  }
}

// A call takes a time to reach the database, and its answer another to come back. Either can be
// lost.
void Cluster::RunCalls(size_t number) {
  Node& node = *nodes_[number];
  const absl::Status away = absl::UnavailableError("it does not answer");
  while (!node.call || net_.now() >= node.call_due) {
    if (!node.call) {
      node.call = node.placement.TakeCall(net_.now());
      node.call_ran = false;
      if (!node.call) return;
    } else {
      const bool lost = !Reaches(number) || dice_.Percent(net_.faults.database_loss);
      if (lost) node.call->status = away;
      if (lost || std::exchange(node.call_ran, true)) {
        node.placement.Finish(*std::exchange(node.call, std::nullopt), net_.now());
        continue;
      }
      node.call->Run(node.session);
    }
    node.call_due = net_.now() + dice_.Millis(net_.faults.database_ms);
  }
}

void Cluster::Tell(size_t number) {
  Node& node = *nodes_[number];
  cluster::ClusterUpdate news = node.placement.TakeUpdate();
  for (const auto& [topic, home] : news.homes) {
    node.homes.erase(topic);
    if (home.kind != broker::HomeKind::kHere) continue;
    node.homes.insert(topic);
    size_t& last = last_homes_.try_emplace(topic, number).first->second;
    home_changes_ += std::exchange(last, number) != number ? 1 : 0;
  }
  node.lease_until = news.lease_until.value_or(node.lease_until);
  net_.hub(number)->Apply(std::move(news), net_.now());

  for (const auto& other : nodes_) {
    if (!other || other.get() == &node) continue;
    if (net_.now() >= std::min(node.lease_until, other->lease_until)) continue;
    for (const std::string& topic : node.homes) {
      Require(!other->homes.contains(topic) || lost_homes_.contains(topic),
              "no two brokers with leases take themselves for one topic's home");
    }
  }
}

}  // namespace mirrorbus::sim
