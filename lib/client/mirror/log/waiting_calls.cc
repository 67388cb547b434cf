#include "lib/client/mirror/log/waiting_calls.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_cat.h"
#include "lib/client/mirror/log/input_log.h"
#include "lib/writes/log_format.h"
#include "mirrorbus/call.h"

namespace mirrorbus::client {
namespace {

constexpr Duration kRepeatHeard = std::chrono::seconds(2);

}  // namespace

absl::Status WaitingCalls::CheckRoom() const {
  if (calls_.size() < kMaxOpenCalls) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("no more than ", kMaxOpenCalls, " calls may wait for their answers"));
}

void WaitingCalls::Add(uint64_t number, std::optional<int64_t> deadline, OnOutcome done) {
  calls_[number] = {deadline, std::move(done)};
}

WaitingCalls::CallMap::iterator WaitingCalls::Finish(CallMap::iterator call, Outcome outcome) {
  unreported.push_back({std::move(call->second.done), std::move(outcome)});
  return calls_.erase(call);
}

void WaitingCalls::OnSettled(uint64_t number, const Outcome& outcome) {
  const auto call = calls_.find(number);
  if (call == calls_.end()) return;
  if (const int64_t* id = outcome.result ? std::get_if<int64_t>(&*outcome.result) : nullptr) {
    call->second.id = static_cast<uint64_t>(*id);
  } else {
    // The next mirror on the local store may send a stored call, but cannot tell its caller.
    Finish(call, outcome.fate == Fate::kStored ? Outcome{Fate::kUnknown, outcome.reason} : outcome);
  }
}

void WaitingCalls::OnVerified(detail::Bytes recorded) {
  const std::vector<PackedOutcome> listed = ReadCalls(recorded);
  for (auto call = calls_.begin(); call != calls_.end();) {
    const std::optional<uint64_t> id = call->second.id;
    const auto found = id ? std::ranges::find(listed, *id, &PackedOutcome::number) : listed.end();
    if (id && found == listed.end()) {
      call = Finish(
          call, {Fate::kUnknown, absl::DataLossError("the authority lost its record of the call")});
    } else if (id && !IsOpenCall(*found)) {
      call = Finish(call, UnpackOutcome(*found));
    } else {
      ++call;
    }
  }
  const std::vector<uint64_t> before = std::exchange(heard_, {});
  for (const PackedOutcome& call : listed) {
    if (IsOpenCall(call) || heard_.size() == kMaxOpenCalls) continue;
    heard_.push_back(call.number);
    if (std::ranges::find(before, call.number) == before.end()) repeat_at_ = {};
  }
}

std::optional<int64_t> WaitingCalls::Expire(int64_t now) {
  std::optional<int64_t> next;
  for (auto call = calls_.begin(); call != calls_.end();) {
    const std::optional<int64_t> deadline = call->second.deadline;
    if (deadline && *deadline <= now) {
      call = Finish(
          call, {Fate::kUnknown, absl::DeadlineExceededError(
                                     "no answer came before its deadline, and it may still run")});
      continue;
    }
    if (deadline) next = std::min(next.value_or(*deadline), *deadline);
    ++call;
  }
  return next;
}

void WaitingCalls::End(const absl::Status& cause) {
  while (!calls_.empty()) Finish(calls_.begin(), {Fate::kUnknown, cause});
}

std::vector<uint8_t> WaitingCalls::TakeHeard(wire::Time now) {
  if (now < next_heard()) return {};
  repeat_at_ = now + kRepeatHeard;
  std::vector<uint8_t> ids(heard_.size() * sizeof(uint64_t));
  for (size_t i = 0; i < heard_.size(); ++i) state::Save(&ids[i * sizeof(uint64_t)], heard_[i]);
  return ids;
}

}  // namespace mirrorbus::client
