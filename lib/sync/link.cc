#include "lib/sync/link.h"

#include <utility>

#include "lib/sync/requests.h"

namespace mirrorbus::sync {
namespace {

// Acks go at once after a quiet spell, and otherwise when one of these is reached.
constexpr Duration kAckInterval = std::chrono::milliseconds(5);
constexpr size_t kAckMessages = Feed::kWindowFrames / 4;
constexpr uint64_t kAckBytes = Feed::kWindowBytes / 4;

// Idle topics take turns, so that a link costs the same however many it has.
constexpr size_t kBeatsPerHeartbeat = 64;
constexpr size_t kNotesPerEnvelope = 64;
constexpr size_t kNoteBytesPerEnvelope = size_t{128} << 10;
constexpr size_t kNotesInFlight = 1024;
// The sender of inputs waits for their effect, not for this ack, which would double the messages.
constexpr size_t kAckInputs = 32;

// Roughly, for the kinds that can be large.
size_t BytesOfNote(const fb::NoteBodyUnion& note) {
  size_t bytes = 0;
  if (const fb::InputsT* inputs = note.AsInputs()) {
    bytes = inputs->entries.size();
  } else if (const fb::ListingT* listing = note.AsListing()) {
    for (const auto& topic : listing->topics) {
      bytes += sizeof *topic + topic->name.size();
      for (const std::string& type : topic->types) bytes += sizeof(std::string) + type.size();
    }
  } else if (const fb::ReportT* report = note.AsReport()) {
    bytes = report->part.size();
  } else if (const fb::ApplicantT* applicant = note.AsApplicant()) {
    bytes = applicant->credential.size();
  } else if (const fb::ViewT* view = note.AsView()) {
    bytes = view->cells.size() * sizeof(Cell);
  } else if (const fb::SubscribeT* subscribe = note.AsSubscribe()) {
    bytes = subscribe->credential.size() +
            (subscribe->view ? subscribe->view->cells.size() * sizeof(Cell) : 0);
  }
  return bytes;
}

}  // namespace

Link::Link(uint64_t session, Duration heartbeat, wire::Outlet& outlet, std::string route,
           ReplicaSet& replicas, Time now)
    : session_(session),
      heartbeat_(heartbeat),
      outlet_(outlet),
      route_(std::move(route)),
      replicas_(replicas),
      last_heard_(now),
      next_beat_(now + heartbeat) {}

Feed& Link::AddFeed(uint32_t channel, Supply& source, uint64_t id, Duration min_interval) {
  return feeds_.try_emplace(channel, Entry{Feed(source, id, min_interval)}).first->second.feed;
}

void Link::RemoveFeed(uint32_t channel) { feeds_.erase(channel); }

const Feed* Link::FindFeed(uint32_t channel) const {
  const auto found = feeds_.find(channel);
  return found == feeds_.end() ? nullptr : &found->second.feed;
}

void Link::WakeFeed(uint32_t channel) {
  const auto found = feeds_.find(channel);
  if (found != feeds_.end() && !std::exchange(found->second.queued, true))
    queue_.push_back(channel);
}

void Link::Post(fb::NoteBodyUnion note) {
  broken_ |= overflowed();
  if (broken_) return;
  note_bytes_ += BytesOfNote(note);
  notes_.push_back(std::move(note));
}

void Link::ReceiveNotes(const fb::Envelope& envelope, Handler& handler) {
  while (first_note_ < envelope.notes_seen() && !notes_.empty()) {
    note_bytes_ -= BytesOfNote(notes_.front());
    notes_.pop_front();
    ++first_note_;
    if (notes_sent_ > 0) --notes_sent_;
  }
  // The peer has read past our last notes without taking them all, so some were lost.
  if (envelope.seen() >= sent_after_notes_ && envelope.notes_seen() == first_note_) notes_sent_ = 0;

  uint64_t number = envelope.notes_from();
  wire::ForEach(envelope.notes(), [&](const fb::Note& note) {
    const bool next = number++ == notes_received_;
    control_due_ |=
        !next || note.body_type() != fb::NoteBody::Inputs || ++unacked_inputs_ >= kAckInputs;
    if (!next) return;
    ++notes_received_;
    if (note.body() != nullptr) handler.OnNote(note);
  });
}

void Link::Receive(const fb::Envelope& envelope, const wire::Message& message, Time now,
                   Handler& handler) {
  last_heard_ = now;
  received_ = std::max(received_, envelope.sent());
  if (const fb::Piece* piece = envelope.piece()) {
    ++unacked_messages_;
    if (Replica* replica = replicas_.Wake(piece->channel())) {
      replica->OnPiece(
          {piece->number(), piece->request(), piece->offset(), piece->total(), message.piece},
          message.envelope.size(), now);
    }
    return;
  }
  seen_ = std::clamp(envelope.seen(), seen_, sent_);
  control_due_ |= envelope.probe();
  ReceiveNotes(envelope, handler);

  wire::ForEach(envelope.acks(), [&](const fb::Ack& ack) {
    const auto entry = feeds_.find(ack.channel());
    if (entry == feeds_.end()) return;
    if (!entry->second.feed.OnAck({ack.epoch(), ack.commit(), ack.digest()}, now)) {
      Post(wire::Note(fb::RecheckT{.channel = entry->first}));
    }
    WakeFeed(entry->first);
    handler.OnAck(entry->first, entry->second.feed);
  });
  wire::ForEach(envelope.requests(), [&](const fb::Request& in) {
    const auto entry = feeds_.find(in.channel());
    std::optional<Request> request = FromWire(in);
    if (entry == feeds_.end() || !request) return;
    entry->second.feed.OnRequest(*std::move(request));
    WakeFeed(entry->first);
  });
  wire::ForEach(envelope.beats(), [&](const fb::Beat& beat) {
    if (Replica* replica = replicas_.Wake(beat.channel())) {
      replica->OnBeat({beat.epoch(), beat.commit(), beat.digest()}, beat.last_frame(),
                      envelope.probe());
    }
  });
}

void Link::AddBeat(uint32_t channel, const Feed& feed) {
  if (const std::optional<Position> at = feed.Beat()) {
    control_.beats.emplace_back(channel, at->epoch, at->commit, at->digest, feed.last_frame());
    control_.probe |= !feed.pushing();
  }
}

void Link::AddRotatingBeats() {
  auto next = feeds_.upper_bound(beat_channel_);
  for (size_t count = std::min(feeds_.size(), kBeatsPerHeartbeat); count > 0; --count, ++next) {
    if (next == feeds_.end()) next = feeds_.begin();
    beat_channel_ = next->first;
    if (next->second.feed.Refresh()) WakeFeed(next->first);
    AddBeat(next->first, next->second.feed);
  }
}

void Link::RunTimers(Time now) {
  next_timer_ = kNever;
  for (const uint32_t channel : std::exchange(timed_, {})) {
    const auto entry = feeds_.find(channel);
    if (entry == feeds_.end()) continue;
    entry->second.timed = false;
    if (entry->second.feed.OnTimer(now, seen_)) {
      control_due_ = control_.probe = true;
      if (control_.beats.size() < kBeatsPerHeartbeat) AddBeat(channel, entry->second.feed);
    }
    WakeFeed(channel);
  }
}

bool Link::HasNotesToSend() const { return notes_sent_ < std::min(notes_.size(), kNotesInFlight); }

void Link::Send(std::span<const uint8_t> envelope, wire::Body piece) {
  broken_ |= !outlet_.Send({route_, envelope, std::move(piece)});
}

void Link::SendControl(Time now) {
  for (const auto& [channel, ack] : replicas_.acks) {
    control_.acks.emplace_back(channel, ack.epoch, ack.commit, ack.digest);
  }
  for (const auto& [channel, request] : replicas_.requests)
    control_.requests.push_back(ToWire(request, channel));
  replicas_.acks.clear();
  replicas_.requests.clear();
  control_.notes_from = HasNotesToSend() ? first_note_ + notes_sent_ : 0;
  // The envelope only borrows its notes.
  const size_t first = notes_sent_;
  for (size_t bytes = 0; HasNotesToSend() && control_.notes.size() < kNotesPerEnvelope &&
                         bytes < kNoteBytesPerEnvelope;) {
    bytes += BytesOfNote(notes_[notes_sent_]);
    control_.notes.push_back(std::make_unique<fb::NoteT>());
    std::swap(control_.notes.back()->body, notes_[notes_sent_++]);
  }
  control_.session = session_;
  control_.sent = sent_ += kMessageCost;
  control_.seen = echoed_ = received_;
  control_.notes_seen = notes_received_;
  if (!control_.notes.empty()) sent_after_notes_ = sent_;
  const std::span<const uint8_t> envelope = writer_.Write(control_);
  for (size_t i = 0; i < control_.notes.size(); ++i)
    std::swap(control_.notes[i]->body, notes_[first + i]);
  Send(envelope, {});

  control_.acks.clear();
  control_.beats.clear();
  control_.requests.clear();
  control_.notes.clear();
  control_.probe = control_due_ = false;
  unacked_messages_ = unacked_inputs_ = 0;
  last_control_ = now;
}

void Link::SendPieces(Time now) {
  while (!queue_.empty() && unread_bytes() < kWindowBytes && !broken_) {
    const uint32_t channel = queue_.front();
    queue_.pop_front();
    const auto found = feeds_.find(channel);
    if (found == feeds_.end()) continue;
    Entry& entry = found->second;
    if (std::optional<Piece> piece = entry.feed.Next(now, sent_)) {
      sent_ += kMessageCost + piece->bytes.size();
      const fb::Piece header(piece->number, channel, piece->request, piece->offset, piece->total);
      Send(writer_.WritePiece(0, session_, sent_, header), std::move(piece->bytes));
      queue_.push_back(channel);
      continue;
    }
    entry.queued = false;
    if (const Time deadline = entry.feed.Deadline(); deadline != kNever) {
      next_timer_ = std::min(next_timer_, deadline);
      if (!std::exchange(entry.timed, true)) timed_.push_back(channel);
    }
  }
}

void Link::Flush(Time now) {
  if (now >= next_timer_) RunTimers(now);
  if (now >= next_beat_) {
    next_beat_ = now + heartbeat_;
    control_due_ = true;
    AddRotatingBeats();
  }
  const bool ack_due =
      OwesAck() && (unacked_messages_ >= kAckMessages || received_ - echoed_ >= kAckBytes ||
                    now >= last_control_ + kAckInterval);
  if (control_due_ || ack_due || !replicas_.requests.empty()) SendControl(now);
  while (HasNotesToSend() && !broken_) SendControl(now);
  SendPieces(now);
}

Time Link::Deadline() const {
  if (control_due_ || HasNotesToSend() || !replicas_.requests.empty() ||
      (!queue_.empty() && unread_bytes() < kWindowBytes)) {
    return Time();
  }
  return std::min({next_beat_, next_timer_, OwesAck() ? last_control_ + kAckInterval : kNever});
}

}  // namespace mirrorbus::sync
