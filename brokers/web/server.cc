// Which request goes where, and what it must show first.
#include "brokers/web/server.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "brokers/web/desk.h"
#include "brokers/web/gate.h"
#include "brokers/web/gateway.h"
#include "brokers/web/inspector/entities.h"
#include "brokers/web/inspector/page.h"
#include "brokers/web/metrics.h"
#include "brokers/web/report/report_json.h"
#include "brokers/web/target.h"
#include "schemas/status_macros.h"

namespace mirrorbus::web {
namespace {

// The page loads nothing from elsewhere, and cannot turn text into markup even by mistake.
constexpr char kPagePolicy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";

Response ServePage(const std::string& path) {
  const std::string name = path == "/" ? "index.html" : path.substr(path.starts_with('/') ? 1 : 0);
  const std::optional<std::string_view> file = PageFile(name);
  if (!file) return {404, "this port has /, /healthz, /metrics and the WebSocket /ws\n"};
  const char* type = name.ends_with(".html")  ? "text/html; charset=utf-8"
                     : name.ends_with(".css") ? "text/css; charset=utf-8"
                     : name.ends_with(".js")  ? "text/javascript; charset=utf-8"
                                              : "image/svg+xml";
  return {200, std::string(*file), type, {{"Content-Security-Policy", kPagePolicy}}};
}

Response JsonResponse(std::string json) { return {200, std::move(json), "application/json"}; }

// A proxy that serves the port under a prefix turns that prefix, alone, into "/".
bool IsWebSocketPath(const std::string& path) { return path == "/ws" || path == "/"; }

std::string BearerToken(const Request& request) {
  const absl::string_view scheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(request.authorization, scheme)) return "";
  return std::string(absl::StripAsciiWhitespace(request.authorization.substr(scheme.size())));
}

// Why the broker is unhealthy is not for an application's own users.
bool MayKnowCauses(const broker::Principal& who) {
  return !who.claims || std::ranges::count(who.claims->user.admin, "*") != 0;
}

class Router final : public Server, Port::Handler {
 public:
  Router(ServerOptions options, ListenAddress address, Gate gate,
         std::unique_ptr<transport::Poller> poller)
      : options_(std::move(options)),
        address_(std::move(address)),
        gate_(std::move(gate)),
        desk_(std::in_place, options_.broker, std::move(poller)) {}

  // Each thread hands work to the other, and the desk's jobs hold the port's connections.
  ~Router() override {
    if (port_) port_->Stop();
    desk_.reset();
  }

  absl::Status Listen() {
    auto port =
        Port::Listen(address_.ip, address_.port, options_.max_connections, *this, counters_);
    if (!port.ok()) {
      return {port.status().code(), absl::StrCat("cannot serve HTTP on ", options_.listen, ": ",
                                                 port.status().message())};
    }
    port_ = *std::move(port);
    return absl::OkStatus();
  }

  std::string url() const override {
    const bool v6 = address_.ip.find(':') != std::string::npos;
    return absl::StrCat("http://", v6 ? "[" : "", address_.ip, v6 ? "]:" : ":", port_->port());
  }

  absl::Status Reload(const Admission& admission) override {
    MB_ASSIGN_OR_RETURN(Gate gate, Gate::Make(admission, address_.loopback, options_.insecure));
    port_->Call([&] {
      gate_ = std::move(gate);
      desk_->Forget();
      for (Gateway* gateway : gateways_.all) gateway->Review();
    });
    return absl::OkStatus();
  }

 private:
  using Work = std::function<absl::StatusOr<Response>(Observer&)>;

  void Answer(const Request& request, Reply reply) override {
    if (request.method != "GET" && request.method != "HEAD") {
      Response refusal = counters_.Refuse(Refusal::kMalformed, 405, "this port is read-only");
      refusal.headers = {{"Allow", "GET, HEAD"}};
      return reply(std::move(refusal));
    }
    const Target target(request.target);
    const std::string token = BearerToken(request);
    const absl::StatusOr<broker::Principal> user = gate_.Identify(token);
    const bool allowed_way =
        gate_.AllowsHost(request.host) && (!request.proxied || gate_.AllowsProxies());
    if (target.path() == "/healthz")
      return reply(Health(user.ok() && MayKnowCauses(*user) && allowed_way));
    if (IsWebSocketPath(target.path()) && target.Text("check") == "handshake") {
      return reply(CheckHandshake(request, target));
    }
    if (target.path() == "/ws") return reply({400, "/ws takes only a WebSocket handshake\n"});
    Work work = WorkFor(target, user.value_or(broker::Principal()));
    // The page holds no data, and is where a person types the token.
    if (!work && allowed_way) return reply(ServePage(target.path()));
    if (std::optional<Response> refusal = CheckSite(request)) return reply(*std::move(refusal));
    // Another site's page can send such a request with no Origin, though it cannot read the answer.
    if (request.fetch_site == "cross-site" && target.path() != "/metrics") {
      return reply(
          counters_.Refuse(Refusal::kOrigin, 403, "only the inspector's page may ask this"));
    }
    if (!user.ok()) {
      Response refusal =
          counters_.Refuse(Refusal::kToken, 401, std::string(user.status().message()));
      refusal.headers = {{"WWW-Authenticate", "Bearer"}};
      return reply(std::move(refusal));
    }
    if (!desk_->Submit({*user, user->claims ? token : "", std::move(work), reply})) {
      reply(counters_.Refuse(Refusal::kBusy, 503, "too many requests are waiting"));
    }
  }

  std::optional<Response> Screen(const Request& request) override {
    if (std::optional<Response> refusal = CheckSite(request)) return refusal;
    if (!IsWebSocketPath(Target(request.target).path())) {
      return Response{404, "the WebSocket is at /ws\n"};
    }
    if (std::ranges::count(request.subprotocols, std::string_view(kSubprotocol)) == 0) {
      return counters_.Refuse(Refusal::kMalformed, 400,
                              absl::StrCat("ask for the subprotocol ", kSubprotocol));
    }
    return std::nullopt;
  }

  std::unique_ptr<Conversation> Converse(const Request& request, WebSocket& socket) override {
    return std::make_unique<Gateway>(gateways_, request, socket);
  }

  std::optional<Response> CheckSite(const Request& request) {
    if (request.proxied && !gate_.AllowsProxies()) {
      return counters_.Refuse(Refusal::kProxy, 403,
                              "a port with no tokens does not answer through a proxy: give the "
                              "port a token, or start the broker with --insecure");
    }
    if (!gate_.AllowsHost(request.host)) {
      return counters_.Refuse(Refusal::kHost, 403,
                              "a port with no tokens does not answer to this name: use its IP "
                              "address, add the name to http.hosts, or give the port a token");
    }
    if (!gate_.AllowsOrigin(request.origin, request.host)) {
      return counters_.Refuse(Refusal::kOrigin, 403, "this page's origin is not in http.origins");
    }
    return std::nullopt;
  }

  // Browsers hide the answer to a handshake, so a page asks here why its own failed. A browser
  // sends no Origin with a request to the page's own site, so the query can give it.
  Response CheckHandshake(Request request, const Target& target) {
    if (request.origin.empty()) request.origin = target.Text("origin");
    Response response = CheckSite(request).value_or(Response{200, "ok\n"});
    response.headers = {{"Access-Control-Allow-Origin", "*"},
                        {"Access-Control-Expose-Headers", "Mirrorbus-Check"},
                        {"Mirrorbus-Check", "handshake"}};
    return response;
  }

  // The cause can name topics and files.
  Response Health(bool with_cause) const {
    const absl::Status health = options_.health();
    if (health.ok()) return {200, "ok\n"};
    return {503, with_cause ? absl::StrCat("unhealthy: ", health.message(), "\n") : "unhealthy\n"};
  }

  // Null unless the path is one that shows the broker's data. The work runs on the desk's thread.
  Work WorkFor(const Target& target, const broker::Principal& user) {
    if (target.path() == "/metrics") {
      return [this, user](Observer& observer) -> absl::StatusOr<Response> {
        MB_ASSIGN_OR_RETURN(const Report* report, observer.LatestReport());
        return Response{200, MetricsOf(user).Render(*report, counters_, options_.health().ok()),
                        "text/plain; version=0.0.4; charset=utf-8"};
      };
    }
    if (target.path() == "/api/report") {
      return [name = target.Text("topic")](Observer& observer) -> absl::StatusOr<Response> {
        MB_ASSIGN_OR_RETURN(const Report* report, observer.LatestReport());
        return JsonResponse(ReportJson(
            *report, [&](const fb::TopicReportT& topic) { return IsKnownAs(topic, name); }));
      };
    }
    if (target.path() != "/api/entities") return nullptr;
    return [this, target](Observer& observer) -> absl::StatusOr<Response> {
      EntityQuery query{target.Text("topic"), target.Text("type"), target.Text("filter"),
                        target.Text("x"), target.Text("y")};
      MB_ASSIGN_OR_RETURN(query.first, target.Number("first", 0, UINT32_MAX));
      MB_ASSIGN_OR_RETURN(query.rows, target.Number("rows", query.rows, EntityQuery::kMaxRows));
      MB_ASSIGN_OR_RETURN(const Mirror* mirror, observer.MirrorOf(query.topic));
      MB_ASSIGN_OR_RETURN(std::string json, EntitiesJson(*mirror, query, options_.write_entity));
      return JsonResponse(std::move(json));
    };
  }

  // On the desk's thread. Tokens of one user may differ in their rights, and so in their figures.
  Metrics& MetricsOf(const broker::Principal& who) {
    if (!who.claims) return metrics_[who.user];
    if (metrics_by_claims_.size() == Desk::kMaxObservers &&
        !metrics_by_claims_.contains(who.claims->json)) {
      metrics_by_claims_.erase(metrics_by_claims_.begin());  // Its sums start again from zero.
    }
    return metrics_by_claims_[who.claims->json];
  }

  const ServerOptions options_;
  const ListenAddress address_;
  PortCounters counters_;
  Gate gate_;  // This and the gateways belong to the port's thread.
  Gateway::Shared gateways_{options_, gate_, counters_};
  std::map<std::string, Metrics> metrics_;  // By user.
  std::map<std::string, Metrics> metrics_by_claims_;
  std::optional<Desk> desk_;
  std::unique_ptr<Port> port_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServerOptions& options) {
  // Over any other transport the broker would not believe a route's user.
  if (!options.broker.starts_with("inproc://") || !options.health || !options.write_entity) {
    return absl::InvalidArgumentError("an HTTP port needs an inproc broker, and both functions");
  }
  if (options.max_connections == 0 || options.max_message_bytes == 0) {
    return absl::InvalidArgumentError("the limits of an HTTP port must be above 0");
  }
  MB_ASSIGN_OR_RETURN(ListenAddress address, ListenAddress::Parse(options.listen));
  MB_ASSIGN_OR_RETURN(Gate gate, Gate::Make(options.admission, address.loopback, options.insecure));
  MB_ASSIGN_OR_RETURN(std::unique_ptr<transport::Poller> poller, transport::Poller::Make());
  auto router =
      std::make_unique<Router>(options, std::move(address), std::move(gate), std::move(poller));
  MB_RETURN_IF_ERROR(router->Listen());
  return router;
}

}  // namespace mirrorbus::web
