// A PostgreSQL server of a test's own, on a free loopback port.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/child_process.h"
#include "tests/support/loopback.h"
#include "tests/support/scratch_folder.h"

namespace mirrorbus::test {

// The reason to skip a test that needs a cluster, or nothing.
std::string WhyNoPostgres();

// The user `postgres` needs no password, and any other does. Failures throw.
class PostgresServer {
 public:
  // Both return once it takes queries.
  PostgresServer();
  // The synchronous standby of `primary`, which restarts for it.
  explicit PostgresServer(PostgresServer& primary);
  ~PostgresServer();

  uint16_t port() const { return port_; }
  std::string url() const { return UrlOf({port_}); }
  static std::string UrlOf(const std::vector<uint16_t>& ports,
                           const std::string& user = "postgres");

  void Start();
  void Stop();
  // It ends with no checkpoint and no goodbye, as in a crash.
  void Crash();
  void Promote() const;

  // Returns the rows as lines, with no newline after the last.
  std::string Sql(const std::string& statements) const;
  // A psql that runs what is written to it.
  std::unique_ptr<ChildProcess> OpenSession() const;

 private:
  void End(int signal);

  const ScratchFolder folder_{"/tmp"};  // $TMPDIR may be closed to the server's account.
  const std::string data_ = folder_.Path("data");
  const uint16_t port_ = FreePort();
  std::vector<std::string> settings_;
  std::optional<ChildProcess> process_;
};

}  // namespace mirrorbus::test
