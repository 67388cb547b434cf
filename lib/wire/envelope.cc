#include "lib/wire/envelope.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "schemas/status_macros.h"

namespace mirrorbus::wire {
namespace {

constexpr size_t kMaxTopicBytes = 255;

// The verifier checks the alignment of a vector's length, not of its elements.
template <class Vector>
bool Aligned(const Vector* structs) {
  return structs == nullptr || structs->size() == 0 ||
         reinterpret_cast<uintptr_t>(structs->Data()) % 8 == 0;
}

}  // namespace

const fb::Envelope* OpenEnvelope(std::span<const uint8_t> bytes) {
  if (bytes.size() < 8 || bytes.size() > kMaxPartBytes) return nullptr;
  flatbuffers::Verifier verifier(bytes.data(), bytes.size(), /*max_depth=*/8,
                                 /*max_tables=*/bytes.size() / 4);
  if (!verifier.VerifyBuffer<fb::Envelope>(nullptr)) return nullptr;
  const auto* envelope = flatbuffers::GetRoot<fb::Envelope>(bytes.data());
  bool aligned =
      Aligned(envelope->acks()) && Aligned(envelope->beats()) && Aligned(envelope->refused());
  ForEach(envelope->notes(), [&aligned](const fb::Note& note) {
    if (const fb::Presence* presence = note.body_as_Presence())
      aligned &= Aligned(presence->clients());
  });
  return aligned ? envelope : nullptr;
}

std::span<const uint8_t> EnvelopeWriter::Finish(flatbuffers::Offset<fb::Envelope> root) {
  builder_.Finish(root);
  return {builder_.GetBufferPointer(), builder_.GetSize()};
}

std::span<const uint8_t> EnvelopeWriter::Write(const fb::EnvelopeT& envelope) {
  builder_.Clear();
  return Finish(fb::Envelope::Pack(builder_, &envelope));
}

std::span<const uint8_t> EnvelopeWriter::WritePiece(uint16_t version, uint64_t session,
                                                    uint64_t sent, const fb::Piece& piece) {
  builder_.Clear();
  return Finish(fb::CreateEnvelope(builder_, version, session, sent, /*seen=*/0, &piece));
}

absl::Status CheckTopicName(std::string_view topic) {
  if (topic.empty() || topic.size() > kMaxTopicBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("a topic name has 1 to ", kMaxTopicBytes, " bytes, not ", topic.size()));
  }
  if (std::any_of(topic.begin(), topic.end(),
                  [](unsigned char c) { return c < 0x20 || c == 0x7f; })) {
    return absl::InvalidArgumentError(absl::StrCat(
        "topic name \"", absl::Utf8SafeCEscape(Absl(topic)), "\" has a control character"));
  }
  return absl::OkStatus();
}

}  // namespace mirrorbus::wire
