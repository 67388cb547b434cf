#include "lib/wire/packed_envelope.h"

#include <algorithm>
#include <cstring>

#include "lib/wire/columns.h"

namespace mirrorbus::wire {
namespace {

// An envelope's first byte has its kind in the low two bits, and flags above.
enum PackedKind : uint8_t { kLinkPiece = 1, kLinkControl = 2, kPieceOutsideLink = 3 };
constexpr uint8_t kKindBits = 3;
constexpr uint8_t kDirectFlag = 4;
constexpr uint8_t kProbeFlag = 8;
// Flags of a piece.
constexpr uint8_t kReplyFlag = 16;
constexpr uint8_t kPartFlag = 32;
constexpr uint8_t kMoreFlag = 64;
// Flags of a control envelope.
constexpr uint8_t kNarrowFlag = 16;
constexpr uint8_t kRateFlag = 32;
constexpr uint8_t kBeatsFlag = 64;
constexpr uint8_t kNotesFlag = 128;

constexpr size_t kSessionTagBytes = 3;
constexpr size_t kEpochTagBytes = 4;
// Neither an envelope's own members, nor an ack or a beat, take more than this.
constexpr size_t kMaxRecordBytes = 12 * kMaxVarint64Bytes;

constexpr uint8_t FlagIf(bool set, uint8_t flag) { return set ? flag : 0; }

// Differences wrap around, so that any two numbers have one. Those near 0 become small.
constexpr uint64_t FoldSign(uint64_t value) { return value << 1 ^ (0 - (value >> 63)); }
constexpr uint64_t UnfoldSign(uint64_t value) { return value >> 1 ^ (0 - (value & 1)); }

class PackedOutput {
 public:
  PackedOutput(std::vector<uint8_t>& buffer, size_t most_bytes) {
    if (buffer.size() < most_bytes) buffer.resize(most_bytes);
    start_ = at_ = buffer.data();
  }

  void Fixed(uint64_t value, size_t size = sizeof(uint64_t)) {
    std::memcpy(at_, &value, size);
    at_ += size;
  }
  void Number(uint64_t value) { at_ = PutVarint(at_, value); }
  void Sized(const std::vector<uint8_t>& bytes) {
    Number(bytes.size());
    at_ = PutBytes(at_, bytes);
  }
  void Link(uint64_t session, uint64_t publisher, uint64_t sent) {
    Fixed(session, publisher != 0 ? sizeof session : kSessionTagBytes);
    if (publisher != 0) Fixed(publisher);
    Number(sent);
  }
  std::span<const uint8_t> written() const { return {start_, at_}; }

 private:
  uint8_t* start_;
  uint8_t* at_;
};

class PackedInput : public Cursor {
 public:
  using Cursor::Cursor;

  uint64_t Fixed(size_t size = sizeof(uint64_t)) {
    uint64_t value = 0;
    const Bytes bytes = Take(size);
    if (ok()) std::memcpy(&value, bytes.data(), size);
    return value;
  }
  // Unlike Varint, it allows as many bytes as any number of an envelope may have.
  uint32_t Number32() {
    const uint64_t value = Varint64();
    Require(value <= UINT32_MAX);
    return static_cast<uint32_t>(value);
  }
};

struct LinkHeader {
  uint64_t session = 0;
  uint64_t publisher = 0;
  uint64_t sent = 0;
};

LinkHeader ReadLinkHeader(PackedInput& in, uint8_t flags) {
  if ((flags & kDirectFlag) == 0) return {in.Fixed(kSessionTagBytes), 0, in.Varint64()};
  return {in.Fixed(), in.Fixed(), in.Varint64()};
}

PieceEnvelope ReadPieceEnvelope(PackedInput& in, size_t piece_bytes) {
  const auto flags = static_cast<uint8_t>(in.Fixed(1));
  const bool on_link = (flags & kKindBits) == kLinkPiece;
  const bool reply = (flags & kReplyFlag) != 0;
  const LinkHeader link = on_link ? ReadLinkHeader(in, flags) : LinkHeader{in.Fixed()};
  PieceEnvelope envelope{.session = link.session,
                         .sent = link.sent,
                         .publisher = link.publisher,
                         .probe = (flags & kProbeFlag) != 0,
                         .more = (flags & kMoreFlag) != 0};
  const uint32_t channel = on_link || reply ? in.Number32() : 0;
  const uint32_t request = reply ? in.Number32() : 0;
  if (reply) envelope.clock = static_cast<int64_t>(in.Varint64());
  const uint64_t number = reply ? 0 : in.Varint64();
  envelope.as_of = static_cast<int64_t>(in.Varint64());
  const bool part = (flags & kPartFlag) != 0;
  const uint32_t offset = part ? in.Number32() : 0;
  const uint32_t total = part ? in.Number32() : static_cast<uint32_t>(piece_bytes);
  if (part) envelope.hash = in.Fixed();
  envelope.piece = {number, channel, request, offset, total};
  return envelope;
}

void WriteBeats(const fb::EnvelopeT& control, PackedOutput& out) {
  out.Number(control.beats.size());
  uint64_t clock = 0;
  for (size_t i = 0; i < control.beats.size(); ++i) {
    const fb::Beat& beat = control.beats[i];
    const fb::Freshness& freshness = control.freshness[i];
    out.Number(beat.channel());
    out.Fixed(beat.epoch());
    out.Number(beat.commit());
    out.Fixed(beat.digest());
    out.Number(beat.last_frame());
    out.Number(static_cast<uint64_t>(control.time) - static_cast<uint64_t>(freshness.as_of()));
    const uint64_t former = std::exchange(clock, static_cast<uint64_t>(freshness.clock()));
    out.Number(FoldSign(clock - former));
  }
}

void ReadBeats(PackedInput& in, uint64_t time, std::vector<fb::Beat>& beats,
               std::vector<fb::Freshness>& freshness) {
  uint64_t clock = 0;
  for (uint64_t count = in.Varint64(); count > 0 && in.ok(); --count) {
    beats.push_back({in.Varint64(), in.Fixed(), in.Varint64(), in.Fixed(), in.Varint64()});
    const uint64_t as_of = time - in.Varint64();
    clock += UnfoldSign(in.Varint64());
    freshness.emplace_back(static_cast<int64_t>(as_of), static_cast<int64_t>(clock));
  }
}

template <class Struct>
flatbuffers::Offset<flatbuffers::Vector<const Struct*>> StructsOrAbsent(
    flatbuffers::FlatBufferBuilder& builder, const std::vector<Struct>& structs) {
  if (structs.empty()) return {};
  return builder.CreateVectorOfStructs(structs);
}

}  // namespace

size_t EnvelopeSizeIn(std::span<const uint8_t> part) {
  if (!IsPackedPiece(part)) return part.size();
  PackedInput in(part);
  ReadPieceEnvelope(in, 0);
  return part.size() - in.rest().size();
}

bool CanPack(const fb::EnvelopeT& control) {
  const auto is_difference = [](const auto& note) { return note->body.AsDifference() != nullptr; };
  return control.greeting == nullptr && control.piece == nullptr && control.requests.empty() &&
         control.refused.empty() && control.beats.size() == control.freshness.size() &&
         control.notes.size() <= kMaxNotesPerEnvelope &&
         std::ranges::all_of(control.notes, is_difference);
}

std::span<const uint8_t> PackPiece(const PieceEnvelope& envelope, size_t piece_bytes,
                                   std::vector<uint8_t>& buffer) {
  const fb::Piece& piece = envelope.piece;
  const bool on_link = envelope.sent != 0;
  const bool reply = piece.request() != 0;
  const bool part = piece.offset() != 0 || piece.total() != piece_bytes || envelope.hash != 0;
  PackedOutput out(buffer, kMaxRecordBytes);
  out.Fixed((on_link ? kLinkPiece : kPieceOutsideLink) |
                FlagIf(envelope.publisher != 0, kDirectFlag) | FlagIf(envelope.probe, kProbeFlag) |
                FlagIf(reply, kReplyFlag) | FlagIf(part, kPartFlag) |
                FlagIf(envelope.more, kMoreFlag),
            1);
  if (on_link) {
    out.Link(envelope.session, envelope.publisher, envelope.sent);
  } else {
    out.Fixed(envelope.session);
  }
  if (on_link || reply) out.Number(piece.channel());
  if (reply) out.Number(piece.request());
  out.Number(reply ? static_cast<uint64_t>(envelope.clock) : piece.number());
  out.Number(static_cast<uint64_t>(envelope.as_of));
  if (part) {
    out.Number(piece.offset());
    out.Number(piece.total());
    out.Fixed(envelope.hash);
  }
  return out.written();
}

std::span<const uint8_t> PackControl(const fb::EnvelopeT& control, std::vector<uint8_t>& buffer) {
  size_t most_bytes = (1 + control.acks.size() + control.beats.size()) * kMaxRecordBytes;
  for (const auto& note : control.notes)
    most_bytes += kMaxVarint64Bytes + note->body.AsDifference()->bytes.size();
  PackedOutput out(buffer, most_bytes);
  out.Fixed(kLinkControl | FlagIf(control.publisher != 0, kDirectFlag) |
                FlagIf(control.probe, kProbeFlag) | FlagIf(control.narrow, kNarrowFlag) |
                FlagIf(control.rate != 0, kRateFlag) | FlagIf(!control.beats.empty(), kBeatsFlag) |
                FlagIf(!control.notes.empty(), kNotesFlag),
            1);
  out.Link(control.session, control.publisher, control.sent);
  out.Number(static_cast<uint64_t>(control.time));
  out.Number(control.received);
  out.Number(static_cast<uint64_t>(control.time) - static_cast<uint64_t>(control.received_at));
  out.Number(control.notes_seen);
  if (control.rate != 0) out.Number(control.rate);
  if (!control.beats.empty()) WriteBeats(control, out);
  if (!control.notes.empty()) {
    out.Number(control.notes_from);
    out.Number(control.notes.size());
    for (const auto& note : control.notes) out.Sized(note->body.AsDifference()->bytes);
  }
  for (const fb::Ack& ack : control.acks) {
    out.Number(ack.channel());
    out.Fixed(ack.epoch(), kEpochTagBytes);
    out.Number(ack.commit());
    out.Fixed(ack.digest());
  }
  return out.written();
}

const fb::Envelope* EnvelopeUnpacker::Unpack(std::span<const uint8_t> bytes, size_t piece_bytes) {
  if (!IsPacked(bytes)) return nullptr;
  builder_.Clear();
  return IsPackedPiece(bytes) ? UnpackPiece(bytes, piece_bytes) : UnpackControl(bytes);
}

const fb::Envelope* EnvelopeUnpacker::UnpackPiece(std::span<const uint8_t> bytes,
                                                  size_t piece_bytes) {
  PackedInput in(bytes);
  const PieceEnvelope envelope = ReadPieceEnvelope(in, piece_bytes);
  if (!in.ok() || !in.done()) return nullptr;
  fb::EnvelopeBuilder out(builder_);
  out.add_piece(&envelope.piece);
  out.add_session(envelope.session);
  out.add_sent(envelope.sent);
  out.add_as_of(static_cast<uint64_t>(envelope.as_of));
  out.add_hash(envelope.hash);
  out.add_clock(envelope.clock);
  out.add_publisher(envelope.publisher);
  out.add_version(kVersion);
  out.add_probe(envelope.probe);
  out.add_more(envelope.more);
  return flatbuffers::GetTemporaryPointer(builder_, out.Finish());
}

const fb::Envelope* EnvelopeUnpacker::UnpackControl(std::span<const uint8_t> bytes) {
  acks_.clear();
  beats_.clear();
  freshness_.clear();
  notes_.clear();
  PackedInput in(bytes);
  const auto flags = static_cast<uint8_t>(in.Fixed(1));
  const LinkHeader link = ReadLinkHeader(in, flags);
  const uint64_t time = in.Varint64();
  const uint64_t received = in.Varint64();
  const uint64_t received_at = time - in.Varint64();
  const uint64_t notes_seen = in.Varint64();
  const uint32_t rate = (flags & kRateFlag) != 0 ? in.Number32() : 0;
  if ((flags & kBeatsFlag) != 0) ReadBeats(in, time, beats_, freshness_);
  const uint64_t notes_from = (flags & kNotesFlag) != 0 ? in.Varint64() : 0;
  const uint64_t note_count = (flags & kNotesFlag) != 0 ? in.Varint64() : 0;
  in.Require(note_count <= kMaxNotesPerEnvelope);
  while (notes_.size() < note_count && in.ok()) {
    const std::span<const uint8_t> note = in.Take(in.Varint64());
    const auto body =
        fb::CreateDifference(builder_, builder_.CreateVector(note.data(), note.size()));
    notes_.push_back(fb::CreateNote(builder_, fb::NoteBody::Difference, body.Union()));
  }
  while (!in.done())
    acks_.push_back({in.Varint64(), in.Fixed(kEpochTagBytes), in.Varint64(), in.Fixed()});
  if (!in.ok()) return nullptr;

  const auto acks = StructsOrAbsent(builder_, acks_);
  const auto beats = StructsOrAbsent(builder_, beats_);
  const auto freshness = StructsOrAbsent(builder_, freshness_);
  const auto notes = notes_.empty() ? 0 : builder_.CreateVector(notes_);
  fb::EnvelopeBuilder out(builder_);
  out.add_session(link.session);
  out.add_publisher(link.publisher);
  out.add_sent(link.sent);
  out.add_time(static_cast<int64_t>(time));
  out.add_received(received);
  out.add_received_at(static_cast<int64_t>(received_at));
  out.add_notes_seen(notes_seen);
  out.add_notes_from(notes_from);
  out.add_rate(rate);
  out.add_acks(acks);
  out.add_beats(beats);
  out.add_freshness(freshness);
  out.add_notes(notes);
  out.add_version(kVersion);
  out.add_probe((flags & kProbeFlag) != 0);
  out.add_narrow((flags & kNarrowFlag) != 0);
  return flatbuffers::GetTemporaryPointer(builder_, out.Finish());
}

}  // namespace mirrorbus::wire
