// What history a source keeps.
#include <gtest/gtest.h>

#include "tests/lib/origin.h"

namespace mirrorbus::test {
namespace {

TEST(TopicSource, AStreamOfASmallBusyTopicCanCloseThoughHistoryHasNoRoom) {
  Origin origin(/*history_bytes=*/0);
  origin.Put("a", 0);
  origin.Commit();
  origin.source.PinHistory(/*sender_id=*/1, /*commit=*/1, {});
  for (uint16_t hp = 1; hp <= 100; ++hp) {
    origin.Put("a", hp);
    origin.Commit();
    ASSERT_TRUE(origin.source.Delta(1, sync::RequestKind::kClose)) << "after " << hp << " commits";
  }
}

}  // namespace
}  // namespace mirrorbus::test
