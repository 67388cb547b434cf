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

void PostDemand(SessionChannel id, const std::vector<std::string>& demanded) {
  fb::DemandT note{.channel = id.channel, .afresh = true};
  for (const std::string& topic : demanded) {
    note.gained.push_back(topic);
    if (note.gained.size() < kTopicsPerDemand) continue;
    note.more = true;
    id.session->Post(std::exchange(note, {.channel = id.channel}));
  }
  id.session->Post(std::move(note));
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
    return {
        .flags = {.claimed = std::ranges::any_of(claimed_, [topic](const storage::Prefix& claim) {
                    return topic.starts_with(claim.text);
                  })}};
  }
  const auto admitter = std::ranges::find_if(servers_, [prefix](const Server& server) {
    return server.admits && server.prefix == *prefix;
  });
  return {.flags = {.claimed = true, .admits = true},
          .admitter =
              admitter != servers_.end() ? std::optional<ChannelId>(admitter->id) : std::nullopt};
}

bool PrefixRegistry::Swamped(std::string_view topic) const {
  return std::any_of(servers_.begin(), servers_.end(), [topic](const Server& server) {
    return IsSwamped(server.id.session->link) && topic.starts_with(server.prefix);
  });
}

void PrefixRegistry::Claim(const Server& server) {
  std::vector<storage::Prefix> claims = {{server.prefix, server.requester.user}};
  if (server.admits) claims.push_back(AdmitsMark(server.prefix));
  for (storage::Prefix& claim : claims) {
    if (std::ranges::count(claimed_, claim) != 0) continue;
    claimed_.push_back(std::move(claim));
    changed_ = true;
  }
}

absl::Status PrefixRegistry::Add(SessionChannel id, const Requester& requester,
                                 const std::string& prefix, bool admits) {
  const bool known = std::ranges::count(claimed_, storage::Prefix{prefix, requester.user}) != 0;
  if (servers_.size() == kMaxServers || (!known && claimed_.size() >= kMaxPrefixes)) {
    return absl::ResourceExhaustedError(absl::StrCat("a broker has at most ", kMaxPrefixes,
                                                     " served prefixes, and ", kMaxServers,
                                                     " servers of them"));
  }
  servers_.push_back({id, prefix, requester, admits});
  Claim(servers_.back());
  if (std::ranges::none_of(
          servers_, [&](const Server& server) { return server.admits && server.prefix == prefix; }))
    changed_ |= std::erase(claimed_, AdmitsMark(prefix)) != 0;
  id.session->serves.insert(id.channel);
  return absl::OkStatus();
}

std::optional<std::string> PrefixRegistry::Remove(SessionChannel id) {
  if (id.session->serves.erase(id.channel) == 0) return std::nullopt;
  const auto server = std::ranges::find(servers_, id, &Server::id);
  if (server == servers_.end()) return std::nullopt;
  std::string prefix = std::move(server->prefix);
  servers_.erase(server);
  return prefix;
}

void PrefixRegistry::AddTo(storage::Batch& batch) {
  const bool retry = store_failed_ && (batch.probe || !batch.jobs.empty());
  if (!std::exchange(changed_, false) && !retry) return;
  batch.prefixes = claimed_;
  batch.former_prefixes = stored_;
}

std::optional<absl::Status> PrefixRegistry::OnFinished(const storage::Batch& batch) {
  if (!batch.prefixes) return std::nullopt;
  store_failed_ = !batch.prefixes_status.ok();
  if (!store_failed_) ApplyChange(batch.former_prefixes, *batch.prefixes, stored_);
  return batch.prefixes_status;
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
  changed_ = true;
  return absl::OkStatus();
}

void PrefixRegistry::Revoke(const std::function<absl::Status(const ClientSession&, const Requester&,
                                                             std::string_view)>& check) {
  for (const Server& server : std::vector(servers_)) {
    const absl::Status allowed = check(*server.id.session, server.requester, server.prefix);
    if (allowed.ok()) continue;
    Remove(server.id);
    server.id.session->Refuse(server.id.channel, {Reason::kNoRight, allowed});
  }
}

void PrefixRegistry::OnDemand(const std::string& topic, bool demanded) const {
  for (const Server& server : servers_) {
    if (!topic.starts_with(server.prefix)) continue;
    fb::DemandT note{.channel = server.id.channel};
    (demanded ? note.gained : note.lost).push_back(topic);
    server.id.session->Post(std::move(note));
  }
}

}  // namespace mirrorbus::broker
