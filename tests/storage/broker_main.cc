// mirrorbus_test_broker ENDPOINT FOLDER [FILE_BYTES]: a broker with storage, for tests to kill.
// It answers each line of input with its health.
#include <sys/resource.h>

#include <iostream>
#include <string>

#include "mirrorbus/broker.h"

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  if (argc > 3) {
    const rlimit limit{std::stoul(argv[3]), std::stoul(argv[3])};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  const auto broker = mirrorbus::Broker::Start({.listen = {argv[1]}, .data = argv[2]});
  std::cout << broker.status() << std::endl;
  for (std::string line; broker.ok() && std::getline(std::cin, line);)
    std::cout << broker->status() << std::endl;
  return broker.ok() ? 0 : 1;
}
