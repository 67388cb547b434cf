#include "tests/conformance/producer.h"

#include <stdexcept>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "bindings/cli/lines/line_applier.h"
#include "lib/dynamic/dynamic.h"
#include "schemas/generator/parse/parse_schema.h"

namespace mirrorbus::conformance {
namespace {

struct Source {
  Source(const std::filesystem::path& schema, uint64_t seed, bool forgetful) : station(seed) {
    const auto parsed = schema::ParseSchema(schema);
    Must(parsed.status());
    PublishOptions options;
    if (forgetful) options.history_bytes = 0;
    publisher = dynamic::Publish(station.bus(), kTopic, {parsed->types, options}).value();
    std::vector<detail::RowWriter*> collections(parsed->types.size());
    for (size_t i = 0; i < collections.size(); ++i)
      collections[i] = &dynamic::Writer(*publisher, i);
    lines.emplace(collections);
  }

  // The one frame that it has sent.
  std::string TakeFrame() {
    station.Run();
    std::string frame;
    for (const Letter& letter : station.TakeSent()) {
      if (!letter.envelope.piece) continue;
      epoch = letter.envelope.session;
      frame = letter.piece;
    }
    return frame;
  }

  Station station;
  std::optional<Publisher> publisher;
  std::optional<cli::LineApplier> lines;
  uint64_t epoch = 0;
};

class Production {
 public:
  void Follow(const Step& line, const std::filesystem::path& folder) {
    if (line.contains("schema")) {
      source_.emplace(folder / line["schema"].get<std::string>(), ++sources_,
                      line.value("forgetful", false));
      announced_ = false;
    } else if (line.contains("commit")) {
      Commit(line["commit"]);
    } else {
      Must(source_->lines->Apply(line.dump()).status());
    }
  }

  std::vector<Step> steps;

 private:
  void Commit(const std::string& fate) {
    Must(source_->publisher->Commit());
    std::string frame = source_->TakeFrame();
    if (fate == "lost") return;
    if (fate.starts_with("merged ")) frame = DeltaOfLast(std::stoul(fate.substr(fate.find(' '))));
    if (fate == "cut") frame.resize(frame.size() / 2);
    if (fate == "wrong digest") Spoil(frame);
    if (!std::exchange(announced_, true)) {
      Add("epoch");
    } else if (fate == "beat") {
      Add("beat");
    } else {
      Add("live", frame);
      if (fate == "twice") Add("live", frame);
    }
    if (fate == "cut") Add("beat");
    while (receiver_.asking()) {
      Add("reply", Answer(*receiver_.asking()->envelope.requests.back()));
    }
  }

  // On no link, a request gets one frame, as a step has.
  std::string Answer(const fb::RequestT& request) {
    Letter letter;
    letter.envelope.version = wire::kVersion;
    letter.envelope.requests.push_back(std::make_unique<fb::RequestT>(request));
    source_->station.Deliver(letter);
    return source_->TakeFrame();
  }

  std::string DeltaOfLast(uint64_t commits) {
    return Answer({.id = 1,
                   .epoch = source_->epoch,
                   .base = source_->publisher->last_commit().number - commits,
                   .topic = kTopic});
  }

  void Spoil(std::string& frame) const {
    const uint64_t digest = source_->publisher->last_commit().digest;
    frame.at(frame.find(reinterpret_cast<const char*>(&digest), 0, sizeof digest)) ^= 1;
  }

  void Add(const std::string& in, const std::string& frame = {}) {
    if (steps.size() == 200) throw std::runtime_error("the mirror keeps asking");
    const CommitInfo commit = source_->publisher->last_commit();
    Step step = {{"in", in},
                 {"epoch", absl::StrCat(source_->epoch)},
                 {"commit", absl::StrCat(commit.number)},
                 {"digest", absl::StrCat(commit.digest)}};
    if (in == "reply")
      step["to"] = fb::EnumNameRequestKind(receiver_.asking()->envelope.requests.back()->kind);
    if (!frame.empty()) step["frame"] = absl::Base64Escape(frame);
    Step out = receiver_.Take(step);
    step["out"] = std::move(out);
    steps.push_back(std::move(step));
  }

  Receiver receiver_;
  std::optional<Source> source_;
  uint64_t sources_ = 0;
  bool announced_ = false;
};

}  // namespace

std::vector<Step> Produce(const std::filesystem::path& script) {
  Production production;
  for (const Step& line : ReadSteps(script)) production.Follow(line, script.parent_path());
  return production.steps;
}

}  // namespace mirrorbus::conformance
