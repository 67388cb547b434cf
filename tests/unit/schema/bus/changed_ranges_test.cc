// What a listener hears of the changes to a vector.
#include "tests/unit/schema/bus/bus_fixture.h"
#include "tests/unit/schema/random_values.h"

namespace mirrorbus::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class ChangedRanges : public BusFixture {
 protected:
  using Field = zoo::mb::AnimalField;

  ChangedRanges() {
    seen_.OnChange([this](const Change<zoo::Animal>& change) {
      ranges_ = change.ChangedRanges(Field::reals);
    });
  }

  // Those of the next commit's one change.
  std::vector<ElementRange> Heard() {
    ranges_.reset();
    EXPECT_TRUE(Deliver(publisher_, mirror_));
    return ranges_.value();
  }

  Publisher publisher_ = Must(publishing_.Publish<zoo::Animal>("zoo"));
  Mirror mirror_ = Must(reading_.Subscribe<zoo::Animal>("zoo"));
  PublishedCollection<zoo::Animal>& animals_ = publisher_.Collection<zoo::Animal>();
  MirroredCollection<zoo::Animal>& seen_ = mirror_.Collection<zoo::Animal>();
  std::optional<std::vector<ElementRange>> ranges_;
};

TEST_F(ChangedRanges, FollowAVectorThroughItsLife) {
  Must(animals_.Put({.name = "a", .reals = std::vector<double>(10'000)}));
  EXPECT_THAT(Heard(), ElementsAre(ElementRange{0, 10'000}));
  auto animal = animals_.Edit("a");
  animal.set_reals_at(5, 1).set_reals_range(5'023, {1, 2, 3});  // The second spans two blocks.
  EXPECT_THAT(Heard(), ElementsAre(ElementRange{5, 1}, ElementRange{5'023, 3}));
  animal.set_i16(1);
  EXPECT_THAT(Heard(), IsEmpty());
  animal.resize_reals(10'002);
  EXPECT_THAT(Heard(), ElementsAre(ElementRange{10'000, 2}));
  animal.resize_reals(6);
  EXPECT_THAT(Heard(), IsEmpty());
  animal.set_reals({0, 0, 7, 0, 0, 1});
  EXPECT_THAT(Heard(), ElementsAre(ElementRange{2, 1}));
  animal.clear_reals();
  EXPECT_THAT(Heard(), IsEmpty());
  animal.set_reals({0});
  EXPECT_THAT(Heard(), ElementsAre(ElementRange{0, 1}));
  animals_.Remove("a");
  EXPECT_THAT(Heard(), IsEmpty());
}

TEST_F(ChangedRanges, KeepACopyUpToDate) {
  std::vector<double> copy;
  seen_.OnChange([&copy](const Change<zoo::Animal>& change) {
    const auto reals = change.entity().reals();
    const std::vector<double> old = copy;
    copy.resize(reals.size(), -1);
    for (const auto [first, count] : change.ChangedRanges(Field::reals)) {
      for (size_t i = first; i < first + count; ++i) copy.at(i) = reals[i];
    }
    if (change.kind() == ChangeKind::kUpdated) {
      EXPECT_EQ(change.before().reals().ToVector(), old);
    }
  });
  RandomValues random(8);
  auto animal = animals_.Edit(Must(animals_.Put({.name = "a"})));
  for (int commit = 1; commit <= 100; ++commit) {
    for (int edit = 0; edit < 3; ++edit) {
      if (animal.reals().empty() || random.Between(0, 4) == 0)
        animal.resize_reals(random.Between(1, commit % 5 == 0 ? 3 : 500));
      animal.set_reals_at(random.Between(0, animal.reals().size() - 1), commit);
    }
    if (commit % 10 == 0) mirror_.RequestBaseline();
    ASSERT_TRUE(Deliver(publisher_, mirror_));
    ASSERT_EQ(copy, animal.reals().ToVector()) << commit;
  }
}

}  // namespace
}  // namespace mirrorbus::test
