#include "brokers/placement/cluster/registry/registry_call.h"

#include <utility>

namespace mirrorbus::cluster {
namespace {

template <class T>
absl::Status KeepAnswer(absl::StatusOr<T> answer, T& into) {
  if (!answer.ok()) return answer.status();
  into = *std::move(answer);
  return absl::OkStatus();
}

}  // namespace

void RegistryCall::Run(Registry& registry) {
  switch (kind) {
    case Kind::kRenew:
      status = KeepAnswer(registry.Renew(confirmed), renewed);
      break;
    case Kind::kJoin:
      status = KeepAnswer(registry.Join(confirmed, highest_fence), changes.position);
      break;
    case Kind::kExpel:
      status = registry.Expel();
      break;
    case Kind::kRelease:
      status = registry.Release(topics, highest_fence);
      break;
    case Kind::kClaim:
      status = registry.Claim(topics, avoided);
      break;
    case Kind::kLook:
      status = KeepAnswer(registry.Look(after, topics, with_prefixes), changes);
      break;
    case Kind::kPage:
      status = KeepAnswer(registry.Page(after, most), page);
      break;
    case Kind::kPrune:
      status = registry.Prune();
      break;
  }
}

}  // namespace mirrorbus::cluster
