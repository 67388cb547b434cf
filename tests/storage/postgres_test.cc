// What a cluster's nodes and their database do about one another's failures.
#include <future>
#include <set>

#include "absl/strings/str_cat.h"
#include "tests/storage/member.h"
#include "tests/storage/shop.h"
#include "tests/support/postgres_server.h"
#include "tests/support/tcp_proxy.h"

namespace mirrorbus::test {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

// A broker whose lease has run out is the home of "t", and some news is due to be deleted.
constexpr char kFailedHome[] = R"(
INSERT INTO mirrorbus.brokers VALUES (1, 'tcp://127.0.0.1:1', now() - interval '1 s', 0);
INSERT INTO mirrorbus.homes VALUES ('t', 1);
INSERT INTO mirrorbus.news VALUES ('old', DEFAULT, now() - interval '1 day'))";
// The tables that PostgreSQL would refuse to change while they are published.
constexpr char kUnpublishable[] = R"(
SELECT relname FROM pg_class WHERE relnamespace = 'mirrorbus'::regnamespace AND relkind = 'r'
  AND relreplident <> 'f'
  AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary))";

class PostgresNodes : public testing::Test {
 protected:
  static constexpr Duration kTakeover = std::chrono::seconds(1);
  static constexpr broker::HomeKind kHere = broker::HomeKind::kHere;

  void SetUp() override {
    if (!WhyNoPostgres().empty()) GTEST_SKIP() << WhyNoPostgres();
    server_.emplace();
    proxy_.emplace(TcpEndpoint(server_->port()));
  }

  std::string ThroughProxy() const { return PostgresServer::UrlOf({PortOf(proxy_->endpoint())}); }
  static bool Complains(Member& member, const std::string& words) {
    return WaitFor(
        [&] { return Message(member.node().health()).find(words) != std::string::npos; });
  }
  static std::future<absl::Status> AppendLater(Member& member, uint64_t fence, const char* frame) {
    return std::async(std::launch::async,
                      [&member, fence, frame] { return member.Append("t", fence, frame); });
  }
  static bool Waits(const std::future<absl::Status>& write) {
    return write.wait_for(std::chrono::seconds(0)) == std::future_status::timeout;
  }
  void RequireStandby(const char* name) const {
    server_->Sql(absl::StrCat("ALTER SYSTEM SET synchronous_standby_names = '", name,
                              "'; SELECT pg_reload_conf()"));
  }

  std::optional<PostgresServer> server_;
  std::optional<TcpProxy> proxy_;
};

TEST_F(PostgresNodes, AHomeThatWasCutOffInTheMiddleOfAWriteLosesItsTopicAndCanStoreNoMore) {
  Member first(ThroughProxy(), kTakeover);
  const uint64_t fence = first.HomeOf("t").fence;
  Ok(first.Append("t", fence, "1"));
  const std::string id = server_->Sql("SELECT id FROM mirrorbus.brokers");
  Member second(server_->url(), kTakeover);

  const auto half_done = server_->OpenSession();
  half_done->Write(absl::StrCat("SET application_name = 'mirrorbus ", id, " storage'; BEGIN;",
                                "SELECT 'locked' FROM mirrorbus.homes FOR SHARE;\n"));
  ASSERT_EQ(half_done->ReadLine(), "locked");
  proxy_->Stall();
  std::future<absl::Status> late = AppendLater(first, fence, "late");
  EXPECT_TRUE(WaitFor([&] { return second.HomeOf("t").kind == kHere; }));
  EXPECT_LT(first.Heard().lease_until, std::chrono::steady_clock::now());
  const broker::Home home = second.HomeOf("t");
  EXPECT_GT(home.fence, fence);
  EXPECT_TRUE(home.stored.has_value());
  Ok(second.Append("t", home.fence, "2"));

  proxy_->Resume();
  EXPECT_EQ(late.get().code(), StatusCode::kAborted);
  EXPECT_TRUE(WaitFor([&] { return first.HomeOf("t").kind == broker::HomeKind::kAway; }));
  EXPECT_EQ(first.Append("t", home.fence, "borrowed").code(), StatusCode::kAborted);
  EXPECT_THAT(FramesOf(second, "t"), ElementsAre("1", "2"));
}

TEST_F(PostgresNodes, TheFenceOfAnEarlierTenureStoresNothingEvenOnTheSameBroker) {
  Member member(server_->url());
  const uint64_t old = member.HomeOf("t").fence;
  member.Forget("t");
  const uint64_t fence = member.HomeOf("t").fence;
  EXPECT_EQ(member.Append("t", old, "old").code(), StatusCode::kAborted);
  Ok(member.Append("t", fence, "new"));
  EXPECT_THAT(FramesOf(member, "t"), ElementsAre("new"));
  member.Forget("t");
  EXPECT_TRUE(WaitFor([&] { return server_->Sql("SELECT name FROM mirrorbus.homes").empty(); }));
}

TEST_F(PostgresNodes, ACommitThatOnlyThePrimaryHasIsNeitherConfirmedNorRepeated) {
  server_->Sql("ALTER ROLE postgres SET synchronous_commit = off");
  Member member(server_->url(), 3 * kTakeover);
  const uint64_t fence = member.HomeOf("t").fence;
  RequireStandby("absent");
  const std::string waiting = " FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
  ASSERT_TRUE(WaitFor([&] { return !server_->Sql(absl::StrCat("SELECT pid", waiting)).empty(); }));

  std::future<absl::Status> write = AppendLater(member, fence, "once");
  // PostgreSQL then says that the commit succeeded.
  const std::string cancel = absl::StrCat("SELECT pg_cancel_backend(pid)", waiting,
                                          " AND application_name LIKE '% storage'");
  EXPECT_TRUE(WaitFor([&] { return !server_->Sql(cancel).empty(); }));
  EXPECT_TRUE(Complains(member, "wait for a standby"));
  EXPECT_EQ(server_->Sql("SELECT count(*) FROM mirrorbus.frames"), "1");
  EXPECT_TRUE(Waits(write));
  RequireStandby("");
  Ok(write.get());
  EXPECT_THAT(FramesOf(member, "t"), ElementsAre("once"));
  EXPECT_TRUE(WaitFor([&] { return member.node().health().ok(); }));
}

TEST_F(PostgresNodes, ConnectionsThatGoSilentAreReplacedAndOnlyStoppingEndsTheWait) {
  Member member(ThroughProxy(), kTakeover);
  const uint64_t fence = member.HomeOf("t").fence;
  Ok(member.Append("t", fence, "1"));
  proxy_->Stall();
  proxy_->ResumeNewConnections();
  Ok(member.Append("t", fence, "2"));
  EXPECT_THAT(FramesOf(member, "t"), ElementsAre("1", "2"));

  server_->Crash();
  std::future<absl::Status> write = AppendLater(member, fence, "3");
  EXPECT_TRUE(Complains(member, "the database is away"));
  EXPECT_TRUE(Waits(write));
  member.node().StopWaiting();
  EXPECT_TRUE(Fails(write.get(), StatusCode::kAborted, "stopping"));
}

TEST_F(PostgresNodes, ADatabaseThatHasLostAWriteGetsNoFrameOnTopOfTheGap) {
  Member member(server_->url(), kTakeover);
  const uint64_t fence = member.HomeOf("t").fence;
  Ok(member.Append("t", fence, "1"));
  server_->Sql(
      "BEGIN; UPDATE mirrorbus.writers SET writes = 0;"
      "SELECT setval('mirrorbus.fences', 1, false); COMMIT");
  EXPECT_EQ(member.Append("t", fence, "2").code(), StatusCode::kAborted);
  ASSERT_TRUE(WaitFor([&] { return member.HomeOf("t").fence > fence; }));
  Ok(member.Append("t", member.HomeOf("t").fence, "3"));
}

TEST_F(PostgresNodes, BrokersHearOfEachOthersTopicsAndUndoNoneOfEachOthersPrefixes) {
  using Prefixes = std::vector<storage::Prefix>;
  // They make the tables at the same time.
  auto joining = std::async(std::launch::async,
                            [this] { return std::make_unique<Member>(server_->url(), kTakeover); });
  Member first(server_->url(), kTakeover);
  const std::unique_ptr<Member> second = joining.get();
  Ok(first.node().database()->ChangePrefixes({}, Prefixes{{"a/", ""}, {"old/", ""}}));
  Ok(second->node().database()->ChangePrefixes({}, Prefixes{{"b/", ""}}));
  Ok(first.node().database()->ChangePrefixes(Prefixes{{"old/", ""}}, {}));
  EXPECT_TRUE(WaitFor([&] {
    return second->Heard().prefixes == Prefixes{{"a/", ""}, {"b/", ""}};
  }));

  Member& home = first.HomeOf("t").kind == kHere ? first : *second;
  Member& other = &home == &first ? *second : first;
  Ok(home.Append("t", home.HomeOf("t").fence, "1"));
  EXPECT_TRUE(WaitFor([&] { return other.Heard().stored.contains("t"); }));
  EXPECT_TRUE(Member(server_->url()).Heard().stored.contains("t"));
  Ok(home.Commit(std::vector{WriteOf(storage::Write::Kind::kErase, "t", 0, {})}));
  EXPECT_TRUE(WaitFor([&] { return !other.Heard().stored.at("t"); }));
}

TEST_F(PostgresNodes, TwoBrokersWithOneAddressSaySoAndNeitherRelaysToItself) {
  const std::string endpoint = FreeEndpoint();
  Member first(server_->url(), kTakeover, endpoint);
  ASSERT_EQ(first.HomeOf("t").kind, kHere);
  Member second(server_->url(), kTakeover, endpoint);
  second.node().Locate("t");
  EXPECT_TRUE(Complains(second, "also advertises"));
  EXPECT_FALSE(second.Heard().homes.contains("t"));
}

TEST_F(PostgresNodes, AFailedBrokerOfTheReleaseIsExpelledUnderAPublicationOfAllTables) {
  server_->Sql(ReadFile(MIRRORBUS_STORED_FIXTURES "/../../released/0.1/stored/postgresql.sql"));
  const std::string stored = "SELECT * FROM mirrorbus.topics ORDER BY name";
  const std::string before = server_->Sql(stored);
  server_->Sql(absl::StrCat("CREATE PUBLICATION everything FOR ALL TABLES;", kFailedHome));
  Member member(server_->url(), kTakeover);
  EXPECT_TRUE(WaitFor([&] { return member.HomeOf("t").kind == kHere; }));
  EXPECT_EQ(server_->Sql("SELECT count(*) FROM mirrorbus.news WHERE name = 'old'"), "0");
  EXPECT_EQ(server_->Sql(kUnpublishable), "");
  EXPECT_EQ(server_->Sql(stored), before);
  EXPECT_EQ(server_->Sql("SELECT max(format) FROM mirrorbus.version"), "2");
}

TEST_F(PostgresNodes, AllTablesCanBePublishedAndNewsThatCannotBeDeletedStopsNoTakeover) {
  { const Member maker(server_->url()); }
  EXPECT_EQ(server_->Sql(kUnpublishable), "");
  server_->Sql(absl::StrCat(
      "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;"
      "CREATE TRIGGER refuse BEFORE DELETE ON mirrorbus.news EXECUTE FUNCTION refuse();",
      kFailedHome));
  Member member(server_->url(), kTakeover);
  EXPECT_TRUE(WaitFor([&] { return member.HomeOf("t").kind == kHere; }));
  EXPECT_TRUE(WaitFor([&] { return member.node().health().ok(); }));
  EXPECT_EQ(server_->Sql("SELECT count(*) FROM mirrorbus.news WHERE name = 'old'"), "1");
}

TEST_F(PostgresNodes, NewTopicsGoToNoAvoidedBrokerAndWithNoOtherToTheOneThatAsks) {
  Member first(server_->url());
  Member second(server_->url());
  const auto homes_of = [&first](const char* prefix) {
    std::set<std::string> endpoints;  // Empty for the first.
    for (int i = 0; i < 12; ++i) endpoints.insert(first.HomeOf(absl::StrCat(prefix, i)).endpoint);
    return endpoints;
  };
  first.node().Avoid({second.node().endpoint()});
  EXPECT_THAT(homes_of("a"), ElementsAre(""));
  first.node().Avoid({first.node().endpoint()});
  EXPECT_THAT(homes_of("b"), ElementsAre(second.node().endpoint()));
  first.node().Avoid({first.node().endpoint(), second.node().endpoint()});
  EXPECT_THAT(homes_of("c"), ElementsAre(""));
}

TEST_F(PostgresNodes, DamagedRowsAndANewerFormatAreRefused) {
  Member member(server_->url());
  const auto damaged_by = [&](const char* statement) {
    Ok(member.Commit(std::vector{WriteOf(storage::Write::Kind::kReplace, "t", 1, {"1", "2"})}));
    server_->Sql(statement);
    return Fails(member.Read("t").status(), StatusCode::kDataLoss, "damaged");
  };
  EXPECT_TRUE(damaged_by("UPDATE mirrorbus.frames SET bytes = 'x' WHERE number = 0"));
  EXPECT_TRUE(damaged_by("DELETE FROM mirrorbus.frames WHERE number = 1"));
  EXPECT_TRUE(damaged_by("UPDATE mirrorbus.topics SET flags = 0"));

  server_->Sql("UPDATE mirrorbus.version SET format = 3");
  EXPECT_TRUE(Fails(cluster::Node::Join({.url = server_->url()}).status(),
                    StatusCode::kFailedPrecondition, "format version 3"));
}

}  // namespace
}  // namespace mirrorbus::test
