#include "lib/sync/link/note_sender.h"

#include <cstring>

#include "schemas/invariant.h"

namespace mirrorbus::sync {
namespace {

constexpr size_t kNotesInFlight = 1024;
// With this much going in fragments, further large notes wait. That bounds the peer's memory.
constexpr size_t kMaxPackedBytes = size_t{1} << 20;
constexpr size_t kSmallNoteBytes = 512;

// Every note that is posted starts with its channel.
uint32_t ChannelOfNote(const fb::NoteBodyUnion& note) {
  uint32_t channel = 0;
  if (note.value != nullptr) std::memcpy(&channel, note.value, sizeof channel);
  return channel;
}

flatbuffers::DetachedBuffer PackNote(const fb::NoteBodyUnion& note) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(fb::CreateNote(builder, note.type, note.Pack(builder)));
  return builder.Release();
}

}  // namespace

bool NoteSender::ready() const {
  const bool has_turns = !turns_.empty() || !small_turns_.empty();
  return sent_ < numbered_.size() || (has_turns && numbered_.size() < kNotesInFlight);
}

void NoteSender::Post(fb::NoteBodyUnion note) {
  const uint32_t channel = ChannelOfNote(note);
  std::list<QueuedNote>& notes = queues_[channel].notes;
  const bool ordered = !wire::IsBulk(note.type) && (notes.empty() || notes.back().ordered);
  if (ordered) ordered_.push_back(channel);
  ++waiting_;
  bytes_ += wire::BytesOfNote(note);
  notes.push_back({std::move(note), ordered});
  OfferTurn(channel);
}

void NoteSender::OfferTurn(uint32_t channel) {
  ChannelQueue& queue = queues_.at(channel);
  if (queue.has_turn || (queue.notes.front().ordered && ordered_.front() != channel)) return;
  queue.has_turn = true;
  const bool small = wire::BytesOfNote(queue.notes.front().note) <= kSmallNoteBytes;
  (small ? small_turns_ : turns_).push_back(channel);
}

void NoteSender::PopFront(uint32_t channel, ChannelQueue& queue) {
  queue.notes.pop_front();
  --waiting_;
  if (queue.notes.empty()) {
    queues_.erase(channel);
  } else {
    OfferTurn(channel);
  }
  if (!ordered_.empty()) OfferTurn(ordered_.front());
}

fb::NoteBodyUnion NoteSender::SmallestForm(uint32_t channel, fb::NoteBodyUnion note, size_t bytes) {
  if (bytes > kSmallNoteBytes || !wire::IsClientInput(note)) return note;
  std::optional<fb::DifferenceT> difference = differences_.Write(channel, note);
  return difference ? wire::Note(*std::move(difference)) : std::move(note);
}

void NoteSender::NumberNext(size_t budget) {
  const bool small = turns_.empty() || (!small_turns_.empty() && small_bytes_ < budget);
  std::deque<uint32_t>& turns = small ? small_turns_ : turns_;
  const uint32_t channel = turns.front();
  turns.pop_front();
  ChannelQueue& queue = queues_.at(channel);
  fb::NoteBodyUnion& note = queue.notes.front().note;
  const size_t bytes = wire::BytesOfNote(note);
  small_bytes_ = small ? small_bytes_ + bytes : 0;
  if (queue.packed.size() == 0 && bytes <= budget + wire::kBytesOfAnyNote) {
    numbered_.push_back(SmallestForm(channel, std::move(note), bytes));
    bytes_ = bytes_ - bytes + wire::BytesOfNote(numbered_.back());
  } else {
    if (queue.packed.size() == 0) {
      if (packed_bytes_ >= kMaxPackedBytes) return turns_.push_back(channel);
      queue.packed = PackNote(note);
      packed_bytes_ += queue.packed.size();
    }
    const uint8_t* start = queue.packed.data() + queue.offset;
    const size_t size = std::min(budget, queue.packed.size() - queue.offset);
    queue.offset += size;
    const bool last = queue.offset == queue.packed.size();
    numbered_.push_back(wire::Note(
        fb::FragmentT{.channel = channel, .bytes = {start, start + size}, .last = last}));
    bytes_ += wire::BytesOfNote(numbered_.back());
    if (!last) return turns_.push_back(channel);
    bytes_ -= bytes;
    packed_bytes_ -= std::exchange(queue.offset, 0);
    queue.packed = {};
  }
  queue.has_turn = false;
  if (queue.notes.front().ordered) ordered_.pop_front();
  PopFront(channel, queue);
}

void NoteSender::Lend(fb::EnvelopeT& envelope, size_t budget, uint64_t message) {
  envelope.notes_from = first_number_ + sent_;
  last_message_ = message;
  for (size_t bytes = 0; ready() && envelope.notes.size() < wire::kMaxNotesPerEnvelope;) {
    while (sent_ == numbered_.size()) NumberNext(budget);
    bytes += wire::BytesOfNote(numbered_[sent_]);
    if (!envelope.notes.empty() && bytes > budget) return;
    envelope.notes.push_back(std::make_unique<fb::NoteT>());
    std::swap(envelope.notes.back()->body, numbered_[sent_++]);
  }
}

void NoteSender::TakeBack(fb::EnvelopeT& envelope) {
  size_t place = sent_ - envelope.notes.size();
  for (const auto& note : envelope.notes) std::swap(note->body, numbered_[place++]);
  envelope.notes.clear();
  envelope.notes_from = 0;
}

void NoteSender::OnAck(uint64_t taken, uint64_t seen) {
  for (; first_number_ < taken && !numbered_.empty(); ++first_number_) {
    bytes_ -= wire::BytesOfNote(numbered_.front());
    numbered_.pop_front();
    if (sent_ > 0) --sent_;
  }
  // The peer has read past our last notes without taking them all, so some were lost.
  if (seen >= last_message_ && taken == first_number_) sent_ = 0;
  MB_INVARIANT(sent_ <= numbered_.size() && (size() == 0) == (bytes_ == 0));
  MB_INVARIANT(queues_.empty() == (waiting_ == 0) && ordered_.size() <= waiting_);
}

}  // namespace mirrorbus::sync
