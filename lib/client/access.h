// Topics whose types are known only at run time. Not installed.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "lib/transport/network.h"
#include "mirrorbus/bus.h"
#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::detail {

// What a backup must keep of a topic, beside its entities.
struct TopicShape {
  bool authority = false;  // It may have private and lazy cells.
  bool assigns_views = false;
  bool claimed = false;  // By an application, so that the broker does not host its maps.
  bool admits = false;
};

struct PublishExtras {
  // Takes over the topic's state if it is stored, whatever the options say. Writes fail until the
  // publisher is live.
  bool continue_stored = false;
  // Gives the topic this shape, though the publisher is no authority: for restoring a backup.
  TopicShape shape;
};

struct Access {
  static absl::StatusOr<Bus> OnNetwork(std::unique_ptr<transport::Network> network, bool via_broker,
                                       const BusOptions& options);

  static absl::StatusOr<Publisher> Publish(Bus& bus, std::string_view topic,
                                           const std::vector<schema::TypePtr>& types,
                                           const PublishOptions& options,
                                           const PublishExtras& extras = {});
  // With `everything`, private and lazy cells too, which is an admin's right.
  static absl::StatusOr<Mirror> Subscribe(Bus& bus, std::string_view topic,
                                          std::vector<schema::TypePtr> types,
                                          const SubscribeOptions& options, bool everything = false);
  // Of a mirror that has held a state.
  static TopicShape ShapeOf(const Mirror& mirror);
  // The built-in collections that belong in a backup: those that hold shared maps.
  static std::vector<schema::TypePtr> MapTypes();
  // Polls the bus until it has a report on the topics under a prefix. Each part is unchecked.
  static absl::StatusOr<std::vector<std::vector<uint8_t>>> Inspect(Bus& bus,
                                                                   std::string_view prefix,
                                                                   Duration timeout);

  // The collection of the type at `index` in that list.
  static RowWriter& Writer(Publisher& publisher, size_t index);

  // These two are for a mirror made by Subscribe<>() with no types, whose rows have the publisher's
  // types (RowView::Type). If a restart changes a type, its entities are removed and added again.
  // The collections are valid until the next Poll.
  static std::vector<const Rows*> Collections(const Mirror& mirror);
  static void OnAnyChange(Mirror& mirror, std::function<void(const RowChange&)> callback);

  // The untyped forms of the calls with these names. `Handle` is Mirror or Publisher.
  template <class Handle>
  static absl::Status AddMutator(Handle& handle, std::string_view name, Bytes descriptor,
                                 RawMutator mutator) {
    return handle.AddRawMutator(name, descriptor, std::move(mutator));
  }
  static absl::Status Mutate(Mirror& mirror, std::string_view name, Bytes descriptor,
                             const Record& arguments, OnOutcome done,
                             const WriteOptions& options = {}) {
    return mirror.MutateRecord(name, descriptor, arguments, std::move(done), options);
  }
  static absl::StatusOr<uint64_t> Send(Mirror& mirror, Bytes descriptor, const Record& input,
                                       OnOutcome done = {}, const WriteOptions& options = {}) {
    return mirror.SendRecord(descriptor, input, std::move(done), options);
  }
  static RowView ArgumentsOf(const Mirror& mirror, Bytes descriptor, const PendingWrite& write) {
    return mirror.DecodeArguments(descriptor, write);
  }
  static void OnInput(Publisher& publisher, Bytes descriptor,
                      std::function<void(ClientId, const RowView&)> callback) {
    publisher.OnRawInput(descriptor, std::move(callback));
  }
  // The type has a key.
  static TransactionRows& RowsOf(Transaction& transaction, Bytes descriptor) {
    return transaction.Rows(descriptor);
  }

  static client::PublisherCore& CoreOf(Publisher& publisher) { return *publisher.core_; }
  static client::MirrorCore& CoreOf(Mirror& mirror) { return *mirror.core_; }

  // Where a mirror keeps a row, so that tests and benchmarks can damage its memory.
  static uint8_t* MemoryOf(const RowView& row, size_t fixed_field) {
    return const_cast<uint8_t*>(row.Fixed(fixed_field));
  }
  static RowReader& Reader(Mirror& mirror, Bytes descriptor) { return mirror.Reader(descriptor); }
};

}  // namespace mirrorbus::detail
