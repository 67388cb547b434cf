#include "lib/transport/zmq/attempt.h"

#include <system_error>

#include "absl/strings/ascii.h"
#include "lib/transport/zmq/dial_timing.h"
#include "schemas/status_macros.h"

namespace mirrorbus::transport {

absl::StatusOr<std::shared_ptr<Attempt>> Attempt::Start(const SocketSetup& setup,
                                                        const std::string& endpoint,
                                                        const std::string& address,
                                                        wire::Time now) {
  MB_ASSIGN_OR_RETURN(
      std::unique_ptr<Socket> socket,
      Socket::Make(setup.kind, setup.high_water_mark, /*monitored=*/true, setup.security));
  MB_RETURN_IF_ERROR(socket->Connect(address));
  return std::make_shared<Attempt>(setup, endpoint, address, std::move(socket), now);
}

Attempt::Attempt(const SocketSetup& setup, std::string endpoint, std::string address,
                 std::unique_ptr<Socket> socket, wire::Time now)
    : setup_(setup),
      endpoint_(std::move(endpoint)),
      address_(std::move(address)),
      socket_(std::move(socket)),
      since_(now) {
  setup_.poller.Add(socket_->monitor_fd(), /*auxiliary=*/true);
}

Attempt::~Attempt() {
  setup_.poller.Remove(socket_->fd());
  setup_.poller.Remove(socket_->monitor_fd());
}

Attempt::ReadResult Attempt::Read(wire::Time now) {
  const Socket::Activity activity = socket_->ReadMonitor();
  // ZeroMQ reports its own limit on a handshake as if the peer had hung up.
  const bool timed_out = state_ == Stage::kHandshaking && now - since_ >= kHandshakeLimit;
  if (activity.disconnected || activity.closed_in_handshake || activity.unreachable) since_ = now;
  if (activity.up) {
    state_ = Stage::kUp;
  } else if (activity.closed_in_handshake && !timed_out) {
    state_ = Stage::kClosedInHandshake;
  } else if (activity.unreachable && !activity.open) {
    OnUnreachable(now);
  } else if (now - since_ >= kFailureMemory ||
             !(state_ == Stage::kClosedInHandshake ||
               (state_ == Stage::kUnreachable && !activity.open))) {
    state_ = activity.open ? Stage::kHandshaking : Stage::kOpening;
  }
  if (state_ != Stage::kUnreachable) {
    probe_.reset();
    next_probe_ = now;
    connect_error_ = 0;
  } else if (const std::optional<int> error = probe_ ? probe_->result() : std::nullopt) {
    probe_.reset();
    connect_error_ = *error;
  }
  return {.disconnected = activity.disconnected, .failure = Diagnose(activity)};
}

void Attempt::OnUnreachable(wire::Time now) {
  state_ = Stage::kUnreachable;
  if (now < next_probe_) return;
  next_probe_ = now + kFailureMemory;
  probe_.emplace(address_, setup_.poller);
}

absl::Status Attempt::Diagnose(const Socket::Activity& activity) {
  absl::Status failure;
  if (activity.handshake_done) {
    diagnosis_.reset();
  } else if (activity.key_refused) {
    failure = KeyRefused(endpoint_, setup_.security);
  } else if (activity.closed_in_handshake && !diagnosed_) {
    if (!diagnosis_)
      diagnosis_.emplace(endpoint_, address_, setup_.kind, setup_.security, setup_.poller);
    diagnosis_->OnClosedInHandshake();
  }
  if (diagnosis_ && failure.ok()) failure = diagnosis_->Read();
  if (failure.ok()) return failure;
  diagnosis_.reset();
  diagnosed_ = true;
  return failure;
}

std::string Attempt::cause() const {
  if (state_ == Stage::kClosedInHandshake) return "the connection was closed during the handshake";
  if (state_ == Stage::kHandshaking) return "no answer to the handshake";
  if (connect_error_ == 0) return "no answer";
  return absl::AsciiStrToLower(std::generic_category().message(connect_error_));
}

}  // namespace mirrorbus::transport
