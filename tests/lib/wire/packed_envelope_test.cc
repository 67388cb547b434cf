// Packed envelopes: they stand for the same tables, and bad ones are refused.
#include <gtest/gtest.h>

#include <random>

#include "tests/support/unpacked_envelope.h"

namespace mirrorbus::test {
namespace {

class PackedEnvelopes : public testing::Test {
 protected:
  using Packed = std::vector<uint8_t>;
  static constexpr int kCases = 2000;

  bool Coin() { return random_() % 2 == 0; }
  // Of any length, and often the least or the greatest of that length.
  uint64_t Number() {
    const uint64_t most = UINT64_MAX >> random_() % 64;
    return Coin() ? random_() & most : most + random_() % 2;
  }
  uint32_t Number32() { return static_cast<uint32_t>(Number()); }
  int64_t Signed() { return static_cast<int64_t>(Coin() ? Number() : 0 - Number()); }

  fb::EnvelopeT AnyControl() {
    fb::EnvelopeT control;
    control.version = wire::kVersion;
    control.publisher = Coin() ? Number() : 0;
    control.session = random_();
    control.sent = Number();
    control.time = Signed();
    control.received = Number();
    control.received_at = Signed();
    control.notes_seen = Number();
    control.rate = Coin() ? Number32() : 0;
    control.probe = Coin();
    control.narrow = Coin();
    while (Coin()) control.acks.emplace_back(Number(), random_(), Number(), random_());
    while (Coin()) {
      control.beats.emplace_back(Number(), random_(), Number(), random_(), Number());
      control.freshness.emplace_back(Signed(), Signed());
    }
    while (Coin()) {
      control.notes_from = Number();
      control.notes.push_back(std::make_unique<fb::NoteT>());
      control.notes.back()->body =
          wire::Note(fb::DifferenceT{.bytes = Packed(1 + random_() % 200, random_() % 256)});
    }
    return control;
  }

  wire::PieceEnvelope AnyPiece(uint32_t piece_bytes) {
    const bool on_link = Coin();
    const bool reply = Coin();
    const bool whole = Coin();
    return {.session = random_(),
            .sent = on_link ? Number() | 1 : 0,
            .publisher = on_link && Coin() ? Number() : 0,
            .piece = {reply ? 0 : Number(), on_link || reply ? Number32() : 0,
                      reply ? Number32() | 1 : 0, whole ? 0 : Number32(),
                      whole ? piece_bytes : Number32()},
            .probe = Coin(),
            .as_of = Signed(),
            .hash = Coin() ? random_() : 0,
            .more = Coin(),
            .clock = reply ? Signed() : 0};
  }

  static Packed Kept(std::span<const uint8_t> bytes) { return {bytes.begin(), bytes.end()}; }
  Packed AsTable(const fb::EnvelopeT& envelope) { return Kept(writer_.Write(envelope)); }
  bool Opens(const Packed& bytes) { return reader_.Open({.envelope = bytes}) != nullptr; }

  std::mt19937_64 random_{1};
  wire::EnvelopeWriter writer_;
  wire::EnvelopeReader reader_;
};

TEST_F(PackedEnvelopes, AControlEnvelopeLosesOnlyTheHighBitsOfItsSessionAndEpochs) {
  for (int i = 0; i < kCases; ++i) {
    fb::EnvelopeT control = AnyControl();
    const Packed packed = Kept(writer_.WriteControl(control));
    ASSERT_TRUE(wire::IsPacked(packed));
    ASSERT_EQ(wire::EnvelopeSizeIn(packed), packed.size());
    const fb::EnvelopeT read = UnpackedEnvelope({.envelope = packed});
    ASSERT_TRUE(wire::NamesSession(read.session, control.session));
    if (control.publisher == 0) control.session = wire::SessionTag(control.session);
    for (fb::Ack& ack : control.acks)
      ack = {ack.channel(), wire::EpochTag(ack.epoch()), ack.commit(), ack.digest()};
    ASSERT_EQ(AsTable(read), AsTable(control)) << "case " << i;
  }
}

TEST_F(PackedEnvelopes, APiecesEnvelopeLosesOnlyTheHighBitsOfABrokersSession) {
  const wire::Body piece = wire::Body::Own(Packed(77, 0xff));
  for (int i = 0; i < kCases; ++i) {
    const wire::PieceEnvelope sent = AnyPiece(piece.size());
    const Packed packed = Kept(writer_.WritePiece(sent, piece.size()));
    fb::EnvelopeT expected;
    expected.version = wire::kVersion;
    const bool brokered = sent.sent != 0 && sent.publisher == 0;
    expected.session = brokered ? wire::SessionTag(sent.session) : sent.session;
    expected.sent = sent.sent;
    expected.publisher = sent.publisher;
    expected.piece = std::make_unique<fb::Piece>(sent.piece);
    expected.probe = sent.probe;
    expected.as_of = static_cast<uint64_t>(sent.as_of);
    expected.hash = sent.hash;
    expected.more = sent.more;
    expected.clock = sent.clock;
    ASSERT_EQ(AsTable(UnpackedEnvelope({.envelope = packed, .piece = piece})), AsTable(expected))
        << "case " << i;

    Packed part = packed;
    part.insert(part.end(), piece.bytes.begin(), piece.bytes.end());
    ASSERT_EQ(wire::EnvelopeSizeIn(part), packed.size());
    ASSERT_FALSE(Opens(part)) << "an envelope has no bytes to spare";
  }
}

TEST_F(PackedEnvelopes, OneThatIsCutShortIsRefusedUnlessOnlyWholeAcksAreMissing) {
  for (int i = 0; i < kCases / 20; ++i) {
    const fb::EnvelopeT control = AnyControl();
    size_t opened = 0;
    for (Packed bytes = Kept(writer_.WriteControl(control)); !bytes.empty(); bytes.pop_back())
      opened += Opens(bytes) ? 1 : 0;
    ASSERT_EQ(opened, 1 + control.acks.size());
    Packed bytes = Kept(writer_.WritePiece(AnyPiece(1), 1));
    for (bytes.pop_back(); !bytes.empty(); bytes.pop_back()) {
      ASSERT_FALSE(Opens(bytes));
      ASSERT_EQ(wire::EnvelopeSizeIn(bytes), bytes.size());
    }
  }
}

TEST_F(PackedEnvelopes, RequestsAndOtherNotesStayInAFlatBuffer) {
  fb::EnvelopeT asking = AnyControl();
  asking.requests.push_back(std::make_unique<fb::RequestT>());
  fb::EnvelopeT closing = AnyControl();
  closing.notes.push_back(std::make_unique<fb::NoteT>());
  closing.notes.back()->body = wire::Note(fb::CloseT{.channel = 1});
  for (const fb::EnvelopeT* control : {&asking, &closing}) {
    const Packed written = Kept(writer_.WriteControl(*control));
    EXPECT_FALSE(wire::IsPacked(written));
    EXPECT_EQ(written, AsTable(*control));
  }
}

// The link has carried 20 commits a second for a day. ZeroMQ adds 2 bytes to each message.
TEST_F(PackedEnvelopes, TheyStaySmallOnAnOldLink) {
  constexpr int64_t kDay = int64_t{86'400} * 1'000'000;
  constexpr uint64_t kCommits = uint64_t{86'400} * 20;
  fb::EnvelopeT control;
  control.session = random_();
  control.sent = control.received = kCommits;
  control.time = kDay;
  control.received_at = kDay - 5000;
  control.notes_seen = 100;
  control.acks.emplace_back(100, random_(), kCommits, random_());
  EXPECT_LE(writer_.WriteControl(control).size(), 35U);
  const wire::PieceEnvelope piece{.session = random_(),
                                  .sent = 50 * kCommits,
                                  .piece = {kCommits, 100, 0, 0, 77},
                                  .as_of = kDay};
  EXPECT_LE(writer_.WritePiece(piece, 77).size(), 18U);
}

}  // namespace
}  // namespace mirrorbus::test
