#include "tests/support/postgres_server.h"

#include <glob.h>
#include <pwd.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <stdexcept>
#include <utility>

namespace mirrorbus::test {
namespace {

// On PATH, or else where Debian puts the newest version.
std::string PostgresFolder() {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const std::string program = folder + "/initdb";
    if (access(program.c_str(), X_OK) == 0)
      return std::filesystem::canonical(program).parent_path();
  }
  glob_t found = {};
  std::string folder;
  if (glob("/usr/lib/postgresql/*/bin/initdb", 0, nullptr, &found) == 0)
    folder = std::filesystem::path(found.gl_pathv[found.gl_pathc - 1]).parent_path();
  globfree(&found);
  return folder;
}

std::string PostgresProgram(const char* name) { return PostgresFolder() + "/" + name; }

// PostgreSQL refuses to run as root.
const passwd* OtherAccount() {
  if (geteuid() != 0) return nullptr;
  const passwd* account = getpwnam("nobody");
  if (account == nullptr) throw std::runtime_error("root has no account to run PostgreSQL as");
  return account;
}

// It also ends the program if this process is killed.
std::vector<std::string> AsOwner(const std::vector<std::string>& command) {
  std::vector<std::string> whole = {"env", "-C", "/", "setpriv", "--pdeathsig", "QUIT"};
  if (const passwd* account = OtherAccount()) {
    whole.insert(whole.end(), {"--reuid", std::to_string(account->pw_uid), "--regid",
                               std::to_string(account->pw_gid), "--clear-groups"});
  }
  whole.insert(whole.end(), command.begin(), command.end());
  return whole;
}

std::string OutputOf(ChildProcess& process) {
  process.CloseInput();
  if (process.Wait() != 0) throw std::runtime_error(process.errors());
  return process.output();
}

void RunToEnd(const std::vector<std::string>& command) {
  ChildProcess process(command);
  OutputOf(process);
}

void HandOver(const ScratchFolder& folder) {
  if (const passwd* account = OtherAccount())
    RunToEnd({"chown", "-R", std::to_string(account->pw_uid), folder.path()});
}

// initdb takes longer than most tests, so the build folder keeps what it made.
std::filesystem::path EmptyDataFolder() {
  const auto version = std::filesystem::last_write_time(PostgresProgram("postgres"));
  return std::filesystem::path(MIRRORBUS_POSTGRES_CACHE) /
         std::to_string(version.time_since_epoch().count());
}

}  // namespace

std::string WhyNoPostgres() {
  if (MIRRORBUS_HAS_CLUSTER == 0) return "mirrorbus was built without libpq";
  return PostgresFolder().empty() ? "PostgreSQL's server is not installed" : "";
}

std::string PostgresServer::UrlOf(const std::vector<uint16_t>& ports, const std::string& user) {
  std::ostringstream url;
  url << "postgresql://" << user;
  char separator = '@';
  for (const uint16_t port : ports) url << std::exchange(separator, ',') << "127.0.0.1:" << port;
  url << "/postgres";
  return url.str();
}

PostgresServer::PostgresServer() {
  const std::filesystem::path empty = EmptyDataFolder();
  if (!std::filesystem::exists(empty)) {
    const ScratchFolder made("/tmp");
    HandOver(made);
    RunToEnd(AsOwner({PostgresProgram("initdb"), "--no-sync", "--no-locale", "--auth=trust",
                      "--username=postgres", "--wal-segsize=1", made.Path("data")}));
    std::filesystem::create_directories(empty.parent_path());
    const ScratchFolder draft(empty.parent_path());
    RunToEnd({"cp", "-r", made.Path("data"), draft.path()});
    std::error_code another_test_was_first;
    std::filesystem::rename(draft.Path("data"), empty, another_test_was_first);
  }
  RunToEnd({"cp", "-r", empty, data_});
  folder_.Write("data/pg_hba.conf",
                "host all,replication postgres 127.0.0.1/32 trust\n"
                "host all all 127.0.0.1/32 scram-sha-256\n");
  HandOver(folder_);
  Start();
}

PostgresServer::PostgresServer(PostgresServer& primary) {
  primary.Stop();
  RunToEnd({"cp", "-r", primary.data_, data_});
  folder_.Write("data/standby.signal", "");
  HandOver(folder_);
  primary.settings_ = {"--synchronous_standby_names=*", "--wal_keep_size=64MB"};
  primary.Start();
  settings_ = {"--wal_retrieve_retry_interval=100ms", "--primary_conninfo="};
  settings_.back() += primary.url();
  Start();
  if (!WaitFor([&] { return primary.Sql("SELECT sync_state FROM pg_stat_replication") == "sync"; }))
    throw std::runtime_error(process_->errors());
}

PostgresServer::~PostgresServer() { Crash(); }

void PostgresServer::Start() {
  // No test cuts the power, so syncs would only cost time.
  std::vector<std::string> command = AsOwner(
      {PostgresProgram("postgres"), "-D", data_, "-p", std::to_string(port_), "-h", "127.0.0.1",
       "--unix_socket_directories=", "--fsync=off", "--shared_buffers=16MB", "--lc_messages=C"});
  command.insert(command.end(), settings_.begin(), settings_.end());
  process_.emplace(command);
  while (const std::optional<std::string> line = process_->ReadErrorLine()) {
    if (line->find("database system is ready to accept") != std::string::npos) return;
  }
  throw std::runtime_error(process_->errors());
}

void PostgresServer::End(int signal) {
  if (!process_) return;
  process_->Signal(signal);
  process_->Wait();
  process_.reset();
}

void PostgresServer::Stop() { End(SIGINT); }
void PostgresServer::Crash() { End(SIGQUIT); }

void PostgresServer::Promote() const {
  if (Sql("SELECT pg_promote()") != "t") throw std::runtime_error(process_->errors());
}

std::unique_ptr<ChildProcess> PostgresServer::OpenSession() const {
  return std::make_unique<ChildProcess>(
      std::vector<std::string>{PostgresProgram("psql"), "-XAtq", "-vON_ERROR_STOP=1", url()});
}

std::string PostgresServer::Sql(const std::string& statements) const {
  const std::unique_ptr<ChildProcess> psql = OpenSession();
  psql->Write(statements);
  std::string rows = OutputOf(*psql);
  if (rows.ends_with('\n')) rows.pop_back();
  return rows;
}

}  // namespace mirrorbus::test
