// The program around a bus or a broker forks, takes signals, and exits with threads running.
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "tests/process/fixture.h"
#include "tests/support/scratch_folder.h"

namespace mirrorbus::test {
namespace {

class HostProgramTest : public BusTest {
 protected:
  // The child reports its failed expectations, and dies of SIGALRM if it hangs.
  static pid_t Fork(const std::function<void()>& in_child) {
    std::fflush(nullptr);
    const pid_t child = fork();
    if (child != 0) return child;
    alarm(kPatience.count());
    EXPECT_NO_THROW(in_child());
    std::fflush(nullptr);
    _exit(HasFailure() ? 1 : 0);
  }
  static int StatusOf(pid_t child) {
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  }
};

TEST_F(HostProgramTest, AfterAForkOldHandlesFailAndNewOnesWork) {
#ifdef MIRRORBUS_TSAN
  GTEST_SKIP() << "ThreadSanitizer cannot start threads in the child of a program that has some";
#endif
  const BrokerOptions inproc{.listen = {"inproc://forked"}};
  std::optional<Broker> embedded = Broker::Start(inproc).value();
  StartBroker();
  std::optional<Writer> writer(std::in_place, ViaBroker(), kTopic);
  std::optional<Mirror> mirror = Subscribe(ViaBroker());
  writer->Set("a", 1);
  ASSERT_TRUE(Holds(*mirror, "a=1"));

  EXPECT_EQ(0, StatusOf(Fork([&] {
              EXPECT_TRUE(Mentions((*writer)->Commit(), "fork"));
              EXPECT_TRUE(Mentions(mirror->WaitVerified(kPatience), "fork"));
              EXPECT_TRUE(Mentions(buses_.back().Subscribe<world::Item>("new").status(), "fork"));
              EXPECT_TRUE(Mentions(buses_.back().connection(), "fork"));
              EXPECT_TRUE(Mentions(broker_->status(), "fork"));
              EXPECT_TRUE(Mentions(broker_->Reload({}), "fork"));
              buses_.back().Poll(Duration::max());
              EXPECT_EQ(mirror->state(), MirrorState::kFailed);

              embedded = Broker::Start(inproc).value();
              writer.reset();
              mirror.reset();
              buses_.clear();
              broker_.reset();
              Mirror again = Subscribe(ViaBroker());
              EXPECT_TRUE(Holds(again, "a=1"));
            })));
  writer->Set("b", 2);
  EXPECT_TRUE(Holds(*mirror, "a=1 b=2"));
}

TEST_F(HostProgramTest, AForkedChildKeepsNoAddressOrFolderTaken) {
  const ScratchFolder folder;
  const BrokerOptions options{.listen = {endpoint_, "ipc://" + folder.Path("socket")},
                              .data = folder.Path("data")};
  broker_ = Broker::Start(options).value();
  const pid_t child = Fork([] { raise(SIGSTOP); });
  ASSERT_EQ(waitpid(child, nullptr, WUNTRACED), child);
  broker_.reset();
  EXPECT_EQ(Broker::Start(options).status(), absl::OkStatus());
  kill(child, SIGCONT);
  EXPECT_EQ(StatusOf(child), 0);
}

// Each of these runs in a new process, with no threads but the library's.
using HostProgramDeathTest = HostProgramTest;

void WaitForOwnSignal() {
  const ScratchFolder folder;
  const Broker broker =
      Broker::Start({.listen = {FreeEndpoint()}, .data = folder.Path("data")}).value();
  // Its threads have started by now.
  Check(Bus::ViaBroker(broker.endpoints()[0]).value().Watch("").value().WaitListed(kPatience));
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  kill(getpid(), SIGTERM);
  int taken = 0;
  sigwait(&signals, &taken);
}

TEST_F(HostProgramDeathTest, TheLibrarysThreadsTakeNoSignal) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((WaitForOwnSignal(), std::exit(0)), testing::ExitedWithCode(0), "");
}

void OpenAndCloseUnderATimer() {
  std::signal(SIGALRM, [](int) {});
  const itimerval often{{0, 100}, {0, 100}};
  setitimer(ITIMER_REAL, &often, nullptr);
  for (int i = 0; i < 100; ++i) {
    const Broker broker = Broker::Start({.listen = {"tcp://127.0.0.1:*"}}).value();
    Check(Bus::ViaBroker(broker.endpoints()[0]).value().Watch("").value().WaitListed(kPatience));
  }
}

TEST_F(HostProgramDeathTest, SignalsFailNoCall) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((OpenAndCloseUnderATimer(), std::exit(0)), testing::ExitedWithCode(0), "");
}

void WriteToAMap() {
  Bus bus = Bus::ViaBroker("inproc://exiting").value();
  static int topics = 0;
  Mirror mirror = bus.Subscribe<>(std::to_string(++topics), {.maps = true}).value();
  Check(mirror.Map("m").value().Put("key", true));
  Check(mirror.WaitSettled(kPatience));
}

// The second write comes after the destructors of any statics that the first one made.
void ExitWithABrokerAtWork() {
  std::atexit(WriteToAMap);
  const Broker broker = Broker::Start({.listen = {"inproc://exiting"}}).value();
  WriteToAMap();
  std::exit(0);
}

TEST_F(HostProgramDeathTest, TheLibraryWorksOnWhileTheProgramExits) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(ExitWithABrokerAtWork(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace mirrorbus::test
