// The public Publisher and Mirror, which only forward to their cores.
#include <array>

#include "absl/strings/str_cat.h"
#include "lib/client/access.h"
#include "lib/client/authority.h"
#include "lib/client/binding.h"
#include "lib/client/maps/mirror_maps.h"
#include "lib/client/membership.h"
#include "lib/client/mirror_core.h"
#include "lib/client/publisher_core.h"
#include "schemas/status_macros.h"

namespace mirrorbus {

namespace {

using MaybeStatus = std::optional<absl::Status>;

client::AuthorityMaps* MapsOf(const client::PublisherCore& core) {
  return core.authority() != nullptr ? core.authority()->maps() : nullptr;
}

absl::Status Decide(client::PublisherCore& core, uint64_t ticket, bool admit,
                    std::string_view reason) {
  if (!core.publication().options.admit)
    return absl::FailedPreconditionError("a verdict needs PublishOptions::admit");
  return core.authority()->admission().Decide(ticket, admit, reason);
}

}  // namespace

Publisher::Publisher(std::shared_ptr<client::PublisherCore> core) : core_(std::move(core)) {}
Publisher::Publisher(Publisher&& other) noexcept = default;
Publisher& Publisher::operator=(Publisher&& other) noexcept {
  Publisher taken(std::move(other));
  core_.swap(taken.core_);
  return *this;
}

Publisher::~Publisher() {
  if (core_) core_->closed = true;
}

detail::RowWriter& Publisher::Writer(detail::Bytes descriptor) {
  return core_->writer(client::IndexOfType(core_->types(), descriptor));
}

absl::Status Publisher::Commit(uint64_t tick) { return core_->Commit(tick); }
void Publisher::Abandon() { core_->Abandon(); }
void Publisher::OnLoaded(std::function<void()> callback) { core_->OnLoaded(std::move(callback)); }
PublisherState Publisher::state() const { return core_->state(); }
absl::Status Publisher::status() const { return core_->publication().failure; }
CommitInfo Publisher::commit() const { return client::InfoOf(core_->head()); }
uint64_t Publisher::unacked_commits() const { return core_->unacked_commits(); }

absl::Status Publisher::WaitLive(Duration timeout) {
  const auto core = core_;
  const MaybeStatus result = core->bus().WaitFor(timeout, [&core]() -> MaybeStatus {
    if (core->state() == PublisherState::kLive || core->state() == PublisherState::kFailed)
      return core->publication().failure;
    return std::nullopt;
  });
  if (result) return *result;
  if (core->state() != PublisherState::kStandby) return core->bus().NoAnswer();
  return absl::DeadlineExceededError(
      absl::StrCat("topic \"", core->publication().topic, "\" still has another publisher"));
}

absl::Status Publisher::WaitAcked(Duration timeout) {
  const auto core = core_;
  const MaybeStatus result = core->bus().WaitFor(timeout, [&core]() -> MaybeStatus {
    if (core->unacked_commits() == 0 || core->state() == PublisherState::kFailed)
      return core->publication().failure;
    return std::nullopt;
  });
  if (result) return *result;
  return absl::DeadlineExceededError(absl::StrCat(
      "the broker at ", core->bus().network().endpoint(), " has not acked ",
      core->unacked_commits(), " commits of topic \"", core->publication().topic, "\""));
}

// A publisher that is no authority has no clients, so callbacks for them would never run.
void Publisher::OnJoin(std::function<void(ClientId)> callback) {
  if (auto* authority = core_->authority()) authority->on_join.push_back(std::move(callback));
}
void Publisher::OnLeave(std::function<void(ClientId)> callback) {
  if (auto* authority = core_->authority()) authority->on_leave.push_back(std::move(callback));
}
void Publisher::OnViewed(std::function<void(Cell, bool viewed)> callback) {
  if (auto* authority = core_->authority()) authority->on_viewed.push_back(std::move(callback));
}
void Publisher::OnRawInput(detail::Bytes descriptor,
                           std::function<void(ClientId, const detail::RowView&)> callback) {
  if (auto* authority = core_->authority())
    authority->intake().OnInput(descriptor, std::move(callback));
}

uint64_t Publisher::inputs_skipped() const {
  return core_->authority() != nullptr ? core_->authority()->intake().skipped() : 0;
}

uint64_t Publisher::inputs_dropped() const {
  return core_->authority() != nullptr ? core_->authority()->intake().dropped() : 0;
}

std::string Publisher::UserOf(ClientId client) const {
  return core_->authority() != nullptr ? core_->authority()->UserOf(client) : "";
}

absl::Status Publisher::AddRawMutator(std::string_view name, detail::Bytes descriptor,
                                      detail::RawMutator mutator) {
  if (core_->authority() == nullptr)
    return absl::FailedPreconditionError("a mutator needs PublishOptions::authority");
  MB_RETURN_IF_ERROR(client::CheckMutatorName(name));
  return core_->authority()->workspace().Add(name, descriptor, std::move(mutator));
}

absl::StatusOr<SharedMap> Publisher::Map(std::string_view name, const MapOptions& options) {
  if (client::Maps* maps = MapsOf(*core_)) return maps->Open(name, options);
  return absl::FailedPreconditionError("a shared map needs PublishOptions::maps");
}
void Publisher::OnAnyMapChange(OnMapChange callback) {
  if (auto* maps = MapsOf(*core_)) maps->Listen(std::nullopt, std::move(callback));
}
void Publisher::AddMapVeto(std::function<absl::Status(const MapChange&)> veto) {
  if (auto* maps = MapsOf(*core_)) maps->vetoes.push_back(std::move(veto));
}

void Publisher::OnApplicant(std::function<void(const Applicant&)> callback) {
  if (auto* authority = core_->authority())
    authority->admission().on_applicant.push_back(std::move(callback));
}
absl::Status Publisher::Admit(uint64_t ticket) { return Decide(*core_, ticket, true, ""); }
absl::Status Publisher::Refuse(uint64_t ticket, std::string_view reason) {
  return Decide(*core_, ticket, false, reason);
}
std::vector<Applicant> Publisher::admitted() const {
  return core_->authority() != nullptr ? core_->authority()->admission().admitted()
                                       : std::vector<Applicant>();
}

std::vector<LobbyEntry> Publisher::lobby() const {
  return core_->authority() != nullptr ? core_->authority()->lobby() : std::vector<LobbyEntry>();
}

absl::Status Publisher::SetPlayer(ClientId client, EntityId player) {
  if (core_->authority() == nullptr)
    return absl::FailedPreconditionError("a lobby needs PublishOptions::authority");
  return core_->authority()->SetPlayer(client, player);
}

absl::Status Publisher::AssignView(ClientId client, std::vector<Cell> cells) {
  if (core_->authority() == nullptr || !core_->origin().assigns_views)
    return absl::FailedPreconditionError("assigning a view needs PublishOptions::assign_views");
  return core_->authority()->AssignView(client, std::move(cells));
}

std::string_view ToString(MirrorState state) {
  constexpr std::array kNames = {"connecting", "absent", "verified",
                                 "repairing",  "stale",  "failed"};
  return kNames.at(static_cast<size_t>(state));
}

Mirror::Mirror(std::shared_ptr<client::MirrorCore> core) : core_(std::move(core)) {}
Mirror::Mirror(Mirror&& other) noexcept = default;

Mirror& Mirror::operator=(Mirror&& other) noexcept {
  Mirror taken(std::move(other));
  core_.swap(taken.core_);
  return *this;
}

Mirror::~Mirror() {
  if (core_) core_->Close();
}

detail::RowReader& Mirror::Reader(detail::Bytes descriptor) {
  return *core_->readers()[client::IndexOfType(core_->types(), descriptor)];
}

MirrorState Mirror::state() const { return core_->state(); }
absl::Status Mirror::status() const { return core_->status(); }
CommitInfo Mirror::commit() const { return core_->commit(); }
bool Mirror::has_publisher() const { return core_->subscription().has_publisher; }
MirrorStats Mirror::stats() const { return core_->replica().stats(); }
void Mirror::RequestBaseline() { core_->RequestBaseline(); }

absl::Status Mirror::WaitVerified(uint64_t commit, Duration timeout) {
  const auto core = core_;
  const MaybeStatus result = core->bus().WaitFor(timeout, [&core, commit]() -> MaybeStatus {
    if (core->state() == MirrorState::kFailed) return core->status();
    if (core->state() == MirrorState::kVerified && core->commit().number >= commit)
      return absl::OkStatus();
    return std::nullopt;
  });
  if (result) return *result;
  std::string text =
      absl::StrCat("the mirror of topic \"", core->subscription().topic, "\" at ",
                   core->bus().network().endpoint(), " is still ", Absl(ToString(core->state())));
  if (core->commit().number != 0) absl::StrAppend(&text, " at commit ", core->commit().number);
  if (const absl::Status cause = core->status(); !cause.ok())
    absl::StrAppend(&text, ": ", cause.message());
  return absl::DeadlineExceededError(text);
}

void Mirror::OnCommit(std::function<void(const CommitInfo&, bool verified)> callback) {
  core_->on_commit.push_back(std::move(callback));
}
void Mirror::OnState(std::function<void(MirrorState)> callback) {
  core_->on_state.push_back(std::move(callback));
}
void Mirror::OnRepair(std::function<void(const RepairReport&)> callback) {
  core_->on_repair.push_back(std::move(callback));
}

absl::Status Mirror::SetView(std::vector<Cell> cells) {
  return core_->SetView(client::CheckView(std::move(cells), /*allow_private=*/false));
}
absl::Status Mirror::ViewAll() { return core_->ViewAll(); }
bool Mirror::HasCell(Cell cell) const { return core_->HasCell(cell); }

std::optional<ClientId> Mirror::client_id() const { return core_->subscription().client; }
std::vector<LobbyEntry> Mirror::lobby() const { return core_->membership().lobby(); }
void Mirror::OnLobby(std::function<void(const LobbyEntry&, bool left)> callback) {
  core_->membership().on_lobby.push_back(std::move(callback));
}
absl::StatusOr<uint64_t> Mirror::SendRecord(detail::Bytes descriptor,
                                            const detail::Record& record) {
  return core_->membership().Send(descriptor, record);
}
uint64_t Mirror::inputs_included() const { return core_->membership().log().settled(); }
void Mirror::OnInputsUnknown(std::function<void(uint64_t first, uint64_t last)> callback) {
  core_->membership().on_inputs_unknown.push_back(std::move(callback));
}

absl::Status Mirror::AddRawMutator(std::string_view name, detail::Bytes descriptor,
                                   detail::RawMutator mutator) {
  MB_RETURN_IF_ERROR(client::CheckMutatorName(name));
  return core_->membership().workspace().Add(name, descriptor, std::move(mutator));
}

absl::Status Mirror::MutateRecord(std::string_view name, detail::Bytes descriptor,
                                  const detail::Record& record, OnOutcome done) {
  MB_RETURN_IF_ERROR(client::CheckMutatorName(name));
  return core_->membership().Mutate(name, descriptor, record, std::move(done));
}

size_t Mirror::pending_mutations() const { return core_->membership().log().mutations(); }

absl::Status Mirror::WaitSettled(Duration timeout) {
  const auto core = core_;
  const client::InputLog& log = core->membership().log();
  const client::Subscription& subscription = core->subscription();
  const MaybeStatus result = core->bus().WaitFor(timeout, [&]() -> MaybeStatus {
    return log.mutations() == 0 ? MaybeStatus(subscription.failure) : std::nullopt;
  });
  if (result) return *result;
  std::string cause = absl::StrCat("the mirror is ", Absl(ToString(core->state())));
  if (!core->status().ok()) {
    cause = std::string(core->status().message());
  } else if (!subscription.trouble.empty()) {
    cause = subscription.trouble;
  } else if (core->state() == MirrorState::kVerified || core->state() == MirrorState::kAbsent) {
    cause = subscription.has_publisher ? "its authority has not answered" : "its authority is away";
  }
  return absl::DeadlineExceededError(
      absl::StrCat(log.mutations(), " write(s) to topic \"", subscription.topic, "\" at ",
                   core->bus().network().endpoint(), " are unconfirmed: ", cause));
}

absl::StatusOr<SharedMap> Mirror::Map(std::string_view name, const MapOptions& options) {
  if (client::Maps* maps = core_->maps()) return maps->Open(name, options);
  return absl::FailedPreconditionError("a shared map needs SubscribeOptions::maps");
}
void Mirror::OnAnyMapChange(OnMapChange callback) {
  if (auto* maps = core_->maps()) maps->Listen(std::nullopt, std::move(callback));
}

namespace detail {

TopicShape Access::ShapeOf(const Mirror& mirror) {
  const state::Origin& origin = mirror.core_->replica().store()->origin();
  return {.authority = origin.authority,
          .assigns_views = origin.assigns_views,
          .claimed = mirror.core_->subscription().claimed,
          .admits = mirror.core_->subscription().admits};
}

std::vector<schema::TypePtr> Access::MapTypes() {
  std::vector<schema::TypePtr> types = client::MapCollections();
  types.pop_back();
  return types;
}

RowWriter& Access::Writer(Publisher& publisher, size_t index) {
  return publisher.core_->writer(index);
}

std::vector<const Rows*> Access::Collections(const Mirror& mirror) {
  std::vector<const Rows*> collections;
  for (const auto& reader : mirror.core_->readers()) collections.push_back(reader.get());
  return collections;
}

void Access::OnAnyChange(Mirror& mirror, std::function<void(const RowChange&)> callback) {
  mirror.core_->on_any_change.push_back(std::move(callback));
}

}  // namespace detail
}  // namespace mirrorbus
