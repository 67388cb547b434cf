// The largest frame, with its envelope, that takes one changed block of a held 32 KiB chunk through
// the broker to a subscriber with a view. The blocks are random, so compression cannot help.
#include <algorithm>
#include <numeric>
#include <random>

#include "absl/strings/str_format.h"
#include "mirrorbus/broker.h"
#include "tests/bench/figure.h"
#include "tests/bench/roles/roles.h"
#include "tests/bench/systems/ours.h"
#include "tests/support/loopback.h"
#include "tests/support/tapped_bus.h"
#include "voxel_mirrorbus.h"

namespace mirrorbus::bench {
namespace {

constexpr size_t kBlocks = size_t{32} * 32 * 32;
constexpr uint32_t kChunks = 64;  // Each in a cell of its own, from 1.
constexpr uint32_t kViewedChunks = 27;
constexpr int kEdits = 200;

struct Largest {
  size_t by_element = 0;
  size_t by_put = 0;
};

void MeasureEdits(Largest& largest) {
  const std::string endpoint = test::FreeEndpoint();
  const Broker broker = Broker::Start({.listen = {endpoint}}).value();
  Publisher publisher = Bus::ViaBroker(endpoint).value().Publish<voxel::Chunk>("world").value();
  auto& chunks = publisher.Collection<voxel::Chunk>();
  std::mt19937 random;
  std::vector<std::vector<uint8_t>> world(kChunks, std::vector<uint8_t>(kBlocks));
  for (uint32_t place = 0; place < kChunks; ++place) {
    std::ranges::generate(world[place], [&] { return static_cast<uint8_t>(random()); });
    Check(chunks.Put({.place = place, .blocks = world[place]}, place + 1).status());
  }

  size_t frame_bytes = 0;
  const auto count = [&](test::Direction direction, const wire::Message& message) {
    if (direction == test::Direction::kReceived && message.piece.size() != 0) {
      frame_bytes += message.envelope.size() + message.piece.size();
    }
  };
  std::vector<Cell> view(kViewedChunks);
  std::iota(view.begin(), view.end(), 1);
  Mirror mirror =
      test::TappedBus(endpoint, count).Subscribe<voxel::Chunk>("world", {.view = view}).value();
  const auto deliver = [&] {
    frame_bytes = 0;
    Check(publisher.Commit(publisher.last_commit().number + 1));
    Check(publisher.WaitAcked(kPatience));
    Check(mirror.WaitVerified(publisher.last_commit().number, kPatience));
    return frame_bytes;
  };
  deliver();

  for (int edit = 0; edit < kEdits; ++edit) {
    const uint32_t place = random() % kViewedChunks;
    const size_t index = random() % kBlocks;
    const uint8_t block = ++world[place][index];
    if (edit % 2 == 0) {
      chunks.Edit(place).set_blocks_at(index, block);
      largest.by_element = std::max(largest.by_element, deliver());
    } else {
      Check(chunks.Put({.place = place, .blocks = world[place]}).status());
      largest.by_put = std::max(largest.by_put, deliver());
    }
  }

  const auto& held = mirror.Collection<voxel::Chunk>();
  for (uint32_t place = 0; place < kChunks; ++place) {
    const auto chunk = held.Find(place);
    if (place < kViewedChunks ? !chunk || chunk->blocks().ToVector() != world[place]
                              : chunk.has_value()) {
      throw std::runtime_error("the mirror differs from the publisher");
    }
  }
}

Result VoxelEdit(const Effort&) {
  const examples::Shared<Largest> largest;
  std::list<examples::Process> roles;  // This process must stay free of threads.
  roles.emplace_back([&] { MeasureEdits(*largest); });
  Await(roles, [&] { return roles.front().Ended(); });
  return {static_cast<double>(std::max(largest->by_element, largest->by_put)),
          absl::StrFormat("at most %d when set by element, %d when the whole chunk is put",
                          largest->by_element, largest->by_put)};
}

const Figure kVoxelEdit("voxel_edit_bytes", {Target::kAtMost, 256}, VoxelEdit);

}  // namespace
}  // namespace mirrorbus::bench
