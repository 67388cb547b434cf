// The root's users and rights, as they hold behind a relay.
#include "lib/dynamic/dynamic.h"
#include "lib/transport/keys.h"
#include "tests/relay/fixture.h"

namespace mirrorbus::test {
namespace {

// The relay itself allows every user everything.
class RelayRightsTest : public RelayTest {
 protected:
  std::string Secret(const std::string& name) {
    return secrets_.try_emplace(name, transport::NewSecretKey()).first->second;
  }
  std::string Public(const std::string& name) {
    return transport::PublicKeyOf(Secret(name)).value();
  }
  Access RootAccess(std::vector<User> users) {
    for (User& user : users) user.keys = {Public(user.name)};
    return {Secret("root"), users};
  }
  void StartBoth(const std::vector<User>& users, const std::string& relay_key = "relay") {
    StartBroker({.access = RootAccess(users)});
    relay_key_ = relay_key;
    Access open{Secret(relay_key)};
    for (const std::string name : {"ann", "bob", "eve"})
      open.users.push_back({name, {Public(name)}, {"*"}, {"*"}, {"*"}, {"*"}});
    relay_ = StartRelay(endpoint_, {.upstream_key = Public("root"), .access = open});
  }
  Bus As(const std::string& user) {
    return Via(relay_, {.secret_key = Secret(user), .server_key = Public(relay_key_)});
  }
  testing::AssertionResult IsDenied(const Mirror& mirror, const std::string& words) {
    testing::AssertionResult failed = Becomes(mirror, MirrorState::kFailed);
    return failed ? Mentions(mirror.status(), words) : failed;
  }

  const User relay_user_{.name = "relay", .relay = {kTopic}};
  const User ann_{.name = "ann", .publish = {"*"}, .subscribe = {"*"}, .write = {"*"}};
  const User bob_{.name = "bob", .subscribe = {"*"}};

 private:
  std::map<std::string, std::string> secrets_;
  std::string relay_;
  std::string relay_key_;
};

TEST_F(RelayRightsTest, ARelayGrantsNothingThatTheRootDenies) {
  StartBoth({relay_user_, ann_, bob_});
  Writer writer(As("ann"), kTopic, {.take_over = true, .authority = true, .auto_commit = true});
  ASSERT_TRUE(writer->WaitLive(kPatience).ok());
  PutIn(writer, PrivateCell(1), "secret", 1);
  writer.Set("a", 1);
  Mirror bob = Subscribe(As("bob"), kTopic, {.join = true});
  ASSERT_TRUE(Holds(bob, "a=1"));
  EXPECT_TRUE(Until([&] { return writer->UserOf(*bob.client_id()) == "bob"; }));

  Mirror eve = Subscribe(As("eve"));
  EXPECT_TRUE(IsDenied(eve, "user \"eve\" has no subscribe right"));
  EXPECT_EQ(eve.stats().frames, 0U);
  Bus prying = As("bob");
  EXPECT_TRUE(
      IsDenied(dynamic::Subscribe(prying, kTopic, {.everything = true}).value(), "no admin right"));
  EXPECT_TRUE(Mentions(prying.RemoveTopic(kTopic, kPatience), "no admin right"));
  EXPECT_TRUE(
      Mentions(prying.Publish<world::Item>(kTopic)->WaitLive(kPatience), "no publish right"));
  EXPECT_TRUE(IsDenied(Subscribe(As("ann"), "other"), "user \"relay\" has no relay right"));
  for (const auto& [user, topics] : {std::pair("bob", 1U), std::pair("eve", 0U)}) {
    Directory directory = As(user).Watch().value();
    ASSERT_TRUE(directory.WaitListed(kPatience).ok());
    EXPECT_EQ(directory.topics().size(), topics) << user;
  }
  absl::Status refusal;
  const OnOutcome done = [&refusal](const Outcome& outcome) { refusal = outcome.reason; };
  ASSERT_TRUE(bob.Send<world::Order>({.serial = 1}, done).ok());
  ASSERT_TRUE(Until([&] { return absl::IsPermissionDenied(refusal); }));
  EXPECT_TRUE(Mentions(refusal, "user \"bob\" has no write right"));
  // The write is rejected alone.
  writer.Set("a", 2);
  EXPECT_TRUE(Holds(bob, "a=2"));
}

TEST_F(RelayRightsTest, ARightRevokedAtTheRootEndsASubscriptionBehindARelay) {
  StartBoth({relay_user_, ann_, bob_});
  Writer writer(As("ann"), kTopic);
  writer.Set("a", 1);
  Mirror ann = Subscribe(As("ann"));
  Mirror bob = Subscribe(As("bob"));
  ASSERT_TRUE(Holds(bob, "a=1"));
  ASSERT_TRUE(broker_->Reload(RootAccess({relay_user_, ann_})).ok());
  EXPECT_TRUE(IsDenied(bob, "no subscribe right"));
  writer.Set("a", 2);
  EXPECT_TRUE(Holds(ann, "a=2"));
  ASSERT_TRUE(broker_->Reload(RootAccess({{.name = "relay"}, ann_})).ok());
  EXPECT_TRUE(IsDenied(ann, "no relay right"));
}

TEST_F(RelayRightsTest, ARelayWithTheRootsOwnKeyNeedsNoUserButItsClientsDo) {
  StartBoth({ann_, bob_}, /*relay_key=*/"root");
  const std::string token(16, 't');
  Writer writer(As("ann"), kTopic, {.authority = true, .auto_commit = true});
  writer.Set("a", 1);
  Mirror ann = Subscribe(As("ann"), kTopic, {.join = true, .token = token});
  ASSERT_TRUE(Holds(ann, "a=1"));
  EXPECT_TRUE(IsDenied(Subscribe(As("eve")), "no subscribe right"));
  const Mirror bob = Subscribe(As("bob"), kTopic, {.join = true, .token = token});
  EXPECT_TRUE(Becomes(bob, MirrorState::kPaused));
  EXPECT_TRUE(Mentions(bob.status(), "another user"));
}

TEST_F(RelayRightsTest, ARelayWhoseKeyIsRefusedSaysSoAndTriesAgain) {
  StartBoth({ann_});
  ASSERT_TRUE(Until([&] { return static_cast<bool>(Mentions(relays_.back().status(), "key")); }));
  ASSERT_TRUE(broker_->Reload(RootAccess({relay_user_, ann_})).ok());
  EXPECT_TRUE(Becomes(Subscribe(As("ann")), MirrorState::kAbsent));
}

}  // namespace
}  // namespace mirrorbus::test
