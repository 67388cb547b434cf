#include "tests/bench/durable/durable.h"

#include "tests/bench/roles/roles.h"
#include "tests/support/loopback.h"
#include "tests/support/scratch_folder.h"

namespace mirrorbus::bench {

void RunAgainst(const DurableSystem& system, const std::function<void(uint16_t port)>& clients) {
  const test::ScratchFolder folder;
  const uint16_t port = test::FreePort();
  std::list<examples::Process> roles;
  roles.emplace_back([&] { system.serve(port, folder.path()); });
  Await(roles, [port] { return test::IsListening(port); });
  roles.emplace_back([&] { clients(port); });
  Await(roles, [&roles] { return roles.back().Ended(); });
}

}  // namespace mirrorbus::bench
