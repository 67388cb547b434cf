// Topics whose types are known only at run time. The command and every binding stand on this
// header, together with the public handles, whose calls that name no type work as usual. It is not
// installed.
//
// Threads: as for a Bus, one at a time. Callbacks run inside Poll.
// Ownership: a handle shares the types that it is opened with, and keeps the callbacks that it is
// given until it is destroyed. Any other argument need only last for the call.
// Failure: nothing here throws, but an exception from a callback leaves through a call that polls.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "lib/session/publish_request.h"
#include "mirrorbus/bus.h"

namespace mirrorbus::dynamic {

using Type = schema::EntityType;
using client::PublishRequest;
using client::TopicShape;
// Fields are numbered by their place in the type, and values are in their stored form.
using detail::Record;           // Owns one entity's values.
using detail::RowChange;        // Valid only during the callback that gets it.
using detail::Rows;             // A collection to read.
using detail::RowView;          // Points into a collection. It is valid as long as a typed View.
using detail::RowWriter;        // A publisher's collection.
using detail::TransactionRows;  // A collection as a mutator sees it.
using Mutator = detail::RawMutator;

struct SubscribeRequest {
  // With none, the mirror takes on the publisher's. If a restart then changes a type, its entities
  // are removed and added again.
  std::vector<schema::TypePtr> types;
  SubscribeOptions options;
  bool everything = false;  // Private and lazy cells too, which needs an admin's right.
};

// These fail as Bus::Publish and Bus::Subscribe do. The handle keeps the connection open.
absl::StatusOr<Publisher> Publish(Bus& bus, std::string_view topic, PublishRequest request);
absl::StatusOr<Mirror> Subscribe(Bus& bus, std::string_view topic, SubscribeRequest request);
// Polls the bus until the broker has reported on the topics under a prefix, or fails with
// DeadlineExceeded. Each part is a FlatBuffer that the caller must verify.
absl::StatusOr<std::vector<std::vector<uint8_t>>> Inspect(Bus& bus, std::string_view prefix,
                                                          Duration timeout);
// The built-in types that hold shared maps, and so belong in a backup.
std::vector<schema::TypePtr> MapTypes();

// ---- Publishers.

// The collection of `request.types[index]`, which must exist. The publisher owns it.
RowWriter& Writer(Publisher& publisher, size_t index);
// As Publisher::Emit.
absl::Status Emit(Publisher& publisher, const Type& type, const Record& event,
                  const EmitOptions& options = {});
// As Publisher::OnInput and Publisher::AddMutator.
void OnInput(Publisher& publisher, const Type& type,
             std::function<void(ClientId, const RowView&)> callback);
absl::Status AddMutator(Publisher& publisher, std::string_view name, const Type& arguments,
                        Mutator mutator);
// As Publisher::AddCallHandler.
absl::Status AddCallHandler(Publisher& publisher, std::string_view name, const Type& request,
                            Mutator handler);

// ---- Mirrors.

// In the order of the request's types, and valid as long as the mirror. If the request had no
// types they are the publisher's, and valid only until the next Poll.
std::vector<const Rows*> Collections(const Mirror& mirror);
// All false until the mirror has had a state from the other side.
TopicShape ShapeOf(const Mirror& mirror);
// Adds a listener for the changes of all collections. RowView::Type says which one changed.
void OnAnyChange(Mirror& mirror, std::function<void(const RowChange&)> callback);
// As Mirror::OnEvent, for the events of all its types. RowView::Type says which one each has.
void OnAnyEvent(Mirror& mirror, std::function<void(const RowView&, const EventInfo&)> callback);
// As Mirror::AddMutator, Mutate and Send. After a failure nothing is queued and `done` never runs.
absl::Status AddMutator(Mirror& mirror, std::string_view name, const Type& arguments,
                        Mutator mutator);
absl::Status Mutate(Mirror& mirror, std::string_view name, const Type& type,
                    const Record& arguments, OnOutcome done, const WriteOptions& options = {});
absl::StatusOr<uint64_t> Send(Mirror& mirror, const Type& type, const Record& input,
                              OnOutcome done = {}, const WriteOptions& options = {});
// As Mirror::Call.
absl::Status Call(Mirror& mirror, std::string_view name, const Type& type, const Record& request,
                  const Type& answer, Duration timeout, detail::OnRawAnswer done);
// Valid until the mirror is next used. The row does not exist if the arguments have another type.
RowView ArgumentsOf(const Mirror& mirror, const Type& type, const PendingWrite& write);

// ---- Smooth motion. The type must be one that the handle was opened with.

// As Mirror::Smooth and Publisher::Remember. The handle owns the result.
absl::StatusOr<detail::MotionRows*> Smooth(Mirror& mirror, const Type& type,
                                           const detail::MotionRequest& request);
absl::StatusOr<detail::PastRows*> Remember(Publisher& publisher, const Type& type,
                                           const detail::MotionRequest& request, Duration history);
// As Mirror::Replay.
void Replay(const Mirror& mirror, const detail::ReplayRequest& request);

// ---- Mutators.

// The type must have a key. Valid until the mutator returns. On an authority that does not publish
// the type, this call fails the mutation.
TransactionRows& RowsOf(Transaction& transaction, const Type& type);
// As Transaction::SetAnswer.
void SetAnswer(Transaction& transaction, const Type& type, const Record& answer);
// As Transaction::Emit.
void Emit(Transaction& transaction, const Type& type, const Record& event,
          const EmitOptions& options = {});

}  // namespace mirrorbus::dynamic
