// Tokens that are accepted, refused, renewed and replaced.
#include <array>
#include <filesystem>
#include <set>

#include "tests/support/tcp_proxy.h"
#include "tests/users/fixture.h"

namespace mirrorbus::test {
namespace {

class Tokens : public UsersTest {
 protected:
  Tokens() {
    StartRoot();
    board_ = OpenBoard(Application(), "board/1");
  }
  std::string Expiring(double seconds) const {
    return Token("ada", {{"exp", SecondsFromNow(seconds)}});
  }

  std::optional<Publisher> board_;
};

TEST_F(Tokens, TheUserAndTheClaimsReachTheAuthorityThroughARelayToo) {
  Mirror near = Join(Connect({.token = Token("ada", {{"role", "owner"}}) + "\n"}), "board/1");
  Mirror far = Join(Connect({.token = Token("bob", {{"role", "guest"}})}, StartRelay()), "board/1");
  Add(near, "near");
  Add(far, "far");
  AWAIT(confirmed_ == 2);
  const auto& notes = board_->Collection<Note>();
  EXPECT_EQ(notes.Find("near")->author(), "ada");
  EXPECT_EQ(notes.Find("far")->author(), "bob");
  EXPECT_EQ(nlohmann::json::parse(notes.Find("near")->claims()).at("role"), "owner");
  EXPECT_EQ(nlohmann::json::parse(notes.Find("far")->claims()).at("role"), "guest");
  EXPECT_EQ(board_->ClaimsOf(far.client_id().value_or(ClientId{})), notes.Find("far")->claims());
}

TEST_F(Tokens, TheClaimGivesTheRightsAndAWiderTokenLetsAMirrorIn) {
  Bus& bus = Connect({.token = Token("ada", {{"mirrorbus", {{"subscribe", "board/2"}}}})});
  const Publisher usurper = bus.Publish<Note>("board/2").value();
  Mirror mirror = Join(bus, "board/1");
  AWAIT(usurper.state() == PublisherState::kFailed && mirror.state() == MirrorState::kPaused);
  EXPECT_TRUE(Names(mirror.status(), "no subscribe right"));

  ASSERT_OK(bus.SetToken(Token("ada", {{"mirrorbus", {{"subscribe", "board/*"}}}})));
  absl::Status rejection;
  ASSERT_OK(mirror.Mutate<Note>("add", {.text = "a"},
                                [&](const Outcome& outcome) { rejection = outcome.reason; }));
  AWAIT(!rejection.ok());
  EXPECT_TRUE(Names(rejection, "no write right"));
  EXPECT_EQ(mirror.state(), MirrorState::kVerified);

  ASSERT_OK(bus.SetToken([this] { return Token("ada"); }));
  Add(mirror, "b");
  AWAIT(confirmed_ == 1);
}

TEST_F(Tokens, AGuestWhoLogsInBecomesANewClientAndKeepsUnsentEdits) {
  const SubscribeOptions options{.store = folder_.Path("store")};
  Bus& bus = Connect({.token = Token("guest")});
  Mirror mirror = Join(bus, "board/1", options);
  Add(mirror, "before");
  AWAIT(confirmed_ == 1);
  const std::optional<ClientId> guest = mirror.client_id();
  ASSERT_OK(bus.SetToken(Token("ada")));
  Add(mirror, "after");
  AWAIT(confirmed_ == 2);
  const std::optional<ClientId> ada = mirror.client_id();
  EXPECT_NE(ada, guest);
  EXPECT_EQ(board_->Collection<Note>().Find("after")->author(), "ada");
  EXPECT_EQ(mirror.stats().divergences, 0U);
  ASSERT_OK(mirror.Close().status);
  EXPECT_EQ(Join(bus, "board/1", options).client_id(), ada);
}

TEST_F(Tokens, AnotherUserTakesOverAStoreOnlyIfItHasNoEditsAndItsOwnerCanReturn) {
  for (const bool edits : {false, true}) {
    const std::string store = folder_.Path(edits ? "edits" : "none");
    Mirror ada = Join(Connect({.token = Token("ada")}), "board/1", {.store = store});
    AWAIT(ada.state() == MirrorState::kVerified && board_->UserOf(*ada.client_id()) == "ada");
    // The copy is what a process that is killed now would leave.
    const SubscribeOptions left{.store = store + "-left"};
    std::filesystem::copy(store, left.store, std::filesystem::copy_options::recursive);
    if (edits) {
      Mirror offline = Join(Connect({.token = "x.y.z"}), "board/1", left);
      ASSERT_OK(offline.Mutate<Note>("add", {.text = "kept"}));
      offline.Close(Duration::zero());
    }
    Bus& bus = Connect({.token = Token("bob")});
    Mirror mirror = Join(bus, "board/1", left);
    AWAIT(mirror.state() == (edits ? MirrorState::kPaused : MirrorState::kVerified));
    EXPECT_NE(mirror.client_id(), ada.client_id());
    if (!edits) continue;
    EXPECT_TRUE(Names(mirror.status(), "ALREADY_EXISTS: the local store has pending writes"));
    ada.Close();
    ASSERT_OK(bus.SetToken(Token("ada")));
    AWAIT(board_->Collection<Note>().Find("kept"));
    EXPECT_EQ(board_->Collection<Note>().Find("kept")->author(), "ada");
  }
}

TEST_F(Tokens, StoredWritesGoOnlyAsTheirUserAfterTheAuthorityHasDroppedItsRecord) {
  const SubscribeOptions options{.store = folder_.Path("store")};
  {
    // Two slots: the next mirror takes one as its own, and finds the other abandoned.
    Bus& online = Connect({.token = Token("ada")});
    std::array mirrors = {Join(online, "board/1", options), Join(online, "board/1", options)};
    AWAIT(mirrors[0].lobby().size() == 2 && mirrors[1].lobby().size() == 2);
    for (Mirror& mirror : mirrors) mirror.Close();
    AWAIT(board_->lobby().empty());
    Bus& offline = Connect({.token = "x.y.z"});
    mirrors = {Join(offline, "board/1", options), Join(offline, "board/1", options)};
    ASSERT_OK(mirrors[0].Mutate<Note>("add", {.text = "a"}));
    ASSERT_OK(mirrors[1].Mutate<Note>("add", {.text = "b"}));
    for (Mirror& mirror : mirrors) mirror.Close(Duration::zero());
  }
  const auto& notes = board_->Collection<Note>();
  bool hidden_mirror_left = false;
  board_->OnLeave([&hidden_mirror_left](ClientId) { hidden_mirror_left = true; });
  Mirror mirror = Join(Connect({.token = Token("bob")}), "board/1", options);
  AWAIT(mirror.state() == MirrorState::kPaused || !notes.empty());
  EXPECT_TRUE(Names(mirror.WaitVerified(kPatience), "pending writes of another user"));
  EXPECT_TRUE(absl::IsAlreadyExists(mirror.Mutate<Note>("add", {.text = "bob's"})));
  ASSERT_EQ(mirror.pending_writes().size(), 1U);

  // Without that write the mirror is bob's, and it comes to the other slot.
  ASSERT_EQ(mirror.Cancel(mirror.pending_writes().front().number).value(),
            Cancellation::kCancelled);
  Add(mirror, "own");
  AWAIT(confirmed_ == 1 && hidden_mirror_left);
  EXPECT_EQ(notes.size(), 1U);

  const Mirror owner = Join(Connect({.token = Token("ada")}), "board/1", options);
  AWAIT(notes.Find("b"));
  EXPECT_EQ(notes.Find("b")->author(), "ada");
  EXPECT_EQ(notes.Find("own")->author(), "bob");
}

TEST_F(Tokens, AWriteThatWasSentPausesTheMirrorUntilItsUserReturns) {
  Bus& bus = Connect({.token = Token("ada")});
  Mirror mirror = Join(bus, "board/1");
  Add(mirror, "first");
  AWAIT(confirmed_ == 1);
  Add(mirror, "sent");
  // The authority's bus is not polled, so the write stays unsettled.
  ASSERT_TRUE(RunUntil([&] { return mirror.pending_writes().at(0).sent; }, [&] { bus.Poll(); }));
  ASSERT_OK(bus.SetToken(Token("bob")));
  ASSERT_TRUE(RunUntil([&] { return mirror.state() == MirrorState::kPaused; },
                       [&] { bus.Poll(std::chrono::milliseconds(1)); }));
  ASSERT_OK(bus.SetToken(Token("ada")));
  AWAIT(confirmed_ == 2);
  EXPECT_EQ(board_->Collection<Note>().Find("sent")->author(), "ada");
}

TEST_F(Tokens, AReplacedCredentialReachesTheSendersOfAbandonedSlots) {
  Publisher board = OpenBoard(Application(), "board/2", {.admit = true});
  std::set<std::string> valid = {"second"};
  int refused = 0;
  board.OnApplicant([&](const Applicant& each) {
    // Each credential but the last lets in only one mirror.
    const bool admit = each.credential == "third" || valid.erase(each.credential) != 0;
    refused += admit ? 0 : 1;
    ASSERT_OK(admit ? board.Admit(each.ticket) : board.Refuse(each.ticket, each.credential));
    EXPECT_TRUE(admit || refused == 1 || each.credential == "second");
  });
  const SubscribeOptions options{.credential = "first", .store = folder_.Path("store")};
  {
    Bus& offline = Connect({.token = "x.y.z"});
    std::array mirrors = {Join(offline, "board/2", options), Join(offline, "board/2", options)};
    ASSERT_OK(mirrors[0].Mutate<Note>("add", {.text = "a"}));
    ASSERT_OK(mirrors[1].Mutate<Note>("add", {.text = "b"}));
    for (Mirror& mirror : mirrors) mirror.Close(Duration::zero());
  }
  Mirror mirror = Join(Connect({.token = Token("ada")}), "board/2", options);
  AWAIT(mirror.state() == MirrorState::kPaused);
  ASSERT_OK(mirror.SetCredential("second"));
  AWAIT(refused == 2);
  ASSERT_OK(mirror.SetCredential("third"));
  AWAIT(board.Collection<Note>().size() == 2);
}

TEST_F(Tokens, ViewersDoNotEvictAWritersRecordEvenIfTheyTryToWrite) {
  const std::string topic = "board/2";
  Publisher board = OpenBoard(Application(), topic, {.grace = {}, .max_remembered = 1});
  // A store with a write that was sent and not settled keeps its client's record.
  const auto write_and_vanish = [&](const std::string& token, const std::string& name) {
    Mirror mirror = Join(Connect({.token = token}), topic, {.store = folder_.Path(name)});
    AWAIT(mirror.state() == MirrorState::kVerified && mirror.lobby().size() == 1);
    ASSERT_OK(mirror.Mutate<Note>("add", {.text = name}));
    mirror.Close(Duration::zero());
    AWAIT(board.lobby().empty());
  };
  write_and_vanish(Token("ada"), "ada");
  for (const char* name : {"eve1", "eve2"})
    write_and_vanish(Token("eve", {{"mirrorbus", {{"subscribe", "board/*"}}}}), name);
  EXPECT_EQ(board.clients_forgotten(), 2U);
  Mirror ada = Join(Connect({.token = Token("ada")}), topic, {.store = folder_.Path("ada")});
  std::optional<Fate> fate;
  ada.OnSettled([&fate](const PendingWrite&, const Outcome& outcome) { fate = outcome.fate; });
  AWAIT(fate);
  EXPECT_EQ(fate, Fate::kConfirmed);
}

TEST_F(Tokens, OneThatExpiresPausesTheMirrorWithItsEditsUntilItIsReplaced) {
  Bus& bus = Connect({.token = Token("ada")});
  Mirror mirror = Join(bus, "board/1");
  std::vector<MirrorState> states;
  mirror.OnState([&states](MirrorState state) { states.push_back(state); });
  Add(mirror, "before");
  AWAIT(confirmed_ == 1);
  ASSERT_OK(bus.SetToken(Expiring(1)));
  AWAIT(states.back() == MirrorState::kPaused);
  EXPECT_TRUE(Names(mirror.WaitVerified(kPatience), "UNAUTHENTICATED: the token has expired"));
  EXPECT_TRUE(Names(bus.connection(), "the token has expired"));
  Add(mirror, "during");
  EXPECT_EQ(mirror.Collection<Note>().size(), 2U);

  ASSERT_OK(bus.SetToken(Token("ada")));
  AWAIT(confirmed_ == 2);
  EXPECT_EQ(board_->Collection<Note>().size(), 2U);
  EXPECT_TRUE(bus.token_status().ok());
}

TEST_F(Tokens, ACallbackRenewsItWithinOneSession) {
  int asked = 0;
  Bus& bus = Connect({.get_token = [&] { return ++asked, Expiring(3); }});
  Mirror mirror = Join(bus, "board/1");
  AWAIT(mirror.state() == MirrorState::kVerified);
  int changes = 0;
  mirror.OnState([&changes](MirrorState) { ++changes; });
  AWAIT(asked == 3);  // The first has expired by now.
  Add(mirror, "a");
  AWAIT(confirmed_ == 1);
  EXPECT_EQ(changes, 0);
}

TEST_F(Tokens, ACallbackIsAskedAtEachReconnectionAndAfterARefusal) {
  TcpProxy proxy(endpoint_);
  int asked = 0;
  Bus& bus =
      Connect({.get_token = [&] { return Expiring(++asked == 2 ? -1 : 600); }}, proxy.endpoint());
  Mirror mirror = Join(bus, "board/1");
  mirror.OnState([](MirrorState state) { EXPECT_NE(state, MirrorState::kPaused); });
  AWAIT(mirror.state() == MirrorState::kVerified);
  proxy.Cut();
  Add(mirror, "a");
  AWAIT(confirmed_ == 1);
  EXPECT_EQ(asked, 3);
}

TEST_F(Tokens, ACallbackThatFailsPausesTheMirrorUntilItWorks) {
  absl::StatusOr<std::string> answer = absl::UnavailableError("the login service is down");
  Mirror mirror = Join(Connect({.get_token = [&answer] { return answer; }}), "board/1");
  Add(mirror, "a");
  EXPECT_TRUE(Names(mirror.WaitVerified(kPatience), "callback failed: the login service is down"));
  answer = Token("ada");
  AWAIT(confirmed_ == 1);
}

TEST_F(Tokens, ABadReplacementLeavesTheOldOneInForce) {
  Bus& bus = Connect({.token = Token("ada")});
  Mirror mirror = Join(bus, "board/1");
  AWAIT(mirror.state() == MirrorState::kVerified);
  EXPECT_TRUE(absl::IsInvalidArgument(bus.SetToken(std::string(kMaxTokenBytes + 1, 'x'))));
  ASSERT_OK(bus.SetToken(Issuer("ES256").Sign({{"sub", "ada"}})));
  AWAIT(!bus.token_status().ok());
  EXPECT_TRUE(Names(bus.token_status(), "signature is wrong"));
  Add(mirror, "a");
  AWAIT(confirmed_ == 1);
}

TEST_F(Tokens, APublisherThatNeverPollsIsAskedForItsToken) {
  Bus bus = Bus::ViaBroker(endpoint_,
                           {.server_key = public_key_,
                            .get_token =
                                [this] {
                                  return Token("feed", {{"mirrorbus", {{"publish", "board/2"}}}});
                                }})
                .value();
  Publisher feed = bus.Publish<Note>("board/2").value();
  const Mirror mirror = Connect({.token = Token("ada")}).Subscribe<Note>("board/2").value();
  AWAIT(feed.Commit().ok() && mirror.state() == MirrorState::kVerified);
}

TEST_F(Tokens, AnUnknownKeyWithNoTokenIsRefused) {
  Mirror mirror = Join(Connect({.secret_key = transport::NewSecretKey()}), "board/1");
  EXPECT_TRUE(Names(mirror.WaitVerified(kPatience), "needs a token"));
  EXPECT_EQ(mirror.state(), MirrorState::kFailed);
}

TEST_F(Tokens, AReloadEndsTheSessionsOfAKeyThatIsGone) {
  const Issuer next;
  Access access = Options().access;
  access.jwt.keys.push_back(next.key_file());
  ASSERT_OK(root_->Reload(access));
  const std::string token = next.Sign({{"sub", "bob"}, {"mirrorbus", {{"subscribe", "*"}}}});
  const Mirror revoked = Join(Connect({.token = token}), "board/1");
  Mirror kept = Join(Connect({.token = Token("ada")}), "board/1");
  AWAIT(revoked.state() == MirrorState::kVerified && kept.state() == MirrorState::kVerified);
  kept.OnState([](MirrorState state) { ADD_FAILURE() << ToString(state); });

  ASSERT_OK(root_->Reload(Options().access));
  AWAIT(revoked.state() == MirrorState::kPaused);
  Add(kept, "a");
  AWAIT(confirmed_ == 1);
  access.jwt = {};
  EXPECT_TRUE(Names(root_->Reload(access), "needs a restart"));
}

}  // namespace
}  // namespace mirrorbus::test
