#include "brokers/services.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace mirrorbus::broker {
namespace {

constexpr size_t kTopicsPerDemand = 256;

// Does to `list` what took `from` to `to`.
void ApplyChange(const std::vector<storage::Prefix>& from, const std::vector<storage::Prefix>& to,
                 std::vector<storage::Prefix>& list) {
  const auto has = [](const auto& in, const storage::Prefix& prefix) {
    return std::ranges::count(in, prefix) != 0;
  };
  std::erase_if(list, [&](const auto& prefix) { return has(from, prefix) && !has(to, prefix); });
  for (const storage::Prefix& prefix : to) {
    if (!has(from, prefix) && !has(list, prefix)) list.push_back(prefix);
  }
}

}  // namespace

void PostDemand(Seat seat, const std::vector<std::string>& demanded) {
  fb::DemandT note{.channel = seat.channel, .afresh = true};
  for (const std::string& topic : demanded) {
    note.gained.push_back(topic);
    if (note.gained.size() < kTopicsPerDemand) continue;
    note.more = true;
    seat.peer->Post(std::exchange(note, {.channel = seat.channel}));
  }
  seat.peer->Post(std::move(note));
}

bool Services::Claims(std::string_view topic) const {
  return std::any_of(claimed_.begin(), claimed_.end(), [topic](const storage::Prefix& prefix) {
    return topic.starts_with(prefix.text);
  });
}

bool Services::Swamped(std::string_view topic) const {
  return std::any_of(servers_.begin(), servers_.end(), [topic](const Server& server) {
    return server.seat.peer->swamped() && topic.starts_with(server.prefix);
  });
}

absl::Status Services::Add(Seat seat, const Asker& asker, std::string prefix,
                           const std::vector<std::string>& demanded) {
  const storage::Prefix claim{prefix, asker.user};
  const bool known = std::find(claimed_.begin(), claimed_.end(), claim) != claimed_.end();
  if (servers_.size() == kMaxServers || (!known && claimed_.size() >= kMaxPrefixes)) {
    return absl::ResourceExhaustedError(absl::StrCat("a broker has at most ", kMaxPrefixes,
                                                     " served prefixes, and ", kMaxServers,
                                                     " servers of them"));
  }
  if (!known) claimed_.push_back(claim);
  unstored |= !known;
  servers_.push_back({seat, std::move(prefix), asker});
  seat.peer->serves.insert(seat.channel);
  PostDemand(seat, demanded);
  return absl::OkStatus();
}

void Services::Remove(Seat seat) {
  if (seat.peer->serves.erase(seat.channel) != 0)
    std::erase_if(servers_, [seat](const Server& server) { return server.seat == seat; });
}

void Services::OnStored(const std::vector<storage::Prefix>& former,
                        const std::vector<storage::Prefix>& present) {
  ApplyChange(former, present, stored_);
}

void Services::Replace(std::vector<storage::Prefix> stored) {
  ApplyChange(stored_, stored, claimed_);
  stored_ = std::move(stored);
  for (const Server& server : servers_) {
    const storage::Prefix claim{server.prefix, server.asker.user};
    if (std::ranges::count(claimed_, claim) != 0) continue;
    claimed_.push_back(claim);
    unstored = true;
  }
}

absl::Status Services::Release(std::string_view prefix) {
  if (std::any_of(servers_.begin(), servers_.end(),
                  [prefix](const Server& server) { return server.prefix == prefix; })) {
    return absl::FailedPreconditionError(
        absl::StrCat("an application serves \"", Absl(prefix), "\": stop that first"));
  }
  if (std::erase_if(claimed_, [prefix](const auto& claim) { return claim.text == prefix; }) == 0)
    return absl::NotFoundError("no application has served that prefix");
  unstored = true;
  return absl::OkStatus();
}

void Services::Revoke(
    const std::function<absl::Status(const Peer&, const Asker&, std::string_view)>& check) {
  for (const Server& server : std::vector(servers_)) {
    const absl::Status allowed = check(*server.seat.peer, server.asker, server.prefix);
    if (allowed.ok()) continue;
    Remove(server.seat);
    server.seat.peer->Refuse(server.seat.channel, {Reason::kNoRight, allowed});
  }
}

void Services::OnDemand(const std::string& topic, bool demanded) const {
  for (const Server& server : servers_) {
    if (!topic.starts_with(server.prefix)) continue;
    fb::DemandT note{.channel = server.seat.channel};
    (demanded ? note.gained : note.lost).push_back(topic);
    server.seat.peer->Post(std::move(note));
  }
}

}  // namespace mirrorbus::broker
