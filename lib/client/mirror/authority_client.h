// A mirror's dealings with an authority: the lobby that it sees, and what it sends.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <memory>

#include "lib/client/mirror/collection_reader.h"
#include "lib/client/mirror/log/input_log.h"
#include "lib/client/mirror/log/write_sender.h"
#include "lib/loop/bus_core.h"
#include "lib/loop/poll_task.h"
#include "lib/writes/elapsed_clock.h"
#include "lib/writes/input_codec.h"
#include "lib/writes/mutator_runner.h"

namespace mirrorbus::client {

class WriteJournal;

class AuthorityClient : public std::enable_shared_from_this<AuthorityClient> {
 public:
  // Why the mirror is to tell its listeners, and call Transmit, in the next Poll.
  enum class Event {
    kMutated,  // There is a new mutation.
    kChanged,  // The log has changed otherwise, or may have something due.
  };

  // `subscription` and `closed` are the mirror's, which owns this.
  AuthorityClient(BusCore& bus, MirrorChannel& subscription, const bool& closed,
                  MutatorRunner::FindTarget find_target, std::function<void(Event)> on_event);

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
  void Announce(CollectionReader::Changes changes);
  // Whether Announce has something to say of writes.
  bool has_unreported() const;
  // Gives a write's callbacks its outcome, unless `muted`.
  void ReportOutcome(const InputLog::Settled& settled, const bool& muted);

  std::vector<LobbyEntry> lobby();
  absl::Status AddMutator(std::string_view name, state::Bytes descriptor,
                          detail::RawMutator mutator);
  absl::StatusOr<uint64_t> Send(state::Bytes descriptor, const detail::Record& record,
                                OnOutcome done, const WriteOptions& options);
  absl::Status Mutate(std::string_view name, state::Bytes descriptor, const detail::Record& record,
                      OnOutcome done, const WriteOptions& options);
  // As Mutate, but it takes the built-in mutators' names too.
  absl::Status AppendMutation(std::string_view name, state::Bytes descriptor,
                              const detail::Record& record, OnOutcome done,
                              const WriteOptions& options);
  absl::StatusOr<Cancellation> Cancel(uint64_t number);
  absl::Status ReleaseHeld(bool discard);
  PendingWrite Describe(const LoggedWrite& write, bool sent);
  // Valid until the next call. It does not exist if the arguments do not fit the type.
  detail::RowView Decode(state::Bytes descriptor, state::Bytes arguments);

  // Withdraws the writes that are late, stores the log, and sends the entries that are due.
  void Transmit();
  // It changes whenever the pending writes get nearer to their outcomes.
  uint64_t Progress();
  // Before the channel closes: lets the authority drop its record, unless a store will need that.
  void Leave();

  InputLog& log() { return log_; }
  MutatorRunner& runner() { return runner_; }
  ElapsedClock& clock() { return clock_; }

  WriteJournal* journal = nullptr;  // Of the mirror's local store, while it has one.
  std::deque<std::function<void(const LobbyEntry&, bool)>> on_lobby;
  std::deque<std::function<void(uint64_t, uint64_t)>> on_inputs_unknown;
  std::deque<OnSettledWrite> on_settled;
  std::deque<std::function<void()>> on_held;

 private:
  absl::Status CheckOutsideMutator() const;
  absl::Status CheckSendable() const;
  absl::Status Append(const wire::LogEntry& entry, OnOutcome done, const WriteOptions& options);
  // For what the application has just changed in the log.
  void OnEdited();
  bool Postponed(std::string_view mutator) const;
  void Run(std::string_view mutator, state::Bytes arguments);
  absl::StatusOr<InputCodec*> CodecOf(state::Bytes descriptor);
  void AnnounceHold();
  // Returns when more may be due.
  Time SendDue(Time now, int64_t elapsed);
  void TransmitAt(Time time);
  void OnTimer();

  BusCore& bus_;
  MirrorChannel& subscription_;
  const bool& closed_;
  const std::function<void(Event)> on_event_;
  CollectionReader lobby_;
  CollectionReader records_;
  std::list<InputCodec> codecs_;
  MutatorRunner runner_;
  ElapsedClock clock_;
  InputLog log_;
  WriteSender sender_{log_};
  WriteSender::RecordStatus record_;
  std::vector<fb::InputsT> notes_;
  uint64_t last_own_mutation_ = 0;              // Of a mutator of the application.
  std::optional<uint64_t> maps_predicted_ = 0;  // Up to this write, unless they always are.
  bool has_verified_ = false;  // So the log's position is no longer just what a store held.
  bool reported_held_ = false;
  PollTask<AuthorityClient> timer_{bus_, *this, &AuthorityClient::OnTimer};
  // For Progress: the last Session::payload_acked, how much of the next gain may be probes, and the
  // sum of the rest.
  uint64_t payload_seen_ = 0;
  uint64_t probe_bytes_ = 0;
  uint64_t payload_delivered_ = 0;
};

}  // namespace mirrorbus::client
