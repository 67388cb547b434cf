#include <limits>
#include <random>
#include <set>

#include "lib/client/access.h"
#include "lib/client/mirror/authority_client.h"
#include "lib/client/mirror/mirror_core.h"
#include "lib/dynamic/dynamic.h"
#include "lib/state/hash.h"
#include "lib/wire/columns.h"
#include "lib/writes/packed_value.h"
#include "tests/writes/fixture.h"

namespace mirrorbus::test {
namespace {

using enum Fate;

std::string Show(const std::optional<MapValue>& value) {
  if (!value) return "_";
  if (const auto* text = std::get_if<std::string>(&*value)) return text->substr(0, 3);
  return std::to_string(std::get<int64_t>(*value));
}

class Maps : public Writes {
 protected:
  static Mirror Open(Bus& bus, SubscribeOptions options = {}) {
    options.maps = true;
    return bus.Subscribe<>(kLedger, options).value();
  }
  // An application takes the topic, before the broker would host it.
  void Claim(PublishOptions options = {}) {
    options.maps = true;
    StartAuthority(options);
    ASSERT_OK(authority_->WaitLive(kPatience));
  }
  // As "m/k 1>2 by first".
  OnMapChange Note(Lines& lines) {
    return [this, &lines](const MapChange& change) {
      const char* who = !change.client                        ? "authority"
                        : change.client == first_.client_id() ? "first"
                                                              : "second";
      lines.push_back(std::string(change.map) + '/' + std::string(change.key) + ' ' +
                      Show(change.before) + '>' + Show(change.after) + " by " + who);
    };
  }
  // Each has seen all that the other wrote.
  void Sync() {
    AWAIT(first_.pending_mutations() + second_.pending_mutations() == 0);
    for (Mirror* mirror : {&first_, &second_}) {
      ASSERT_OK(mirror->Map("sync")->Increment("n"));
      AWAIT(mirror->pending_mutations() == 0);
    }
  }

  Mirror first_ = Open(first_bus_);
  Mirror second_ = Open(second_bus_);
  SharedMap mine_ = first_.Map("m").value();
  SharedMap theirs_ = second_.Map("m").value();
};

TEST_F(Maps, WritesThatNobodyReadShowOnceEachOnTheNewestState) {
  Claim();
  AWAIT(Joined(first_));
  paused_ = &server_bus_;
  ASSERT_OK(mine_.Increment("n", 1));
  EXPECT_EQ(mine_.Get("n"), MapValue(1));
  ASSERT_OK(mine_.Increment("n", 2));
  ASSERT_OK(mine_.Put("other", true));
  EXPECT_EQ(mine_.size(), 2U);
  EXPECT_EQ(mine_.Get("n"), MapValue(3));

  // A commit takes no writes, so all three are still pending after it.
  ASSERT_OK(authority_->Map("m")->Put("n", 10));
  ASSERT_OK(authority_->Commit());
  AWAIT(first_.last_commit().number == authority_->last_commit().number);
  ASSERT_OK(mine_.Increment("n", 4));
  mine_.OnChange(Note(heard_));
  ASSERT_OK(mine_.Increment("n", 8));
  AWAIT(!heard_.empty());
  paused_ = nullptr;
  Sync();
  EXPECT_EQ(heard_, Lines{"m/n 17>25 by first"});
  EXPECT_EQ(mine_.Get("n"), MapValue(25));
}

TEST_F(Maps, EachKindOfValueShowsAtOnceAndReachesOthersWithNoServerCode) {
  const std::vector<std::pair<std::string, std::optional<MapValue>>> entries = {
      {"", ""},
      {"bool", true},
      {"bytes", std::vector<uint8_t>{0, 255}},
      {"double", -0.5},
      {"integer", std::numeric_limits<int64_t>::min()},
      {"json", JsonText{R"({"a": [1, null]})"}},
      {std::string("z\0\x1F\xC3\xA9", 5), "caf\xC3\xA9"}};
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry)
    ASSERT_OK(mine_.Put(entry->first, *entry->second));
  ASSERT_OK(first_.Map("m2")->Put("bool", false));
  EXPECT_EQ(mine_.Entries(), entries);
  Sync();
  EXPECT_EQ(theirs_.Entries(), entries);
  EXPECT_EQ(theirs_.size(), entries.size());

  ASSERT_OK(theirs_.Remove("bool"));
  Sync();
  EXPECT_FALSE(mine_.Contains("bool"));
  EXPECT_EQ(mine_.size(), entries.size() - 1);
  ASSERT_OK(theirs_.Clear());
  EXPECT_EQ(theirs_.size(), 0U);
  Sync();
  EXPECT_TRUE(mine_.Entries().empty());
  broker_.reset();  // A map opened later needs no round trip.
  EXPECT_EQ(second_.Map("m2")->Get("bool"), MapValue(false));
}

TEST_F(Maps, BadNamesKeysAndValuesAreRefusedBeforeTheyAreQueued) {
  for (const char* name : {"", "a\nb", "\xFF"})
    EXPECT_TRUE(absl::IsInvalidArgument(first_.Map(name).status()));
  for (const char* text : {"\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x82", "\x80"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(mine_.Put(text, 1)));
    EXPECT_TRUE(absl::IsInvalidArgument(mine_.Put("k", text)));
  }
  for (const std::string& json : Lines{"", "{", "1 2", std::string("1\0x", 3), "\xEF\xBB\xBF{}"})
    EXPECT_TRUE(absl::IsInvalidArgument(mine_.Put("k", JsonText{json})));
  EXPECT_TRUE(absl::IsInvalidArgument(mine_.Put(std::string(kMaxMapKeyBytes + 1, 'k'), 1)));
  EXPECT_TRUE(absl::IsInvalidArgument(mine_.Increment("k", "one")));
  EXPECT_TRUE(absl::IsInvalidArgument(mine_.OnChange("(", Note(heard_))));
  EXPECT_EQ(first_.pending_mutations(), 0U);
  EXPECT_TRUE(absl::IsFailedPrecondition(first_bus_.Subscribe<>("t")->Map("m").status()));
}

TEST_F(Maps, IncrementsAndCompareAndSetAreAtomic) {
  Sync();
  for (int i = 0; i < 50; ++i) {
    ASSERT_OK(mine_.Increment("n", 1, Keep()));
    ASSERT_OK(theirs_.Increment("n", 1, Keep()));
  }
  Sync();
  std::set<int64_t> sums;
  for (const Outcome& outcome : std::exchange(outcomes_, {}))
    sums.insert(std::get<int64_t>(*outcome.result));
  EXPECT_EQ(sums.size(), 100U);
  EXPECT_EQ(mine_.Get("n"), MapValue(100));

  ASSERT_OK(mine_.CompareAndSet("lock", std::nullopt, "mine", Keep()));
  ASSERT_OK(theirs_.CompareAndSet("lock", std::nullopt, "theirs", Keep()));
  Sync();
  EXPECT_EQ(std::ranges::count(Fates(), kConfirmed), 1);
  EXPECT_EQ(mine_.Get("lock"), theirs_.Get("lock"));

  outcomes_.clear();
  ASSERT_OK(mine_.Increment("lock", 1, Keep()));
  ASSERT_OK(mine_.Increment("n", std::numeric_limits<int64_t>::max(), Keep()));
  ASSERT_OK(mine_.CompareAndSet("n", 100.0, 0, Keep()));
  ASSERT_OK(mine_.Increment("n", 0.5, Keep()));
  ASSERT_OK(mine_.CompareAndSet("n", 100.5, std::nullopt, Keep()));
  Sync();
  ASSERT_EQ(Fates(), (std::vector{kRejected, kRejected, kRejected, kConfirmed, kConfirmed}));
  EXPECT_TRUE(absl::IsFailedPrecondition(outcomes_[0].reason));
  EXPECT_TRUE(absl::IsOutOfRange(outcomes_[1].reason));
  EXPECT_TRUE(absl::IsAborted(outcomes_[2].reason));
  EXPECT_FALSE(theirs_.Contains("n"));
}

TEST_F(Maps, AListenerThatCommitsOrAbandonsInARunOfWritesLosesAndRepeatsNone) {
  Claim();
  AWAIT(Joined(first_));
  int heard = 0;
  authority_->OnAnyMapChange([&](const MapChange&) {
    if (++heard == 2) {
      EXPECT_OK(authority_->Commit());
    }
    if (heard == 4) authority_->Abandon();
  });
  paused_ = &server_bus_;
  for (int i = 0; i < 6; ++i) ASSERT_OK(mine_.Increment("n", 1, Keep()));
  first_bus_.Poll();
  paused_ = nullptr;
  AWAIT(outcomes_.size() == 6);
  for (int i = 0; i < 6; ++i) EXPECT_EQ(outcomes_[i].result, MapValue(i + 1));
  EXPECT_EQ(mine_.Get("n"), MapValue(6));
}

TEST_F(Maps, ANumberThatIsOverwrittenKeepsItsKindWriterAndOrder) {
  for (const MapValue& value : {MapValue(1), MapValue(2), MapValue(0.5), MapValue(-0.0),
                                MapValue(true), MapValue(false), MapValue(3)}) {
    ASSERT_OK(mine_.Put("n", value));
    Sync();
    EXPECT_EQ(theirs_.Get("n"), value);
  }
  ASSERT_OK(mine_.Put("later", 1));
  Sync();
  mine_.OnChange(Note(heard_));
  paused_ = &first_bus_;
  ASSERT_OK(theirs_.Put("n", 4));
  ASSERT_OK(theirs_.Put("later", 2));
  AWAIT(second_.pending_mutations() == 0);
  paused_ = nullptr;
  Sync();
  EXPECT_EQ(heard_, (Lines{"m/n 3>4 by second", "m/later 1>2 by second"}));
}

// With a veto, every write runs as a transaction.
TEST_F(Maps, NumbersThatAreWrittenInPlaceEndAsInATransaction) {
  Claim();
  const std::vector<MapValue> values = {
      0, 1, -1, std::numeric_limits<int64_t>::max(), 0.0, -0.0, 0.5, true, "8 bytes!"};
  const auto run = [&](const char* name) {
    std::mt19937 random(1);
    const auto any = [&](size_t count) { return values[random() % count]; };
    for (int i = 0; i < 400; ++i) {
      const std::optional<Cell> cell = i % 5 == 4 ? std::optional<Cell>(i % 2) : std::nullopt;
      const SharedMap map = first_.Map(name, {.cell = cell}).value();
      const MapValue value = any(values.size());
      const uint32_t kind = random() % 3;
      EXPECT_OK(kind == 0   ? map.Increment("n", any(7), Keep())
                : kind == 1 ? map.CompareAndSet("n", any(7), value, Keep())
                            : map.Put("n", value, Keep()));
      EXPECT_OK(map.Increment("n", 0, Keep()));  // Its result shows what the key holds.
    }
    Sync();
    std::vector<std::pair<absl::StatusCode, std::vector<uint8_t>>> results;
    for (const Outcome& outcome : std::exchange(outcomes_, {})) {
      results.push_back({outcome.reason.code(), {}});
      if (outcome.result) client::PackValue(*outcome.result, results.back().second);
    }
    return results;
  };
  const auto in_place = run("m1");
  int reviewed = 0;
  authority_->AddMapVeto([&reviewed](const MapChange&) {
    ++reviewed;
    return absl::OkStatus();
  });
  EXPECT_EQ(in_place.size(), 800U);
  EXPECT_EQ(run("m2"), in_place);
  EXPECT_GT(reviewed, 100);
}

TEST_F(Maps, TheDotOfAPatternMatchesANewline) {
  Lines matched;
  ASSERT_OK(theirs_.OnChange("user/.*", Note(matched)));
  for (const char* key : {"user/a\nb", "x\nuser/a"}) ASSERT_OK(mine_.Put(key, 1));
  Sync();
  EXPECT_EQ(matched, Lines{"m/user/a\nb _>1 by first"});
}

TEST_F(Maps, ListenersGetBothValuesAndTheWriterInTheAuthoritysOrder) {
  Lines own;
  Lines matched;
  mine_.OnChange(Note(own));
  theirs_.OnChange(Note(heard_));
  ASSERT_OK(theirs_.OnChange("b.*", Note(matched)));
  for (const char* key : {"ab", "b1", "c"}) ASSERT_OK(mine_.Put(key, 1));
  Sync();
  ASSERT_OK(mine_.Put("c", 2));
  ASSERT_OK(mine_.Put("ab", 1));  // As it is already.
  ASSERT_OK(mine_.Put("b1", 2));
  ASSERT_OK(mine_.Remove("ab"));
  Sync();
  ASSERT_OK(theirs_.Clear());
  Sync();
  const Lines expected = {"m/ab _>1 by first",  "m/b1 _>1 by first", "m/c _>1 by first",
                          "m/c 1>2 by first",   "m/b1 1>2 by first", "m/ab 1>_ by first",
                          "m/b1 2>_ by second", "m/c 2>_ by second"};
  EXPECT_EQ(heard_, expected);
  EXPECT_EQ(own, expected);
  EXPECT_EQ(matched, (Lines{expected[1], expected[4], expected[6]}));
}

TEST_F(Maps, VetoNotAnnounced) {
  Claim();
  Lines own;
  Lines decided;
  authority_->AddMapVeto([](const MapChange& change) {
    return change.key == "bad" ? absl::PermissionDeniedError("not that") : absl::OkStatus();
  });
  authority_->OnAnyMapChange(Note(decided));
  mine_.OnChange(Note(own));
  theirs_.OnChange(Note(heard_));
  ASSERT_OK(mine_.Put("bad", 1, Keep()));
  Sync();
  decided.clear();
  EXPECT_EQ(own, (Lines{"m/bad _>1 by first", "m/bad 1>_ by authority"}));
  EXPECT_EQ(heard_, Lines{});
  ASSERT_EQ(Fates(), std::vector{kRejected});
  EXPECT_EQ(outcomes_[0].reason, absl::PermissionDeniedError("not that"));

  // The authority's own writes are neither vetoed nor told to it. One veto stops a whole clear.
  ASSERT_OK(authority_->Map("m")->Put("bad", 5));
  ASSERT_OK(authority_->Commit());
  ASSERT_OK(mine_.Put("a", 1));
  ASSERT_OK(mine_.Clear(Keep()));
  AWAIT(outcomes_.size() == 2 && heard_.size() == 2);
  EXPECT_EQ(outcomes_[1].fate, kRejected);
  EXPECT_EQ(decided, Lines{"m/a _>1 by first"});
  EXPECT_EQ(heard_, (Lines{"m/bad _>5 by authority", "m/a _>1 by first"}));
  EXPECT_EQ(mine_.size(), 2U);
}

TEST_F(Maps, WritesWaitWhileTheApplicationThatClaimedThemIsDown) {
  Claim();
  Sync();
  authority_.reset();
  AWAIT(!first_.has_publisher());
  ASSERT_OK(mine_.Put("k", 1, Keep()));
  // Even a broker that has forgotten the claim does not step in, though it hosts other topics.
  StartBroker();
  Mirror other = first_bus_.Subscribe<>("other", {.maps = true}).value();
  ASSERT_OK(other.Map("m")->Put("k", 1));
  ASSERT_OK(other.WaitSettled(kPatience));
  EXPECT_FALSE(first_.has_publisher());
  EXPECT_TRUE(outcomes_.empty());

  StartAuthority({.maps = true});
  authority_->AddMapVeto([](const MapChange&) { return absl::AbortedError("no"); });
  AWAIT(!outcomes_.empty());
  EXPECT_EQ(outcomes_[0].reason, absl::AbortedError("no"));
}

TEST_F(Maps, AMapInACellReachesOnlyItsViewers) {
  ASSERT_OK(second_.SetView({8}));
  ASSERT_OK(first_.Map("m", {.cell = 7})->Put("a", 1));
  ASSERT_OK(mine_.Put("b", 2));  // It follows the map.
  ASSERT_OK(first_.Map("m", {.cell = 8})->Put("c", 3, Keep()));
  Sync();
  EXPECT_TRUE(absl::IsFailedPrecondition(outcomes_.at(0).reason));
  EXPECT_EQ(mine_.size(), 2U);
  EXPECT_TRUE(theirs_.Entries().empty());
  ASSERT_OK(second_.SetView({7}));
  AWAIT(theirs_.Entries().size() == 2);
}

TEST_F(Maps, AClientCannotProbeAMapInAPrivateCellThatItDoesNotSee) {
  Claim();
  ASSERT_OK(authority_->Map("m")->Put("n", 41));
  ASSERT_OK(authority_->Map("m", {.cell = PrivateCellOf(*first_.client_id())})->Put("moved", true));
  ASSERT_OK(theirs_.Increment("n", 0, Keep()));
  Sync();
  ASSERT_OK(mine_.Increment("n", 1, Keep()));
  Sync();
  EXPECT_TRUE(absl::IsPermissionDenied(outcomes_.at(0).reason));
  EXPECT_EQ(outcomes_.at(1).result, MapValue(42));
  EXPECT_TRUE(theirs_.Entries().empty());
}

std::string Noise(const std::string& start) {
  std::string text = start;
  for (uint32_t x = static_cast<uint8_t>(start[0]); text.size() < 200'000;)
    text += 'a' + ((x = x * 1664525 + 1013904223) >> 24) % 26;
  return text;
}

TEST_F(Maps, ALazyValueTravelsOnRequestOrWhenItNextChanges) {
  const SharedMap lazy = first_.Map("m", {.lazy = true}).value();
  Lines own;
  mine_.OnChange(Note(own));
  theirs_.OnChange(Note(heard_));
  ASSERT_OK(lazy.Put("a", Noise("one")));
  ASSERT_OK(lazy.Put("b", Noise("two")));
  Sync();
  EXPECT_LT(second_.stats().bytes, 20'000U);
  EXPECT_TRUE(theirs_.Contains("a"));
  EXPECT_EQ(std::exchange(heard_, {}), (Lines{"m/a _>_ by first", "m/b _>_ by first"}));

  EXPECT_TRUE(theirs_.Fetch("a", kPatience).value() == MapValue(Noise("one")));
  EXPECT_TRUE(absl::IsNotFound(theirs_.Fetch("c", kPatience).status()));
  EXPECT_FALSE(theirs_.Entries().at(1).second);
  ASSERT_OK(lazy.Put("a", Noise("six")));
  AWAIT(heard_.size() == 2);
  ASSERT_OK(lazy.Put("b", Noise("ten")));
  AWAIT(heard_.size() == 3);
  ASSERT_OK(lazy.Remove("a"));
  Sync();
  EXPECT_EQ(heard_, (Lines{"m/a _>one by first", "m/a one>six by first", "m/b _>ten by first",
                           "m/a six>_ by first"}));
  EXPECT_EQ(own, (Lines{"m/a _>one by first", "m/b _>two by first", "m/a one>six by first",
                        "m/b two>ten by first", "m/a six>_ by first"}));
}

TEST_F(Maps, AVetoedLazyWriteRevertsToItsValueUnderAssignedViews) {
  Claim({.assign_views = true});
  authority_->OnJoin([this](ClientId client) { EXPECT_OK(authority_->AssignView(client, {})); });
  authority_->AddMapVeto([](const MapChange&) { return absl::AbortedError("no"); });
  ASSERT_OK(authority_->Map("m", {.lazy = true})->Put("a", Noise("one")));
  ASSERT_OK(authority_->Commit());
  AWAIT(mine_.Get("a"));
  mine_.OnChange(Note(heard_));
  ASSERT_OK(first_.Map("m", {.lazy = true})->Put("a", Noise("two")));
  AWAIT(heard_.size() == 2);
  EXPECT_EQ(heard_, (Lines{"m/a one>two by first", "m/a two>one by authority"}));
}

// Arguments made from docs/reference/protocol-writes.md alone, as another language would make them.
TEST_F(Maps, TheAuthorityChecksWhatTheLibraryWouldNotHaveSent) {
  const auto field = [](uint8_t id, std::vector<uint8_t> shape, std::string_view value) {
    std::vector<uint8_t> bytes(3 * wire::kMaxVarintBytes, id);
    const auto shape_hash = static_cast<uint32_t>(state::Hash(shape));
    const uint8_t* end =
        wire::PutVarint(wire::PutVarint(&bytes[1], shape_hash), 2 * value.size() + 1);
    return std::string(reinterpret_cast<const char*>(bytes.data()), end - bytes.data())
        .append(value);
  };
  const auto write = [&](std::string_view path, std::string_view value) {
    return field(0, {11, 0, 0, 0}, path) + field(1, {2, 1, 0, 0}, value);
  };
  const auto send = [this](const char* mutator, const std::string& fields) {
    client::LoggedWrite raw{.done = Keep()};
    raw.Pack({.mutation = true, .name = mutator, .fields = codec::BytesOf(fields)});
    EXPECT_OK(detail::Access::CoreOf(first_).client().log().Append(std::move(raw)));
  };
  const std::string good = write("m\037k", "\003text");
  const std::string lazy_cell("\001\001\000\000\000\000\000\000\100", 9);
  const Lines bad = {write("m", "\003text"),          write("\037k", "\003text"),
                     write("m\037\377", "\003text"),  write("m\037k", ""),
                     write("m\037k", "\001short"),    write("m\037k", "\003\377"),
                     write("m\037k", "\005{"),        write("m\037k", "\006"),
                     good.substr(0, good.size() - 1), good + field(3, {8, 2, 0, 0}, lazy_cell)};
  for (const std::string& fields : bad) send("mb.set", fields);
  send("mb.increment", good);
  send("mb.more", good.substr(0, 5));
  send("mb.set", good.substr(5) + field(4, {0, 0, 0, 0}, "\001"));
  Sync();
  ASSERT_EQ(outcomes_.size(), bad.size() + 3);
  for (size_t i = 0; i <= bad.size(); ++i)
    EXPECT_TRUE(absl::IsInvalidArgument(outcomes_[i].reason)) << i;
  EXPECT_EQ(theirs_.Get("k"), std::nullopt);
  EXPECT_EQ(theirs_.Fetch("k", kPatience).value(), MapValue("text"));
}

TEST_F(Maps, RecordsOfRemovalsStayBounded) {
  for (int i = 0; i < 2000; ++i) {
    ASSERT_OK(mine_.Put(std::to_string(i), 1));
    ASSERT_OK(mine_.Remove(std::to_string(i)));
    if (i % 200 == 199) Sync();
  }
  for (int i = 0; i < 100; ++i) {
    ASSERT_OK(mine_.Put(std::to_string(-i - 1), 1));
    ASSERT_OK(mine_.Remove(std::to_string(-i - 1)));
  }
  Sync();
  size_t entities = 0;
  for (const detail::Rows* rows : dynamic::Collections(second_)) entities += rows->size();
  EXPECT_GT(entities, 1024U);
  EXPECT_LT(entities, 1100U);
}

TEST_F(Maps, AWritePastALimitOfTheBrokerIsRejectedAndTheTopicGoesOn) {
  StartBroker(/*stored=*/false,
              {.value_bytes = 100'000, .topic_entities = 20, .topic_bytes = 300'000});
  const auto put_until = [this](const std::string& limit, size_t bytes) {
    for (int i = 0; i < 20; ++i)
      ASSERT_OK(mine_.Put(std::to_string(i), std::string(bytes, 'x'), Keep()));
    AWAIT(first_.pending_mutations() == 0);
    EXPECT_TRUE(absl::IsResourceExhausted(outcomes_.back().reason));
    EXPECT_NE(outcomes_.back().reason.message().find(limit), std::string::npos)
        << outcomes_.back().reason;
  };
  put_until("value_bytes", 100'001);
  EXPECT_EQ(mine_.size(), 0U);
  put_until("topic_bytes", 100'000);
  EXPECT_EQ(mine_.size(), 2U);
  put_until("topic_entities", 1);
  ASSERT_OK(theirs_.Put("0", "still works"));
  AWAIT(mine_.Get("0") == MapValue("still works"));
}

TEST_F(Maps, DroppingAMirrorWaitsForItsWrites) {
  {
    Bus bus = Bus::ViaBroker(endpoint_, {.linger = kPatience}).value();
    ASSERT_OK(Open(bus).Map("m")->Put("k", 1));
  }
  AWAIT(mine_.Get("k") == MapValue(1));
}

}  // namespace
}  // namespace mirrorbus::test
