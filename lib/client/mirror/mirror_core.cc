#include "lib/client/mirror/mirror_core.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/client/mirror/abandoned_slots.h"
#include "lib/client/mirror/authority_client.h"
#include "lib/client/mirror/local/local_store.h"
#include "lib/client/mirror/mirror_maps.h"
#include "lib/motion/input_replay.h"
#include "lib/motion/mirror_motion.h"
#include "lib/rows/binding.h"
#include "lib/rows/builtin.h"
#include "lib/rows/view_list.h"
#include "lib/state/view/tier_plan.h"
#include "lib/wire/identity.h"
#include "schemas/builtin_types.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {
namespace {

// A slot's lock shows that no other mirror has its token. But a relay can deliver the Subscribe of
// a dead predecessor after ours, which then takes the client id.
constexpr int kStoreReclaims = 8;

// The least time between frames, in microseconds.
absl::StatusOr<uint64_t> FrameInterval(const BusCore& bus, double max_rate) {
  MB_ASSIGN_OR_RETURN(const auto interval, IntervalOfRate(max_rate));
  if (max_rate != 0) MB_RETURN_IF_ERROR(bus.NeedBroker("a maximum rate"));
  return interval.count();
}

absl::Status Identify(const std::string& token, transport::Network& network,
                      MirrorChannel& subscription) {
  subscription.token =
      token.empty() ? absl::StrCat(network.Random(), "-", network.Random(), "-", network.Random())
                    : token;
  subscription.opener = network.Random();
  MB_ASSIGN_OR_RETURN(subscription.client, wire::ClientOf(subscription.token));
  return absl::OkStatus();
}

std::string Names(const std::vector<schema::TypePtr>& types) {
  return absl::StrJoin(
      types, ", ", [](std::string* out, const schema::TypePtr& type) { out->append(type->name); });
}

}  // namespace

absl::StatusOr<std::shared_ptr<MirrorCore>> MirrorCore::Open(std::shared_ptr<BusCore> bus,
                                                             std::string_view topic,
                                                             std::vector<schema::TypePtr> types,
                                                             const SubscribeOptions& options,
                                                             bool everything, Slot* slot) {
  MB_RETURN_IF_ERROR(wire::CheckTopicName(topic));
  const bool join = options.join || options.maps;
  if (!types.empty()) MB_RETURN_IF_ERROR(state::CheckTypes(types));
  MB_ASSIGN_OR_RETURN(const uint64_t interval, FrameInterval(*bus, options.max_rate));
  const bool tiered = !options.tiers.empty();
  if (options.view && tiered)
    return absl::InvalidArgumentError("give a view or tiers, not both: tiers list their own cells");
  if (options.view || tiered) MB_RETURN_IF_ERROR(bus->NeedBroker("a view"));
  if (options.maps) MB_RETURN_IF_ERROR(bus->NeedBroker("a shared map"));
  if (join) MB_RETURN_IF_ERROR(bus->NeedBroker("joining an authority"));
  if (!options.credential.empty() || options.get_credential)
    MB_RETURN_IF_ERROR(bus->NeedBroker("a credential"));
  if (!join && !options.token.empty())
    return absl::InvalidArgumentError("a token needs SubscribeOptions::join");
  MB_RETURN_IF_ERROR(bus->TakeRole(transport::Role::kDirectSubscriber));
  auto core = std::make_shared<MirrorCore>(std::move(bus), std::move(types), options);
  if (options.view || tiered) {
    MB_ASSIGN_OR_RETURN(core->view_, tiered ? ListTiers(options.tiers, /*allow_private=*/false)
                                            : CheckView(*options.view, /*allow_private=*/false));
    core->subscription_.view = core->view_;
  }
  if (join) MB_RETURN_IF_ERROR(Identify(options.token, core->bus_->network(), core->subscription_));
  if (join && options.token.empty() && slot == nullptr)
    core->subscription_.replace_client = std::bind_front(&MirrorCore::ReplaceClient, core.get());
  core->subscription_.topic = topic;
  core->subscription_.min_interval_us = interval;
  core->subscription_.everything = everything;
  core->subscription_.maps = options.maps;
  // A topic with types is an application's, so a broker that has yet to meet that application must
  // not host the maps itself.
  core->subscription_.claimed = options.maps && !core->types_.empty();
  MB_RETURN_IF_ERROR(
      core->subscription_.credential.Replace({options.credential, options.get_credential}));
  if (!options.store.empty()) MB_RETURN_IF_ERROR(core->OpenLocalStore(options, everything, slot));
  MB_RETURN_IF_ERROR(
      core->bus_->session().Add(core->subscription_, core, core->bus_->network().Now()));
  return core;
}

MirrorCore::MirrorCore(std::shared_ptr<BusCore> bus, std::vector<schema::TypePtr> types,
                       const SubscribeOptions& options)
    : bus_(std::move(bus)),
      types_(std::move(types)),
      replica_(*this, options.hold_on_gap || options.join || options.maps,
               bus_->network().Random()),
      client_(std::make_shared<AuthorityClient>(
          *bus_, subscription_, closed_,
          [this](state::Bytes descriptor) { return FindReader(descriptor); },
          [this](bool mutated) { OnLogChanged(mutated); })) {
  subscription_.replica = &replica_;
  for (const schema::TypePtr& type : types_)
    readers_.push_back(std::make_unique<CollectionReader>(type));
  if (!options.maps) return;
  for (const schema::TypePtr& type : MapCollections())
    map_readers_.push_back(std::make_unique<CollectionReader>(type));
  maps_ = std::make_unique<MirrorMaps>(
      *bus_, closed_, subscription_, *client_,
      [this](state::Bytes descriptor) { return FindReader(descriptor); },
      [this] {
        view_changed_ = true;
        ScheduleFlush();
      });
}

MirrorCore::~MirrorCore() = default;

template <class Visit>
void MirrorCore::ForEachReader(Visit visit) const {
  for (const auto& reader : map_readers_) visit(*reader);
  for (const auto& reader : readers_) visit(*reader);
}

CollectionReader* MirrorCore::FindReader(state::Bytes descriptor) const {
  // Readers for types taken from the publisher can be destroyed, so mutators may not use them.
  for (const auto readers : {std::span(map_readers_), std::span(readers_).first(types_.size())}) {
    for (const auto& reader : readers) {
      if (HasDescriptor(reader->type(), descriptor)) return reader.get();
    }
  }
  return nullptr;
}

absl::Status MirrorCore::OpenLocalStore(const SubscribeOptions& options, bool everything,
                                        Slot* slot) {
  hidden_ = slot != nullptr;
  MB_ASSIGN_OR_RETURN(SlotFolder folder, SlotFolder::Open(options.store, subscription_.topic));
  absl::StatusOr<Slot> own =
      hidden_ ? std::move(*slot)
              : LocalStore::TakeSlot(folder, subscription_, !options.token.empty());
  MB_RETURN_IF_ERROR(own.status());
  MB_ASSIGN_OR_RETURN(local_, LocalStore::Open(*std::move(own), subscription_, client_->log(),
                                               client_->clock(), bus_->network().WallMicros()));
  client_->journal = &local_->journal();
  if (!subscription_.client || !options.token.empty()) return absl::OkStatus();
  subscription_.reclaims = kStoreReclaims;
  if (hidden_) return absl::OkStatus();
  SubscribeOptions narrow = options;
  narrow.view.emplace();
  narrow.tiers.clear();
  narrow.store = folder.store();
  abandoned_ = std::make_unique<AbandonedSlots>(
      std::move(folder),
      [this, narrow, everything](Slot abandoned) -> absl::StatusOr<std::shared_ptr<MirrorCore>> {
        SubscribeOptions current = narrow;
        current.credential = subscription_.credential.source().given().fixed;
        current.get_credential = subscription_.credential.source().given().callback;
        MB_ASSIGN_OR_RETURN(
            auto sender, Open(bus_, subscription_.topic, types_, current, everything, &abandoned));
        sender->client_->log().reports_all = true;
        sender->client_->on_settled.emplace_back(
            [weak = weak_from_this()](PendingWrite write, const Outcome& outcome) {
              const auto self = weak.lock();
              write.number = 0;
              if (self)
                self->bus_->Notify(self->client_->on_settled, self->closed_, write, outcome);
            });
        return sender;
      });
  return absl::OkStatus();
}

bool MirrorCore::ReplaceClient() {
  if (abandoned_) abandoned_->OnUserChanged();
  InputLog& log = client_->log();
  if (!log.transferable() || !Identify("", bus_->network(), subscription_).ok()) return false;
  subscription_.ticket = 0;
  state_unsaved_ = false;  // The state has the former client's private cell.
  log.ForgetRecord();
  if (local_) local_->ReplaceClient(subscription_);
  return true;
}

void MirrorCore::ShowStoredState() {
  if (InputLog& log = client_->log(); std::exchange(log.unshown_through, 0) != 0) {
    log.predictions_outdated = true;
    client_->Transmit();  // Writes that have become late are never shown.
  }
  std::unique_ptr<state::Store> stored = local_->TakeState();
  // A stored state whose types no longer fit the program is not shown. It will be fetched again.
  if (!stored || hidden_ || !Accept(*stored).ok()) return;
  stored_state_ = std::move(stored);
  Show(*stored_state_, std::nullopt);
}

void MirrorCore::SaveState() {
  if (!local_ || !state_unsaved_ || !replica_.intact()) return;
  local_->SaveState(*replica_.store(), bus_->network().Now());
  state_unsaved_ = !local_->status().ok();
}

void MirrorCore::OnSaveDue() {
  if (!closed_) SaveState();
  ScheduleStoreWork();
}

void MirrorCore::ScheduleStoreWork() {
  if (!local_ || closed_) return;
  if (state_unsaved_ && replica_.intact() && !save_state_.scheduled())
    save_state_.Schedule(local_->next_state_save());
  if (abandoned_ && state() == MirrorState::kVerified && !search_slots_.scheduled())
    search_slots_.Schedule(abandoned_->Work(bus_->network().Now()));
}

absl::Status MirrorCore::store_status() const {
  return local_ ? local_->status() : absl::OkStatus();
}

void MirrorCore::Linger(std::optional<Duration> linger) {
  const InputLog& log = client_->log();
  if (log.pending().empty()) return;
  client_->Transmit();
  // Inside a callback the replica may be in the middle of a step, so it cannot wait for outcomes.
  if (bus_->polling()) return;
  uint64_t joining_bytes = 0;
  bus_->Linger(
      [&] {
        sync::ReplicaSet& replicas = bus_->session().replicas;
        sync::Replica::Output output =
            replica_.Step(bus_->network().Now(), replicas.link_stats.round_trip);
        for (sync::Request& request : output.requests)
          replicas.requests.emplace_back(subscription_.id, std::move(request));
        if (output.ack) replicas.acks[subscription_.id] = *output.ack;
        return log.pending().empty() || log.position().held || state() == MirrorState::kFailed ||
               state() == MirrorState::kPaused;
      },
      [&] {
        // Writes go out only once the state is verified, so until then its bytes are progress too.
        if (state() != MirrorState::kVerified) joining_bytes = replica_.stats().bytes;
        return client_->Progress() + joining_bytes;
      },
      linger);
}

void MirrorCore::EndWrites(const absl::Status& cause, bool save_state) {
  abandoned_.reset();
  if (save_state) SaveState();
  // If this fails, the next mirror only learns some outcomes again.
  if (local_) local_->journal().Save(/*sync=*/true).IgnoreError();
  client_->log().End(cause);
  client_->calls().End(cause.ok() ? absl::CancelledError("the mirror has closed") : cause);
  client_->journal = nullptr;
  local_.reset();
}

CloseReport MirrorCore::Close(std::optional<Duration> linger, bool run_callbacks) {
  CloseReport report;
  if (std::exchange(closed_, true)) return report;
  InputLog& log = client_->log();
  log.reports_all = true;
  // The log is left alone if a mutator has dropped its own mirror, since that run is reading it.
  if (!client_->runner().running()) {
    Linger(linger);
    client_->Leave();
    if (!log.pending().empty()) {
      report.status = {
          subscription_.failure.ok() ? absl::StatusCode::kCancelled : subscription_.failure.code(),
          absl::StrCat("the mirror has closed, and ", DescribePending(log.pending().size()))};
    }
    EndWrites(report.status, /*save_state=*/!bus_->polling());
    if (run_callbacks && !bus_->polling()) Rebase(/*replaced=*/false);
  }
  bus_->Close(subscription_);
  subscription_.failure.Update(absl::CancelledError("the mirror is closed"));
  for (const InputLog::Settled& settled : std::exchange(log.unreported, {})) {
    if (run_callbacks) client_->ReportOutcome(settled, /*muted=*/false);
    if (settled.outcome.fate == Fate::kConfirmed || settled.outcome.replaced) continue;
    report.status.Update(settled.outcome.reason);
    report.unconfirmed.push_back({client_->Describe(settled.write, settled.sent), settled.outcome});
  }
  if (run_callbacks) client_->ReportCalls(/*muted=*/false);
  return report;
}

absl::Status MirrorCore::obstacle() const {
  absl::Status connection = bus_->connection();
  const bool settled = state() == MirrorState::kFailed || state() == MirrorState::kPaused ||
                       state() == MirrorState::kVerified;
  return settled || connection.ok() ? status() : connection;
}

std::string MirrorCore::DescribePending(size_t count) const {
  std::string cause = absl::StrCat("the mirror is ", Absl(ToString(state())));
  if (client_->log().position().held) {
    cause = "earlier writes were lost, and these are held until they are resumed or discarded";
  } else if (const absl::Status status = obstacle(); !status.ok()) {
    cause = std::string(status.message());
  } else if (local_ && !local_->journal().status().ok()) {
    cause = std::string(local_->status().message());
  } else if (replica_.store() != nullptr && !replica_.store()->origin().authority) {
    cause = "its publisher is not an authority";
  } else if (!subscription_.trouble.empty()) {
    cause = subscription_.trouble;
  } else if (state() == MirrorState::kVerified || state() == MirrorState::kAbsent) {
    cause =
        subscription_.has_publisher ? "its authority has not answered" : "its authority is away";
  }
  return absl::StrCat(count, " write(s) to topic \"", subscription_.topic, "\" at ",
                      bus_->network().endpoint(), " are unconfirmed: ", cause);
}

const state::Store* MirrorCore::shown() const {
  return replica_.store() != nullptr ? replica_.store() : stored_state_.get();
}

MirrorState MirrorCore::state() const {
  if (!subscription_.failure.ok()) return MirrorState::kFailed;
  if (!subscription_.pause.ok() || !client_->log().CheckAuthor().ok()) return MirrorState::kPaused;
  const MirrorState state = replica_.state();
  const bool empty = state == MirrorState::kConnecting || state == MirrorState::kAbsent;
  return empty && stored_state_ ? MirrorState::kStale : state;
}

absl::Status MirrorCore::status() const {
  if (!subscription_.failure.ok()) return subscription_.failure;
  MB_RETURN_IF_ERROR(subscription_.pause);
  MB_RETURN_IF_ERROR(client_->log().CheckAuthor());
  return replica_.status();
}

CommitInfo MirrorCore::last_commit() const {
  return shown() != nullptr ? InfoOf(shown()->head) : CommitInfo();
}

void MirrorCore::RequestBaseline() {
  if (!closed_) bus_->session().replicas.Wake(subscription_.id)->RequestBaseline();
}

absl::Status MirrorCore::SetMaxRate(double max_rate) {
  MB_RETURN_IF_ERROR(subscription_.failure);
  MB_ASSIGN_OR_RETURN(const uint64_t interval, FrameInterval(*bus_, max_rate));
  if (std::exchange(subscription_.min_interval_us, interval) == interval) return absl::OkStatus();
  bus_->session().Post(fb::PaceT{.channel = subscription_.id, .min_interval_us = interval});
  bus_->Serve();
  return absl::OkStatus();
}

absl::Status MirrorCore::SetCredential(SecretSource::Secret given) {
  MB_RETURN_IF_ERROR(PresentCredential(std::move(given)));
  if (abandoned_) abandoned_->SetCredential(subscription_.credential.source().given());
  bus_->Serve();
  return absl::OkStatus();
}

absl::Status MirrorCore::PresentCredential(SecretSource::Secret given) {
  MB_RETURN_IF_ERROR(bus_->NeedBroker("a credential"));
  MB_RETURN_IF_ERROR(subscription_.failure);
  MB_RETURN_IF_ERROR(subscription_.credential.Replace(std::move(given)));
  bus_->session().SendCredential(subscription_);
  return absl::OkStatus();
}

absl::Status MirrorCore::SetView(absl::StatusOr<std::vector<Cell>> view) {
  MB_RETURN_IF_ERROR(bus_->NeedBroker("a view"));
  MB_RETURN_IF_ERROR(subscription_.failure);
  if (!view.ok() || view_ == *view) return view.status();
  view_ = *std::move(view);
  SendView();
  bus_->Serve();
  return absl::OkStatus();
}

absl::Status MirrorCore::ViewAll() {
  return view_ ? SetView(state::CellSet{state::kPublicCells}) : absl::OkStatus();
}

void MirrorCore::SendView() {
  view_changed_ = false;
  std::vector<Cell> cells = view_.value_or(state::CellSet{state::kPublicCells});
  const size_t marks = std::ranges::count_if(cells, state::IsTierMark);
  if (maps_) std::ranges::copy(maps_->LazyCells(), std::back_inserter(cells));
  cells.resize(std::min(cells.size(), kMaxViewCells + marks));
  subscription_.view = marks != 0 ? std::move(cells) : state::MakeCellSet(std::move(cells));
  bus_->session().Post(fb::ViewT{.channel = subscription_.id, .cells = *subscription_.view});
}

void MirrorCore::OnLogChanged(bool mutated) {
  if (closed_) return;
  // Inside a callback a frame may be half announced, so there it is left to Flush.
  if (client_->log().predictions_outdated && !bus_->polling()) Rebase(/*replaced=*/false);
  // The first mutation after a Poll goes out at once. Later ones, and those made by callbacks, wait
  // for Flush and share notes.
  const bool first = !std::exchange(predictions_unreported_, true);
  ScheduleFlush();
  if (!mutated || !first || bus_->polling()) return;
  if (view_changed_) SendView();
  client_->Transmit();
  bus_->Serve();
}

void MirrorCore::ScheduleFlush() {
  if (std::exchange(flush_scheduled_, true)) return;
  bus_->Schedule({}, [weak = weak_from_this()] {
    if (const auto self = weak.lock(); self && !self->closed_) self->Flush();
  });
}

void MirrorCore::Flush() {
  if (view_changed_) SendView();
  client_->Transmit();
  flush_scheduled_ = false;
  if (client_->log().predictions_outdated) Rebase(/*replaced=*/false);
  if (predictions_unreported_)
    Announce({}, &CollectionReader::EmitPredicted, /*frame=*/false, std::nullopt);
}

bool MirrorCore::HasCell(Cell cell) const {
  const state::Store* store = shown();
  return store != nullptr &&
         (store->view ? state::Covers(*store->view, cell) : !state::IsPrivate(cell));
}

absl::StatusOr<detail::MotionRows*> MirrorCore::Smooth(state::Bytes descriptor,
                                                       const detail::MotionRequest& request) {
  if (!motion_) motion_ = std::make_unique<motion::MirrorMotion>();
  return motion_->Add(types_[IndexOfType(types_, descriptor)], request, shown(), ShowsWholeCommit(),
                      bus_->network().Now());
}

std::optional<PublisherTime> MirrorCore::AdvanceMotion() {
  if (!motion_ || shown() == nullptr) return std::nullopt;
  return client_->shown_moment = motion_->Advance(*shown(), bus_->network().Now());
}

void MirrorCore::Replay(const detail::ReplayRequest& request) const {
  const size_t index = IndexOfType(types_, request.type);
  const std::optional<EntityId> id = request.id ? request.id : client_->player();
  const detail::RowView entity = id ? readers_[index]->Find(*id) : detail::RowView();
  if (!entity.Exists()) return;
  // The inputs are copied, since a step may send more.
  std::vector<motion::ReplayedInput> inputs;
  for (size_t which = 0; which < request.inputs.size(); ++which) {
    client_->ForEachInput(request.inputs[which], [&](uint64_t number, state::Bytes fields) {
      inputs.push_back({number, which, {fields.begin(), fields.end()}});
    });
  }
  std::ranges::sort(inputs, {}, &motion::ReplayedInput::number);
  motion::ReplayInputs(
      types_[index], shown(), entity, inputs,
      [&](const motion::ReplayedInput& input) {
        return client_->Decode(request.inputs[input.which], input.fields);
      },
      request);
}

absl::Status MirrorCore::Accept(const state::Store& store) {
  std::vector<schema::TypePtr> read = {BuiltinType<builtin::Lobby>(),
                                       BuiltinType<builtin::ClientRecord>()};
  if (maps_) std::ranges::copy(MapCollections(), std::back_inserter(read));
  read.insert(read.end(), types_.begin(), types_.end());
  for (const schema::TypePtr& ours : read) {
    if (const state::Table* table = store.Find(ours->name))
      MB_RETURN_IF_ERROR(schema::CheckCompatible(*ours, *table->type()));
  }
  const auto held = [&store](const auto& type) { return store.Find(type->name) != nullptr; };
  if (types_.empty() || maps_ || std::ranges::any_of(types_, held)) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("topic \"", subscription_.topic, "\" holds ",
                                                    absl::StrJoin(store.ListedTypes(), ", "),
                                                    ", not ", Names(types_)));
}

bool MirrorCore::WantsOldValues() const {
  bool wanted =
      motion_ || !on_any_change.empty() || !client_->on_lobby.empty() || !on_repair.empty();
  ForEachReader([&wanted](const CollectionReader& reader) { wanted |= reader.wants_journal(); });
  return wanted;
}

void MirrorCore::Rebase(bool replaced) {
  // Nothing is predicted on a state that is not verified, though dropping predictions needs none.
  const bool keep =
      replica_.store() != nullptr && !replica_.intact() && client_->log().mutations() != 0;
  client_->log().predictions_outdated = false;
  if (replica_.intact()) client_->OnVerified();
  ForEachReader([keep](CollectionReader& reader) { reader.BeginRebase(keep); });
  if (!keep) client_->Predict();
  ForEachReader([replaced](CollectionReader& reader) { reader.EndRebase(replaced); });
}

void MirrorCore::Announce(const Readers& retired, CollectionReader::Changes changes, bool frame,
                          std::optional<RepairMethod> repair) {
  predictions_unreported_ = false;
  ForEachReader([](CollectionReader& reader) { reader.TakeChanges(); });
  if (maps_) maps_->CollectChanges(changes);
  bus_->session().has_events |= frame || WantsOldValues();
  std::optional<RepairReport> report;
  if (repair && !on_repair.empty()) report = RepairReport{.method = *repair};
  if (WantsOldValues()) {
    const CollectionReader::Emit emit = [this, &report](CollectionReader& reader,
                                                        const detail::RowChange& change) {
      if (report) {
        auto& list = !change.before.Exists() ? report->missing
                     : change.after.Exists() ? report->different
                                             : report->extra;
        list.push_back(
            {reader.type().name, (change.after.Exists() ? change.after : change.before).Id()});
      }
      bus_->Notify(reader.callbacks(), closed_, change);
      if (!on_any_change.empty()) bus_->Notify(on_any_change, closed_, change);
    };
    for (const auto& reader : retired) (*reader.*changes)(CollectionReader::Pass::kRemovals, emit);
    for (const auto pass : CollectionReader::kPasses) {
      for (const auto& reader : readers_) {
        if (reader->listening() || report || !on_any_change.empty()) (*reader.*changes)(pass, emit);
      }
    }
  }
  if (maps_) maps_->Announce();
  client_->Announce(changes);
  if (!frame) return;
  if (replica_.intact()) AnnounceEvents();
  bus_->Notify(on_commit, closed_, last_commit(), replica_.intact());
  if (report) bus_->Notify(on_repair, closed_, *report);
}

void MirrorCore::AnnounceEvents() {
  const auto report_missed = [this](uint64_t count) {
    events_missed_ += count;
    if (count != 0) bus_->Notify(on_events_missed, closed_, count);
  };
  const EventReader::News news = events_.TakeNews(
      {view_, subscription_.client, subscription_.opener, /*opener_is_stored=*/local_ != nullptr},
      bus_->network().Now());
  report_missed(news.missed);
  for (const EventReader::DueEvent& event : news.events) {
    if (on_event.empty() || !events_.Reads(event)) continue;
    if (const detail::RowView row = events_.Decode(event); row.Exists()) {
      bus_->Notify(on_event, closed_, row, event.info);
    } else {
      report_missed(1);
    }
  }
}

void MirrorCore::OnChanged(std::optional<RepairMethod> repair) {
  events_.AfterChange();
  state_unsaved_ = !hidden_;
  if (motion_) motion_->OnFrame(*replica_.store(), replica_.intact(), bus_->network().Now());
  Rebase(/*replaced=*/false);
  Announce({}, &CollectionReader::EmitJournal, /*frame=*/true, repair);
}

MirrorCore::Readers MirrorCore::AdoptTypes(const state::Store& store) {
  Readers old = std::exchange(readers_, {});
  for (const schema::TypePtr& type : store.origin().types) {
    if (type->name == schema::kEventBatchName) continue;
    const auto same = std::find_if(old.begin(), old.end(), [&](const auto& reader) {
      return reader->type().descriptor == type->descriptor;
    });
    readers_.push_back(same != old.end() ? std::move(*same)
                                         : std::make_unique<CollectionReader>(type));
    if (same != old.end()) old.erase(same);
  }
  return old;
}

void MirrorCore::OnReplaced(const state::Store* old) {
  const state::Store& store = *replica_.store();
  const bool repair = old != nullptr && old->head.epoch == store.head.epoch;
  // The local store's state lasts through Show, since listeners read old values from it.
  const std::unique_ptr<state::Store> stored = std::move(stored_state_);
  state_unsaved_ = !hidden_;
  events_.Rebind(store, types_);
  Show(store, repair ? std::optional(RepairMethod::kBaseline) : std::nullopt);
}

void MirrorCore::Show(const state::Store& store, std::optional<RepairMethod> repair) {
  Readers retired;
  if (types_.empty()) retired = AdoptTypes(store);
  for (const auto& reader : retired) reader->Rebind(nullptr);
  ForEachReader([&store](CollectionReader& reader) { reader.Rebind(&store); });
  client_->Rebind(store);
  if (motion_) {
    motion_->Rebind(store);
    motion_->OnFrame(store, ShowsWholeCommit(), bus_->network().Now());
  }
  Rebase(/*replaced=*/true);
  Announce(retired, &CollectionReader::EmitReplacement, /*frame=*/true, repair);
}

void MirrorCore::OnStepped() {
  if (replica_.state() == MirrorState::kAbsent) events_.OnAbsent();
  if (local_) ShowStoredState();
  const bool waits = !client_->log().pending().empty() || !client_->calls().empty();
  if (!subscription_.failure.ok() && (local_ || waits) && !closed_) {
    EndWrites(subscription_.failure, /*save_state=*/true);
    Rebase(/*replaced=*/false);
    bus_->session().has_events = true;
    Announce({}, &CollectionReader::EmitPredicted, /*frame=*/false, std::nullopt);
  }
  if (view_changed_) SendView();
  client_->Transmit();
  ScheduleStoreWork();
  if (state() == reported_state_ && subscription_.has_publisher == reported_has_publisher_) return;
  // Subscribing afresh stops the other side from sending, again and again, a state that was
  // refused.
  if (replica_.state() == MirrorState::kFailed && reported_state_ != MirrorState::kFailed)
    bus_->session().Resubscribe(subscription_);
  reported_state_ = state();
  reported_has_publisher_ = subscription_.has_publisher;
  bus_->session().has_events = true;
  bus_->Notify(on_state, closed_, MirrorState(reported_state_));
}

}  // namespace mirrorbus::client
