// What a false invariant does.
#include "schemas/invariant.h"

#include <gtest/gtest.h>

#include <csignal>

#include "lib/state/stamps/history.h"

namespace mirrorbus::test {
namespace {

void AppendOneCommitTwice(bool checked) {
  const bool before = check_invariants.exchange(checked);
  state::History history;
  state::ChangeSet changes;
  history.Append(changes, {.commit = 1});
  history.Append(changes, {.commit = 1});
  check_invariants = before;
}

TEST(InvariantDeathTest, AFalseOneAbortsAndNamesItselfOnlyWhileChecksAreOn) {
  EXPECT_EXIT(AppendOneCommitTwice(/*checked=*/true), testing::KilledBySignal(SIGABRT),
              "history.cc:[0-9]+: this invariant is false: head.commit > newest");
  AppendOneCommitTwice(/*checked=*/false);
}

}  // namespace
}  // namespace mirrorbus::test
