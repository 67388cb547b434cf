#include "lib/client/publisher/publisher_core.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "lib/authority/authority.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {

namespace {

// So that two back ends cannot keep each other busy with claims.
constexpr Duration kBeforeServingAgain = std::chrono::milliseconds(500);

// The starting time in milliseconds, then 20 random bits.
uint64_t NewEpoch(transport::Network& network) {
  return static_cast<uint64_t>(network.WallMicros() / 1000 + 1) << 20 | network.Random() >> 44;
}

absl::Status CheckOptions(const BusCore& bus, const PublishOptions& options) {
  for (const auto& [set, feature] : {std::pair(options.assign_views, "assigning views"),
                                     std::pair(options.maps, "having shared maps"),
                                     std::pair(options.auto_commit, "committing by itself"),
                                     std::pair(options.admit, "admitting subscribers")}) {
    if (set && !options.authority)
      return absl::InvalidArgumentError(absl::StrCat(feature, " needs PublishOptions::authority"));
  }
  if (options.authority) {
    MB_RETURN_IF_ERROR(bus.NeedBroker("an authority"));
    if (options.grace < Duration::zero() || options.grace > std::chrono::hours(24 * 365))
      return absl::InvalidArgumentError("the grace time is between 0 and a year");
    if (options.remember < Duration::zero())
      return absl::InvalidArgumentError("the time to remember a client cannot be negative");
  }
  if (options.take_over && options.overwrite)
    return absl::InvalidArgumentError("a publisher cannot both take over a state and overwrite it");
  if (options.durable) MB_RETURN_IF_ERROR(bus.NeedBroker("a durable topic"));
  if (options.take_over) MB_RETURN_IF_ERROR(bus.NeedBroker("taking over a topic's state"));
  if (options.if_taken.value_or(IfTaken::kFail) != IfTaken::kFail)
    MB_RETURN_IF_ERROR(bus.NeedBroker("waiting for or replacing a publisher"));
  return absl::OkStatus();
}

bool TakesOver(const PublishOptions& options) {
  return options.take_over || ((options.durable || options.maps) && !options.overwrite);
}

}  // namespace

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
    core_.ScheduleStateReport();
  }

  MirrorChannel subscription;

 private:
  PublisherCore& core_;
  sync::Replica replica_;
};

absl::StatusOr<std::shared_ptr<PublisherCore>> PublisherCore::Open(
    std::shared_ptr<BusCore> bus, std::string_view topic, std::vector<schema::TypePtr> types,
    const PublishOptions& options, const detail::PublishExtras& extras) {
  if (!options.maps) MB_RETURN_IF_ERROR(state::CheckTypes(types));
  MB_RETURN_IF_ERROR(CheckOptions(*bus, options));
  if (options.authority) {
    types.insert(types.end(),
                 {BuiltinType<builtin::Lobby>(), BuiltinType<builtin::ClientRecord>()});
    if (options.maps) std::ranges::copy(MapCollections(), std::back_inserter(types));
    MB_RETURN_IF_ERROR(state::CheckTypes(types));
  }
  if (extras.shape.authority) MB_RETURN_IF_ERROR(bus->NeedBroker("a topic with private cells"));
  MB_RETURN_IF_ERROR(bus->TakeRole(transport::Role::kDirectPublisher));
  auto core = std::make_shared<PublisherCore>(std::move(bus), std::move(types), options, extras);
  if (options.authority) core->MakeAuthority();
  core->publication_.topic = topic;
  const bool served = std::ranges::any_of(core->bus_->served, [topic](const ServiceChannel* claim) {
    return topic.starts_with(claim->topic);
  });
  core->publication_.if_taken =
      options.if_taken.value_or(served ? IfTaken::kStandby : IfTaken::kFail);
  MB_RETURN_IF_ERROR(core->bus_->session().Add(core->publication_, core->bus_->network().Now()));
  if (!core->report_due_) core->reported_ = core->state();
  return core;
}

PublisherCore::PublisherCore(std::shared_ptr<BusCore> bus, std::vector<schema::TypePtr> types,
                             const PublishOptions& options, const detail::PublishExtras& extras)
    : bus_(std::move(bus)),
      types_(std::move(types)),
      publication_(NewEpoch(bus_->network()), options),
      edits_{.failure = publication_.failure,
             .draft = std::make_unique<state::Draft>(
                 state::Origin{.types = types_,
                               .id_salt = static_cast<uint32_t>(bus_->network().Random()),
                               .authority = options.authority || extras.shape.authority,
                               .assigns_views = options.assign_views || extras.shape.assigns_views},
                 publication_.epoch),
             .awaiting_state = TakesOver(options) || (extras.continue_stored &&
                                                      !options.overwrite && bus_->via_broker())} {
  for (uint32_t i = 0; i < types_.size(); ++i)
    writers_.push_back(std::make_unique<CollectionWriter>(edits_, types_[i], i));
  publication_.admits = options.admit || extras.shape.admits;
  publication_.maps = std::ranges::any_of(types_, [](const schema::TypePtr& type) {
    return type->name == BuiltinType<builtin::MapEntry>()->name;
  });
  publication_.claimed = extras.shape.claimed;
  publication_.on_granted = [this] { OnGranted(); };
  publication_.on_change = [this] { ScheduleStateReport(); };
}

void PublisherCore::MakeAuthority() {
  const FindWriter find = [this](state::Bytes descriptor) -> CollectionWriter* {
    for (const auto& writer : writers_) {
      if (state::SameBytes(state::Bytes(writer->type().descriptor), descriptor))
        return writer.get();
    }
    return nullptr;
  };
  authority_ = std::make_unique<Authority>(*bus_, publication_, closed, find,
                                           [weak = weak_from_this()](Time time) {
                                             if (const auto self = weak.lock())
                                               self->ScheduleDelivery(time);
                                           });
}

void PublisherCore::OnLoaded(std::function<void()> callback) {
  on_loaded_.push_back(std::move(callback));
  ScheduleDelivery({});
}

void PublisherCore::OnState(std::function<void(PublisherState)> callback) {
  on_state_.push_back(std::move(callback));
}

void PublisherCore::ScheduleStateReport() {
  if (std::exchange(report_due_, true)) return;
  bus_->Schedule({}, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->ReportState();
  });
}

void PublisherCore::ReportState() {
  report_due_ = false;
  const PublisherState present = state();
  if (std::exchange(reported_, present) == present) return;
  if (present == PublisherState::kFailed) TellServicesIfSuperseded();
  bus_->Notify(on_state_, closed, present);
}

// Otherwise the topic would have no back end once the one that took it stops.
void PublisherCore::TellServicesIfSuperseded() {
  const absl::Status& cause = publication_.failure;
  if (publication_.if_taken != IfTaken::kStandby ||
      !(absl::IsAborted(cause) || absl::IsAlreadyExists(cause))) {
    return;
  }
  bus_->Schedule(bus_->network().Now() + kBeforeServingAgain, [weak = weak_from_this()] {
    const auto self = weak.lock();
    if (!self || self->closed) return;
    const std::string& topic = self->publication_.topic;
    for (const ServiceChannel* claim : self->bus_->served) {
      if (topic.starts_with(claim->topic)) claim->on_superseded(topic);
    }
  });
}

void PublisherCore::ScheduleDelivery(Time time) {
  if ((!authority_ && on_loaded_.empty()) || !deliveries_.insert(time).second) return;
  bus_->Schedule(time, [weak = weak_from_this(), time] {
    const auto self = weak.lock();
    if (!self) return;
    self->deliveries_.erase(time);
    self->Deliver();
  });
}

void PublisherCore::Deliver() {
  if (!edits_.CheckWritable().ok() || (bus_->via_broker() && !publication_.ever_granted)) return;
  bus_->session().news = true;
  if (!on_loaded_.empty()) bus_->Notify(std::exchange(on_loaded_, {}), closed);
  if (authority_) authority_->Deliver();
  if (!publication_.options.auto_commit || (publication_.source.ready() && !HasOpenEdits())) return;
  // An editor's failure is for the application's own Commit, and must not hold up its clients.
  absl::Status kept = std::exchange(edits_.edit_error, absl::OkStatus());
  Commit(head().tick).IgnoreError();  // Any other failure shows in the state.
  edits_.edit_error = std::move(kept);
}

bool PublisherCore::HasOpenEdits() const {
  const state::Store& store = edits_.draft->store();
  for (uint32_t i = 0; i < store.collections(); ++i) {
    if (!store.table(i).journal_empty()) return true;
  }
  return false;
}

absl::Status PublisherCore::Close(std::optional<Duration> linger) {
  if (std::exchange(left_, true)) return absl::OkStatus();
  closed = true;
  bus_->Linger(
      [this] {
        return unacked_commits() == 0 || !publication_.failure.ok() ||
               state() == PublisherState::kStandby;
      },
      [this] { return bus_->session().payload_acked() + publication_.confirmed; }, linger);
  absl::Status report;
  if (unacked_commits() != 0) {
    const absl::Status cause = publication_.failure.ok()
                                   ? absl::DeadlineExceededError("the broker did not ack them")
                                   : publication_.failure;
    report = {cause.code(),
              absl::StrCat("topic \"", publication_.topic, "\" closed with ", unacked_commits(),
                           " unconfirmed commits: ", cause.message())};
  }
  if (takeover_) bus_->session().Remove(takeover_->subscription);
  bus_->Close(publication_);
  publication_.failure.Update(absl::CancelledError("the publisher is closed"));
  return report;
}

PublisherCore::~PublisherCore() {
  // A failure has been the application's to see.
  const bool failed = !publication_.failure.ok();
  if (const absl::Status report = Close(std::nullopt); absl::IsDeadlineExceeded(report) && !failed)
    std::fputs(absl::StrCat("mirrorbus: ", report.message(), "\n").c_str(), stderr);
}

PublisherState PublisherCore::state() const {
  if (!publication_.failure.ok()) return PublisherState::kFailed;
  const bool loading = edits_.awaiting_state && publication_.claim == PublisherState::kLive;
  return loading ? PublisherState::kConnecting : publication_.claim;
}

uint64_t PublisherCore::unacked_commits() const {
  if (!bus_->via_broker()) return 0;
  return head().commit -
         std::max(publication_.confirmed, edits_.draft->store().origin().continues_commit);
}

void PublisherCore::OnGranted() {
  ScheduleDelivery({});
  // Otherwise it was only to continue a stored state, and there is none.
  edits_.awaiting_state &= TakesOver(publication_.options) || publication_.stored;
  if (!edits_.awaiting_state) return;
  takeover_ = std::make_shared<Takeover>(*this);
  publication_.failure =
      bus_->session().Add(takeover_->subscription, takeover_, bus_->network().Now());
}

absl::Status PublisherCore::FinishTakeover(const state::Store* held) {
  takeover_.reset();
  edits_.awaiting_state = false;
  ScheduleDelivery({});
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
  state::Origin origin = edits_.draft->store().origin();
  origin.types = std::move(types);
  placeholder_ = std::exchange(
      edits_.draft, std::make_unique<state::Draft>(*held, std::move(origin), publication_.epoch));
  for (const auto& writer : writers_) writer->Rebind();
  if (authority_) authority_->Recheck(/*inherited=*/true);
  return absl::OkStatus();
}

absl::Status PublisherCore::Commit(uint64_t tick) {
  MB_RETURN_IF_ERROR(edits_.CheckWritable());
  if (authority_ && authority_->runner().running())
    return absl::FailedPreconditionError("a mutator cannot commit");
  if (!edits_.edit_error.ok()) return std::exchange(edits_.edit_error, absl::OkStatus());
  transport::Network& network = bus_->network();
  sync::TopicSource& source = publication_.source;
  // Nothing is served before the first commit, even of a state that was taken over.
  if (!source.ready()) source.Reset(&edits_.draft->store());
  const int64_t wall_micros = network.WallMicros();
  const Time now = network.Now();
  edits_.draft->Commit(wall_micros, tick, changes_);
  edits_.draft->store().freshness = {
      state::Freshness::kAlways,
      wall_micros - std::chrono::floor<std::chrono::microseconds>(now.time_since_epoch()).count()};
  source.Advance(changes_, nullptr, now);
  bus_->session().OnCommit(publication_, now);
  bus_->Serve();
  return publication_.failure;
}

void PublisherCore::Abandon() {
  if (authority_ && authority_->runner().running())
    return authority_->runner().Fail(absl::FailedPreconditionError("a mutator cannot abandon"));
  edits_.draft->Abandon();
  for (const auto& writer : writers_) writer->ForgetOrder();
  if (authority_) authority_->Recheck(/*inherited=*/false);
  edits_.edit_error = absl::OkStatus();
}

}  // namespace mirrorbus::client
