// TCP payload for each frame of a view of 35 cells, with two entities in each. The view is part of
// a world of 1,024 such cells, whose entities were created in no order and all move at 30 Hz.
#include <algorithm>
#include <random>
#include <thread>

#include "absl/strings/str_format.h"
#include "games_mirrorbus.h"
#include "mirrorbus/broker.h"
#include "mirrorbus/bus.h"
#include "mirrorbus/grid.h"
#include "tests/bench/figure.h"
#include "tests/bench/roles/roles.h"
#include "tests/bench/systems/ours.h"
#include "tests/support/loopback.h"
#include "tests/support/tcp_proxy.h"

namespace mirrorbus::bench {
namespace {

constexpr int kFieldCellsASide = 32;
constexpr float kFieldCellSide = 128;
constexpr int kViewedColumns = 7;
constexpr int kViewedRows = 5;
constexpr int kTokensACell = 2;
constexpr float kMostTokenMove = 0.3F;
constexpr std::chrono::microseconds kFieldPeriod{33'333};

struct FieldToken {
  Grid2::Coordinates square;
  games::mb::Token value;
  EntityId id;
};

Result MeasureSparseCells(Clock::duration duration) {
  std::mt19937 random;
  std::uniform_real_distribution<float> unit(-1, 1);
  // Each starts too far from its cell's edges to wander out.
  const auto inside = [&](int square) {
    return kFieldCellSide * (static_cast<float>(square) + 0.5F + unit(random) / 4);
  };
  std::vector<FieldToken> tokens;
  std::vector<Cell> view;
  for (int x = -kFieldCellsASide / 2; x < kFieldCellsASide / 2; ++x) {
    for (int y = -kFieldCellsASide / 2; y < kFieldCellsASide / 2; ++y) {
      for (int i = 0; i < kTokensACell; ++i) tokens.push_back({{x, y}, {inside(x), inside(y)}});
      if (x >= 0 && x < kViewedColumns && y >= 0 && y < kViewedRows)
        view.push_back(Grid2::CellOf({x, y}));
    }
  }
  std::ranges::shuffle(tokens, random);

  const std::string endpoint = test::FreeEndpoint();
  const Broker broker = Broker::Start({.listen = {endpoint}}).value();
  Publisher publisher = Bus::ViaBroker(endpoint).value().Publish<games::Token>("field").value();
  auto& published = publisher.Collection<games::Token>();
  for (FieldToken& token : tokens)
    token.id = published.Put(token.value, Grid2::CellOf(token.square)).value();
  const test::TcpProxy proxy(endpoint);
  Bus bus = Bus::ViaBroker(proxy.endpoint()).value();
  Mirror mirror = bus.Subscribe<games::Token>("field", {.view = view}).value();

  const auto run = [&](int64_t ticks) {
    for (; ticks > 0; --ticks) {
      const Clock::time_point due = Clock::now() + kFieldPeriod;
      for (FieldToken& token : tokens) {
        token.value.x += kMostTokenMove * unit(random);
        token.value.y += kMostTokenMove * unit(random);
        published.Edit(token.id).set_x(token.value.x).set_y(token.value.y);
      }
      Check(publisher.Commit());
      Check(publisher.WaitAcked(kPatience));
      Check(mirror.WaitVerified(publisher.last_commit().number, kPatience));
      while (Clock::now() < due) bus.Poll(due - Clock::now());
    }
  };
  run(8);
  const uint64_t before = proxy.bytes_to_clients();
  const int64_t ticks = std::max<int64_t>(duration / kFieldPeriod, 1);
  run(ticks);
  const auto bytes = static_cast<double>(proxy.bytes_to_clients() - before);

  const auto& held = mirror.Collection<games::Token>();
  const bool equal = std::all_of(held.begin(), held.end(), [&](games::mb::TokenView token) {
    const auto original = published.Find(token.Id());
    return original && original->x() == token.x() && original->y() == token.y() &&
           std::ranges::count(view, original->InCell()) == 1;
  });
  if (!equal || held.size() != kTokensACell * view.size() || mirror.stats().divergences != 0)
    throw std::runtime_error("the mirror differs from the publisher, or had to be repaired");
  return {
      bytes / static_cast<double>(ticks),
      absl::StrFormat("%d of %d entities, in %d cells", held.size(), tokens.size(), view.size())};
}

Result SparseCells(const Effort& effort) {
  return InOwnProcess([&] { return MeasureSparseCells(effort.rounds * effort.duration); });
}

const Figure kSparseCells("sparse_cells_bytes", {Target::kAtMost, 450}, SparseCells);

}  // namespace
}  // namespace mirrorbus::bench
