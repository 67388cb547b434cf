#include "mirrorbus/bus.h"

#include "lib/client/access.h"
#include "lib/loop/bus_core.h"
#include "lib/transport/keys.h"
#include "lib/transport/zmq/zmq_network.h"
#include "lib/wire/envelope.h"
#include "schemas/descriptor/entity_type.h"
#include "schemas/status_macros.h"

namespace mirrorbus {
namespace {

absl::StatusOr<Bus> Open(std::string_view endpoints, bool bind, bool via_broker,
                         const BusOptions& options) {
  // CURVE needs a key on both sides. With a token, this side's need not mean anything.
  const bool any_key = options.secret_key.empty() && !options.server_key.empty() &&
                       (!options.token.empty() || options.get_token);
  const std::string secret_key = any_key ? transport::NewSecretKey() : options.secret_key;
  MB_ASSIGN_OR_RETURN(auto network, transport::MakeNetwork(endpoints, bind, options.high_water_mark,
                                                           {.secret_key = secret_key,
                                                            .server_key = options.server_key,
                                                            .allowed_keys = options.allowed_keys,
                                                            .insecure = options.insecure}));
  return detail::Access::OnNetwork(std::move(network), via_broker, options);
}

absl::StatusOr<std::vector<schema::TypePtr>> ReadTypes(
    const std::vector<detail::Bytes>& descriptors) {
  std::vector<schema::TypePtr> types;
  for (const detail::Bytes descriptor : descriptors) {
    MB_ASSIGN_OR_RETURN(types.emplace_back(), schema::ReadDescriptor(descriptor));
  }
  return types;
}

}  // namespace

absl::StatusOr<Bus> Bus::ViaBroker(std::string_view endpoints, const BusOptions& options) {
  return Open(endpoints, /*bind=*/false, /*via_broker=*/true, options);
}

absl::StatusOr<Bus> Bus::Bind(std::string_view endpoint, const BusOptions& options) {
  return Open(endpoint, /*bind=*/true, /*via_broker=*/false, options);
}

absl::StatusOr<Bus> Bus::Connect(std::string_view endpoint, const BusOptions& options) {
  return Open(endpoint, /*bind=*/false, /*via_broker=*/false, options);
}

absl::StatusOr<Publisher> Bus::OpenPublisher(std::string_view topic,
                                             const std::vector<detail::Bytes>& descriptors,
                                             const PublishOptions& options) {
  MB_ASSIGN_OR_RETURN(auto types, ReadTypes(descriptors));
  return detail::Access::Publish(*this, topic, {std::move(types), options});
}

absl::StatusOr<Mirror> Bus::OpenMirror(std::string_view topic,
                                       const std::vector<detail::Bytes>& descriptors,
                                       const SubscribeOptions& options) {
  MB_ASSIGN_OR_RETURN(auto types, ReadTypes(descriptors));
  return detail::Access::Subscribe(*this, topic, std::move(types), options);
}

absl::Status Bus::RemoveTopic(std::string_view topic, Duration timeout) {
  MB_RETURN_IF_ERROR(core_->NeedBroker("removing a topic"));
  MB_RETURN_IF_ERROR(wire::CheckTopicName(topic));
  return core_->RunOneShot(client::OneShotRequest::Operation::kRemove, topic, timeout).status();
}

absl::StatusOr<Directory> Bus::Watch(std::string_view prefix) {
  MB_RETURN_IF_ERROR(core_->CheckPrefix("listing topics", prefix));
  return Directory(core_, prefix);
}

absl::StatusOr<Service> Bus::Serve(std::string_view prefix, const ServeOptions& options) {
  MB_RETURN_IF_ERROR(core_->CheckPrefix("serving a prefix", prefix));
  return Service(core_, prefix, options);
}

absl::Status Bus::SetToken(std::string token) { return core_->SetToken(std::move(token), nullptr); }
absl::Status Bus::SetToken(GetToken get_token) { return core_->SetToken("", std::move(get_token)); }
absl::Status Bus::token_status() const { return core_->token_status(); }

bool Bus::Poll(Duration timeout) { return core_->Poll(timeout); }
void Bus::Wake() const { core_->network().Wake(); }
int Bus::fd() const { return core_->network().fd(); }
LinkStats Bus::link() const { return core_->link_stats(); }
absl::Status Bus::connection() const { return core_->connection(); }
std::string Bus::endpoint() const { return core_->network().endpoint(); }

std::chrono::steady_clock::time_point Bus::NextDeadline() const {
  const wire::Time now = core_->network().Now();
  // Bounded, so that callers can do arithmetic on it.
  return core_->network().OnSteadyClock(
      core_->network().Readable()
          ? now
          : std::clamp<wire::Time>(core_->Deadline(), now, now + std::chrono::minutes(1)));
}

}  // namespace mirrorbus
