// The arena on mirrorbus: an authority moves a player for each client, by its inputs, among walkers
// that wander over rolling ground. It assigns each client the cells near its player.
#include <cmath>
#include <deque>
#include <map>
#include <memory>
#include <numbers>
#include <random>

#include "games_mirrorbus.h"
#include "mirrorbus/grid.h"
#include "tests/bench/crowd/audience.h"
#include "tests/bench/crowd/input_schedule.h"
#include "tests/bench/crowd/narrow_client.h"
#include "tests/bench/crowd/tcp_payload.h"

namespace mirrorbus::bench {
namespace {

constexpr std::string_view kArenaTopic = "arena";
constexpr size_t kWalkers = 5'000;
constexpr size_t kUnits = kWalkers + kArenaShape.subscribers;
constexpr float kHalfMap = 2000;  // Distances are in metres, and times in seconds.
constexpr float kHalfPlaza = 50;
constexpr float kTopSpeed = 10;
constexpr float kTopAcceleration = 5;
constexpr float kTopTurn = 1.5;  // In radians.
constexpr float kTickTime = std::chrono::duration<float>(kArenaShape.period).count();
constexpr float kHalfTurn = std::numbers::pi_v<float>;

float Signed(std::minstd_rand& random) {
  return std::uniform_real_distribution<float>(-1, 1)(random);
}

// Turns and changes speed all the time, and changes its mind about once a second.
struct Wanderer {
  explicit Wanderer(std::minstd_rand& random)
      : heading(kHalfTurn * Signed(random)), speed(kTopSpeed * std::abs(Signed(random))) {
    Decide(random);
  }
  void Decide(std::minstd_rand& random) {
    turn = kTopTurn * Signed(random);
    wanted_speed = kTopSpeed * std::abs(Signed(random));
  }
  void Step(std::minstd_rand& random) {
    if (std::abs(Signed(random)) < kTickTime) Decide(random);
    constexpr float kMostGain = kTopAcceleration * kTickTime;
    heading = std::remainder(heading + turn * kTickTime, 2 * kHalfTurn);
    speed += std::clamp(wanted_speed - speed, -kMostGain, kMostGain);
  }

  float heading;
  float speed;
  float turn = 0;
  float wanted_speed = 0;
};

struct Body {
  static float Height(float x, float y) { return 12 * std::sin(x / 90) * std::cos(y / 70); }

  // The map's edge stops it.
  void Move(float heading, float speed) {
    const games::mb::Vec3 from = position;
    position.x = std::clamp(from.x + speed * std::cos(heading) * kTickTime, -kHalfMap, kHalfMap);
    position.y = std::clamp(from.y + speed * std::sin(heading) * kTickTime, -kHalfMap, kHalfMap);
    position.z = Height(position.x, position.y);
    velocity = {(position.x - from.x) / kTickTime, (position.y - from.y) / kTickTime,
                (position.z - from.z) / kTickTime};
    rotation = {0, 0, std::sin(heading / 2), std::cos(heading / 2)};
  }

  EntityId id;
  games::mb::Vec3 position{};
  games::mb::Vec3 velocity{};
  games::mb::Quat rotation{0, 0, 0, 1};
};

// An entity as the publisher or a mirror reads it.
struct UnitState {
  UnitState() = default;
  explicit UnitState(const games::mb::UnitView& unit) : id(unit.Id()), cell(unit.InCell()) {
    const games::mb::Vec3 p = unit.position();
    const games::mb::Vec3 v = unit.velocity();
    const games::mb::Quat r = unit.rotation();
    numbers = {p.x, p.y, p.z, v.x, v.y, v.z, r.x, r.y, r.z, r.w};
  }
  bool operator==(const UnitState&) const = default;

  EntityId id;
  Cell cell = 0;
  std::array<float, 10> numbers{};
};

// The authority's last commit.
struct ArenaEnd {
  std::array<UnitState, kUnits> units;
  std::array<std::pair<ClientId, Grid2::Position>, kArenaShape.subscribers> players;
};

class ArenaServer {
 public:
  ArenaServer(const CrowdStage& stage, const ArenaPlan& plan)
      : stage_(stage),
        plan_(plan),
        bus_(CountedBus(stage, kFromPublisher, kToPublisher)),
        world_(bus_.Publish<games::Unit>(kArenaTopic, {.authority = true, .assign_views = true})
                   .value()),
        units_(world_.Collection<games::Unit>()) {
    for (size_t i = 0; i < kWalkers; ++i) walkers_.emplace_back(Spawn(kHalfMap), Wanderer(random_));
    world_.OnJoin([this](ClientId client) {
      const Player player = {Spawn(plan_.one_place ? kHalfPlaza : kHalfMap),
                             {grid_, kArenaViewDistance, /*margin=*/0},
                             {grid_, plan_.rings, plan_.margin}};
      Check(world_.SetPlayer(client, player.body.id));
      players_.emplace(client, player);
    });
    world_.OnInput<games::Input>([this](ClientId client, games::mb::InputView input) {
      Player& player = players_.at(client);
      const float heading =
          plan_.one_place ? player.HeadingInPlaza(input.aim_yaw()) : input.aim_yaw();
      player.body.Move(heading, kTopSpeed * std::hypot(input.move_x(), input.move_y()));
      Write(player.body);
      ++inputs_;
    });
  }

  void Run(ArenaEnd& end) {
    Tick();
    Check(world_.WaitAcked(kPatience));
    const auto serve = [this](std::chrono::milliseconds timeout) { bus_.Poll(timeout); };
    stage_.board.publishing = true;
    while (!stage_.board.gathered) {
      serve(kCheckEvery);
      Tick();
    }
    stage_.Perform([this] { Tick(); }, serve);
    Tick();
    if (inputs_ == 0 || world_.inputs_skipped() != 0) throw std::runtime_error("inputs were lost");

    size_t count = 0;
    for (const games::mb::UnitView unit : units_) end.units.at(count++) = UnitState(unit);
    count = 0;
    for (const auto& [client, player] : players_)
      end.players.at(count++) = {client, {player.body.position.x, player.body.position.y}};
    stage_.board.final_tick = tick_;
    while (true) serve(std::chrono::seconds(1));
  }

 private:
  struct Player {
    // A player who is leaving the plaza turns about, and so never stands still at its edge.
    float HeadingInPlaza(float aim) {
      const games::mb::Vec3& at = body.position;
      const bool outside = std::max(std::abs(at.x), std::abs(at.y)) > kHalfPlaza;
      if (outside && at.x * std::cos(aim + turned) + at.y * std::sin(aim + turned) > 0)
        turned = kHalfTurn - turned;
      return aim + turned;
    }

    Body body;
    GridView<2> view;
    GridTiers<2> tiers;
    float turned = 0;
  };

  Cell CellUnder(const Body& body) const {
    return grid_.CellAt({body.position.x, body.position.y});
  }

  Body Spawn(float half_side) {
    Body body = {.position = {half_side * Signed(random_), half_side * Signed(random_)}};
    body.position.z = Body::Height(body.position.x, body.position.y);
    body.id =
        units_.Put({.position = body.position, .rotation = body.rotation}, CellUnder(body)).value();
    return body;
  }

  void Write(const Body& body) {
    auto unit = units_.Edit(body.id);
    unit.set_position(body.position).set_velocity(body.velocity).set_rotation(body.rotation);
    if (const Cell cell = CellUnder(body); cell != unit.InCell()) unit.MoveToCell(cell);
  }

  void Tick() {
    for (auto& [body, mind] : walkers_) {
      mind.Step(random_);
      body.Move(mind.heading, mind.speed);
      Write(body);
    }
    for (auto& [client, player] : players_) {
      const Grid2::Position position = {player.body.position.x, player.body.position.y};
      if (plan_.rings.empty()) {
        if (player.view.MoveTo(position).value())
          Check(world_.AssignView(client, player.view.cells()));
      } else if (player.tiers.MoveTo(position).value()) {
        Check(world_.AssignTiers(client, player.tiers.tiers()));
      }
    }
    Check(world_.Commit(++tick_));
  }

  const CrowdStage& stage_;
  const ArenaPlan plan_;
  const Grid2 grid_ = Grid2::Create(plan_.cell_side).value();
  std::minstd_rand random_;
  Bus bus_;
  Publisher world_;
  PublishedCollection<games::Unit>& units_;
  std::vector<std::pair<Body, Wanderer>> walkers_;
  std::map<ClientId, Player> players_;
  uint64_t tick_ = 0;
  uint64_t inputs_ = 0;
};

void CompareWithAuthority(Mirror& mirror, const ArenaPlan& plan, const ArenaEnd& end) {
  const std::map<ClientId, Grid2::Position> players(end.players.begin(), end.players.end());
  const Grid2::Position& position = players.at(mirror.client_id().value());
  const Grid2 grid = Grid2::Create(plan.cell_side).value();
  const std::vector<Cell> least = grid.Within(position, kArenaViewDistance).value();
  std::vector<Cell> view = grid.Within(position, kArenaViewDistance + plan.margin).value();
  std::erase_if(view, [&](Cell cell) {
    return !std::ranges::binary_search(least, cell) && !mirror.HasCell(cell);
  });
  const auto& units = mirror.Collection<games::Unit>();
  size_t expected = 0;
  bool equal = mirror.stats().divergences == 0;
  for (const UnitState& state : end.units) {
    if (!std::ranges::binary_search(view, state.cell)) continue;
    ++expected;
    const auto unit = units.Find(state.id);
    equal = equal && unit && UnitState(*unit) == state;
  }
  if (!equal || units.size() != expected) {
    throw std::runtime_error("a mirror differs from the authority, or had to be repaired");
  }
}

void PlayArena(const CrowdStage& stage, const ArenaPlan& plan, const ArenaEnd& end) {
  constexpr size_t kClients = kArenaShape.subscribers;
  CrowdBoard& board = stage.board;
  Audience audience(stage);
  std::minstd_rand random(2);
  std::vector<Wanderer> minds;
  minds.reserve(kClients);
  std::deque<NarrowClient> narrow;
  for (size_t i = 0; i < kClients; ++i) {
    const bool is_narrow = plan.one_place && i < kNarrowRoundTrips.size();
    if (is_narrow) narrow.emplace_back(stage.endpoint, kNarrowRoundTrips[i]);
    audience.Add<games::Unit>(kArenaTopic, {.join = true},
                              is_narrow ? narrow.back().endpoint() : "");
    minds.emplace_back(random);
  }
  for (size_t i = 0; i < narrow.size(); ++i) narrow[i].Follow(audience.mirror(i));
  for (size_t i = 0; i < kClients; ++i) {
    while (audience.mirror(i).Collection<games::Unit>().empty()) audience.Step();
  }
  board.gathered = true;

  double inputs = 0;
  const auto send = [&](size_t i) {
    Wanderer& mind = minds[i];
    mind.Step(random);
    Mirror& mirror = audience.mirror(i);
    const float push = mind.speed / kTopSpeed;
    const games::mb::Input input = {
        .move_x = push * std::cos(mind.heading),
        .move_y = push * std::sin(mind.heading),
        .aim_yaw = mind.heading,
        .aim_pitch = Signed(random),
        .buttons = static_cast<uint32_t>(random()),
        .seen_tick = static_cast<uint32_t>(mirror.last_commit().tick),
        .target = uint64_t{random()} << 32 | random(),
        .client_time = std::chrono::duration<double>(Clock::now().time_since_epoch()).count()};
    Check(mirror.Send<games::Input>(input).status());
    audience.Poll(i);
    ++inputs;
  };
  InputSchedule schedule(kArenaShape);
  const auto play_until = [&](const std::atomic<bool>& flag) {
    while (!flag) {
      schedule.SendDue(send);
      audience.Step(schedule.due());
    }
  };
  play_until(board.measuring);
  const TcpPayload before = TcpPayloadOfProcess();
  const uint64_t frames_before = board.frames;
  inputs = 0;
  for (NarrowClient& client : narrow) client.Start();
  play_until(board.finished);
  for (size_t i = 0; i < narrow.size(); ++i) {
    NarrowClientOutcome& outcome = board.outcome.narrow_clients[i] = narrow[i].Finish();
    for (const auto unit : audience.mirror(i).Collection<games::Unit>())
      outcome.first_tier_entities += audience.mirror(i).TierOf(unit.InCell()) == 0U ? 1 : 0;
  }
  const TcpPayload after = TcpPayloadOfProcess();
  // A second frame in one tick must not make frames seem smaller.
  const double frames = std::min(static_cast<double>(board.frames - frames_before), inputs);
  board.outcome.tcp_bytes_a_frame = (after.received - before.received) / frames;
  board.outcome.tcp_bytes_an_input = (after.sent - before.sent) / inputs;

  while (board.final_tick == 0) audience.Step();
  audience.AwaitTick(board.final_tick);
  for (size_t i = 0; i < kClients; ++i) {
    CompareWithAuthority(audience.mirror(i), plan, end);
    board.outcome.entities_a_view +=
        static_cast<double>(audience.mirror(i).Collection<games::Unit>().size()) / kClients;
  }
  // Closing a mirror would wait for its last inputs, which no commit will include.
  _exit(0);
}

}  // namespace

CrowdSystem OurArena(const ArenaPlan& plan) {
  const auto end = std::make_shared<examples::Shared<ArenaEnd>>();
  return {kArenaShape, RunCrowdBroker,
          [plan, end](const CrowdStage& stage) { ArenaServer(stage, plan).Run(**end); },
          [plan, end](const CrowdStage& stage) { PlayArena(stage, plan, **end); }};
}

}  // namespace mirrorbus::bench
