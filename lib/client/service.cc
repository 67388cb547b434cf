#include "mirrorbus/service.h"

#include <deque>
#include <set>

#include "lib/authority/applicant_table.h"
#include "lib/authority/demand_tracker.h"
#include "lib/loop/poll_task.h"
#include "lib/wire/envelope.h"

namespace mirrorbus {
namespace client {

class ServiceCore : public std::enable_shared_from_this<ServiceCore> {
 public:
  // How long subscribers have to return to a broker that has restarted.
  static constexpr Duration kGrace = std::chrono::seconds(10);

  ServiceCore(std::shared_ptr<BusCore> bus_core, std::string_view prefix,
              const ServeOptions& options)
      : bus(std::move(bus_core)) {
    channel.topic = prefix;
    channel.on_demand = [this](const fb::Demand& demand) { OnDemand(demand); };
    channel.admits = options.admit;
    channel.on_applicant = [this](const fb::Applicant& note) {
      applicants.OnNote(note);
      deliver_.Schedule();
    };
    channel.on_lost = [this] { applicants.Reset(); };
    channel.on_superseded = [this](const std::string& topic) {
      superseded_.insert(topic);
      deliver_.Schedule();
    };
    bus->served.push_back(&channel);
    bus->session().Add(channel);
  }

  absl::Status Decide(uint64_t ticket, bool admit, std::string_view reason) {
    if (!channel.admits)
      return absl::FailedPreconditionError("a verdict needs ServeOptions::admit");
    return applicants.Decide(ticket, admit, reason);
  }

  const std::shared_ptr<BusCore> bus;
  ServiceChannel channel;
  ApplicantTable applicants{*bus, channel};
  bool granted = false;
  bool closed = false;
  std::deque<std::function<void(const std::string&, bool)>> on_demand;

 private:
  void OnDemand(const fb::Demand& demand) {
    heard_demand_ = true;
    topics_.OnNote(demand.afresh(), demand.more(), bus->network().Now() + kGrace);
    wire::ForEach(demand.gained(), [this](const auto& topic) { topics_.Set(topic.str(), true); });
    wire::ForEach(demand.lost(), [this](const auto& topic) { topics_.Set(topic.str(), false); });
    deliver_.Schedule();
  }

  void Deliver() {
    granted = heard_demand_;
    bus->session().has_events = true;
    applicants.Deliver(closed);
    const auto report = [this](const std::string& topic, bool wanted) {
      bus->Notify(on_demand, closed, topic, wanted);
    };
    // The application drops the failed publisher and opens another, which stands by.
    for (const std::string& topic : std::exchange(superseded_, {})) {
      if (!topics_.wanted(topic)) continue;
      report(topic, false);
      report(topic, true);
    }
    deliver_.Schedule(topics_.Deliver(bus->network().Now(), report));
  }

  std::set<std::string> superseded_;
  DemandTracker<std::string> topics_;
  bool heard_demand_ = false;
  PollTask<ServiceCore> deliver_{*bus, *this, &ServiceCore::Deliver};
};

}  // namespace client

Service::Service(std::shared_ptr<client::BusCore> bus, std::string_view prefix,
                 const ServeOptions& options)
    : core_(std::make_shared<client::ServiceCore>(std::move(bus), prefix, options)) {}
Service::Service(Service&& other) noexcept = default;

Service& Service::operator=(Service&& other) noexcept {
  Service taken(std::move(other));
  core_.swap(taken.core_);
  return *this;
}

Service::~Service() {
  if (!core_) return;
  core_->closed = true;
  std::erase(core_->bus->served, &core_->channel);
  core_->bus->Close(core_->channel);
}

void Service::OnDemand(std::function<void(const std::string& topic, bool wanted)> callback) {
  core_->on_demand.push_back(std::move(callback));
}

absl::Status Service::WaitLive(Duration timeout) {
  const auto core = core_;
  return core->bus->WaitForAnswer(timeout, core->channel, core->granted);
}

absl::Status Service::status() const { return core_->channel.failure; }

void Service::OnApplicant(std::function<void(const Applicant&)> callback) {
  core_->applicants.on_applicant.push_back(std::move(callback));
}
absl::Status Service::Admit(uint64_t ticket) { return core_->Decide(ticket, true, ""); }
absl::Status Service::Refuse(uint64_t ticket, std::string_view reason) {
  return core_->Decide(ticket, false, reason);
}
std::vector<Applicant> Service::admitted() const { return core_->applicants.admitted(); }

}  // namespace mirrorbus
