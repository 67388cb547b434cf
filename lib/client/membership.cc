#include "lib/client/membership.h"

#include "absl/strings/str_cat.h"
#include "lib/client/builtin.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {
namespace {

// Notes are reliable hop by hop, so this is only for inputs that a broker or an authority dropped.
constexpr Duration kResendInterval = std::chrono::seconds(1);

}  // namespace

Membership::Membership(BusCore& bus, Subscription& subscription, const bool& closed)
    : bus_(bus),
      subscription_(subscription),
      closed_(closed),
      lobby_(BuiltinType<builtin::Lobby>()),
      records_(BuiltinType<builtin::ClientRecord>()) {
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
  unknown_ = log_.OnVerified(ours ? std::optional(InputLog::Record{row->log(), row->taken()})
                                  : std::nullopt);
}

void Membership::Announce(Reader::Changes changes) {
  if (const auto unknown = std::exchange(unknown_, std::nullopt)) {
    bus_.Notify(on_inputs_unknown, closed_, unknown->first, unknown->second);
  }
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

absl::StatusOr<uint64_t> Membership::Send(state::Bytes descriptor, const detail::Record& record) {
  MB_RETURN_IF_ERROR(bus_.NeedBroker("sending inputs"));
  MB_RETURN_IF_ERROR(subscription_.failure);
  if (!subscription_.client)
    return absl::FailedPreconditionError("sending inputs needs SubscribeOptions::join");
  if (const state::Store* store = subscription_.replica->store();
      store != nullptr && !store->origin().authority) {
    return absl::FailedPreconditionError(
        absl::StrCat("the publisher of topic \"", subscription_.topic, "\" is not an authority"));
  }
  auto codec = std::find_if(codecs_.begin(), codecs_.end(), [descriptor](const InputCodec& known) {
    return state::SameBytes(state::Bytes(known.type().descriptor), descriptor);
  });
  if (codec == codecs_.end()) {
    MB_ASSIGN_OR_RETURN(const schema::TypePtr type, schema::ReadDescriptor(descriptor));
    codec = codecs_.emplace(codec, type);
  }
  fb::InputT input{.type = codec->type().name};
  MB_ASSIGN_OR_RETURN(input.fields, codec->Encode(record));
  MB_ASSIGN_OR_RETURN(const uint64_t number, log_.Append(std::move(input)));
  Transmit();
  bus_.Serve();
  return number;
}

void Membership::Transmit() {
  // Inputs that were never sent cannot become unknown, so none goes out on a record that may be
  // old.
  if (!subscription_.current || subscription_.replica->state() != MirrorState::kVerified || closed_)
    return;
  while (std::optional<fb::InputsT> batch = log_.NextBatch())
    bus_.session().SendInputs(subscription_, *batch);
  if (!log_.awaits_record() || std::exchange(resend_scheduled_, true)) return;
  bus_.Schedule(bus_.network().Now() + kResendInterval,
                [weak = weak_from_this(), settled = log_.settled()] {
                  const auto self = weak.lock();
                  if (!self) return;
                  self->resend_scheduled_ = false;
                  if (self->log_.settled() == settled) self->log_.Rewind();
                  self->Transmit();
                });
}

}  // namespace mirrorbus::client
