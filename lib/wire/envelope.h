// Messages: an envelope, and perhaps a piece of a frame.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "lib/wire/message.h"
#include "lib/wire/packed_envelope.h"
#include "wire_generated.h"

namespace mirrorbus::wire {

// Gives every envelope as a table, whichever form it travelled in.
class EnvelopeReader {
 public:
  // Null unless the message, whose bytes are aligned, has a sound envelope. The result is valid
  // until the next call, and for no longer than the message.
  const fb::Envelope* Open(const Message& message);

 private:
  EnvelopeUnpacker unpacker_;
};

// Null unless the bytes, which are aligned, are a sound note.
const fb::Note* OpenNote(std::span<const uint8_t> bytes);

// The error for a peer of another version. `ours` and `theirs` say what each side is: "broker".
absl::Status WrongVersion(std::string_view ours, std::string_view theirs, uint16_t their_version);

inline int64_t AsOf(const fb::Envelope& envelope) { return static_cast<int64_t>(envelope.as_of()); }

// Encodes envelopes into memory that it reuses. The bytes are valid until the next call.
class EnvelopeWriter {
 public:
  // As a FlatBuffer, which a peer of any version can open.
  std::span<const uint8_t> Write(const fb::EnvelopeT& envelope);
  // A link's control envelope: packed, if it can be.
  std::span<const uint8_t> WriteControl(const fb::EnvelopeT& control) {
    return CanPack(control) ? PackControl(control, packed_) : Write(control);
  }
  std::span<const uint8_t> WritePiece(const PieceEnvelope& envelope, size_t piece_bytes) {
    return PackPiece(envelope, piece_bytes, packed_);
  }

 private:
  flatbuffers::FlatBufferBuilder builder_{256};
  std::vector<uint8_t> packed_;
};

template <class T>
fb::NoteBodyUnion Note(T note) {
  fb::NoteBodyUnion body;
  body.Set(std::move(note));
  return body;
}

inline std::string_view Text(const flatbuffers::String* text) {
  return text == nullptr ? std::string_view() : std::string_view(text->c_str(), text->size());
}

inline absl::Status StatusOf(const fb::Outcome& outcome) {
  return {static_cast<absl::StatusCode>(outcome.code()), std::string(Text(outcome.message()))};
}

// Iterates a vector that may be absent.
template <class Vector, class Visit>
void ForEach(const Vector* vector, Visit visit) {
  for (uint32_t i = 0; vector != nullptr && i < vector->size(); ++i) visit(*vector->Get(i));
}

absl::Status CheckTopicName(std::string_view topic);

}  // namespace mirrorbus::wire
