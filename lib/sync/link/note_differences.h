// Sends a note as the bytes in which its FlatBuffer differs from an earlier note's. Notes arrive
// once and in order, so both ends of a link keep the same earlier ones.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "wire_generated.h"

namespace mirrorbus::sync {

inline constexpr size_t kDifferenceSlots = 8;
inline constexpr size_t kMaxSlotBytes = 2048;

class DifferenceWriter {
 public:
  // Nothing, and no slot changes, if the note is too large for one. A note is compared only with
  // its own channel's, so that a message's size says nothing of another channel's contents.
  std::optional<fb::DifferenceT> Write(uint32_t channel, const fb::NoteBodyUnion& note);

 private:
  struct Slot {
    uint32_t channel = 0;
    std::vector<uint8_t> bytes;
  };

  std::array<Slot, kDifferenceSlots> slots_;
  size_t next_slot_ = 0;  // The one that a note takes if none suits it.
  flatbuffers::FlatBufferBuilder builder_{256};
};

class DifferenceReader {
 public:
  // Null if the difference is malformed, or makes no sound note. The note is valid until the next
  // call.
  const fb::Note* Read(std::span<const uint8_t> difference);

 private:
  std::array<std::vector<uint8_t>, kDifferenceSlots> slots_;
};

}  // namespace mirrorbus::sync
