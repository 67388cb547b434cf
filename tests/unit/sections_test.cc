// One cell's share of a delta that covers several commits.
#include "brokers/topic/views/sections.h"

#include <gtest/gtest.h>

#include "lib/wire/groups/group_writer.h"
#include "tests/lib/origin.h"

namespace mirrorbus::test {
namespace {

class SectionsTest : public testing::Test {
 protected:
  static constexpr Cell kViewed = 1;
  static constexpr Cell kOther = 2;

  SectionsTest() {
    Move(origin_.Put("a", 1), kViewed);
    Move(origin_.Put("b", 1), kViewed);
    origin_.Commit();
    index_.Activate(origin_.store());
    cell_ = index_.AddViewer(kViewed, nullptr).first;
  }

  void Move(uint8_t* row, Cell cell) {
    origin_.table().Touch(row);
    state::Save(row + detail::kRowCell, cell);
  }
  // A viewer that keeps up has each commit's stamps listed at once.
  void Commit() {
    state::ChangeSet changes;
    origin_.draft.Commit(0, 0, changes);
    index_.Update(changes, std::nullopt);
    origin_.source.Advance(changes, nullptr, {});
    sections_.Clear();
    sections_.Changes(*cell_, origin_.store().head.commit - 1);
  }
  void ExpectSinceTheFirstCommit(state::ChangeSetBuilder& expected) {
    state::ChangeSet changes;
    expected.Finish(0, changes);
    wire::Section section;
    wire::EncodeGroups(origin_.store(), changes, SIZE_MAX, section);
    EXPECT_TRUE(std::ranges::equal(sections_.Changes(*cell_, 1).bytes, section.bytes()));
  }

  Origin origin_;
  broker::CellIndex index_{[](const state::Store&) { return false; }};
  broker::Sections sections_{origin_.source, index_};
  const broker::CellIndex::Entry* cell_ = nullptr;
};

TEST_F(SectionsTest, AnEntityThatLeftShowsNoneOfItsLaterValues) {
  const state::Id a = state::IdOf(origin_.Put("a", 2));
  const state::Id b = state::IdOf(origin_.Put("b", 2));
  Commit();
  Move(origin_.Put("a", 3), PrivateCellOf(ClientId{5}));
  origin_.Put("b", 3);
  Commit();

  state::ChangeSetBuilder expected;
  expected.Depart(state::GroupKind::kMoved, a, kViewed);
  expected.SelectFields(origin_.table(), std::array{uint64_t{1} << kHp});
  expected.Update({&b, 1})[0] = 2;
  ExpectSinceTheFirstCommit(expected);
}

TEST_F(SectionsTest, EachCellAndBaseKeepsItsOwnSection) {
  const broker::CellIndex::Entry* other = index_.AddViewer(kOther, nullptr).first;
  origin_.Put("a", 2);
  Commit();
  origin_.Put("b", 2);
  Commit();
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(sections_.Changes(*other, 2).work, 0U);
    EXPECT_EQ(sections_.Changes(*cell_, 2).work, 1U);
    EXPECT_EQ(sections_.Changes(*cell_, 1).work, 2U);
    EXPECT_EQ(sections_.Contents(*cell_).work, 2 * wire::kWorkPerWholeEntity);
  }
}

TEST_F(SectionsTest, ARelayKnowsWhatWasDestroyedInAnotherCell) {
  origin_.store().view = state::CellSet{kViewed, kOther};
  const state::Id a = state::IdOf(origin_.Find("a"));
  const state::Id b = state::IdOf(origin_.Find("b"));
  Move(origin_.Find("a"), kOther);
  Move(origin_.Find("b"), kOther);
  Commit();
  origin_.Remove("a");
  Commit();

  state::ChangeSetBuilder expected;
  expected.Depart(state::GroupKind::kDestroyed, a, kViewed);
  expected.Depart(state::GroupKind::kMoved, b, kViewed);
  ExpectSinceTheFirstCommit(expected);
}

}  // namespace
}  // namespace mirrorbus::test
