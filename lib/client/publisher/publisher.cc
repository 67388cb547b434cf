#include "mirrorbus/publisher.h"

#include "absl/strings/str_cat.h"
#include "lib/authority/authority.h"
#include "lib/client/publisher/publisher_core.h"
#include "lib/rows/binding.h"
#include "lib/rows/view_list.h"
#include "lib/transport/os/fork.h"

namespace mirrorbus {

namespace {

client::AuthorityMaps* MapsOf(const client::PublisherCore& core) {
  return core.authority() != nullptr ? core.authority()->maps() : nullptr;
}

absl::Status Decide(client::PublisherCore& core, uint64_t ticket, bool admit,
                    std::string_view reason) {
  if (!core.publication().request.options.admit)
    return absl::FailedPreconditionError("a verdict needs PublishOptions::admit");
  return core.authority()->applicants().Decide(ticket, admit, reason);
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
  if (core_ && core_->bus().network().inherited()) transport::NeverDestroy(std::move(core_));
  if (core_) core_->closed = true;
}

detail::RowWriter& Publisher::Writer(detail::Bytes descriptor) {
  return core_->writer(client::IndexOfType(core_->types(), descriptor));
}

absl::StatusOr<detail::PastRows*> Publisher::RememberRows(detail::Bytes descriptor,
                                                          const detail::MotionRequest& request,
                                                          Duration history) {
  return core_->Remember(descriptor, request, history);
}

absl::Status Publisher::Commit(uint64_t tick) { return core_->Commit(tick); }
void Publisher::Abandon() { core_->Abandon(); }
absl::Status Publisher::Close(std::optional<Duration> linger) { return core_->Close(linger); }
void Publisher::OnLoaded(std::function<void()> callback) { core_->OnLoaded(std::move(callback)); }
void Publisher::OnState(std::function<void(PublisherState)> callback) {
  core_->on_state.push_back(std::move(callback));
}
PublisherState Publisher::state() const { return core_->state(); }
absl::Status Publisher::status() const { return core_->publication().failure; }
absl::Status Publisher::connection() const { return core_->bus().connection(); }
CommitInfo Publisher::last_commit() const { return client::InfoOf(core_->head()); }
uint64_t Publisher::unacked_commits() const { return core_->unacked_commits(); }

std::optional<ClientLink> Publisher::LinkOf(ClientId client) const {
  const auto& links = core_->publication().client_links;
  const auto found = links.find(client);
  if (found == links.end()) return std::nullopt;
  return ClientLink{found->second.round_trip + core_->bus().link_stats().round_trip,
                    found->second.lag};
}

absl::Status Publisher::WaitLive(Duration timeout) {
  const auto core = core_;
  const auto result = core->bus().WaitUnlessPaused(
      timeout, core->publication(), [&core]() -> std::optional<absl::Status> {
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
  const auto result = core->bus().WaitFor(timeout, [&core]() -> std::optional<absl::Status> {
    if (core->unacked_commits() == 0 || core->state() == PublisherState::kFailed)
      return core->publication().failure;
    return std::nullopt;
  });
  if (result) return *result;
  const absl::Status cause = core->bus().connection();
  return absl::DeadlineExceededError(
      absl::StrCat("the broker at ", core->bus().network().endpoint(), " has not acked ",
                   core->unacked_commits(), " commits of topic \"", core->publication().topic, "\"",
                   cause.ok() ? "" : ": ", cause.message()));
}

absl::Status Publisher::EmitRecord(detail::Bytes descriptor, const detail::Record& record,
                                   const EmitOptions& options) {
  return core_->Emit(descriptor, record, options);
}
uint64_t Publisher::events_dropped() const { return core_->events_dropped(); }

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
    authority->queue().OnInput(descriptor, std::move(callback));
}

uint64_t Publisher::inputs_skipped() const {
  return core_->authority() != nullptr ? core_->authority()->queue().skipped() : 0;
}

uint64_t Publisher::clients_forgotten() const {
  return core_->authority() != nullptr ? core_->authority()->remembered().evicted() : 0;
}

uint64_t Publisher::inputs_dropped() const {
  return core_->authority() != nullptr ? core_->authority()->queue().dropped() : 0;
}

std::string Publisher::ClaimsOf(ClientId client) const {
  return core_->authority() != nullptr ? core_->authority()->ClaimsOf(client) : "";
}
std::string Publisher::UserOf(ClientId client) const {
  return core_->authority() != nullptr ? core_->authority()->UserOf(client) : "";
}

absl::Status Publisher::AddRawMutator(std::string_view name, detail::Bytes descriptor,
                                      detail::RawMutator mutator) {
  return core_->AddMutator(name, descriptor, std::move(mutator));
}

absl::Status Publisher::AddRawCallHandler(std::string_view name, detail::Bytes descriptor,
                                          detail::RawMutator handler) {
  return core_->AddCallHandler(name, descriptor, std::move(handler));
}

uint64_t Publisher::calls_refused() const {
  return core_->authority() != nullptr ? core_->authority()->queue().calls().refused() : 0;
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
    authority->applicants().on_applicant.push_back(std::move(callback));
}
absl::Status Publisher::Admit(uint64_t ticket) { return Decide(*core_, ticket, true, ""); }
absl::Status Publisher::Refuse(uint64_t ticket, std::string_view reason) {
  return Decide(*core_, ticket, false, reason);
}
std::vector<Applicant> Publisher::admitted() const {
  return core_->authority() != nullptr ? core_->authority()->applicants().admitted()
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
  return core_->authority()->AssignView(
      client, client::CheckView(std::move(cells), /*allow_private=*/true));
}

absl::Status Publisher::AssignTiers(ClientId client, const std::vector<Tier>& tiers) {
  if (core_->authority() == nullptr || !core_->origin().assigns_views)
    return absl::FailedPreconditionError("assigning tiers needs PublishOptions::assign_views");
  return core_->authority()->AssignView(client, client::ListTiers(tiers, /*allow_private=*/true));
}

}  // namespace mirrorbus
