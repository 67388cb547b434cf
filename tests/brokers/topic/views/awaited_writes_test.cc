#include "brokers/topic/views/awaited_writes.h"

#include <gtest/gtest.h>

namespace mirrorbus::broker {
namespace {

void SendEntries(AwaitedWrites& awaited, uint64_t first,
                 std::initializer_list<wire::LogEntry> entries) {
  fb::InputsT inputs{.log = 7, .first = first};
  for (const wire::LogEntry& entry : entries) entry.AppendTo(inputs.entries);
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(fb::Inputs::Pack(builder, &inputs));
  awaited.Add(*flatbuffers::GetRoot<fb::Inputs>(builder.GetBufferPointer()));
}

TEST(AwaitedWrites, OnlyMutationsCallsAndEntriesOfUnknownKindsNeedEveryTier) {
  AwaitedWrites awaited;
  EXPECT_TRUE(awaited.Settle({.log = 7, .taken = 1})) << "sent in an earlier session";
  EXPECT_FALSE(awaited.Settle({.log = 7, .taken = 1}));
  SendEntries(awaited, 2, {{false, "Move"}, {true, "dig"}, {false, "call:buy"}, {false, "Move"}});
  EXPECT_FALSE(awaited.Settle({.log = 7, .taken = 2}));
  EXPECT_TRUE(awaited.Settle({.log = 7, .taken = 3}));
  EXPECT_TRUE(awaited.Settle({.log = 7, .taken = 4}));
  EXPECT_FALSE(awaited.Settle({.log = 7, .taken = 5}));
  const std::vector<uint8_t> late_answer = {1};
  EXPECT_TRUE(awaited.Settle({.log = 7, .taken = 5, .calls = late_answer}));
  EXPECT_FALSE(awaited.Settle({.log = 7, .taken = 5}));
}

}  // namespace
}  // namespace mirrorbus::broker
