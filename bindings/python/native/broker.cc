// The embedded broker, and keys.
#include "mirrorbus/broker.h"
#include "bindings/python/native/calls.h"
#include "bindings/python/native/module.h"
#include "lib/transport/keys.h"

namespace mirrorbus::python {

namespace {

mirrorbus::Access AccessIn(const nb::dict& given) {
  mirrorbus::Access access;
  OptionReader{given}("secret_key", access.secret_key)("insecure", access.insecure);
  OptionReader{given}("jwt_issuer", access.jwt.issuer)("jwt_audience", access.jwt.audience);
  for (const nb::handle key : nb::cast<nb::list>(given["jwt_keys"]))
    access.jwt.keys.push_back(BytesIn(key));
  for (const nb::handle entry : nb::cast<nb::list>(given["users"])) {
    User& u = access.users.emplace_back();
    OptionReader{nb::cast<nb::dict>(entry)}("name", u.name)("keys", u.keys)("publish", u.publish)(
        "subscribe", u.subscribe)("write", u.write)("admin", u.admin)("relay", u.relay);
  }
  return access;
}

Handle<Broker> StartBroker(const nb::dict& given, const nb::dict& limits) {
  BrokerOptions o{.access = AccessIn(given)};
  OptionReader{given}("listen", o.listen)("data", o.data)("client_timeout", o.client_timeout)(
      "keep_abandoned", o.keep_abandoned)("unload_after", o.unload_after)(
      "history_bytes", o.history_bytes)("io_threads", o.io_threads)("log", o.log);
  OptionReader{given}("upstream", o.upstream)("upstream_key", o.upstream_key)("cluster", o.cluster)(
      "cluster_password", o.cluster_password)("advertise", o.advertise)("takeover", o.takeover);
  OptionReader{given}("remember", o.remember)("max_remembered", o.max_remembered);
  Limits& l = o.limits;
  OptionReader{limits}("message_bytes", l.message_bytes)("value_bytes", l.value_bytes)(
      "nesting", l.nesting)("topic_entities", l.topic_entities)("topic_bytes", l.topic_bytes)(
      "topics", l.topics)("connections", l.connections)("channels", l.channels)(
      "view_cells", l.view_cells)("pending_writes", l.pending_writes)("requests_per_second",
                                                                      l.requests_per_second);
  return Own(Check(Broker::Start(o)), "broker");
}

}  // namespace

void BindBroker(nb::module_& module) {
  module.def("start_broker", StartBroker)
      .def("new_secret_key", transport::NewSecretKey)
      .def("public_key_of",
           [](std::string_view key) { return Check(transport::PublicKeyOf(key)); });
  Class<Broker>(module, "Broker")
      .Call("endpoints", &Broker::endpoints)
      .Call("check", &Broker::status)
      .def("reload", [](const Handle<Broker>& self, const nb::dict& access) {
        Check(self->Reload(AccessIn(access)));
      });
}

}  // namespace mirrorbus::python
