#include "lib/client/mirror/authority_client.h"

#include <cstdio>

#include "absl/strings/str_cat.h"
#include "lib/client/mirror/local/write_journal.h"
#include "lib/maps/maps.h"
#include "lib/rows/binding.h"
#include "lib/rows/builtin.h"
#include "lib/writes/shown_moment.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {
namespace {

// A timer does not count a machine's sleep, so deadlines are checked at least this often. A store
// that cannot be written is tried again as often.
constexpr Duration kLongestWriteTimer = std::chrono::seconds(1);
// More than the probes and acks that can be on their way at once.
constexpr uint64_t kMostProbeBytes = 512;
// A timeout beyond this is none.
constexpr Duration kLongestWriteTimeout = std::chrono::hours(24 * 365 * 30);

absl::StatusOr<detail::RowView> DecodeAnswer(InputCodec& codec, const Outcome& outcome) {
  if (outcome.fate != Fate::kConfirmed) return outcome.reason;
  const auto* packed =
      outcome.result ? std::get_if<std::vector<uint8_t>>(&*outcome.result) : nullptr;
  state::Bytes bytes = packed != nullptr ? state::Bytes(*packed) : state::Bytes();
  wire::LogEntry answer;
  if (!answer.Read(bytes)) return absl::DataLossError("the call ran, but its answer is malformed");
  if (answer.name != codec.type().name) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the call ran, but its answer is a ", Absl(answer.name), ", not a ", codec.type().name));
  }
  if (const detail::RowView row = codec.Decode(answer.fields); row.Exists()) return row;
  return absl::InvalidArgumentError(
      absl::StrCat("the call ran, but its answer does not fit: ", codec.fault().message()));
}

}  // namespace

AuthorityClient::AuthorityClient(BusCore& bus, MirrorChannel& subscription, const bool& closed,
                                 MutatorRunner::FindTarget find_target,
                                 std::function<void(bool mutated)> on_change)
    : bus_(bus),
      subscription_(subscription),
      closed_(closed),
      on_change_(std::move(on_change)),
      lobby_(BuiltinType<builtin::Lobby>()),
      records_(BuiltinType<builtin::ClientRecord>()),
      runner_(/*authority=*/false, std::move(find_target)),
      clock_(bus.network()) {
  subscription.on_serving = [this] {
    sender_.OnServing();
    calls_.OnServing();
  };
  log_.on_call_settled = std::bind_front(&WaitingCalls::OnSettled, &calls_);
}

void AuthorityClient::Rebind(const state::Store& store) {
  lobby_.Rebind(&store);
  records_.Rebind(&store);
}

void AuthorityClient::OnVerified() {
  if (!subscription_.client) return;
  const auto row = MirroredCollection<builtin::ClientRecord>(records_).Find(
      static_cast<uint64_t>(*subscription_.client));
  const bool ours = row && row->opener() == subscription_.opener;
  if (ours) {
    record_ = {subscription_.replica->store()->head.epoch, row->gap(), row->clock(),
               row->outcomes().size(), row->last_part()};
  }
  has_verified_ = true;
  log_.lost_inputs_hold = on_inputs_unknown.empty();
  log_.OnVerified(ours ? std::optional(InputLog::VerifiedRecord{
                             row->log(), row->taken(), row->outcomes().bytes(), row->user()})
                       : std::nullopt);
  calls_.OnVerified(ours ? row->calls().bytes() : state::Bytes());
}

bool AuthorityClient::Postponed(std::string_view mutator) const {
  return maps_predicted_ && IsBuiltinMutator(mutator);
}

// A prediction that fails has no effect. The mutation is still sent, and the authority decides.
void AuthorityClient::Run(std::string_view mutator, state::Bytes arguments) {
  if (!closed_) runner_.Run({subscription_.client}, mutator, arguments).IgnoreError();
}

void AuthorityClient::Predict() {
  if (maps_predicted_) maps_predicted_ = 0;
  if (maps_predicted_ && !log_.PredictsThrough(last_own_mutation_)) return;
  log_.ForEachMutation(0, [this](std::string_view name, state::Bytes arguments) {
    if (!Postponed(name)) Run(name, arguments);
  });
}

void AuthorityClient::PredictMaps() {
  if (!maps_predicted_ || runner_.running()) return;
  log_.ForEachMutation(std::exchange(*maps_predicted_, log_.position().last),
                       [this](std::string_view name, state::Bytes arguments) {
                         if (IsBuiltinMutator(name)) Run(name, arguments);
                       });
}

void AuthorityClient::PredictMapsAlways() {
  PredictMaps();
  maps_predicted_.reset();
}

PendingWrite AuthorityClient::Describe(const LoggedWrite& write, bool sent) {
  const wire::LogEntry entry = write.entry();
  PendingWrite described{.number = write.number,
                         .name = std::string(entry.name),
                         .mutation = write.mutation,
                         .sent = sent,
                         .arguments = {entry.fields.begin(), entry.fields.end()}};
  if (!write.mutation || !IsBuiltinMutator(entry.name)) return described;
  if (const auto row = Decode(Traits<builtin::MapWrite>::Descriptor(), entry.fields);
      row.Exists()) {
    MapEvent place(std::string(builtin::mb::MapWriteView(row).path()), {});
    described.map = place.Named().map;
    described.key = place.change.key;
  }
  return described;
}

detail::RowView AuthorityClient::Decode(state::Bytes descriptor, state::Bytes arguments) {
  const absl::StatusOr<InputCodec*> codec = codecs_.Of(descriptor);
  return codec.ok() ? (*codec)->Decode(arguments) : detail::RowView();
}

bool AuthorityClient::has_unreported() const {
  return !log_.unreported.empty() || !calls_.unreported.empty() || log_.unknown_inputs ||
         reported_held_ != log_.position().held;
}

void AuthorityClient::ReportOutcome(const InputLog::Settled& settled, const bool& muted) {
  if (settled.write.done) bus_.Notify(std::span(&settled.write.done, 1), muted, settled.outcome);
  if (!on_settled.empty())
    bus_.Notify(on_settled, muted, Describe(settled.write, settled.sent), settled.outcome);
}

void AuthorityClient::ReportCalls(const bool& muted) {
  // A callback that closes the mirror reports the rest.
  for (size_t count = calls_.unreported.size(); count > 0 && !calls_.unreported.empty() && !muted;
       --count) {
    const WaitingCalls::EndedCall ended = std::move(calls_.unreported.front());
    calls_.unreported.pop_front();
    bus_.Notify(std::span(&ended.done, 1), muted, ended.outcome);
  }
}

void AuthorityClient::AnnounceHold() {
  if (std::exchange(reported_held_, log_.position().held) || !reported_held_ || closed_) return;
  if (!on_held.empty()) return bus_.Notify(on_held, closed_);
  std::fputs(absl::StrCat("mirrorbus: the authority of topic \"", subscription_.topic,
                          "\" lost writes of this client, so the later ones are held until the "
                          "application resumes or discards them\n")
                 .c_str(),
             stderr);
}

void AuthorityClient::Announce(CollectionReader::Changes changes) {
  bus_.session().has_events |= has_unreported();
  if (const auto unknown = std::exchange(log_.unknown_inputs, std::nullopt))
    bus_.Notify(on_inputs_unknown, closed_, unknown->first, unknown->second);
  // Outcomes that these callbacks cause wait for the next round, so that they follow their changes.
  for (size_t count = log_.unreported.size(); count > 0 && !closed_; --count) {
    const InputLog::Settled settled = std::move(log_.unreported.front());
    log_.unreported.pop_front();
    ReportOutcome(settled, closed_);
  }
  ReportCalls(closed_);
  AnnounceHold();
  if (on_lobby.empty()) return;
  for (const auto pass : CollectionReader::kPasses) {
    (lobby_.*changes)(pass, [this](CollectionReader&, const detail::RowChange& change) {
      bus_.Notify(on_lobby, closed_, EntryOf(Change<builtin::Lobby>(change).entity()),
                  !change.after.Exists());
    });
  }
}

std::vector<LobbyEntry> AuthorityClient::lobby() {
  return ListLobby(MirroredCollection<builtin::Lobby>(lobby_));
}

std::optional<EntityId> AuthorityClient::player() {
  if (!subscription_.client) return std::nullopt;
  const auto row =
      MirroredCollection<builtin::Lobby>(lobby_).Find(static_cast<uint64_t>(*subscription_.client));
  return row ? EntryOf(*row).player : std::nullopt;
}

void AuthorityClient::ForEachInput(state::Bytes descriptor,
                                   absl::FunctionRef<void(uint64_t, state::Bytes)> visit) {
  const absl::StatusOr<InputCodec*> codec = codecs_.Of(descriptor);
  if (!codec.ok()) return;
  for (const LoggedWrite& write : log_.pending()) {
    if (write.mutation || write.withdrawn()) continue;
    if (const wire::LogEntry entry = write.entry(); entry.name == (*codec)->type().name)
      visit(write.number, entry.fields);
  }
}

absl::Status AuthorityClient::CheckOutsideMutator() const {
  if (!runner_.running()) return absl::OkStatus();
  return absl::FailedPreconditionError("a mutator writes through its transaction alone");
}

absl::Status AuthorityClient::CheckSendable() const {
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
  return CheckOutsideMutator();
}

absl::Status AuthorityClient::AddMutator(std::string_view name, state::Bytes descriptor,
                                         detail::RawMutator mutator) {
  MB_RETURN_IF_ERROR(CheckMutatorName(name));
  MB_RETURN_IF_ERROR(runner_.Add(name, descriptor, std::move(mutator)));
  if (journal == nullptr) return absl::OkStatus();
  // The store's mutations were made before there was a way to predict them.
  last_own_mutation_ = log_.position().last;
  log_.predictions_outdated = true;
  on_change_(/*mutated=*/false);
  return absl::OkStatus();
}

absl::StatusOr<state::Bytes> AuthorityClient::EncodeFields(InputCodec& codec,
                                                           const detail::Record& record,
                                                           size_t limit,
                                                           const WriteOptions& options) {
  if (!options.with_moment || !shown_moment) return codec.Encode(record, limit);
  MB_ASSIGN_OR_RETURN(const state::Bytes fields,
                      codec.Encode(record, limit - std::min(limit, kShownMomentBytes)));
  WriteShownMoment(shown_moment->time_since_epoch().count(), fields, fields_with_moment_);
  return state::Bytes(fields_with_moment_);
}

absl::Status AuthorityClient::Append(const wire::LogEntry& entry, OnOutcome done,
                                     const WriteOptions& options) {
  LoggedWrite write{.done = std::move(done)};
  write.Pack(entry);
  if (options.timeout || !options.latest.empty()) {
    WriteTerms terms{options.latest};
    if (options.timeout && *options.timeout <= Duration::zero())
      return absl::InvalidArgumentError("a write's timeout must be above zero");
    if (options.timeout && *options.timeout <= kLongestWriteTimeout) {
      const int64_t timeout =
          std::chrono::ceil<std::chrono::microseconds>(*options.timeout).count();
      terms.deadline = {clock_.Now() + timeout, bus_.network().WallMicros(), timeout};
    }
    write.terms = std::make_shared<WriteTerms>(std::move(terms));
  }
  return log_.Append(std::move(write));
}

absl::StatusOr<uint64_t> AuthorityClient::Send(state::Bytes descriptor,
                                               const detail::Record& record, OnOutcome done,
                                               const WriteOptions& options) {
  MB_RETURN_IF_ERROR(CheckSendable());
  MB_ASSIGN_OR_RETURN(InputCodec* const codec, codecs_.Of(descriptor));
  wire::LogEntry input{.name = codec->type().name};
  MB_ASSIGN_OR_RETURN(
      input.fields,
      EncodeFields(*codec, record, kMaxInputBytes - std::min(input.name.size(), kMaxInputBytes),
                   options));
  MB_RETURN_IF_ERROR(Append(input, std::move(done), options));
  OnEdited();
  return log_.position().last;
}

absl::Status AuthorityClient::Mutate(std::string_view name, state::Bytes descriptor,
                                     const detail::Record& record, OnOutcome done,
                                     const WriteOptions& options) {
  MB_RETURN_IF_ERROR(CheckMutatorName(name));
  MB_RETURN_IF_ERROR(CheckSendable());
  MB_ASSIGN_OR_RETURN(InputCodec* const codec, codecs_.Of(descriptor));
  MB_ASSIGN_OR_RETURN(const state::Bytes arguments,
                      EncodeFields(*codec, record, kMaxMutationBytes, options));
  return AppendMutation(name, arguments, std::move(done), options);
}

absl::Status AuthorityClient::AppendMutation(std::string_view name, state::Bytes arguments,
                                             OnOutcome done, const WriteOptions& options) {
  MB_RETURN_IF_ERROR(CheckSendable());
  MB_RETURN_IF_ERROR(Append({true, name, arguments}, std::move(done), options));
  if (!Postponed(name)) Run(name, arguments);
  if (!IsBuiltinMutator(name)) last_own_mutation_ = log_.position().last;
  on_change_(/*mutated=*/true);
  return absl::OkStatus();
}

absl::Status AuthorityClient::Call(std::string_view name, state::Bytes descriptor,
                                   const detail::Record& record, state::Bytes answer_descriptor,
                                   Duration timeout, detail::OnRawAnswer done) {
  MB_ASSIGN_OR_RETURN(const std::string entry_name, EntryNameOfCall(name));
  MB_RETURN_IF_ERROR(CheckSendable());
  MB_RETURN_IF_ERROR(calls_.CheckRoom());
  MB_ASSIGN_OR_RETURN(InputCodec* const codec, codecs_.Of(descriptor));
  MB_ASSIGN_OR_RETURN(InputCodec* const answer_codec, codecs_.Of(answer_descriptor));
  MB_ASSIGN_OR_RETURN(const state::Bytes request,
                      codec->Encode(record, kMaxInputBytes - entry_name.size()));
  MB_RETURN_IF_ERROR(Append({false, entry_name, request}, {}, {.timeout = timeout}));
  const LoggedWrite& write = log_.pending().back();
  calls_.Add(write.number,
             write.deadline() != nullptr ? std::optional(write.deadline()->at) : std::nullopt,
             [answer_codec, done = std::move(done)](const Outcome& outcome) {
               done(outcome.fate, DecodeAnswer(*answer_codec, outcome));
             });
  OnEdited();
  return absl::OkStatus();
}

void AuthorityClient::OnEdited() {
  Transmit();
  bus_.Serve();
}

absl::StatusOr<Cancellation> AuthorityClient::Cancel(uint64_t number) {
  MB_RETURN_IF_ERROR(CheckOutsideMutator());
  const Cancellation result = log_.Cancel(number);
  if (result != Cancellation::kTooLate) OnEdited();
  return result;
}

absl::Status AuthorityClient::ReleaseHeld(bool discard) {
  MB_RETURN_IF_ERROR(CheckOutsideMutator());
  if (!log_.position().held) return absl::OkStatus();
  if (discard) log_.DiscardHeld();
  log_.Resume();
  reported_held_ = false;
  OnEdited();
  return journal != nullptr ? journal->Save(/*sync=*/true) : absl::OkStatus();
}

void AuthorityClient::SendNote(fb::InputsT&& note) {
  note.channel = subscription_.id;
  bus_.session().Post(std::move(note));
}

Time AuthorityClient::SendDue(Time now, int64_t elapsed) {
  // Nothing is sent while the record may be out of date: a write that went to a log that has since
  // been lost would get an unknown outcome, whereas an unsent one is safe.
  if (!log_.position().log || !subscription_.current || !subscription_.failure.ok() ||
      subscription_.replica->state() != MirrorState::kVerified || !has_verified_) {
    return wire::kNever;
  }
  if (!log_.CheckAuthor().ok()) return wire::kNever;
  Session& session = bus_.session();
  // A new token may be another user's and end the session. A write sent now would be the former
  // user's.
  if (session.token.replacing()) return wire::kNever;
  notes_.clear();
  const Time again = sender_.Work(
      record_,
      {now, elapsed, session.replicas.link_stats.round_trip, session.most_pending_writes()},
      notes_);
  // This goes first, since it makes room for the calls that follow.
  if (const std::vector<uint8_t> heard = calls_.TakeHeard(now); !heard.empty())
    notes_.insert(notes_.begin(), sender_.HeardNote(heard));
  // The log is stored first, so that the next process knows all that may have been sent.
  if (journal != nullptr && !notes_.empty() && !journal->Save(/*sync=*/true).ok()) {
    sender_.Rewind();
    return wire::kNever;
  }
  for (fb::InputsT& note : notes_) {
    if (note.entries.empty()) probe_bytes_ = kMostProbeBytes;
    SendNote(std::move(note));
  }
  return std::min(again, calls_.next_heard());
}

void AuthorityClient::Transmit() {
  if (!subscription_.client) return;
  const Time now = bus_.network().Now();
  const int64_t elapsed = log_.has_deadlines() || !calls_.empty() ? clock_.Now() : 0;
  for (const std::optional<int64_t> next : {log_.Expire(elapsed), calls_.Expire(elapsed)}) {
    if (!next) continue;
    TransmitAt(now +
               std::min<Duration>(std::chrono::microseconds(*next - elapsed), kLongestWriteTimer));
  }
  TransmitAt(SendDue(now, elapsed));
  if (journal != nullptr && !journal->Save(/*sync=*/false).ok())
    TransmitAt(now + kLongestWriteTimer);
  if (log_.predictions_outdated || has_unreported()) on_change_(/*mutated=*/false);
}

void AuthorityClient::TransmitAt(Time time) {
  if (time < timer_.next()) timer_.Schedule(time);
}

void AuthorityClient::OnTimer() {
  if (!closed_) Transmit();
}

uint64_t AuthorityClient::Progress() {
  // Probes are payload too, and must not keep a closing mirror waiting for an absent authority.
  const uint64_t acked = bus_.session().payload_acked();
  const uint64_t before = std::exchange(payload_seen_, acked);
  const uint64_t gained = acked >= before ? acked - before : acked;  // A new session starts at 0.
  const uint64_t of_probes = std::min(gained, probe_bytes_);
  probe_bytes_ -= of_probes;
  payload_delivered_ += gained - of_probes;
  return log_.settled() + log_.position().sent_through + payload_delivered_;
}

void AuthorityClient::Leave() {
  const LogPosition& position = log_.position();
  if (!subscription_.client || !subscription_.failure.ok()) return;
  if (journal != nullptr) {
    if (position.sent_through > position.settled_through) return;
    log_.MarkEnded();
    if (!journal->Save(/*sync=*/true).ok()) return;
  }
  SendNote(sender_.LastNote());
}

}  // namespace mirrorbus::client
