// mirrorbus._native: the C++ API with plain arguments. No call waits, except to close. Waiting, and
// all that users see, is in the Python package; mirrorbus/_native.pyi lists what is here.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <variant>

#include "bindings/python/native/collection.h"
#include "lib/client/access.h"
#include "lib/transport/keys.h"
#include "mirrorbus/broker.h"
#include "mirrorbus/grid.h"
#include "schemas/generator/parse_schema.h"

namespace mirrorbus::python {
namespace {

using detail::RowChange;
using detail::RowView;
using Api = detail::Access;

// ---- Results, as plain values and tuples

nb::object Py(const MapValue& value);
nb::object Py(const LobbyEntry& entry);
nb::object Py(const TopicInfo& topic);
nb::object Py(const Applicant& applicant);
nb::object Py(const RepairReport::Entity& entity);

template <class T>
  requires std::is_arithmetic_v<T>
nb::object Py(T number) {
  return nb::cast(number);
}
template <class T>
  requires std::is_enum_v<T>
nb::object Py(T value) {
  return nb::int_(static_cast<uint64_t>(value));
}
nb::object Py(const std::string& text) { return Text(text); }
nb::object Py(EntityId id) { return nb::int_(id.bits()); }
nb::object Py(const RowView& row) { return nb::cast(RowView(row)); }
nb::object Py(const RowChange& change) { return nb::cast(RowChange(change)); }

template <class T>
nb::object Py(const std::optional<T>& value) {
  return value ? Py(*value) : nb::none();
}
template <class T>
nb::object Py(const std::vector<T>& items) {
  nb::list list;
  for (const T& item : items) list.append(Py(item));
  return list;
}
template <class... T>
nb::object Tuple(const T&... members) {
  return nb::make_tuple(Py(members)...);
}

// JSON is a tuple of its text.
nb::object Py(const MapValue& value) {
  if (const auto* json = std::get_if<JsonText>(&value)) return Tuple(json->text);
  if (const auto* text = std::get_if<std::string>(&value)) return Py(*text);
  if (const auto* bytes = std::get_if<std::vector<uint8_t>>(&value))
    return nb::bytes(bytes->data(), bytes->size());
  if (const auto* flag = std::get_if<bool>(&value)) return Py(*flag);
  if (const auto* whole = std::get_if<int64_t>(&value)) return Py(*whole);
  return Py(std::get<double>(value));
}

nb::object Py(const LobbyEntry& entry) {
  return Tuple(entry.client, entry.player, entry.connected);
}
nb::object Py(const TopicInfo& t) {
  return Tuple(t.name, t.has_publisher, t.types, t.commit, t.entities, t.subscribers);
}
nb::object Py(const Applicant& a) { return Tuple(a.ticket, a.user, a.client, a.credential); }
nb::object Py(const RepairReport::Entity& entity) { return Tuple(entity.type, entity.id); }
nb::object Py(const RepairReport& r) { return Tuple(r.method, r.missing, r.extra, r.different); }
nb::object Py(const CommitInfo& c) {
  return Tuple(c.number, c.tick, c.digest, c.time.time_since_epoch().count());
}
nb::object Py(const MirrorStats& s) {
  return Tuple(s.frames, s.bytes, s.frames_lost, s.frames_refused, s.frames_dropped, s.stale_refs,
               s.divergences, s.baselines, s.repairs, s.range_repairs);
}
nb::object Py(const MapChange& c) {
  return Tuple(c.kind, std::string(c.map), std::string(c.key), c.before, c.after, c.client);
}
nb::object Py(const Outcome& o) {
  return Tuple(o.fate, o.reason.code(), std::string(o.reason.message()), o.result);
}
nb::object Py(const absl::Status& status) {
  Check(status);
  return nb::none();
}

// ---- Arguments

std::optional<MapValue> MapValueIn(nb::handle value) {
  if (value.is_none()) return std::nullopt;
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::int_>(value)) return nb::cast<int64_t>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (nb::isinstance<nb::tuple>(value)) return JsonText{BytesIn(value[0])};
  const std::string bytes = BytesIn(value);
  if (nb::isinstance<nb::str>(value)) return bytes;
  return std::vector<uint8_t>(bytes.begin(), bytes.end());
}

// None, or a code and a message.
absl::Status StatusIn(const nb::object& verdict) {
  if (verdict.is_none()) return absl::OkStatus();
  return {static_cast<absl::StatusCode>(nb::cast<int>(verdict[0])), BytesIn(verdict[1])};
}

Duration DurationIn(double seconds) {
  if (!(seconds >= 0)) throw nb::value_error("a time in seconds cannot be negative");
  return std::chrono::ceil<Duration>(std::chrono::duration<double>(std::min(seconds, 1e9)));
}

// Sets C++ options from the attributes or keyword arguments of the same names.
class Options {
 public:
  explicit Options(nb::dict given) : given_(std::move(given)) {}

  template <class T>
  const Options& operator()(const char* name, T& option) const {
    if (!given_.contains(name)) return *this;
    const nb::object value = given_[name];
    if constexpr (std::is_same_v<T, Duration>) {
      double seconds = 0;
      (*this)(name, seconds);
      option = DurationIn(seconds);
    } else if (!nb::try_cast(value, option)) {
      throw nb::type_error(
          absl::StrCat("the option ", name, " cannot be this ", Py_TYPE(value.ptr())->tp_name)
              .c_str());
    }
    return *this;
  }

 private:
  nb::dict given_;
};

std::vector<schema::TypePtr> TypesIn(const nb::list& codecs) {
  std::vector<schema::TypePtr> types;
  for (const nb::handle codec : codecs) types.push_back(nb::cast<const Codec&>(codec).type_ptr());
  return types;
}

detail::Record RecordIn(const Codec& codec, nb::handle value) {
  detail::Record record;
  codec.Encode(value, record);
  return record;
}

// ---- Calls in both directions

auto Callback(nb::handle function) {
  return [hook = Hook(function)](const auto&... args) {
    const nb::gil_scoped_acquire held;
    hook(Py(args)...);
  };
}

// The transaction closes when the function returns.
auto Mutating(nb::handle function, const std::shared_ptr<Gate>& gate) {
  return [hook = Hook(function), gate](Transaction& transaction, const auto&... arguments) {
    const nb::gil_scoped_acquire held;
    const Handle<Transaction> handle{
        std::make_shared<Life>(Life{gate, "transaction", Unowned(transaction)}),
        Unowned(transaction)};
    const std::unique_ptr<const Handle<Transaction>, void (*)(const Handle<Transaction>*)> closer(
        &handle, [](const Handle<Transaction>* done) { done->Close(); });
    return StatusIn(hook(Handle<Transaction>(handle), Py(arguments)...));
  };
}

// The class of a handle, whose methods forward to the object.
template <class T>
class Class : public nb::class_<Handle<T>> {
 public:
  using Self = const Handle<T>&;

  Class(nb::module_& module, const char* name) : nb::class_<Handle<T>>(module, name) {
    this->def("close", &Handle<T>::Close);
  }

  template <class Result, class... Args>
  Class& Call(const char* name, Result (T::*method)(Args...)) {
    return Forward<Result, Args...>(name, method);
  }
  template <class Result, class... Args>
  Class& Call(const char* name, Result (T::*method)(Args...) const) {
    return Forward<Result, Args...>(name, method);
  }
  template <class Method>
  Class& On(const char* name, Method method) {
    this->def(name, [method](Self self, nb::handle function) {
      (*self.Use().*method)(Callback(function));
    });
    return *this;
  }
  // Raises unless the wait is over, or one poll ends it.
  Class& Try(const char* name, absl::Status (T::*wait)(Duration)) {
    this->def(name, [wait](Self self) { Check((*self.Use().*wait)(Duration::zero())); });
    return *this;
  }

 private:
  template <class Result, class... Args, class Method>
  Class& Forward(const char* name, Method method) {
    this->def(name, [method](Self self, Args... args) -> nb::object {
      const Lease<T> lease = self.Use();
      if constexpr (std::is_void_v<Result>) {
        (*lease.*method)(std::move(args)...);
        return nb::none();
      } else {
        return Py((*lease.*method)(std::move(args)...));
      }
    });
    return *this;
  }
};

// ---- The classes

nb::bytes DescriptorOf(const schema::EntityType& type) {
  return nb::bytes(type.descriptor.data(), type.descriptor.size());
}

void BindTypes(nb::module_& module) {
  module.def("parse_schema", [](nb::handle path, const std::vector<std::string>& include_dirs,
                                const std::vector<std::string>& names) {
    const schema::ParsedSchema parsed =
        Check(schema::ParseSchema(BytesIn(path), include_dirs, names));
    nb::list descriptors;
    for (const schema::TypePtr& type : parsed.types) descriptors.append(DescriptorOf(*type));
    return descriptors;
  });
  nb::class_<Codec>(module, "Codec", nb::dynamic_attr())
      .def("__init__",
           [](Codec* self, const nb::bytes& descriptor) {
             new (self) Codec(Check(schema::ReadDescriptor(
                 {static_cast<const uint8_t*>(descriptor.data()), descriptor.size()})));
           })
      .def("describe", &Codec::Describe)
      .def("default", &Codec::Default)
      .def("key", [](const Codec& self) { return self.type().key; })
      // The instance's dict owns them, where the collector can see the cycle through the class.
      .def("set_classes", [](nb::handle self, const nb::tuple& classes) {
        nb::setattr(self, "classes", classes);
        nb::cast<Codec&>(self).SetClasses(classes);
      });

  // These two are valid only during the callback that gets them.
  nb::class_<RowView>(module, "Row").def("value", [](const RowView& row, const Codec& codec) {
    return codec.Value(row);
  });
  const auto present = [](const RowChange& change) -> const RowView& {
    return change.after.Exists() ? change.after : change.before;
  };
  nb::class_<RowChange>(module, "RowChange")
      .def("type_name", [=](const RowChange& self) { return Py(present(self).Type().name); })
      .def("descriptor", [=](const RowChange& self) { return DescriptorOf(present(self).Type()); })
      .def("read", [=](const RowChange& self, const Codec& codec) {
        const auto& [before, after, left_view] = self;
        const bool both = before.Exists() && after.Exists();
        nb::list changed;
        for (size_t field = 0; both && field < codec.type().fields.size(); ++field) {
          if (!before.SameField(after, field)) changed.append(field);
        }
        const auto value = [&codec](const RowView& row) {
          return row.Exists() ? codec.Value(row) : nb::none();
        };
        return nb::make_tuple(present(self).Id().bits(), present(self).InCell(), value(before),
                              value(after), changed, left_view);
      });
}

// What publishers and mirrors share.
template <class T>
void BindTopic(Class<T>& topic) {
  using Self = const Handle<T>&;
  topic.Call("state", &T::state)
      .Call("check", &T::status)
      .Call("last_commit", &T::commit)
      .Call("lobby", &T::lobby)
      .On("on_any_map_change", &T::OnAnyMapChange)
      .def("add_mutator",
           [](Self self, std::string_view name, const Codec& codec, nb::handle function) {
             Check(Api::AddMutator(*self.Use(), name, codec.type().descriptor,
                                   Mutating(function, self.life->gate)));
           })
      .def(
          "map",
          [](Self self, std::string_view name, std::optional<Cell> cell, bool lazy) {
            return Handle<SharedMap>{
                self.life, std::make_shared<SharedMap>(Check(self->Map(name, {cell, lazy})))};
          },
          nb::arg(), nb::arg().none(), nb::arg());
}

void BindPublisher(nb::module_& module) {
  using Self = const Handle<Publisher>&;
  Class<Publisher> publisher(module, "Publisher");
  BindTopic(publisher);
  publisher.Call("commit", &Publisher::Commit)
      .Call("abandon", &Publisher::Abandon)
      .Call("unacked_commits", &Publisher::unacked_commits)
      .Call("inputs_skipped", &Publisher::inputs_skipped)
      .Call("inputs_dropped", &Publisher::inputs_dropped)
      .Call("admit", &Publisher::Admit)
      .Call("refuse", &Publisher::Refuse)
      .Call("admitted", &Publisher::admitted)
      .Try("try_live", &Publisher::WaitLive)
      .Try("try_acked", &Publisher::WaitAcked)
      .On("on_loaded", &Publisher::OnLoaded)
      .On("on_join", &Publisher::OnJoin)
      .On("on_leave", &Publisher::OnLeave)
      .On("on_viewed", &Publisher::OnViewed)
      .On("on_applicant", &Publisher::OnApplicant)
      .def("rows",
           [](Self self, nb::handle codec, size_t index) {
             detail::RowWriter& writer = Api::Writer(*self.Use(), index);
             return Collection(self.life, codec, {.rows = &writer, .writer = &writer});
           })
      .def("on_input",
           [](Self self, const Codec& codec, nb::handle function) {
             Api::OnInput(*self.Use(), codec.type().descriptor, Callback(function));
           })
      .def("add_map_veto",
           [](Self self, nb::handle function) {
             self->AddMapVeto([hook = Hook(function)](const MapChange& change) {
               return StatusIn(hook(Py(change)));
             });
           })
      .def("set_player",
           [](Self self, uint64_t client, uint64_t player) {
             Check(self->SetPlayer(ClientId{client}, EntityId::FromBits(player)));
           })
      .def("assign_view",
           [](Self self, uint64_t client, std::vector<Cell> cells) {
             Check(self->AssignView(ClientId{client}, std::move(cells)));
           })
      .def("user_of",
           [](Self self, uint64_t client) { return Py(self->UserOf(ClientId{client})); });
}

void BindMirror(nb::module_& module) {
  using Self = const Handle<Mirror>&;
  const auto any = nb::arg().none();
  Class<Mirror> mirror(module, "Mirror");
  BindTopic(mirror);
  mirror.Call("has_publisher", &Mirror::has_publisher)
      .Call("stats", &Mirror::stats)
      .Call("request_baseline", &Mirror::RequestBaseline)
      .Call("set_view", &Mirror::SetView)
      .Call("view_all", &Mirror::ViewAll)
      .Call("has_cell", &Mirror::HasCell)
      .Call("client_id", &Mirror::client_id)
      .Call("inputs_included", &Mirror::inputs_included)
      .Call("pending_mutations", &Mirror::pending_mutations)
      .Try("try_settled", &Mirror::WaitSettled)
      .On("on_commit", &Mirror::OnCommit)
      .On("on_state", &Mirror::OnState)
      .On("on_repair", &Mirror::OnRepair)
      .On("on_lobby", &Mirror::OnLobby)
      .On("on_inputs_unknown", &Mirror::OnInputsUnknown)
      .def("try_verified",
           [](Self self, uint64_t commit) { Check(self->WaitVerified(commit, Duration::zero())); })
      .def(
          "on_change",
          [](Self self, nb::handle function) { Api::OnAnyChange(*self.Use(), Callback(function)); })
      .def("descriptors",
           [](Self self) {
             nb::list descriptors;
             for (const detail::Rows* rows : Api::Collections(*self.Use()))
               descriptors.append(DescriptorOf(rows->type()));
             return descriptors;
           })
      .def(
          "rows",
          [](Self self, nb::handle codec, std::optional<size_t> index) {
            const Lease<Mirror> lease = self.Use();
            if (!index) return Collection(self.life, codec, {.untyped = &*lease});
            return Collection(self.life, codec, {.rows = Api::Collections(*lease).at(*index)});
          },
          any, any)
      .def("send",
           [](Self self, const Codec& codec, nb::handle value) {
             const detail::Record record = RecordIn(codec, value);
             return Check(Api::Send(*self.Use(), codec.type().descriptor, record));
           })
      .def("mutate", [](Self self, std::string_view name, const Codec& codec, nb::handle value,
                        nb::handle done) {
        const detail::Record record = RecordIn(codec, value);
        Check(Api::Mutate(*self.Use(), name, codec.type().descriptor, record, Callback(done)));
      });
}

void BindTransaction(nb::module_& module) {
  using Self = const Handle<Transaction>&;
  Class<Transaction>(module, "Transaction")
      .Call("is_authority", &Transaction::is_authority)
      .Call("client", &Transaction::client)
      .Call("id", &Transaction::id)
      .def("user", [](Self self) { return Text(self->user()); })
      .def("set_result",
           [](Self self, nb::handle result) { self->SetResult(MapValueIn(result).value()); })
      .def("defer", [](Self self) { return Own(self->Defer(), "mutation", self.life->gate); })
      .def("rows", [](Self self, nb::handle codec) {
        const schema::EntityType& type = nb::cast<const Codec&>(codec).type();
        if (!type.key) {
          throw nb::type_error(
              absl::StrCat("a transaction cannot reach ", type.name, ", which has no key").c_str());
        }
        return Collection(self.life, codec,
                          {.transaction = &Api::RowsOf(*self.Use(), type.descriptor)});
      });
  Class<Deferred>(module, "Deferred")
      .def("resume", [](const Handle<Deferred>& self, nb::handle rest) {
        self->Resume(Mutating(rest, self.life->gate));
      });
}

void BindMap(nb::module_& module) {
  using Self = const Handle<SharedMap>&;
  using Key = std::string_view;
  const auto any = nb::arg().none();
  Class<SharedMap>(module, "Map")
      .Call("get", &SharedMap::Get)
      .Call("contains", &SharedMap::Contains)
      .Call("size", &SharedMap::size)
      .def("keys",
           [](Self self) {
             nb::list keys;
             for (const auto& entry : self->Entries()) keys.append(Py(entry.first));
             return keys;
           })
      .def("try_fetch", [](Self self, Key key) { return Py(Check(self->Fetch(key, {}))); })
      .def("put",
           [](Self self, Key key, nb::handle value, nb::handle done) {
             Check(self->Put(key, MapValueIn(value).value(), Callback(done)));
           })
      .def("remove",
           [](Self self, Key key, nb::handle done) { Check(self->Remove(key, Callback(done))); })
      .def("clear", [](Self self, nb::handle done) { Check(self->Clear(Callback(done))); })
      .def("increment",
           [](Self self, Key key, nb::handle by, nb::handle done) {
             Check(self->Increment(key, MapValueIn(by).value(), Callback(done)));
           })
      .def(
          "compare_and_set",
          [](Self self, Key key, nb::handle expected, nb::handle desired, nb::handle done) {
            Check(self->CompareAndSet(key, MapValueIn(expected), MapValueIn(desired),
                                      Callback(done)));
          },
          any, any, any, any)
      .def(
          "on_change",
          [](Self self, nb::handle function, std::optional<Key> pattern) {
            if (pattern) return Check(self->OnChange(*pattern, Callback(function)));
            self->OnChange(Callback(function));
          },
          any, any);
}

Handle<Bus> OpenBus(std::string_view wiring, std::string_view endpoint, const nb::dict& given) {
  BusOptions o;
  Options{given}("timeout", o.timeout)("linger", o.linger)("high_water_mark", o.high_water_mark)(
      "secret_key", o.secret_key)("server_key", o.server_key)("allowed_keys", o.allowed_keys)(
      "insecure", o.insecure);
  const auto open = wiring == "bind"      ? Bus::Bind
                    : wiring == "connect" ? Bus::Connect
                                          : Bus::ViaBroker;
  return Own(Check(open(endpoint, o)), "bus");
}

Handle<Publisher> Publish(const Handle<Bus>& bus, nb::handle topic, const nb::list& types,
                          int if_taken, const nb::dict& given) {
  PublishOptions o{.if_taken = static_cast<IfTaken>(if_taken)};
  Options{given}("take_over", o.take_over)("durable", o.durable)("overwrite", o.overwrite)(
      "history_bytes", o.history_bytes)("authority", o.authority)("assign_views", o.assign_views)(
      "grace", o.grace)("maps", o.maps)("auto_commit", o.auto_commit)("admit", o.admit);
  Publisher publisher = Check(Api::Publish(*bus.Use(), BytesIn(topic), TypesIn(types), o));
  return Own(std::move(publisher), "publisher", bus.life->gate);
}

Handle<Mirror> Subscribe(const Handle<Bus>& bus, nb::handle topic, const nb::list& types,
                         nb::handle token, nb::handle credential, const nb::dict& given) {
  SubscribeOptions o{.token = BytesIn(token), .credential = BytesIn(credential)};
  Options{given}("hold_on_gap", o.hold_on_gap)("max_rate", o.max_rate)("view", o.view)(
      "join", o.join)("maps", o.maps);
  Mirror mirror = Check(Api::Subscribe(*bus.Use(), BytesIn(topic), TypesIn(types), o));
  return Own(std::move(mirror), "mirror", bus.life->gate);
}

void BindBus(nb::module_& module) {
  using Self = const Handle<Bus>&;
  Class<Directory>(module, "Directory")
      .Call("topics", &Directory::topics)
      .Try("try_listed", &Directory::WaitListed)
      .On("on_change", &Directory::OnChange);
  Class<Service>(module, "Service")
      .Call("check", &Service::status)
      .Try("try_live", &Service::WaitLive)
      .On("on_demand", &Service::OnDemand);
  module.def("open_bus", OpenBus);
  Class<Bus>(module, "Bus")
      .Call("fd", &Bus::fd)
      .Call("endpoint", &Bus::endpoint)
      .Call("wake", &Bus::Wake)
      .def("poll", [](Self self) { return self->Poll(); })
      .def("idle_seconds",
           [](Self self) {
             const auto left = self->NextDeadline() - std::chrono::steady_clock::now();
             return std::max(0.0, std::chrono::duration<double>(left).count());
           })
      .def("publish", Publish)
      .def("subscribe", Subscribe)
      .def("watch",
           [](Self self, nb::handle prefix) {
             return Own(Check(self->Watch(BytesIn(prefix))), "directory", self.life->gate);
           })
      .def("serve",
           [](Self self, nb::handle prefix) {
             return Own(Check(self->Serve(BytesIn(prefix))), "service", self.life->gate);
           })
      .def("remove_topic", [](Self self, nb::handle topic, double timeout) {
        Check(self->RemoveTopic(BytesIn(topic), DurationIn(timeout)));
      });
}

mirrorbus::Access AccessIn(const nb::dict& given) {
  mirrorbus::Access access;
  Options{given}("secret_key", access.secret_key)("insecure", access.insecure);
  for (const nb::handle entry : nb::cast<nb::list>(given["users"])) {
    User& u = access.users.emplace_back();
    Options{nb::cast<nb::dict>(entry)}("name", u.name)("keys", u.keys)("publish", u.publish)(
        "subscribe", u.subscribe)("write", u.write)("admin", u.admin);
  }
  return access;
}

Handle<Broker> StartBroker(const nb::dict& given, const nb::dict& limits) {
  BrokerOptions o{.access = AccessIn(given)};
  Options{given}("listen", o.listen)("data", o.data)("client_timeout", o.client_timeout)(
      "keep_abandoned", o.keep_abandoned)("unload_after", o.unload_after)(
      "history_bytes", o.history_bytes)("log", o.log);
  Limits& l = o.limits;
  Options{limits}("message_bytes", l.message_bytes)("value_bytes", l.value_bytes)(
      "nesting", l.nesting)("topic_entities", l.topic_entities)("topic_bytes", l.topic_bytes)(
      "topics", l.topics)("connections", l.connections)("channels", l.channels)(
      "view_cells", l.view_cells)("pending_writes", l.pending_writes)("requests_per_second",
                                                                      l.requests_per_second);
  return Own(Check(Broker::Start(o)), "broker");
}

void BindBroker(nb::module_& module) {
  module.def("start_broker", StartBroker)
      .def("new_secret_key", transport::NewSecretKey)
      .def("public_key_of",
           [](std::string_view key) { return Check(transport::PublicKeyOf(key)); });
  Class<Broker>(module, "Broker")
      .Call("endpoints", &Broker::endpoints)
      .Call("check", &Broker::health)
      .def("reload", [](const Handle<Broker>& self, const nb::dict& access) {
        Check(self->Reload(AccessIn(access)));
      });
}

template <size_t N>
void BindGrid(nb::module_& module, const char* name) {
  using Position = typename Grid<N>::Position;
  nb::class_<Grid<N>>(module, name)
      .def("__init__",
           [](Grid<N>* self, double side) { new (self) Grid<N>(Check(Grid<N>::Create(side))); })
      .def("cell_at", &Grid<N>::CellAt)
      .def_static("cell_of", &Grid<N>::CellOf)
      .def_static("coordinates_of", &Grid<N>::CoordinatesOf)
      .def("within", [](const Grid<N>& self, const Position& position, double distance) {
        return Check(self.Within(position, distance));
      });
}

}  // namespace
}  // namespace mirrorbus::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  namespace py = mirrorbus::python;
  // Daemon threads and stored tracebacks keep objects past the end, through no fault of ours.
  nanobind::set_leak_warnings(false);
  py::BindTypes(module);
  py::Collection::Bind(module);
  py::BindMap(module);
  py::BindTransaction(module);
  py::BindPublisher(module);
  py::BindMirror(module);
  py::BindBus(module);
  py::BindBroker(module);
  py::BindGrid<2>(module, "Grid2");
  py::BindGrid<3>(module, "Grid3");
}
