#include "tests/bench/program.h"

#include <unistd.h>

#include <cstdio>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "tests/bench/figure.h"
#include "tests/support/child_process.h"

namespace mirrorbus::bench {

void NeedProgram(const std::string& name) try {
  test::ChildProcess({name, "--version"}).Wait();
} catch (const std::system_error&) {
  throw Skipped(absl::StrCat("it needs ", name, " on the PATH"));
}

void BecomeProgram(std::vector<std::string> command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  if (std::freopen("/dev/null", "w", stdout) != nullptr) execvp(words[0], words.data());
  throw std::system_error(errno, std::generic_category(), command[0]);
}

}  // namespace mirrorbus::bench
