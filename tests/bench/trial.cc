#include "tests/bench/trial.h"

#include <sys/eventfd.h>

#include <list>

#include "examples/common/processes.h"
#include "tests/bench/roles/board.h"
#include "tests/bench/roles/roles.h"
#include "tests/support/loopback.h"

namespace mirrorbus::bench {

using examples::Process;
using examples::Shared;

Outcome Run(const Trial& trial) {
  const Shared<Board> board;
  const Shared<Progress> progress(trial.subscribers);
  const Shared<Entity> final_entities(trial.shape.entities);
  const test::Descriptor wake(test::Checked(eventfd(0, EFD_NONBLOCK), "eventfd"));
  const std::string endpoint = test::FreeEndpoint();
  Stage stage = {trial,          {endpoint, endpoint}, *board,
                 progress.all(), final_entities.all(), wake.get()};

  // Each role starts once the one before it is up, so that none sits out a reconnection delay.
  std::list<Process> roles;
  if (trial.wiring == Wiring::kRelayed) {
    if (trial.system.relay_has_two_sides) stage.endpoints.subscribers = test::FreeEndpoint();
    stage.relay_pid = roles.emplace_back([&] { trial.system.run_relay(stage.endpoints); }).pid();
    const uint16_t port = test::PortOf(stage.endpoints.subscribers);
    Await(
        roles, [port] { return test::IsListening(port); }, kPatience);
  }
  roles.emplace_back([&] { RunPublisher(stage); });
  Await(
      roles, [&] { return board->publishing.load(); }, kPatience);

  std::vector<Process*> subscribers(trial.subscribers);
  for (size_t i = 0; i < subscribers.size(); ++i) {
    subscribers[i] = &roles.emplace_back([&] { RunSubscriber(stage, i); });
  }
  Await(
      roles, [&] { return std::ranges::all_of(subscribers, &Process::Ended); },
      trial.duration + kPatience);
  return board->outcome;
}

}  // namespace mirrorbus::bench
