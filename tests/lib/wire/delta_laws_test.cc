// The laws of deltas and digests, on random histories.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <random>

#include "tests/lib/origin.h"

namespace mirrorbus::test {
namespace {

// Each number is one edit, and each list one commit.
using Script = std::vector<std::vector<uint32_t>>;

void Edit(Origin& origin, uint32_t seed) {
  std::minstd_rand random(seed + 1);
  random.discard(2);
  const std::string name = std::to_string(random() % 6);
  const uint32_t choice = random() % 8;
  uint8_t* row = origin.Find(name);
  state::Table& table = origin.table();
  if (row == nullptr || choice < 2) {
    origin.Put(name, random() % 2);
  } else if (choice == 2) {
    origin.Remove(name);
  } else if (choice == 3) {
    table.Touch(row);
    state::Save<Cell>(row + detail::kRowCell, random() % 2);
  } else if (choice == 4) {
    table.Write(row, kNote, BytesOf(std::string(random() % 30, 'n')));
  } else if (const size_t size = table.Read(row, kVoxels).value_or(state::Bytes()).size();
             choice == 5 || size == 0) {
    table.Resize(row, kVoxels, random() % 2 == 0 ? random() % 20 : random() % 1500);
  } else {
    const size_t at = random() % size;
    table.WriteRange(row, kVoxels, at,
                     BytesOf(std::string(1 + random() % (size - at), 'a' + random() % 2)));
  }
}

// A history, and for each commit its own frame and its state.
struct Played {
  explicit Played(const Script& script) {
    for (const auto& edits : script) {
      for (const uint32_t edit : edits) Edit(origin, edit);
      frames.push_back(origin.Commit());
      states.push_back(Dump(origin.store()));
    }
  }
  std::unique_ptr<state::Store> MirrorAt(size_t commit) const {
    auto mirror = std::make_unique<state::Store>(UnitOrigin());
    for (size_t i = 0; i < commit; ++i) RC_ASSERT(Apply(frames[i], *mirror).ok());
    return mirror;
  }
  void AssertPresent(const state::Store& mirror) {
    RC_ASSERT(Dump(mirror) == states.back());
    RC_ASSERT(mirror.Digest() == origin.store().head.digest);
  }

  Origin origin;
  std::vector<wire::Body> frames;
  std::vector<std::string> states;
};

Script AnyScript() { return *rc::gen::resize(16, rc::gen::nonEmpty<Script>()); }
size_t Between(size_t least, size_t most) {
  return *rc::gen::resize(100, rc::gen::inRange(least, most + 1));
}

template <class Law>
void Check(Law law) {
  rc::detail::TestParams params;
  params.seed = 1;
  params.maxSuccess = 200;
  const auto result = rc::detail::checkTestable(law, rc::detail::TestMetadata(), params);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.template is<rc::detail::SuccessResult>()) << message.str();
}

TEST(Algebra, ADeltaTakesItsBaseOrAnyLaterCommitToItsTarget) {
  Check([] {
    Played played(AnyScript());
    const size_t base = Between(0, played.frames.size());
    const auto mirror = played.MirrorAt(Between(base, played.frames.size()));
    RC_ASSERT(Apply(played.origin.source.Push(base), *mirror).ok());
    played.AssertPresent(*mirror);
  });
}

TEST(Algebra, ADeltaAppliedTwiceOrAnEmptyOneChangesNothing) {
  Check([] {
    Played played(AnyScript());
    const size_t base = Between(0, played.frames.size());
    const auto mirror = played.MirrorAt(base);
    const wire::Body delta = played.origin.source.Push(base);
    for (const wire::Body& frame : {delta, delta, played.origin.Commit()}) {
      RC_ASSERT(Apply(frame, *mirror).ok());
      played.AssertPresent(*mirror);
    }
  });
}

TEST(Algebra, TwoDeltasInTurnEqualTheOneThatSpansBoth) {
  Check([] {
    Script script = AnyScript();
    const size_t middle = script.size();
    const size_t base = Between(0, middle);
    const wire::Body first = Played(script).origin.source.Push(base);
    for (const auto& edits : AnyScript()) script.push_back(edits);
    Played played(script);
    const auto stepwise = played.MirrorAt(base);
    const auto spanning = played.MirrorAt(base);
    RC_ASSERT(Apply(first, *stepwise).ok() &&
              Apply(played.origin.source.Push(middle), *stepwise).ok());
    RC_ASSERT(Apply(played.origin.source.Push(base), *spanning).ok());
    played.AssertPresent(*stepwise);
    played.AssertPresent(*spanning);
  });
}

TEST(Algebra, TheDigestIgnoresOrderAndEqualsOneMadeFromScratch) {
  Check([] {
    Played played(AnyScript());
    const state::Table& table = played.origin.table();
    std::vector<const uint8_t*> rows;
    for (const uint8_t* row = table.From(0); row != nullptr;
         row = table.From(state::SlotOf(row) + 1))
      rows.push_back(row);
    std::shuffle(rows.begin(), rows.end(), std::minstd_rand(Between(1, 1000)));
    state::Store fresh(UnitOrigin());
    for (const uint8_t* row : rows) {
      uint8_t* copy = fresh.table(0).Create(state::IdOf(row), state::CellOf(row));
      for (uint32_t column = 0; column < table.columns().size(); ++column)
        fresh.table(0).Write(copy, column, table.Read(row, column));
      fresh.table(0).RehashFromScratch(copy);
    }
    played.AssertPresent(fresh);
  });
}

TEST(Algebra, OpenEditsReachNobodyAndCanBeAbandoned) {
  Check([] {
    Played played(AnyScript());
    for (const uint32_t edit : *rc::gen::resize(16, rc::gen::arbitrary<std::vector<uint32_t>>()))
      Edit(played.origin, edit);
    state::Store joiner(UnitOrigin());
    const sync::Request join{.kind = sync::RequestKind::kBaseline, .epoch = kEpoch};
    RC_ASSERT(Apply(played.origin.source.Answer(join, 0, {})->frame, joiner).ok());
    played.AssertPresent(joiner);

    played.origin.draft.Abandon();
    played.origin.Commit();
    played.AssertPresent(played.origin.store());
    played.AssertPresent(joiner);
  });
}

}  // namespace
}  // namespace mirrorbus::test
