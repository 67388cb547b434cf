// Three brokers on a PostgreSQL server of the test's own.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "tests/cli/program.h"
#include "tests/support/postgres_server.h"

namespace mirrorbus::test {

class ClusterTest : public ProgramTest {
 protected:
  static constexpr size_t kBrokers = 3;
  struct Seat {
    std::string endpoint = FreeEndpoint();
    uint16_t http = FreePort();
    std::string url;  // The database's own, unless a test sets another.
    Process process;
  };

  void SetUp() override;
  void TearDown() override;

  // Both return once they are healthy. A broker that runs is killed first.
  void StartMember(size_t index, const Args& flags = {});
  void StartMembers(const Args& flags = {});
  void StopMember(size_t index);
  Args Via(size_t index) const { return {"--broker", seats_.at(index).endpoint}; }
  // All the endpoints, from this one on.
  std::string EndpointsFrom(size_t first) const;

  // As the database has it. kBrokers if it has none.
  size_t HomeOf(const std::string& topic) const;
  // The whole HTTP response.
  std::string Healthz(size_t index) const;
  bool Healthy(size_t index) const { return Has(Healthz(index), {" 200 "}); }

  std::optional<PostgresServer> primary_;
  std::optional<PostgresServer> standby_;
  const PostgresServer* database_ = nullptr;  // The one that takes writes.
  std::array<Seat, kBrokers> seats_;
  std::string takeover_ = "30";  // So long that no lease runs out on a busy machine.
};

}  // namespace mirrorbus::test
