#include "tests/conformance/motion/motion_player.h"

#include "bindings/cli/json/entity_json.h"
#include "lib/motion/input_replay.h"
#include "lib/motion/playback.h"
#include "lib/writes/input_codec.h"
#include "motion_mirrorbus.h"

namespace mirrorbus::conformance {
namespace {

using motion_vectors::Actor;
using motion_vectors::Push;

class MotionPlayer {
 public:
  MotionPlayer() {
    using F = motion_vectors::mb::ActorField;
    const MotionOptions<Actor> options{.position = {F::pos},
                                       .linear = {F::hp, F::score, F::tilt, F::joints},
                                       .angles = {F::yaw},
                                       .rotations = {F::spin},
                                       .stepped = {F::stance},
                                       .teleports = F::life,
                                       .max_speed = 50,
                                       .full_turn = 360};
    tracks_ = &playback_.Add(
        motion::ChosenFields::Create(actors_.type(), detail::RequestOf(options)).value(),
        motion::kMirrorHistory);
  }

  Step Play(const Step& step) {
    if (step.at("in") == "advance") return Advance(step);
    return step.at("in") == "replay" ? Replay(step) : TakeFrame(step);
  }

 private:
  static std::vector<uint8_t> Encoded(client::InputCodec& codec, const Step& value) {
    const std::string text = value.dump();
    cli::JsonDocument document;
    detail::Record record;
    Must(cli::ReadEntity(codec.type(), document.Parse(text).value(), cli::FieldsGiven::kAll,
                         record));
    const detail::Bytes fields = codec.Encode(record, SIZE_MAX).value();
    return {fields.begin(), fields.end()};
  }

  Step TakeFrame(const Step& step) {
    motion::PlaybackCommit commit{step.at("commit"), step.at("time"),
                                  step.value("tiers", std::vector<motion::Micros>()),
                                  [](Cell cell) { return static_cast<size_t>(cell); }};
    const bool first = step.at("in") == "restart";
    const size_t tiers = std::max<size_t>(commit.tier_times.size(), 1);
    if (first) {
      playback_.Restart(std::move(commit), step.at("age"));
    } else {
      playback_.Begin(std::move(commit));
    }
    for (const Step& id : step.value("remove", Step::array()))
      playback_.Remove(*tracks_, EntityId::FromBits(id));
    for (const Step& put : step.value("put", Step::array())) {
      const detail::RowView row = actors_.Decode(Encoded(actors_, put.at("value")));
      (playback_.*(first ? &motion::Playback::Seed : &motion::Playback::Put))(
          *tracks_, EntityId::FromBits(put.at("id")), put.value("cell", 0),
          tracks_->fields.Copy([&row](size_t field) { return row.Stored(field); }));
    }
    playback_.End(step.at("now").get<motion::Micros>());
    Step delays = Step::array();
    for (size_t tier = 0; tier < tiers; ++tier) delays.push_back(playback_.timeline(tier).delay());
    return {{"delays", delays}, {"tracked", tracks_->entities.size()}};
  }

  Step Advance(const Step& step) {
    playback_.Advance(step.at("elapsed"), step.at("now"));
    Step shown = Step::array();
    for (const auto& [id, entity] : tracks_->entities) {
      detail::ShownRow row{.id = id, .newest = actors_.Decode({})};
      if (const auto moment = playback_.Read(*tracks_, entity, std::nullopt, row.chosen))
        shown.push_back(
            {{"id", id.bits()}, {"moment", *moment}, {"numbers", Numbers(Shown<Actor>(row))}});
    }
    return {{"moment", *playback_.moment()}, {"shown", shown}};
  }

  Step Replay(const Step& step) {
    std::vector<motion::ReplayedInput> inputs;
    for (const Step& push : step.at("pushes")) inputs.push_back({.fields = Encoded(pushes_, push)});
    Step out;
    const detail::ReplayRequest request{
        .step =
            [](detail::RowWriter& copy, EntityId id, size_t, const detail::RowView& input) {
              Traits<Actor>::Editor self(copy.Edit(id));
              const auto by = Traits<Push>::View(input).by();
              self.set_pos({self.pos().x + by.x, self.pos().y + by.y});
            },
        .done =
            [&out](const detail::RowView& row) {
              out["numbers"] = Numbers(Traits<Actor>::View(row).ToValue());
            }};
    const state::Store store({.types = {actor_}});
    motion::ReplayInputs(
        actor_, &store, actors_.Decode(Encoded(actors_, step.at("value"))), inputs,
        [this](const motion::ReplayedInput& input) { return pushes_.Decode(input.fields); },
        request);
    return out;
  }

  // To five places, so that the last bits of sin and acos do not matter.
  static Step Numbers(const motion_vectors::mb::Actor& actor) {
    std::vector<double> numbers = {actor.pos.x,
                                   actor.pos.y,
                                   static_cast<double>(actor.hp),
                                   static_cast<double>(actor.score),
                                   actor.yaw,
                                   actor.spin.x,
                                   actor.spin.y,
                                   actor.spin.z,
                                   actor.spin.w,
                                   static_cast<double>(actor.stance),
                                   static_cast<double>(actor.life),
                                   actor.tilt.value_or(-1)};
    for (const float joint : actor.joints.value_or(std::vector<float>())) numbers.push_back(joint);
    for (double& number : numbers) number = std::round(number * 1e5) / 1e5;
    return numbers;
  }

  const schema::TypePtr actor_ = schema::ReadDescriptor(Traits<Actor>::Descriptor()).value();
  client::InputCodec actors_{actor_};
  client::InputCodec pushes_{schema::ReadDescriptor(Traits<Push>::Descriptor()).value()};
  motion::Playback playback_;
  motion::TrackSet* tracks_ = nullptr;
};

}  // namespace

std::vector<Step> PlayMotion(std::vector<Step> steps) {
  MotionPlayer player;
  for (Step& step : steps) step["out"] = player.Play(step);
  return steps;
}

}  // namespace mirrorbus::conformance
