// The notes that one side of a link takes: once, in order, and whole.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "absl/functional/function_ref.h"
#include "lib/sync/link/note_differences.h"
#include "lib/wire/note_policy.h"

namespace mirrorbus::sync {

class NoteReceiver {
 public:
  // Calls `deliver` for each note that the envelope brings or completes. Returns whether to ack
  // them at once.
  bool Receive(const fb::Envelope& envelope, absl::FunctionRef<void(const fb::Note&)> deliver);
  // Call it when the peer has been told how many notes were taken.
  void OnAcked() { unacked_batched_ = 0; }

  uint64_t taken() const { return taken_; }
  // The size that a note in fragments had reached when it passed `max_note_bytes`, or that all of
  // them had when they passed twice wire::kMaxPartBytes. Nothing more is taken then.
  size_t oversized() const { return oversized_; }

  size_t max_note_bytes = wire::kMaxPartBytes;

 private:
  void OnFragment(const fb::Fragment& fragment, absl::FunctionRef<void(const fb::Note&)> deliver);

  DifferenceReader differences_;
  uint64_t taken_ = 0;
  size_t unacked_batched_ = 0;
  std::map<uint32_t, std::vector<uint8_t>> unfinished_;  // By channel.
  size_t unfinished_bytes_ = 0;
  size_t oversized_ = 0;
};

}  // namespace mirrorbus::sync
