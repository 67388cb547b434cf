// A value reads back as it was written, or the write fails.
#include "atlas_generated.h"
#include "atlas_mirrorbus.h"
#include "lib/dynamic/dynamic.h"
#include "tests/unit/schema/bus/bus_fixture.h"
#include "zoo_mirrorbus.h"

namespace mirrorbus::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Sheets : public BusFixture {
 protected:
  ::testing::AssertionResult Deliver() { return BusFixture::Deliver(publisher_, mirror_); }

  // By flatc's code, with only what is required.
  static atlas::SheetT Bare() {
    atlas::SheetT sheet;
    sheet.name = "a";
    sheet.corner = std::make_unique<atlas::Point>();
    return sheet;
  }
  absl::Status Put(const atlas::SheetT& sheet, const char* identifier = "ATLS") {
    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(atlas::Sheet::Pack(builder, &sheet), identifier);
    return sheets_.PutFlatBuffer({builder.GetBufferPointer(), builder.GetSize()}).status();
  }
  // As the mirror has it. Valid until the next call.
  const atlas::Sheet& Seen() {
    EXPECT_TRUE(Deliver());
    buffer_ = Must(seen_.Find("a").value().ToFlatBuffer());
    flatbuffers::Verifier verifier(buffer_.data(), buffer_.size());
    EXPECT_TRUE(atlas::VerifySheetBuffer(verifier));
    return *atlas::GetSheet(buffer_.data());
  }

  Publisher publisher_ = Must(publishing_.Publish<atlas::Sheet, zoo::Animal>("atlas"));
  Mirror mirror_ = Must(reading_.Subscribe<atlas::Sheet>("atlas"));
  PublishedCollection<atlas::Sheet>& sheets_ = publisher_.Collection<atlas::Sheet>();
  MirroredCollection<atlas::Sheet>& seen_ = mirror_.Collection<atlas::Sheet>();
  std::vector<uint8_t> buffer_;
};

TEST_F(Sheets, AnAbsentStructStaysAbsentAndZerosStayPresent) {
  atlas::SheetT sheet = Bare();
  sheet.capital = std::make_unique<atlas::TownT>();
  sheet.capital->name = "c";
  for (const bool present : {false, true, false}) {
    sheet.origin = present ? std::make_unique<atlas::Point>() : nullptr;
    sheet.capital->centre = present ? std::make_unique<atlas::Point>() : nullptr;
    ASSERT_EQ(Message(Put(sheet)), "");
    EXPECT_EQ(Seen().origin() != nullptr, present);
    EXPECT_EQ(Seen().capital()->centre() != nullptr, present);
    EXPECT_EQ(seen_.Find("a")->has_origin(), present);
    EXPECT_EQ(seen_.Find("a")->origin(), atlas::mb::Point{});

    Must(sheets_.Put(seen_.Find("a")->ToValue()));
    EXPECT_EQ(Seen().origin() != nullptr, present) << "after a copy";
    EXPECT_EQ(Seen().capital()->centre() != nullptr, present) << "after a copy";
  }
  atlas::mb::Sheet copy = seen_.Find("a")->ToValue();
  copy.origin.x = 2;
  Must(sheets_.Put(copy));
  EXPECT_EQ(Seen().origin()->x(), 2);
}

TEST_F(Sheets, SettingAndClearingAStructOfZerosAreChanges) {
  ASSERT_EQ(Message(Put(Bare())), "");
  ASSERT_TRUE(Deliver());
  std::vector<bool> heard;
  seen_.OnChange([&](const Change<atlas::Sheet>& change) {
    EXPECT_TRUE(change.Changed(atlas::mb::SheetField::origin));
    heard.push_back(change.entity().has_origin());
  });
  sheets_.Edit("a").set_origin({});
  ASSERT_TRUE(Deliver());
  sheets_.Edit("a").set_origin({1, 2}).clear_origin();
  ASSERT_TRUE(Deliver());
  sheets_.Edit("a").set_origin({});
  publisher_.Abandon();
  ASSERT_TRUE(Deliver());
  EXPECT_THAT(heard, ElementsAre(true, false));
  EXPECT_EQ(seen_.Find("a")->origin(), atlas::mb::Point{});
}

TEST_F(Sheets, AStructThatWasStoredWithNoMarkIsPresentAndANewOneIsAbsent) {
  {
    schema::EntityType older = *TypeFrom(
        "namespace atlas; struct P { x:float; y:float; } table Sheet { name:string (key); "
        "origin:P; }",
        "Sheet");
    older.composites[0].fields[1].may_be_absent = false;
    Publisher first =
        Must(dynamic::Publish(publishing_, "old", {.types = {Must(schema::BuildType(older))}}));
    detail::Record record;
    record.Set(0, codec::BytesOf("a"));
    Must(dynamic::Writer(first, 0).Put(record, {}));
    ASSERT_EQ(Message(first.Commit()), "");
  }
  Publisher second = Must(publishing_.Publish<atlas::Sheet>("old", {.take_over = true}));
  ASSERT_EQ(Message(second.WaitLive(kPatience)), "");
  const auto sheet = second.Collection<atlas::Sheet>().Find("a").value();
  EXPECT_TRUE(sheet.has_origin());
  EXPECT_FALSE(sheet.has_scale());
}

TEST_F(Sheets, ABufferWithAnotherIdentifierIsRefused) {
  EXPECT_THAT(Message(Put(Bare(), "ZOO1")), HasSubstr(R"(file_identifier is "ZOO1", not "ATLS")"));
  EXPECT_TRUE(sheets_.empty());
  // With no identifier, padding and vtables of several sizes lie in its place.
  atlas::SheetT sheet = Bare();
  for (int step = 0; step < 8; ++step) {
    sheet.name += "x";
    sheet.tilt = (step & 1) != 0 ? 0.05F : 0;
    sheet.light = (step & 2) != 0 ? 0.5F : 0;
    if (step >= 4)
      sheet.peaks.push_back(std::make_unique<atlas::PeakT>(atlas::PeakT{{}, 1.0 * step}));
    EXPECT_EQ(Message(Put(sheet, nullptr)), "") << step;
  }
}

TEST_F(Sheets, LookupByKeyFindsEveryElement) {
  const atlas::mb::Sheet sheet = {
      .name = "a",
      .towns =
          {{{.name = "\xc3\xa9"}, {.name = "z"}, {.name = "ab"}, {.name = "a"}, {.name = "B"}}},
      .peaks = {{{.height = 9}, {.height = 5}, {.height = -1}, {.height = 0}, {.height = -7}}},
      .miles = {{{300, 1}, {-2, 2}, {7, 3}, {-300, 4}}}};
  Must(sheets_.Put(sheet));
  const atlas::Sheet& seen = Seen();
  for (const auto& town : sheet.towns.value())
    EXPECT_NE(seen.towns()->LookupByKey(town.name.c_str()), nullptr) << town.name;
  for (const auto& peak : sheet.peaks.value())
    EXPECT_NE(seen.peaks()->LookupByKey(peak.height), nullptr) << peak.height;
  for (const auto& mile : sheet.miles.value())
    EXPECT_NE(seen.miles()->LookupByKey(mile.number), nullptr) << mile.number;
  EXPECT_TRUE(seen_.Find("a")->ToValue() == sheet) << "what is stored keeps its order";
}

TEST_F(Sheets, ANumberOutOfRangeIsRefusedByNameAndChangesNothing) {
  auto& animals = publisher_.Collection<zoo::Animal>();
  const zoo::mb::Animal before = {.name = "a", .rough_path = {{{1, 1, 1}}}};
  auto emu = animals.Edit(Must(animals.Put(before)));
  const auto expect = [&](const absl::Status& status, const char* text) {
    EXPECT_EQ(status.code(), absl::StatusCode::kOutOfRange) << text;
    EXPECT_THAT(Message(status), HasSubstr(text));
    EXPECT_TRUE(emu.ToValue() == before) << text;
  };
  emu.set_rough(1000.1F);
  expect(publisher_.Commit(), "field zoo.Animal.rough: 1000.1 is out of range (-1000 to 1000)");
  emu.set_rough(NAN);
  expect(publisher_.Commit(), "rough: nan");
  emu.set_rough_pos({1, -INFINITY, 1});
  expect(publisher_.Commit(), "rough_pos: -inf");
  emu.set_rough_maybe(0);
  expect(publisher_.Commit(), "rough_maybe: 0");
  emu.set_rough_path({{}, {11, 0, 0}});
  expect(publisher_.Commit(), "rough_path: 11");
  emu.set_rough_path_at(0, {0, 12, 0});
  expect(publisher_.Commit(), "rough_path: 12");
  emu.set_rough_path_range(0, {{0, 0, 13}});
  expect(publisher_.Commit(), "rough_path: 13");
  emu.set_keepers({{.height = 3}});
  expect(publisher_.Commit(), "height: 3");
  emu.set_mate({.rough_path = {{{14, 0, 0}}}});
  expect(publisher_.Commit(), "rough_path: 14");
  expect(animals.Put({.name = "a", .rough_mixed = {0, {0, 2}}}).status(), "rough_mixed: 2");
  expect(animals.Put({.name = "a", .rough_path = {{{15, 0, 0}}}}).status(), "rough_path: 15");
  atlas::SheetT sheet = Bare();
  sheet.tilt = 0.2F;
  expect(Put(sheet), "atlas.Sheet.tilt: 0.2");
}

TEST_F(Sheets, BoundsAndDefaultsAreInRangeAndClampTakesTheNearerEnd) {
  auto sheet = sheets_.Edit(Must(sheets_.Put({.name = "a", .tilt = 0.1F, .light = 7})));
  EXPECT_EQ(sheet.scale(), (atlas::mb::Point{0.5, 0.5}));
  EXPECT_EQ(sheet.light(), 1);
  EXPECT_EQ(sheet.set_tilt(-0.1F).tilt(), -0.1F);
  EXPECT_EQ(sheet.set_light(-INFINITY).light(), -1);
  EXPECT_EQ(sheet.set_light(NAN).light(), 0);
  EXPECT_EQ(Message(publisher_.Commit()), "");
}

TEST(Clamp, IsASafeChangeAndNeedsAQuantiser) {
  const std::string bounds = "table T { x:float (min: 1, max: 2, precision: 1";
  EXPECT_EQ(Message(schema::CheckCompatible(*TypeFrom(bounds + "); }"),
                                            *TypeFrom(bounds + ", clamp); }"))),
            "");
  EXPECT_THAT(Message(ParseText("table T { x:float (clamp); }", {"T"}).status()),
              HasSubstr("clamp needs"));
  EXPECT_THAT(
      Message(ParseText("table T { x:float = 3 (min: 1, max: 2, precision: 1); }", {"T"}).status()),
      HasSubstr("the default is not between"));
}

}  // namespace
}  // namespace mirrorbus::test
