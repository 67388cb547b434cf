// The public Publisher and Mirror, which only forward to their cores.
#include <array>

#include "absl/strings/str_cat.h"
#include "lib/client/access.h"
#include "lib/client/binding.h"
#include "lib/client/mirror_core.h"
#include "lib/client/publisher_core.h"
#include "schemas/status_macros.h"

namespace mirrorbus {

using MaybeStatus = std::optional<absl::Status>;

Publisher::Publisher(std::shared_ptr<client::PublisherCore> core) : core_(std::move(core)) {}
Publisher::Publisher(Publisher&& other) noexcept = default;
Publisher& Publisher::operator=(Publisher&& other) noexcept = default;
Publisher::~Publisher() = default;

detail::RowWriter& Publisher::Writer(detail::Bytes descriptor) {
  return core_->writer(client::IndexOfType(core_->types(), descriptor));
}

absl::Status Publisher::Commit(uint64_t tick) { return core_->Commit(tick); }
void Publisher::Abandon() { core_->Abandon(); }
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

namespace detail {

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
