// The public Mirror, which only forwards to its core.
#include "mirrorbus/mirror.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "lib/client/access.h"
#include "lib/client/binding.h"
#include "lib/client/maps/mirror_maps.h"
#include "lib/client/membership.h"
#include "lib/client/mirror_core.h"
#include "schemas/status_macros.h"

namespace mirrorbus {
namespace {

absl::Status ObstacleOf(const client::MirrorCore& core) {
  absl::Status connection = core.bus().connection();
  const bool settled =
      core.state() == MirrorState::kFailed || core.state() == MirrorState::kVerified;
  return settled || connection.ok() ? core.status() : connection;
}

}  // namespace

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
absl::Status Mirror::status() const {
  return core_->bus().network().troubled() ? ObstacleOf(*core_) : core_->status();
}
CommitInfo Mirror::last_commit() const { return core_->last_commit(); }
bool Mirror::has_publisher() const { return core_->subscription().has_publisher; }
MirrorStats Mirror::stats() const { return core_->replica().stats(); }
void Mirror::RequestBaseline() { core_->RequestBaseline(); }
absl::Status Mirror::SetMaxRate(double max_rate) { return core_->SetMaxRate(max_rate); }

Duration Mirror::age() const {
  const state::Store* store = core_->replica().store();
  if (store == nullptr || !store->freshness.known()) return Duration::max();
  return core_->bus().network().Now() - store->freshness.as_of;
}

std::optional<PublisherTime> Mirror::publisher_time() const {
  const state::Store* store = core_->replica().store();
  if (store == nullptr || !store->freshness.publisher_clock) return std::nullopt;
  const wire::Time now = core_->bus().network().Now();
  return PublisherTime(std::chrono::floor<std::chrono::microseconds>(now.time_since_epoch()) +
                       std::chrono::microseconds(*store->freshness.publisher_clock));
}

absl::Status Mirror::WaitVerified(uint64_t commit, Duration timeout) {
  const auto core = core_;
  const auto result =
      core->bus().WaitFor(timeout, [&core, commit]() -> std::optional<absl::Status> {
        if (core->state() == MirrorState::kFailed) return core->status();
        if (core->state() == MirrorState::kVerified && core->last_commit().number >= commit)
          return absl::OkStatus();
        return std::nullopt;
      });
  if (result) return *result;
  std::string text =
      absl::StrCat("the mirror of topic \"", core->subscription().topic, "\" at ",
                   core->bus().network().endpoint(), " is still ", Absl(ToString(core->state())));
  if (core->last_commit().number != 0)
    absl::StrAppend(&text, " at commit ", core->last_commit().number);
  if (const absl::Status cause = ObstacleOf(*core); !cause.ok())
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
  const auto result = core->bus().WaitFor(timeout, [&]() -> std::optional<absl::Status> {
    return log.mutations() == 0 ? std::optional<absl::Status>(subscription.failure) : std::nullopt;
  });
  if (result) return *result;
  const auto* store = core->replica().store();
  std::string cause = absl::StrCat("the mirror is ", Absl(ToString(core->state())));
  if (const absl::Status obstacle = ObstacleOf(*core); !obstacle.ok()) {
    cause = std::string(obstacle.message());
  } else if (store != nullptr && !store->origin().authority) {
    cause = "its publisher is not an authority";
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
