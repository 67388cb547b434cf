// The counter's broker or its authority. Either runs until it is killed.
//
//   mirrorbus_counter_server broker ENDPOINT FOLDER
//   mirrorbus_counter_server authority ENDPOINT
#include <unistd.h>

#include <iostream>

#include "mirrorbus/broker.h"
#include "tests/endurance/counter.h"

namespace mirrorbus::test {
namespace {

absl::Status RunBroker(const std::string& endpoint, const std::string& folder) {
  const absl::StatusOr<Broker> broker = Broker::Start({.listen = {endpoint}, .data = folder});
  while (broker.ok()) pause();
  return broker.status();
}

absl::Status RunAuthority(const std::string& endpoint) {
  Bus bus = Bus::ViaBroker(endpoint).value();
  Publisher publisher = bus.Publish<Counter>(kCounterTopic, {.if_taken = IfTaken::kReplace,
                                                             .durable = true,
                                                             .authority = true,
                                                             .grace = std::chrono::minutes(5),
                                                             .auto_commit = true})
                            .value();
  absl::Status status = publisher.AddMutator<Counter>(kAddMutator, AddToCounter);
  for (; status.ok(); status = publisher.status()) bus.Poll(std::chrono::seconds(1));
  return status;
}

}  // namespace
}  // namespace mirrorbus::test

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  std::cerr << (argc == 4 ? mirrorbus::test::RunBroker(argv[2], argv[3])
                          : mirrorbus::test::RunAuthority(argv[2]))
            << '\n';
  return 1;
}
