// Tokens that are accepted, refused, renewed and replaced.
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
