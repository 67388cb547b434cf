// Topics whose types are known only at run time. Not installed.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "lib/transport/network.h"
#include "mirrorbus/bus.h"
#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::detail {

struct Access {
  static absl::StatusOr<Bus> OnNetwork(std::unique_ptr<transport::Network> network, bool via_broker,
                                       const BusOptions& options);

  static absl::StatusOr<Publisher> Publish(Bus& bus, std::string_view topic,
                                           const std::vector<schema::TypePtr>& types,
                                           const PublishOptions& options);
  // The collection of the type at `index` in that list.
  static RowWriter& Writer(Publisher& publisher, size_t index);

  // These two are for a mirror made by Subscribe<>() with no types, whose rows have the publisher's
  // types (RowView::Type). If a restart changes a type, its entities are removed and added again.
  // The collections are valid until the next Poll.
  static std::vector<const Rows*> Collections(const Mirror& mirror);
  static void OnAnyChange(Mirror& mirror, std::function<void(const RowChange&)> callback);

  // Where a mirror keeps a row, so that tests and benchmarks can damage its memory.
  static uint8_t* MemoryOf(const RowView& row, size_t fixed_field) {
    return const_cast<uint8_t*>(row.Fixed(fixed_field));
  }
  static RowReader& Reader(Mirror& mirror, Bytes descriptor) { return mirror.Reader(descriptor); }
};

}  // namespace mirrorbus::detail
