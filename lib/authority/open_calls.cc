#include "lib/authority/open_calls.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "lib/writes/packed_value.h"
#include "mirrorbus/call.h"
#include "mirrorbus/detail/codec.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {

std::vector<PackedOutcome> OpenCalls::CallsOf(uint64_t client) const {
  const auto record = records_.Find(client);
  return ReadCalls(record ? record->calls().bytes() : state::Bytes());
}

bool OpenCalls::HasOpen(uint64_t client) const {
  return std::ranges::any_of(CallsOf(client), IsOpenCall);
}

void OpenCalls::DropIf(uint64_t client, absl::FunctionRef<bool(const PackedOutcome&)> drop) {
  std::vector<PackedOutcome> calls = CallsOf(client);
  if (std::erase_if(calls, drop) == 0) return;
  std::vector<uint8_t> kept;
  for (const PackedOutcome& call : calls) call.AppendTo(kept);
  records_.Edit(client).set_calls(kept);
}

void OpenCalls::Record(uint64_t client, const PackedOutcome& call) {
  DropIf(client, [&call](const PackedOutcome& old) { return old.number == call.number; });
  std::vector<uint8_t> packed;
  call.AppendTo(packed);
  auto record = records_.Edit(client);
  const size_t end = record.calls().size();
  record.resize_calls(end + packed.size()).set_calls_range(end, packed);
}

absl::StatusOr<std::vector<uint8_t>> OpenCalls::Start(MutatorRunner::MutationCaller caller,
                                                      const wire::LogEntry& entry) {
  const auto client = static_cast<uint64_t>(*caller.client);
  if (entry.fields.size() > kMaxInputBytes)
    return absl::OutOfRangeError("the request is too large");
  if (CallsOf(client).size() >= kMaxOpenCalls) {
    ++refused_;
    return absl::ResourceExhaustedError(
        absl::StrCat("the authority already has ", kMaxOpenCalls, " open calls of this client"));
  }
  caller.call = true;
  MB_RETURN_IF_ERROR(runner_.Run(caller, entry.name, entry.fields));
  std::shared_ptr<Continuation> continuation = runner_.TakeContinuation();
  if (!continuation) return std::vector(runner_.result().begin(), runner_.result().end());
  has_deferred_ = true;
  waiting_[{client, caller.id}] = std::move(continuation);
  std::vector<uint8_t> bytes;
  entry.AppendTo(bytes);
  Record(client, {caller.id, kOpenCallCode, bytes});
  PackValue(static_cast<int64_t>(caller.id), bytes);
  return bytes;
}

void OpenCalls::Continue(
    CallKey key, absl::FunctionRef<absl::Status(const MutatorRunner::MutationCaller&)> run) {
  const auto [client, id] = key;
  const std::string user(records_.Find(client)->user());
  const absl::Status status = run({ClientId{client}, user, id, /*call=*/true});
  if (std::shared_ptr<Continuation> continuation = runner_.TakeContinuation()) {
    waiting_[key] = std::move(continuation);
    return;
  }
  const std::string_view reason = CutReason({status.message().data(), status.message().size()});
  Record(client, {id, static_cast<uint32_t>(status.code()),
                  status.ok() ? runner_.result() : codec::BytesOf(reason)});
}

void OpenCalls::RestartOrphans() {
  std::vector<std::pair<CallKey, std::vector<uint8_t>>> orphans;
  auto before = std::exchange(waiting_, {});
  for (const auto record : records_) {
    for (const PackedOutcome& call : ReadCalls(record.calls().bytes())) {
      if (!IsOpenCall(call)) continue;
      const CallKey key{record.client(), call.number};
      if (auto known = before.extract(key)) {
        waiting_.insert(std::move(known));
      } else {
        orphans.emplace_back(key, std::vector(call.body.begin(), call.body.end()));
      }
    }
  }
  has_deferred_ |= !orphans.empty();
  for (const auto& [key, request] : orphans) {
    if (closed_) return;
    wire::LogEntry entry;
    state::Bytes bytes = request;
    if (!entry.Read(bytes) || !IsCall(entry)) entry = {.name = kCallPrefix};  // No handler's name.
    Continue(key,
             [&](const auto& caller) { return runner_.Run(caller, entry.name, entry.fields); });
  }
}

void OpenCalls::Deliver() {
  if (std::exchange(needs_recheck_, false)) RestartOrphans();
  std::vector<CallKey> resumed;
  for (const auto& [key, continuation] : waiting_) {
    if (*continuation) resumed.push_back(key);
  }
  for (const CallKey& key : resumed) {
    if (closed_) return;
    const Continuation rest = std::move(*waiting_.extract(key).mapped());
    Continue(key, [&](const auto& caller) { return runner_.Run(caller, rest); });
  }
}

void OpenCalls::OnHeard(uint64_t client, state::Bytes ids) {
  const size_t count = std::min(ids.size() / sizeof(uint64_t), kMaxOpenCalls);
  DropIf(client, [&](const PackedOutcome& call) {
    for (size_t i = 0; i < count && !IsOpenCall(call); ++i) {
      if (state::Load<uint64_t>(ids.data() + i * sizeof(uint64_t)) == call.number) return true;
    }
    return false;
  });
}

}  // namespace mirrorbus::client
