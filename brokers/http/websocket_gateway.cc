#include "brokers/http/websocket_gateway.h"

#include <algorithm>

#include "brokers/http/user_connection.h"
#include "lib/wire/columns.h"
#include "mirrorbus/detail/row.h"

namespace mirrorbus::http {
namespace {

// Close codes: 4000 plus the HTTP status that means the same.
constexpr uint16_t kCloseMalformed = 4400;
constexpr uint16_t kCloseToken = 4401;
constexpr uint16_t kCloseOrigin = 4403;
constexpr uint16_t kCloseLate = 4408;
constexpr uint16_t kCloseUnread = 4429;
constexpr uint16_t kCloseTryLater = 1013;

// A message starts with its envelope's size in four bytes, and then four zeros.
constexpr size_t kHeaderBytes = 8;

size_t PieceOffset(size_t envelope_bytes) { return kHeaderBytes + (envelope_bytes + 7) / 8 * 8; }

std::vector<uint8_t> Pack(const wire::Message& message) {
  const size_t offset = PieceOffset(message.envelope.size());
  std::vector<uint8_t> packed(offset + message.piece.size());
  detail::Save<uint64_t>(packed.data(), message.envelope.size());
  wire::PutBytes(packed.data() + kHeaderBytes, message.envelope);
  wire::PutBytes(packed.data() + offset, message.piece.bytes);
  return packed;
}

std::optional<wire::Message> Unpack(std::span<const uint8_t> packed) {
  if (packed.size() < kHeaderBytes) return std::nullopt;
  const auto size = detail::Load<uint64_t>(packed.data());
  if (size == 0 || size > packed.size() - kHeaderBytes) return std::nullopt;
  wire::Message message{.envelope = packed.subspan(kHeaderBytes, size)};
  if (packed.size() > PieceOffset(size)) {
    message.piece = wire::Body::Copy(packed.subspan(PieceOffset(size)));
  }
  return message;
}

}  // namespace

WebSocketGateway::WebSocketGateway(GatewayContext& context, const HttpRequest& handshake,
                                   WebSocket& socket)
    : context_(context), socket_(socket), origin_(handshake.origin), host_(handshake.host) {
  context_.all.insert(this);
}

WebSocketGateway::~WebSocketGateway() { context_.all.erase(this); }

void WebSocketGateway::Refuse(HttpRefusal reason, uint16_t code, const std::string& cause) {
  context_.counters.Count(reason);
  socket_.Close(code, cause);
}

void WebSocketGateway::CloseIfNoLongerAllowed() {
  if (!dealer_) return;
  const auto revoked = [this] {
    const absl::StatusOr<broker::Principal> who = context_.policy.Identify(*token_);
    return !who.ok() || who->user != user_;
  };
  if (token_ && revoked()) {
    Refuse(HttpRefusal::kToken, kCloseToken, "the token has been revoked");
  } else if (!context_.policy.AllowsHost(host_) || !context_.policy.AllowsOrigin(origin_, host_)) {
    Refuse(HttpRefusal::kOrigin, kCloseOrigin, "this page's origin is no longer allowed");
  }
}

void WebSocketGateway::OnToken(std::string token) {
  const absl::StatusOr<broker::Principal> who = context_.policy.Identify(token);
  if (!who.ok())
    return Refuse(HttpRefusal::kToken, kCloseToken, std::string(who.status().message()));
  absl::StatusOr<std::unique_ptr<transport::Socket>> dealer = DialAs(*who, context_.options.broker);
  if (!dealer.ok())
    return Refuse(HttpRefusal::kBusy, kCloseTryLater, "the broker is out of sockets");
  if (!who->claims) token_ = std::move(token);
  user_ = who->user;
  dealer_ = *std::move(dealer);
  socket_.Admit(context_.options.max_message_bytes, dealer_->fd());
  CloseIfNoLongerAllowed();  // The policy may have changed since the handshake.
}

void WebSocketGateway::OnMessage(bool text, std::span<const uint8_t> message) {
  if (text == (dealer_ != nullptr)) {
    return Refuse(HttpRefusal::kMalformed, kCloseMalformed,
                  "the first message must be text, with the token, and all others binary");
  }
  if (text) return OnToken({message.begin(), message.end()});
  const std::optional<wire::Message> unpacked = Unpack(message);
  if (!unpacked) {
    return Refuse(HttpRefusal::kMalformed, kCloseMalformed,
                  "a message must start with the size of its envelope, and four zeros");
  }
  dealer_->Send(*unpacked);
  OnReadable();  // ZeroMQ's descriptor signals only edges, and a send can consume one.
}

void WebSocketGateway::OnReadable() {
  for (wire::Message message; dealer_->Receive(message);) {
    if (socket_.queued_bytes() > kMaxQueuedBytes) {
      return Refuse(HttpRefusal::kTooSlow, kCloseUnread, "too many messages were left unread");
    }
    socket_.Send(Pack(message));
  }
}

void WebSocketGateway::OnAdmissionTimeout() {
  Refuse(HttpRefusal::kTooSlow, kCloseLate, "no token came in time");
}

}  // namespace mirrorbus::http
