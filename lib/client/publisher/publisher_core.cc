#include "lib/client/publisher/publisher_core.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "lib/authority/authority.h"
#include "lib/events/event_writer.h"
#include "lib/motion/publisher_motion.h"
#include "lib/rows/binding.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {

namespace {

// A superseded service waits this long, so that two cannot keep each other busy with claims.
constexpr Duration kBeforeServingAgain = std::chrono::milliseconds(500);

// An epoch is the starting time in milliseconds, followed by 20 random bits.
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
  MB_RETURN_IF_ERROR(CheckEventOptions(options));
  if (options.take_over && options.overwrite)
    return absl::InvalidArgumentError("a publisher cannot both take over a state and overwrite it");
  if (options.durable) MB_RETURN_IF_ERROR(bus.NeedBroker("a durable topic"));
  if (options.take_over) MB_RETURN_IF_ERROR(bus.NeedBroker("taking over a topic's state"));
  if (options.if_taken.value_or(IfTaken::kFail) != IfTaken::kFail)
    MB_RETURN_IF_ERROR(bus.NeedBroker("waiting for or replacing a publisher"));
  return absl::OkStatus();
}

}  // namespace

// Fetches the state to take over. That state cannot change, since this publisher holds the topic.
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
    session.has_events = true;
    absl::Status status =
        subscription.failure.ok() ? core_.FinishTakeover(replica_.store()) : subscription.failure;
    if (!status.ok() && core_.publication_.failure.ok()) {
      core_.publication_.failure = std::move(status);
      session.Remove(core_.publication_);
    }
    core_.report_state_.Schedule();
  }

  MirrorChannel subscription;

 private:
  PublisherCore& core_;
  sync::Replica replica_;
};

absl::StatusOr<std::shared_ptr<PublisherCore>> PublisherCore::Open(std::shared_ptr<BusCore> bus,
                                                                   std::string_view topic,
                                                                   PublishRequest request) {
  MB_RETURN_IF_ERROR(wire::CheckTopicName(topic));
  PublishOptions& options = request.options;
  std::vector<schema::TypePtr>& types = request.types;
  if (!options.maps) MB_RETURN_IF_ERROR(state::CheckTypes(types));
  MB_RETURN_IF_ERROR(CheckOptions(*bus, options));
  if (options.authority) {
    types.insert(types.end(),
                 {BuiltinType<builtin::Lobby>(), BuiltinType<builtin::ClientRecord>()});
    if (options.maps) std::ranges::copy(MapCollections(), std::back_inserter(types));
    MB_RETURN_IF_ERROR(state::CheckTypes(types));
  }
  if (options.events) {
    types.push_back(EventBatchType());
    MB_RETURN_IF_ERROR(state::CheckTypes(types));
  }
  if (request.restored.authority) MB_RETURN_IF_ERROR(bus->NeedBroker("a topic with private cells"));
  MB_RETURN_IF_ERROR(bus->TakeRole(transport::Role::kDirectPublisher));
  const bool served = std::ranges::any_of(bus->served, [topic](const ServiceChannel* service) {
    return topic.starts_with(service->topic);
  });
  options.if_taken = options.if_taken.value_or(served ? IfTaken::kStandby : IfTaken::kFail);
  request.continue_stored &= bus->via_broker();
  auto core = std::make_shared<PublisherCore>(std::move(bus), std::move(request));
  if (core->publication_.request.options.authority) core->MakeAuthority();
  core->MakeEventWriter();
  core->publication_.topic = topic;
  MB_RETURN_IF_ERROR(core->bus_->session().Add(core->publication_, core->bus_->network().Now()));
  if (!core->report_state_.scheduled()) core->reported_ = core->state();
  return core;
}

PublisherCore::PublisherCore(std::shared_ptr<BusCore> bus, PublishRequest request)
    : bus_(std::move(bus)),
      publication_(NewEpoch(bus_->network()), std::move(request)),
      edits_{.failure = publication_.failure} {
  const TopicShape shape = publication_.request.shape();
  edits_.draft = std::make_unique<state::Draft>(
      state::Origin{.types = types(),
                    .id_salt = static_cast<uint32_t>(bus_->network().Random()),
                    .authority = shape.authority,
                    .assigns_views = shape.assigns_views},
      publication_.epoch);
  edits_.awaiting_state = publication_.request.initial_state() != InitialState::kEmpty;
  for (uint32_t i = 0; i < types().size(); ++i)
    writers_.push_back(std::make_unique<CollectionWriter>(edits_, types()[i], i));
  publication_.on_granted = [this] { OnGranted(); };
  publication_.on_change = [this] { report_state_.Schedule(); };
}

void PublisherCore::MakeAuthority() {
  const FindWriter find = [this](state::Bytes descriptor) -> CollectionWriter* {
    for (const auto& writer : writers_) {
      if (HasDescriptor(writer->type(), descriptor)) return writer.get();
    }
    return nullptr;
  };
  authority_ = std::make_unique<Authority>(*bus_, publication_, closed, find,
                                           [weak = weak_from_this()](Time time) {
                                             if (const auto self = weak.lock())
                                               self->ScheduleDelivery(time);
                                           });
}

// A publisher that emits none still has to pass on, and then drop, the events that it takes over.
void PublisherCore::MakeEventWriter() {
  if (FindEventBatches(edits_.draft->store()) == nullptr) return;
  const PublishOptions& options = publication_.request.options;
  events_ = std::make_unique<EventWriter>(*edits_.draft, types(), options);
  if (authority_ && options.events) authority_->runner().events = events_.get();
}

absl::Status PublisherCore::Emit(state::Bytes descriptor, const detail::Record& record,
                                 const EmitOptions& options) {
  if (!publication_.request.options.events) return EventsNotEnabledError();
  MB_RETURN_IF_ERROR(edits_.CheckWritable());
  return events_->Emit(descriptor, record, options);
}

uint64_t PublisherCore::events_dropped() const { return events_ ? events_->dropped() : 0; }

void PublisherCore::OnLoaded(std::function<void()> callback) {
  on_loaded_.push_back(std::move(callback));
  ScheduleDelivery({});
}

absl::Status PublisherCore::AddMutator(std::string_view name, state::Bytes descriptor,
                                       detail::RawMutator mutator) {
  if (!authority_)
    return absl::FailedPreconditionError("a mutator needs PublishOptions::authority");
  MB_RETURN_IF_ERROR(CheckMutatorName(name));
  return authority_->runner().Add(name, descriptor, std::move(mutator));
}

absl::Status PublisherCore::AddCallHandler(std::string_view name, state::Bytes descriptor,
                                           detail::RawMutator handler) {
  if (!authority_)
    return absl::FailedPreconditionError("a call handler needs PublishOptions::authority");
  return authority_->runner().AddCallHandler(name, descriptor, std::move(handler));
}

absl::StatusOr<detail::PastRows*> PublisherCore::Remember(state::Bytes descriptor,
                                                          const detail::MotionRequest& request,
                                                          Duration history) {
  if (!motion_) {
    motion_ =
        std::make_unique<motion::PublisherMotion>([this] { return bus_->network().WallMicros(); });
    if (authority_) {
      authority_->queue().before_write =
          std::bind_front(&motion::PublisherMotion::OnWrite, motion_.get());
      authority_->on_leave.emplace_back([this](ClientId client) { motion_->OnLeave(client); });
    }
  }
  return motion_->Add(types()[IndexOfType(types(), descriptor)], request, history);
}

void PublisherCore::ReportState() {
  const PublisherState present = state();
  if (std::exchange(reported_, present) == present) return;
  const bool superseded =
      absl::IsAborted(publication_.failure) || absl::IsAlreadyExists(publication_.failure);
  if (superseded && publication_.request.options.if_taken == IfTaken::kStandby)
    notify_services_.Schedule(bus_->network().Now() + kBeforeServingAgain);
  bus_->Notify(on_state, closed, present);
}

// A service whose publisher was superseded opens another, which stands by. Otherwise the topic
// would have no back end once the one that took it stops.
void PublisherCore::NotifyServices() {
  if (closed) return;
  for (const ServiceChannel* service : bus_->served) {
    if (publication_.topic.starts_with(service->topic)) service->on_superseded(publication_.topic);
  }
}

void PublisherCore::ScheduleDelivery(Time time) {
  if (authority_ || !on_loaded_.empty()) deliver_.Schedule(time);
}

void PublisherCore::Deliver() {
  if (!edits_.CheckWritable().ok() || (bus_->via_broker() && !publication_.history.granted)) return;
  bus_->session().has_events = true;
  if (!on_loaded_.empty()) bus_->Notify(std::exchange(on_loaded_, {}), closed);
  if (authority_) authority_->Deliver();
  if (!publication_.request.options.auto_commit || (publication_.source.ready() && !HasOpenEdits()))
    return;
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
  return events_ && events_->open_events() != 0;
}

absl::Status PublisherCore::Close(std::optional<Duration> linger) {
  if (std::exchange(close_has_run_, true)) return absl::OkStatus();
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
  // A failure is not printed, since the application could see it in status().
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
  if (publication_.request.initial_state() == InitialState::kTakeOverIfStored &&
      !publication_.stored)
    edits_.awaiting_state = false;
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
  std::vector<schema::TypePtr> types = publication_.request.types;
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
  MakeEventWriter();
  if (events_) events_->Inherit(*held);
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
  if (authority_ && authority_->queue().calls().needs_recheck()) ScheduleDelivery({});
  const int64_t wall_micros = network.WallMicros();
  const Time now = network.Now();
  if (motion_) motion_->OnCommit(edits_.draft->store(), wall_micros);
  if (events_) events_->Commit(wall_micros, tick, now);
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
  if (events_) events_->TruncateOpen(0);
  for (const auto& writer : writers_) writer->ForgetOrder();
  if (authority_) authority_->Recheck(/*inherited=*/false);
  edits_.edit_error = absl::OkStatus();
}

}  // namespace mirrorbus::client
