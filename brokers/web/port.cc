#include "brokers/web/port.h"

// Asio 1.74 uses std::exchange without including <utility>, which port.h has done.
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

#include "absl/strings/str_cat.h"
#include "brokers/web/gate.h"
#include "mirrorbus/credential.h"

namespace mirrorbus::web {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
namespace websocket = boost::beast::websocket;
using asio::ip::tcp;
using Error = boost::system::error_code;
using HttpRequest = http::request<http::empty_body>;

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
class Tenant {
 public:
  explicit Tenant(std::atomic<size_t>& gauge) : gauge_(gauge) { ++gauge_; }
  Tenant(const Tenant&) = delete;
  Tenant& operator=(const Tenant&) = delete;
  ~Tenant() { --gauge_; }

 private:
  std::atomic<size_t>& gauge_;
};

// Calls back unless it has been set again, or cleared, or its owner has gone.
class Alarm {
 public:
  explicit Alarm(asio::io_context& context) : timer_(context) {}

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

struct Site {
  asio::io_context& context;
  Port::Handler& handler;
  PortCounters& counters;
};

class WebSocketSession final : public WebSocket,
                               public std::enable_shared_from_this<WebSocketSession> {
 public:
  WebSocketSession(Site site, tcp::socket socket)
      : site_(site), stream_(std::move(socket)), watched_(site.context), alarm_(site.context) {}
  ~WebSocketSession() override { Unwatch(); }

  void Start(const HttpRequest& handshake, Request request) {
    stream_.set_option(websocket::stream_base::timeout{kRequestTime, kIdleTime, true});
    stream_.set_option(websocket::stream_base::decorator([](websocket::response_type& response) {
      response.set(http::field::sec_websocket_protocol, kSubprotocol);
      response.set(http::field::server, "mirrorbus");
    }));
    stream_.binary(true);
    stream_.auto_fragment(false);
    stream_.read_message_max(0);
    stream_.async_accept(
        handshake, [this, self = shared_from_this(), request = std::move(request)](Error error) {
          if (error) return site_.counters.Count(Refusal::kMalformed);
          conversation_ = site_.handler.Converse(request, *this);
          alarm_.Set(kRequestTime, self, [this] { conversation_->OnLate(); });
          Read();
        });
  }

  void Admit(size_t max_message_bytes, int fd) override {
    alarm_.Clear();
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
    alarm_.Set(kClosingTime, weak_from_this(), [this] { Drop(); });
    const websocket::close_reason close(static_cast<websocket::close_code>(code),
                                        reason.substr(0, websocket::reason_string().max_size()));
    stream_.async_close(close, [self = shared_from_this()](Error) {});
  }

 private:
  // A step at a time, so that the size that a frame claims allocates nothing.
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
      site_.counters.Count(Refusal::kTooLarge);
      return Close(websocket::close_code::too_big,
                   absl::StrCat("this message may have ", max_message_bytes_, " bytes"));
    }
    if (stream_.is_message_done()) {
      conversation_->OnMessage(stream_.got_text(),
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
                          conversation_->OnReadable();
                          if (!ended_) Watch();
                        });
  }

  // The descriptor is the conversation's to close.
  void Unwatch() {
    if (watched_.is_open()) watched_.release();
  }

  void End() {
    if (std::exchange(ended_, true)) return;
    alarm_.Clear();
    Unwatch();
    queue_.resize(std::min<size_t>(queue_.size(), 1));  // The first is being written.
    asio::post(site_.context, [this, self = shared_from_this()] { conversation_.reset(); });
  }

  void Drop() {
    End();
    Error ignored;
    stream_.next_layer().close(ignored);
  }

  Site site_;
  Tenant connection_{site_.counters.connections};
  Tenant websocket_{site_.counters.websockets};
  websocket::stream<tcp::socket, /*deflateSupported=*/false> stream_;
  asio::posix::stream_descriptor watched_;
  Alarm alarm_;
  boost::beast::flat_buffer buffer_;
  std::deque<std::vector<uint8_t>> queue_;
  size_t queued_bytes_ = 0;
  size_t max_message_bytes_ = kMaxUnadmittedBytes;
  bool ended_ = false;
  std::unique_ptr<Conversation> conversation_;
};

Request Summarise(const HttpRequest& message) {
  const auto text = [](auto view) { return std::string(view.data(), view.size()); };
  Request request{.method = text(message.method_string()),
                  .target = text(message.target()),
                  .host = text(message[http::field::host]),
                  .origin = text(message[http::field::origin]),
                  .authorization = text(message[http::field::authorization]),
                  .fetch_site = text(message["Sec-Fetch-Site"])};
  for (const auto token : http::token_list(message[http::field::sec_websocket_protocol])) {
    request.subprotocols.push_back(text(token));
  }
  for (const auto& field : message) request.proxied |= IsProxyHeader(text(field.name_string()));
  return request;
}

class HttpSession : public std::enable_shared_from_this<HttpSession> {
 public:
  HttpSession(Site site, tcp::socket socket, bool surplus)
      : site_(site), socket_(std::move(socket)), alarm_(site.context), surplus_(surplus) {}

  void Read() {
    parser_.emplace().header_limit(kMaxHeaderBytes);
    alarm_.Set(kRequestTime, weak_from_this(), [this] {
      if (parser_->got_some()) site_.counters.Count(Refusal::kTooSlow);
      Drop();
    });
    http::async_read_header(socket_, buffer_, *parser_,
                            [this, self = shared_from_this()](Error error, size_t) {
                              alarm_.Clear();
                              error ? OnError(error) : OnRequest();
                            });
  }

 private:
  void OnError(const Error& error) {
    if (error == http::error::header_limit || error == http::error::buffer_overflow) {
      Refuse(Refusal::kTooLarge, 431, "a request's headers may take 16 KiB");
    } else if (error == http::error::body_limit) {
      Refuse(Refusal::kTooLarge, 413, "no request here has a body");
    } else if (error != http::error::end_of_stream && error != http::error::partial_message &&
               error.category() == Error(http::error::bad_method).category()) {
      Refuse(Refusal::kMalformed, 400, "this is not HTTP/1.1: " + error.message());
    }
  }

  void OnRequest() {
    if (surplus_) return Refuse(Refusal::kConnections, 503, "the port has too many connections");
    if (!parser_->is_done()) return OnError(http::error::body_limit);
    const HttpRequest& message = parser_->get();
    Request request = Summarise(message);
    if (websocket::is_upgrade(message)) {
      if (std::optional<Response> refusal = site_.handler.Screen(request)) {
        return Write(*std::move(refusal), /*keep_alive=*/false);
      }
      return std::make_shared<WebSocketSession>(site_, std::move(socket_))
          ->Start(message, std::move(request));
    }
    site_.handler.Answer(request, [self = shared_from_this()](Response response) {
      asio::post(self->site_.context, [self, response = std::move(response)]() mutable {
        self->Write(std::move(response), self->parser_->get().keep_alive());
      });
    });
  }

  void Refuse(Refusal reason, int status, std::string cause) {
    Write(site_.counters.Refuse(reason, status, std::move(cause)), /*keep_alive=*/false);
  }

  void Write(Response response, bool keep_alive) {
    response_.result(response.status);
    response_.set(http::field::content_type, response.content_type);
    response_.set(http::field::cache_control, "no-store");
    response_.set("X-Content-Type-Options", "nosniff");
    for (const auto& [name, value] : response.headers) response_.set(name, value);
    response_.keep_alive(keep_alive);
    response_.content_length(response.body.size());
    if (parser_->get().method() != http::verb::head) response_.body() = std::move(response.body);
    alarm_.Set(kIdleTime, weak_from_this(), [this] {
      site_.counters.Count(Refusal::kTooSlow);
      Drop();
    });
    http::async_write(socket_, response_,
                      [this, self = shared_from_this(), keep_alive](Error error, size_t) {
                        // Assigning an empty string would keep the memory.
                        std::string().swap(response_.body());
                        response_ = {};
                        if (error) return;
                        if (keep_alive) return Read();
                        socket_.shutdown(tcp::socket::shutdown_send, error);
                        alarm_.Set(kClosingTime, self, [this] { Drop(); });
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

  Site site_;
  Tenant connection_{site_.counters.connections};
  tcp::socket socket_;
  Alarm alarm_;
  const bool surplus_;
  boost::beast::flat_buffer buffer_{kMaxHeaderBytes};
  std::optional<http::request_parser<http::empty_body>> parser_;
  http::response<http::string_body> response_;
};

class BeastPort final : public Port {
 public:
  BeastPort(const tcp::endpoint& endpoint, size_t max_connections, Handler& handler,
            PortCounters& counters)
      : site_{context_, handler, counters},
        max_connections_(max_connections),
        acceptor_(context_, endpoint),
        port_(acceptor_.local_endpoint().port()) {
    Accept();
    thread_ = std::thread([this] { context_.run(); });
  }
  ~BeastPort() override { Stop(); }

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
      const size_t connections = site_.counters.connections;
      if (connections >= max_connections_ &&
          connections - max_connections_ >= kConnectionsToRefuse) {
        site_.counters.Count(Refusal::kConnections);
      } else {
        socket.set_option(tcp::no_delay(true), error);
        std::make_shared<HttpSession>(site_, std::move(socket), connections >= max_connections_)
            ->Read();
      }
      Accept();
    });
  }

  asio::io_context context_{1};
  Site site_;
  const size_t max_connections_;
  tcp::acceptor acceptor_;
  const uint16_t port_;
  asio::steady_timer pause_{context_};
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Port>> Port::Listen(const std::string& address, uint16_t port,
                                                   size_t max_connections, Handler& handler,
                                                   PortCounters& counters) try {
  return std::make_unique<BeastPort>(tcp::endpoint(asio::ip::make_address(address), port),
                                     max_connections, handler, counters);
} catch (const boost::system::system_error& error) {
  return absl::Status(error.code() == asio::error::address_in_use
                          ? absl::StatusCode::kAlreadyExists
                          : absl::StatusCode::kInvalidArgument,
                      error.code().message());
}

}  // namespace mirrorbus::web
