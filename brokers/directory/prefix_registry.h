// The prefixes that applications serve, and what those applications hear of their topics.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "brokers/sessions/client_session.h"
#include "brokers/storage/batch.h"
#include "brokers/topic/port/service_terms.h"

namespace mirrorbus::broker {

// Says that these topics, and no others, have subscribers.
void PostDemand(SessionChannel id, const std::vector<std::string>& demanded);

// A prefix stays claimed while its application is down, so that the broker neither takes writes in
// its place nor lets in subscribers that it would have judged.
class PrefixRegistry {
 public:
  static constexpr size_t kMaxPrefixes = 1024;
  static constexpr size_t kMaxServers = 4096;

  explicit PrefixRegistry(std::vector<storage::Prefix> claimed)
      : claimed_(std::move(claimed)), stored_(claimed_) {}

  // Of nested prefixes that admit, the longest decides. Of its servers, the oldest does.
  ServiceTerms TermsOf(std::string_view topic) const;
  bool Admits(std::string_view topic) const { return AdmittingPrefix(topic) != nullptr; }
  bool Swamped(std::string_view topic) const;  // Some server of the topic is.

  // Adds a server of the prefix. The caller then sends it the present demand.
  absl::Status Add(SessionChannel id, const Requester& requester, const std::string& prefix,
                   bool admits);
  // Returns the prefix that the channel served, if any.
  std::optional<std::string> Remove(SessionChannel id);
  // Takes what a cluster has stored, but keeps unstored changes and the prefixes now served.
  void Replace(std::vector<storage::Prefix> stored);
  // NotFound unless it is claimed, and FailedPrecondition while it is served.
  absl::Status Release(std::string_view prefix);
  // Ends the servers for which `check` gives an error. Their prefixes stay claimed.
  void Revoke(const std::function<absl::Status(const ClientSession&, const Requester&,
                                               std::string_view)>& check);
  void OnDemand(const std::string& topic, bool demanded) const;

  // ---- Storing the claimed prefixes.
  bool changed() const { return changed_; }
  // Adds them if they have changed or, to a batch that writes anyway, if storing them last failed.
  void AddTo(storage::Batch& batch);
  // Returns how storing them went, if the batch had them.
  std::optional<absl::Status> OnFinished(const storage::Batch& batch);

 private:
  struct Server {
    SessionChannel id;
    std::string prefix;
    Requester requester;
    bool admits = false;
  };
  const std::string* AdmittingPrefix(std::string_view topic) const;
  void Claim(const Server& server);

  std::vector<storage::Prefix> claimed_;
  std::vector<storage::Prefix> stored_;
  std::vector<Server> servers_;
  bool changed_ = false;
  bool store_failed_ = false;
};

}  // namespace mirrorbus::broker
