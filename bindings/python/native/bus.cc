// Buses, and the handles that are not of one topic.
#include "bindings/python/native/calls.h"
#include "bindings/python/native/module.h"
#include "bindings/python/native/secrets.h"
#include "lib/dynamic/dynamic.h"

namespace mirrorbus::python {

namespace {

Handle<Bus> OpenBus(std::string_view wiring, std::string_view endpoint, nb::handle token,
                    const nb::dict& given) {
  BusOptions o;
  if (IsHook(token)) {
    o.get_token = GetTokenIn(token);
  } else {
    o.token = BytesIn(token);
  }
  OptionReader{given}("timeout", o.timeout)("linger", o.linger)(
      "high_water_mark", o.high_water_mark)("secret_key", o.secret_key)("server_key", o.server_key)(
      "allowed_keys", o.allowed_keys)("insecure", o.insecure);
  const auto open = wiring == "bind"      ? Bus::Bind
                    : wiring == "connect" ? Bus::Connect
                                          : Bus::ViaBroker;
  return Own(Check(open(endpoint, o)), "bus");
}

Handle<Publisher> Publish(const Handle<Bus>& bus, nb::handle topic, const nb::list& types,
                          std::optional<int> if_taken, const nb::dict& given) {
  PublishOptions o;
  if (if_taken) o.if_taken = static_cast<IfTaken>(*if_taken);
  OptionReader{given}("take_over", o.take_over)("durable", o.durable)("overwrite", o.overwrite)(
      "history_bytes", o.history_bytes)("authority", o.authority)("assign_views", o.assign_views)(
      "grace", o.grace)("maps", o.maps)("auto_commit", o.auto_commit)("admit", o.admit)(
      "remember", o.remember)("max_remembered", o.max_remembered)("events", o.events)(
      "event_retention", o.event_retention)("event_bytes", o.event_bytes);
  Publisher publisher = Check(dynamic::Publish(*bus.Use(), BytesIn(topic), {TypesIn(types), o}));
  return Own(std::move(publisher), "publisher", bus.life->guard);
}

Handle<Mirror> Subscribe(const Handle<Bus>& bus, nb::handle topic, const nb::list& types,
                         nb::handle token, nb::handle credential, const nb::dict& given) {
  SubscribeOptions o{.token = BytesIn(token)};
  if (IsHook(credential)) {
    o.get_credential = GetCredentialIn(credential);
  } else {
    o.credential = BytesIn(credential);
  }
  OptionReader{given}("hold_on_gap", o.hold_on_gap)("max_rate", o.max_rate)("view", o.view)(
      "join", o.join)("maps", o.maps);
  PlainTiers tiers;
  OptionReader{given}("tiers", tiers);
  o.tiers = TiersIn(std::move(tiers));
  if (given.contains("store")) o.store = BytesIn(given["store"]);
  Mirror mirror = Check(dynamic::Subscribe(*bus.Use(), BytesIn(topic), {TypesIn(types), o}));
  return Own(std::move(mirror), "mirror", bus.life->guard);
}

}  // namespace

void BindBus(nb::module_& module) {
  using Self = const Handle<Bus>&;
  Class<Directory>(module, "Directory")
      .Call("topics", &Directory::topics)
      .Call("unreachable_brokers", &Directory::unreachable_brokers)
      .Try("try_listed", &Directory::WaitListed)
      .On("on_change", &Directory::OnChange);
  Class<Service>(module, "Service")
      .Call("check", &Service::status)
      .Try("try_live", &Service::WaitLive)
      .Call("admit", &Service::Admit)
      .Call("refuse", &Service::Refuse)
      .Call("admitted", &Service::admitted)
      .On("on_applicant", &Service::OnApplicant)
      .On("on_demand", &Service::OnDemand);
  module.def("open_bus", OpenBus);
  Class<Bus>(module, "Bus")
      .Call("fd", &Bus::fd)
      .Call("endpoint", &Bus::endpoint)
      .Call("check_connection", &Bus::connection)
      .Call("link", &Bus::link)
      .Call("wake", &Bus::Wake)
      .Call("check_token", &Bus::token_status)
      .def("paused",
           [](Self self) { return !self->token_status().ok() && !self->connection().ok(); })
      .def("set_token",
           [](Self self, nb::handle token) {
             Check(IsHook(token) ? self->SetToken(GetTokenIn(token))
                                 : self->SetToken(BytesIn(token)));
           })
      .def("poll", [](Self self) { return self->Poll(); })
      .def("idle_seconds",
           [](Self self) {
             const auto left = self->NextDeadline() - std::chrono::steady_clock::now();
             return std::max(0.0, std::chrono::duration<double>(left).count());
           })
      .def("publish", Publish, nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("subscribe", Subscribe)
      .def("watch",
           [](Self self, nb::handle prefix) {
             return Own(Check(self->Watch(BytesIn(prefix))), "directory", self.life->guard);
           })
      .def("serve",
           [](Self self, nb::handle prefix, bool admit) {
             return Own(Check(self->Serve(BytesIn(prefix), {.admit = admit})), "service",
                        self.life->guard);
           })
      .def("remove_topic", [](Self self, nb::handle topic, double timeout) {
        Check(self->RemoveTopic(BytesIn(topic), DurationIn(timeout)));
      });
}

}  // namespace mirrorbus::python
