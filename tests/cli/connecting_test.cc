// What the command says when it cannot connect.
#include "tests/cli/program.h"

namespace mirrorbus::test {
namespace {

using ConnectingTest = ProgramTest;

TEST_F(ConnectingTest, EveryCommandNamesEachEndpointAndItsCause) {
  const std::string missing = "ipc:///nonexistent/socket";
  const Args flags = {"--timeout", "1", "--broker", endpoint_ + "," + missing};
  const std::vector<Args> commands = {{"dump", "t"},
                                      {"sub", "t"},
                                      {"ls"},
                                      {"rm", "t"},
                                      {"stats"},
                                      {"top"},
                                      {"map", "get", "t", "m", "k"},
                                      {"map", "set", "t", "m", "k", "1"},
                                      Pub()};
  std::vector<Process> running;
  running.reserve(commands.size());
  for (const Args& command : commands) running.push_back(Start(command + flags));
  for (const Process& process : running) {
    process->CloseInput();
    EXPECT_EQ(process->Wait(), 1);
    EXPECT_TRUE(Has(process->errors(), {endpoint_ + ": connection refused; " + missing +
                                        ": no such file or directory"}));
  }
}

}  // namespace
}  // namespace mirrorbus::test
