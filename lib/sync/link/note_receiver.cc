#include "lib/sync/link/note_receiver.h"

namespace mirrorbus::sync {
namespace {

constexpr size_t kNotesPerBatchedAck = 32;
// What an unfinished note counts for beside its bytes, so that empty ones are bounded too.
constexpr size_t kUnfinishedNoteBytes = 256;

}  // namespace

bool NoteReceiver::Receive(const fb::Envelope& envelope,
                           absl::FunctionRef<void(const fb::Note&)> deliver) {
  bool ack_due = false;
  uint64_t number = envelope.notes_from();
  wire::ForEach(envelope.notes(), [&](const fb::Note& sent) {
    if (number++ != taken_ || oversized_ != 0) {
      ack_due = true;
      return;
    }
    ++taken_;
    const fb::Note* note = &sent;
    if (const fb::Difference* difference = sent.body_as_Difference()) {
      const auto* bytes = difference->bytes();
      note = bytes != nullptr ? differences_.Read({bytes->data(), bytes->size()}) : nullptr;
    }
    ack_due |= note == nullptr || !wire::IsAckedInBatches(note->body_type()) ||
               ++unacked_batched_ >= kNotesPerBatchedAck;
    if (note == nullptr || note->body() == nullptr) return;
    if (const fb::Fragment* fragment = note->body_as_Fragment()) {
      OnFragment(*fragment, deliver);
    } else {
      deliver(*note);
    }
  });
  return ack_due;
}

void NoteReceiver::OnFragment(const fb::Fragment& fragment,
                              absl::FunctionRef<void(const fb::Note&)> deliver) {
  const auto [entry, added] = unfinished_.try_emplace(fragment.channel());
  std::vector<uint8_t>& bytes = entry->second;
  if (added) unfinished_bytes_ += kUnfinishedNoteBytes;
  if (const auto* part = fragment.bytes()) {
    bytes.insert(bytes.end(), part->data(), part->data() + part->size());
    unfinished_bytes_ += part->size();
  }
  if (bytes.size() > max_note_bytes) oversized_ = bytes.size();
  if (unfinished_bytes_ > 2 * wire::kMaxPartBytes) oversized_ = unfinished_bytes_;
  if (oversized_ != 0 || !fragment.last()) return;
  const std::vector<uint8_t> whole = std::move(bytes);
  unfinished_.erase(entry);
  unfinished_bytes_ -= whole.size() + kUnfinishedNoteBytes;
  const fb::Note* note = wire::OpenNote(whole);
  if (note != nullptr && note->body() != nullptr) deliver(*note);
}

}  // namespace mirrorbus::sync
