// Shows whether a broker's memory stays flat while subscribers join, stall and die.
//
//   mirrorbus-soak MIRRORBUS SECONDS
//
// MIRRORBUS is the program whose broker it runs. It exits 1 if the memory grows, or if a subscriber
// that behaves does not end equal to the publisher.
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <random>
#include <stdexcept>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "tests/endurance/counter.h"
#include "tests/support/child_process.h"
#include "tests/support/loopback.h"
#include "tests/support/scratch_folder.h"

namespace mirrorbus::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Duration kTick = std::chrono::milliseconds(50);
constexpr int kTicksPerEvent = 4;
constexpr size_t kEntities = 2000;
constexpr size_t kEditsPerTick = 20;
constexpr Cell kCells = 16;
constexpr size_t kSeats = 24;
// The first part of the run is for warming up. The last may be this much above the second.
constexpr int kParts = 5;
constexpr double kMostGrowth = 1.1;

void Insist(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

// Until its input closes. Of the four kinds, one has a view that roams, one writes to a shared
// map, and one has a limited rate.
void RunSubscriber(const std::string& endpoint, int kind) {
  std::mt19937 random(getpid());
  Bus bus = Bus::ViaBroker(endpoint).value();
  Mirror mirror =
      bus.Subscribe<Counter>(kCounterTopic, {.max_rate = kind == 3 ? 2.0 : 0.0}).value();
  std::optional<Mirror> maps;
  if (kind == 2) maps = bus.Subscribe<>("maps", {.maps = true}).value();
  for (pollfd input{STDIN_FILENO, POLLIN}; poll(&input, 1, 0) == 0;) {
    if (kind == 1) Insist(mirror.SetView({1 + random() % kCells, 1 + random() % kCells}));
    if (maps) Insist(maps->Map("visits")->Increment(absl::StrCat(random() % 100)));
    const Clock::time_point until = Clock::now() + 10 * kTick;
    while (Clock::now() < until) bus.Poll(until - Clock::now());
  }
}

class Soak {
 public:
  explicit Soak(const std::string& program)
      : broker_({program, "broker", "--listen", endpoint_, "--data", data_.path()}),
        bus_(Bus::ViaBroker(endpoint_).value()),
        publisher_(bus_.Publish<Counter>(kCounterTopic).value()),
        steady_(bus_.Subscribe<Counter>(kCounterTopic).value()) {
    for (size_t i = 0; i < kEntities; ++i) Put(i);
    Insist(publisher_.Commit());
    Insist(steady_.WaitVerified(kPatience));
  }

  // Returns the broker's mean resident memory in that time, in MiB.
  double RunFor(Duration duration) {
    double sum = 0;
    double most = 0;
    const int64_t ticks = duration / kTick;
    Clock::time_point next = Clock::now();
    for (int64_t tick = 0; tick < ticks; ++tick) {
      Edit();
      if (tick % kTicksPerEvent == 0) Meddle(seats_[random_() % kSeats]);
      if (!broker_.Running())
        throw std::runtime_error(absl::StrCat("the broker ended: ", broker_.errors()));
      const double mebibytes = static_cast<double>(broker_.ResidentBytes()) / (1 << 20);
      sum += mebibytes;
      most = std::max(most, mebibytes);
      for (next += kTick; Clock::now() < next;) bus_.Poll(next - Clock::now());
      bus_.Poll();
    }
    const double mean = sum / static_cast<double>(ticks);
    std::printf(
        "%.1f MiB on average, %.1f at most; so far %d joined, %d stalled, %d killed, %d left\n",
        mean, most, joined_, stalled_, killed_, left_);
    std::fflush(stdout);
    return mean;
  }

  void CheckSteadySubscriber() {
    Insist(steady_.WaitVerified(publisher_.last_commit().number, kPatience));
    if (steady_.last_commit().digest != publisher_.last_commit().digest ||
        steady_.stats().divergences != 0)
      throw std::runtime_error("the steady subscriber differs from the publisher");
  }

 private:
  struct Seat {
    std::optional<ChildProcess> process;
    bool stalled = false;
    bool leaving = false;
  };

  void Put(size_t number) {
    std::string note(random_() % 200, ' ');
    for (char& letter : note) letter = static_cast<char>('a' + random_() % 26);
    Insist(publisher_.Collection<Counter>()
               .Put({absl::StrCat(number), static_cast<int64_t>(random_()), note},
                    1 + random_() % kCells)
               .status());
  }

  void Edit() {
    const size_t replaced = random_() % kEntities;
    publisher_.Collection<Counter>().Remove(absl::StrCat(replaced));
    Put(replaced);
    for (size_t i = 1; i < kEditsPerTick; ++i) Put(random_() % kEntities);
    Insist(publisher_.Commit());
  }

  // A seat's turn comes about every 5 s, so some stalls outlast the broker's client timeout.
  void Meddle(Seat& seat) {
    if (seat.process && !seat.process->Running()) {
      if (const int code = seat.process->Wait().value_or(-1); code != 0) {
        throw std::runtime_error(
            absl::StrCat("a subscriber ended with code ", code, ": ", seat.process->errors()));
      }
      seat.process.reset();
    }
    const uint32_t choice = random_() % 4;
    if (!seat.process) {
      seat.process.emplace(
          std::vector<std::string>{self_, "subscribe", endpoint_, absl::StrCat(choice)});
      seat.stalled = seat.leaving = false;
      ++joined_;
    } else if (seat.leaving) {
      return;
    } else if (choice == 0) {
      seat.process.reset();
      ++killed_;
    } else if (seat.stalled) {
      seat.stalled = choice == 1;
      if (!seat.stalled) seat.process->Resume();
    } else if (choice == 1) {
      seat.process->CloseInput();
      seat.leaving = true;
      ++left_;
    } else {
      seat.process->Pause();
      seat.stalled = true;
      ++stalled_;
    }
  }

  const std::string self_ = std::filesystem::read_symlink("/proc/self/exe");
  const ScratchFolder data_;
  const std::string endpoint_ = FreeEndpoint();
  ChildProcess broker_;
  Bus bus_;
  Publisher publisher_;
  Mirror steady_;
  std::mt19937 random_;
  std::array<Seat, kSeats> seats_;
  int joined_ = 0;
  int stalled_ = 0;
  int killed_ = 0;
  int left_ = 0;
};

int SoakMain(const std::vector<std::string>& words) {
  int number = 0;
  const bool numbered = !words.empty() && absl::SimpleAtoi(words.back(), &number);
  if (numbered && words.size() == 3 && words[0] == "subscribe") {
    RunSubscriber(words[1], number);
    return 0;
  }
  if (!numbered || words.size() != 2 || number < 1) {
    std::fputs("Usage: mirrorbus-soak MIRRORBUS SECONDS\n", stderr);
    return 2;
  }
  Soak soak(words[0]);
  std::printf("The broker's resident memory, in %d parts of %.1f s:\n", kParts,
              1.0 * number / kParts);
  std::array<double, kParts> means{};
  for (double& mean : means) mean = soak.RunFor(Duration(std::chrono::seconds(number)) / kParts);
  soak.CheckSteadySubscriber();
  if (means.back() > kMostGrowth * means[1]) throw std::runtime_error("the broker's memory grew");
  return 0;
}

}  // namespace
}  // namespace mirrorbus::test

int main(int argc, char** argv) try {
  return mirrorbus::test::SoakMain({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "mirrorbus-soak: %s\n", error.what());
  return 1;
}
