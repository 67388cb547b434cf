// The subscribers that wait for an authority or a service to admit them, and those it has admitted.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/loop/bus_core.h"
#include "lib/wire/envelope.h"
#include "mirrorbus/applicant.h"

namespace mirrorbus::client {

// A broker's tickets hold only while it grants the channel, so the application gets tickets of its
// own. These are never reused, so that a late verdict cannot reach another subscriber.
class ApplicantTable {
 public:
  ApplicantTable(BusCore& bus, const Channel& channel) : bus_(bus), channel_(channel) {}

  void OnNote(const fb::Applicant& note);
  void Reset();
  void Deliver(const bool& closed);

  absl::Status Decide(uint64_t ticket, bool admit, std::string_view reason);
  std::vector<Applicant> admitted() const;

  std::deque<std::function<void(const Applicant&)>> on_applicant;

 private:
  using BrokersTicket = std::pair<std::string, uint64_t>;  // The topic is set only for a service.
  struct Application {
    Applicant applicant;
    BrokersTicket brokers_ticket;
    bool admitted = false;
  };
  void Drop(const BrokersTicket& brokers_ticket);

  BusCore& bus_;
  const Channel& channel_;
  std::map<uint64_t, Application> entries_;
  std::map<BrokersTicket, uint64_t> tickets_;  // The application's ticket for each of the broker's.
  uint64_t last_ticket_ = 0;
  uint64_t last_reported_ = 0;
};

}  // namespace mirrorbus::client
