#include "lib/session/publish_request.h"

#include <algorithm>
#include <chrono>

#include "lib/rows/builtin.h"
#include "lib/wire/envelope.h"

namespace mirrorbus::client {

TopicShape PublishRequest::shape() const {
  return {.authority = options.authority || restored.authority,
          .assigns_views = options.assign_views || restored.assigns_views,
          .claimed = restored.claimed,
          .admits = options.admit || restored.admits};
}

InitialState PublishRequest::initial_state() const {
  if (options.overwrite) return InitialState::kEmpty;
  if (options.take_over || options.durable || options.maps) return InitialState::kTakeOver;
  return continue_stored ? InitialState::kTakeOverIfStored : InitialState::kEmpty;
}

fb::PublishT PublishNote(const PublishRequest& request, const ClaimHistory& history,
                         wire::Time now) {
  // A claim that is first sent later than this has had to wait for a broker.
  constexpr Duration kPromptClaim = std::chrono::milliseconds(250);
  const PublishOptions& options = request.options;
  // Only a first claim may push another publisher out or wait for it. A publisher that has held the
  // topic and finds it taken has been superseded.
  const IfTaken if_taken =
      history.granted ? IfTaken::kFail : options.if_taken.value_or(IfTaken::kFail);
  const bool has_maps = std::ranges::any_of(request.types, [](const schema::TypePtr& type) {
    return type->name == BuiltinType<builtin::MapEntry>()->name;
  });
  return {.if_taken = static_cast<fb::IfTaken>(if_taken),
          .displaced = history.displaced,
          .waited = history.waited,
          .authority = options.authority,
          .durable = options.durable,
          // Once a publisher's own state is stored, it must not overwrite a successor's.
          .overwrite = options.overwrite && !history.confirmed,
          .admits = request.shape().admits,
          .maps = has_maps,
          .claimed = request.shape().claimed,
          .held = history.granted,
          .delayed = now > history.opened + kPromptClaim};
}

}  // namespace mirrorbus::client
