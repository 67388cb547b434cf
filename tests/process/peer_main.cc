// A broker, publisher or subscriber that tests can pause and kill.
//
//   mirrorbus_test_peer broker ENDPOINT [UPSTREAM]
//   mirrorbus_test_peer publish|subscribe via|bind|connect ENDPOINT TOPIC HIGH_WATER_MARK
//
// It prints "ready", then answers each line of input with one line. It returns from main at the end
// of its input, or on SIGTERM.
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <iostream>
#include <sstream>

#include "mirrorbus/broker.h"
#include "tests/process/items.h"

namespace mirrorbus::test {
namespace {

using std::chrono::milliseconds;

volatile std::sig_atomic_t terminated = 0;

class Role {
 public:
  virtual ~Role() = default;
  virtual std::string Answer(const std::string& command, std::istream& arguments) = 0;
  // Does what is due, and says how long the role may then sleep.
  virtual milliseconds Work() { return milliseconds(50); }
};

class Publishing : public Role {
 public:
  Publishing(Bus& bus, const std::string& topic) : writer_(bus, topic) {}

  std::string Answer(const std::string& command, std::istream& arguments) override {
    if (command == "contents") return writer_.contents();
    if (command == "set") {
      std::string name;
      int64_t value = 0;
      arguments >> name >> value;
      writer_.Set(name, value);
    } else if (command == "churn") {
      arguments >> churning_;
    } else if (command == "flood") {
      int commits = 0;
      int updates = 0;
      size_t note_bytes = 0;
      arguments >> commits >> updates >> note_bytes;
      Flood(commits, updates, note_bytes);
    } else if (command != "commit") {
      throw std::invalid_argument(command);
    }
    return std::to_string(writer_->last_commit().number);
  }

  milliseconds Work() override {
    if (!churning_) return Role::Work();
    if (Clock::now() >= next_churn_) {
      next_churn_ = Clock::now() + milliseconds(1);
      writer_.Churn();
      writer_.Commit();
    }
    return milliseconds(1);
  }

 private:
  // Stays close to the broker, so that it gets every update instead of a conflated few.
  void Flood(int commits, int updates, size_t note_bytes) {
    for (int commit = 0; commit < commits; ++commit) {
      for (int i = 0; i < updates; ++i)
        writer_.Put("flood" + std::to_string(i), commit, note_bytes);
      writer_.Commit();
      if (writer_->unacked_commits() > 4) Check(writer_->WaitAcked(std::chrono::seconds(30)));
    }
  }

  Writer writer_;
  bool churning_ = false;
  Clock::time_point next_churn_;
};

class Subscribing : public Role {
 public:
  Subscribing(Bus& bus, const std::string& topic)
      : mirror_(bus.Subscribe<world::Item>(topic).value()) {}

  std::string Answer(const std::string& command, std::istream&) override {
    if (command == "contents")
      return std::string(ToString(mirror_.state())) + " " + ContentsOf(mirror_);
    if (command == "state") return std::string(ToString(mirror_.state()));
    if (command == "size") return std::to_string(mirror_.Collection<world::Item>().size());
    if (command == "commit") return std::to_string(mirror_.last_commit().number);
    if (command == "frames") return std::to_string(mirror_.stats().frames);
    if (command == "frames_lost") return std::to_string(mirror_.stats().frames_lost);
    if (command == "baselines") return std::to_string(mirror_.stats().baselines);
    if (command == "divergences") return std::to_string(mirror_.stats().divergences);
    throw std::invalid_argument(command);
  }

 private:
  Mirror mirror_;
};

void Serve(Bus& bus, Role& role) {
  std::cout << "ready" << std::endl;
  while (terminated == 0) {
    bus.Poll();
    const Clock::time_point wake = Clock::now() + role.Work();
    const auto sleep = std::chrono::ceil<milliseconds>(
        std::max(std::min(wake, bus.NextDeadline()), Clock::now()) - Clock::now());
    std::array<pollfd, 2> watched = {{{STDIN_FILENO, POLLIN}, {bus.fd(), POLLIN}}};
    poll(watched.data(), watched.size(), std::max(0, static_cast<int>(sleep.count())));
    if (watched[0].revents == 0) continue;

    std::string line;  // A test waits for each answer, so no second line can hide in a buffer.
    if (!std::getline(std::cin, line)) return;
    std::istringstream words(line);
    std::string command;
    words >> command;
    std::cout << role.Answer(command, words) << std::endl;
  }
}

void Main(const std::vector<std::string>& words) {
  if (words.at(0) == "broker") {
    const Broker broker =
        Broker::Start({.listen = {words.at(1)}, .upstream = words.size() > 2 ? words[2] : ""})
            .value();
    std::cout << "ready" << std::endl;
    std::cin.ignore(std::numeric_limits<std::streamsize>::max());
    return;
  }
  std::signal(SIGTERM, [](int) { terminated = 1; });
  const auto open = words.at(1) == "via" ? Bus::ViaBroker
                    : words[1] == "bind" ? Bus::Bind
                                         : Bus::Connect;
  Bus bus = open(words.at(2), {.high_water_mark = std::stoi(words.at(4))}).value();
  if (words[0] == "publish") {
    Publishing role(bus, words[3]);
    Serve(bus, role);
  } else {
    Subscribing role(bus, words[3]);
    Serve(bus, role);
  }
}

}  // namespace
}  // namespace mirrorbus::test

int main(int argc, char** argv) { mirrorbus::test::Main({argv + 1, argv + argc}); }
