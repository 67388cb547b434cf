// Runs mutators in transactions, in the same way on a client and on the authority.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "lib/writes/input_codec.h"
#include "lib/writes/transaction_target.h"
#include "mirrorbus/mutator.h"

namespace mirrorbus::client {

class EventWriter;

// What is left to run of a deferred mutation. It is empty until Deferred::Resume.
using Continuation = std::function<absl::Status(Transaction&)>;

inline bool IsBuiltinMutator(std::string_view name) { return name.starts_with("mb."); }
// Checks the name of an application's own mutator.
absl::Status CheckMutatorName(std::string_view name);
// The name of the entries that call the handler of this name.
absl::StatusOr<std::string> EntryNameOfCall(std::string_view name);

// A transaction writes to an overlay of each collection. Its writes reach the collections only if
// the mutator succeeds and is not deferred.
class MutatorRunner {
 public:
  struct MutationCaller {
    std::optional<ClientId> client;  // Absent for the authority's own writes to maps.
    std::string_view user;
    uint64_t id = 0;
    bool call = false;  // It is a call, which has a handler for a mutator and must be answered.
  };
  // Null for a type that the handle lacks.
  using FindTarget = std::function<TransactionTarget*(state::Bytes descriptor)>;

  MutatorRunner(bool authority, FindTarget find_target);
  ~MutatorRunner();

  absl::Status Add(std::string_view name, state::Bytes descriptor, detail::RawMutator mutator);
  absl::Status AddCallHandler(std::string_view name, state::Bytes descriptor,
                              detail::RawMutator handler);
  absl::Status Run(const MutationCaller& caller, std::string_view name, state::Bytes arguments);
  absl::Status Run(const MutationCaller& caller,
                   absl::FunctionRef<absl::Status(Transaction&)> body);

  bool running() const { return caller_ != nullptr; }
  const MutationCaller& caller() const { return *caller_; }
  // Fails the transaction that is running.
  void Fail(absl::Status cause) { failure_.Update(std::move(cause)); }
  // These two describe the last run. The result is packed, and empty if there is none.
  state::Bytes result() const { return result_; }
  std::shared_ptr<Continuation> TakeContinuation() { return std::move(continuation_); }

  // Called when a continuation is filled in, perhaps after the runner is gone.
  std::function<void()> on_resume;
  std::function<std::string(ClientId)> claims_of;  // Only an authority has it.
  EventWriter* events = nullptr;                   // Only an authority that can emit has it.

 private:
  friend class mirrorbus::Transaction;
  class OverlaidRows;
  struct Registered {
    Registered(const schema::TypePtr& type, detail::RawMutator run)
        : codec(type), run(std::move(run)) {}
    InputCodec codec;
    detail::RawMutator run;
  };
  OverlaidRows& Open(state::Bytes descriptor);

  const bool authority_;
  const FindTarget find_target_;
  std::map<std::string, Registered, std::less<>> mutators_;
  std::map<std::string, Registered, std::less<>> call_handlers_;  // By their entries' names.
  InputCodecs answer_codecs_;
  std::vector<std::unique_ptr<OverlaidRows>> collections_;

  const MutationCaller* caller_ = nullptr;
  SenderSchemaPtr sender_;  // What the schema of the running mutation's caller lacks.
  absl::Status failure_;
  std::vector<uint8_t> result_;
  std::shared_ptr<Continuation> continuation_;
  std::shared_ptr<Suspension> suspension_;
};

}  // namespace mirrorbus::client
