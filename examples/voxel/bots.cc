#include "examples/voxel/bots.h"

#include <algorithm>
#include <cstdio>
#include <functional>
#include <thread>

#include "examples/voxel/controls.h"

namespace voxel {
namespace {

constexpr std::chrono::seconds kPatience{30};
// Far enough along the road to leave the home chunk behind, margin and all.
constexpr size_t kTrip = 100;

void Expect(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error("FAILED: " + what);
  std::printf("ok: %s\n", what.c_str());
}

void Type(Client& bot, std::string_view keys) {
  for (const char key : keys) Press(bot, key);
}

class Bots {
 public:
  Bots(Server& server, std::string_view first_endpoint, std::string_view second_endpoint)
      : server_(server), ada_(first_endpoint), bob_(second_endpoint) {}

  void Run() {
    Meet();
    SeeEachOthersEdits();
    EditBehindBobsBack();
    LeaveTheChunkToUnload();
  }

 private:
  void Meet() {
    Await("both bots join, and see each other and the home chunk", [&] {
      return Both([&](const Client& bot) {
        return bot.Self() && std::ranges::distance(bot.players()) == 2 && bot.chunks().Find(home_);
      });
    });
    Expect(Both([](const Client& bot) { return bot.inventories().size() == 1; }),
           "each sees one inventory only");
    Await("mobs are in sight", [&] { return bob_.mobs().begin() != bob_.mobs().end(); });
    const auto mob = *bob_.mobs().begin();
    Await("a mob wanders", [&] {
      const auto seen = bob_.mobs().Find(mob.Id());
      return seen && seen->pos != mob.pos;
    });
  }

  void SeeEachOthersEdits() {
    const Pos hole = DigBeside(ada_, 'W');
    Await("Bob sees Ada's hole, and the item that it dropped",
          [&] { return bob_.Known(hole) == Block::Air && bob_.drops().size() == 1; });
    Expect(bob_.last_dug() == Block::Sand, "Bob hears the digging");
    Type(ada_, "ws");
    Await("Ada picks the item up",
          [&] { return Idle() && ada_.Count(Block::Sand) == 1 && bob_.drops().empty(); });
    Expect(bob_.Count(Block::Sand) == 0, "Bob's inventory does not change");

    const Pos filled = DigBeside(bob_, 'W');
    Type(bob_, "f");
    expected_[IndexInChunk(filled)] = Block::Brick;
    Await("Ada sees Bob's brick", [&] { return ada_.Known(filled) == Block::Brick; });
    Await("both hold the same chunk", [&] { return IsRight(ada_) && IsRight(bob_); });
  }

  void EditBehindBobsBack() {
    const auto start = *bob_.Self();
    Type(bob_, "ddd");
    const Pos predicted = bob_.Self()->pos;
    Expect(predicted.x == start.pos.x + 3, "Bob moves before the server answers");
    Await("the server agrees with the prediction, and Ada's picture of Bob follows",
          [&] { return Idle() && ada_.players().Find(start.Id())->pos == predicted; });
    Expect(bob_.Self()->pos == predicted, "moves that the state includes are not replayed");

    Type(bob_, std::string(kTrip, 'd'));
    Await("Bob walks away, and drops the home chunk", [&] { return Idle() && Lacks(bob_); });
    const Pos hole = DigBeside(ada_, 'S');
    Await("Ada digs there", [&] { return ada_.Known(hole) == Block::Air; });
    Await("Bob sees neither the chunk nor Ada",
          [&] { return Lacks(bob_) && std::ranges::distance(bob_.players()) == 1; });

    Type(bob_, std::string(kTrip, 'a'));
    Await("Bob returns", [&] { return Idle() && bob_.chunks().Find(home_); });
    Expect(IsRight(bob_), "every block of the chunk is right");
  }

  void LeaveTheChunkToUnload() {
    Type(ada_, std::string(kTrip, 'a'));
    Type(bob_, std::string(kTrip, 'd'));
    Await("both walk away, and the server unloads the chunk",
          [&] { return Idle() && Lacks(ada_) && Lacks(bob_) && !server_.IsLoaded(home_); });
    Type(ada_, std::string(kTrip, 'd'));
    Type(bob_, std::string(kTrip, 'a'));
    Await("both return",
          [&] { return Idle() && ada_.chunks().Find(home_) && bob_.chunks().Find(home_); });
    Expect(IsRight(ada_) && IsRight(bob_), "the chunk was loaded again with every edit");
    Expect(Both([](const Client& bot) { return bot.mirror().stats().divergences == 0; }),
           "no digest ever disagreed");
  }

  // Turns to the side of the road and digs, and notes the block that this should remove.
  Pos DigBeside(Client& bot, char turn) {
    Press(bot, turn);
    Pos target = Pose{bot.Self()->pos, bot.Self()->facing}.Ahead();
    if (bot.At(target) == Block::Air) target = Below(target);
    if (CellOf(target) != home_ || bot.At(target) != Block::Sand) {
      throw std::runtime_error("FAILED: a bot is not beside the road in the home chunk");
    }
    Press(bot, 'e');
    expected_[IndexInChunk(target)] = Block::Air;
    return target;
  }

  bool Both(const std::function<bool(const Client&)>& holds) const {
    return holds(ada_) && holds(bob_);
  }
  bool Idle() const { return ada_.pending_inputs() == 0 && bob_.pending_inputs() == 0; }
  bool Lacks(const Client& bot) const {
    return !bot.mirror().HasCell(home_) && !bot.chunks().Find(home_);
  }
  bool IsRight(const Client& bot) const {
    const auto chunk = bot.chunks().Find(home_);
    return chunk && chunk->blocks().ToVector() == expected_;
  }

  void Await(const std::string& what, const std::function<bool()>& holds) {
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    while (!holds() && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      server_.Update();
      ada_.Update();
      bob_.Update();
    }
    Expect(holds(), what);
  }

  Server& server_;
  Client ada_;
  Client bob_;
  const Cell home_ = CellOf({0, 0, 0});
  // Kept apart from the server: untouched terrain, plus what each key should have done.
  std::vector<Block> expected_ = Terrain().ChunkFrom({0, 0, 0});
};

}  // namespace

void RunBots(Server& server, std::string_view first_endpoint, std::string_view second_endpoint) {
  Bots(server, first_endpoint, second_endpoint).Run();
}

}  // namespace voxel
