#include "lib/client/publisher_core.h"

#include <cstdio>

#include "absl/strings/str_cat.h"
#include "lib/client/authority.h"
#include "lib/client/binding.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {

using detail::Record;

namespace {

// The starting time in milliseconds, then 20 random bits.
uint64_t NewEpoch(transport::Network& network) {
  return static_cast<uint64_t>(network.WallMicros() / 1000 + 1) << 20 | network.Random() >> 44;
}

}  // namespace

class PublisherCore::Writer final : public detail::RowWriter {
 public:
  Writer(PublisherCore& core, uint32_t collection) : core_(core), collection_(collection) {
    binding_ = &bound_;
    Rebind();
  }

  void Rebind() {
    bound_ = Bind(*core_.types_[collection_], &core_.draft_->store());
    bound_.edit_error = &core_.edit_error_;
  }

  absl::StatusOr<EntityId> Put(const Record& record, std::optional<Cell> cell) override {
    MB_RETURN_IF_ERROR(Check(record, cell));
    state::Table& table = *bound_.table;
    uint8_t* row = type().key ? table.FindKey(*Value(record, *type().key)) : nullptr;
    const bool added = row == nullptr;
    if (added) {
      MB_ASSIGN_OR_RETURN(row, core_.draft_->Insert(collection_, cell.value_or(0)));
    }
    Write(row, record, cell);
    if (added) table.Index(row);
    return detail::RowView(row, binding_).Id();
  }

  absl::Status Replace(EntityId id, const Record& record, std::optional<Cell> cell) override {
    MB_RETURN_IF_ERROR(Check(record, cell));
    uint8_t* row = Row(id);
    if (row == nullptr)
      return absl::NotFoundError(absl::StrCat("no ", type().name, " has that id"));
    if (const auto key = type().key;
        key && !state::SameBytes(Find(id).Stored(*key), Value(record, *key))) {
      return absl::InvalidArgumentError(
          absl::StrCat("the key of a ", type().name, " cannot change"));
    }
    Write(row, record, cell);
    return absl::OkStatus();
  }

  bool Remove(EntityId id) override {
    uint8_t* row = Row(id);
    if (row != nullptr) core_.draft_->Remove(collection_, row);
    return row != nullptr;
  }

 private:
  uint8_t* Row(EntityId id) const {
    return bound_.table->Find({id.slot, id.generation - bound_.id_salt});
  }

  state::MaybeBytes Value(const Record& record, size_t field) const {
    return record.IsSet(field) ? record.Get(field) : bound_.places[field].fallback;
  }

  absl::Status Check(const Record& record, std::optional<Cell> cell) const {
    MB_RETURN_IF_ERROR(core_.CheckWritable());
    for (size_t field = 0; field < bound_.places.size(); ++field) {
      MB_RETURN_IF_ERROR(CheckValue(type(), field, Value(record, field)));
    }
    return CheckCell(cell.value_or(0), bound_.allow_private);
  }

  void Write(uint8_t* row, const Record& record, std::optional<Cell> cell) {
    for (size_t field = 0; field < bound_.places.size(); ++field) {
      bound_.table->Write(row, bound_.places[field].column, Value(record, field));
    }
    if (cell && *cell != state::CellOf(row))
      detail::RowEditor(row, binding_, state::GenerationOf(row)).MoveToCell(*cell);
  }

  PublisherCore& core_;
  const uint32_t collection_;
  detail::Binding bound_;
};

// Mirrors the topic, which cannot change now that it is ours, until it has the state.
class PublisherCore::Takeover final : public sync::Replica::Listener {
 public:
  explicit Takeover(PublisherCore& core)
      : core_(core), replica_(*this, true, core.bus_->network().Random()) {
    subscription.topic = core.publication_.topic;
    subscription.replica = &replica_;
    subscription.everything = true;
  }

  void OnReplaced(const state::Store*) override {}
  void OnStepped() override {
    if (subscription.failure.ok() && !replica_.intact() && replica_.state() != MirrorState::kAbsent)
      return;
    Session& session = core_.bus_->session();
    session.Remove(subscription);
    session.news = true;
    absl::Status status =
        subscription.failure.ok() ? core_.FinishTakeover(replica_.store()) : subscription.failure;
    if (!status.ok() && core_.publication_.failure.ok()) {
      core_.publication_.failure = std::move(status);
      session.Remove(core_.publication_);
    }
  }

  Subscription subscription;

 private:
  PublisherCore& core_;
  sync::Replica replica_;
};

absl::StatusOr<std::shared_ptr<PublisherCore>> PublisherCore::Open(
    std::shared_ptr<BusCore> bus, std::string_view topic, std::vector<schema::TypePtr> types,
    const PublishOptions& options) {
  MB_RETURN_IF_ERROR(state::CheckTypes(types));
  if (options.assign_views && !options.authority)
    return absl::InvalidArgumentError("assigning views needs PublishOptions::authority");
  if (options.authority) {
    MB_RETURN_IF_ERROR(bus->NeedBroker("an authority"));
    if (options.grace < Duration::zero() || options.grace > std::chrono::hours(24 * 365))
      return absl::InvalidArgumentError("the grace time is between 0 and a year");
    types.insert(types.end(),
                 {BuiltinType<builtin::Lobby>(), BuiltinType<builtin::ClientRecord>()});
    MB_RETURN_IF_ERROR(state::CheckTypes(types));
  }
  if (options.take_over) MB_RETURN_IF_ERROR(bus->NeedBroker("taking over a topic's state"));
  if (options.if_taken != IfTaken::kFail)
    MB_RETURN_IF_ERROR(bus->NeedBroker("waiting for or replacing a publisher"));
  MB_RETURN_IF_ERROR(bus->TakeRole(transport::Role::kDirectPublisher));
  auto core = std::make_shared<PublisherCore>(std::move(bus), std::move(types), options);
  core->publication_.topic = topic;
  MB_RETURN_IF_ERROR(core->bus_->session().Add(core->publication_, core->bus_->network().Now()));
  return core;
}

PublisherCore::PublisherCore(std::shared_ptr<BusCore> bus, std::vector<schema::TypePtr> types,
                             const PublishOptions& options)
    : bus_(std::move(bus)),
      types_(std::move(types)),
      publication_(NewEpoch(bus_->network()), options),
      draft_(std::make_unique<state::Draft>(
          state::Origin{.types = types_,
                        .id_salt = static_cast<uint32_t>(bus_->network().Random()),
                        .authority = options.authority,
                        .assigns_views = options.assign_views},
          publication_.epoch)),
      awaiting_state_(options.take_over) {
  for (uint32_t i = 0; i < types_.size(); ++i)
    writers_.push_back(std::make_unique<Writer>(*this, i));
  if (options.take_over) publication_.on_granted = [this] { StartTakeover(); };
  if (!options.authority) return;
  authority_ =
      std::make_unique<Authority>(*bus_, writer(types_.size() - 2), writer(types_.size() - 1),
                                  options.grace, [this](Time time) { ScheduleDelivery(time); });
  publication_.on_client_note = [this](const fb::Note& note) { authority_->OnNote(note); };
}

void PublisherCore::ScheduleDelivery(Time time) {
  if (!deliveries_.insert(time).second) return;
  bus_->Schedule(time, [weak = weak_from_this(), time] {
    const auto self = weak.lock();
    if (!self) return;
    self->deliveries_.erase(time);
    if (self->CheckWritable().ok()) self->authority_->Deliver(self->closed);
  });
}

PublisherCore::~PublisherCore() {
  bus_->Linger([this] {
    return unacked_commits() == 0 || !publication_.failure.ok() ||
           state() == PublisherState::kStandby;
  });
  if (unacked_commits() != 0 && publication_.failure.ok()) {
    std::fputs(
        absl::StrCat("mirrorbus: topic \"", publication_.topic, "\" closed with ",
                     unacked_commits(), " unconfirmed commits: the broker did not ack them\n")
            .c_str(),
        stderr);
  }
  if (takeover_) bus_->session().Remove(takeover_->subscription);
  bus_->Close(publication_);
}

detail::RowWriter& PublisherCore::writer(size_t index) { return *writers_[index]; }

PublisherState PublisherCore::state() const {
  if (!publication_.failure.ok()) return PublisherState::kFailed;
  const bool loading = awaiting_state_ && publication_.claim == PublisherState::kLive;
  return loading ? PublisherState::kConnecting : publication_.claim;
}

uint64_t PublisherCore::unacked_commits() const {
  if (!bus_->via_broker()) return 0;
  return head().commit -
         std::max(publication_.confirmed, draft_->store().origin().continues_commit);
}

absl::Status PublisherCore::CheckWritable() const {
  if (!publication_.failure.ok() || !awaiting_state_) return publication_.failure;
  return absl::FailedPreconditionError(
      "the state to take over has not arrived: call WaitLive first");
}

void PublisherCore::StartTakeover() {
  takeover_ = std::make_shared<Takeover>(*this);
  publication_.failure =
      bus_->session().Add(takeover_->subscription, takeover_, bus_->network().Now());
}

absl::Status PublisherCore::FinishTakeover(const state::Store* held) {
  takeover_.reset();
  awaiting_state_ = false;
  if (authority_) authority_->Recheck(/*inherited=*/true);
  if (held == nullptr) return absl::OkStatus();
  // Fields and collections that this program does not know are kept.
  std::vector<schema::TypePtr> types = types_;
  for (const schema::TypePtr& theirs : held->origin().types) {
    const auto ours = std::find_if(types.begin(), types.end(),
                                   [&](const auto& type) { return type->name == theirs->name; });
    if (ours == types.end()) {
      types.push_back(theirs);
      continue;
    }
    MB_RETURN_IF_ERROR(schema::CheckCompatible(**ours, *theirs));
    MB_ASSIGN_OR_RETURN(*ours, schema::MergeTypes(**ours, *theirs));
  }
  MB_RETURN_IF_ERROR(state::CheckTypes(types));
  state::Origin origin = draft_->store().origin();
  origin.types = std::move(types);
  placeholder_ = std::exchange(
      draft_, std::make_unique<state::Draft>(*held, std::move(origin), publication_.epoch));
  for (const auto& writer : writers_) writer->Rebind();
  if (authority_) authority_->Recheck(/*inherited=*/true);
  return absl::OkStatus();
}

absl::Status PublisherCore::Commit(uint64_t tick) {
  MB_RETURN_IF_ERROR(CheckWritable());
  if (!edit_error_.ok()) return std::exchange(edit_error_, absl::OkStatus());
  transport::Network& network = bus_->network();
  sync::Source& source = publication_.source;
  // Nothing is served before the first commit, even of a state that was taken over.
  if (!source.ready()) source.Reset(&draft_->store());
  draft_->Commit(network.WallMicros(), tick, changes_);
  const Time now = network.Now();
  source.Advance(changes_, nullptr, now);
  bus_->session().OnCommit(publication_, now);
  bus_->Serve();
  return publication_.failure;
}

void PublisherCore::Abandon() {
  draft_->Abandon();
  if (authority_) authority_->Recheck(/*inherited=*/false);
  edit_error_ = absl::OkStatus();
}

}  // namespace mirrorbus::client
