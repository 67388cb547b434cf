// A broker as an operator runs it: with keys, users and limits from a file, under a memory cap.
#pragma once

#include <string>

#include "mirrorbus/bus.h"
#include "tests/cli/program.h"

namespace mirrorbus::test {

class KeyedTest : public ProgramTest {
 protected:
  // Runs `keygen` at the first mention of a name.
  std::string KeyFile(const std::string& name, const char* ending = ".key");
  std::string PublicKey(const std::string& name);
  // For a client of the server whose key is called "broker".
  Args As(const std::string& user);
  BusOptions KeysOf(const std::string& user);
  // A user's table in the file.
  std::string UserTable(const std::string& name, const std::string& rights);
};

// A publisher and a subscriber of the topic "healthy" run beside each test, which fails if they are
// ever cut off, go stale or stop getting commits.
class OperatedTest : public KeyedTest {
 protected:
  void Operate(const std::string& tables, const Args& flags = {});
  // Returns the line in which the broker says how it went.
  std::string Reload(const std::string& tables);
  void ExpectHealthy();
  void TearDown() override;

  Bus BusOf(const std::string& user) { return Bus::ViaBroker(endpoint_, KeysOf(user)).value(); }

 private:
  std::string WriteConfig(const std::string& tables);

  Process healthy_pub_;
  Process healthy_sub_;
  Replay healthy_{"name"};
  uint64_t healthy_commits_ = 0;
};

}  // namespace mirrorbus::test
