// FlatBuffers' own test schemas, all in one translation unit.
#include <algorithm>

#include "tests/unit/schema/schema_text.h"

#ifdef CORPUS_DIR
#include "absl/strings/str_replace.h"
#include "arrays_test_mirrorbus.h"
#include "evolution_v1_mirrorbus.h"
#include "evolution_v2_mirrorbus.h"
#include "include_test1_mirrorbus.h"
#include "include_test2_mirrorbus.h"
#include "keyword_test_mirrorbus.h"
#include "monster_extra_mirrorbus.h"
#include "monster_test_mirrorbus.h"
#include "namespace_test1_mirrorbus.h"
#include "namespace_test2_mirrorbus.h"
#include "optional_scalars_mirrorbus.h"
#include "union_vector_mirrorbus.h"
#include "walker_mirrorbus.h"
#endif

namespace mirrorbus::test {
namespace {

#ifdef CORPUS_DIR

using ::testing::EndsWith;

template <class Tag>
void ExpectTypedCodeMatchesItsDescriptor() {
  const auto type = Must(schema::ReadDescriptor(Traits<Tag>::Descriptor()));
  SCOPED_TRACE(type->name);
  detail::Record record;
  ASSERT_EQ(Message(Traits<Tag>::Encode({}, record)), "");
  for (size_t i = 0; i < type->fields.size(); ++i) {
    const schema::Field& field = type->fields[i];
    if (field.storage != schema::Storage::kFixed) continue;
    EXPECT_TRUE(std::ranges::equal(*record.Get(i), *field.default_value)) << field.name;
  }
}

template <class... Tags>
void ExpectAllMatch() {
  (ExpectTypedCodeMatchesItsDescriptor<Tags>(), ...);
}

TEST(Corpus, EverySchemaGivesWorkingCode) {
  ExpectAllMatch<MyGame::Example::ArrayTable, Evolution::V1::Root, Evolution::V2::Root, TableA,
                 MyGame::OtherNameSpace::TableB, KeywordTest::KeywordsInTable, MyGame::MonsterExtra,
                 MyGame::Example::Monster, NamespaceA::NamespaceB::TableInNestedNS,
                 NamespaceA::TableInFirstNS, NamespaceC::TableInC, NamespaceA::SecondTableInA,
                 optional_scalars::ScalarStuff, Movie, crowd::Walker>();
}

schema::TypePtr InOneNamespace(const std::string& version, const std::string& type_of_i) {
  const std::string text = ReadFile(CORPUS_DIR "/evolution_test/evolution_v" + version + ".fbs");
  return TypeFrom(absl::StrReplaceAll(text, {{".V" + version, ""}, {"i:uint", "i:" + type_of_i}}),
                  "Root");
}

TEST(Corpus, EvolutionIsRefusedForOneFieldAlone) {
  const auto v1 = InOneNamespace("1", "int");
  EXPECT_THAT(Message(schema::CheckCompatible(*v1, *InOneNamespace("2", "uint"))),
              EndsWith("incompatible: Evolution.Root.i: the type differs: "
                       "`i:int = 1234 (id: 9)` against `i:uint = 1234 (id: 9)`"));
  EXPECT_EQ(Message(schema::CheckCompatible(*v1, *InOneNamespace("2", "int"))), "");
}

TEST(Corpus, EachVersionReadsTheOthersNestedValues) {
  namespace v1 = Evolution::V1::mb;
  namespace v2 = Evolution::V2::mb;
  codec::Encoder out;
  codec::TableCodec<v2::Root>::Write(out, {.c = v2::Union::FromTableC({.a = 1}),
                                           .e = v2::TableA{.b = 2, .c = "new"},
                                           .ff = {.a = 3},
                                           .l = 4});
  const v1::Root old = codec::TableCodec<v1::Root>::Read(out.bytes(), 1);
  EXPECT_TRUE((old == v1::Root{.e = v1::TableA{.b = 2}, .f = {.a = 3}}));

  codec::Encoder back;
  codec::TableCodec<v1::Root>::Write(back, {.a = 1, .c = v1::Union::FromTableB({.a = 5})});
  EXPECT_TRUE((codec::TableCodec<v2::Root>::Read(back.bytes(), 1) ==
               v2::Root{.c = v2::Union::FromTableB({.a = 5})}));
}

#else

TEST(Corpus, IsPresent) { GTEST_SKIP() << "../shared/corpus is not beside this checkout"; }

#endif

}  // namespace
}  // namespace mirrorbus::test
