#include "lib/transport/keys.h"
#include "tests/writes/fixture.h"

namespace mirrorbus::test {
namespace {

class Admission : public Writes {
 protected:
  Admission() {
    StartAuthority({.admit = true});
    authority_->OnApplicant(
        [this](const Applicant& applicant) { applicants_.push_back(applicant); });
  }
  std::vector<Applicant> applicants_;
};

TEST_F(Admission, TheAuthorityAdmitsRefusesAndEvictsByCredential) {
  Mirror invited = Join(first_bus_, {.credential = "invitation"});
  AWAIT(applicants_.size() == 1);
  Mirror stranger = second_bus_.Subscribe<Account>(kLedger, {.credential = "guess"}).value();
  AWAIT(applicants_.size() == 2);
  EXPECT_EQ(applicants_[0].credential, "invitation");
  EXPECT_EQ(applicants_[0].client, invited.client_id());
  EXPECT_FALSE(applicants_[1].client);
  EXPECT_TRUE(authority_->lobby().empty());

  ASSERT_OK(authority_->Admit(applicants_[0].ticket));
  ASSERT_OK(invited.Mutate<Order>("deposit", {.name = "a", .amount = 1}));
  AWAIT(invited.pending_mutations() == 0);
  ASSERT_OK(authority_->Refuse(applicants_[1].ticket, "not on the list"));
  AWAIT(stranger.state() == MirrorState::kPaused);
  EXPECT_TRUE(absl::IsPermissionDenied(stranger.status()));
  EXPECT_NE(stranger.status().message().find("not on the list"), std::string::npos);
  EXPECT_EQ(stranger.stats().frames, 0U);

  ASSERT_EQ(authority_->admitted().size(), 1U);
  ASSERT_OK(authority_->Refuse(authority_->admitted()[0].ticket, "no longer shared"));
  AWAIT(invited.state() == MirrorState::kPaused && authority_->lobby().empty());
  EXPECT_TRUE(absl::IsPermissionDenied(invited.status()));
  EXPECT_TRUE(authority_->admitted().empty());
}

TEST_F(Admission, AVerdictFromBeforeARestartReachesNobodyElse) {
  {
    Mirror gone = Join(first_bus_, {.credential = "invitation"});
    AWAIT(applicants_.size() == 1);
    broker_.reset();
  }
  StartBroker();
  Mirror stranger = Join(second_bus_, {.credential = "guess"});
  AWAIT(applicants_.size() == 2);
  EXPECT_TRUE(absl::IsNotFound(authority_->Admit(applicants_[0].ticket)));
  EXPECT_TRUE(authority_->admitted().empty());
}

TEST_F(Writes, TheAuthoritySeesTheUserOfEachInputAndMutation) {
  const std::string server = transport::NewSecretKey();
  const std::string editor = transport::NewSecretKey();
  const Broker broker =
      Broker::Start({.listen = {"tcp://127.0.0.1:*", "inproc://users"},
                     .access = {.secret_key = server,
                                .users = {{.name = "editor",
                                           .keys = {transport::PublicKeyOf(editor).value()},
                                           .subscribe = {"*"},
                                           .write = {"*"}}}}})
          .value();
  authority_ = NewBus("inproc://users")
                   .Publish<Account>(kLedger, {.authority = true, .auto_commit = true})
                   .value();
  authority_->OnInput<Order>(
      [this](ClientId client, const OrderView&) { heard_.push_back(authority_->UserOf(client)); });
  ASSERT_OK(authority_->AddMutator<Order>("who", [this](Transaction& tx, const OrderView&) {
    heard_.emplace_back(tx.user());
    return absl::OkStatus();
  }));
  Mirror client = Join(buses_.emplace_back(
      Bus::ViaBroker(broker.endpoints()[0],
                     {.secret_key = editor, .server_key = transport::PublicKeyOf(server).value()})
          .value()));
  ASSERT_OK(client.Send<Order>({}).status());
  ASSERT_OK(client.Mutate<Order>("who", {}));
  AWAIT(client.pending_mutations() == 0);
  EXPECT_EQ(heard_, (Lines{"editor", "editor"}));
}

TEST_F(Writes, TheDirectWiringServesOnlyItsAllowedKeys) {
  const std::string server = transport::NewSecretKey();
  const std::string allowed = transport::NewSecretKey();
  Bus& bus = buses_.emplace_back(
      Bus::Bind("tcp://127.0.0.1:*",
                {.secret_key = server, .allowed_keys = {transport::PublicKeyOf(allowed).value()}})
          .value());
  Publisher publisher = bus.Publish<Account>(kLedger).value();
  ASSERT_OK(publisher.Commit());
  const auto connect = [&](const std::string& key) {
    const BusOptions options = {.secret_key = key,
                                .server_key = transport::PublicKeyOf(server).value()};
    return buses_.emplace_back(Bus::Connect(bus.endpoint(), options).value())
        .Subscribe<Account>(kLedger)
        .value();
  };
  const Mirror welcome = connect(allowed);
  const Mirror stranger = connect(transport::NewSecretKey());
  AWAIT(welcome.state() == MirrorState::kVerified && stranger.state() == MirrorState::kFailed);
  EXPECT_TRUE(absl::IsUnauthenticated(stranger.status())) << stranger.status();
}

}  // namespace
}  // namespace mirrorbus::test
