#include "lib/dynamic/dynamic.h"
#include "schemas/generator/parse/parse_schema.h"
#include "tests/writes/fixture.h"

namespace mirrorbus::test {
namespace {

class Durable : public Writes {
 protected:
  Durable() { StartBroker(/*stored=*/true); }

  // An authority whose account starts at 10, which a client makes 20 before everything restarts.
  void SetAndRestart(bool durable) {
    const auto start = [&] {
      StartAuthority({.durable = durable});
      authority_->OnLoaded([this] {
        auto& accounts = authority_->Collection<Account>();
        if (accounts.empty()) accounts.Put({.name = "a", .balance = 10}).value();
      });
    };
    start();
    AWAIT(Joined(client_));
    Listen(client_, heard_);
    ASSERT_OK(client_.Mutate<Order>("deposit", {.name = "a", .amount = 10}));
    AWAIT(client_.pending_mutations() == 0);
    authority_.reset();
    StartBroker(/*stored=*/true);
    start();
    // Only the new authority can have taken this.
    AWAIT(authority_->lobby().size() == 1 && authority_->unacked_commits() == 0 &&
          client_.stats().baselines > 1 && client_.has_publisher());
    ASSERT_OK(client_.Mutate<Order>("deposit", {.name = "a"}));
    AWAIT(client_.pending_mutations() == 0);
  }

  // A publisher of one version of Account.
  Publisher Version(const std::string& fields) {
    const std::string path = folder_.Write(
        "version.fbs", std::string("namespace ledger; table Account (entity) { name:string (key); ")
                               .append(fields) +
                           '}');
    return dynamic::Publish(server_bus_, kLedger,
                            {schema::ParseSchema(path).value().types, {.durable = true}})
        .value();
  }

  Mirror client_ = Join(first_bus_);
};

TEST_F(Durable, DisagreementAfterARestartWithPersistence) {
  SetAndRestart(/*durable=*/true);
  EXPECT_EQ(BalancesOf(client_), (Balances{{"a", 20}}));
  EXPECT_EQ(BalancesOf(*authority_), (Balances{{"a", 20}}));
  EXPECT_EQ(heard_, Lines{"a 10>20"});
}

TEST_F(Durable, DisagreementAfterARestartWithoutPersistence) {
  SetAndRestart(/*durable=*/false);
  EXPECT_EQ(BalancesOf(client_), (Balances{{"a", 10}}));
  EXPECT_EQ(BalancesOf(*authority_), (Balances{{"a", 10}}));
  EXPECT_EQ(heard_, (Lines{"a 10>20", "a 20>10"}));
}

TEST_F(Durable, ABrokerWithNoStorageRefuses) {
  StartBroker(/*stored=*/false);
  StartAuthority({.durable = true});
  EXPECT_TRUE(absl::IsFailedPrecondition(authority_->WaitLive(kPatience)));
  EXPECT_TRUE(absl::IsFailedPrecondition(
      Bus::Bind("inproc://direct")->Publish<Account>(kLedger, {.durable = true}).status()));
}

TEST_F(Durable, AMigrationIsOneCommitBeforeAnyWrite) {
  StartAuthority({.durable = true});
  ASSERT_OK(client_.Mutate<Order>("deposit", {.name = "a", .amount = 3}));
  AWAIT(client_.pending_mutations() == 0);
  authority_.reset();
  ASSERT_OK(client_.Mutate<Order>("deposit", {.name = "a", .amount = 1}, Keep()));
  StartAuthority({.durable = true});
  authority_->OnLoaded([this] {
    auto account = authority_->Collection<Account>().Edit("a");
    account.set_balance(account.balance() * 100);
  });
  AWAIT(!outcomes_.empty());
  EXPECT_EQ(outcomes_[0].result, MapValue(301));
}

TEST_F(Durable, ACompatibleChangeAndItsRollbackKeepTheDataAndAnIncompatibleOneIsRefused) {
  {
    Publisher newer = server_bus_.Publish<Account>(kLedger, {.durable = true}).value();
    ASSERT_OK(newer.WaitLive(kPatience));
    ASSERT_OK(
        newer.Collection<Account>().Put({.name = "a", .balance = 4, .note = "kept"}).status());
    ASSERT_OK(newer.Commit());
    ASSERT_OK(newer.WaitAcked(kPatience));
  }
  {
    Publisher older = Version("balance:long;");
    ASSERT_OK(older.WaitLive(kPatience));
    detail::Record record;
    ASSERT_OK(Traits<Account>::Encode({.name = "a", .balance = 5}, record));
    ASSERT_OK(dynamic::Writer(older, 0).Put(record, {}).status());
    ASSERT_OK(older.Commit());
    ASSERT_OK(older.WaitAcked(kPatience));
  }
  const absl::Status refusal = Version("balance:string;").WaitLive(kPatience);
  EXPECT_NE(refusal.message().find("balance"), std::string::npos) << refusal;
  StartBroker(/*stored=*/true);
  StartAuthority({.durable = true});
  ASSERT_OK(authority_->WaitLive(kPatience));
  EXPECT_EQ(authority_->Collection<Account>().Find("a")->ToValue(),
            (ledger::mb::Account{.name = "a", .balance = 5, .note = "kept"}));
}

TEST_F(Durable, OverwriteStartsAfresh) {
  StartAuthority({.durable = true});
  ASSERT_OK(client_.Mutate<Order>("deposit", {.name = "a", .amount = 3}));
  AWAIT(client_.pending_mutations() == 0);
  StartAuthority({.durable = true, .overwrite = true});
  AWAIT(BalancesOf(client_).empty());
}

TEST_F(Durable, AServedPrefixKeepsOnlyTheOpenDocuments) {
  std::map<std::string, Publisher> open;
  Service service = server_bus_.Serve("docs/").value();
  service.OnDemand([&](const std::string& topic, bool wanted) {
    heard_.push_back((wanted ? '+' : '-') + topic);
    if (!wanted) return static_cast<void>(open.erase(topic));
    const PublishOptions options = {.durable = true, .authority = true, .auto_commit = true};
    AddMutators(
        open.emplace(topic, server_bus_.Publish<Account>(topic, options).value()).first->second);
  });
  ASSERT_OK(service.WaitLive(kPatience));
  for (const int64_t visit : {1, 2}) {
    {
      Mirror writer = first_bus_.Subscribe<Account>("docs/a", {.join = true}).value();
      Mirror reader = second_bus_.Subscribe<Account>("docs/a").value();
      ASSERT_OK(writer.Mutate<Order>("deposit", {.name = "visits", .amount = 1}));
      AWAIT(BalancesOf(reader)["visits"] == visit && writer.pending_mutations() == 0);
      EXPECT_EQ(open.size(), 1U);
    }
    AWAIT(open.empty());
  }
  EXPECT_EQ(heard_, (Lines{"+docs/a", "-docs/a", "+docs/a", "-docs/a"}));
}

TEST_F(Durable, MapsRestoredFromAllTheirEntitiesAreHostedAgain) {
  Mirror source = first_bus_.Subscribe<>("source", {.maps = true}).value();
  ASSERT_OK(source.Map("m", {.cell = 3, .lazy = true})->Put("big", std::string(50'000, 'x')));
  ASSERT_OK(source.WaitSettled(kPatience));
  Mirror all = dynamic::Subscribe(second_bus_, "source", {.everything = true}).value();
  ASSERT_OK(all.WaitVerified(kPatience));
  {
    const std::vector<schema::TypePtr> types = dynamic::MapTypes();
    Publisher restore =
        dynamic::Publish(
            server_bus_, "copy",
            {.types = types, .options = {.overwrite = true}, .restored = dynamic::ShapeOf(all)})
            .value();
    for (const detail::Rows* rows : dynamic::Collections(all)) {
      const auto type = std::ranges::find(types, rows->type().name, &schema::EntityType::name);
      for (auto row = rows->From(0); type != types.end() && row.Exists();
           row = rows->From(row.Id().slot + 1)) {
        detail::Record record;
        for (size_t field = 0; field < (*type)->fields.size(); ++field)
          record.Set(field, row.Stored(field));
        ASSERT_OK(
            dynamic::Writer(restore, type - types.begin()).Put(record, row.InCell()).status());
      }
    }
    ASSERT_OK(restore.Commit());
    ASSERT_OK(restore.WaitAcked(kPatience));
  }
  StartBroker(/*stored=*/true);
  Mirror copy = first_bus_.Subscribe<>("copy", {.view = {{3}}, .maps = true}).value();
  ASSERT_OK(copy.Map("m")->Put("more", 1));
  ASSERT_OK(copy.WaitSettled(kPatience));
  EXPECT_EQ(copy.Map("m")->size(), 2U);
  EXPECT_TRUE(copy.Map("m")->Fetch("big", kPatience).value() == MapValue(std::string(50'000, 'x')));
}

}  // namespace
}  // namespace mirrorbus::test
