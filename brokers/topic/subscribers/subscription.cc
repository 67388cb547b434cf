#include "brokers/topic/subscribers/subscription.h"

#include "absl/strings/str_cat.h"
#include "lib/wire/identity.h"
#include "mirrorbus/mirror.h"

namespace mirrorbus::broker {
namespace {

constexpr uint64_t kMostIntervalUs = uint64_t{3600} * 1000 * 1000;

}  // namespace

Duration ReadInterval(uint64_t micros) {
  return std::chrono::microseconds(std::min(micros, kMostIntervalUs));
}

std::optional<Refusal> ReadView(const fb::View& note, const Limits& limits,
                                state::TieredCells& view) {
  const size_t count = note.cells() != nullptr ? note.cells()->size() : 0;
  // They may be misaligned.
  std::vector<Cell> listed(std::min(count, kMaxViewCells + kMaxTiers));
  for (size_t i = 0; i < listed.size(); ++i)
    listed[i] = state::Load<Cell>(note.cells()->Data() + i * sizeof(Cell));
  const size_t marks =
      std::min<size_t>(std::count_if(listed.begin(), listed.end(), state::IsTierMark), kMaxTiers);
  // The library asks for lazy values by itself. IsLazy holds for the marks of tiers too.
  const size_t chosen = count - std::count_if(listed.begin(), listed.end(), state::IsLazy);
  if (count - marks > kMaxViewCells || chosen > limits.view_cells) {
    return OverLimit(Reason::kViewCells, limits.view_cells,
                     absl::StrCat("the view has ", count - marks, " cells"));
  }
  view = state::ReadTieredCells(std::move(listed));
  return std::nullopt;
}

std::optional<Refusal> ReadCredential(const flatbuffers::Vector<uint8_t>* given,
                                      std::vector<uint8_t>& credential) {
  if (given == nullptr) return std::nullopt;
  if (given->size() > kMaxCredentialBytes) {
    return Refusal{Reason::kMalformed, absl::InvalidArgumentError(absl::StrCat(
                                           "a credential has at most ", kMaxCredentialBytes,
                                           " bytes, not ", given->size()))};
  }
  credential.assign(given->begin(), given->end());
  return std::nullopt;
}

std::optional<Refusal> ReadSubscribe(const fb::Subscribe& note, const Limits& limits,
                                     Subscription& subscription) {
  ViewRequest& request = subscription.request;
  request = {.everything = note.everything(),
             .epoch = note.epoch(),
             .step = std::min<uint64_t>(note.commit(), INT64_MAX),
             .stream = note.stream()};
  if (request.stream && (subscription.relayed() || note.token() != nullptr))
    return Refusal{Reason::kMalformed, absl::InvalidArgumentError("a stream is no client's")};
  if (note.view() != nullptr) {
    state::TieredCells view;
    if (auto refusal = ReadView(*note.view(), limits, view)) return refusal;
    request.SetView(std::move(view));
  }
  if (note.token() != nullptr) {
    const absl::StatusOr<ClientId> client =
        wire::ClientOf({reinterpret_cast<const char*>(note.token()->data()), note.token()->size()});
    if (!client.ok()) return Refusal{Reason::kMalformed, client.status()};
    request.client = *client;
    subscription.token.assign(note.token()->begin(), note.token()->end());
  }
  if (auto refusal = ReadCredential(note.credential(), subscription.credential)) return refusal;
  subscription.min_interval = ReadInterval(note.min_interval_us());
  subscription.resume = note.resume();
  subscription.opener = note.opener();
  subscription.replayed = note.replayed() && subscription.relayed();
  subscription.maps = note.maps();
  subscription.says_claimed = note.claimed();
  return std::nullopt;
}

}  // namespace mirrorbus::broker
