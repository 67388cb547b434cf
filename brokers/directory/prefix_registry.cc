#include "brokers/directory/prefix_registry.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace mirrorbus::broker {
namespace {

constexpr size_t kTopicsPerDemand = 256;

// That a prefix admits is stored as one more claim on it, under a name that no user can have.
storage::Prefix AdmitsMark(const std::string& prefix) { return {prefix, "\nadmits"}; }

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

const std::string* PrefixRegistry::AdmittingPrefix(std::string_view topic) const {
  const std::string* longest = nullptr;
  for (const storage::Prefix& claim : claimed_) {
    if (topic.starts_with(claim.text) && claim == AdmitsMark(claim.text) &&
        (longest == nullptr || claim.text.size() > longest->size())) {
      longest = &claim.text;
    }
  }
  return longest;
}

ServiceTerms PrefixRegistry::TermsOf(std::string_view topic) const {
  const std::string* prefix = AdmittingPrefix(topic);
  if (prefix == nullptr) {
    return {std::ranges::any_of(
        claimed_, [topic](const storage::Prefix& claim) { return topic.starts_with(claim.text); })};
  }
  const auto judge = std::ranges::find_if(servers_, [prefix](const Server& server) {
    return server.admits && server.prefix == *prefix;
  });
  return {.claimed = true,
          .admits = true,
          .judge = judge != servers_.end() ? std::optional(judge->seat) : std::nullopt};
}

bool PrefixRegistry::Swamped(std::string_view topic) const {
  return std::any_of(servers_.begin(), servers_.end(), [topic](const Server& server) {
    return server.seat.peer->swamped() && topic.starts_with(server.prefix);
  });
}

void PrefixRegistry::Claim(const Server& server) {
  std::vector<storage::Prefix> claims = {{server.prefix, server.asker.user}};
  if (server.admits) claims.push_back(AdmitsMark(server.prefix));
  for (storage::Prefix& claim : claims) {
    if (std::ranges::count(claimed_, claim) != 0) continue;
    claimed_.push_back(std::move(claim));
    unstored = true;
  }
}

absl::Status PrefixRegistry::Add(Seat seat, const Requester& asker, const std::string& prefix,
                                 bool admits) {
  const bool known = std::ranges::count(claimed_, storage::Prefix{prefix, asker.user}) != 0;
  if (servers_.size() == kMaxServers || (!known && claimed_.size() >= kMaxPrefixes)) {
    return absl::ResourceExhaustedError(absl::StrCat("a broker has at most ", kMaxPrefixes,
                                                     " served prefixes, and ", kMaxServers,
                                                     " servers of them"));
  }
  servers_.push_back({seat, prefix, asker, admits});
  Claim(servers_.back());
  if (std::ranges::none_of(
          servers_, [&](const Server& server) { return server.admits && server.prefix == prefix; }))
    unstored |= std::erase(claimed_, AdmitsMark(prefix)) != 0;
  seat.peer->serves.insert(seat.channel);
  return absl::OkStatus();
}

std::optional<std::string> PrefixRegistry::Remove(Seat seat) {
  if (seat.peer->serves.erase(seat.channel) == 0) return std::nullopt;
  const auto server = std::ranges::find(servers_, seat, &Server::seat);
  if (server == servers_.end()) return std::nullopt;
  std::string prefix = std::move(server->prefix);
  servers_.erase(server);
  return prefix;
}

void PrefixRegistry::OnStored(const std::vector<storage::Prefix>& former,
                              const std::vector<storage::Prefix>& present) {
  ApplyChange(former, present, stored_);
}

void PrefixRegistry::Replace(std::vector<storage::Prefix> stored) {
  ApplyChange(stored_, stored, claimed_);
  stored_ = std::move(stored);
  for (const Server& server : servers_) Claim(server);
}

absl::Status PrefixRegistry::Release(std::string_view prefix) {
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

void PrefixRegistry::Revoke(const std::function<absl::Status(const ClientSession&, const Requester&,
                                                             std::string_view)>& check) {
  for (const Server& server : std::vector(servers_)) {
    const absl::Status allowed = check(*server.seat.peer, server.asker, server.prefix);
    if (allowed.ok()) continue;
    Remove(server.seat);
    server.seat.peer->Refuse(server.seat.channel, {Reason::kNoRight, allowed});
  }
}

void PrefixRegistry::OnDemand(const std::string& topic, bool demanded) const {
  for (const Server& server : servers_) {
    if (!topic.starts_with(server.prefix)) continue;
    fb::DemandT note{.channel = server.seat.channel};
    (demanded ? note.gained : note.lost).push_back(topic);
    server.seat.peer->Post(std::move(note));
  }
}

}  // namespace mirrorbus::broker
