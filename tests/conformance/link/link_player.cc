#include "tests/conformance/link/link_player.h"

#include <numeric>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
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
  for (size_t i = 0; i < size; ++i) entries[i] = i % 251;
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
  return absl::StrCat("Close ", note.AsClose()->channel);
}

class LinkParts {
 public:
  // Returns the step's "out". A script's `receive` step gets its "envelope" here.
  Step Take(Step& step) {
    const std::string in = step.at("in");
    if (in == "send") return Send();
    if (in == "receive") return Receive(step);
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
      const std::span<const uint8_t> bytes = writer.Write(envelope);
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
    receiver_.Receive(*wire::OpenEnvelope(bytes.bytes), [&](const fb::Note& note) {
      fb::NoteT unpacked;
      note.UnPackTo(&unpacked);
      notes.push_back(NoteSummary(unpacked.body));
    });
    return {{"notes", notes}, {"taken", receiver_.taken()}};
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
