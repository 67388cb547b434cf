// Credentials that are renewed, services that admit, and what a visitor is shown.
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "lib/dynamic/dynamic.h"
#include "report_generated.h"
#include "tests/support/postgres_server.h"
#include "tests/support/tcp_proxy.h"
#include "tests/users/fixture.h"

namespace mirrorbus::test {
namespace {

using TopicNames = std::set<std::string>;

TopicNames Listed(const Directory& directory) {
  TopicNames names;
  for (const TopicInfo& topic : directory.topics()) names.insert(topic.name);
  return names;
}

// The topics of a report, whose count must agree with them.
TopicNames Reported(Bus& bus) {
  const auto parts = dynamic::Inspect(bus, "", kPatience).value();
  const std::unique_ptr<fb::ReportPartT> part(
      flatbuffers::GetRoot<fb::ReportPart>(parts.at(0).data())->UnPack());
  TopicNames names;
  for (const auto& topic : part->topics) names.insert(topic->name);
  EXPECT_EQ(part->broker->topics, names.size());
  return names;
}

enum class Way { kRoot, kRelay, kCluster };
void PrintTo(Way way, std::ostream* out) {
  *out << (way == Way::kRoot ? "Root" : way == Way::kRelay ? "Relay" : "Cluster");
}

// The application and its visitors come through the root, a relay, or two brokers of a cluster.
class Visitors : public UsersTest, public testing::WithParamInterface<Way> {
 protected:
  void SetUp() override {
    if (GetParam() != Way::kCluster) {
      StartRoot();
      front_ = back_ = GetParam() == Way::kRelay ? StartRelay() : endpoint_;
      return;
    }
    if (!WhyNoPostgres().empty()) GTEST_SKIP() << WhyNoPostgres();
    database_.emplace();
    for (std::string* endpoint : {&front_, &back_}) {
      BrokerOptions options = Options();
      options.cluster = database_->url();
      options.takeover = std::chrono::seconds(30);
      *endpoint = others_.emplace_back(Broker::Start(options).value()).endpoints().front();
    }
  }
  void TearDown() override {
    boards_.clear();
    service_.reset();
    buses_.clear();
    others_.clear();  // Before the database.
  }

  Bus& Visitor(const std::string& user) { return Connect({.token = Token(user)}, front_); }

  // It opens "board/USER" for that user alone.
  void Serve() {
    Bus& bus = Application(back_);
    service_ = bus.Serve("board/", {.admit = true}).value();
    service_->OnApplicant([this](const Applicant& applicant) {
      EXPECT_EQ(nlohmann::json::parse(applicant.claims).at("sub"), applicant.user);
      ASSERT_OK(applicant.topic == "board/" + applicant.user
                    ? service_->Admit(applicant.ticket)
                    : service_->Refuse(applicant.ticket, "not your board"));
    });
    service_->OnDemand([this, &bus](const std::string& topic, bool wanted) {
      if (wanted) demanded_.insert(topic);
      if (wanted && !boards_.contains(topic))
        boards_.emplace(topic, OpenBoard(bus, topic, {.durable = true}));
    });
    ASSERT_OK(service_->WaitLive(kPatience));
  }

  std::optional<PostgresServer> database_;
  std::string front_;
  std::string back_;
  std::optional<Service> service_;
  std::map<std::string, Publisher> boards_;
  TopicNames demanded_;
};
INSTANTIATE_TEST_SUITE_P(, Visitors, testing::Values(Way::kRoot, Way::kRelay, Way::kCluster),
                         testing::PrintToStringParamName());

TEST_P(Visitors, SeeATopicListedOnlyWhileItsAuthorityAdmitsThem) {
  Bus& ada = Visitor("ada");
  Directory directory = ada.Watch().value();
  TopicNames heard;
  directory.OnChange([&heard](const TopicInfo& topic, bool) { heard.insert(topic.name); });
  ASSERT_OK(directory.WaitListed(kPatience));
  Bus& application = Application(back_);
  Publisher shared = OpenBoard(application, "board/shared", {.durable = true, .admit = true});
  Publisher secret = OpenBoard(application, "board/secret", {.durable = true, .admit = true});
  shared.OnApplicant([&](const Applicant& each) { ASSERT_OK(shared.Admit(each.ticket)); });
  secret.OnApplicant([&](const Applicant& each) { ASSERT_OK(secret.Refuse(each.ticket, "no")); });
  AWAIT(shared.last_commit().number != 0 && secret.last_commit().number != 0);
  const Publisher open = OpenBoard(application, "board/open");
  AWAIT(Listed(directory) == TopicNames{"board/open"});

  std::optional<Mirror> admitted = Join(ada, "board/shared");
  const Mirror refused = Join(ada, "board/secret");
  Add(*admitted, "a");
  AWAIT(confirmed_ == 1 && refused.state() == MirrorState::kPaused);
  AWAIT((Listed(directory) == TopicNames{"board/open", "board/shared"}));
  EXPECT_EQ(shared.Collection<Note>().Find("a")->author(), "ada");
  TopicNames reported = Reported(ada);
  reported.erase("board/open");  // Only its home has it.
  EXPECT_EQ(reported, TopicNames{"board/shared"});
  Bus& bob = Visitor("bob");
  EXPECT_FALSE(Reported(bob).contains("board/shared"));
  Directory of_bob = bob.Watch().value();
  ASSERT_OK(of_bob.WaitListed(kPatience));
  EXPECT_EQ(Listed(of_bob), TopicNames{"board/open"});

  admitted.reset();
  AWAIT(Listed(directory) == TopicNames{"board/open"});
  EXPECT_FALSE(heard.contains("board/secret"));
  const Directory of_application = application.Watch().value();
  AWAIT(of_application.topics().size() == 3);
}

TEST_P(Visitors, ThatAServiceRefusesLeaveNothingBehind) {
  Serve();
  Bus& ada = Visitor("ada");
  for (const char* topic : {"board/bob", "board/x", "board/y"}) {
    const Mirror guess = ada.Subscribe<Note>(topic, {.maps = true}).value();
    AWAIT(guess.state() == MirrorState::kPaused);
    EXPECT_TRUE(Names(guess.status(), "service has refused this subscriber: not your board"));
  }
  Mirror own = Join(ada, "board/ada");
  Add(own, "a");
  AWAIT(confirmed_ == 1);
  EXPECT_EQ(demanded_, TopicNames{"board/ada"});
  Directory all = Application(back_).Watch().value();
  Directory of_bob = Visitor("bob").Watch().value();
  ASSERT_OK(all.WaitListed(kPatience));
  ASSERT_OK(of_bob.WaitListed(kPatience));
  EXPECT_EQ(Listed(all), TopicNames{"board/ada"});
  EXPECT_EQ(Listed(of_bob), TopicNames{});

  ASSERT_EQ(service_->admitted().size(), 1U);
  ASSERT_OK(service_->Refuse(service_->admitted()[0].ticket, "closed for the night"));
  AWAIT(own.state() == MirrorState::kPaused);
  EXPECT_TRUE(Names(own.status(), "evicted"));
}

TEST_P(Visitors, RenewACredentialWithoutLeaving) {
  Publisher board = OpenBoard(Application(back_), "board/1", {.admit = true});
  std::vector<std::string> shown;
  board.OnApplicant([&](const Applicant& applicant) {
    shown.push_back(applicant.credential);
    ASSERT_OK(board.Admit(applicant.ticket));
  });
  AWAIT(board.last_commit().number != 0);
  int asked = 0;
  Mirror mirror = Join(Visitor("ada"), "board/1", {.get_credential = [&asked] {
                         return Credential{absl::StrCat(++asked), std::chrono::milliseconds(1)};
                       }});
  AWAIT(mirror.state() == MirrorState::kVerified);
  mirror.OnState([](MirrorState state) { EXPECT_EQ(state, MirrorState::kVerified); });
  AWAIT(shown.size() >= 3);
  ASSERT_OK(mirror.SetCredential("last"));
  AWAIT(shown.back() == "last");
  EXPECT_EQ(shown[2], "3");
  EXPECT_EQ(board.admitted().size(), 1U);
}

class Credentials : public UsersTest {
 protected:
  Credentials() {
    StartRoot();
    board_ = OpenBoard(Application(), "board/1", {.admit = true});
    board_->OnApplicant([this](const Applicant& applicant) {
      ASSERT_OK(used_.insert(applicant.credential).second
                    ? board_->Admit(applicant.ticket)
                    : board_->Refuse(applicant.ticket, "that ticket is used"));
    });
    EXPECT_TRUE(Until([this] { return board_->last_commit().number != 0; }));
  }

  std::optional<Publisher> board_;
  std::set<std::string> used_;
};

TEST_F(Credentials, ASingleUseTicketPausesTheMirrorAtItsReturnUntilItIsReplaced) {
  TcpProxy proxy(endpoint_);
  Mirror mirror =
      Join(Connect({.token = Token("ada")}, proxy.endpoint()), "board/1", {.credential = "1"});
  AWAIT(mirror.state() == MirrorState::kVerified);
  proxy.Cut();
  Add(mirror, "a");
  AWAIT(mirror.state() == MirrorState::kPaused);
  EXPECT_TRUE(Names(mirror.WaitVerified(kPatience), "that ticket is used"));
  EXPECT_EQ(mirror.pending_mutations(), 1U);
  EXPECT_EQ(mirror.Collection<Note>().size(), 1U);
  ASSERT_OK(mirror.SetCredential("2"));
  AWAIT(confirmed_ == 1);
}

TEST_F(Credentials, ACallbackGivesATicketForEachReturnOfEitherSide) {
  TcpProxy proxy(endpoint_);
  int asked = 0;
  Mirror mirror = Join(Connect({.token = Token("ada")}, proxy.endpoint()), "board/1",
                       {.get_credential = [&asked] { return Credential{absl::StrCat(++asked)}; }});
  mirror.OnState([](MirrorState state) { EXPECT_NE(state, MirrorState::kPaused); });
  AWAIT(mirror.state() == MirrorState::kVerified);
  proxy.Cut();
  Add(mirror, "a");
  AWAIT(confirmed_ == 1);
  EXPECT_EQ(asked, 2);
  ASSERT_OK(board_->Refuse(board_->admitted().at(0).ticket, "show another"));
  Add(mirror, "b");
  AWAIT(confirmed_ == 2);
  EXPECT_EQ(asked, 3);
}

TEST_F(UsersTest, AServicesTopicsStayClosedAndUnlistedWhileItIsDown) {
  StartRoot();
  {
    Bus& application = Application();
    Service service = application.Serve("board/", {.admit = true}).value();
    ASSERT_OK(service.WaitLive(kPatience));
    Publisher board = OpenBoard(application, "board/1", {.durable = true});
    AWAIT(board.last_commit().number != 0 && board.unacked_commits() == 0);
  }
  StartRoot();
  Bus& ada = Connect({.token = Token("ada")});
  Directory directory = ada.Watch().value();
  directory.OnChange([](const TopicInfo& topic, bool) { ADD_FAILURE() << topic.name; });
  Mirror mirror = ada.Subscribe<Note>("board/1").value();
  EXPECT_EQ(Reported(ada), TopicNames{});
  EXPECT_NE(mirror.state(), MirrorState::kVerified);
  { const Directory closed = std::move(directory); }

  // A service that does not admit opens them again.
  const Service service = Application().Serve("board/").value();
  AWAIT(mirror.state() == MirrorState::kVerified);
}

}  // namespace
}  // namespace mirrorbus::test
