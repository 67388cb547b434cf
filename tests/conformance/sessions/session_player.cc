#include "tests/conformance/sessions/session_player.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace mirrorbus::conformance {
namespace {

constexpr uint64_t kSessionId = 7;

std::string DescribeNote(const fb::NoteBodyUnion& note) {
  if (const auto* view = note.AsView()) return "View " + absl::StrJoin(view->cells, ",");
  if (const auto* subscribe = note.AsSubscribe(); subscribe != nullptr && subscribe->view)
    return "Subscribe " + absl::StrJoin(subscribe->view->cells, ",");
  if (const auto* inputs = note.AsInputs()) {
    return absl::StrCat(
        "Inputs first ", inputs->first, " acked ", inputs->acked, " entries ",
        absl::BytesToHexString(std::string(inputs->entries.begin(), inputs->entries.end())));
  }
  return fb::EnumNameNoteBody(note.type);
}

std::string DescribeRequest(const fb::RequestT& request) {
  std::string text =
      absl::StrCat("Request ", fb::EnumNameRequestKind(request.kind), " base ", request.base);
  for (const fb::SlotRange& range : request.ranges)
    absl::StrAppend(&text, " range ", range.collection(), ":", range.first(), "-", range.end());
  for (const fb::Held& held : request.held) absl::StrAppend(&text, " held ", held.bytes());
  return text;
}

Letter LetterIn(const Step& step) {
  Letter letter;
  std::string envelope;
  absl::Base64Unescape(step.at("envelope").get<std::string>(), &envelope);
  letter.envelope =
      test::UnpackedEnvelope({.envelope = std::vector<uint8_t>(envelope.begin(), envelope.end())});
  absl::Base64Unescape(step.value("piece", ""), &letter.piece);
  return letter;
}

}  // namespace

SessionPlayer::SessionPlayer(const Step& subscribe)
    : station_({.via_broker = true,
                .random = std::stoull(subscribe.at("opener").get<std::string>()),
                .tick = std::chrono::microseconds(1),
                .timeout = kSessionTimeout}),
      client_(station_.bus(), subscribe) {}

Step SessionPlayer::Take(const Step& step) {
  const std::string in = step.at("in");
  if (in == "message") {
    Deliver(LetterIn(step));
  } else if (in == "wait") {
    station_.Wait(std::chrono::milliseconds(step.at("ms").get<int>()));
  } else if (in != "subscribe") {
    client_.Call(step);
  }
  station_.Run();
  ReadSent();
  // A probe brings out the acks that would otherwise wait for a few milliseconds.
  Letter probe;
  probe.envelope.probe = true;
  Deliver(std::move(probe));
  Step out = client_.Observe();
  std::sort(sent_.begin(), sent_.end());
  out["sent"] = std::exchange(sent_, Step::array());
  return out;
}

void SessionPlayer::Deliver(Letter letter) {
  fb::EnvelopeT& envelope = letter.envelope;
  envelope.session = kSessionId;
  if (envelope.greeting == nullptr) envelope.sent = ++messages_delivered_;
  envelope.received = last_message_read_;
  envelope.notes_seen = notes_read_;
  envelope.notes_from = notes_delivered_;
  notes_delivered_ += envelope.notes.size();
  if (const auto& piece = envelope.piece; piece != nullptr && piece->request() != 0)
    *piece = fb::Piece(0, piece->channel(), last_request_, piece->offset(), piece->total());
  station_.Deliver(letter);
  ReadSent();
}

void SessionPlayer::ReadSent() {  // NOLINT(misc-no-recursion)
  for (Letter& letter : station_.TakeSent()) {
    fb::EnvelopeT& envelope = letter.envelope;
    if (envelope.greeting != nullptr) {
      Letter welcome;
      welcome.envelope.version = wire::kVersion;
      welcome.envelope.greeting = std::move(envelope.greeting);
      welcome.envelope.greeting->kind = fb::GreetingKind::Welcome;
      Deliver(std::move(welcome));
      continue;
    }
    last_message_read_ = envelope.sent;
    notes_read_ += envelope.notes.size();
    for (auto& note : envelope.notes) {
      if (const auto* difference = note->body.AsDifference())
        note.reset(differences_.Read(difference->bytes)->UnPack());
      sent_.push_back(DescribeNote(note->body));
    }
    for (const fb::Ack& ack : envelope.acks)
      sent_.push_back(absl::StrCat("Ack ", ack.commit(), " digest ", ack.digest()));
    for (const auto& request : envelope.requests) {
      last_request_ = request->id;
      sent_.push_back(DescribeRequest(*request));
    }
  }
}

}  // namespace mirrorbus::conformance
