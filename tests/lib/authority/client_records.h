// An authority's collection of client records, on a bus that is connected to nothing.
#pragma once

#include <memory>

#include "lib/loop/bus_core.h"
#include "lib/rows/builtin.h"
#include "lib/writes/collection_writer.h"
#include "mirrorbus/published_collection.h"
#include "tests/simulation/network/net.h"

namespace mirrorbus::client {

struct ClientRecords {
  sim::Dice dice{1};
  sim::Net net{dice, 1000};
  BusCore bus{std::make_unique<sim::Port>(net), {}};
  absl::Status failure;
  OpenEdits edits{
      failure,
      std::make_unique<state::Draft>(
          state::Origin{.types = {BuiltinType<builtin::ClientRecord>()}, .authority = true}, 1)};
  CollectionWriter writer{edits, BuiltinType<builtin::ClientRecord>(), 0};
  PublishedCollection<builtin::ClientRecord> records{writer};
};

}  // namespace mirrorbus::client
