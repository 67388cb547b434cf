// A lazy value goes only to those who see its key, at the root and behind relays.
#include <optional>
#include <string>
#include <vector>

#include "lib/client/access.h"
#include "lib/client/mirror/mirror_core.h"
#include "lib/maps/maps.h"
#include "lib/writes/packed_value.h"
#include "tests/relay/fixture.h"

namespace mirrorbus::test {
namespace {

// The parameter says whether the clients are behind relays.
class LazyValues : public RelayTest, public testing::WithParamInterface<bool> {
 protected:
  void Start(bool assign_views) {
    const std::string relay = StartChain();
    clients_at_ = GetParam() ? relay : endpoint_;
    authority_ = ViaBroker()
                     .Publish<>(kTopic, {.authority = true,
                                         .assign_views = assign_views,
                                         .maps = true,
                                         .auto_commit = true})
                     .value();
    authority_->OnJoin([this, assign_views](ClientId client) {
      if (assign_views) Check(authority_->AssignView(client, {}));
    });
    Check(authority_->WaitLive(kPatience));
  }
  void Put(Cell cell, const std::string& key, const std::string& value) {
    Check(authority_->Map("m", {.cell = cell, .lazy = true})->Put(key, value));
    Check(authority_->Commit());
  }
  Mirror Join() {
    Mirror mirror = Via(clients_at_).Subscribe<>(kTopic, {.join = true, .maps = true}).value();
    CatchUp(mirror);
    return mirror;
  }
  // Until it has a commit that was made after all its requests had arrived.
  void CatchUp(Mirror& mirror) {
    Check(mirror.Map("sync")->Increment("n"));
    EXPECT_TRUE(Until([&] { return mirror.pending_mutations() == 0; }));
  }
  static Cell CellOf(const std::string& value) {
    std::vector<uint8_t> packed;
    client::PackValue(value, packed);
    return state::LazyCell(client::LazyHash("m\x1Fk", packed));
  }
  // As a client would that does not use the library.
  static void Name(Mirror& mirror, const std::vector<Cell>& cells) {
    Check(detail::Access::CoreOf(mirror).SetView(state::MakeCellSet(cells)));
  }
  bool Has(Mirror& mirror, Cell cell) {
    CatchUp(mirror);
    return detail::Access::CoreOf(mirror).HasCell(cell);
  }

  std::string clients_at_;
  std::optional<Publisher> authority_;
};

TEST_P(LazyValues, ARightGuessOfAHiddenValueLooksLikeAWrongOne) {
  Start(/*assign_views=*/true);
  Put(7, "k", "yes");
  Mirror member = Join();
  Mirror stranger = Join();
  Check(authority_->AssignView(*member.client_id(), std::vector<Cell>{7}));
  // So a relay holds the value.
  EXPECT_TRUE(Until([&] { return member.Map("m")->Get("k") == MapValue("yes"); }));
  Name(stranger, {7, CellOf("yes"), CellOf("no")});
  EXPECT_FALSE(Has(stranger, CellOf("yes")));
  EXPECT_FALSE(Has(stranger, CellOf("no")));
  Put(7, "k", "no");
  EXPECT_FALSE(Has(stranger, CellOf("no")));

  Check(authority_->AssignView(*stranger.client_id(), std::vector<Cell>{7}));
  EXPECT_TRUE(Has(stranger, CellOf("no")));
  Check(authority_->AssignView(*stranger.client_id(), {}));
  EXPECT_FALSE(Has(stranger, CellOf("no")));
}

TEST_P(LazyValues, AValueFollowsItsMapIntoAPrivateCellAndOut) {
  Start(/*assign_views=*/false);
  Put(7, "k", "yes");
  Mirror mirror = Join();
  Name(mirror, {state::kPublicCells, CellOf("yes")});
  EXPECT_TRUE(Has(mirror, CellOf("yes")));
  // The same value again, so only the map's cell changes.
  Put(PrivateCell(1), "k", "yes");
  EXPECT_FALSE(Has(mirror, CellOf("yes")));
  Put(8, "k", "yes");
  EXPECT_TRUE(Has(mirror, CellOf("yes")));
  EXPECT_EQ(mirror.stats().divergences, 0U);
}

INSTANTIATE_TEST_SUITE_P(, LazyValues, testing::Bool());

}  // namespace
}  // namespace mirrorbus::test
