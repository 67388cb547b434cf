#include "lib/client/map_host.h"

#include "lib/authority/authority.h"
#include "lib/client/access.h"
#include "lib/client/publisher/publisher_core.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {

absl::StatusOr<Publisher> HostMaps(Bus& bus, std::string_view topic, bool durable,
                                   const wire::Limits& limits, Duration remember,
                                   size_t max_remembered) {
  const PublishOptions options = {.take_over = true,
                                  .durable = durable,
                                  .authority = true,
                                  .grace = std::chrono::minutes(1),
                                  .maps = true,
                                  .auto_commit = true,
                                  .remember = remember,
                                  .max_remembered = max_remembered};
  MB_ASSIGN_OR_RETURN(Publisher publisher, bus.Publish<>(topic, options));
  detail::Access::CoreOf(publisher).authority()->maps()->limits = limits;
  return publisher;
}

}  // namespace mirrorbus::client
