#include "lib/client/access.h"

#include "lib/authority/authority.h"
#include "lib/client/mirror/mirror_core.h"
#include "lib/client/publisher/publisher_core.h"
#include "schemas/status_macros.h"

namespace mirrorbus::detail {

absl::StatusOr<Bus> Access::OnNetwork(std::unique_ptr<transport::Network> network, bool via_broker,
                                      const BusOptions& options) {
  MB_ASSIGN_OR_RETURN(auto core, client::BusCore::Make(std::move(network), via_broker, options));
  return Bus(std::move(core));
}

absl::StatusOr<Publisher> Access::Publish(Bus& bus, std::string_view topic,
                                          client::PublishRequest request) {
  MB_ASSIGN_OR_RETURN(auto core, client::PublisherCore::Open(bus.core_, topic, std::move(request)));
  return Publisher(std::move(core));
}

absl::StatusOr<Mirror> Access::Subscribe(Bus& bus, std::string_view topic,
                                         std::vector<schema::TypePtr> types,
                                         const SubscribeOptions& options, bool everything) {
  MB_ASSIGN_OR_RETURN(
      auto core, client::MirrorCore::Open(bus.core_, topic, std::move(types), options, everything));
  return Mirror(std::move(core));
}

void Access::LimitMaps(Publisher& publisher, const wire::ReceiverLimits& limits) {
  publisher.core_->authority()->maps()->limits = limits;
}

std::vector<const Rows*> Access::Collections(const Mirror& mirror) {
  std::vector<const Rows*> collections;
  for (const auto& reader : mirror.core_->readers()) collections.push_back(reader.get());
  return collections;
}

}  // namespace mirrorbus::detail
