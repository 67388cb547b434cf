#include "lib/sync/link/note_differences.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "lib/wire/envelope.h"

namespace mirrorbus::sync {
namespace {

// A difference starts with its slot's number. This flag says that a new size follows, in two bytes,
// and that the slot starts again as zeros.
constexpr uint8_t kNewSizeFlag = kDifferenceSlots;
// Each block has a byte that marks its changed words, and each of those one that marks its changed
// bytes, which follow.
constexpr size_t kWordBytes = 8;
constexpr size_t kBlockBytes = 8 * kWordBytes;

// Appends a word's changes, and makes them. False if it has none.
bool AppendWordChanges(std::span<const uint8_t> word, uint8_t* held, uint8_t*& out) {
  if (std::memcmp(word.data(), held, word.size()) == 0) return false;
  uint8_t& changed = *out++ = 0;
  for (size_t i = 0; i < word.size(); ++i) {
    if (held[i] == word[i]) continue;
    changed |= 1U << i;
    *out++ = held[i] = word[i];
  }
  return true;
}

bool ApplyChanges(std::span<const uint8_t> changes, std::vector<uint8_t>& slot) {
  auto in = changes.begin();
  for (size_t block = 0; block < slot.size(); block += kBlockBytes) {
    if (in == changes.end()) return false;
    for (unsigned words = *in++; words != 0; words &= words - 1) {
      if (in == changes.end()) return false;
      const size_t word = block + kWordBytes * std::countr_zero(words);
      for (unsigned bytes = *in++; bytes != 0; bytes &= bytes - 1) {
        const size_t place = word + std::countr_zero(bytes);
        if (in == changes.end() || place >= slot.size()) return false;
        slot[place] = *in++;
      }
    }
  }
  return in == changes.end();
}

}  // namespace

std::optional<fb::DifferenceT> DifferenceWriter::Write(uint32_t channel,
                                                       const fb::NoteBodyUnion& note) {
  builder_.Clear();
  builder_.Finish(fb::CreateNote(builder_, note.type, note.Pack(builder_)));
  const std::span<const uint8_t> bytes(builder_.GetBufferPointer(), builder_.GetSize());
  if (bytes.size() > kMaxSlotBytes) {
    builder_.Reset();
    return std::nullopt;
  }
  fb::DifferenceT difference{.bytes = std::vector<uint8_t>(2 * bytes.size())};
  uint8_t* out = difference.bytes.data();
  auto slot = std::ranges::find_if(slots_, [&](const Slot& each) {
    return each.channel == channel && each.bytes.size() == bytes.size();
  });
  if (slot != slots_.end()) {
    *out++ = slot - slots_.begin();
  } else {
    slot = slots_.begin() + next_slot_;
    slot->channel = channel;
    slot->bytes.assign(bytes.size(), 0);
    *out++ = next_slot_ | kNewSizeFlag;
    *out++ = bytes.size() & 0xff;
    *out++ = bytes.size() >> 8;
    next_slot_ = (next_slot_ + 1) % kDifferenceSlots;
  }
  for (size_t block = 0; block < bytes.size(); block += kBlockBytes) {
    uint8_t& changed = *out++ = 0;
    const size_t end = std::min(block + kBlockBytes, bytes.size());
    for (size_t word = block; word < end; word += kWordBytes) {
      if (AppendWordChanges(bytes.subspan(word, std::min(kWordBytes, end - word)),
                            &slot->bytes[word], out)) {
        changed |= 1U << (word - block) / kWordBytes;
      }
    }
  }
  difference.bytes.resize(out - difference.bytes.data());
  return difference;
}

const fb::Note* DifferenceReader::Read(std::span<const uint8_t> difference) {
  if (difference.empty() || difference[0] >= 2 * kDifferenceSlots) return nullptr;
  std::vector<uint8_t>& slot = slots_[difference[0] % kDifferenceSlots];
  const size_t header = (difference[0] & kNewSizeFlag) != 0 ? 3 : 1;
  bool sound = difference.size() >= header;
  if (sound && header > 1) {
    const size_t size = difference[1] | difference[2] << 8;
    slot.assign(size <= kMaxSlotBytes ? size : 0, 0);
  }
  sound = sound && ApplyChanges(difference.subspan(header), slot);
  // No later difference may build on bytes that its sender does not have.
  if (!sound) slot.clear();
  return wire::OpenNote(slot);
}

}  // namespace mirrorbus::sync
