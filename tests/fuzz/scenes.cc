#include "tests/fuzz/scenes.h"

#include <memory>

#include "tests/fuzz/shadow.h"

namespace mirrorbus::fuzz {
namespace {

constexpr int kSceneBeats = 80;

// Appends what it is shown to a script, with the beats since the last.
class Recorder {
 public:
  Recorder(const sim::Net& net, Script& script) : net_(net), script_(script), last_(net.now()) {}

  void Add(std::string route, const wire::Message& message) {
    const auto beats = (net_.now() - std::exchange(last_, net_.now())) / kBeat;
    script_.push_back(
        {static_cast<uint8_t>(beats),
         {std::move(route), {message.envelope.begin(), message.envelope.end()}, message.piece}});
  }

 private:
  const sim::Net& net_;
  Script& script_;
  wire::Time last_;
};

// If `relayed`, the broker hears only from a relay.
Recording RecordScene(const std::vector<Role>& roles, bool relayed = false) {
  Studio studio(roles.front() < Role::kDirectPublisher);
  sim::Net& net = studio.net();
  if (relayed) {
    net.StartBroker({.upstream = "0"}, 1);
    net.entrance = [] { return "1"; };
  }
  Recording recording;
  recording.to_clients.reserve(roles.size());
  Recorder sent(net, recording.to_broker);
  net.on_to_broker = [&sent](const wire::Message& message) {
    sent.Add(std::string(message.route), message);
  };
  std::vector<std::unique_ptr<Actor>> actors;
  for (const Role role : roles) {
    Recorder received(net, recording.to_clients.emplace_back(role, Script()).second);
    actors.push_back(studio.Cast(role));
    actors.back()->port().on_receive = [received](const wire::Message& message) mutable {
      received.Add(std::string(message.route), message);
    };
  }
  for (int beat = 0; beat < kSceneBeats; ++beat) {
    net.Advance(kBeat);
    for (const auto& actor : actors) actor->Step();
  }
  if (relayed) recording.to_clients.clear();
  return recording;
}

}  // namespace

Studio::Studio(bool with_broker) {
  if (!with_broker) return;
  net_.disk.emplace();
  net_.compact_bytes = 1;
  net_.StartBroker({.limits = {.message_bytes = kFuzzLimits.bytes,
                               .value_bytes = kFuzzLimits.value_bytes,
                               .topic_entities = kFuzzLimits.entities,
                               .topic_bytes = kFuzzLimits.bytes},
                    .keep_abandoned = std::chrono::minutes(1)});
}

std::unique_ptr<Actor> Studio::Cast(Role role) {
  dice_ = sim::Dice(static_cast<uint64_t>(role));
  return std::make_unique<Actor>(net_, role);
}

std::vector<Recording> RecordScenes() {
  return {RecordScene({Role::kPublisher, Role::kViewer, Role::kOperator}),
          RecordScene({Role::kAuthority, Role::kWriter}), RecordScene({Role::kMapClient}),
          RecordScene({Role::kAuthority, Role::kWriter}, /*relayed=*/true),
          RecordScene({Role::kDirectPublisher, Role::kDirectSubscriber})};
}

}  // namespace mirrorbus::fuzz
