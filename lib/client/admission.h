// The subscribers of a topic whose authority decides who may read it.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "lib/client/bus_core.h"
#include "lib/wire/envelope.h"

namespace mirrorbus::client {

// A broker's tickets hold for one grant of the topic. The application's are never reused, so that a
// late verdict cannot reach another subscriber.
class Admission {
 public:
  Admission(BusCore& bus, const Publication& publication) : bus_(bus), publication_(publication) {}

  void OnNote(const fb::Applicant& note);
  void Reset();
  void Deliver(const bool& closed);

  absl::Status Decide(uint64_t ticket, bool admit, std::string_view reason);
  std::vector<Applicant> admitted() const;

  std::deque<std::function<void(const Applicant&)>> on_applicant;

 private:
  struct Entry {
    Applicant applicant;
    uint64_t brokers_ticket = 0;
    bool admitted = false;
  };
  void Drop(uint64_t brokers_ticket);

  BusCore& bus_;
  const Publication& publication_;
  std::map<uint64_t, Entry> entries_;
  std::map<uint64_t, uint64_t> tickets_;  // Ours, by the broker's.
  uint64_t last_ticket_ = 0;
  uint64_t last_told_ = 0;
};

}  // namespace mirrorbus::client
