#include "lib/authority/mutation_queue.h"

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "tests/lib/authority/client_records.h"

namespace mirrorbus::client {
namespace {

using testing::ElementsAre;

// Clients 1 and 2 have records. The mutators "a" to "c" note that they ran, and "wait" defers.
struct MutationQueueTest : testing::Test, ClientRecords {
  static constexpr uint64_t kLog = 9;

  void SetUp() override {
    runner.on_resume = [] {};
    for (const uint64_t client : {1, 2})
      ASSERT_TRUE(records.Put({.client = client, .log = kLog}).ok());
    for (const std::string name : {"a", "b", "c", "wait"}) {
      const auto run = [this, name](Transaction& transaction, const detail::RowView&) {
        ran.push_back(name);
        if (name == "wait") deferred = transaction.Defer();
        return absl::OkStatus();
      };
      ASSERT_TRUE(runner.Add(name, Traits<builtin::MapWrite>::Descriptor(), run).ok());
    }
  }
  void Receive(uint64_t client, uint64_t first, const std::vector<std::string>& mutators,
               uint64_t log = kLog) {
    fb::InputsT note{.client = client, .log = log, .first = first, .round = 3};
    for (const std::string& name : mutators) wire::LogEntry{true, name}.AppendTo(note.entries);
    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(fb::Inputs::Pack(builder, &note));
    queue.OnNote(*flatbuffers::GetRoot<fb::Inputs>(builder.GetBufferPointer()));
    queue.Deliver();
  }

  bool closed = false;
  MutatorRunner runner{/*authority=*/true, [](state::Bytes) { return nullptr; }};
  MutationQueue queue{bus, /*epoch=*/1, writer, runner, closed};
  std::vector<std::string> ran;
  Deferred deferred;
};

TEST_F(MutationQueueTest, TakesEachEntryOfTheRecordsLogOnce) {
  Receive(1, 1, {"c"}, kLog + 1);
  Receive(1, 1, {"a", "b"});
  Receive(1, 2, {"b", "c"});
  EXPECT_THAT(ran, ElementsAre("a", "b", "c"));
  EXPECT_EQ(records.Edit(1).taken(), 3U);
}

TEST_F(MutationQueueTest, AsksForWhatIsMissingBeforeItTakesMore) {
  Receive(1, 2, {"b"});
  EXPECT_THAT(ran, ElementsAre());
  EXPECT_EQ(records.Edit(1).gap(), 3U);
  Receive(1, 1, {"a", "b"});
  EXPECT_THAT(ran, ElementsAre("a", "b"));
}

TEST_F(MutationQueueTest, TheRecordNamesOnlyPartsThatAreHeld) {
  Receive(1, 1, {"a", "mb.more", "mb.more"});
  EXPECT_EQ(records.Edit(1).last_part(), 3U);
  queue.Forget(1);
  Receive(1, 4, {"b"});
  EXPECT_EQ(records.Edit(1).gap(), 3U);
  EXPECT_LE(records.Edit(1).last_part(), records.Edit(1).taken());
  Receive(1, 2, {"mb.more", "mb.more", "b"});
  EXPECT_THAT(ran, ElementsAre("a", "b"));
}

TEST_F(MutationQueueTest, ADeferredMutationHoldsUpOnlyItsOwnClient) {
  Receive(1, 1, {"wait", "a"});
  Receive(2, 1, {"b"});
  EXPECT_THAT(ran, ElementsAre("wait", "b"));
  EXPECT_TRUE(queue.HasDeferredMutation(1));
  EXPECT_EQ(records.Edit(1).taken(), 0U);
  deferred.Resume([](Transaction&) { return absl::OkStatus(); });
  queue.Deliver();
  EXPECT_THAT(ran, ElementsAre("wait", "b", "a"));
  EXPECT_EQ(records.Edit(1).taken(), 2U);
}

}  // namespace
}  // namespace mirrorbus::client
