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

bool Aligned(const fb::Note& note) {
  if (const fb::Presence* presence = note.body_as_Presence()) return Aligned(presence->clients());
  const fb::ClientLinks* links = note.body_as_ClientLinks();
  return links == nullptr || Aligned(links->clients());
}

template <class Root>
const Root* VerifiedRoot(std::span<const uint8_t> bytes) {
  if (bytes.size() < 8 || bytes.size() > kMaxPartBytes) return nullptr;
  flatbuffers::Verifier verifier(bytes.data(), bytes.size(), /*max_depth=*/8,
                                 /*max_tables=*/bytes.size() / 4);
  return verifier.VerifyBuffer<Root>(nullptr) ? flatbuffers::GetRoot<Root>(bytes.data()) : nullptr;
}

}  // namespace

const fb::Envelope* EnvelopeReader::Open(const Message& message) {
  if (IsPacked(message.envelope)) return unpacker_.Unpack(message.envelope, message.piece.size());
  const auto* envelope = VerifiedRoot<fb::Envelope>(message.envelope);
  if (envelope == nullptr) return nullptr;
  bool aligned = Aligned(envelope->acks()) && Aligned(envelope->beats()) &&
                 Aligned(envelope->freshness()) && Aligned(envelope->refused());
  ForEach(envelope->notes(), [&aligned](const fb::Note& note) { aligned &= Aligned(note); });
  ForEach(envelope->requests(),
          [&aligned](const fb::Request& request) { aligned &= Aligned(request.held()); });
  return aligned ? envelope : nullptr;
}

const fb::Note* OpenNote(std::span<const uint8_t> bytes) {
  const auto* note = VerifiedRoot<fb::Note>(bytes);
  return note != nullptr && Aligned(*note) ? note : nullptr;
}

absl::Status WrongVersion(std::string_view ours, std::string_view theirs, uint16_t their_version) {
  return absl::FailedPreconditionError(
      absl::StrCat("the ", Absl(ours), " speaks protocol version ", kVersion, ", and the ",
                   Absl(theirs), " version ", their_version, ": upgrade the ",
                   Absl(their_version < kVersion ? theirs : ours)));
}

std::span<const uint8_t> EnvelopeWriter::Write(const fb::EnvelopeT& envelope) {
  builder_.Clear();
  builder_.Finish(fb::Envelope::Pack(builder_, &envelope));
  return {builder_.GetBufferPointer(), builder_.GetSize()};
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
