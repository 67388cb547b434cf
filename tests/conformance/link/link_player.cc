#include "tests/conformance/link/link_player.h"

#include <numeric>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "lib/sync/link/note_receiver.h"
#include "lib/sync/link/note_sender.h"
#include "lib/sync/receive/frame_assembler.h"

namespace mirrorbus::conformance {
namespace {

constexpr size_t kNoteBudget = 1280;

fb::NoteBodyUnion NoteDescribedBy(const Step& step) {
  const uint32_t channel = step.at("channel");
  const size_t size = step.value("size", size_t{0});
  if (step.at("type") == "Close") return wire::Note(fb::CloseT{.channel = channel});
  if (step.at("type") == "View") {
    std::vector<uint64_t> cells(size);
    std::iota(cells.begin(), cells.end(), 0);
    return wire::Note(fb::ViewT{.channel = channel, .cells = cells});
  }
  std::vector<uint8_t> entries(size);
  for (size_t i = 0; i < size; ++i) entries[i] = (step.value("start", size_t{0}) + i) % 251;
  return wire::Note(fb::InputsT{.channel = channel, .entries = entries});
}

// The sum weighs each element by its place, so that parts in the wrong order show.
template <class Element>
std::string SizeAndSum(const std::vector<Element>& elements) {
  uint64_t sum = 0;
  for (size_t i = 0; i < elements.size(); ++i) sum += (i + 1) * elements[i];
  return absl::StrCat(elements.size(), " ", sum);
}

std::string NoteSummary(const fb::NoteBodyUnion& note) {
  if (const auto* part = note.AsFragment())
    return absl::StrCat("Fragment ", part->channel, part->last ? " last" : "");
  if (const auto* view = note.AsView())
    return absl::StrCat("View ", view->channel, " ", SizeAndSum(view->cells));
  if (const auto* inputs = note.AsInputs())
    return absl::StrCat("Inputs ", inputs->channel, " ", SizeAndSum(inputs->entries));
  if (note.AsDifference() != nullptr) return "Difference";
  return absl::StrCat("Close ", note.AsClose()->channel);
}

Step MembersOf(const fb::EnvelopeT& envelope) {
  Step members = Step::array();
  const auto add = [&members](std::string name, auto... values) {
    (absl::StrAppend(&name, " ", values), ...);
    members.push_back(name);
  };
  add("link", envelope.session, envelope.sent, int{envelope.probe});
  if (const auto& piece = envelope.piece) {
    add("piece", piece->number(), piece->channel(), piece->request(), piece->offset(),
        piece->total());
    add("frame", static_cast<int64_t>(envelope.as_of), envelope.hash, int{envelope.more},
        envelope.clock);
    return members;
  }
  add("control", envelope.time, envelope.received, envelope.received_at, envelope.notes_seen,
      envelope.rate, int{envelope.narrow});
  for (size_t i = 0; i < envelope.beats.size(); ++i) {
    const fb::Beat& beat = envelope.beats[i];
    add("beat", beat.channel(), beat.epoch(), beat.commit(), beat.digest(), beat.last_frame(),
        envelope.freshness[i].as_of(), envelope.freshness[i].clock());
  }
  uint64_t number = envelope.notes_from;
  for (const auto& note : envelope.notes)
    add("difference", number++, SizeAndSum(note->body.AsDifference()->bytes));
  for (const fb::Ack& ack : envelope.acks)
    add("ack", ack.channel(), ack.epoch(), ack.commit(), ack.digest());
  return members;
}

class LinkParts {
 public:
  // Returns the step's "out". A script's `receive` step gets its "envelope" here.
  Step Take(Step& step) {
    const std::string in = step.at("in");
    if (in == "send") return Send();
    if (in == "receive") return Receive(step);
    if (in == "unpack") return Unpack(step);
    if (in == "piece") return AddPiece(step);
    if (in == "post") sender_.Post(NoteDescribedBy(step));
    if (in == "ack") sender_.OnAck(step.at("taken"), step.at("seen"));
    return {{"ready", sender_.ready()}};
  }

 private:
  Step Send() {
    ++message_;
    Step notes = Step::array();
    while (sender_.ready()) {
      fb::EnvelopeT envelope;
      sender_.Lend(envelope, kNoteBudget, message_);
      uint64_t number = envelope.notes_from;
      for (const auto& note : envelope.notes)
        notes.push_back(absl::StrCat(number++, ": ", NoteSummary(note->body)));
      wire::EnvelopeWriter writer;
      const std::span<const uint8_t> bytes = writer.WriteControl(envelope);
      envelopes_.push_back(absl::Base64Escape(std::string(bytes.begin(), bytes.end())));
      sender_.TakeBack(envelope);
    }
    return {{"notes", notes}};
  }

  Step Receive(Step& step) {
    if (!step.contains("envelope")) step["envelope"] = envelopes_.at(step.at("index"));
    std::string text;
    absl::Base64Unescape(step["envelope"].get<std::string>(), &text);
    const wire::Body bytes = wire::Body::Own({text.begin(), text.end()});
    Step notes = Step::array();
    receiver_.Receive(*reader_.Open({.envelope = bytes.bytes}), [&](const fb::Note& note) {
      fb::NoteT unpacked;
      note.UnPackTo(&unpacked);
      notes.push_back(NoteSummary(unpacked.body));
    });
    return {{"notes", notes}, {"taken", receiver_.taken()}};
  }

  Step Unpack(const Step& step) {
    const std::string text =
        absl::HexStringToBytes(absl::StrReplaceAll(step.at("hex").get<std::string>(), {{" ", ""}}));
    const std::vector<uint8_t> bytes(text.begin(), text.end());
    const wire::Body piece =
        wire::Body::Own(std::vector<uint8_t>(step.value("piece_bytes", size_t{0})));
    const fb::Envelope* opened = reader_.Open({.envelope = bytes, .piece = piece});
    if (opened == nullptr) return {{"members", nullptr}};
    fb::EnvelopeT envelope;
    opened->UnPackTo(&envelope);
    Step out = {{"members", MembersOf(envelope)}};
    if (envelope.piece == nullptr && envelope.beats.empty())
      out["packs_the_same"] =
          std::ranges::equal(wire::EnvelopeWriter().WriteControl(envelope), bytes);
    return out;
  }

  Step AddPiece(const Step& step) {
    const std::string text = step.at("text");
    now_ += std::chrono::milliseconds(step.value("after_ms", 0));
    const std::optional<sync::Piece> frame =
        assembler_.Add({.offset = step.at("offset"),
                        .total = step.at("total"),
                        .bytes = wire::Body::Own({text.begin(), text.end()}),
                        .hash = step.at("hash")},
                       now_);
    Step out = {{"frame", nullptr}, {"held", Step::array()}, {"abandoned", assembler_.abandoned()}};
    if (frame) out["frame"] = std::string(frame->bytes.bytes.begin(), frame->bytes.bytes.end());
    for (const sync::HeldPrefix& held : assembler_.held())
      out["held"].push_back(Step::array({held.hash, held.bytes}));
    return out;
  }

  wire::EnvelopeReader reader_;
  sync::NoteSender sender_;
  sync::NoteReceiver receiver_;
  sync::FrameAssembler assembler_;
  uint64_t message_ = 0;
  std::vector<std::string> envelopes_;  // All that the sender has made, in base64.
  wire::Time now_;
};

}  // namespace

std::vector<Step> PlayLink(std::vector<Step> steps) {
  LinkParts parts;
  for (Step& step : steps) {
    Step out = parts.Take(step);
    step["out"] = std::move(out);
  }
  return steps;
}

}  // namespace mirrorbus::conformance
