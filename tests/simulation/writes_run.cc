#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>

#include "absl/strings/str_cat.h"
#include "tests/simulation/programs/banker.h"
#include "tests/simulation/programs/customer.h"
#include "tests/simulation/stage.h"
#include "tests/support/scratch_folder.h"

namespace mirrorbus::sim {
namespace {

// A quarter of the seeds have the broker as the authority, half a durable application, and a
// quarter an application with no storage.
class WritesRun : Stage {
 public:
  WritesRun(const Scenario& scenario, Tally& tally)
      : Stage(scenario, tally), hosted_(scenario.seed % 4 == 0) {
    if (scenario.seed % 4 != 3 || layout_ == Layout::kCluster) AddDisk();
    StartBrokers();
    // Writes to maps are the broker's to decide until an application has claimed the topic.
    if (!hosted_) AwaitFirstCommit();
    for (auto& customer : customers_) StartCustomer(customer);
  }

  ~WritesRun() {
    tally_.commits += annals_.statements.size() - 1;
    for (const Order& order : annals_.orders) {
      tally_.confirmed += order.fate == Fate::kConfirmed ? 1 : 0;
      tally_.rejected += order.fate == Fate::kRejected ? 1 : 0;
      tally_.unknown += order.fate == Fate::kUnknown ? 1 : 0;
    }
    for (auto& customer : customers_) Retire(customer);
    KillBanker();
  }

  void Go() {
    const Time calm = net_.now() + dice_.Pick({1, 2, 4}) * std::chrono::seconds(1);
    while (net_.now() < calm) {
      if (dice_.Percent(2)) Disturb();
      if (layout_ != Layout::kPlain && dice_.Percent(1)) DisturbLayout();
      Step(true);
      for (const auto& customer : customers_) {
        for (int burst = dice_.Percent(5) ? dice_.Pick({1, 1, 4}) : 0; burst > 0; --burst)
          customer->Write();
        if (dice_.Percent(1)) customer->Cancel();
      }
    }
    if (dice_.Percent(net_.disk ? 30 : 60)) StayAway(customers_[0]);
    Calm();
    Await([this] { return Converged(); });
    if (net_.disk) CheckAfterPowerCut();
  }

 private:
  // Heavy loss on each of two hops can hold it up for any time, so in the end the faults pause.
  void AwaitFirstCommit() {
    const Faults faults = net_.faults;
    const Time calm = net_.now() + kMostToConverge / 2;
    const auto committed = [this] {
      return net_.disk ? net_.disk->TickOf(kTopic) != 0 : banker_ && banker_->AtRest();
    };
    Await([&] { return committed() || net_.now() >= calm; });
    Calm();
    Await(committed);
    net_.faults = faults;
  }

  void StartBanker() {
    const PublishOptions options{
        .if_taken = dice_.Pick({IfTaken::kStandby, IfTaken::kReplace}),
        .take_over = dice_.Percent(50),
        .durable = net_.disk.has_value(),
        .history_bytes = broker_options_.history_bytes,
        .authority = true,
        .grace = std::chrono::seconds(dice_.Pick({0, 10})),
        .maps = true,
        .remember = net_.disk ? kDefaultRemember : std::chrono::seconds(20)};
    banker_ = std::make_unique<Banker>(net_, options, ++bankers_, annals_, dice_, tally_);
  }

  void KillBanker() {
    if (banker_) banker_->Kill(dice_.Percent(70));
    banker_.reset();
    banker_returns_ = net_.now() + dice_.Millis(500);
  }

  std::string NewStore() {
    // Syncs to a real disk would take most of the run's time.
    if (!stores_ && std::filesystem::is_directory("/dev/shm")) stores_.emplace("/dev/shm");
    if (!stores_) stores_.emplace();
    return stores_->Path(absl::StrCat(++store_count_));
  }

  void StartCustomer(std::unique_ptr<Customer>& customer) {
    const std::string store = net_.disk && dice_.Percent(60) ? NewStore() : "";
    customer = std::make_unique<Customer>(net_, hosted_, Customer::Memory{.number = ++clients_},
                                          store, annals_, dice_, tally_);
  }

  // A client with a local store goes on from its files as they were at the moment of its death.
  void Restart(std::unique_ptr<Customer>& customer) {
    if (customer->store().empty()) {
      Retire(customer);
      return StartCustomer(customer);
    }
    customer->paused_until = {};
    customer->Step();  // So that it has heard the outcome of each write that its store has let go.
    const std::string store = NewStore();
    std::filesystem::copy(customer->store(), store, std::filesystem::copy_options::recursive);
    Customer::Memory memory = customer->memory();
    Retire(customer);
    customer =
        std::make_unique<Customer>(net_, hosted_, std::move(memory), store, annals_, dice_, tally_);
    customer->Step();
  }

  // The client's link goes silent for longer than any grace time, and often for 29 days.
  void StayAway(std::unique_ptr<Customer>& customer) {
    const auto silence = [&](Time until) {
      customer->port().deaf_until = customer->port().mute_until = until;
    };
    Calm();
    Await([this] { return Converged(); });
    customer->paused_until = {};
    // It may be heard for a little longer than it hears.
    customer->port().deaf_until = wire::kNever;
    customer->Write();
    for (const Time end = net_.now() + std::chrono::seconds(80); net_.now() < end;) {
      if (customer->mirror().pending_mutations() < 8 && dice_.Percent(20)) customer->Write();
      if (dice_.Percent(3)) customers_[1]->Write();
      Step(false, std::chrono::milliseconds(250));
      if (dice_.Below(300) == 0 && !customer->store().empty()) Restart(customer);
      if (dice_.Below(600) == 0) CrashBroker();
      silence(wire::kNever);
    }
    const Mirror& mirror = customer->mirror();
    const bool gone = std::ranges::count(customers_[1]->mirror().lobby(), mirror.client_id(),
                                         &LobbyEntry::client) == 0;
    tally_.returns += gone && std::ranges::any_of(mirror.pending_writes(), &PendingWrite::sent);
    if (dice_.Percent(50)) Step(false, std::chrono::hours(29 * 24));
    silence({});
  }

  void Retire(std::unique_ptr<Customer>& customer) {
    if (customer) customer->Kill(dice_.Percent(70));
    customer.reset();
  }

  void Disturb() {
    std::unique_ptr<Customer>& customer = customers_[dice_.Below(customers_.size())];
    Process& process = banker_ && dice_.Percent(30) ? static_cast<Process&>(*banker_) : *customer;
    const Time later = net_.now() + dice_.Millis(dice_.Pick({100, 1000, 4000}));
    const uint64_t choice = dice_.Below(net_.disk ? 9 : 8);
    if (choice == 0) process.port().deaf_until = later;
    if (choice == 1) process.port().mute_until = later;
    if (choice == 2) process.paused_until = later;
    if (choice == 3) Restart(customer);
    if (choice == 4 || choice == 5) KillBanker();
    if (choice >= 5 && choice <= 7) CrashBroker();
    if (choice == 8) BreakDisk();
    tally_.restarts += choice >= 3 && choice <= 7 ? 1 : 0;
  }

  void Step(bool reckless, Duration step = kStep) {
    Advance(step);
    if (banker_ && banker_->excused()) KillBanker();
    if (!hosted_ && !banker_ && net_.now() >= banker_returns_) StartBanker();
    if (banker_) banker_->Step(reckless);
    for (const auto& customer : customers_) {
      if (customer) customer->Step();
    }
  }

  template <class Condition>
  void Await(Condition condition) {
    for (const Time limit = net_.now() + kMostToConverge; !condition(); Step(false)) {
      if (net_.now() <= limit) continue;
      std::string broken = "every write is settled, and all clients agree, once faults stop";
      for (const auto& customer : customers_) {
        if (!customer) continue;
        const Mirror& mirror = customer->mirror();
        absl::StrAppend(&broken, "; a mirror is ", std::string(ToString(mirror.state())), " at ",
                        mirror.last_commit().tick, " with ", mirror.pending_mutations(),
                        " pending");
      }
      throw std::runtime_error(broken);
    }
  }

  bool Converged() {
    if (!hosted_ && !(banker_ && banker_->AtRest())) return false;
    if (!std::ranges::all_of(customers_, &Customer::Settled)) return false;
    const Books books = hosted_ ? customers_[0]->books() : annals_.statements.back().books;
    return std::ranges::all_of(customers_,
                               [&](const auto& each) { return each->books() == books; });
  }

  // A newcomer finds all that was confirmed, and nothing that was rejected.
  void CheckAfterPowerCut() {
    for (auto& customer : customers_) Retire(customer);
    KillBanker();
    CrashBroker();
    StartCustomer(customers_[0]);
    Await([this] { return customers_[0]->Settled(); });
    const auto& results = annals_.statements.at(customers_[0]->mirror().last_commit().tick).results;
    int64_t least = 0;
    int64_t most = 0;  // With the increments of clients that were killed before they knew.
    for (size_t number = 0; number < annals_.orders.size(); ++number) {
      const Order& order = annals_.orders[number];
      if (order.to == kCounter) {
        least += order.fate == Fate::kConfirmed ? 1 : 0;
        ++most;
      }
      Require(order.of_map() || !order.fate ||
                  results.contains(number) == (order.fate == Fate::kConfirmed),
              "an outcome on a durable topic outlives every process");
    }
    const int64_t counter = customers_[0]->books().map[kCounter];
    Require(least <= counter && counter <= most, "each increment counts once");
  }

  const bool hosted_;
  Annals annals_;
  int bankers_ = 0;
  int clients_ = 0;
  std::optional<test::ScratchFolder> stores_;
  int store_count_ = 0;
  std::unique_ptr<Banker> banker_;
  std::array<std::unique_ptr<Customer>, 3> customers_;
  Time banker_returns_;
};

}  // namespace

void SimulateWrites(const Scenario& scenario, Tally& tally) { WritesRun(scenario, tally).Go(); }

}  // namespace mirrorbus::sim
