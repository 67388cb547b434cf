#include "tests/operator/fixture.h"

#include <csignal>
#include <filesystem>

#include "absl/strings/str_cat.h"

namespace mirrorbus::test {
namespace {

#ifdef SANITIZED
constexpr char kUnderMemoryCap[] = R"(exec "$@")";  // Shadow memory would count against a cap.
#else
constexpr char kUnderMemoryCap[] = R"(ulimit -d 262144 && exec "$@")";
#endif

}  // namespace

std::string KeyedTest::KeyFile(const std::string& name, const char* ending) {
  const std::string stem = folder_.Path(name);
  if (!std::filesystem::exists(stem + ".key")) Output({"keygen", stem});
  return stem + ending;
}

std::string KeyedTest::PublicKey(const std::string& name) {
  return Lines(ReadFile(KeyFile(name, ".pub"))).at(0);
}

Args KeyedTest::As(const std::string& user) {
  return {"--key", KeyFile(user), "--server-key", KeyFile("broker", ".pub")};
}

BusOptions KeyedTest::KeysOf(const std::string& user) {
  return {.secret_key = nlohmann::json::parse(ReadFile(KeyFile(user))).at("secret_key"),
          .server_key = PublicKey("broker")};
}

std::string KeyedTest::UserTable(const std::string& name, const std::string& rights) {
  return absl::StrCat("[users.", name, "]\nkeys = ['", PublicKey(name), "']\n", rights, "\n");
}

std::string OperatedTest::WriteConfig(const std::string& tables) {
  KeyFile("broker");
  return folder_.Write(
      "broker.toml",
      absl::StrCat("key_file = 'broker.key'\ndata = 'data'\n", tables, "\n",
                   UserTable("healthy", "publish = 'healthy'\nsubscribe = 'healthy'")));
}

void OperatedTest::Operate(const std::string& tables, const Args& flags) {
  broker_ = std::make_unique<ChildProcess>(Args{"sh", "-c", kUnderMemoryCap, "sh",
                                                MIRRORBUS_PROGRAM, "broker", "--config",
                                                WriteConfig(tables), "--listen", endpoint_} +
                                           flags);
  ASSERT_TRUE(Says(*broker_, "listening on"));
  healthy_pub_ = Start(Args{"pub", "healthy", "--schema", schema_} + As("healthy"));
  healthy_sub_ = Start(Args{"sub", "healthy", "--stats"} + As("healthy"));
  ExpectHealthy();
}

std::string OperatedTest::Reload(const std::string& tables) {
  WriteConfig(tables);
  broker_->Signal(SIGHUP);
  while (const std::optional<std::string> line = broker_->ReadErrorLine()) {
    if (Has(*line, {"reloaded"})) return *line;
  }
  return broker_->errors();
}

void OperatedTest::ExpectHealthy() {
  ++healthy_commits_;
  healthy_pub_->Write(absl::StrCat(R"({"put":{"name":"a","hp":)", healthy_commits_, "}}\n",
                                   R"({"commit":true})", "\n"));
  ASSERT_TRUE(healthy_.Follow(*healthy_sub_, healthy_commits_)) << broker_->errors();
  EXPECT_EQ(healthy_.entities().at(R"("a")")["hp"], healthy_commits_);
}

void OperatedTest::TearDown() {
  if (!healthy_sub_) return;
  ExpectHealthy();
  for (ChildProcess* process : {healthy_sub_.get(), healthy_pub_.get(), broker_.get()}) {
    process->Signal(SIGTERM);
    EXPECT_EQ(process->Wait(), 0) << process->errors();
  }
  EXPECT_FALSE(Has(healthy_sub_->errors(), {"is stale"}));
  EXPECT_TRUE(Has(healthy_sub_->errors(), {R"("divergences":0,"baselines":1,)"}));
  EXPECT_FALSE(Has(broker_->errors(), {KeysOf("broker").secret_key}));
}

}  // namespace mirrorbus::test
