// The part of a mirror that is an authority's client: the lobby it sees, and the writes it sends.
#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "lib/client/mirror/collection_reader.h"
#include "lib/client/mirror/log/input_log.h"
#include "lib/client/mirror/log/waiting_calls.h"
#include "lib/client/mirror/log/write_sender.h"
#include "lib/loop/bus_core.h"
#include "lib/loop/poll_task.h"
#include "lib/writes/elapsed_clock.h"
#include "lib/writes/input_codec.h"
#include "lib/writes/mutator_runner.h"
#include "mirrorbus/mirror.h"

namespace mirrorbus::client {

class WriteJournal;

class AuthorityClient : public std::enable_shared_from_this<AuthorityClient> {
 public:
  // `subscription` and `closed` are the mirror's, which owns this. `on_change` runs when the log
  // has a new mutation (`mutated`), has changed otherwise, or may have something due. The mirror
  // must then notify its listeners, and call Transmit, in the next Poll.
  AuthorityClient(BusCore& bus, MirrorChannel& subscription, const bool& closed,
                  MutatorRunner::FindTarget find_target,
                  std::function<void(bool mutated)> on_change);

  void Rebind(const state::Store& store);
  // Settles the writes that a verified state includes. Call it before any of the frame's callbacks.
  void OnVerified();
  // Runs the pending mutations again.
  void Predict();
  // A write to a map changes nothing but maps. So until something listens to maps
  // (PredictMapsAlways), such writes are predicted only when PredictMaps is called, before a read.
  void PredictMaps();
  void PredictMapsAlways();
  // Reports outcomes and changes of the lobby. Call it after the change callbacks.
  void Announce(CollectionReader::Changes changes);
  // Whether Announce has an outcome, a loss or a hold to report.
  bool has_unreported() const;
  // Gives a write's callbacks its outcome, unless `muted`.
  void ReportOutcome(const InputLog::Settled& settled, const bool& muted);
  // The same for the calls that have ended.
  void ReportCalls(const bool& muted);

  std::vector<LobbyEntry> lobby();
  std::optional<EntityId> player();  // This client's.
  // Calls visit(number, fields) in order, for the pending inputs of a type that may yet be taken.
  void ForEachInput(state::Bytes descriptor, absl::FunctionRef<void(uint64_t, state::Bytes)> visit);
  absl::Status AddMutator(std::string_view name, state::Bytes descriptor,
                          detail::RawMutator mutator);
  absl::StatusOr<uint64_t> Send(state::Bytes descriptor, const detail::Record& record,
                                OnOutcome done, const WriteOptions& options);
  absl::Status Mutate(std::string_view name, state::Bytes descriptor, const detail::Record& record,
                      OnOutcome done, const WriteOptions& options);
  // As Mutate, but with encoded arguments, and it takes the built-in mutators' names too.
  absl::Status AppendMutation(std::string_view name, state::Bytes arguments, OnOutcome done,
                              const WriteOptions& options);
  absl::Status Call(std::string_view name, state::Bytes descriptor, const detail::Record& record,
                    state::Bytes answer_descriptor, Duration timeout, detail::OnRawAnswer done);
  absl::StatusOr<Cancellation> Cancel(uint64_t number);
  absl::Status ReleaseHeld(bool discard);
  PendingWrite Describe(const LoggedWrite& write, bool sent);
  // Valid until the next call. It does not exist if the arguments do not fit the type.
  detail::RowView Decode(state::Bytes descriptor, state::Bytes arguments);

  // Withdraws the writes that are late, stores the log, and sends the entries that are due.
  void Transmit();
  // A number that rises whenever the pending writes get nearer to their outcomes.
  uint64_t Progress();
  // Tells the authority to drop this client's record, unless a local store will need it. Call it
  // before the channel closes.
  void Leave();

  InputLog& log() { return log_; }
  WaitingCalls& calls() { return calls_; }
  MutatorRunner& runner() { return runner_; }
  ElapsedClock& clock() { return clock_; }

  std::optional<PublisherTime> shown_moment;  // For WriteOptions::with_moment.
  WriteJournal* journal = nullptr;            // Of the mirror's local store, while it has one.
  std::deque<std::function<void(const LobbyEntry&, bool)>> on_lobby;
  std::deque<std::function<void(uint64_t, uint64_t)>> on_inputs_unknown;
  std::deque<OnSettledWrite> on_settled;
  std::deque<std::function<void()>> on_held;

 private:
  absl::Status CheckOutsideMutator() const;
  absl::Status CheckSendable() const;
  // The fields of a write, with the shown moment if the options ask for it. Valid until the next
  // call.
  absl::StatusOr<state::Bytes> EncodeFields(InputCodec& codec, const detail::Record& record,
                                            size_t limit, const WriteOptions& options);
  absl::Status Append(const wire::LogEntry& entry, OnOutcome done, const WriteOptions& options);
  // Sends at once what the application has just changed in the log.
  void OnEdited();
  bool Postponed(std::string_view mutator) const;
  void Run(std::string_view mutator, state::Bytes arguments);
  void AnnounceHold();
  void SendNote(fb::InputsT&& note);
  // Sends the entries that are due, and returns when more may be.
  Time SendDue(Time now, int64_t elapsed);
  void TransmitAt(Time time);
  void OnTimer();

  BusCore& bus_;
  MirrorChannel& subscription_;
  const bool& closed_;
  const std::function<void(bool mutated)> on_change_;
  CollectionReader lobby_;
  CollectionReader records_;
  InputCodecs codecs_;
  std::vector<uint8_t> fields_with_moment_;
  MutatorRunner runner_;
  ElapsedClock clock_;
  InputLog log_;
  WaitingCalls calls_;
  WriteSender sender_{log_};
  WriteSender::RecordStatus record_;
  std::vector<fb::InputsT> notes_;
  uint64_t last_own_mutation_ = 0;  // The last that is not a write to a map.
  // Writes to maps are predicted up to this number. Unset once they are always predicted.
  std::optional<uint64_t> maps_predicted_ = 0;
  // A verified state has been seen, so the log's position is not just a local store's.
  bool has_verified_ = false;
  bool reported_held_ = false;
  PollTask<AuthorityClient> timer_{bus_, *this, &AuthorityClient::OnTimer};
  // For Progress: the last Session::payload_acked, how much of the next gain may be probes, and the
  // sum of the rest.
  uint64_t payload_seen_ = 0;
  uint64_t probe_bytes_ = 0;
  uint64_t payload_delivered_ = 0;
};

}  // namespace mirrorbus::client
