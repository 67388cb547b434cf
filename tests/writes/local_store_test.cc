// A mirror's local store. A copy of its folder is what a process that was killed would leave.
#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "tests/support/tcp_proxy.h"
#include "tests/writes/fixture.h"

namespace mirrorbus::test {
namespace {

namespace fs = std::filesystem;

class Stored : public Writes {
 protected:
  Mirror Open(Bus& bus, const std::string& store = "store") {
    Mirror mirror = Join(bus, {.maps = true, .store = folder_.Path(store)});
    mirror.OnSettled([this](const PendingWrite&, const Outcome& end) { outcomes_.push_back(end); });
    return mirror;
  }
  absl::Status TryOpen(const std::string& store, const std::string& token = "") {
    return offline_bus_
        .Subscribe<Account>(kLedger, {.join = true, .token = token, .store = folder_.Path(store)})
        .status();
  }
  static absl::Status Pay(Mirror& mirror, int64_t amount, const WriteOptions& options = {}) {
    return mirror.Mutate<Order>("deposit", {.name = "a", .amount = amount}, {}, options);
  }
  void CopyStore(const std::string& to) const {
    fs::remove_all(folder_.Path(to));
    fs::copy(folder_.Path("store"), folder_.Path(to), fs::copy_options::recursive);
  }
  std::string FileOf(const std::string& store, const std::string& ending) const {
    for (const auto& file : fs::recursive_directory_iterator(folder_.Path(store))) {
      if (file.path().extension() == ending) return file.path();
    }
    return "";
  }
  static void Overwrite(const std::string& path, const std::string& bytes) {
    std::ofstream(path, std::ios::binary) << bytes;
  }

  Bus& offline_bus_ = NewBus("ipc://" + folder_.Path("nobody"));
};

TEST_F(Stored, AfterACrashItShowsItsStateWithItsEditsAndSendsEachOnce) {
  StartAuthority({.maps = true});
  TcpProxy proxy(endpoint_);
  Bus& doomed = NewBus(proxy.endpoint());
  std::optional<Mirror> mirror = Open(doomed);
  const auto client = mirror->client_id();
  ASSERT_OK(Pay(*mirror, 1));
  AWAIT(outcomes_.size() == 1 && !FileOf("store", ".state").empty());
  paused_ = &doomed;
  ASSERT_OK(Pay(*mirror, 10));  // It runs, but the mirror never hears so.
  ASSERT_OK(mirror->Map("m")->Put("k", "v"));
  CopyStore("crashed");
  AWAIT(BalancesOf(*authority_) == (Balances{{"a", 11}}));
  proxy.Stall();  // A process that is killed says no more.
  mirror.reset();

  mirror = Open(offline_bus_, "crashed");
  Listen(*mirror, heard_);
  offline_bus_.Poll();
  EXPECT_EQ(mirror->state(), MirrorState::kStale);
  EXPECT_EQ(mirror->client_id(), client);
  EXPECT_EQ(heard_, Lines{"+a 11"});
  EXPECT_EQ(mirror->Map("m")->Get("k"), MapValue("v"));
  ASSERT_OK(Pay(*mirror, 100));
  ASSERT_OK(Pay(*mirror, 1000, {.timeout = std::chrono::microseconds(1)}));
  ASSERT_OK(Pay(*mirror, 1000));
  EXPECT_EQ(mirror->Cancel(mirror->last_write()).value(), Cancellation::kCancelled);
  EXPECT_EQ(mirror->Close().unconfirmed.back().outcome.fate, Fate::kStored);

  outcomes_.clear();
  heard_.clear();
  mirror = Open(second_bus_, "crashed");
  Listen(*mirror, heard_);
  AWAIT(mirror->pending_writes().empty());
  EXPECT_EQ(Fates(), std::vector(3, Fate::kConfirmed));
  EXPECT_EQ(BalancesOf(*authority_), (Balances{{"a", 111}}));
  EXPECT_EQ(heard_, Lines{"+a 111"});
}

TEST_F(Stored, MirrorsShareAFolderAndOneSendsWhatTheOthersLeft) {
  {
    Mirror first = Open(offline_bus_);
    Mirror second = Open(offline_bus_);
    EXPECT_NE(first.client_id(), second.client_id());
    ASSERT_OK(Pay(first, 1));
    ASSERT_OK(Pay(second, 10));
    EXPECT_EQ(BalancesOf(second), (Balances{{"a", 10}}));
  }
  StartAuthority({.maps = true});
  Mirror heir = Open(first_bus_);
  AWAIT(outcomes_.size() == 2 && authority_->lobby().size() == 1);
  EXPECT_EQ(BalancesOf(*authority_), (Balances{{"a", 11}}));
  EXPECT_TRUE(Open(offline_bus_).pending_writes().empty());

  const std::string token(16, 't');
  const Mirror owner = Join(offline_bus_, {.token = token, .store = folder_.Path("store")});
  EXPECT_TRUE(absl::IsAlreadyExists(TryOpen("store", token)));
}

TEST_F(Stored, ALogThatIsCutShortOpensAndOneThatIsDamagedIsLeftAlone) {
  Mirror mirror = Open(offline_bus_);
  const size_t empty = fs::file_size(FileOf("store", ".log"));
  ASSERT_OK(Pay(mirror, 1));
  const size_t first = fs::file_size(FileOf("store", ".log"));
  ASSERT_OK(Pay(mirror, 10));
  CopyStore("copy");
  const std::string path = FileOf("copy", ".log");
  const std::string whole = ReadFile(path);

  for (size_t size = empty; size <= whole.size(); size += size < empty + 40 ? 1 : 29) {
    for (const std::string& zeros : {std::string(), std::string(size == empty ? 99 : 0, '\0')}) {
      Overwrite(path, whole.substr(0, size) + zeros);
      EXPECT_EQ(Open(offline_bus_, "copy").pending_writes().size(),
                size == whole.size() ? 2U : (size >= first ? 1U : 0U));
    }
  }
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string damaged = whole;
    damaged[at] ^= 4;
    Overwrite(path, damaged);
    ASSERT_THAT(std::string(TryOpen("copy").message()), testing::HasSubstr(path)) << at;
    ASSERT_EQ(ReadFile(path), damaged);
  }
  Overwrite(path, "mirrorbus local store 2\n");
  EXPECT_THAT(std::string(TryOpen("copy").message()), testing::HasSubstr("has a format"));
  Overwrite(path, "");
  EXPECT_TRUE(absl::IsDataLoss(TryOpen("copy")));
}

TEST_F(Stored, ADamagedStateIsReportedAndFetchedAgain) {
  StartAuthority({.maps = true});
  std::optional<Mirror> mirror = Open(first_bus_);
  AWAIT(Joined(*mirror));
  paused_ = &server_bus_;
  ASSERT_OK(Pay(*mirror, 1));
  mirror.reset();
  paused_ = nullptr;
  const std::string path = FileOf("store", ".state");
  Overwrite(path, ReadFile(path).substr(0, 100));
  mirror = Open(first_bus_);
  EXPECT_TRUE(absl::IsDataLoss(mirror->store_status()));
  AWAIT(mirror->store_status().ok() && outcomes_.size() == 1);
  EXPECT_EQ(BalancesOf(*mirror), (Balances{{"a", 1}}));
}

TEST_F(Stored, AWriteThatCannotBeStoredIsRefused) {
  std::optional<Mirror> mirror = Open(offline_bus_);
  ASSERT_OK(Pay(*mirror, 1));
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{fs::file_size(FileOf("store", ".log")) + 20, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const absl::Status refused = Pay(*mirror, 10);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(std::string(refused.message()), testing::HasSubstr("cannot write to"));
  EXPECT_EQ(mirror->store_status(), refused);
  ASSERT_OK(Pay(*mirror, 100));
  EXPECT_OK(mirror->store_status());
  mirror.reset();
  mirror = Open(offline_bus_);
  offline_bus_.Poll();
  EXPECT_EQ(BalancesOf(*mirror), (Balances{{"a", 101}}));
}

TEST_F(Stored, TheLogOfADragStaysSmall) {
  Mirror mirror = Open(offline_bus_);
  for (int64_t step = 0; step < 10'000; ++step)
    ASSERT_OK(mirror.Map("m")->Put("x", step, {}, {.latest = "x"}));
  EXPECT_LT(fs::file_size(FileOf("store", ".log")), 400'000U);
  CopyStore("copy");
  mirror = Open(offline_bus_, "copy");
  offline_bus_.Poll();
  EXPECT_EQ(mirror.Map("m")->Get("x"), MapValue(9'999));
}

}  // namespace
}  // namespace mirrorbus::test
