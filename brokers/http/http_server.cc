// Routes each request by its path, after the access checks that the path needs.
#include "brokers/http/http_server.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "brokers/http/http_access_policy.h"
#include "brokers/http/inspector/entities_json.h"
#include "brokers/http/inspector/page.h"
#include "brokers/http/listener/request_target.h"
#include "brokers/http/metrics_renderer.h"
#include "brokers/http/query_worker.h"
#include "brokers/http/report/report_json.h"
#include "brokers/http/websocket_gateway.h"
#include "schemas/status_macros.h"

namespace mirrorbus::http {
namespace {

// The page loads nothing from elsewhere, and cannot turn text into markup even by mistake.
constexpr char kPagePolicy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";

HttpResponse ServePage(const std::string& path) {
  const std::string name = path == "/" ? "index.html" : path.substr(path.starts_with('/') ? 1 : 0);
  const std::optional<std::string_view> file = PageFile(name);
  if (!file) return {404, "this port has /, /healthz, /metrics and the WebSocket /ws\n"};
  const char* type = name.ends_with(".html")  ? "text/html; charset=utf-8"
                     : name.ends_with(".css") ? "text/css; charset=utf-8"
                     : name.ends_with(".js")  ? "text/javascript; charset=utf-8"
                                              : "image/svg+xml";
  return {200, std::string(*file), type, {{"Content-Security-Policy", kPagePolicy}}};
}

HttpResponse JsonResponse(std::string json) { return {200, std::move(json), "application/json"}; }

// A proxy that serves the port under a prefix turns that prefix, alone, into "/".
bool IsWebSocketPath(const std::string& path) { return path == "/ws" || path == "/"; }

std::string TokenOf(const HttpRequest& request) {
  const absl::string_view scheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(request.authorization, scheme)) return "";
  return std::string(absl::StripAsciiWhitespace(request.authorization.substr(scheme.size())));
}

// The bearer of a signed token learns why the broker is unhealthy only as an admin of every topic.
bool MayKnowCauses(const broker::Principal& who) {
  return !who.claims || std::ranges::count(who.claims->user.admin, "*") != 0;
}

class HttpRouter final : public HttpServer, HttpHandler {
 public:
  HttpRouter(HttpServerOptions options, ListenAddress address, HttpAccessPolicy policy,
             std::unique_ptr<transport::Poller> poller)
      : options_(std::move(options)),
        address_(std::move(address)),
        policy_(std::move(policy)),
        worker_(std::in_place, options_.broker, std::move(poller)) {}

  // The listener stops first, since it submits queries. It is destroyed last, since waiting queries
  // hold its connections.
  ~HttpRouter() override {
    if (listener_) listener_->Stop();
    worker_.reset();
  }

  absl::Status Listen() {
    auto port = HttpListener::Listen(address_.ip, address_.port, options_.max_connections, *this,
                                     counters_);
    if (!port.ok()) {
      return {port.status().code(), absl::StrCat("cannot serve HTTP on ", options_.listen, ": ",
                                                 port.status().message())};
    }
    listener_ = *std::move(port);
    return absl::OkStatus();
  }

  std::string url() const override {
    const bool v6 = address_.ip.find(':') != std::string::npos;
    return absl::StrCat("http://", v6 ? "[" : "", address_.ip, v6 ? "]:" : ":", listener_->port());
  }

  absl::Status Reload(const HttpAccessOptions& admission) override {
    MB_ASSIGN_OR_RETURN(HttpAccessPolicy policy,
                        HttpAccessPolicy::Make(admission, address_.loopback, options_.insecure));
    listener_->Call([&] {
      policy_ = std::move(policy);
      worker_->DropCachedData();
      for (WebSocketGateway* gateway : gateways_.all) gateway->CloseIfNoLongerAllowed();
    });
    return absl::OkStatus();
  }

 private:
  using Work = std::function<absl::StatusOr<HttpResponse>(BrokerReader&)>;

  void OnRequest(const HttpRequest& request, Responder reply) override {
    if (request.method != "GET" && request.method != "HEAD") {
      HttpResponse refusal =
          counters_.Refuse(HttpRefusal::kMalformed, 405, "this port is read-only");
      refusal.headers = {{"Allow", "GET, HEAD"}};
      return reply(std::move(refusal));
    }
    const RequestTarget target(request.target);
    const std::string token = TokenOf(request);
    const absl::StatusOr<broker::Principal> user = policy_.Identify(token);
    const bool allowed_way =
        policy_.AllowsHost(request.host) && (!request.proxied || policy_.AllowsProxies());
    if (target.path() == "/healthz")
      return reply(Health(user.ok() && MayKnowCauses(*user) && allowed_way));
    if (IsWebSocketPath(target.path()) && target.Text("check") == "handshake") {
      return reply(ExplainHandshake(request, target));
    }
    if (target.path() == "/ws") return reply({400, "/ws takes only a WebSocket handshake\n"});
    Work work = WorkFor(target, user.value_or(broker::Principal()));
    // The page holds no data, and is where a person types the token.
    if (!work && allowed_way) return reply(ServePage(target.path()));
    if (std::optional<HttpResponse> refusal = CheckSite(request)) return reply(*std::move(refusal));
    // Another site's page can send such a request with no Origin, though it cannot read the
    // answer.
    if (request.fetch_site == "cross-site" && target.path() != "/metrics") {
      return reply(
          counters_.Refuse(HttpRefusal::kOrigin, 403, "only the inspector's page may ask this"));
    }
    if (!user.ok()) {
      HttpResponse refusal =
          counters_.Refuse(HttpRefusal::kToken, 401, std::string(user.status().message()));
      refusal.headers = {{"WWW-Authenticate", "Bearer"}};
      return reply(std::move(refusal));
    }
    if (!worker_->Submit({*user, user->claims ? token : "", std::move(work), reply})) {
      reply(counters_.Refuse(HttpRefusal::kBusy, 503, "too many requests are waiting"));
    }
  }

  std::optional<HttpResponse> CheckHandshake(const HttpRequest& request) override {
    if (std::optional<HttpResponse> refusal = CheckSite(request)) return refusal;
    if (!IsWebSocketPath(RequestTarget(request.target).path())) {
      return HttpResponse{404, "the WebSocket is at /ws\n"};
    }
    if (std::ranges::count(request.subprotocols, std::string_view(kSubprotocol)) == 0) {
      return counters_.Refuse(HttpRefusal::kMalformed, 400,
                              absl::StrCat("ask for the subprotocol ", kSubprotocol));
    }
    return std::nullopt;
  }

  std::unique_ptr<WebSocketHandler> MakeWebSocketHandler(const HttpRequest& request,
                                                         WebSocket& socket) override {
    return std::make_unique<WebSocketGateway>(gateways_, request, socket);
  }

  std::optional<HttpResponse> CheckSite(const HttpRequest& request) {
    if (request.proxied && !policy_.AllowsProxies()) {
      return counters_.Refuse(HttpRefusal::kProxy, 403,
                              "a port with no tokens does not answer through a proxy: give the "
                              "port a token, or start the broker with --insecure");
    }
    if (!policy_.AllowsHost(request.host)) {
      return counters_.Refuse(HttpRefusal::kHost, 403,
                              "a port with no tokens does not answer to this name: use its IP "
                              "address, add the name to http.hosts, or give the port a token");
    }
    if (!policy_.AllowsOrigin(request.origin, request.host)) {
      return counters_.Refuse(HttpRefusal::kOrigin, 403,
                              "this page's origin is not in http.origins");
    }
    return std::nullopt;
  }

  // Browsers hide the answer to a handshake, so a page asks here why its own failed. A browser
  // sends no Origin with a request to the page's own site, so the query can give it.
  HttpResponse ExplainHandshake(HttpRequest request, const RequestTarget& target) {
    if (request.origin.empty()) request.origin = target.Text("origin");
    HttpResponse response = CheckSite(request).value_or(HttpResponse{200, "ok\n"});
    response.headers = {{"Access-Control-Allow-Origin", "*"},
                        {"Access-Control-Expose-Headers", "Mirrorbus-Check"},
                        {"Mirrorbus-Check", "handshake"}};
    return response;
  }

  // The cause can name topics and files, so not everyone gets it.
  HttpResponse Health(bool with_cause) const {
    const absl::Status health = options_.health();
    if (health.ok()) return {200, "ok\n"};
    return {503, with_cause ? absl::StrCat("unhealthy: ", health.message(), "\n") : "unhealthy\n"};
  }

  // Null unless the path is one that shows the broker's data. The work runs on the worker's thread.
  Work WorkFor(const RequestTarget& target, const broker::Principal& user) {
    if (target.path() == "/metrics") {
      return [this, user](BrokerReader& reader) -> absl::StatusOr<HttpResponse> {
        MB_ASSIGN_OR_RETURN(const FullReport* report, reader.LatestReport());
        return HttpResponse{200, MetricsOf(user).Render(*report, counters_, options_.health().ok()),
                            "text/plain; version=0.0.4; charset=utf-8"};
      };
    }
    if (target.path() == "/api/report") {
      return [name = target.Text("topic")](BrokerReader& reader) -> absl::StatusOr<HttpResponse> {
        MB_ASSIGN_OR_RETURN(const FullReport* report, reader.LatestReport());
        return JsonResponse(ReportJson(
            *report, [&](const fb::TopicReportT& topic) { return IsKnownAs(topic, name); }));
      };
    }
    if (target.path() != "/api/entities") return nullptr;
    return [this, target](BrokerReader& reader) -> absl::StatusOr<HttpResponse> {
      EntityQuery query{target.Text("topic"), target.Text("type"), target.Text("filter"),
                        target.Text("x"), target.Text("y")};
      MB_ASSIGN_OR_RETURN(query.first, target.Number("first", 0, UINT32_MAX));
      MB_ASSIGN_OR_RETURN(query.rows, target.Number("rows", query.rows, EntityQuery::kMaxRows));
      MB_ASSIGN_OR_RETURN(const Mirror* mirror, reader.MirrorOf(query.topic));
      MB_ASSIGN_OR_RETURN(std::string json, EntitiesJson(*mirror, query, options_.field_to_json));
      return JsonResponse(std::move(json));
    };
  }

  // Runs on the worker's thread. Signed tokens of one user may differ in their rights, so each set
  // of claims has its own sums.
  MetricsRenderer& MetricsOf(const broker::Principal& who) {
    if (!who.claims) return metrics_[who.user];
    if (metrics_by_claims_.size() == QueryWorker::kMaxReaders &&
        !metrics_by_claims_.contains(who.claims->json)) {
      metrics_by_claims_.erase(metrics_by_claims_.begin());  // Its sums start again from zero.
    }
    return metrics_by_claims_[who.claims->json];
  }

  const HttpServerOptions options_;
  const ListenAddress address_;
  HttpCounters counters_;
  HttpAccessPolicy policy_;  // Only the listener's thread uses this and `gateways_`.
  GatewayContext gateways_{options_, policy_, counters_};
  std::map<std::string, MetricsRenderer> metrics_;  // By user.
  std::map<std::string, MetricsRenderer> metrics_by_claims_;
  std::optional<QueryWorker> worker_;
  std::unique_ptr<HttpListener> listener_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const HttpServerOptions& options) {
  // Over any other transport the broker would not believe a route's user.
  if (!options.broker.starts_with("inproc://") || !options.health || !options.field_to_json) {
    return absl::InvalidArgumentError("an HTTP port needs an inproc broker, and both functions");
  }
  if (options.max_connections == 0 || options.max_message_bytes == 0) {
    return absl::InvalidArgumentError("the limits of an HTTP port must be above 0");
  }
  MB_ASSIGN_OR_RETURN(ListenAddress address, ListenAddress::Parse(options.listen));
  MB_ASSIGN_OR_RETURN(
      HttpAccessPolicy policy,
      HttpAccessPolicy::Make(options.admission, address.loopback, options.insecure));
  MB_ASSIGN_OR_RETURN(std::unique_ptr<transport::Poller> poller, transport::Poller::Make());
  auto router = std::make_unique<HttpRouter>(options, std::move(address), std::move(policy),
                                             std::move(poller));
  MB_RETURN_IF_ERROR(router->Listen());
  return router;
}

}  // namespace mirrorbus::http
