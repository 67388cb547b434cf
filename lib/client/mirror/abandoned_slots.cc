#include "lib/client/mirror/abandoned_slots.h"

#include "lib/client/mirror/authority_client.h"
#include "lib/client/mirror/local/local_store.h"
#include "lib/client/mirror/mirror_core.h"

namespace mirrorbus::client {
namespace {

constexpr Duration kHiddenMirrorCheckInterval = std::chrono::milliseconds(100);

}  // namespace

AbandonedSlots::~AbandonedSlots() {
  for (const auto& [name, mirror] : mirrors_)
    mirror->Close(Duration::zero(), /*run_callbacks=*/false);
}

void AbandonedSlots::SetCredential(const SecretSource::Secret& given) {
  // An error means that the hidden mirror has failed, and Work will close it.
  for (const auto& [name, mirror] : mirrors_) mirror->PresentCredential(given).IgnoreError();
}

void AbandonedSlots::OnUserChanged() {
  given_up_.clear();
  next_search_ = {};
}

wire::Time AbandonedSlots::Work(wire::Time now) {
  std::erase_if(mirrors_, [this](const auto& entry) {
    MirrorCore& mirror = *entry.second;
    const InputLog& log = mirror.client().log();
    const bool stuck = log.position().held || mirror.state() == MirrorState::kFailed ||
                       absl::IsAlreadyExists(mirror.status());
    if (!stuck && (!log.pending().empty() || !log.unreported.empty())) return false;
    if (stuck) given_up_.insert(entry.first);
    mirror.Close(Duration::zero(), /*run_callbacks=*/false);
    return true;
  });
  if (now >= next_search_) {
    next_search_ = now + kSearchInterval;
    for (const std::string& name : folder_.List(kWriterSlots)) {
      if (given_up_.contains(name)) continue;
      // Whatever is wrong with a slot is reported by the next Subscribe that comes to it.
      absl::StatusOr<std::optional<Slot>> slot = folder_.Take(name);
      if (!slot.ok() || !*slot || !(*slot)->log.has_pending() || (*slot)->log.position.held)
        continue;
      if (auto mirror = open_(**std::move(slot)); mirror.ok()) mirrors_[name] = *std::move(mirror);
    }
  }
  return mirrors_.empty() ? next_search_ : now + kHiddenMirrorCheckInterval;
}

}  // namespace mirrorbus::client
