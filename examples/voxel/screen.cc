#include "examples/voxel/screen.h"

#include <algorithm>
#include <array>

namespace voxel {
namespace {

// Beyond these, in blocks, the corners of the map would be outside the view distance.
constexpr int kMaxMapWidth = 61;
constexpr int kMaxMapHeight = 41;
constexpr int kTextRows = 3;
constexpr int kLookUp = 8;

struct Look {
  const char* name;
  std::array<int, 3> shades;  // From the 256 colours, darkest first.
};
constexpr std::array<Look, kBlockKinds> kLooks = {{{"air", {16, 16, 16}},
                                                   {"brick", {88, 124, 160}},
                                                   {"grass", {22, 28, 34}},
                                                   {"dirt", {52, 94, 130}},
                                                   {"stone", {238, 242, 246}},
                                                   {"sand", {101, 143, 186}},
                                                   {"wood", {58, 95, 137}},
                                                   {"gold", {136, 178, 220}},
                                                   {"bedrock", {233, 234, 235}}}};
constexpr std::array kArrows = {"^", ">", "v", "<"};

const Look& LookOf(Block block) {
  return kLooks[std::min(static_cast<size_t>(block), kBlockKinds - 1)];
}
const char* ArrowOf(Facing facing) { return kArrows[static_cast<size_t>(facing) % kArrows.size()]; }

// One column of blocks, two characters wide.
struct Tile {
  int background = 16;
  int foreground = 236;
  std::string text = "  ";
  int stand_y = 0;  // Where something on the floor that is shown would be.
};

// The floor nearest to the player's level, so that tunnels show from inside.
Tile GroundTile(const Client& client, Pos level) {
  if (!client.Known(level)) return {.text = "??"};
  Pos stand = level;
  while (stand.y < level.y + kLookUp && client.At(stand) != Block::Air) ++stand.y;
  if (client.At(stand) != Block::Air) {
    return {.background = LookOf(client.At(level)).shades[0], .text = "##", .stand_y = level.y};
  }
  stand = Fall(client, stand);
  const int rise = stand.y - level.y;
  const Block shown = client.At(rise > 1 ? level : Below(stand));
  Tile tile = {.background = LookOf(shown).shades[std::clamp(rise + 1, 0, 2)], .stand_y = stand.y};
  if (rise > 1) tile.text = "##";
  if (rise < -1) tile.text = "..";
  return tile;
}

class Map {
 public:
  Map(const Client& client, Pos centre, int width, int height)
      : corner_{centre.x - width / 2, centre.y, centre.z - height / 2}, rows_(height) {
    for (int z = 0; z < height; ++z) {
      for (int x = 0; x < width; ++x) {
        rows_[z].push_back(GroundTile(client, {corner_.x + x, corner_.y, corner_.z + z}));
      }
    }
  }

  // What is on another floor than the one shown is grey.
  void Mark(Pos pos, std::string text, int colour) {
    const auto x = static_cast<size_t>(pos.x - corner_.x);
    const auto z = static_cast<size_t>(pos.z - corner_.z);
    if (z >= rows_.size() || x >= rows_[z].size()) return;
    Tile& tile = rows_[z][x];
    tile.text = std::move(text);
    tile.foreground = pos.y == tile.stand_y ? colour : 245;
    tile.background = 16;
  }

  std::vector<std::string> Lines() const {
    std::vector<std::string> lines;
    for (const std::vector<Tile>& row : rows_) {
      std::string line;
      for (const Tile& tile : row) {
        line += "\033[48;5;" + std::to_string(tile.background) + ";38;5;" +
                std::to_string(tile.foreground) + "m" + tile.text;
      }
      lines.push_back(std::move(line));
    }
    return lines;
  }

 private:
  Pos corner_;
  std::vector<std::vector<Tile>> rows_;
};

std::string InventoryLine(const Client& client, Block held) {
  std::string line;
  for (size_t key = 1; IsItem(static_cast<Block>(key)); ++key) {
    const auto item = static_cast<Block>(key);
    if (item == held) line += "\033[7m";
    line += std::to_string(key) + ":" + LookOf(item).name + " " +
            std::to_string(client.Count(item)) + "\033[0m  ";
  }
  return line;
}

std::string StatusLine(const Client& client, Pos pos) {
  using std::to_string;
  const mirrorbus::Mirror& mirror = client.mirror();
  return std::string(ToString(mirror.state())) + "  at " + to_string(pos.x) + "," +
         to_string(pos.y) + "," + to_string(pos.z) + "  players " +
         to_string(mirror.lobby().size()) + "  chunks " + to_string(client.chunks().size()) +
         "  pending " + to_string(client.pending_inputs()) + "  received " +
         to_string(mirror.stats().bytes / 1024) + " KiB";
}

}  // namespace

std::vector<std::string> Draw(const Client& client, Terminal::Size size) {
  const auto self = client.Self();
  if (!self) {
    return {"Waiting for the server (" + std::string(ToString(client.mirror().state())) +
            "). Press q to quit."};
  }
  Map map(client, self->pos, std::clamp(size.columns / 2, 1, kMaxMapWidth),
          std::clamp(size.rows - kTextRows, 1, kMaxMapHeight));
  for (const auto drop : client.drops()) {
    map.Mark(drop.pos(), {'*', LookOf(drop.item()).name[0]}, LookOf(drop.item()).shades[2]);
  }
  for (const auto& mob : client.mobs()) map.Mark(mob.pos, "oo", 218);
  for (const auto& player : client.players()) {
    if (player.Id() == self->Id()) continue;
    map.Mark(player.pos, std::string("P") + ArrowOf(player.facing), LookOf(player.held).shades[2]);
  }
  map.Mark(self->pos, std::string("@") + ArrowOf(self->facing), 231);

  std::vector<std::string> lines = map.Lines();
  lines.push_back(InventoryLine(client, self->held));
  lines.push_back(StatusLine(client, self->pos));
  if (IsItem(client.last_dug()))
    lines.back() += std::string("  dug ") + LookOf(client.last_dug()).name;
  lines.emplace_back("wasd walk  WASD turn  e/E dig  f/F place  1-7 hold  t toss  q quit");
  return lines;
}

}  // namespace voxel
