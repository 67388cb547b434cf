#include "lib/transport/zmq/socket.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <list>
#include <map>
#include <zmq.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "lib/transport/endpoint.h"
#include "lib/transport/keys.h"
#include "lib/transport/os/blocked_signals.h"
#include "lib/transport/os/fork.h"
#include "lib/transport/os/ipc_path.h"
#include "lib/transport/zmq/context.h"
#include "lib/transport/zmq/dial_timing.h"
#include "lib/wire/columns.h"
#include "lib/wire/packed_envelope.h"
#include "schemas/mutex.h"
#include "schemas/status_macros.h"

#ifdef MIRRORBUS_TSAN
#include <sanitizer/tsan_interface.h>
#endif

namespace mirrorbus::transport {
namespace {

// Above what a link's window lets through, so that only the window ever holds a sender back.
constexpr int kLinkQueueMessages = 8192;
// A subscriber's prefixes count against its queue.
constexpr int kUpstreamQueueMessages = 65536;
constexpr int kBacklog = 4096;
constexpr int kLingerMs = 200;
// ZeroMQ reads and writes 8 KiB at a time, which costs most frames a second system call and a
// second wake-up. Builds with the draft API can be told otherwise; others refuse, and keep their
// default.
constexpr int kInBatchOption = 101;
constexpr int kOutBatchOption = 102;
constexpr int kBatchBytes = 65536;
// Below this, copying a piece is cheaper than sharing it, and it goes in its envelope's part.
constexpr size_t kShareBytes = 4096;
// ZMQ_ZAP_ENFORCE_DOMAIN, which only the draft API names. With it, a handshake that finds no
// handler fails; without it, any key would get in.
constexpr int kEnforceZapOption = 93;
// Starts a subscriber's upstream message; 0 and 1 would make it a subscription.
constexpr char kUpstreamTag = 2;

struct ProcessSockets {
  Mutex mutex;
  std::map<std::string, SocketKind> inproc ABSL_GUARDED_BY(mutex);
  std::atomic<uint64_t> monitors = 0;
};

ProcessSockets& ThisProcess() { return PerProcess<ProcessSockets>(); }

// inproc has no handshake, so the name itself keeps sockets of the wrong kinds apart.
std::string InprocName(const std::string& endpoint, SocketKind binder) {
  return absl::StrCat(endpoint, "#", static_cast<int>(binder));
}

// These calls never block, but a signal can still interrupt them. Those that are rare, or
// cannot be repeated, run under BlockedSignals instead.
template <class Call>
int Uninterrupted(Call call) {
  int result = call();
  while (result < 0 && zmq_errno() == EINTR) result = call();
  return result;
}

// Over inproc a part's memory changes threads inside ZeroMQ, where ThreadSanitizer cannot see it.
#ifdef MIRRORBUS_TSAN
void TellSanitizerSent(zmq::message_t& part) { __tsan_release(part.data()); }
void TellSanitizerReceived(zmq::message_t& part) { __tsan_acquire(part.data()); }
#else
void TellSanitizerSent(zmq::message_t&) {}
void TellSanitizerReceived(zmq::message_t&) {}
#endif

bool ReceivePart(zmq::socket_t& socket, zmq::message_t& part) {
  const auto receive = [&] { return zmq_msg_recv(part.handle(), socket.handle(), ZMQ_DONTWAIT); };
  if (Uninterrupted(receive) < 0) return false;
  TellSanitizerReceived(part);
  return true;
}

// Unlike Body::Copy, this takes one allocation.
wire::Body AlignedCopy(std::span<const uint8_t> bytes) {
  const auto words = std::make_shared_for_overwrite<uint64_t[]>((bytes.size() + 7) / 8);
  std::memcpy(words.get(), bytes.data(), bytes.size());
  return {{words, words.get()}, {reinterpret_cast<const uint8_t*>(words.get()), bytes.size()}};
}

class ZmqSocket final : public Socket {
 public:
  ZmqSocket(SocketKind kind, int high_water_mark, bool monitored, Security security, int io_threads)
      : kind_(kind), security_(std::move(security)), context_(Context::Shared(io_threads)) {
    constexpr std::array kTypes = {zmq::socket_type::router, zmq::socket_type::dealer,
                                   zmq::socket_type::xpub, zmq::socket_type::xsub};
    socket_ = context_->Open(kTypes[static_cast<int>(kind)]);
    socket_.set(zmq::sockopt::linger, 0);
    socket_.set(zmq::sockopt::backlog, kBacklog);
    socket_.set(zmq::sockopt::handshake_ivl, static_cast<int>(kHandshakeLimit.count()));
    socket_.set(zmq::sockopt::connect_timeout, static_cast<int>(kConnectLimit.count()));
    for (const int option : {kInBatchOption, kOutBatchOption}) {
      zmq_setsockopt(socket_.handle(), option, &kBatchBytes, sizeof kBatchBytes);
    }
    socket_.set(zmq::sockopt::maxmsgsize, static_cast<int64_t>(security_.max_part_bytes));
    socket_.set(zmq::sockopt::sndhwm, kind == SocketKind::kXpub   ? high_water_mark
                                      : kind == SocketKind::kXsub ? kUpstreamQueueMessages
                                                                  : kLinkQueueMessages);
    if (kind == SocketKind::kXsub) socket_.set(zmq::sockopt::rcvhwm, high_water_mark);
    if (kind == SocketKind::kXpub) socket_.set(zmq::sockopt::xpub_verbose, true);
    if (kind == SocketKind::kRouter) socket_.set(zmq::sockopt::router_mandatory, true);
    if (!monitored) return;
    OpenMonitor(ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH |
                ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_CONNECTED | ZMQ_EVENT_CLOSED);
    ReadMonitor();  // Its descriptor signals only after a read has found nothing.
  }

  ~ZmqSocket() override {
    const BlockedSignals blocked;
    if (monitor_) zmq_socket_monitor(socket_.handle(), nullptr, 0);
    for (const std::string& endpoint : bound_) {
      // Closing frees a name only later, on another thread.
      zmq_unbind(socket_.handle(), InprocName(endpoint, kind_).c_str());
      const MutexLock lock(ThisProcess().mutex);
      ThisProcess().inproc.erase(endpoint);
    }
    if (!listeners_.empty()) CloseListeners();
  }

  absl::StatusOr<std::string> Bind(const std::string& endpoint) override try {
    const BlockedSignals blocked;
    MB_RETURN_IF_ERROR(CheckEndpoint(endpoint));
    MB_RETURN_IF_ERROR(CheckSecurity(security_, /*bind=*/true));
    if (IsInproc(endpoint)) {
      const MutexLock lock(ThisProcess().mutex);
      if (!ThisProcess().inproc.try_emplace(endpoint, kind_).second) throw zmq::error_t(EADDRINUSE);
      bound_.push_back(endpoint);
      socket_.bind(InprocName(endpoint, kind_));
      return endpoint;
    }
    if (keyed()) {
      ServeCurve();
    } else if (!IsLocal(endpoint) && !security_.insecure) {
      return absl::FailedPreconditionError(absl::StrCat(
          "will not listen on ", endpoint,
          " without keys, since other machines could reach it: set up keys, or choose --insecure"));
    }
    MB_ASSIGN_OR_RETURN(std::unique_ptr<IpcPath> path, IpcPath::Take(endpoint));
    AllowIpv6(endpoint);
    // ZeroMQ resolves no names when it binds.
    Listen(absl::StrReplaceAll(endpoint, {{"tcp://localhost:", "tcp://127.0.0.1:"}}));
    if (path) paths_.push_back(std::move(path));
    return socket_.get(zmq::sockopt::last_endpoint);
  } catch (const zmq::error_t& error) {
    return absl::Status(error.num() == EADDRINUSE ? absl::StatusCode::kAlreadyExists
                                                  : absl::StatusCode::kInvalidArgument,
                        absl::StrCat("cannot listen on ", endpoint, ": ", error.what()));
  }

  absl::Status Connect(const std::string& endpoint) override try {
    const BlockedSignals blocked;
    MB_RETURN_IF_ERROR(CheckSecurity(security_, /*bind=*/false));
    if (keyed()) {
      MB_ASSIGN_OR_RETURN(const std::string public_key, PublicKeyOf(security_.secret_key));
      socket_.set(zmq::sockopt::curve_serverkey, security_.server_key);
      socket_.set(zmq::sockopt::curve_publickey, public_key);
      socket_.set(zmq::sockopt::curve_secretkey, security_.secret_key);
    }
    AllowIpv6(endpoint);
    socket_.connect(IsInproc(endpoint) ? InprocName(endpoint, PeerOf(kind_)) : endpoint);
    return absl::OkStatus();
  } catch (const zmq::error_t& error) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot connect to ", endpoint, ": ", error.what()));
  }

  absl::Status SetRoute(std::string_view route) override try {
    socket_.set(zmq::sockopt::routing_id, route);
    return absl::OkStatus();
  } catch (const zmq::error_t&) {
    return absl::InvalidArgumentError("a routing id has 1 to 255 bytes");
  }

  void Allow(const std::vector<std::string>& keys) override {
    security_.allowed_keys = keys;
    if (allowlist_) allowlist_->Allow(keys);
  }
  uint64_t keys_refused() const override { return allowlist_ ? allowlist_->refused() : 0; }

  void Subscribe(std::string_view prefix, bool on) override {
    SendTagged(on ? 1 : 0, prefix.data(), prefix.size());
  }

  void LingerOnClose() override {
    zmq_setsockopt(socket_.handle(), ZMQ_LINGER, &kLingerMs, sizeof kLingerMs);
  }

  bool Send(const wire::Message& message) override {
    if (kind_ == SocketKind::kXsub) {
      SendTagged(kUpstreamTag, message.envelope.data(), message.envelope.size());
      return true;
    }
    // Only a message's first part can fail.
    if (kind_ != SocketKind::kDealer &&
        !SendPart({message.route.data(), message.route.size()}, true)) {
      return zmq_errno() != EHOSTUNREACH;
    }
    const wire::Body& piece = message.piece;
    if (piece.size() < kShareBytes && wire::IsPackedPiece(message.envelope)) {
      zmq::message_t both(message.envelope.size() + piece.size());
      wire::PutBytes(wire::PutBytes(both.data<uint8_t>(), message.envelope), piece.bytes);
      SendPart(std::move(both), false);
      return true;
    }
    if (!SendPart({message.envelope.data(), message.envelope.size()}, piece.size() != 0) ||
        piece.size() == 0) {
      return true;
    }
    if (piece.size() < kShareBytes) {
      SendPart({piece.bytes.data(), piece.size()}, false);
    } else {
      using Owner = std::shared_ptr<const void>;
      SendPart(
          {const_cast<uint8_t*>(piece.bytes.data()), piece.size(),
           [](void*, void* owner) { delete static_cast<Owner*>(owner); }, new Owner(piece.owner)},
          false);
    }
    return true;
  }

  bool Receive(wire::Message& message) override {
    message = {};
    if (!ReceivePart(socket_, first_)) return false;
    const bool routed = kind_ == SocketKind::kRouter || kind_ == SocketKind::kXsub;
    zmq::message_t second;
    zmq::message_t piece;
    bool more = first_.more();
    if (routed && more) more = ReceivePart(socket_, second) && second.more();
    if (more) more = ReceivePart(socket_, piece) && piece.more();
    const bool too_long = more;
    while (more) more = ReceivePart(socket_, piece) && piece.more();

    if (routed) message.route = first_.to_string_view();
    std::string_view envelope = routed ? second.to_string_view() : first_.to_string_view();
    if (kind_ == SocketKind::kXpub)
      envelope = envelope.starts_with(kUpstreamTag) ? envelope.substr(1) : "";
    // Only our handler's word counts, and a routing id's part does not always carry it.
    if (allowlist_) message.key = KeyOf(routed ? second : first_);
    if (too_long) return true;
    const std::span part(reinterpret_cast<const uint8_t*>(envelope.data()), envelope.size());
    const size_t size = piece.empty() ? wire::EnvelopeSizeIn(part) : part.size();
    envelope_.assign(part.data(), part.data() + size);  // Aligns it.
    message.envelope = envelope_;
    if (size < part.size()) {
      message.piece = AlignedCopy(part.subspan(size));
    } else if (piece.size() >= kShareBytes) {
      auto owner = std::make_shared<const zmq::message_t>(std::move(piece));
      message.piece = {owner, {owner->data<uint8_t>(), owner->size()}};
    } else if (!piece.empty()) {
      message.piece = AlignedCopy({piece.data<uint8_t>(), piece.size()});
    }
    return true;
  }

  bool Readable() override {
    int events = 0;
    size_t size = sizeof events;
    Uninterrupted([&] { return zmq_getsockopt(socket_.handle(), ZMQ_EVENTS, &events, &size); });
    return (events & ZMQ_POLLIN) != 0;
  }

  Activity ReadMonitor() override {
    Activity activity;
    zmq::message_t event;
    zmq::message_t address;
    while (ReceivePart(monitor_, event) && ReceivePart(monitor_, address)) {
      uint16_t number = 0;
      std::memcpy(&number, event.data(), sizeof number);
      if (number == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH) {
        activity.key_refused = true;
      } else if (number == ZMQ_EVENT_CLOSED) {
        activity.unreachable = true;
      } else if (number == ZMQ_EVENT_CONNECTED) {
        open_ = true;
      } else if (number == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
        activity.handshake_done = up_ = true;
      } else {
        (up_ ? activity.disconnected : activity.closed_in_handshake) = true;
        open_ = up_ = false;
      }
    }
    activity.open = open_;
    activity.up = up_;
    return activity;
  }

  int fd() const override { return socket_.get(zmq::sockopt::fd); }
  int monitor_fd() const override { return monitor_.get(zmq::sockopt::fd); }

 private:
  bool keyed() const { return !security_.secret_key.empty(); }

  void ServeCurve() {
    if (allowlist_) return;
    std::shared_ptr<KeyAllowlist> allowlist = context_->NewAllowlist(security_.any_key);
    allowlist->Allow(security_.allowed_keys);
    const int on = 1;
    if (zmq_setsockopt(socket_.handle(), kEnforceZapOption, &on, sizeof on) != 0)
      throw zmq::error_t();
    socket_.set(zmq::sockopt::zap_domain, allowlist->domain());
    socket_.set(zmq::sockopt::curve_server, true);
    socket_.set(zmq::sockopt::curve_secretkey, security_.secret_key);
    allowlist_ = std::move(allowlist);
  }

  std::string_view KeyOf(zmq::message_t& part) {
    const char* key = zmq_msg_gets(part.handle(), "User-Id");
    key_ = key == nullptr ? "" : key;
    return key_;
  }

  void OpenMonitor(int events) {
    const std::string name = absl::StrCat("inproc://mirrorbus-monitor-", ++ThisProcess().monitors);
    if (zmq_socket_monitor(socket_.handle(), name.c_str(), events) != 0) {
      throw zmq::error_t();
    }
    monitor_ = context_->Open(zmq::socket_type::pair);
    // ZeroMQ's I/O thread would block on a full monitor.
    monitor_.set(zmq::sockopt::rcvhwm, 0);
    monitor_.set(zmq::sockopt::linger, 0);
    monitor_.connect(name);
  }

  // Only a monitor gives the listener's descriptor, in the four bytes after the event's number.
  void Listen(const std::string& address) {
    OpenMonitor(ZMQ_EVENT_LISTENING);
    socket_.bind(address);
    zmq::message_t event;
    int32_t fd = -1;
    if (ReceivePart(monitor_, event))
      std::memcpy(&fd, event.data<char>() + sizeof(uint16_t), sizeof fd);
    listeners_.emplace_back(fd);
    zmq_socket_monitor(socket_.handle(), nullptr, 0);
    monitor_.close();
  }

  // ZeroMQ closes them on another thread. Waiting lets the caller bind the same addresses again.
  void CloseListeners() {
    const size_t count = listeners_.size();
    listeners_.clear();
    try {
      OpenMonitor(ZMQ_EVENT_CLOSED | ZMQ_EVENT_CLOSE_FAILED);
    } catch (const zmq::error_t&) {
      zmq_socket_monitor(socket_.handle(), nullptr, 0);
      return;  // Out of descriptors: they still close, only later.
    }
    socket_.close();
    zmq::message_t part;
    for (size_t parts = 2 * count; parts > 0; --parts) {
      Uninterrupted([&] { return zmq_msg_recv(part.handle(), monitor_.handle(), 0); });
    }
  }

  // Left on, it would rewrite IPv4 addresses.
  void AllowIpv6(const std::string& endpoint) {
    socket_.set(zmq::sockopt::ipv6, endpoint.starts_with("tcp://["));
  }

  bool SendPart(zmq::message_t part, bool more) {
    const int flags = ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0);
    TellSanitizerSent(part);
    return Uninterrupted([&] { return zmq_msg_send(part.handle(), socket_.handle(), flags); }) >= 0;
  }

  void SendTagged(char tag, const void* data, size_t size) {
    zmq::message_t part(size + 1);
    *part.data<char>() = tag;
    std::memcpy(part.data<char>() + 1, data, size);
    SendPart(std::move(part), false);
  }

  SocketKind kind_;
  Security security_;
  std::shared_ptr<Context> context_;
  std::shared_ptr<KeyAllowlist> allowlist_;  // Once it listens with keys.
  std::vector<std::unique_ptr<IpcPath>> paths_;
  zmq::socket_t socket_;
  zmq::socket_t monitor_;
  bool open_ = false;
  bool up_ = false;
  std::vector<std::string> bound_;             // inproc only.
  std::list<ParentOnlyDescriptor> listeners_;  // The other bound endpoints.
  zmq::message_t first_;
  std::vector<uint8_t> envelope_;
  std::string key_;
};

}  // namespace

SocketKind PeerOf(SocketKind kind) {
  constexpr std::array kPeers = {SocketKind::kDealer, SocketKind::kRouter, SocketKind::kXsub,
                                 SocketKind::kXpub};
  return kPeers[static_cast<int>(kind)];
}

absl::StatusOr<std::unique_ptr<Socket>> Socket::Make(SocketKind kind, int high_water_mark,
                                                     bool monitored, const Security& security,
                                                     int io_threads) try {
  const BlockedSignals blocked;
  return std::make_unique<ZmqSocket>(kind, high_water_mark, monitored, security, io_threads);
} catch (const zmq::error_t& error) {
  return absl::ResourceExhaustedError(absl::StrCat("cannot open a socket: ", error.what()));
}

std::optional<SocketKind> Socket::BoundInProcess(const std::string& endpoint) {
  const MutexLock lock(ThisProcess().mutex);
  const auto found = ThisProcess().inproc.find(endpoint);
  return found == ThisProcess().inproc.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace mirrorbus::transport
