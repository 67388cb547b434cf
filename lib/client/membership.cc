#include "lib/client/membership.h"

#include "absl/strings/str_cat.h"
#include "lib/client/builtin.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {
namespace {

// Notes are reliable hop by hop, so this is only for inputs that a broker or an authority dropped.
constexpr Duration kResendCheckInterval = std::chrono::milliseconds(250);
constexpr int kChecksBeforeResend = 4;

}  // namespace

Membership::Membership(BusCore& bus, Subscription& subscription, const bool& closed,
                       Workspace::FindGround find_ground, std::function<void()> on_mutated)
    : bus_(bus),
      subscription_(subscription),
      closed_(closed),
      on_mutated_(std::move(on_mutated)),
      lobby_(BuiltinType<builtin::Lobby>()),
      records_(BuiltinType<builtin::ClientRecord>()),
      workspace_(/*authority=*/false, std::move(find_ground)) {
  subscription.on_serving = [this] { log_.Rewind(); };
}

absl::Status Membership::Accept(const state::Store& store) {
  for (const schema::TypePtr& type :
       {BuiltinType<builtin::Lobby>(), BuiltinType<builtin::ClientRecord>()}) {
    if (const state::Table* table = store.Find(type->name))
      MB_RETURN_IF_ERROR(schema::CheckCompatible(*type, *table->type()));
  }
  return absl::OkStatus();
}

void Membership::Rebind(const state::Store& store) {
  lobby_.Rebind(&store);
  records_.Rebind(&store);
}

void Membership::OnVerified() {
  if (!subscription_.client) return;
  const auto row = MirroredCollection<builtin::ClientRecord>(records_).Find(
      static_cast<uint64_t>(*subscription_.client));
  const bool ours = row && row->opener() == subscription_.opener;
  log_.OnVerified(
      ours ? std::optional(InputLog::Record{row->log(), row->taken(), row->outcomes().bytes()})
           : std::nullopt);
}

bool Membership::Postponed(std::string_view mutator) const {
  return maps_predicted_ && IsBuiltinMutator(mutator);
}

// One that fails here has no effect for now. The authority decides.
void Membership::Run(std::string_view mutator, state::Bytes arguments) {
  if (!closed_) workspace_.Run({subscription_.client}, mutator, arguments).IgnoreError();
}

void Membership::Predict() {
  if (maps_predicted_) maps_predicted_ = 0;
  if (maps_predicted_ && last_own_mutation_ <= log_.settled()) return;
  log_.ForEachMutation(0, [this](std::string_view name, state::Bytes arguments) {
    if (!Postponed(name)) Run(name, arguments);
  });
}

void Membership::PredictMaps() {
  if (!maps_predicted_ || workspace_.running()) return;
  log_.ForEachMutation(std::exchange(*maps_predicted_, log_.last()),
                       [this](std::string_view name, state::Bytes arguments) {
                         if (IsBuiltinMutator(name)) Run(name, arguments);
                       });
}

void Membership::PredictMapsAlways() {
  PredictMaps();
  maps_predicted_.reset();
}

void Membership::Announce(Reader::Changes changes) {
  const InputLog::News news = log_.TakeNews();
  if (const auto& unknown = news.unknown_inputs)
    bus_.Notify(on_inputs_unknown, closed_, unknown->first, unknown->second);
  for (const auto& [done, outcome] : news.outcomes)
    bus_.Notify(std::span(&done, 1), closed_, outcome);
  if (on_lobby.empty()) return;
  for (const Reader::Pass pass : {Reader::Pass::kRemovals, Reader::Pass::kRest}) {
    (lobby_.*changes)(pass, [this](Reader&, const detail::RowChange& change) {
      bus_.Notify(on_lobby, closed_, EntryOf(Change<builtin::Lobby>(change).entity()),
                  !change.after.Exists());
    });
  }
}

std::vector<LobbyEntry> Membership::lobby() {
  return ListLobby(MirroredCollection<builtin::Lobby>(lobby_));
}

absl::Status Membership::CheckSendable() const {
  MB_RETURN_IF_ERROR(bus_.NeedBroker("sending inputs or mutations"));
  MB_RETURN_IF_ERROR(subscription_.failure);
  if (!subscription_.client)
    return absl::FailedPreconditionError(
        "sending inputs or mutations needs SubscribeOptions::join");
  if (const state::Store* store = subscription_.replica->store();
      store != nullptr && !store->origin().authority) {
    return absl::FailedPreconditionError(
        absl::StrCat("the publisher of topic \"", subscription_.topic, "\" is not an authority"));
  }
  if (workspace_.running())
    return absl::FailedPreconditionError("a mutator writes through its transaction alone");
  return absl::OkStatus();
}

absl::StatusOr<InputCodec*> Membership::CodecOf(state::Bytes descriptor) {
  for (InputCodec& codec : codecs_) {
    if (state::SameBytes(state::Bytes(codec.type().descriptor), descriptor)) return &codec;
  }
  MB_ASSIGN_OR_RETURN(const schema::TypePtr type, schema::ReadDescriptor(descriptor));
  return &codecs_.emplace_back(type);
}

absl::StatusOr<uint64_t> Membership::Send(state::Bytes descriptor, const detail::Record& record) {
  MB_RETURN_IF_ERROR(CheckSendable());
  MB_ASSIGN_OR_RETURN(InputCodec* const codec, CodecOf(descriptor));
  wire::Entry input{.name = codec->type().name};
  MB_ASSIGN_OR_RETURN(
      input.fields,
      codec->Encode(record, kMaxInputBytes - std::min(input.name.size(), kMaxInputBytes)));
  MB_RETURN_IF_ERROR(log_.CheckRoom(input.fields.size()));
  const uint64_t number = log_.Append(input, {});
  Transmit();
  bus_.Serve();
  return number;
}

absl::Status Membership::Mutate(std::string_view name, state::Bytes descriptor,
                                const detail::Record& record, OnOutcome done) {
  MB_RETURN_IF_ERROR(CheckSendable());
  MB_ASSIGN_OR_RETURN(InputCodec* const codec, CodecOf(descriptor));
  wire::Entry input{.mutation = true, .name = name};
  MB_ASSIGN_OR_RETURN(input.fields, codec->Encode(record, kMaxMutationBytes));
  MB_RETURN_IF_ERROR(log_.CheckRoom(input.fields.size()));
  if (!Postponed(name)) Run(name, input.fields);
  const uint64_t number = log_.Append(input, std::move(done));
  if (!IsBuiltinMutator(name)) last_own_mutation_ = number;
  on_mutated_();
  return absl::OkStatus();
}

void Membership::Transmit() {
  // Entries that were never sent cannot become unknown, so none goes out on a record that may be
  // old.
  if (!subscription_.current || subscription_.replica->state() != MirrorState::kVerified) return;
  const bool was_idle = !log_.in_flight();
  while (std::optional<fb::InputsT> batch = log_.NextBatch())
    bus_.session().SendInputs(subscription_, *batch);
  if (!log_.awaits_record()) return;
  if (!resend_scheduled_ || (was_idle && log_.in_flight()))
    stall_ = {log_.settled(), subscription_.last_inputs_note};
  if (!resend_scheduled_) ScheduleResendCheck();
}

void Membership::ScheduleResendCheck() {
  resend_scheduled_ = true;
  bus_.Schedule(bus_.network().Now() + kResendCheckInterval, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->CheckResend();
  });
}

void Membership::CheckResend() {
  if (log_.settled() == stall_.settled && log_.awaits_record()) {
    // What the link has yet to deliver is not lost, and copies would only queue behind it.
    if (bus_.session().Delivered(stall_.note)) ++stall_.checks;
    if (stall_.checks <= kChecksBeforeResend) return ScheduleResendCheck();
    log_.Rewind();
  }
  resend_scheduled_ = false;
  Transmit();
}

}  // namespace mirrorbus::client
