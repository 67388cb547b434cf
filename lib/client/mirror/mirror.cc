#include "mirrorbus/mirror.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "lib/client/mirror/authority_client.h"
#include "lib/client/mirror/mirror_core.h"
#include "lib/client/mirror/mirror_maps.h"
#include "lib/rows/binding.h"
#include "lib/rows/view_list.h"
#include "lib/transport/os/fork.h"

namespace mirrorbus {

std::string_view ToString(MirrorState state) {
  constexpr std::array kNames = {"connecting", "absent", "verified", "repairing",
                                 "stale",      "failed", "paused"};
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
  if (core_ && core_->bus().network().inherited()) transport::NeverDestroy(std::move(core_));
  if (!core_) return;
  const size_t lost =
      std::ranges::count_if(core_->Close(std::nullopt, /*run_callbacks=*/false).unconfirmed,
                            [](const UnconfirmedWrite& each) {
                              return each.write.mutation && each.outcome.fate != Fate::kStored;
                            });
  if (lost == 0) return;
  std::fputs(absl::StrCat("mirrorbus: the mirror of topic \"", core_->subscription().topic,
                          "\" closed with ", lost, " unconfirmed mutations\n")
                 .c_str(),
             stderr);
}

CloseReport Mirror::Close(std::optional<Duration> linger) {
  const auto core = core_;  // A callback may drop this handle.
  if (core->client().runner().running())
    return {absl::FailedPreconditionError("a mutator cannot close its mirror")};
  return core->Close(linger, /*run_callbacks=*/true);
}

absl::Status Mirror::store_status() const { return core_->store_status(); }

detail::RowReader& Mirror::Reader(detail::Bytes descriptor) {
  return *core_->readers()[client::IndexOfType(core_->types(), descriptor)];
}

MirrorState Mirror::state() const { return core_->state(); }
absl::Status Mirror::status() const {
  return core_->bus().network().troubled() ? core_->obstacle() : core_->status();
}
CommitInfo Mirror::last_commit() const { return core_->last_commit(); }
bool Mirror::has_publisher() const { return core_->subscription().has_publisher; }
MirrorStats Mirror::stats() const { return core_->replica().stats(); }
void Mirror::RequestBaseline() { core_->RequestBaseline(); }
absl::Status Mirror::SetMaxRate(double max_rate) { return core_->SetMaxRate(max_rate); }
absl::Status Mirror::SetCredential(std::string credential) {
  return core_->SetCredential({.fixed = std::move(credential)});
}
absl::Status Mirror::SetCredential(GetCredential get_credential) {
  return core_->SetCredential({.callback = std::move(get_credential)});
}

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
  const auto result = core->bus().WaitUnlessPaused(
      timeout, core->subscription(), [&core, commit]() -> std::optional<absl::Status> {
        if (core->state() == MirrorState::kFailed) return core->status();
        if (core->state() == MirrorState::kVerified &&
            core->replica().store()->HeadOfTier(kMaxTiers - 1).published >= commit) {
          return absl::OkStatus();
        }
        // After SetToken, the state that named the user may be about to go.
        const absl::Status author = core->client().log().CheckAuthor();
        if (!author.ok() && core->replica().state() == MirrorState::kVerified &&
            !core->bus().session().token.replacing()) {
          return author;
        }
        return std::nullopt;
      });
  if (result) return *result;
  std::string text =
      absl::StrCat("the mirror of topic \"", core->subscription().topic, "\" at ",
                   core->bus().network().endpoint(), " is still ", Absl(ToString(core->state())));
  if (core->last_commit().number != 0)
    absl::StrAppend(&text, " at commit ", core->last_commit().number);
  if (const absl::Status cause = core->obstacle(); !cause.ok())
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

void Mirror::OnRawEvent(detail::Bytes descriptor,
                        std::function<void(const detail::RowView&, const EventInfo&)> callback) {
  const std::vector<schema::TypePtr>& types = core_->types();
  const schema::EntityType* type = types[client::IndexOfType(types, descriptor, "OnEvent")].get();
  core_->on_event.emplace_back(
      [type, callback = std::move(callback)](const detail::RowView& row, const EventInfo& info) {
        if (&row.Type() == type) callback(row, info);
      });
}
void Mirror::OnEventsMissed(std::function<void(uint64_t count)> callback) {
  core_->on_events_missed.push_back(std::move(callback));
}
uint64_t Mirror::events_missed() const { return core_->events_missed(); }

absl::Status Mirror::SetView(std::vector<Cell> cells) {
  return core_->SetView(client::CheckView(std::move(cells), /*allow_private=*/false));
}
absl::Status Mirror::SetTiers(const std::vector<Tier>& tiers) {
  return core_->SetView(client::ListTiers(tiers, /*allow_private=*/false));
}

std::vector<TierStatus> Mirror::tiers() const {
  const state::Store* store = core_->replica().store();
  std::vector<TierStatus> tiers(store != nullptr ? store->tiers.count : 1, {last_commit(), age()});
  for (size_t tier = 1; tier < tiers.size(); ++tier) {
    if (!store->tiers.Trails(tier)) continue;
    const auto& [head, as_of] = store->tiers.trailing[tier];
    tiers[tier] = {client::InfoOf(head), as_of == wire::Time::min()
                                             ? Duration::max()
                                             : core_->bus().network().Now() - as_of};
  }
  return tiers;
}

std::optional<size_t> Mirror::TierOf(Cell cell) const {
  if (!HasCell(cell)) return std::nullopt;
  const state::Store* store = core_->replica().store();
  return store != nullptr ? store->TierOf(cell) : 0;
}

absl::Status Mirror::ViewAll() { return core_->ViewAll(); }
bool Mirror::HasCell(Cell cell) const { return core_->HasCell(cell); }

std::optional<ClientId> Mirror::client_id() const { return core_->subscription().client; }
std::vector<LobbyEntry> Mirror::lobby() const { return core_->client().lobby(); }
void Mirror::OnLobby(std::function<void(const LobbyEntry&, bool left)> callback) {
  core_->client().on_lobby.push_back(std::move(callback));
}
absl::StatusOr<uint64_t> Mirror::SendRecord(detail::Bytes descriptor, const detail::Record& record,
                                            OnOutcome done, const WriteOptions& options) {
  return core_->client().Send(descriptor, record, std::move(done), options);
}
uint64_t Mirror::inputs_included() const { return core_->client().log().settled(); }
void Mirror::OnInputsUnknown(std::function<void(uint64_t first, uint64_t last)> callback) {
  core_->client().on_inputs_unknown.push_back(std::move(callback));
}

absl::StatusOr<detail::MotionRows*> Mirror::SmoothRows(detail::Bytes descriptor,
                                                       const detail::MotionRequest& request) {
  return core_->Smooth(descriptor, request);
}
std::optional<PublisherTime> Mirror::AdvanceMotion() { return core_->AdvanceMotion(); }
void Mirror::ReplayRows(const detail::ReplayRequest& request) const {
  const auto core = core_;  // A step may drop this handle.
  core->Replay(request);
}

absl::Status Mirror::AddRawMutator(std::string_view name, detail::Bytes descriptor,
                                   detail::RawMutator mutator) {
  return core_->client().AddMutator(name, descriptor, std::move(mutator));
}

absl::Status Mirror::MutateRecord(std::string_view name, detail::Bytes descriptor,
                                  const detail::Record& record, OnOutcome done,
                                  const WriteOptions& options) {
  return core_->client().Mutate(name, descriptor, record, std::move(done), options);
}

absl::Status Mirror::CallRecord(std::string_view name, detail::Bytes descriptor,
                                const detail::Record& record, detail::Bytes answer_descriptor,
                                Duration timeout, detail::OnRawAnswer done) {
  return core_->client().Call(name, descriptor, record, answer_descriptor, timeout,
                              std::move(done));
}

size_t Mirror::pending_mutations() const { return core_->client().log().mutations(); }

absl::Status Mirror::WaitSettled(Duration timeout) {
  const auto core = core_;
  const client::InputLog& log = core->client().log();
  const client::MirrorChannel& subscription = core->subscription();
  const auto result = core->bus().WaitFor(timeout, [&]() -> std::optional<absl::Status> {
    if (log.mutations() == 0) return subscription.failure;
    if (!log.position().held) return std::nullopt;
    return absl::FailedPreconditionError(core->DescribePending(log.mutations()));
  });
  if (result) return *result;
  return absl::DeadlineExceededError(
      absl::StrCat(core->DescribePending(log.mutations()), "; they may still happen"));
}

uint64_t Mirror::last_write() const { return core_->client().log().position().last; }

std::vector<PendingWrite> Mirror::pending_writes() const {
  client::AuthorityClient& client = core_->client();
  std::vector<PendingWrite> writes;
  for (const client::LoggedWrite& write : client.log().pending())
    writes.push_back(client.Describe(write, client.log().sent(write)));
  return writes;
}

detail::RowView Mirror::DecodeArguments(detail::Bytes descriptor, const PendingWrite& write) const {
  return core_->client().Decode(descriptor, write.arguments);
}

absl::StatusOr<Cancellation> Mirror::Cancel(uint64_t number) {
  return core_->client().Cancel(number);
}

void Mirror::OnSettled(OnSettledWrite callback) {
  core_->client().log().reports_all = true;
  core_->client().on_settled.push_back(std::move(callback));
}

bool Mirror::writes_held() const { return core_->client().log().position().held; }
void Mirror::OnHeld(std::function<void()> callback) {
  core_->client().on_held.push_back(std::move(callback));
}
absl::Status Mirror::ResumeWrites() { return core_->client().ReleaseHeld(/*discard=*/false); }
absl::Status Mirror::DiscardHeldWrites() { return core_->client().ReleaseHeld(/*discard=*/true); }

absl::StatusOr<SharedMap> Mirror::Map(std::string_view name, const MapOptions& options) {
  if (client::Maps* maps = core_->maps()) return maps->Open(name, options);
  return absl::FailedPreconditionError("a shared map needs SubscribeOptions::maps");
}
void Mirror::OnAnyMapChange(OnMapChange callback) {
  if (auto* maps = core_->maps()) maps->Listen(std::nullopt, std::move(callback));
}

}  // namespace mirrorbus
