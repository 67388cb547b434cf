// Each right, allowed and refused, and what a reload does to those who are connected.
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "absl/strings/str_cat.h"
#include "tests/operator/fixture.h"

namespace mirrorbus::test {
namespace {

class RightsTest : public OperatedTest {
 protected:
  Args PubAs(const std::string& user, const std::string& topic) {
    return Args{"pub", topic, "--schema", schema_} + As(user);
  }
  void ExpectDenied(const Args& command, const std::string& right) {
    const char* start =
        right == "write" ? "mirrorbus: the write was rejected: user " : "mirrorbus: user ";
    ExpectExit(1, command, {start, absl::StrCat("has no ", right, " right")});
    ExpectHealthy();
  }
  // Once it has printed a line.
  Process Following(const Args& command) {
    Process process = Start(command);
    EXPECT_TRUE(process->ReadLine()) << process->errors();
    return process;
  }
};

TEST_F(RightsTest, Publish) {
  Operate(UserTable("ada",
                    "publish = ['zone1', 'arena/*']\nsubscribe = '*'\nwrite = '*'\nadmin = '*'"));
  Output(PubAs("ada", "zone1"));
  Output(PubAs("ada", "arena/a/b") + Args{"--durable"});
  ExpectDenied(PubAs("ada", "zone10"), "publish");
  ExpectDenied(PubAs("ada", "healthy") + Args{"--if-taken", "replace"}, "publish");

  Bus bus = BusOf("ada");
  Service allowed = bus.Serve("arena/").value();
  Service too_wide = bus.Serve("zone1").value();
  ASSERT_TRUE(RunUntil([&] { return !too_wide.status().ok(); },
                       [&] { bus.Poll(std::chrono::milliseconds(5)); }));
  EXPECT_EQ(too_wide.status().code(), absl::StatusCode::kPermissionDenied);
  EXPECT_EQ(allowed.status(), absl::OkStatus());
}

TEST_F(RightsTest, PublisherContinuesItsStoredTopicWithNoOtherRight) {
  Operate(UserTable("ada", "publish = 't'"));
  Output(PubAs("ada", "t") + Args{"--durable"}, R"({"put":{"name":"a"}})");
  Output(PubAs("ada", "t"), R"({"patch":{"name":"a","hp":1}})");
  ExpectDenied(Args{"dump", "t"} + As("ada"), "subscribe");
}

TEST_F(RightsTest, Subscribe) {
  Operate(UserTable("ada", "subscribe = 'heal*'") + UserTable("bob", ""));
  EXPECT_TRUE(Has(Output(Args{"dump", "healthy"} + As("ada")), {R"("name":"a")"}));
  ExpectDenied(Args{"dump", "healthy"} + As("bob"), "subscribe");
  // A topic that is not there gets the same answer, so a refusal gives no name away.
  ExpectDenied(Args{"sub", "absent"} + As("bob"), "subscribe");
  ExpectDenied(Args{"map", "list", "board", "m"} + As("ada"), "subscribe");
}

TEST_F(RightsTest, Write) {
  Operate(UserTable("ada", "subscribe = '*'\nwrite = 'board'") +
          UserTable("bob", "subscribe = '*'"));
  Output(Args{"map", "set", "board", "m", "k", "1"} + As("ada"));
  ExpectDenied(Args{"map", "set", "other", "m", "k", "2"} + As("ada"), "write");
  ExpectDenied(Args{"map", "incr", "board", "m", "k"} + As("bob"), "write");
  EXPECT_EQ(Output(Args{"map", "get", "board", "m", "k"} + As("bob")), "1\n");
}

TEST_F(RightsTest, Admin) {
  Operate(UserTable("ada", "publish = '*'\nsubscribe = '*'\nwrite = '*'") +
          UserTable("root", "admin = 't'"));
  Output(PubAs("ada", "t"), R"({"put":{"name":"kept"}})");
  Output(PubAs("ada", "u"));
  ExpectDenied(Args{"dump", "t", "--all"} + As("ada"), "admin");
  ExpectDenied(Args{"rm", "t"} + As("ada"), "admin");
  ExpectDenied(Args{"rm", "u"} + As("root"), "admin");
  EXPECT_TRUE(Has(Output(Args{"dump", "t", "--all"} + As("root")), {"kept"}));
  Output(Args{"rm", "t"} + As("root"));
  EXPECT_EQ(Output(Args{"ls"} + As("root")), "");
}

TEST_F(RightsTest, ListsAndReportsShowOnlyTopicsOnWhichAUserHasARight) {
  Operate(UserTable("ada", "publish = 'mine'") + UserTable("root", "admin = '*'"));
  Output(PubAs("ada", "mine"));
  for (const Args& command : {Args{"ls"}, Args{"stats", "--json"}}) {
    const std::string shown = Output(command + As("ada"));
    EXPECT_TRUE(Has(shown, {"mine"}));
    EXPECT_FALSE(Has(shown, {"healthy"})) << shown;
    EXPECT_TRUE(Has(Output(command + As("root")), {"mine", "healthy"}));
  }
}

TEST_F(RightsTest, AuthoritySeesEachWritersUserAndNobodyTakesAnothersId) {
  const std::string writer = "subscribe = 't'\nwrite = 't'";
  Operate(UserTable("server", "publish = 't'") + UserTable("ada", writer) +
          UserTable("eve", writer));
  Bus bus = BusOf("server");
  Publisher authority =
      bus.Publish<>("t", {.authority = true, .maps = true, .auto_commit = true}).value();
  ASSERT_EQ(authority.WaitLive(kPatience), absl::OkStatus());
  Args users;
  authority.OnAnyMapChange(
      [&](const MapChange& change) { users.push_back(authority.UserOf(*change.client)); });
  const Args token = {"--token-file", folder_.Write("token", "0123456789abcdef")};
  const auto finish = [&](const Args& command) {
    Process process = Start(command);
    EXPECT_TRUE(RunUntil([&] { return !process->Running(); },
                         [&] { bus.Poll(std::chrono::milliseconds(5)); }));
    return process;
  };
  const Args increment = {"map", "incr", "t", "m", "k"};
  EXPECT_EQ(finish(increment + As("ada"))->Wait(), 0);
  EXPECT_EQ(finish(increment + As("eve"))->Wait(), 0);
  EXPECT_EQ(users, (Args{"ada", "eve"}));

  const Process ada = Start(Args{"map", "watch", "t", "m"} + token + As("ada"));
  ASSERT_TRUE(RunUntil([&] { return !ada->output().empty(); },
                       [&] { bus.Poll(std::chrono::milliseconds(5)); }));
  const Process eve = finish(increment + token + As("eve"));
  EXPECT_EQ(eve->Wait(), 1);
  EXPECT_TRUE(Has(eve->errors(), {"another user"}));
  EXPECT_TRUE(ada->Running()) << ada->errors();
  EXPECT_EQ(users.size(), 2);
}

TEST_F(RightsTest, AuthorityAdmitsByCredentialAndEvicts) {
  Operate(UserTable("server", "publish = 't'") + UserTable("ada", "subscribe = 't'"));
  Bus bus = BusOf("server");
  Publisher authority =
      bus.Publish<>("t", {.authority = true, .maps = true, .auto_commit = true, .admit = true})
          .value();
  authority.OnApplicant([&authority](const Applicant& applicant) {
    EXPECT_EQ(applicant.user, "ada");
    (applicant.credential == "sesame" ? authority.Admit(applicant.ticket)
                                      : authority.Refuse(applicant.ticket, "not invited"))
        .IgnoreError();
  });
  ASSERT_EQ(authority.WaitLive(kPatience), absl::OkStatus());
  const auto poll = [&bus] { bus.Poll(std::chrono::milliseconds(5)); };
  const Args sub = Args{"sub", "t"} + As("ada");
  const Process refused = Start(sub);
  const Process guest = Start(sub + Args{"--credential-file", folder_.Write("word", "sesame\r\n")});
  ASSERT_TRUE(RunUntil([&] { return !refused->Running() && !guest->output().empty(); }, poll));
  EXPECT_EQ(refused->Wait(), 1);
  EXPECT_TRUE(Has(refused->errors(), {"not invited"}));
  EXPECT_EQ(refused->output(), "");
  ASSERT_TRUE(authority.Refuse(authority.admitted().at(0).ticket, "no longer shared").ok());
  ASSERT_TRUE(RunUntil([&] { return !guest->Running(); }, poll));
  EXPECT_EQ(guest->Wait(), 1);
  EXPECT_TRUE(Has(guest->errors(), {"no longer shared"}));
}

TEST_F(RightsTest, ReloadCutsOffWhatIsRevokedAndLetsNewUsersIn) {
  const std::string reader = "subscribe = '*'";
  Operate(UserTable("gone", reader) + UserTable("narrowed", reader) + UserTable("kept", reader) +
          UserTable("writer", "publish = 't'\nsubscribe = 't'"));
  const Args sub = {"sub", "healthy"};
  const Process gone = Following(sub + As("gone"));
  const Process narrowed = Following(sub + As("narrowed"));
  const Process kept = Following(sub + As("kept"));
  const Process writer = Start(PubAs("writer", "t") + Args{"--hold", "/dev/null"});
  Output(Args{"dump", "t"} + As("kept"));
  ExpectExit(1, sub + As("new"), {"does not allow"});

  ASSERT_TRUE(Has(Reload(UserTable("narrowed", "subscribe = 't'") + UserTable("kept", reader) +
                         UserTable("new", reader) + UserTable("writer", "subscribe = 't'")),
                  {"reloaded keys and rights"}));
  ExpectHealthy();
  EXPECT_TRUE(Replay("name").Follow(*kept, 2));
  for (const auto& [process, why] : {std::pair(gone.get(), "key"),
                                     {narrowed.get(), "no subscribe right"},
                                     {writer.get(), "no publish right"}}) {
    EXPECT_EQ(process->Wait(), 1);
    EXPECT_TRUE(Has(process->errors(), {why}));
    EXPECT_FALSE(Has(process->output(), {R"("hp":2)"}));
  }
  ExpectExit(1, sub + As("gone"), {"does not allow"});
  Output(Args{"dump", "healthy"} + As("new"));
}

TEST_F(RightsTest, ReloadRereadsTokenFiles) {
  const uint16_t port = FreePort();
  const auto metrics = [port](const std::string& token) {
    const Descriptor server = Connect(port);
    const std::string request = absl::StrCat("GET /metrics HTTP/1.0\r\nHost: localhost\r\n",
                                             "Authorization: Bearer ", token, "\r\n\r\n");
    EXPECT_EQ(write(server.get(), request.data(), request.size()), request.size());
    std::string answer(std::string_view("HTTP/1.0 200").size(), ' ');
    recv(server.get(), answer.data(), answer.size(), MSG_WAITALL);
    return answer.substr(answer.size() - 3);
  };
  const std::string first(32, 'a');
  const std::string second(32, 'b');
  const std::string ada = UserTable("ada", "admin = '*'\ntoken_files = 'ada.token'");
  folder_.Write("ada.token", first + "\r\n");
  Operate(ada, {"--http", absl::StrCat("127.0.0.1:", port)});
  EXPECT_EQ(metrics(first), "200");
  EXPECT_EQ(metrics(second), "401");
  folder_.Write("ada.token", second);
  EXPECT_TRUE(Has(Reload(ada), {"reloaded keys and rights"}));
  EXPECT_EQ(metrics(first), "401");
  EXPECT_EQ(metrics(second), "200");
  EXPECT_FALSE(Has(broker_->errors(), {first}) || Has(broker_->errors(), {second}));
}

TEST_F(RightsTest, BadFileOnReloadChangesNothing) {
  const std::string ada = UserTable("ada", "subscribe = '*'");
  Operate(ada);
  EXPECT_TRUE(Has(Reload("[users.bob]\nsubscrbe = '*'"), {"not reloaded", "broker.toml:4"}));
  Output(Args{"dump", "healthy"} + As("ada"));

  // A setting that needs a restart does not hold up the revocation beside it.
  EXPECT_TRUE(Has(Reload("[limits]\ntopics = 5"), {"reloaded keys and rights"}));
  EXPECT_TRUE(Has(broker_->errors(), {"only with a restart"}));
  ExpectExit(1, Args{"dump", "healthy"} + As("ada"), {"does not allow"});
}

}  // namespace
}  // namespace mirrorbus::test
