// What a history does when it is full.
#include "lib/state/stamps/history.h"

#include <gtest/gtest.h>

#include "tests/lib/origin.h"

namespace mirrorbus::test {
namespace {

TEST(History, IsMergedRatherThanDroppedWhileAStreamLives) {
  for (const bool streaming : {false, true}) {
    Origin origin(4096);
    for (int i = 0; i < 10; ++i) origin.Put(std::to_string(i), 0);
    state::Store mirror(UnitOrigin());
    ASSERT_TRUE(Apply(origin.Commit(), mirror).ok());
    if (streaming)
      origin.source.Answer({.kind = sync::RequestKind::kDigests, .epoch = kEpoch}, 1, {});
    for (uint16_t hp = 1; hp < 500; ++hp) {
      origin.Put(std::to_string(hp % 10), hp);
      origin.Commit();
      // The limit, room for two records, and two stamps for each entity: an id and four bounds.
      ASSERT_LE(origin.source.history().bytes(), 2 * 4096U + 10 * 2 * (8 + 4));
    }
    EXPECT_EQ(origin.source.history().oldest_base() == 1, streaming);
    ASSERT_TRUE(Apply(origin.source.Push(1), mirror).ok());
    EXPECT_EQ(Dump(mirror) == Dump(origin.store()), streaming);
  }
}

}  // namespace
}  // namespace mirrorbus::test
