// A client that plays one role, the same way each time.
#pragma once

#include <optional>

#include "bindings/cli/lines/line_applier.h"
#include "tests/simulation/programs/process.h"

namespace mirrorbus::fuzz {

enum class Role : uint8_t {
  kPublisher,
  kViewer,
  kAuthority,  // Durable, with mutators, inputs, maps and admission.
  kWriter,     // Its client.
  kMapClient,  // Of maps for which the broker is the authority.
  kOperator,   // Lists, serves, inspects and removes topics.
  kDirectPublisher,
  kDirectSubscriber,
};
inline constexpr uint8_t kRoles = 8;

class Actor : public sim::Process {
 public:
  Actor(sim::Net& net, Role role);
  ~Actor();

  // Polls, reads all that it holds, and now and then acts.
  void Step();
  // Whether its part went as it does when nothing is wrong.
  bool Satisfied() const;

 private:
  void OpenPublisher();
  void OpenAuthority();
  void OpenWriter();
  void Act(size_t act);
  void WriteMaps(size_t act);

  const Role role_;
  size_t steps_ = 0;
  size_t acts_ = 0;
  std::optional<Publisher> publisher_;
  std::optional<cli::LineApplier> lines_;
  std::optional<Mirror> mirror_;
  std::optional<Directory> directory_;
  std::optional<Service> service_;
};

}  // namespace mirrorbus::fuzz
