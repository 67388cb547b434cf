// Publishing topics only while someone subscribes to them.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "mirrorbus/entity.h"

namespace mirrorbus {

namespace client {
class ServiceCore;
}

// An application's claim on the topics under a prefix. Dropping it ends the claim.
class Service {
 public:
  Service(Service&& other) noexcept;
  Service& operator=(Service&& other) noexcept;
  ~Service();

  // Runs inside Poll when a topic gains its first subscriber (`wanted`), or loses its last: the
  // time to publish it, or to drop its publisher.
  void OnDemand(std::function<void(const std::string& topic, bool wanted)> callback);
  // Polls the bus until the broker has granted the claim.
  absl::Status WaitLive(Duration timeout);
  absl::Status status() const;  // Why it failed, which is for good.

 private:
  friend class Bus;
  explicit Service(std::shared_ptr<client::ServiceCore> core);

  std::shared_ptr<client::ServiceCore> core_;
};

}  // namespace mirrorbus
