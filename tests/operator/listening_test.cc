// Where a broker, or a side of the direct wiring, will and will not listen.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <list>

#include "lib/transport/endpoint.h"
#include "mirrorbus/broker.h"
#include "mirrorbus/bus.h"
#include "tests/operator/fixture.h"

namespace mirrorbus::test {
namespace {

using ListeningTest = KeyedTest;

TEST_F(ListeningTest, OnlyLoopbackCountsAsLocal) {
  for (const char* local : {"tcp://127.0.0.1:1", "tcp://127.9.9.9:*", "tcp://localhost:1",
                            "tcp://[::1]:1", "ipc:///tmp/a", "inproc://a"}) {
    EXPECT_TRUE(transport::IsLocal(local)) << local;
  }
  for (const char* open :
       {"tcp://*:1", "tcp://0.0.0.0:1", "tcp://[::]:1", "tcp://eth0:1", "tcp://128.0.0.1:1",
        "tcp://127.0.0.1.example:1", "tcp://127.0.0.1:1;*:2"}) {
    EXPECT_FALSE(transport::IsLocal(open)) << open;
  }
}

// Nothing connects to these.
TEST_F(ListeningTest, BeyondLoopbackNeedsKeysOrInsecure) {
  const std::string any = "tcp://0.0.0.0:*";
  const Args why = {"0.0.0.0", "--insecure"};
  ExpectExit(1, {"broker", "--listen", any}, why);
  ExpectExit(1, {"broker", "--http", "0.0.0.0:0"}, {"token", "--insecure"});
  ExpectExit(1, Pub({"--bind", any}), why);
  ExpectExit(1, {"sub", "t", "--bind", any}, why);
  for (const Args& command : {Args{"broker", "--listen", any, "--insecure"},
                              Args{"broker", "--listen", any, "--key", KeyFile("broker")},
                              Args{"sub", "t", "--bind", any, "--insecure"}}) {
    EXPECT_TRUE(Says(*Start(command), "listening on tcp://0.0.0.0:"));
  }
}

TEST_F(ListeningTest, PortInUseIsAClearError) {
  const uint16_t port = FreePort();
  const Descriptor taken = Listen(port);
  const Args why = {std::to_string(port), "in use"};
  ExpectExit(1, {"broker", "--listen", TcpEndpoint(port)}, why);
  ExpectExit(1, {"broker", "--http", "127.0.0.1:" + std::to_string(port)}, why);
}

TEST_F(ListeningTest, IpcPathIsNeverStolenOrDeleted) {
  const std::string file = folder_.Write("notes", "precious");
  ExpectExit(1, {"broker", "--listen", "ipc://" + file}, {file, "not a socket"});
  EXPECT_EQ(ReadFile(file), "precious");
  EXPECT_FALSE(std::filesystem::exists(file + ".lock"));
  ExpectExit(1, {"broker", "--listen", "ipc://" + folder_.Path("no/folder")}, {"No such file"});
  ExpectExit(1, {"broker", "--listen", "ipc://" + std::string(108, 'a')}, {"107 bytes"});

  const std::string path = folder_.Path("socket");
  endpoint_ = "ipc://" + path;
  {
    // As another broker would hold it, just before it binds.
    const Descriptor lock(open((path + ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    ASSERT_EQ(flock(lock.get(), LOCK_EX), 0);
    ExpectExit(1, {"broker"}, {"in use"});
  }
  StartBroker();
  ExpectExit(1, {"broker"}, {"in use"});
  std::filesystem::remove(path + ".lock");
  ExpectExit(1, {"broker"}, {"in use"});
  EXPECT_EQ(Output({"ls"}), "");

  broker_->Kill();
  StartBroker();
  EXPECT_EQ(Output({"ls"}), "");
}

TEST_F(ListeningTest, EmbeddedBrokerLeavesTheApplicationsRandAlone) {
  std::srand(7);
  const std::pair<int, int> expected = {std::rand(), std::rand()};
  std::srand(7);
  EXPECT_EQ(std::rand(), expected.first);
  const Broker broker = Broker::Start({.listen = {endpoint_}}).value();
  EXPECT_EQ(std::rand(), expected.second);
}

TEST_F(ListeningTest, ConnectionsAreLimitedToTheDescriptorsThatThereAre) {
  ChildProcess broker({"sh", "-c", R"(ulimit -S -n 64 && ulimit -H -n 500 && exec "$@")", "sh",
                       MIRRORBUS_PROGRAM, "broker", "--listen", endpoint_});
  EXPECT_TRUE(Says(broker, "limits.connections is lowered to 372"));
  EXPECT_TRUE(Says(broker, "listening on"));
}

TEST_F(ListeningTest, OutOfDescriptorsABrokerServesOnAndNewConnectionsWait) {
  constexpr size_t kDescriptors = 64;
  const std::string path = folder_.Path("socket");
  endpoint_ = "ipc://" + path;
  ChildProcess broker({"sh", "-c", R"(ulimit -n "$0" && exec "$@")", std::to_string(kDescriptors),
                       MIRRORBUS_PROGRAM, "broker", "--listen", endpoint_});
  ASSERT_TRUE(Says(broker, "listening on"));
  Bus served = Bus::ViaBroker(endpoint_).value();
  ASSERT_TRUE(served.Watch("").value().WaitListed(kPatience).ok());

  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  std::list<Descriptor> idle;
  while (idle.size() < 2 * kDescriptors) {
    const int fd = idle.emplace_back(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)).get();
    ASSERT_EQ(connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  }
  const std::string last =
      "/proc/" + std::to_string(broker.pid()) + "/fd/" + std::to_string(kDescriptors - 1);
  ASSERT_TRUE(WaitFor([&] { return !broker.Running() || std::filesystem::is_symlink(last); }));
  ASSERT_TRUE(broker.Running()) << broker.errors();
  EXPECT_TRUE(served.Watch("").value().WaitListed(kPatience).ok());

  Bus waiting = Bus::ViaBroker(endpoint_).value();
  idle.clear();
  EXPECT_TRUE(waiting.Watch("").value().WaitListed(kPatience).ok());
}

TEST_F(ListeningTest, OnlyAServicesIpcSocketIsOpenedToOtherAccounts) {
  namespace fs = std::filesystem;
  const std::string service = folder_.Path("run/socket");
  const std::string own = folder_.Path("socket");
  fs::create_directory(folder_.Path("run"));
  ChildProcess broker({"sh", "-c", R"(umask 022 && exec "$@")", "sh", MIRRORBUS_PROGRAM, "broker",
                       "--listen", "ipc://" + own, "--listen", "ipc://" + service},
                      {"RUNTIME_DIRECTORY=/nowhere:" + folder_.Path("run")});
  ASSERT_TRUE(Says(broker, "listening on ipc://" + service));
  EXPECT_NE(fs::status(service).permissions() & fs::perms::others_write, fs::perms::none);
  EXPECT_EQ(fs::status(own).permissions() & fs::perms::others_write, fs::perms::none);
}

}  // namespace
}  // namespace mirrorbus::test
