// Programs with an older schema write values that a newer one made.
#include "bindings/cli/json/entity_json.h"
#include "lib/dynamic/dynamic.h"
#include "lib/writes/input_codec.h"
#include "tests/unit/schema/bus/bus_fixture.h"

namespace mirrorbus::test {
namespace {

using ::testing::HasSubstr;

constexpr const char* kOlderCard = R"(
  table Style { width:int; }
  table Note { id:int (key); text:string; }
  table Tag { text:string; }
  table Box { side:int; }
  union Body { Box }
  table T (entity) { name:string (key); style:Style; notes:[Note]; tags:[Tag]; body:Body; })";

constexpr const char* kNewerCard = R"(
  struct Size { x:int; }
  table Style { width:int; dash:string; gap:Size; }
  table Note { id:int (key); text:string; by:string; }
  table Tag { text:string; hue:string; }
  table Box { side:int; fill:string; }
  table Ring { radius:int; }
  union Body { Box, Ring }
  table T (entity) {
    name:string (key); style:Style; notes:[Note]; tags:[Tag]; body:Body; owner:string; at:Size;
  })";

// JSON with single quotes, and the key added.
std::string CardText(std::string fields) {
  std::ranges::replace(fields, '\'', '"');
  return R"({"name":"a")" + (fields.empty() ? "" : "," + fields) + "}";
}

detail::Record CardRecord(const schema::EntityType& type, const std::string& fields) {
  cli::JsonDocument document;
  detail::Record record;
  const cli::Json json = Must(document.Parse(CardText(fields)));
  EXPECT_EQ(Message(cli::ReadEntity(type, json, cli::FieldsGiven::kAll, record)), "");
  return record;
}

// What `Put(view.ToValue())` writes.
detail::Record CopyOfRow(const detail::RowView& row) {
  detail::Record record;
  for (size_t i = 0; i < row.Type().fields.size(); ++i) record.Set(i, row.Stored(i));
  return record;
}

struct OlderWrite {
  const char* name;
  std::string stored;
  std::string written;
  std::string expected;
  std::string error;  // Part of it, if the write is refused.
};

std::vector<OlderWrite> OlderWrites() {
  const std::string notes = "'notes':[{'id':1,'by':'p'},{'id':2,'by':'q'}]";
  const std::string tags = "'tags':[{'text':'x','hue':'p'},{'text':'y','hue':'q'}]";
  const std::string ring = "'body_type':'Ring','body':{'radius':2}";
  return {
      {"AFieldOfTheEntity", "'style':{},'owner':'o'", "'style':{'width':2}",
       "'style':{'width':2},'owner':'o'"},
      {"ANestedTable", "'style':{'width':1,'dash':'d'}", "'style':{'width':2}",
       "'style':{'width':2,'dash':'d'}"},
      {"Structs", "'at':{'x':1},'style':{'gap':{'x':0}}", "'style':{'width':2}",
       "'at':{'x':1},'style':{'width':2,'gap':{'x':0}}"},
      {"ATableThatIsRemoved", "'style':{'width':1,'dash':'d'}", "", ""},
      {"KeyedElements", notes, "'notes':[{'id':3},{'id':2,'text':'t'}]",
       "'notes':[{'id':3},{'id':2,'text':'t','by':'q'}]"},
      {"ElementsThatMove", tags, "'tags':[{'text':'z'},{'text':'y'},{'text':'x'}]",
       "'tags':[{'text':'z'},{'text':'y','hue':'q'},{'text':'x','hue':'p'}]"},
      {"AnElementThatIsRemoved", tags, "'tags':[{'text':'y'}]", "'tags':[{'text':'y','hue':'q'}]"},
      {"AnElementChangedInPlace", tags, "'tags':[{'text':'x'},{'text':'z'}]",
       "'tags':[{'text':'x','hue':'p'},{'text':'z','hue':'q'}]"},
      {"ElementsThatCannotBeToldApart", tags, "'tags':[{'text':'z'}]", tags, "T.tags holds parts"},
      {"AUnionsMember", "'body_type':'Box','body':{'side':1,'fill':'f'}",
       "'body_type':'Box','body':{'side':2}", "'body_type':'Box','body':{'side':2,'fill':'f'}"},
      {"AnUnknownMemberLeftAsNone", ring, "'tags':[]", "'tags':[]," + ring},
      {"AnUnknownMemberOverwritten", ring, "'body_type':'Box','body':{}", ring,
       "T.body holds a union member"},
  };
}

class UnknownParts : public BusFixture, public ::testing::WithParamInterface<OlderWrite> {
 protected:
  Publisher Publish(const schema::TypePtr& type, const PublishOptions& options) {
    Publisher publisher = Must(dynamic::Publish(publishing_, "cards", {{type}, options}));
    EXPECT_EQ(Message(publisher.WaitLive(kPatience)), "");
    return publisher;
  }
  Publisher PublishNewer(const PublishOptions& options = {}) {
    Publisher publisher = Publish(newer_, options);
    Must(dynamic::Writer(publisher, 0).Put(CardRecord(*newer_, GetParam().stored), {}));
    EXPECT_EQ(Message(publisher.Commit()), "");
    return publisher;
  }
  Publisher TakeOverAsOlder() {
    {
      Publisher newer = PublishNewer();
      EXPECT_TRUE(Until([&] { return newer.unacked_commits() == 0; }));
    }
    return Publish(older_, {.take_over = true});
  }
  Mirror JoinAsOlder() {
    return Must(dynamic::Subscribe(reading_, "cards", {{older_}, {.join = true}}));
  }
  absl::Status Mutate(Mirror& mirror) {
    std::optional<Outcome> outcome;
    EXPECT_EQ(Message(dynamic::Mutate(mirror, "put", *older_, written_,
                                      [&](const Outcome& ended) { outcome = ended; })),
              "");
    EXPECT_TRUE(Until([&] { return outcome.has_value(); }));
    return outcome.value().reason;
  }
  static detail::RawMutator Putting(const schema::TypePtr& type) {
    return [type](Transaction& tx, const detail::RowView& arguments) {
      dynamic::RowsOf(tx, *type).Put(CopyOfRow(arguments), {});
      return absl::OkStatus();
    };
  }

  void Expect(Publisher& publisher, const absl::Status& status, const std::string& expected) {
    EXPECT_EQ(status.ok(), GetParam().error.empty()) << status;
    EXPECT_THAT(Message(status), HasSubstr(GetParam().error));
    const Mirror whole = Must(reading_.Subscribe<>("cards"));
    ASSERT_EQ(Message(publisher.Commit()), "");
    ASSERT_TRUE(Until([&] {
      return whole.state() == MirrorState::kVerified &&
             whole.last_commit().number >= publisher.last_commit().number;
    }));
    const detail::RowView row = dynamic::Collections(whole)[0]->From(0);
    const detail::Record wanted = CardRecord(*newer_, expected);
    std::string held_text;
    std::string wanted_text;
    cli::WriteEntity(
        row.Type(), [&](size_t field) { return row.Stored(field); }, held_text);
    cli::WriteEntity(
        *newer_, [&](size_t field) { return wanted.Get(field); }, wanted_text);
    EXPECT_EQ(held_text, wanted_text);
  }

  const schema::TypePtr older_ = TypeFrom(kOlderCard);
  const schema::TypePtr newer_ = TypeFrom(kNewerCard);
  const detail::Record written_ = CardRecord(*older_, GetParam().written);
};

TEST_P(UnknownParts, SurviveAnOlderPublishersPut) {
  Publisher older = TakeOverAsOlder();
  Expect(older, dynamic::Writer(older, 0).Put(written_, {}).status(), GetParam().expected);
}

TEST_P(UnknownParts, SurviveAnOlderPublishersSetters) {
  Publisher older = TakeOverAsOlder();
  const detail::RowWriter& rows = dynamic::Writer(older, 0);
  detail::RowEditor editor = rows.Edit(rows.From(0).Id());
  for (size_t i = 1; i < older_->fields.size(); ++i) editor.Store(i, written_.Get(i));
  Expect(older, older.Commit(), GetParam().expected);
}

TEST_P(UnknownParts, SurviveAnOlderAuthoritysMutator) {
  TakeOverAsOlder();
  Publisher older = Publish(older_, {.take_over = true, .authority = true, .auto_commit = true});
  ASSERT_EQ(Message(dynamic::AddMutator(older, "put", *older_, Putting(older_))), "");
  Mirror mirror = JoinAsOlder();
  Expect(older, Mutate(mirror), GetParam().expected);
}

TEST_P(UnknownParts, SurviveAnOlderClientsMutation) {
  Publisher newer = PublishNewer({.authority = true, .auto_commit = true});
  ASSERT_EQ(Message(dynamic::AddMutator(newer, "put", *newer_, Putting(newer_))), "");
  Mirror mirror = JoinAsOlder();
  ASSERT_EQ(Message(dynamic::AddMutator(mirror, "put", *older_, Putting(older_))), "");
  Expect(newer, Mutate(mirror), GetParam().expected);
}

TEST_P(UnknownParts, SurviveAnOlderClientsDeferredMutation) {
  Publisher newer = PublishNewer({.authority = true, .auto_commit = true});
  const auto defer = [this](Transaction& first, const detail::RowView& arguments) {
    first.Defer().Resume([this, record = CopyOfRow(arguments)](Transaction& tx) {
      dynamic::RowsOf(tx, *newer_).Put(record, {});
      return absl::OkStatus();
    });
    return absl::OkStatus();
  };
  ASSERT_EQ(Message(dynamic::AddMutator(newer, "put", *newer_, defer)), "");
  Mirror mirror = JoinAsOlder();
  Expect(newer, Mutate(mirror), GetParam().expected);
}

TEST_P(UnknownParts, SurviveAnOlderClientsInputButNotTheAuthoritysOwnPut) {
  Publisher newer = PublishNewer({.authority = true, .auto_commit = true});
  detail::RowWriter& rows = dynamic::Writer(newer, 0);
  std::optional<absl::Status> status;
  dynamic::OnInput(newer, *newer_, [&](ClientId, const detail::RowView& input) {
    status = rows.Put(CopyOfRow(input), {}).status();
  });
  Mirror mirror = JoinAsOlder();
  Must(dynamic::Send(mirror, *older_, written_));
  ASSERT_TRUE(Until([&] { return status.has_value(); }));
  Expect(newer, status.value(), GetParam().expected);

  Must(rows.Put(CardRecord(*newer_, GetParam().written), {}));
  Expect(newer, status.value(), GetParam().written);
}

INSTANTIATE_TEST_SUITE_P(, UnknownParts, ::testing::ValuesIn(OlderWrites()),
                         [](const auto& write) { return write.param.name; });

// Why the authority refuses an input; empty if it takes it.
std::string RefusalOf(const std::string& senders, const std::string& authoritys,
                      const std::string& fields) {
  const std::string entity = " table T { name:string; n:N; }";
  client::InputCodec sender(TypeFrom(senders + entity));
  client::InputCodec authority(TypeFrom(authoritys + entity));
  const bool taken =
      authority.Decode(Must(sender.Encode(CardRecord(sender.type(), fields), SIZE_MAX))).Exists();
  EXPECT_EQ(taken, authority.fault().ok());
  return Message(authority.fault());
}

TEST(NestedInputs, AnIncompatibleTypeIsRefusedByName) {
  EXPECT_THAT(RefusalOf("table N { a:int; }", "table N { a:float; }", "'n':{'a':1}"),
              HasSubstr("N.a is `a:float"));
  EXPECT_THAT(RefusalOf("table N { a:int = 1; }", "table N { a:int = 2; }", "'n':{}"),
              HasSubstr("N.a is `a:int = 2"));
  EXPECT_THAT(RefusalOf("table N { a:int; b:int; }", "table N { b:int; a:int; }", "'n':{'a':1}"),
              HasSubstr("the sender's has the id"));
  EXPECT_THAT(RefusalOf("enum E:byte { A, B, C } table N { e:E; }",
                        "enum E:byte { A, C, B } table N { e:E; }", "'n':{'e':'B'}"),
              HasSubstr("E.B is 2"));
  EXPECT_THAT(RefusalOf("table A {} table B {} union N { A, B }",
                        "table A {} table B {} union N { B, A }", "'n_type':'A','n':{}"),
              HasSubstr("N.A"));
  EXPECT_THAT(RefusalOf("table M { a:int; } table N { m:[M]; }",
                        "table M { a:uint; } table N { m:[M]; }", "'n':{'m':[{'a':-1}]}"),
              HasSubstr("M.a"));
}

TEST(NestedInputs, SafeChangesAreTakenBothWays) {
  const std::string before = "enum E:byte { A } table N { a:int; gone:int; e:E; }";
  const std::string after =
      "enum F:byte { Z, B } table N { b:int; gone:int (deprecated); e:F; more:string; }";
  EXPECT_EQ(RefusalOf(before, after, "'n':{'a':1,'gone':2}"), "");
  EXPECT_EQ(RefusalOf(after, before, "'n':{'b':1,'e':'B','more':'m'}"), "");
}

TEST(NestedInputs, DamagedBytesAreTakenOrRefusedWithACause) {
  client::InputCodec sender(TypeFrom(kOlderCard));
  client::InputCodec authority(TypeFrom(kNewerCard));
  const detail::Bytes sound = Must(sender.Encode(
      CardRecord(sender.type(), "'notes':[{'id':1}],'body_type':'Box','body':{}"), SIZE_MAX));
  size_t refused = 0;
  for (size_t at = 0; at < sound.size(); ++at) {
    for (const uint8_t flip : {0x01, 0x80, 0xff}) {
      std::vector<uint8_t> bytes(sound.begin(), sound.end());
      bytes[at] ^= flip;
      const bool taken = authority.Decode(bytes).Exists();
      EXPECT_EQ(taken, authority.fault().ok());
      refused += taken ? 0 : 1;
    }
  }
  EXPECT_GT(refused, sound.size());
}

}  // namespace
}  // namespace mirrorbus::test
