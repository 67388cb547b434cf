#include "lib/client/mirror/log/write_sender.h"

#include <algorithm>

#include "lib/writes/log_format.h"

namespace mirrorbus::client {
namespace {

constexpr Duration kOutcomeAckDelay = std::chrono::seconds(1);
// A reading of the authority's clock is prompt within this time, plus two round trips.
constexpr Duration kPromptReading = std::chrono::milliseconds(250);
// What an entry takes at most, beyond its name and its fields.
constexpr size_t kEntryHeadBytes = 2 * wire::kMaxVarintBytes;

// A call's deadline stays with its client. Reading the authority's clock for it would hold up the
// writes behind it.
bool SendsDeadline(const LoggedWrite& write) { return write.deadline() != nullptr && !write.call; }

}  // namespace

void WriteSender::OnServing() {
  clock_.Forget();
  Rewind();
}

void WriteSender::Rewind() {
  ++round_;
  has_backlog_ = true;
  in_flight_.clear();
  latest_in_flight_.clear();
  awaits_clock_ = false;
  acked_ = 0;
  RestartWait();
}

void WriteSender::RestartWait() {
  waiting_since_.reset();
  probe_wait_ = kFirstProbeWait;
}

uint64_t WriteSender::next_entry() const {
  return (in_flight_.empty() ? log_.position().taken : in_flight_.back().last_entry) + 1;
}

fb::InputsT WriteSender::NoteFrom(uint64_t first) const {
  return {.log = log_.position().log.value_or(0),
          .first = first,
          .acked = log_.position().taken,
          .round = round_};
}

fb::InputsT WriteSender::LastNote() const {
  fb::InputsT note = NoteFrom(log_.position().taken + 1);
  note.last = true;
  return note;
}

fb::InputsT WriteSender::HeardNote(wire::Bytes ids) const {
  fb::InputsT note = NoteFrom(log_.position().taken + 1);
  wire::LogEntry{true, kHeardAnswers, ids}.AppendTo(note.entries);
  return note;
}

void WriteSender::ForgetSettled() {
  for (; !in_flight_.empty() && in_flight_.front().number <= log_.settled();
       in_flight_.pop_front()) {
    RestartWait();
    const auto& terms = in_flight_.front().terms;
    if (terms && !terms->latest.empty() && --latest_in_flight_[terms->latest] == 0)
      latest_in_flight_.erase(terms->latest);
  }
}

void WriteSender::AddCancellations(std::vector<fb::InputsT>& notes) {
  for (const uint64_t number : log_.withdrawn) {
    const auto sent = std::ranges::lower_bound(in_flight_, number, {}, &SentWrite::number);
    if (sent == in_flight_.end() || sent->number != number) continue;
    wire::LogEntry{true, kWithdrawn}.AppendTo(
        notes.emplace_back(NoteFrom(sent->last_entry)).entries);
  }
  log_.withdrawn.clear();
}

bool WriteSender::WaitsForNewer(size_t place) const {
  const SlidingQueue<LoggedWrite>& writes = log_.pending();
  const auto ahead = latest_in_flight_.find(writes[place].latest());
  // A latest-only write is not held back if an ordinary write would have to wait behind it.
  return ahead != latest_in_flight_.end() && ahead->second >= kMaxLatestInFlight &&
         std::none_of(writes.begin() + place, writes.end(),
                      [](const LoggedWrite& write) { return write.latest().empty(); });
}

void WriteSender::AddEntries(const LoggedWrite& write, const SendConditions& conditions,
                             size_t first_note, std::vector<fb::InputsT>& notes) const {
  uint64_t number = next_entry();
  const auto add = [&](const wire::LogEntry& entry, int64_t deadline) {
    const size_t bytes = kEntryHeadBytes + entry.name.size() + entry.fields.size();
    if (notes.size() == first_note || notes.back().entries.size() + bytes > wire::kMaxEntriesBytes)
      notes.push_back(NoteFrom(number));
    fb::InputsT& note = notes.back();
    entry.AppendTo(note.entries);
    if (deadline != 0 || !note.deadlines.empty()) {
      note.epoch = clock_.epoch();
      note.deadlines.resize(number - note.first);
      note.deadlines.push_back(deadline);
    }
    ++number;
  };
  wire::LogEntry entry = write.entry();
  // The parts of the oldest write that the authority holds do not go again.
  for (; in_flight_.empty() && number <= last_part_ && entry.fields.size() > kMaxInputBytes;
       ++number)
    entry.fields = entry.fields.subspan(kMaxInputBytes);
  // A withdrawn write keeps its count of entries, but needs none of its bytes.
  for (; entry.fields.size() > kMaxInputBytes; entry.fields = entry.fields.subspan(kMaxInputBytes))
    add({true, kMoreArguments, entry.fields.first(write.withdrawn() ? 0 : kMaxInputBytes)}, 0);
  if (write.withdrawn()) return add({true, kWithdrawn}, 0);
  if (!SendsDeadline(write)) return add(entry, 0);
  const std::chrono::microseconds left(write.deadline()->at - conditions.elapsed);
  add(entry, std::max<int64_t>(clock_.BoundAt(conditions.now + left), 1));
}

bool WriteSender::AddWrites(const SendConditions& conditions, std::vector<fb::InputsT>& notes) {
  const size_t first_note = notes.size();
  while (!log_.position().held && in_flight_.size() < log_.pending().size()) {
    const LoggedWrite& write = log_.pending()[in_flight_.size()];
    const uint64_t last_entry = next_entry() + write.entries - 1;
    if (last_entry - log_.position().taken > kLogWindow) break;
    if (has_backlog_ && conditions.most_pending != 0 &&
        in_flight_.size() >= conditions.most_pending)
      break;
    if (!log_.sent(write) && WaitsForNewer(in_flight_.size())) break;
    if (SendsDeadline(write)) {
      if (!clock_.Known(conditions.now)) return true;
      clock_asked_at_ = conditions.now;
    }
    if (!log_.sent(write)) log_.MarkSent(write);
    AddEntries(write, conditions, first_note, notes);
    in_flight_.push_back({write.number, last_entry, write.terms});
    if (!write.latest().empty()) ++latest_in_flight_[write.terms->latest];
  }
  has_backlog_ &= in_flight_.size() < log_.pending().size();
  return false;
}

wire::Time WriteSender::Work(const RecordStatus& record, const SendConditions& conditions,
                             std::vector<fb::InputsT>& notes) {
  const wire::Time now = conditions.now;
  const uint64_t taken = log_.position().taken;
  const bool prompt = now - clock_asked_at_ <= kPromptReading + 2 * conditions.round_trip;
  if (clock_.Observe(record.epoch, record.clock, prompt, now)) awaits_clock_ = false;
  last_part_ = record.last_part;
  ForgetSettled();
  if (record.gap == round_) Rewind();
  AddCancellations(notes);
  const bool needs_clock = AddWrites(conditions, notes);

  // A probe travels behind the entries, so however slow the link is, it shows no false gap.
  const bool waits = !in_flight_.empty() || needs_clock;
  if (!notes.empty() || !waits) waiting_since_.reset();
  if (waits && !waiting_since_) waiting_since_ = now;
  if (!notes.empty()) acked_ = taken;
  if (!notes.empty() || record.outcomes_bytes == 0) acked_at_ = now;
  const auto probe_at = [&] { return waits ? *waiting_since_ + probe_wait_ : wire::kNever; };
  const auto ack_at = [&] {
    if (record.outcomes_bytes == 0) return wire::kNever;
    return acked_at_ + (acked_ != taken ? kOutcomeAckDelay : kLastProbeWait);
  };
  const bool ack_at_once = record.outcomes_bytes >= kMaxOutcomesBytes / 2 && acked_ != taken;

  if (now >= std::min(probe_at(), ack_at()) || ack_at_once || (needs_clock && !awaits_clock_)) {
    notes.emplace_back(NoteFrom(next_entry())).wants_clock = awaits_clock_ = needs_clock;
    if (needs_clock) clock_asked_at_ = now;
    if (now >= probe_at()) probe_wait_ = std::min(kLastProbeWait, 2 * probe_wait_);
    if (waits) waiting_since_ = now;
    acked_ = taken;
    acked_at_ = now;
  }
  return std::min(probe_at(), ack_at());
}

}  // namespace mirrorbus::client
