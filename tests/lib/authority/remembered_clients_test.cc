#include "lib/authority/remembered_clients.h"

#include <gmock/gmock.h>

#include <set>

#include "tests/lib/authority/client_records.h"

namespace mirrorbus::client {
namespace {

using std::chrono::seconds;
using testing::ElementsAre;

struct RememberedClientsTest : testing::Test, ClientRecords {
  // The client leaves, after this many of its writes were taken, and a second passes.
  void Leave(uint64_t client, uint64_t taken) {
    ASSERT_TRUE(records.Put({.client = client, .taken = taken}).ok());
    remembered.OnLeft(client);
    net.Advance(seconds(1));
  }
  std::set<uint64_t> Kept() {
    remembered.Expire();
    std::set<uint64_t> kept;
    for (const auto record : records) kept.insert(record.client());
    return kept;
  }

  RememberedClients remembered{bus.network(), writer, /*retention=*/seconds(60), /*limit=*/2};
};

TEST_F(RememberedClientsTest, ForgetsFirstThoseThatNeverWroteAndThenTheOldest) {
  Leave(1, 5);
  Leave(2, 0);
  Leave(3, 5);
  EXPECT_THAT(Kept(), ElementsAre(1, 3));
  Leave(4, 5);
  EXPECT_THAT(Kept(), ElementsAre(3, 4));
  EXPECT_EQ(remembered.evicted(), 2U);
}

TEST_F(RememberedClientsTest, ForgetsAClientAfterTheRetentionUnlessItHasReturned) {
  Leave(1, 5);
  Leave(2, 5);
  remembered.OnReturned(2);
  net.Advance(seconds(57));
  EXPECT_THAT(Kept(), ElementsAre(1, 2));
  net.Advance(seconds(10));
  EXPECT_THAT(Kept(), ElementsAre(2));
  EXPECT_EQ(remembered.evicted(), 0U);
}

}  // namespace
}  // namespace mirrorbus::client
