#include "lib/client/mirror_core.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/client/binding.h"
#include "lib/client/maps/mirror_maps.h"
#include "lib/client/membership.h"
#include "lib/wire/identity.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {
namespace {

constexpr double kLeastRate = 0.001;

absl::StatusOr<Duration> IntervalOfRate(const BusCore& bus, double max_rate) {
  if (max_rate == 0) return Duration::zero();
  if (!(max_rate >= kLeastRate)) {
    return absl::InvalidArgumentError(
        absl::StrCat("a maximum rate is 0, for none, or at least ", kLeastRate));
  }
  MB_RETURN_IF_ERROR(bus.NeedBroker("a maximum rate"));
  return std::chrono::ceil<Duration>(std::chrono::duration<double>(1 / max_rate));
}

absl::Status Identify(const std::string& token, transport::Network& network,
                      Subscription& subscription) {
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
                                                             bool everything) {
  const bool join = options.join || options.maps;
  if (!types.empty()) MB_RETURN_IF_ERROR(state::CheckTypes(types));
  MB_ASSIGN_OR_RETURN(const Duration min_interval, IntervalOfRate(*bus, options.max_rate));
  if (options.view) MB_RETURN_IF_ERROR(bus->NeedBroker("a view"));
  if (options.maps) MB_RETURN_IF_ERROR(bus->NeedBroker("a shared map"));
  if (join) MB_RETURN_IF_ERROR(bus->NeedBroker("joining an authority"));
  if (!options.credential.empty()) MB_RETURN_IF_ERROR(bus->NeedBroker("a credential"));
  if (options.credential.size() > kMaxCredentialBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("a credential has at most ", kMaxCredentialBytes, " bytes"));
  }
  if (!join && !options.token.empty())
    return absl::InvalidArgumentError("a token needs SubscribeOptions::join");
  MB_RETURN_IF_ERROR(bus->TakeRole(transport::Role::kDirectSubscriber));
  auto core = std::make_shared<MirrorCore>(std::move(bus), std::move(types), options);
  if (options.view) {
    MB_ASSIGN_OR_RETURN(core->view_, CheckView(*options.view, /*allow_private=*/false));
    core->subscription_.view = core->view_;
  }
  if (join) MB_RETURN_IF_ERROR(Identify(options.token, core->bus_->network(), core->subscription_));
  core->subscription_.topic = topic;
  core->subscription_.min_interval = min_interval;
  core->subscription_.everything = everything;
  core->subscription_.maps = options.maps;
  // Only an application has types, so a broker that has yet to meet it must not step in.
  core->subscription_.claimed = options.maps && !core->types_.empty();
  core->subscription_.credential = options.credential;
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
      membership_(std::make_shared<Membership>(
          *bus_, subscription_, closed_,
          [this](state::Bytes descriptor) { return FindReader(descriptor); },
          [this] { OnMutated(); })) {
  subscription_.replica = &replica_;
  for (const schema::TypePtr& type : types_) readers_.push_back(std::make_unique<Reader>(type));
  if (!options.maps) return;
  for (const schema::TypePtr& type : MapCollections())
    map_readers_.push_back(std::make_unique<Reader>(type));
  maps_ = std::make_unique<MirrorMaps>(
      *bus_, closed_, subscription_, *membership_,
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

Reader* MirrorCore::FindReader(state::Bytes descriptor) const {
  // Readers that took on the publisher's types may go, so nothing is predicted in them.
  const std::span<const std::unique_ptr<Reader>> typed(readers_.data(), types_.size());
  for (const auto readers : {std::span<const std::unique_ptr<Reader>>(map_readers_), typed}) {
    for (const auto& reader : readers) {
      if (state::SameBytes(state::Bytes(reader->type().descriptor), descriptor))
        return reader.get();
    }
  }
  return nullptr;
}

void MirrorCore::Linger() {
  const InputLog& log = membership_->log();
  if (log.mutations() == 0) return;
  membership_->Transmit();
  // Inside a callback its replica may be in mid-step, and so cannot take the outcomes.
  if (!bus_->polling()) {
    bus_->Linger([&] {
      sync::ReplicaSet& replicas = bus_->session().replicas;
      sync::Replica::Output output = replica_.Step(bus_->network().Now());
      for (sync::Request& request : output.requests)
        replicas.requests.emplace_back(subscription_.id, std::move(request));
      if (output.ack) replicas.acks[subscription_.id] = *output.ack;
      return log.mutations() == 0 || !subscription_.failure.ok();
    });
  }
  if (log.mutations() == 0) return;
  std::fputs(absl::StrCat("mirrorbus: the mirror of topic \"", subscription_.topic,
                          "\" closed with ", log.mutations(), " unconfirmed mutations\n")
                 .c_str(),
             stderr);
}

void MirrorCore::Close() {
  closed_ = true;
  Linger();
  bus_->Close(subscription_);
}

MirrorState MirrorCore::state() const {
  return subscription_.failure.ok() ? replica_.state() : MirrorState::kFailed;
}

absl::Status MirrorCore::status() const {
  return subscription_.failure.ok() ? replica_.status() : subscription_.failure;
}

CommitInfo MirrorCore::last_commit() const {
  return replica_.store() != nullptr ? InfoOf(replica_.store()->head) : CommitInfo();
}

void MirrorCore::RequestBaseline() {
  bus_->session().replicas.Wake(subscription_.id)->RequestBaseline();
}

absl::Status MirrorCore::SetMaxRate(double max_rate) {
  MB_RETURN_IF_ERROR(subscription_.failure);
  MB_ASSIGN_OR_RETURN(const Duration min_interval, IntervalOfRate(*bus_, max_rate));
  if (std::exchange(subscription_.min_interval, min_interval) == min_interval)
    return absl::OkStatus();
  bus_->session().SendMinInterval(subscription_);
  bus_->Serve();
  return absl::OkStatus();
}

absl::Status MirrorCore::SetView(absl::StatusOr<state::CellSet> view) {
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
  if (maps_) std::ranges::copy(maps_->LazyCells(), std::back_inserter(cells));
  cells.resize(std::min(cells.size(), kMaxViewCells));
  subscription_.view = state::MakeCellSet(std::move(cells));
  bus_->session().SendView(subscription_);
}

void MirrorCore::OnMutated() {
  // A lone mutation goes out at once. Those that follow it, or come from callbacks, share notes.
  const bool first = !std::exchange(predictions_untold_, true);
  ScheduleFlush();
  if (!first || bus_->polling()) return;
  if (view_changed_) SendView();
  membership_->Transmit();
  bus_->Serve();
}

void MirrorCore::ScheduleFlush() {
  if (std::exchange(flush_scheduled_, true)) return;
  bus_->Schedule({}, [weak = weak_from_this()] {
    if (const auto self = weak.lock(); self && !self->closed_) self->Flush();
  });
}

void MirrorCore::Flush() {
  flush_scheduled_ = false;
  if (view_changed_) SendView();
  membership_->Transmit();
  if (predictions_untold_) Announce({}, &Reader::EmitPredicted, /*frame=*/false, std::nullopt);
}

bool MirrorCore::HasCell(Cell cell) const {
  const state::Store* store = replica_.store();
  return store != nullptr &&
         (store->view ? state::Covers(*store->view, cell) : !state::IsPrivate(cell));
}

absl::Status MirrorCore::Accept(const state::Store& store) {
  MB_RETURN_IF_ERROR(Membership::Accept(store));
  for (const auto& reader : map_readers_) {
    if (const state::Table* table = store.Find(reader->type().name))
      MB_RETURN_IF_ERROR(schema::CheckCompatible(reader->type(), *table->type()));
  }
  bool shared = types_.empty() || maps_;
  for (const schema::TypePtr& ours : types_) {
    if (const state::Table* table = store.Find(ours->name)) {
      MB_RETURN_IF_ERROR(schema::CheckCompatible(*ours, *table->type()));
      shared = true;
    }
  }
  if (shared) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("topic \"", subscription_.topic, "\" holds ",
                                                    Names(store.origin().types), ", not ",
                                                    Names(types_)));
}

bool MirrorCore::WantsOldValues() const {
  bool wanted = !on_any_change.empty() || !membership_->on_lobby.empty() || !on_repair.empty();
  ForEachReader([&wanted](const Reader& reader) { wanted |= reader.wants_journal(); });
  return wanted;
}

void MirrorCore::Rebase(bool replaced) {
  // Nothing is predicted on a state that is not verified, though dropping predictions needs none.
  const bool keep = !replica_.intact() && membership_->log().mutations() != 0;
  if (replica_.intact()) membership_->OnVerified();
  ForEachReader([keep](Reader& reader) { reader.BeginRebase(keep); });
  if (!keep) membership_->Predict();
  ForEachReader([replaced](Reader& reader) { reader.EndRebase(replaced); });
}

void MirrorCore::Announce(const std::vector<std::unique_ptr<Reader>>& retired,
                          Reader::Changes changes, bool frame, std::optional<RepairMethod> repair) {
  predictions_untold_ = false;
  ForEachReader([](Reader& reader) { reader.TakeChanges(); });
  if (maps_) maps_->Gather(changes);
  bus_->session().news |= frame || WantsOldValues();
  std::optional<RepairReport> report;
  if (repair && !on_repair.empty()) report = RepairReport{.method = *repair};
  if (WantsOldValues()) {
    const Reader::Emit emit = [this, &report](Reader& reader, const detail::RowChange& change) {
      if (report) {
        auto& list = !change.before.Exists() ? report->missing
                     : change.after.Exists() ? report->different
                                             : report->extra;
        list.push_back(
            {reader.type().name, (change.after.Exists() ? change.after : change.before).Id()});
      }
      bus_->Notify(reader.callbacks(), closed_, change);
      bus_->Notify(on_any_change, closed_, change);
    };
    for (const auto& reader : retired) (*reader.*changes)(Reader::Pass::kRemovals, emit);
    for (const Reader::Pass pass : {Reader::Pass::kRemovals, Reader::Pass::kRest}) {
      for (const auto& reader : readers_) {
        if (reader->listening() || report || !on_any_change.empty()) (*reader.*changes)(pass, emit);
      }
    }
  }
  if (maps_) maps_->Announce();
  membership_->Announce(changes);
  if (!frame) return;
  bus_->Notify(on_commit, closed_, last_commit(), replica_.intact());
  if (report) bus_->Notify(on_repair, closed_, *report);
}

void MirrorCore::OnChanged(std::optional<RepairMethod> repair) {
  Rebase(/*replaced=*/false);
  Announce({}, &Reader::EmitJournal, /*frame=*/true, repair);
}

std::vector<std::unique_ptr<Reader>> MirrorCore::AdoptTypes(const state::Store& store) {
  std::vector<std::unique_ptr<Reader>> old = std::exchange(readers_, {});
  for (const schema::TypePtr& type : store.origin().types) {
    const auto same = std::find_if(old.begin(), old.end(), [&](const auto& reader) {
      return reader->type().descriptor == type->descriptor;
    });
    readers_.push_back(same != old.end() ? std::move(*same) : std::make_unique<Reader>(type));
    if (same != old.end()) old.erase(same);
  }
  return old;
}

void MirrorCore::OnReplaced(const state::Store* old) {
  const state::Store& store = *replica_.store();
  std::vector<std::unique_ptr<Reader>> retired;
  if (types_.empty()) retired = AdoptTypes(store);
  for (const auto& reader : retired) reader->Rebind(nullptr);
  ForEachReader([&store](Reader& reader) { reader.Rebind(&store); });
  membership_->Rebind(store);
  Rebase(/*replaced=*/true);
  const bool repair = old != nullptr && old->head.epoch == store.head.epoch;
  Announce(retired, &Reader::EmitReplacement, /*frame=*/true,
           repair ? std::optional(RepairMethod::kBaseline) : std::nullopt);
}

void MirrorCore::OnStepped() {
  if (!subscription_.failure.ok() && membership_->log().mutations() != 0 && !closed_) {
    membership_->log().Fail(subscription_.failure);
    Rebase(/*replaced=*/false);
    bus_->session().news = true;
    Announce({}, &Reader::EmitPredicted, /*frame=*/false, std::nullopt);
  }
  if (view_changed_) SendView();
  membership_->Transmit();
  if (state() == told_state_ && subscription_.has_publisher == told_has_publisher_) return;
  // A state whose types were refused would otherwise be sent again and again.
  if (replica_.state() == MirrorState::kFailed && told_state_ != MirrorState::kFailed)
    bus_->session().Resubscribe(subscription_);
  told_state_ = state();
  told_has_publisher_ = subscription_.has_publisher;
  bus_->session().news = true;
  bus_->Notify(on_state, closed_, MirrorState(told_state_));
}

}  // namespace mirrorbus::client
