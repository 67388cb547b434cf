// A client's inputs and mutations, from when they are made until its record shows them taken.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "lib/wire/entry.h"
#include "mirrorbus/mutator.h"

namespace mirrorbus::client {

// The application's numbers run on for ever. Those on the wire belong to one log.
class InputLog {
 public:
  struct Record {
    uint64_t log = 0;
    uint64_t taken = 0;
    detail::Bytes outcomes;
  };
  // What the application has yet to be told.
  struct News {
    std::vector<std::pair<OnOutcome, Outcome>> outcomes;
    std::optional<std::pair<uint64_t, uint64_t>> unknown_inputs;  // The first and the last.
  };

  // Whether there is room for an entry with this many bytes of fields.
  absl::Status CheckRoom(size_t bytes) const;
  // Returns its number.
  uint64_t Append(wire::Entry entry, OnOutcome done);
  // What a verified state says.
  void OnVerified(std::optional<Record> record);
  // Settles everything, for a mirror that can send no more.
  void Fail(const absl::Status& cause);
  News TakeNews() { return std::exchange(news_, {}); }

  // Sends again all that is not settled, and the ack.
  void Rewind();
  std::optional<fb::InputsT> NextBatch();

  // Calls visit(mutator, arguments) in order, for those with numbers above `after`.
  void ForEachMutation(uint64_t after,
                       absl::FunctionRef<void(std::string_view, detail::Bytes)> visit) const;
  uint64_t last() const { return settled_ + pending_.size(); }
  size_t mutations() const { return mutations_; }
  uint64_t settled() const { return settled_; }
  bool in_flight() const { return sent_ != 0; }
  // Something that was sent, or is to be acked, has yet to show in the record.
  bool awaits_record() const { return sent_ != 0 || outcomes_bytes_ != 0; }

 private:
  enum class Kind : uint8_t { kInput, kMoreArguments, kMutation };
  struct Pending {
    Kind kind;
    OnOutcome done;
    absl::InlinedVector<uint8_t, 64> packed;  // A wire::Entry.
  };
  void SettleFirst(Outcome outcome);
  void LoseSent(const absl::Status& cause);

  std::deque<Pending> pending_;
  size_t mutations_ = 0;
  uint64_t settled_ = 0;
  News news_;

  std::optional<uint64_t> log_;  // The record's, if there is one.
  uint64_t taken_ = 0;
  size_t outcomes_bytes_ = 0;
  size_t sent_ = 0;  // Of `pending_`, at any time.
  size_t next_ = 0;
  bool ack_due_ = false;
};

}  // namespace mirrorbus::client
