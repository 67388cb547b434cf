#include "lib/client/mirror_core.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/client/binding.h"
#include "lib/client/membership.h"
#include "lib/wire/identity.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {
namespace {

constexpr double kLeastRate = 0.001;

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
                                                             const SubscribeOptions& options) {
  if (!types.empty()) MB_RETURN_IF_ERROR(state::CheckTypes(types));
  Duration min_interval{};
  if (options.max_rate != 0) {
    if (!(options.max_rate >= kLeastRate)) {
      return absl::InvalidArgumentError(
          absl::StrCat("a maximum rate is 0, for none, or at least ", kLeastRate));
    }
    MB_RETURN_IF_ERROR(bus->NeedBroker("a maximum rate"));
    min_interval = std::chrono::ceil<Duration>(std::chrono::duration<double>(1 / options.max_rate));
  }
  if (options.view) MB_RETURN_IF_ERROR(bus->NeedBroker("a view"));
  if (options.join) MB_RETURN_IF_ERROR(bus->NeedBroker("joining an authority"));
  if (!options.join && !options.token.empty())
    return absl::InvalidArgumentError("a token needs SubscribeOptions::join");
  MB_RETURN_IF_ERROR(bus->TakeRole(transport::Role::kDirectSubscriber));
  auto core = std::make_shared<MirrorCore>(std::move(bus), std::move(types),
                                           options.hold_on_gap || options.join);
  if (options.view) {
    MB_ASSIGN_OR_RETURN(core->subscription_.view,
                        CheckView(*options.view, /*allow_private=*/false));
  }
  if (options.join)
    MB_RETURN_IF_ERROR(Identify(options.token, core->bus_->network(), core->subscription_));
  core->subscription_.topic = topic;
  core->subscription_.min_interval = min_interval;
  MB_RETURN_IF_ERROR(
      core->bus_->session().Add(core->subscription_, core, core->bus_->network().Now()));
  return core;
}

MirrorCore::MirrorCore(std::shared_ptr<BusCore> bus, std::vector<schema::TypePtr> types,
                       bool hold_on_gap)
    : bus_(std::move(bus)),
      types_(std::move(types)),
      replica_(*this, hold_on_gap, bus_->network().Random()),
      membership_(std::make_shared<Membership>(*bus_, subscription_, closed_)) {
  subscription_.replica = &replica_;
  for (const schema::TypePtr& type : types_) readers_.push_back(std::make_unique<Reader>(type));
}

void MirrorCore::Close() {
  closed_ = true;
  bus_->Close(subscription_);
}

MirrorState MirrorCore::state() const {
  return subscription_.failure.ok() ? replica_.state() : MirrorState::kFailed;
}

absl::Status MirrorCore::status() const {
  return subscription_.failure.ok() ? replica_.status() : subscription_.failure;
}

CommitInfo MirrorCore::commit() const {
  return replica_.store() != nullptr ? InfoOf(replica_.store()->head) : CommitInfo();
}

void MirrorCore::RequestBaseline() {
  bus_->session().replicas.Wake(subscription_.id)->RequestBaseline();
}

absl::Status MirrorCore::SetView(absl::StatusOr<state::CellSet> view) {
  MB_RETURN_IF_ERROR(bus_->NeedBroker("a view"));
  MB_RETURN_IF_ERROR(subscription_.failure);
  if (!view.ok() || subscription_.view == *view) return view.status();
  subscription_.view = *std::move(view);
  bus_->session().SendView(subscription_);
  bus_->Serve();
  return absl::OkStatus();
}

bool MirrorCore::HasCell(Cell cell) const {
  const state::Store* store = replica_.store();
  return store != nullptr &&
         (store->view ? state::Covers(*store->view, cell) : !state::IsPrivate(cell));
}

absl::Status MirrorCore::Accept(const state::Store& store) {
  MB_RETURN_IF_ERROR(Membership::Accept(store));
  bool shared = types_.empty();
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
  return !on_any_change.empty() || !membership_->on_lobby.empty() || !on_repair.empty() ||
         std::any_of(readers_.begin(), readers_.end(),
                     [](const auto& reader) { return reader->listening(); });
}

void MirrorCore::Announce(const std::vector<std::unique_ptr<Reader>>& retired,
                          Reader::Changes changes, std::optional<RepairMethod> repair) {
  bus_->session().news = true;
  if (replica_.intact()) membership_->OnVerified();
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
  membership_->Announce(changes);
  bus_->Notify(on_commit, closed_, commit(), replica_.intact());
  if (report) bus_->Notify(on_repair, closed_, *report);
}

void MirrorCore::OnChanged(std::optional<RepairMethod> repair) {
  Announce({}, &Reader::EmitJournal, repair);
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
  for (const auto& reader : readers_) reader->Rebind(&store);
  membership_->Rebind(store);
  const bool repair = old != nullptr && old->head.epoch == store.head.epoch;
  Announce(retired, &Reader::EmitReplacement,
           repair ? std::optional(RepairMethod::kBaseline) : std::nullopt);
}

void MirrorCore::OnStepped() {
  membership_->Transmit();
  if (state() == told_state_ && subscription_.has_publisher == told_has_publisher_) return;
  told_state_ = state();
  told_has_publisher_ = subscription_.has_publisher;
  bus_->session().news = true;
  bus_->Notify(on_state, closed_, MirrorState(told_state_));
}

}  // namespace mirrorbus::client
