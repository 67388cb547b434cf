#include "brokers/http/listener/http_listener.h"

// Asio 1.74 uses std::exchange without including <utility>, which http_listener.h has done.
#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <boost/beast/websocket.hpp>
#include <chrono>
#include <deque>
#include <future>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "mirrorbus/credential.h"

namespace mirrorbus::http {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast::http;
namespace websocket = boost::beast::websocket;
using asio::ip::tcp;
using Error = boost::system::error_code;
using BeastRequest = beast::request<beast::empty_body>;

constexpr uint32_t kMaxHeaderBytes = 16384;
constexpr size_t kMaxUnadmittedBytes = kMaxTokenBytes;
constexpr size_t kReadStepBytes = size_t{64} << 10;
constexpr size_t kKeptBufferBytes = size_t{256} << 10;
// Connections past the limit are told so, up to this many. Further ones are just closed.
constexpr size_t kConnectionsToRefuse = 64;
constexpr std::chrono::seconds kRequestTime(10);
constexpr std::chrono::seconds kIdleTime(30);
constexpr std::chrono::seconds kClosingTime(2);
constexpr std::chrono::milliseconds kAcceptPause(100);

// Counts itself in a gauge for as long as it lives.
class ScopedCount {
 public:
  explicit ScopedCount(std::atomic<size_t>& gauge) : gauge_(gauge) { ++gauge_; }
  ScopedCount(const ScopedCount&) = delete;
  ScopedCount& operator=(const ScopedCount&) = delete;
  ~ScopedCount() { --gauge_; }

 private:
  std::atomic<size_t>& gauge_;
};

// A timer that calls back unless it has been set again, or cleared, or its owner has gone.
class OwnedTimer {
 public:
  explicit OwnedTimer(asio::io_context& context) : timer_(context) {}

  void Set(std::chrono::nanoseconds delay, std::weak_ptr<void> owner, std::function<void()> ring) {
    timer_.expires_after(delay);
    timer_.async_wait([this, owner = std::move(owner), ring = std::move(ring),
                       turn = ++turn_](const Error& error) {
      const std::shared_ptr<void> alive = owner.lock();
      if (alive && !error && turn == turn_) ring();
    });
  }
  void Clear() { ++turn_; }

 private:
  asio::steady_timer timer_;
  uint64_t turn_ = 0;
};

struct ListenerContext {
  asio::io_context& context;
  HttpHandler& handler;
  HttpCounters& counters;
};

class WebSocketSession final : public WebSocket,
                               public std::enable_shared_from_this<WebSocketSession> {
 public:
  WebSocketSession(ListenerContext shared, tcp::socket socket)
      : shared_(shared),
        stream_(std::move(socket)),
        watched_(shared.context),
        timer_(shared.context) {}
  ~WebSocketSession() override { Unwatch(); }

  void Start(const BeastRequest& handshake, HttpRequest request) {
    stream_.set_option(websocket::stream_base::timeout{kRequestTime, kIdleTime, true});
    stream_.set_option(websocket::stream_base::decorator([](websocket::response_type& response) {
      response.set(beast::field::sec_websocket_protocol, kSubprotocol);
      response.set(beast::field::server, "mirrorbus");
    }));
    stream_.binary(true);
    stream_.auto_fragment(false);
    stream_.read_message_max(0);
    stream_.async_accept(
        handshake, [this, self = shared_from_this(), request = std::move(request)](Error error) {
          if (error) return shared_.counters.Count(HttpRefusal::kMalformed);
          handler_ = shared_.handler.MakeWebSocketHandler(request, *this);
          timer_.Set(kRequestTime, self, [this] { handler_->OnAdmissionTimeout(); });
          Read();
        });
  }

  void Admit(size_t max_message_bytes, int fd) override {
    timer_.Clear();
    max_message_bytes_ = max_message_bytes;
    Error error;
    watched_.assign(fd, error);
    error ? Drop() : Watch();
  }

  void Send(std::vector<uint8_t> message) override {
    if (ended_) return;
    queued_bytes_ += message.size();
    queue_.push_back(std::move(message));
    if (queue_.size() == 1) Write();
  }

  size_t queued_bytes() const override { return queued_bytes_; }

  void Close(uint16_t code, const std::string& reason) override {
    if (ended_) return;
    End();
    timer_.Set(kClosingTime, weak_from_this(), [this] { Drop(); });
    const websocket::close_reason close(static_cast<websocket::close_code>(code),
                                        reason.substr(0, websocket::reason_string().max_size()));
    stream_.async_close(close, [self = shared_from_this()](Error) {});
  }

 private:
  // Reads in steps, so that memory grows with the bytes that arrive, not with a claimed size.
  void Read() {
    stream_.async_read_some(buffer_, std::min(kReadStepBytes, max_message_bytes_),
                            [this, self = shared_from_this()](Error error, size_t) {
                              if (!ended_) error ? Drop() : OnRead();
                            });
  }

  void OnRead() {
    const size_t size = buffer_.size();
    // At its own limit Beast resets the connection, and the client does not learn why.
    if (size > max_message_bytes_) {
      shared_.counters.Count(HttpRefusal::kTooLarge);
      return Close(websocket::close_code::too_big,
                   absl::StrCat("this message may have ", max_message_bytes_, " bytes"));
    }
    if (stream_.is_message_done()) {
      handler_->OnMessage(stream_.got_text(),
                          {static_cast<const uint8_t*>(buffer_.data().data()), size});
      buffer_.clear();
      if (size > kKeptBufferBytes) buffer_.shrink_to_fit();
    }
    if (!ended_) Read();
  }

  void Write() {
    stream_.async_write(asio::buffer(queue_.front()),
                        [this, self = shared_from_this()](Error error, size_t) {
                          if (ended_) return;
                          if (error) return Drop();
                          queued_bytes_ -= queue_.front().size();
                          queue_.pop_front();
                          if (!queue_.empty()) Write();
                        });
  }

  void Watch() {
    watched_.async_wait(asio::posix::descriptor_base::wait_read,
                        [this, self = shared_from_this()](const Error& error) {
                          if (error || ended_) return;
                          handler_->OnReadable();
                          if (!ended_) Watch();
                        });
  }

  // Releases the descriptor without closing it, since the handler owns it.
  void Unwatch() {
    if (watched_.is_open()) watched_.release();
  }

  void End() {
    if (std::exchange(ended_, true)) return;
    timer_.Clear();
    Unwatch();
    queue_.resize(std::min<size_t>(queue_.size(), 1));  // The first is being written.
    asio::post(shared_.context, [this, self = shared_from_this()] { handler_.reset(); });
  }

  void Drop() {
    End();
    Error ignored;
    stream_.next_layer().close(ignored);
  }

  ListenerContext shared_;
  ScopedCount connection_{shared_.counters.connections};
  ScopedCount websocket_{shared_.counters.websockets};
  websocket::stream<tcp::socket, /*deflateSupported=*/false> stream_;
  asio::posix::stream_descriptor watched_;
  OwnedTimer timer_;
  boost::beast::flat_buffer buffer_;
  std::deque<std::vector<uint8_t>> queue_;
  size_t queued_bytes_ = 0;
  size_t max_message_bytes_ = kMaxUnadmittedBytes;
  bool ended_ = false;
  std::unique_ptr<WebSocketHandler> handler_;
};

// Whether proxies add a header of this name to the requests that they pass on.
bool IsProxyHeader(const std::string& name) {
  constexpr std::array<std::string_view, 7> kNames = {"forwarded",
                                                      "via",
                                                      "x-real-ip",
                                                      "x-client-ip",
                                                      "true-client-ip",
                                                      "cf-connecting-ip",
                                                      "x-original-forwarded-for"};
  const std::string lower = absl::AsciiStrToLower(name);
  return lower.starts_with("x-forwarded") || std::ranges::count(kNames, lower) != 0;
}

HttpRequest Summarise(const BeastRequest& message) {
  const auto text = [](auto view) { return std::string(view.data(), view.size()); };
  HttpRequest request{.method = text(message.method_string()),
                      .target = text(message.target()),
                      .host = text(message[beast::field::host]),
                      .origin = text(message[beast::field::origin]),
                      .authorization = text(message[beast::field::authorization]),
                      .fetch_site = text(message["Sec-Fetch-Site"])};
  for (const auto token : beast::token_list(message[beast::field::sec_websocket_protocol])) {
    request.subprotocols.push_back(text(token));
  }
  for (const auto& field : message) request.proxied |= IsProxyHeader(text(field.name_string()));
  return request;
}

class HttpSession : public std::enable_shared_from_this<HttpSession> {
 public:
  HttpSession(ListenerContext shared, tcp::socket socket, bool surplus)
      : shared_(shared), socket_(std::move(socket)), timer_(shared.context), surplus_(surplus) {}

  void Read() {
    parser_.emplace().header_limit(kMaxHeaderBytes);
    timer_.Set(kRequestTime, weak_from_this(), [this] {
      if (parser_->got_some()) shared_.counters.Count(HttpRefusal::kTooSlow);
      Drop();
    });
    beast::async_read_header(socket_, buffer_, *parser_,
                             [this, self = shared_from_this()](Error error, size_t) {
                               timer_.Clear();
                               error ? OnError(error) : OnRequest();
                             });
  }

 private:
  void OnError(const Error& error) {
    if (error == beast::error::header_limit || error == beast::error::buffer_overflow) {
      Refuse(HttpRefusal::kTooLarge, 431, "a request's headers may take 16 KiB");
    } else if (error == beast::error::body_limit) {
      Refuse(HttpRefusal::kTooLarge, 413, "no request here has a body");
    } else if (error != beast::error::end_of_stream && error != beast::error::partial_message &&
               error.category() == Error(beast::error::bad_method).category()) {
      Refuse(HttpRefusal::kMalformed, 400, "this is not HTTP/1.1: " + error.message());
    }
  }

  void OnRequest() {
    if (surplus_)
      return Refuse(HttpRefusal::kConnections, 503, "the port has too many connections");
    if (!parser_->is_done()) return OnError(beast::error::body_limit);
    const BeastRequest& message = parser_->get();
    HttpRequest request = Summarise(message);
    if (websocket::is_upgrade(message)) {
      if (std::optional<HttpResponse> refusal = shared_.handler.CheckHandshake(request)) {
        return Write(*std::move(refusal), /*keep_alive=*/false);
      }
      return std::make_shared<WebSocketSession>(shared_, std::move(socket_))
          ->Start(message, std::move(request));
    }
    shared_.handler.OnRequest(request, [self = shared_from_this()](HttpResponse response) {
      asio::post(self->shared_.context, [self, response = std::move(response)]() mutable {
        self->Write(std::move(response), self->parser_->get().keep_alive());
      });
    });
  }

  void Refuse(HttpRefusal reason, int status, std::string cause) {
    Write(shared_.counters.Refuse(reason, status, std::move(cause)), /*keep_alive=*/false);
  }

  void Write(HttpResponse response, bool keep_alive) {
    response_.result(response.status);
    response_.set(beast::field::content_type, response.content_type);
    response_.set(beast::field::cache_control, "no-store");
    response_.set("X-Content-Type-Options", "nosniff");
    for (const auto& [name, value] : response.headers) response_.set(name, value);
    response_.keep_alive(keep_alive);
    response_.content_length(response.body.size());
    if (parser_->get().method() != beast::verb::head) response_.body() = std::move(response.body);
    timer_.Set(kIdleTime, weak_from_this(), [this] {
      shared_.counters.Count(HttpRefusal::kTooSlow);
      Drop();
    });
    beast::async_write(socket_, response_,
                       [this, self = shared_from_this(), keep_alive](Error error, size_t) {
                         // Assigning an empty string would keep the memory.
                         std::string().swap(response_.body());
                         response_ = {};
                         if (error) return;
                         if (keep_alive) return Read();
                         socket_.shutdown(tcp::socket::shutdown_send, error);
                         timer_.Set(kClosingTime, self, [this] { Drop(); });
                         Discard();
                       });
  }

  // Closing with input unread would reset the connection, and the answer could be lost.
  void Discard() {
    buffer_.clear();
    socket_.async_read_some(buffer_.prepare(kMaxHeaderBytes),
                            [this, self = shared_from_this()](const Error& error, size_t) {
                              if (!error) Discard();
                            });
  }

  void Drop() {
    Error ignored;
    socket_.close(ignored);
  }

  ListenerContext shared_;
  ScopedCount connection_{shared_.counters.connections};
  tcp::socket socket_;
  OwnedTimer timer_;
  const bool surplus_;
  boost::beast::flat_buffer buffer_{kMaxHeaderBytes};
  std::optional<beast::request_parser<beast::empty_body>> parser_;
  beast::response<beast::string_body> response_;
};

class BeastListener final : public HttpListener {
 public:
  BeastListener(const tcp::endpoint& endpoint, size_t max_connections, HttpHandler& handler,
                HttpCounters& counters)
      : shared_{context_, handler, counters},
        max_connections_(max_connections),
        acceptor_(context_, endpoint),
        port_(acceptor_.local_endpoint().port()) {
    Accept();
    thread_ = std::thread([this] { context_.run(); });
  }
  ~BeastListener() override { Stop(); }

  uint16_t port() const override { return port_; }

  void Call(std::function<void()> task) override {
    std::promise<void> done;
    std::future<void> finished = done.get_future();
    asio::post(context_, [&task, done = std::move(done)]() mutable {
      task();
      done.set_value();
    });
    finished.wait();
  }

  void Stop() override {
    context_.stop();
    if (thread_.joinable()) thread_.join();
  }

 private:
  void Accept() {
    acceptor_.async_accept([this](Error error, tcp::socket socket) {
      if (error) {
        // Out of descriptors, accepting again at once would spin.
        pause_.expires_after(kAcceptPause);
        return pause_.async_wait([this](const Error&) { Accept(); });
      }
      const size_t connections = shared_.counters.connections;
      if (connections >= max_connections_ &&
          connections - max_connections_ >= kConnectionsToRefuse) {
        shared_.counters.Count(HttpRefusal::kConnections);
      } else {
        socket.set_option(tcp::no_delay(true), error);
        std::make_shared<HttpSession>(shared_, std::move(socket), connections >= max_connections_)
            ->Read();
      }
      Accept();
    });
  }

  asio::io_context context_{1};
  ListenerContext shared_;
  const size_t max_connections_;
  tcp::acceptor acceptor_;
  const uint16_t port_;
  asio::steady_timer pause_{context_};
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpListener>> HttpListener::Listen(const std::string& address,
                                                                   uint16_t port,
                                                                   size_t max_connections,
                                                                   HttpHandler& handler,
                                                                   HttpCounters& counters) try {
  return std::make_unique<BeastListener>(tcp::endpoint(asio::ip::make_address(address), port),
                                         max_connections, handler, counters);
} catch (const boost::system::system_error& error) {
  return absl::Status(error.code() == asio::error::address_in_use
                          ? absl::StatusCode::kAlreadyExists
                          : absl::StatusCode::kInvalidArgument,
                      error.code().message());
}

}  // namespace mirrorbus::http
