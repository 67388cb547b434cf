// Publishing topics only while someone subscribes to them.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "mirrorbus/applicant.h"
#include "mirrorbus/entity.h"

namespace mirrorbus {

namespace client {
class BusCore;
class ServiceCore;
}  // namespace client

struct ServeOptions {
  // Subscribers of these topics get nothing, and make no demand, until the service admits them. So
  // nothing is published or stored for one that it refuses. See Service::OnApplicant.
  bool admit = false;
};

// An application's service of the topics under a prefix. Dropping it ends the service, but the
// topics stay the application's until `mirrorbus rm 'PREFIX*'`.
class Service {
 public:
  Service(Service&& other) noexcept;
  Service& operator=(Service&& other) noexcept;
  ~Service();

  // Runs inside Poll when a topic gains its first subscriber (`wanted`), or loses its last: the
  // time to publish it, or to drop its publisher. Such a publisher stands by if another back end
  // has the topic. If it loses the topic to one, the topic is reported unwanted and wanted again.
  void OnDemand(std::function<void(const std::string& topic, bool wanted)> callback);
  // Polls the bus until the broker has granted the claim.
  absl::Status WaitLive(Duration timeout);
  absl::Status status() const;  // Why it failed, which is for good.

  // ---- With ServeOptions::admit. These are as a Publisher's, for all topics under the prefix.

  void OnApplicant(std::function<void(const Applicant&)> callback);
  absl::Status Admit(uint64_t ticket);
  absl::Status Refuse(uint64_t ticket, std::string_view reason);
  std::vector<Applicant> admitted() const;

 private:
  friend class Bus;
  Service(std::shared_ptr<client::BusCore> bus, std::string_view prefix,
          const ServeOptions& options);

  std::shared_ptr<client::ServiceCore> core_;
};

}  // namespace mirrorbus
