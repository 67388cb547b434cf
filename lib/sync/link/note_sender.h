// The notes that one side of a link has to deliver: their order, their fragments and their repeats.
#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <map>

#include "lib/sync/link/note_differences.h"
#include "lib/wire/note_policy.h"

namespace mirrorbus::sync {

// A channel's notes keep their order. Bulk notes (wire::IsBulk), and any that wait behind one, take
// turns with other channels; all other notes also keep their order across channels. A note that is
// larger than a piece goes in fragments, and a client's small inputs as differences.
class NoteSender {
 public:
  // With more notes undelivered than either of these, the link is broken.
  static constexpr size_t kMaxNotes = size_t{1} << 18;
  static constexpr size_t kMaxBytes = size_t{256} << 20;

  size_t size() const { return waiting_ + numbered_.size(); }
  size_t bytes() const { return bytes_; }
  bool full() const { return size() >= kMaxNotes || bytes_ > kMaxBytes; }
  // Whether Lend would add a note.
  bool ready() const;

  void Post(fb::NoteBodyUnion note);
  // Lends about `budget` bytes of notes to the envelope that will be message `message`.
  void Lend(fb::EnvelopeT& envelope, size_t budget, uint64_t message);
  void TakeBack(fb::EnvelopeT& envelope);
  // The peer has taken `taken` notes in all, and has read up to message `seen`.
  void OnAck(uint64_t taken, uint64_t seen);

 private:
  struct QueuedNote {
    fb::NoteBodyUnion note;
    bool ordered = false;  // It keeps its order across channels.
  };
  // One channel's notes that have no number yet.
  struct ChannelQueue {
    std::list<QueuedNote> notes;
    flatbuffers::DetachedBuffer packed;  // The first of them, while it goes in fragments.
    size_t offset = 0;
    bool has_turn = false;
  };

  void OfferTurn(uint32_t channel);
  void NumberNext(size_t budget);
  fb::NoteBodyUnion SmallestForm(uint32_t channel, fb::NoteBodyUnion note, size_t bytes);
  void PopFront(uint32_t channel, ChannelQueue& queue);

  std::map<uint32_t, ChannelQueue> queues_;
  std::deque<uint32_t> ordered_;  // The channel of each waiting note that is ordered.
  // Channels whose first note may go. Small notes go ahead of others, for up to half of the link.
  std::deque<uint32_t> turns_;
  std::deque<uint32_t> small_turns_;
  size_t small_bytes_ = 0;  // Sent from `small_turns_` since `turns_` last had a turn.
  size_t waiting_ = 0;
  size_t bytes_ = 0;
  size_t packed_bytes_ = 0;

  DifferenceWriter differences_;
  std::deque<fb::NoteBodyUnion> numbered_;  // Notes that the peer has not yet taken.
  uint64_t first_number_ = 0;
  size_t sent_ = 0;  // How many of `numbered_` have been sent.
  uint64_t last_message_ = 0;
};

}  // namespace mirrorbus::sync
