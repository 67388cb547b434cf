// The packed forms of the frequent envelopes. docs/reference/protocol-link.md gives their layout.
// They hold no state: each reads the same whatever was lost, repeated or reordered before it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "wire_generated.h"

namespace mirrorbus::wire {

inline constexpr uint16_t kVersion = 2;

// A packed envelope has only these bits of a broker's session, and of an ack's epoch.
constexpr uint64_t SessionTag(uint64_t session) { return session & 0xff'ffff; }
constexpr uint64_t EpochTag(uint64_t epoch) { return epoch & 0xffff'ffff; }

// Whether an envelope's `session` stands for this one.
constexpr bool NamesSession(uint64_t named, uint64_t session) {
  return named == session || named == SessionTag(session);
}

inline constexpr size_t kMaxNotesPerEnvelope = 64;

// The members of an Envelope that go with a piece. `sent` is 0 outside a link.
struct PieceEnvelope {
  uint64_t session = 0;
  uint64_t sent = 0;
  uint64_t publisher = 0;
  fb::Piece piece;
  bool probe = false;
  int64_t as_of = 0;
  uint64_t hash = 0;
  bool more = false;
  int64_t clock = 0;
};

// A FlatBuffer starts with a multiple of 4, and a packed envelope never does.
inline bool IsPacked(std::span<const uint8_t> bytes) { return !bytes.empty() && bytes[0] % 4 != 0; }

// Whether these bytes start with a piece's packed envelope, which its piece may follow directly.
inline bool IsPackedPiece(std::span<const uint8_t> bytes) {
  return !bytes.empty() && bytes[0] % 2 != 0;
}

// How many of a part's bytes are its envelope. The rest, if any, are the piece.
size_t EnvelopeSizeIn(std::span<const uint8_t> part);

// Whether a link's control envelope has only members that the packed form can hold.
bool CanPack(const fb::EnvelopeT& control);

// These return a part of `buffer`, which they enlarge as needed.
std::span<const uint8_t> PackPiece(const PieceEnvelope& envelope, size_t piece_bytes,
                                   std::vector<uint8_t>& buffer);
std::span<const uint8_t> PackControl(const fb::EnvelopeT& control, std::vector<uint8_t>& buffer);

// Turns packed envelopes into the table that they stand for, in memory that it reuses.
class EnvelopeUnpacker {
 public:
  // Null unless the bytes are exactly one envelope. The result is valid until the next call.
  const fb::Envelope* Unpack(std::span<const uint8_t> bytes, size_t piece_bytes);

 private:
  const fb::Envelope* UnpackPiece(std::span<const uint8_t> bytes, size_t piece_bytes);
  const fb::Envelope* UnpackControl(std::span<const uint8_t> bytes);

  flatbuffers::FlatBufferBuilder builder_{512};
  std::vector<fb::Ack> acks_;
  std::vector<fb::Beat> beats_;
  std::vector<fb::Freshness> freshness_;
  std::vector<flatbuffers::Offset<fb::Note>> notes_;
};

}  // namespace mirrorbus::wire
