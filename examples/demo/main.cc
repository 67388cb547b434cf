// Starts a broker, a publisher and three subscribers, mistreats them, and checks the mirrors.
#include <algorithm>
#include <chrono>
#include <deque>
#include <stdexcept>
#include <thread>

#include "examples/common/processes.h"
#include "examples/demo/board.h"
#include "examples/demo/display.h"
#include "examples/demo/roles.h"
#include "examples/demo/web_broker.h"

namespace demo {
namespace {

using Clock = std::chrono::steady_clock;
using examples::Process;
using mirrorbus::MirrorState;

constexpr std::chrono::milliseconds kRedraw{100};
constexpr double kPatienceSeconds = 20;  // For what takes a moment on a healthy machine.
constexpr size_t kRateSamples = 10;

volatile std::sig_atomic_t stop_signal = 0;

// A byte count's growth a second, over the last few redraws.
class Rate {
 public:
  uint64_t Sample(double seconds, uint64_t bytes) {
    samples_.emplace_back(seconds, bytes);
    if (samples_.size() > kRateSamples) samples_.pop_front();
    const auto [then, bytes_then] = samples_.front();
    return seconds > then ? static_cast<uint64_t>((bytes - bytes_then) / (seconds - then)) : 0;
  }

 private:
  std::deque<std::pair<double, uint64_t>> samples_;
};

class Demo {
 public:
  // True if every mirror ends equal to the publisher's state.
  bool Run() {
    Tell("A broker, a publisher of " + WithCommas(kDrones) + " drones and two subscribers start.");
    StartBroker();
    Await("the broker to listen", [this] { return board_->listening.load(); });
    publisher_.emplace([this] { RunPublisher(*board_); });
    StartSubscriber(0);
    StartSubscriber(1);
    AwaitMirrors(1.5);

    Tell("Subscriber 3 joins late.");
    StartSubscriber(2);
    AwaitMirrors(1.5);

    Tell("Subscriber 2 is paused (SIGSTOP). The others are not held up.");
    SetPaused(1, true);
    Show(2);
    Tell("Subscriber 2 resumes, and skips to the present.");
    SetPaused(1, false);
    AwaitMirrors(1.5);

    Tell("The broker is killed (kill -9). Mirrors keep their data, and say stale.");
    broker_.reset();
    Await("the mirrors to say stale", [this] {
      return AllSubscribers([](const auto& seen) { return seen.state == MirrorState::kStale; });
    });
    Show(2);
    Tell("An empty broker starts, and the publisher refills it.");
    StartBroker();
    AwaitMirrors(2);

    Tell("The drones stop. Each subscriber compares them with the publisher's.");
    board_->stop_moving = true;
    Await("the comparison",
          [this] { return AllSubscribers([](const auto& seen) { return seen.compared.load(); }); });
    display_.Draw(Seconds(), Rows(), true);
    return Report();
  }

  // Keeps the drones flying, with no mishaps, until it is interrupted.
  void RunWithInspector() {
    const WebBroker web;
    broker_.emplace([&web] { web.Exec(); });
    Await("the broker to listen", [&web] { return !web.inspector().empty(); });
    web.endpoint().copy(board_->endpoint.data(), board_->endpoint.size() - 1);
    publisher_.emplace([this] { RunPublisher(*board_); });
    for (size_t i = 0; i < kSubscribers; ++i) StartSubscriber(i);
    Tell("The inspector is at " + web.inspector() + " until you press Ctrl-C.");
    while (true) Step();
  }

 private:
  struct Subscriber {
    std::optional<Process> process;
    bool paused = false;
    Rate rate;
  };

  void StartBroker() {
    broker_.emplace([this] { RunBroker(*board_); });
  }

  void StartSubscriber(size_t i) {
    subscribers_[i].process.emplace([this, i] { RunSubscriber(*board_, board_->subscribers[i]); });
  }

  void SetPaused(size_t i, bool paused) {
    subscribers_[i].process->Signal(paused ? SIGSTOP : SIGCONT);
    subscribers_[i].paused = paused;
  }

  template <class Predicate>
  bool AllSubscribers(Predicate holds) const {
    for (size_t i = 0; i < kSubscribers; ++i) {
      if (subscribers_[i].process && !holds(board_->subscribers[i])) return false;
    }
    return true;
  }

  // Waits for every mirror to be verified past the publisher's present commit, and takes at least
  // `seconds`, so that the table can be read.
  void AwaitMirrors(double seconds) {
    const double end = Seconds() + seconds;
    const uint64_t present = board_->publisher.commit;
    Await("the mirrors to catch up", [&] {
      return Seconds() >= end && AllSubscribers([&](const auto& seen) {
               return seen.state == MirrorState::kVerified && seen.commit > present;
             });
    });
  }

  void Show(double seconds) {
    const double end = Seconds() + seconds;
    while (Seconds() < end) Step();
  }

  void Await(const std::string& what, const std::function<bool()>& done) {
    const double deadline = Seconds() + kPatienceSeconds;
    while (!done()) {
      if (Seconds() > deadline) throw std::runtime_error("gave up waiting for " + what);
      Step();
    }
  }

  void Step() {
    display_.Draw(Seconds(), Rows(), false);
    std::this_thread::sleep_for(kRedraw);
    if (stop_signal != 0) throw std::runtime_error("interrupted");
    const auto ended = [](std::optional<Process>& process) { return process && process->Ended(); };
    if (ended(broker_) || ended(publisher_) ||
        std::ranges::any_of(subscribers_, ended, &Subscriber::process)) {
      throw std::runtime_error("a process ended by itself");
    }
  }

  std::vector<Row> Rows() {
    std::vector<Row> rows = {{"broker", "down", Health::kDown}, {"publisher", "not started"}};
    if (broker_) rows[0] = {"broker", "up", Health::kGood, broker_->pid()};
    if (publisher_) {
      const PublisherFigures& figures = board_->publisher;
      const bool live = figures.live;
      rows[1] = {"publisher",
                 live ? "live" : "connecting",
                 live ? Health::kGood : Health::kRecovering,
                 publisher_->pid(),
                 figures.entities,
                 figures.commit};
    }
    for (size_t i = 0; i < kSubscribers; ++i) rows.push_back(SubscriberRow(i));
    return rows;
  }

  Row SubscriberRow(size_t i) {
    Subscriber& subscriber = subscribers_[i];
    Row row = {"subscriber " + std::to_string(i + 1), "not started"};
    if (!subscriber.process) return row;
    const SubscriberFigures& figures = board_->subscribers[i];
    const MirrorState state = figures.state;
    row.state = subscriber.paused ? "paused" : ToString(state);
    row.health = state == MirrorState::kVerified ? Health::kGood : Health::kRecovering;
    if (subscriber.paused) row.health = Health::kDown;
    row.pid = subscriber.process->pid();
    row.entities = figures.entities;
    row.commit = figures.commit;
    row.bytes_per_second = subscriber.rate.Sample(Seconds(), figures.bytes);
    return row;
  }

  bool Report() const {
    std::printf("\n");
    for (size_t i = 0; i < kSubscribers; ++i) {
      const SubscriberFigures& figures = board_->subscribers[i];
      std::printf("Subscriber %zu holds %s drones; %s equal the publisher's in every field.\n",
                  i + 1, WithCommas(figures.entities).c_str(),
                  WithCommas(figures.equal_entities).c_str());
    }
    const bool equal = AllSubscribers([](const auto& seen) {
      return seen.entities == kDrones && seen.equal_entities == kDrones;
    });
    std::puts(equal ? "Every mirror equals the publisher's state." : "FAILED: a mirror differs.");
    return equal;
  }

  double Seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  void Tell(const std::string& event) { display_.Tell(Seconds(), event); }

  const Clock::time_point start_ = Clock::now();
  examples::Shared<Board> board_;
  Display display_;
  std::optional<Process> broker_;
  std::optional<Process> publisher_;
  std::array<Subscriber, kSubscribers> subscribers_;
};

}  // namespace
}  // namespace demo

int main(int argc, char** argv) {
  const bool web = argc == 2 && std::string_view(argv[1]) == "--web";
  if (argc > 1 && !web) {
    std::fprintf(stderr, "Usage: %s [--web]\n", argv[0]);
    return 2;
  }
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    std::signal(signal, [](int received) { demo::stop_signal = received; });
  }
  try {
    if (web) demo::Demo().RunWithInspector();
    return demo::Demo().Run() ? 0 : 1;
  } catch (const std::exception& error) {
    if (web && demo::stop_signal != 0) return 0;
    std::fprintf(stderr, "\nmirrorbus-demo: %s\n", error.what());
    return demo::stop_signal != 0 ? 128 + demo::stop_signal : 1;
  }
}
