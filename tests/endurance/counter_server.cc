// The counter's broker or its authority. Either runs until it is killed.
//
//   mirrorbus_counter_server broker ENDPOINT FOLDER
//   mirrorbus_counter_server authority ENDPOINT
#include <unistd.h>

#include <iostream>
#include <memory>
#include <utility>
#include <vector>

#include "mirrorbus/broker.h"
#include "tests/endurance/counter.h"

namespace mirrorbus::test {
namespace {

absl::Status RunBroker(const std::string& endpoint, const std::string& folder) {
  const absl::StatusOr<Broker> broker = Broker::Start({.listen = {endpoint}, .data = folder});
  while (broker.ok()) pause();
  return broker.status();
}

absl::Status AddAndAnswer(Transaction& transaction, endurance::mb::Counter by) {
  if (by.value < 0) return absl::OutOfRangeError("a counter only rises");
  if (const auto counter = transaction.Get<Counter>(by.name)) by.value += counter->value();
  transaction.Put<Counter>(by);
  transaction.SetAnswer<Counter>(by);
  return absl::OkStatus();
}

// The call "add" is answered at once. The call "add later" waits for an input of a Counter.
absl::Status AddCallHandlers(Publisher& publisher) {
  const auto waiting = std::make_shared<std::vector<std::pair<Deferred, endurance::mb::Counter>>>();
  publisher.OnInput<Counter>([waiting](ClientId, const auto&) {
    for (const auto& [later, by] : std::exchange(*waiting, {}))
      later.Resume([by = by](Transaction& transaction) { return AddAndAnswer(transaction, by); });
  });
  absl::Status status = publisher.AddCallHandler<Counter>(
      "add",
      [](Transaction& transaction, auto by) { return AddAndAnswer(transaction, by.ToValue()); });
  status.Update(
      publisher.AddCallHandler<Counter>("add later", [waiting](Transaction& transaction, auto by) {
        waiting->emplace_back(transaction.Defer(), by.ToValue());
        return absl::OkStatus();
      }));
  return status;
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
  status.Update(AddCallHandlers(publisher));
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
