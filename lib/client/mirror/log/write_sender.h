// Turns a log's writes into Inputs notes: what to send, when to probe, and when to send again. It
// has no clock. docs/reference/protocol-writes.md has the rules.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/client/mirror/log/authority_clock.h"
#include "lib/client/mirror/log/input_log.h"

namespace mirrorbus::client {

class WriteSender {
 public:
  // While this many writes with the same `latest` are in flight, the next stays unsent, and so can
  // be replaced.
  static constexpr size_t kMaxLatestInFlight = 8;
  static constexpr Duration kFirstProbeWait = std::chrono::seconds(1);
  static constexpr Duration kLastProbeWait = std::chrono::seconds(8);

  // The parts of this client's record that InputLog does not keep.
  struct RecordStatus {
    uint64_t epoch = 0;
    uint32_t gap = 0;
    int64_t clock = 0;
    size_t outcomes_bytes = 0;
    uint64_t last_part = 0;
  };
  struct SendConditions {
    wire::Time now;
    int64_t elapsed = 0;  // `now` on the clock of the writes' deadlines.
    Duration round_trip{};
    size_t most_pending = 0;  // The broker's limit on unconfirmed writes. 0 is none.
  };

  explicit WriteSender(InputLog& log) : log_(log) {}

  // Call this when the broker serves the topic anew: it may have dropped what was sent before.
  void OnServing();
  // Starts again from the oldest pending write, in a new round.
  void Rewind();
  // Appends the notes that are due, and returns when more may be. The log must have a record.
  wire::Time Work(const RecordStatus& record, const SendConditions& conditions,
                  std::vector<fb::InputsT>& notes);
  // Tells the authority that it need not remember this client, whether or not it has a log yet.
  fb::InputsT LastNote() const;
  // Tells the authority that it can drop the answers of the calls with these ids.
  fb::InputsT HeardNote(wire::Bytes ids) const;

 private:
  struct SentWrite {
    uint64_t number = 0;
    uint64_t last_entry = 0;
    std::shared_ptr<const WriteTerms> terms;
  };
  fb::InputsT NoteFrom(uint64_t first) const;
  uint64_t next_entry() const;
  void ForgetSettled();
  void AddCancellations(std::vector<fb::InputsT>& notes);
  // Returns whether it stopped at a write that needs the authority's clock.
  bool AddWrites(const SendConditions& conditions, std::vector<fb::InputsT>& notes);
  bool WaitsForNewer(size_t place) const;
  void AddEntries(const LoggedWrite& write, const SendConditions& conditions, size_t first_note,
                  std::vector<fb::InputsT>& notes) const;
  void RestartWait();

  InputLog& log_;
  AuthorityClock clock_;
  uint32_t round_ = 1;
  uint64_t last_part_ = 0;           // As in the record.
  std::deque<SentWrite> in_flight_;  // The log's first writes: those sent in this round.
  std::map<std::string, size_t, std::less<>> latest_in_flight_;
  // True until the writes that gathered while none could go are out. They keep to the broker's
  // limit.
  bool has_backlog_ = true;
  bool awaits_clock_ = false;
  wire::Time clock_asked_at_;
  std::optional<wire::Time> waiting_since_;  // When the wait for the next probe began.
  Duration probe_wait_ = kFirstProbeWait;
  uint64_t acked_ = 0;
  wire::Time acked_at_;
};

}  // namespace mirrorbus::client
