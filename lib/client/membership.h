// A mirror's dealings with an authority: the lobby that it sees, and what it sends.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <memory>

#include "lib/client/bus_core.h"
#include "lib/client/input_codec.h"
#include "lib/client/input_log.h"
#include "lib/client/reader.h"
#include "lib/client/writes/workspace.h"

namespace mirrorbus::client {

class Membership : public std::enable_shared_from_this<Membership> {
 public:
  // `subscription` and `closed` are the mirror's, which owns this. It answers `on_mutated` by
  // telling listeners, and calling Transmit, in the next Poll.
  Membership(BusCore& bus, Subscription& subscription, const bool& closed,
             Workspace::FindGround find_ground, std::function<void()> on_mutated);

  // A state's built-in collections must be ones that we can read.
  static absl::Status Accept(const state::Store& store);
  void Rebind(const state::Store& store);
  // Before any callback of a frame: settles what a verified state includes.
  void OnVerified();
  // Runs the pending mutations again.
  void Predict();
  // Writes to maps have no effect but on maps. So until something listens to those, they run only
  // when this is called, before a read.
  void PredictMaps();
  void PredictMapsAlways();
  // After the change callbacks.
  void Announce(Reader::Changes changes);

  std::vector<LobbyEntry> lobby();
  absl::StatusOr<uint64_t> Send(state::Bytes descriptor, const detail::Record& record);
  absl::Status Mutate(std::string_view name, state::Bytes descriptor, const detail::Record& record,
                      OnOutcome done);
  // Sends the entries that are due.
  void Transmit();
  InputLog& log() { return log_; }
  Workspace& workspace() { return workspace_; }

  std::deque<std::function<void(const LobbyEntry&, bool)>> on_lobby;
  std::deque<std::function<void(uint64_t, uint64_t)>> on_inputs_unknown;

 private:
  absl::Status CheckSendable() const;
  bool Postponed(std::string_view mutator) const;
  void Run(std::string_view mutator, state::Bytes arguments);
  absl::StatusOr<InputCodec*> CodecOf(state::Bytes descriptor);
  void ScheduleResendCheck();
  void CheckResend();

  BusCore& bus_;
  Subscription& subscription_;
  const bool& closed_;
  const std::function<void()> on_mutated_;
  Reader lobby_;
  Reader records_;
  std::list<InputCodec> codecs_;
  Workspace workspace_;
  InputLog log_;
  uint64_t last_own_mutation_ = 0;              // Of a mutator of the application.
  std::optional<uint64_t> maps_predicted_ = 0;  // Up to this entry, unless they always are.
  bool resend_scheduled_ = false;
  // The wait for progress: where the log was, the last note that it needs, and the checks since the
  // broker acknowledged that.
  struct Stall {
    uint64_t settled = 0;
    uint64_t note = 0;
    int checks = 0;
  } stall_;
};

}  // namespace mirrorbus::client
