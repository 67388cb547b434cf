// What one mirror keeps on disk: its identity, its log and its last verified state.
#pragma once

#include <memory>
#include <optional>

#include "lib/client/mirror/local/slot.h"
#include "lib/session/channels.h"
#include "lib/writes/elapsed_clock.h"

namespace mirrorbus::client {

// The names of the slots of mirrors that join with no token of their own start with this.
inline constexpr std::string_view kWriterSlots = "writer-";

class LocalStore {
 public:
  // Locks a slot for a subscription. One that joins must already have its client id.
  static absl::StatusOr<Slot> TakeSlot(const SlotFolder& folder, const MirrorChannel& subscription,
                                       bool own_token);
  // Gives the subscription the slot's identity, and the log the slot's writes.
  static absl::StatusOr<std::unique_ptr<LocalStore>> Open(Slot slot, MirrorChannel& subscription,
                                                          InputLog& log, ElapsedClock& clock,
                                                          int64_t wall_micros);

  WriteJournal& journal() { return *journal_; }
  // Gives the slot the subscription's new identity.
  void ReplaceClient(const MirrorChannel& subscription);
  // Hands over the state that the slot held. Null if none could be read, or on a second call.
  std::unique_ptr<state::Store> TakeState() { return std::move(state_); }
  // The state must be verified, and the log must have settled the writes that it includes.
  void SaveState(const state::Store& store, Time now);
  // A state that keeps changing is not saved again before this.
  Time next_state_save() const { return next_state_save_; }
  absl::Status status() const {
    return journal_->status().ok() ? state_status_ : journal_->status();
  }

 private:
  LocalStore(Slot slot, const InputLog& log) : slot_(std::move(slot)), log_(log) {}
  // Returns the number of the last write that the state includes.
  absl::StatusOr<uint64_t> LoadState();
  absl::StatusOr<size_t> WriteState(const state::Store& store);

  Slot slot_;
  const InputLog& log_;
  uint64_t owner_ = 0;  // The client whose private cell the state may hold.
  std::optional<WriteJournal> journal_;
  std::unique_ptr<state::Store> state_;
  absl::Status state_status_;
  Time next_state_save_;
};

}  // namespace mirrorbus::client
