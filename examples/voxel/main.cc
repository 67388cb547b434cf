// Wires the game's parts into each mode. No other file knows the mode.
#include <csignal>
#include <cstdio>
#include <functional>
#include <string>
#include <thread>

#include "examples/voxel/bots.h"
#include "examples/voxel/controls.h"
#include "examples/voxel/screen.h"
#include "examples/voxel/server.h"
#include "mirrorbus/broker.h"

namespace voxel {
namespace {

constexpr const char* kDefaultEndpoint = "tcp://127.0.0.1:7410";
constexpr const char* kLocalEndpoint = "inproc://voxel";
constexpr std::chrono::milliseconds kFrame{16};

constexpr const char* kUsage = R"(Usage: mirrorbus-voxel [MODE [ENDPOINT [--insecure]]]

  host    Serve a world and play in it. This is the default.
  serve   Serve a world, with no player.
  join    Play in a world that another process serves.
  bots    Let two bots play on a free port, and check what they see.

ENDPOINT is tcp://127.0.0.1:7410 by default. Serving beyond loopback needs --insecure,
since anyone who can reach the port can then join.
)";

volatile std::sig_atomic_t stop_signal = 0;

// A server with a broker of its own.
struct Host {
  explicit Host(const std::string& listen, bool insecure = false)
      : broker(Check(mirrorbus::Broker::Start(
            {.listen = {listen, kLocalEndpoint}, .access = {.insecure = insecure}}))) {}
  const std::string& endpoint() const { return broker.endpoints().front(); }

  mirrorbus::Broker broker;
  Server server{kLocalEndpoint};
};

// A client with a person at it.
struct Console {
  explicit Console(const std::string& endpoint) : client(endpoint) {}

  bool Update() {
    for (const char key : terminal.ReadKeys()) {
      if (!Press(client, key)) return false;
    }
    client.Update();
    terminal.Show(Draw(client, Terminal::CurrentSize()));
    return true;
  }

  Client client;
  Terminal terminal;
};

void EachFrame(const std::function<bool()>& update) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    std::signal(signal, [](int received) { stop_signal = received; });
  }
  while (stop_signal == 0 && update()) std::this_thread::sleep_for(kFrame);
}

int Run(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "host";
  const std::string endpoint = argc > 2 ? argv[2] : kDefaultEndpoint;
  const bool insecure = argc == 4 && std::string(argv[3]) == "--insecure";
  if (mode == "host" && (argc <= 3 || insecure)) {
    Host host(endpoint, insecure);
    Console console(kLocalEndpoint);
    EachFrame([&] {
      host.server.Update();
      return console.Update();
    });
  } else if (mode == "serve" && (argc <= 3 || insecure)) {
    Host host(endpoint, insecure);
    std::fprintf(stderr, "Serving on %s. Ctrl-C stops it.\n", host.endpoint().c_str());
    EachFrame([&] {
      host.server.Update();
      return true;
    });
  } else if (mode == "join" && argc <= 3) {
    Console console(endpoint);
    EachFrame([&] { return console.Update(); });
  } else if (mode == "bots" && argc == 2) {
    Host host("tcp://127.0.0.1:*");
    RunBots(host.server, kLocalEndpoint, host.endpoint());
  } else {
    const bool asked = mode == "--help" || mode == "-h";
    std::fputs(kUsage, asked ? stdout : stderr);
    return asked ? 0 : 2;
  }
  return 0;
}

}  // namespace
}  // namespace voxel

int main(int argc, char** argv) {
  try {
    return voxel::Run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mirrorbus-voxel: %s\n", error.what());
    return 1;
  }
}
