// Messages: an envelope, and perhaps a piece of a frame.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "lib/wire/message.h"
#include "wire_generated.h"

namespace mirrorbus::wire {

inline constexpr uint16_t kVersion = 2;

// Null unless the bytes, which are aligned, are a sound envelope.
const fb::Envelope* OpenEnvelope(std::span<const uint8_t> bytes);

// Null unless the bytes, put together from fragments, are a sound note.
const fb::Note* OpenNote(std::span<const uint8_t> bytes);

// The error for a peer of another version. `ours` and `theirs` say what each side is: "broker".
absl::Status WrongVersion(std::string_view ours, std::string_view theirs, uint16_t their_version);

inline int64_t AsOf(const fb::Envelope& envelope) { return static_cast<int64_t>(envelope.as_of()); }

// The members of an Envelope that go with a piece.
struct PieceEnvelope {
  uint16_t version = 0;
  uint64_t session = 0;
  uint64_t sent = 0;
  fb::Piece piece;
  bool probe = false;
  int64_t as_of = 0;
  uint64_t hash = 0;
  bool more = false;
  int64_t clock = 0;
  uint64_t publisher = 0;
};

// Encodes envelopes into memory that it reuses.
class EnvelopeWriter {
 public:
  // The bytes are valid until the next call.
  std::span<const uint8_t> Write(const fb::EnvelopeT& envelope);
  std::span<const uint8_t> Write(const PieceEnvelope& envelope);

 private:
  std::span<const uint8_t> Finish(flatbuffers::Offset<fb::Envelope> root);
  flatbuffers::FlatBufferBuilder builder_{256};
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
