#include "tests/conformance/receiver.h"

#include <algorithm>
#include <stdexcept>
#include <tuple>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "bindings/cli/json/entity_json.h"
#include "lib/dynamic/dynamic.h"
#include "lib/session/direct/prefixes.h"

namespace mirrorbus::conformance {
namespace {

uint64_t NumberIn(const Step& step, const char* name) {
  return std::stoull(step.at(name).get<std::string>());
}

Step Named(const detail::RowView& row) {
  return {{"type", row.Type().name}, {"id", absl::StrCat(row.Id().bits())}};
}

Step EventOf(const detail::RowChange& change) {
  const bool removed = !change.after.Exists();
  Step event = Named(removed ? change.before : change.after);
  event["kind"] = removed ? "removed" : change.before.Exists() ? "updated" : "added";
  if (event["kind"] != "updated") return event;
  const auto& fields = change.after.Type().fields;
  event["changed"] = Step::array();
  for (size_t i = 0; i < fields.size(); ++i) {
    if (!change.before.SameField(change.after, i)) event["changed"].push_back(fields[i].name);
  }
  return event;
}

Step Sorted(Step list) {
  const auto place = [](const Step& item) {
    return std::tuple(item.value("kind", "") != "removed", item.at("type").get<std::string>(),
                      NumberIn(item, "id"));
  };
  std::sort(list.begin(), list.end(),
            [&](const Step& a, const Step& b) { return place(a) < place(b); });
  return list;
}

}  // namespace

Receiver::Receiver() : mirror_(station_.bus().Subscribe<>(kTopic).value()) {
  dynamic::OnAnyChange(
      mirror_, [this](const detail::RowChange& change) { events_.push_back(EventOf(change)); });
  station_.Run();
}

Step Receiver::Take(const Step& step) {
  const std::string in = step.at("in");
  const uint64_t epoch = NumberIn(step, "epoch");
  const uint64_t commit = NumberIn(step, "commit");
  Letter letter;
  letter.envelope.version = wire::kVersion;
  letter.envelope.session = epoch;
  absl::Base64Unescape(step.value("frame", ""), &letter.piece);
  const auto size = static_cast<uint32_t>(letter.piece.size());
  if (in == "live") {
    letter.route = std::string(kTopic) + '\0';
    letter.envelope.piece = std::make_unique<fb::Piece>(commit, 0, 0, 0, size);
  } else if (in == "reply") {
    if (!asking_ ||
        step.at("to") != fb::EnumNameRequestKind(asking_->envelope.requests.back()->kind))
      throw std::runtime_error(absl::StrCat("the mirror did not ask for ", step.at("to").dump()));
    const fb::RequestT& request = *asking_->envelope.requests.back();
    letter.route = '\3';
    for (int i = 0; i < 64; i += 8)
      letter.route += static_cast<char>(asking_->envelope.session >> i);
    letter.envelope.piece = std::make_unique<fb::Piece>(0, request.channel, request.id, 0, size);
    asking_.reset();
  } else {
    if (in == "epoch") station_.Disconnect();
    letter.route = '\2';
    letter.envelope.publisher = epoch;
    letter.envelope.beats.emplace_back(client::TopicHash(kTopic), epoch, commit,
                                       NumberIn(step, "digest"), commit);
  }
  station_.Deliver(letter);
  for (Letter& sent : station_.TakeSent()) {
    if (!sent.envelope.requests.empty()) asking_ = std::move(sent);
  }
  return Observe();
}

Step Receiver::Observe() {
  Step entities = Step::array();
  for (const detail::Rows* rows : dynamic::Collections(mirror_)) {
    for (auto row = rows->From(0); row.Exists(); row = rows->From(row.Id().slot + 1)) {
      std::string value;
      cli::WriteEntity(
          row.Type(), [&](size_t field) { return row.Stored(field); }, value);
      Step entity = Named(row);
      entity["cell"] = absl::StrCat(row.InCell());
      entity["value"] = Step::parse(value);
      entities.push_back(std::move(entity));
    }
  }
  const MirrorStats stats = mirror_.stats();
  return {{"state", ToString(mirror_.state())},
          {"commit", absl::StrCat(mirror_.last_commit().number)},
          {"digest", absl::StrCat(mirror_.last_commit().digest)},
          {"counters",
           {{"frames", stats.frames},
            {"frames_lost", stats.frames_lost},
            {"frames_refused", stats.frames_refused},
            {"stale_refs", stats.stale_refs},
            {"divergences", stats.divergences},
            {"baselines", stats.baselines},
            {"repairs", stats.repairs},
            {"range_repairs", stats.range_repairs}}},
          {"events", Sorted(std::exchange(events_, Step::array()))},
          {"entities", Sorted(std::move(entities))}};
}

}  // namespace mirrorbus::conformance
