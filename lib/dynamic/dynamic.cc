#include "lib/dynamic/dynamic.h"

#include "lib/authority/authority.h"
#include "lib/client/access.h"
#include "lib/client/mirror/authority_client.h"
#include "lib/client/mirror/mirror_core.h"
#include "lib/client/publisher/publisher_core.h"
#include "schemas/status_macros.h"

namespace mirrorbus::dynamic {

using detail::Access;

absl::StatusOr<Publisher> Publish(Bus& bus, std::string_view topic, PublishRequest request) {
  return Access::Publish(bus, topic, std::move(request));
}

absl::StatusOr<Mirror> Subscribe(Bus& bus, std::string_view topic, SubscribeRequest request) {
  return Access::Subscribe(bus, topic, std::move(request.types), request.options,
                           request.everything);
}

absl::StatusOr<std::vector<std::vector<uint8_t>>> Inspect(Bus& bus, std::string_view prefix,
                                                          Duration timeout) {
  client::BusCore& core = Access::CoreOf(bus);
  MB_RETURN_IF_ERROR(core.CheckPrefix("a report", prefix));
  return core.RunOneShot(client::OneShotRequest::Operation::kInspect, prefix, timeout);
}

std::vector<schema::TypePtr> MapTypes() {
  std::vector<schema::TypePtr> types = client::MapCollections();
  types.pop_back();  // The last one only says who removed which key.
  return types;
}

RowWriter& Writer(Publisher& publisher, size_t index) {
  return Access::CoreOf(publisher).writer(index);
}

absl::Status Emit(Publisher& publisher, const Type& type, const Record& event,
                  const EmitOptions& options) {
  return Access::CoreOf(publisher).Emit(type.descriptor, event, options);
}

void OnInput(Publisher& publisher, const Type& type,
             std::function<void(ClientId, const RowView&)> callback) {
  if (client::Authority* authority = Access::CoreOf(publisher).authority())
    authority->queue().OnInput(type.descriptor, std::move(callback));
}

absl::Status AddMutator(Publisher& publisher, std::string_view name, const Type& arguments,
                        Mutator mutator) {
  return Access::CoreOf(publisher).AddMutator(name, arguments.descriptor, std::move(mutator));
}

absl::Status AddCallHandler(Publisher& publisher, std::string_view name, const Type& request,
                            Mutator handler) {
  return Access::CoreOf(publisher).AddCallHandler(name, request.descriptor, std::move(handler));
}

std::vector<const Rows*> Collections(const Mirror& mirror) { return Access::Collections(mirror); }

TopicShape ShapeOf(const Mirror& mirror) {
  const client::MirrorCore& core = Access::CoreOf(mirror);
  const state::Store* store = core.replica().store();
  if (store == nullptr) return {};
  return {.authority = store->origin().authority,
          .assigns_views = store->origin().assigns_views,
          .claimed = core.subscription().claimed,
          .admits = core.subscription().admits};
}

void OnAnyChange(Mirror& mirror, std::function<void(const RowChange&)> callback) {
  Access::CoreOf(mirror).on_any_change.push_back(std::move(callback));
}

void OnAnyEvent(Mirror& mirror, std::function<void(const RowView&, const EventInfo&)> callback) {
  Access::CoreOf(mirror).on_event.push_back(std::move(callback));
}

absl::Status AddMutator(Mirror& mirror, std::string_view name, const Type& arguments,
                        Mutator mutator) {
  return Access::CoreOf(mirror).client().AddMutator(name, arguments.descriptor, std::move(mutator));
}

absl::Status Mutate(Mirror& mirror, std::string_view name, const Type& type,
                    const Record& arguments, OnOutcome done, const WriteOptions& options) {
  return Access::CoreOf(mirror).client().Mutate(name, type.descriptor, arguments, std::move(done),
                                                options);
}

absl::StatusOr<uint64_t> Send(Mirror& mirror, const Type& type, const Record& input, OnOutcome done,
                              const WriteOptions& options) {
  return Access::CoreOf(mirror).client().Send(type.descriptor, input, std::move(done), options);
}

absl::Status Call(Mirror& mirror, std::string_view name, const Type& type, const Record& request,
                  const Type& answer, Duration timeout, detail::OnRawAnswer done) {
  return Access::CoreOf(mirror).client().Call(name, type.descriptor, request, answer.descriptor,
                                              timeout, std::move(done));
}

RowView ArgumentsOf(const Mirror& mirror, const Type& type, const PendingWrite& write) {
  return Access::CoreOf(mirror).client().Decode(type.descriptor, write.arguments);
}

absl::StatusOr<detail::MotionRows*> Smooth(Mirror& mirror, const Type& type,
                                           const detail::MotionRequest& request) {
  return Access::CoreOf(mirror).Smooth(type.descriptor, request);
}

absl::StatusOr<detail::PastRows*> Remember(Publisher& publisher, const Type& type,
                                           const detail::MotionRequest& request, Duration history) {
  return Access::CoreOf(publisher).Remember(type.descriptor, request, history);
}

void Replay(const Mirror& mirror, const detail::ReplayRequest& request) {
  Access::CoreOf(mirror).Replay(request);
}

TransactionRows& RowsOf(Transaction& transaction, const Type& type) {
  return Access::RowsOf(transaction, type.descriptor);
}

void SetAnswer(Transaction& transaction, const Type& type, const Record& answer) {
  Access::SetAnswer(transaction, type.descriptor, answer);
}

void Emit(Transaction& transaction, const Type& type, const Record& event,
          const EmitOptions& options) {
  Access::Emit(transaction, type.descriptor, event, options);
}

}  // namespace mirrorbus::dynamic
