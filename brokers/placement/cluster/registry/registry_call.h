// One call of a registry, with its arguments and its answer.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "brokers/placement/cluster/registry/registry.h"
#include "lib/wire/message.h"

namespace mirrorbus::cluster {

// It shares nothing with the Coordinator that made it, so any thread may run it.
struct RegistryCall {
  // In the order in which a round makes them.
  enum class Kind { kRenew, kJoin, kExpel, kRelease, kClaim, kLook, kPage, kPrune };

  Kind kind = Kind::kRenew;
  wire::Time made;
  Registry::Confirmed confirmed;
  uint64_t highest_fence = 0;
  std::vector<std::string> topics;
  std::vector<std::string> avoided;
  std::string after;  // The position of kLook, or the name of kPage.
  bool with_prefixes = false;
  size_t most = 0;

  // ---- What Run fills in.
  absl::Status status;
  bool renewed = false;
  Registry::Changes changes;  // For kJoin, only the position.
  std::vector<storage::TopicRecord> page;

  void Run(Registry& registry) { status = Call(registry); }

 private:
  template <class T>
  static absl::Status KeepAnswer(absl::StatusOr<T> answer, T& into) {
    if (!answer.ok()) return answer.status();
    into = *std::move(answer);
    return absl::OkStatus();
  }

  absl::Status Call(Registry& registry) {
    switch (kind) {
      case Kind::kRenew:
        return KeepAnswer(registry.Renew(confirmed), renewed);
      case Kind::kJoin:
        return KeepAnswer(registry.Join(confirmed, highest_fence), changes.position);
      case Kind::kExpel:
        return registry.Expel();
      case Kind::kRelease:
        return registry.Release(topics, highest_fence);
      case Kind::kClaim:
        return registry.Claim(topics, avoided);
      case Kind::kLook:
        return KeepAnswer(registry.Look(after, topics, with_prefixes), changes);
      case Kind::kPage:
        return KeepAnswer(registry.Page(after, most), page);
      case Kind::kPrune:
        return registry.Prune();
    }
    return absl::InternalError("no such call of a registry");
  }
};

}  // namespace mirrorbus::cluster
