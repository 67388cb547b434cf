// All that a link needs to know about particular types of note.
#pragma once

#include "lib/wire/envelope.h"

namespace mirrorbus::wire {

inline constexpr size_t kBytesOfAnyNote = 64;

struct NotePolicy {
  // About how large a note is when encoded, and at least kBytesOfAnyNote.
  size_t (*bytes)(const fb::NoteBodyUnion& note);
  // Whether such notes take turns with other channels, giving up their order across channels.
  bool (*is_bulk)(fb::NoteBody type);
  // Whether such notes may be acked in batches, and not each at once.
  bool (*acked_in_batches)(fb::NoteBody type);
  // The note that answers an ack with a wrong digest.
  fb::NoteBodyUnion (*on_wrong_digest)(uint32_t channel);
};

// The policy for the notes of wire.fbs.
extern const NotePolicy kProtocolNotes;

}  // namespace mirrorbus::wire
