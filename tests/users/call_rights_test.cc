// Calls keep to rights and admission, and their handlers know who calls.
#include "tests/users/fixture.h"

namespace mirrorbus::test {
namespace {

class CallRights : public UsersTest {
 protected:
  void Open(const PublishOptions& options = {}) {
    StartRoot();
    board_ = OpenBoard(Application(), "board/1", options);
    ASSERT_OK(board_->AddCallHandler<Note>("who", [this](Transaction& tx, const auto&) {
      ++runs_;
      tx.Defer().Resume([](Transaction& rest) {
        rest.SetAnswer<Note>({.author = std::string(rest.user())});
        return absl::OkStatus();
      });
      return absl::OkStatus();
    }));
  }
  CallOutcome<Note> Ask(Mirror& mirror, Duration timeout = std::chrono::seconds(30)) {
    outcome_.reset();
    const absl::Status queued = mirror.Call<Note, Note>(
        "who", {}, timeout, [this](const CallOutcome<Note>& outcome) { outcome_ = outcome; });
    EXPECT_TRUE(queued.ok() && Until([this] { return outcome_.has_value(); })) << queued;
    return outcome_.value_or(CallOutcome<Note>());
  }

  int runs_ = 0;
  std::optional<CallOutcome<Note>> outcome_;
  std::optional<Publisher> board_;
};

TEST_F(CallRights, ACallNeedsTheRightToWrite) {
  Open();
  const std::string relay = StartRelay();
  Mirror writer = Join(Connect({.token = Token("ada")}, relay), "board/1");
  Mirror reader =
      Join(Connect({.token = Token("bob", {{"mirrorbus", {{"subscribe", "board/*"}}}})}, relay),
           "board/1");
  EXPECT_EQ(Ask(writer).answer.value().author, "ada");
  const CallOutcome<Note> refused = Ask(reader);
  EXPECT_EQ(refused.fate, Fate::kRejected);
  EXPECT_TRUE(absl::IsPermissionDenied(refused.answer.status()));
  EXPECT_EQ(runs_, 1);
}

TEST_F(CallRights, ACallWaitsForAdmission) {
  Open({.admit = true});
  uint64_t ticket = 0;
  board_->OnApplicant([&](const Applicant& applicant) { ticket = applicant.ticket; });
  Mirror mirror = Join(Connect({.token = Token("ada")}), "board/1");
  AWAIT(ticket != 0);
  EXPECT_EQ(Ask(mirror, std::chrono::milliseconds(20)).fate, Fate::kRejected);
  ASSERT_OK(board_->Admit(ticket));
  EXPECT_EQ(Ask(mirror).fate, Fate::kConfirmed);
  EXPECT_EQ(runs_, 1);
}

}  // namespace
}  // namespace mirrorbus::test
