// The private side of the public handles, for the library's own use. Bindings use lib/dynamic.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "lib/session/publish_request.h"
#include "lib/transport/network.h"
#include "lib/wire/limits.h"
#include "mirrorbus/bus.h"

namespace mirrorbus::detail {

struct Access {
  // A bus on a network of the caller's own, such as a broker's pipe to itself or a simulated one.
  static absl::StatusOr<Bus> OnNetwork(std::unique_ptr<transport::Network> network, bool via_broker,
                                       const BusOptions& options);

  // The typed API and lib/dynamic both open topics with these.
  static absl::StatusOr<Publisher> Publish(Bus& bus, std::string_view topic,
                                           client::PublishRequest request);
  static absl::StatusOr<Mirror> Subscribe(Bus& bus, std::string_view topic,
                                          std::vector<schema::TypePtr> types,
                                          const SubscribeOptions& options, bool everything = false);

  // Makes an authority of shared maps reject the writes that would pass these limits.
  static void LimitMaps(Publisher& publisher, const wire::ReceiverLimits& limits);

  static client::BusCore& CoreOf(const Bus& bus) { return *bus.core_; }
  static client::PublisherCore& CoreOf(const Publisher& publisher) { return *publisher.core_; }
  static client::MirrorCore& CoreOf(const Mirror& mirror) { return *mirror.core_; }
  static std::vector<const Rows*> Collections(const Mirror& mirror);
  static void Emit(Transaction& transaction, Bytes descriptor, const Record& record,
                   const EmitOptions& options) {
    transaction.EmitRecord(descriptor, record, options);
  }
  static TransactionRows& RowsOf(Transaction& transaction, Bytes descriptor) {
    return transaction.Rows(descriptor);
  }
  static void SetAnswer(Transaction& transaction, Bytes descriptor, const Record& answer) {
    transaction.SetAnswerRecord(descriptor, answer);
  }
};

}  // namespace mirrorbus::detail
