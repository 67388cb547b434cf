#include "tests/conformance/sessions/session_recorder.h"

#include <list>
#include <optional>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "lib/sync/piece.h"
#include "tests/conformance/sessions/session_player.h"
#include "tests/simulation/network/net.h"

namespace mirrorbus::conformance {
namespace {

using ::vectors::Account;

constexpr size_t kRecordedPieceBytes = 2048;

std::string InBase64(std::span<const uint8_t> bytes) {
  return absl::Base64Escape(std::string(bytes.begin(), bytes.end()));
}

class SessionRecorder {
 public:
  SessionRecorder() {
    net_.StartBroker({});
    port_ = &StartBus();
    port_->on_send = [this](const wire::Message& message) { NoteOpener(message); };
    port_->on_receive = [this](const wire::Message& message) { AddMessage(message); };
  }

  void Follow(const Step& line) {
    if (line.contains("run")) return Run(line);
    if (line.contains("repeat"))
      return steps.push_back(Step(steps.at(steps.size() - line["repeat"].get<size_t>())));
    if (line.contains("insert")) {
      steps.insert(steps.end() - line["insert"].get<int>(), line.at("step"));
      return;
    }
    if (!line.contains("in")) return Publish(line);
    const bool other = line.value("other", false);
    if (!other) steps.push_back(line);
    std::optional<ScriptedClient>& client = other ? other_ : client_;
    if (line["in"] == "subscribe") {
      if (other) StartBus();
      client.emplace(other ? buses_.back() : buses_.front(), line);
    } else {
      client.value().Call(line);
    }
  }

  std::vector<Step> steps;

 private:
  sim::Port& StartBus() {
    auto port = std::make_unique<sim::Port>(net_, "0");
    sim::Port& kept = *port;
    buses_.push_back(detail::Access::OnNetwork(std::move(port), /*via_broker=*/true,
                                               {.timeout = kSessionTimeout, .linger = {}})
                         .value());
    return kept;
  }

  void Run(const Step& line) {
    const std::chrono::milliseconds time(line["run"].get<int>());
    const wire::Time end = net_.now() + time;
    if (line.value("deaf", false)) port_->deaf_until = end;
    if (line.value("mute", false)) port_->mute_until = end;
    for (; net_.now() < end; net_.Advance(std::chrono::milliseconds(1))) {
      for (Bus& bus : buses_) bus.Poll();
    }
  }

  void Publish(const Step& line) {
    if (line.contains("publish")) {
      StartBus();
      const bool authority = line["publish"] == "authority";
      const bool take_over = line.value("take_over", false);
      const PublishOptions options = {.if_taken = take_over ? IfTaken::kReplace : IfTaken::kFail,
                                      .take_over = take_over,
                                      .authority = authority,
                                      .auto_commit = authority,
                                      .events = line.value("events", false),
                                      .event_retention = std::chrono::milliseconds(100)};
      publisher_ = buses_.back().Publish<Account>(kTopic, options).value();
      if (options.events) {
        publisher_->OnJoin([this](ClientId client) {
          Must(publisher_->Emit<Account>({.name = "welcome"}, {.client = client}));
        });
      }
      if (authority) Must(publisher_->AddMutator<::vectors::Transfer>("transfer", RunTransfer));
    } else if (line.contains("put")) {
      std::vector<uint8_t> padding(line.value("padding", size_t{0}));
      for (uint8_t& byte : padding) byte = static_cast<uint8_t>(dice_.Bits());
      Must(publisher_.value()
               .Collection<Account>()
               .Put({.name = line["put"], .balance = line.at("balance"), .padding = padding},
                    line.value("cell", Cell{0}))
               .status());
    } else if (line.contains("emit")) {
      EmitOptions options = {.cell = line.value("cell", Cell{0})};
      if (line.contains("lifetime_ms"))
        options.lifetime = std::chrono::milliseconds(line["lifetime_ms"].get<int>());
      const std::vector<uint8_t> padding(line.value("padding", size_t{0}));
      Must(publisher_.value().Emit<Account>({.name = line["emit"], .padding = padding}, options));
    } else if (line.contains("remove")) {
      publisher_.value().Collection<Account>().Remove(line["remove"].get<std::string>());
    } else {
      Must(publisher_.value().Commit(line.at("commit")));
    }
  }

  // The client's record holds its opener, so a client that replays must choose the same.
  void NoteOpener(const wire::Message& message) {
    const fb::EnvelopeT envelope = test::UnpackedEnvelope(message);
    for (const auto& note : envelope.notes) {
      if (const auto* subscribe = note->body.AsSubscribe())
        steps.at(0)["opener"] = absl::StrCat(subscribe->opener);
    }
  }

  // Keeps what concerns the channel. The numbers and times of the link are the player's to fill in.
  void AddMessage(const wire::Message& message) {
    fb::EnvelopeT whole = test::UnpackedEnvelope(message);
    fb::EnvelopeT kept;
    Step has = Step::array();
    uint64_t number = whole.notes_from;
    for (auto& note : whole.notes) {
      if (number++ != notes_taken_) continue;
      ++notes_taken_;
      has.push_back(fb::EnumNameNoteBody(note->body.type));
      kept.notes.push_back(std::move(note));
    }
    if (!whole.beats.empty()) has.push_back("beat");
    if (whole.piece) has.push_back(whole.piece->request() == 0 ? "live" : "reply");
    if (has.empty()) return;
    kept.beats = std::move(whole.beats);
    kept.piece = std::move(whole.piece);
    kept.more = whole.more;
    kept.probe = whole.probe;
    const auto add = [&](std::span<const uint8_t> piece) {
      steps.push_back({{"in", "message"},
                       {"has", has},
                       {"envelope", InBase64(wire::EnvelopeWriter().Write(kept))}});
      if (!piece.empty()) steps.back()["piece"] = InBase64(piece);
    };
    if (!kept.piece) return add({});
    // The simulated link is fast, so the broker sends frames whole. They are cut as for a slow one.
    for (sync::FrameCutter cutter({.bytes = message.piece}); !cutter.done();) {
      const sync::Piece piece = cutter.Next(kRecordedPieceBytes);
      *kept.piece = {kept.piece->number(), kept.piece->channel(), kept.piece->request(),
                     piece.offset, piece.total};
      kept.hash = piece.hash;
      add(piece.bytes.bytes);
    }
  }

  sim::Dice dice_{1};
  sim::Net net_{dice_, 1000};
  sim::Port* port_ = nullptr;  // Of the client that is recorded.
  uint64_t notes_taken_ = 0;
  std::list<Bus> buses_;  // That client's is first.
  std::optional<Publisher> publisher_;
  std::optional<ScriptedClient> client_;
  std::optional<ScriptedClient> other_;
};

}  // namespace

std::vector<Step> RecordSession(const std::vector<Step>& script) {
  std::vector<Step> steps;
  {
    SessionRecorder recorder;
    for (const Step& line : script) recorder.Follow(line);
    steps = recorder.steps;
  }
  SessionPlayer player(steps.at(0));
  for (Step& step : steps) {
    Step out = player.Take(step);
    step["out"] = std::move(out);
  }
  return steps;
}

}  // namespace mirrorbus::conformance
