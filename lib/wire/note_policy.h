// All that a link needs to know about particular types of note.
#pragma once

#include "lib/wire/envelope.h"

namespace mirrorbus::wire {

inline constexpr size_t kBytesOfAnyNote = 64;

// About how large a note is when encoded, and at least kBytesOfAnyNote.
size_t BytesOfNote(const fb::NoteBodyUnion& note);

// Whether such notes take turns with other channels, giving up their order across channels.
constexpr bool IsBulk(fb::NoteBody type) {
  return type == fb::NoteBody::Inputs || type == fb::NoteBody::Listing ||
         type == fb::NoteBody::Report;
}

// Whether such notes may be acked in batches, and not each at once. The sender of inputs waits for
// their effect, not for an ack, which would double the messages.
constexpr bool IsAckedInBatches(fb::NoteBody type) { return type == fb::NoteBody::Inputs; }

// Whether these are a client's inputs on their way to the topic's home. Such a note is much like
// its channel's last, so it goes as a difference, and the next comes soon enough to carry acks.
// From the home on, one channel has the inputs of all clients, and a publisher waits for the acks.
inline bool IsClientInput(const fb::NoteBodyUnion& note) {
  const fb::InputsT* inputs = note.AsInputs();
  return inputs != nullptr && inputs->client == 0;
}

}  // namespace mirrorbus::wire
