#include "tests/unit/schema/schema_text.h"

namespace mirrorbus::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct Change {
  std::string before;
  std::string after;
  std::string cause;
};

TEST(Compatible, AllowsSafeChangesBothWays) {
  const std::vector<Change> changes = {
      {"table T { a:int; }", "table T { a:int; b:string (required); }"},
      {"table T { a:int; }", "table T { renamed:int; }"},
      {"table T { a:int; b:int; }", "table T { b:int (id: 1); a:int (id: 0); }"},
      {"table T { a:int; b:int; }", "table T { a:int (deprecated); b:int; }"},
      {"table T { a:int; }", "table T { old_a:int (deprecated); a:string; }"},
      {"table T { a:int = 1; }", "table T { a:int = 2; }"},
      {"table T { a:int (key); }", "table T { b:int (key); }"},
      {"enum E:byte { A } table T { e:E; }", "enum F:byte { Z, B } table T { e:F; }"},
      {"struct S { a:int; } table T { s:S; }", "struct R { b:int; } table T { s:R; }"},
      {"table N { t:T; } table T { n:[N]; }", "table N { t:T; x:int; } table T { n:[N]; }"},
      {"union U { T } table T { u:U; }", "union U { T, S:string } table T { u:U; }"},
      {"union U { T } table T { u:U; a:int; }",
       "union U { T } table T { u:U (deprecated); a:int; }"}};
  for (const Change& change : changes) {
    SCOPED_TRACE(change.after);
    const auto before = TypeFrom(change.before);
    const auto after = TypeFrom(change.after);
    for (const auto& [ours, theirs] : {std::pair(before, after), std::pair(after, before)}) {
      EXPECT_EQ(Message(schema::CheckCompatible(*ours, *theirs)), "");
      const auto merged = Must(schema::MergeTypes(*ours, *theirs));
      EXPECT_EQ(Message(schema::CheckCompatible(*merged, *before)), "");
      EXPECT_EQ(Message(schema::CheckCompatible(*merged, *after)), "");
    }
  }
}

TEST(Compatible, RefusesUnsafeChangesBothWays) {
  const std::vector<Change> changes = {
      {"table T { a:int; }", "table T { a:uint; }",
       "T.a: the type differs: `a:int (id: 0)` against `a:uint (id: 0)`"},
      {"table T { a:int; }", "table T { a:[int]; }", "`a:[int] (id: 0)`"},
      {"table T { a:int; }", "table T { a:int = null; }", "`a:int = null (id: 0)`"},
      {"table T { a:int; }", "table T { b:int; a:int; }",
       "T.a: the id differs: `a:int (id: 0)` against `a:int (id: 1)`"},
      {"table T { a:int (deprecated); b:int; }", "table T { b:int; a:int (deprecated); }",
       "`a (id: 0, deprecated)` against `a (id: 1, deprecated)`"},
      {"table T { a:int; }", "union U { T } table T { u:U; }", "a union takes two"},
      {"table T { a:int (key); }", "table T { a:int; }", "`a:int (id: 0)` against `no key`"},
      {"table T { a:int (key); b:int; }", "table T { a:int; b:int (key); }", "the key differs"},
      {"table T { a:float; }", "table T { a:float (min: 0, max: 1, precision: 0.1); }",
       "`a:float (id: 0, min: 0, max: 1, precision: 0.1)`"},
      {"struct S { a:int; } table T { s:S; }", "struct S { a:int; b:int; } table T { s:S; }",
       "T.s: the struct differs: `S { a:int; } of 4 bytes"},
      {"struct S { a:int; } table T { s:S; }", "struct S { a:float; } table T { s:S; }", "S.a"},
      {"struct S { a:int; b:int; } table T { s:S; }", "struct S { b:int; a:int; } table T { s:S; }",
       "S.a: the id differs"},
      {"enum E:byte { A } table T { e:E; }", "enum E:int { A } table T { e:E; }", "underlying"},
      {"enum E:byte { A, B } table T { e:E; }", "enum E:byte { A, X, B } table T { e:E; }",
       "`E.B = 1` against `E.B = 2`"},
      {"union U { A:T } table T { u:U; }", "union U { A:string } table T { u:U; }", "U.A"},
      {"table N { a:int; } table T { n:[N]; }", "table N { a:long; } table T { n:[N]; }", "N.a"},
      {"table N { a:int; } table T { n:N; }", "table N { a:int = 1; } table T { n:N; }",
       "N.a: the default"},
      {"table T { a:int; t:T; }", "table T { a:int = 1; t:T; }", "T.a: the default"},
      {"table T {}", "namespace n; table T {}", "T and n.T are different types"}};
  for (const Change& change : changes) {
    SCOPED_TRACE(change.after);
    const auto before = TypeFrom(change.before);
    const auto after = TypeFrom(change.after);
    EXPECT_THAT(Message(schema::CheckCompatible(*before, *after)), HasSubstr(change.cause));
    EXPECT_FALSE(schema::CheckCompatible(*after, *before).ok());
    EXPECT_FALSE(schema::MergeTypes(*before, *after).ok());
  }
}

TEST(Merge, HoldsWhatEitherSideHolds) {
  const auto ours = TypeFrom(
      "enum E:byte { A } table N { e:E; }"
      "table T { gone:int (deprecated); k:int (key); n:N; mine:int = 1; }");
  const auto theirs = TypeFrom(
      "enum E:byte { A, B } table N { e:E; s:string; } table M {}"
      "table T { gone:int; key:int (key); n:N; mine:int = 2; m:M; }");
  const auto merged = Must(schema::MergeTypes(*ours, *theirs));
  std::vector<std::string> fields;
  for (const auto& field : merged->fields) fields.push_back(schema::Describe(*merged, field));
  EXPECT_THAT(fields, ElementsAre("gone:int (id: 0)", "k:int (id: 1)", "n:N (id: 2)",
                                  "mine:int = 1 (id: 3)", "m:M (id: 4)"));
  EXPECT_EQ(merged->key, 1);
  const schema::Composite& nested = merged->CompositeOf(merged->fields[2].type);
  ASSERT_EQ(nested.fields.size(), 2);
  EXPECT_EQ(merged->EnumOf(nested.fields[0].type).values.size(), 2);
  EXPECT_EQ(Must(schema::MergeTypes(*theirs, *ours))->descriptor, theirs->descriptor);
}

}  // namespace
}  // namespace mirrorbus::test
