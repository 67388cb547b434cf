// A client's inputs, from when they are made until its record shows them taken.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "lib/wire/envelope.h"

namespace mirrorbus::client {

// The application's numbers run on for ever. Those on the wire belong to one log.
class InputLog {
 public:
  // Inputs sent ahead of the record.
  static constexpr size_t kWindow = 1024;

  struct Record {
    uint64_t log = 0;
    uint64_t taken = 0;
  };

  absl::StatusOr<uint64_t> Append(fb::InputT input);
  // What a verified state says. Returns the first and last inputs whose fate is now unknown.
  std::optional<std::pair<uint64_t, uint64_t>> OnVerified(std::optional<Record> record);
  // Sends again all that is not settled.
  void Rewind() { next_ = 0; }
  std::optional<fb::InputsT> NextBatch();

  uint64_t settled() const { return settled_; }
  bool awaits_record() const { return sent_ != 0; }

 private:
  void Settle(size_t count);

  std::deque<fb::InputT> pending_;
  uint64_t settled_ = 0;
  std::optional<Record> record_;
  size_t sent_ = 0;  // Of `pending_`, at any time.
  size_t next_ = 0;
};

}  // namespace mirrorbus::client
