#include "lib/transport/zmq/diagnosis.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "lib/transport/keys.h"
#include "lib/transport/os/blocked_signals.h"
#include "lib/transport/zmq/context.h"

namespace mirrorbus::transport {
namespace {

// A CURVE server just hangs up on a client that has its key wrong. So that is the cause if this
// many handshakes in a row fail, each time with the server there to greet us straight afterwards.
constexpr int kFailuresOfAWrongKey = 4;

// ZMTP 3 (ZeroMQ RFC 23): the signature and major version, which draw the peer's whole greeting,
// and where that names its mechanism.
constexpr std::string_view kGreetingStart("\xff\0\0\0\0\0\0\0\x01\x7f\x03", 11);
constexpr size_t kMechanismAt = 12;
constexpr size_t kMechanismBytes = 20;

const char* DescribeKind(SocketKind kind) {
  if (kind == SocketKind::kRouter) return "a broker";
  return kind == SocketKind::kXpub ? "a direct publisher" : "a direct subscriber";
}

}  // namespace

absl::Status WrongPeer(const std::string& endpoint, SocketKind ours, SocketKind theirs) {
  return absl::FailedPreconditionError(absl::StrCat("wrong wiring: ", endpoint, " is ",
                                                    DescribeKind(theirs), ", where ",
                                                    DescribeKind(PeerOf(ours)), " was expected"));
}

absl::Status KeyRefused(const std::string& endpoint, const Security& security) {
  return absl::UnauthenticatedError(absl::StrCat(endpoint, " does not allow this client's key, ",
                                                 PublicKeyOf(security.secret_key).value_or("")));
}

// Reads a peer's security mechanism over a raw connection. ZeroMQ's own event for a mismatch comes
// only if the peer's greeting gets out before the peer hangs up.
class Diagnosis::MechanismProbe {
 public:
  explicit MechanismProbe(const std::string& endpoint)
      : context_(Context::Shared(1)), socket_(context_->Open(zmq::socket_type::stream)) {
    socket_.set(zmq::sockopt::linger, 0);
    socket_.set(zmq::sockopt::ipv6, endpoint.starts_with("tcp://["));
    fd_ = socket_.get(zmq::sockopt::fd);
    const BlockedSignals blocked;
    socket_.connect(endpoint);
  }

  int fd() const { return fd_; }

  std::optional<std::string> Mechanism() try {
    const BlockedSignals blocked;
    zmq::message_t peer;
    zmq::message_t bytes;
    while (socket_.recv(peer, zmq::recv_flags::dontwait) && socket_.recv(bytes)) {
      if (bytes.empty()) {  // A connection opened or closed.
        greeting_.clear();
        connected_ = !connected_;
        if (connected_ && socket_.send(peer, zmq::send_flags::sndmore | zmq::send_flags::dontwait))
          socket_.send(zmq::buffer(kGreetingStart), zmq::send_flags::dontwait);
      }
      greeting_ += bytes.to_string_view();
      if (greeting_.size() < kMechanismAt + kMechanismBytes) continue;
      if (greeting_[0] != kGreetingStart[0]) return "";
      return greeting_.substr(kMechanismAt, kMechanismBytes).c_str();
    }
    return std::nullopt;
  } catch (const zmq::error_t&) {
    return "";
  }

 private:
  std::shared_ptr<Context> context_;
  zmq::socket_t socket_;
  int fd_ = -1;
  bool connected_ = false;
  std::string greeting_;
};

Diagnosis::Diagnosis(std::string endpoint, std::string address, SocketKind kind,
                     const Security& security, const Poller& poller)
    : endpoint_(std::move(endpoint)),
      address_(std::move(address)),
      kind_(kind),
      security_(security),
      poller_(poller) {}

Diagnosis::~Diagnosis() {
  for (const auto& [kind, probe] : other_kinds_) poller_.Remove(probe->monitor_fd());
  CloseMechanismProbe();
}

void Diagnosis::OnClosedInHandshake() {
  for (const SocketKind kind : {SocketKind::kDealer, SocketKind::kXpub, SocketKind::kXsub}) {
    if (kind == kind_ || other_kinds_.contains(kind)) continue;
    absl::StatusOr<std::unique_ptr<Socket>> probe = Socket::Make(kind, 1, true, security_);
    if (!probe.ok() || !(*probe)->Connect(address_).ok()) continue;
    poller_.Add((*probe)->monitor_fd(), true);
    other_kinds_[kind] = *std::move(probe);
  }
  if (mechanism_probe_) return;
  try {
    mechanism_probe_ = std::make_unique<MechanismProbe>(address_);
    poller_.Add(mechanism_probe_->fd(), true);
  } catch (const zmq::error_t&) {
    return;  // Out of descriptors: the next failure tries again.
  }
}

absl::Status Diagnosis::Read() {
  for (const auto& [kind, probe] : other_kinds_) {
    const Socket::Activity activity = probe->ReadMonitor();
    if (activity.handshake_done) return WrongPeer(endpoint_, kind_, PeerOf(kind));
    if (activity.key_refused) return KeyRefused(endpoint_, security_);
  }
  const std::optional<std::string> mechanism =
      mechanism_probe_ ? mechanism_probe_->Mechanism() : std::nullopt;
  if (!mechanism) return absl::OkStatus();
  CloseMechanismProbe();
  const bool keyed = !security_.secret_key.empty();
  const char* cause = nullptr;
  if (*mechanism == "CURVE" && !keyed) {
    cause = " needs keys: give this client its secret key and the server's public key";
  } else if (*mechanism == "NULL" && keyed) {
    cause = " has no keys, and a client with keys does not talk in the clear";
  } else if (*mechanism == "CURVE" && ++failed_while_alive_ >= kFailuresOfAWrongKey) {
    cause = " keeps ending the handshake: the server key that this client has is not its key";
  }
  return cause == nullptr ? absl::OkStatus()
                          : absl::UnauthenticatedError(absl::StrCat(endpoint_, cause));
}

void Diagnosis::CloseMechanismProbe() {
  if (mechanism_probe_) poller_.Remove(mechanism_probe_->fd());
  mechanism_probe_.reset();
}

}  // namespace mirrorbus::transport
