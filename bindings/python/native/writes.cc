// Transactions and shared maps.
#include "bindings/python/native/calls.h"
#include "bindings/python/native/collection.h"
#include "bindings/python/native/module.h"
#include "lib/dynamic/dynamic.h"

namespace mirrorbus::python {

void BindTransaction(nb::module_& module) {
  using Self = const Handle<Transaction>&;
  Class<Transaction>(module, "Transaction")
      .Call("is_authority", &Transaction::is_authority)
      .Call("client", &Transaction::client)
      .Call("id", &Transaction::id)
      .Call("claims", &Transaction::claims)
      .def("user", [](Self self) { return Text(self->user()); })
      .def("set_result",
           [](Self self, nb::handle result) { self->SetResult(MapValueIn(result).value()); })
      .def("set_answer",
           [](Self self, const Codec& codec, nb::handle value) {
             const detail::Record record = RecordIn(codec, value);
             dynamic::SetAnswer(*self.Use(), codec.type(), record);
           })
      .def("emit",
           [](Self self, const Codec& codec, nb::handle value, nb::handle options) {
             const detail::Record record = RecordIn(codec, value);
             dynamic::Emit(*self.Use(), codec.type(), record, EmitOptionsIn(options));
           })
      .def("defer", [](Self self) { return Own(self->Defer(), "mutation", self.life->guard); })
      .def("rows", [](Self self, nb::handle codec) {
        const schema::EntityType& type = nb::cast<const Codec&>(codec).type();
        if (!type.key) {
          throw nb::type_error(
              absl::StrCat("a transaction cannot reach ", type.name, ", which has no key").c_str());
        }
        return OpenCollection(self.life, codec,
                              {.transaction = &dynamic::RowsOf(*self.Use(), type)});
      });
  Class<Deferred>(module, "Deferred")
      .def("resume", [](const Handle<Deferred>& self, nb::handle rest) {
        self->Resume(Mutating(rest, self.life->guard));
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
           [](Self self, Key key, nb::handle value, nb::handle done, nb::handle options) {
             Check(self->Put(key, MapValueIn(value).value(), Callback(done),
                             WriteOptionsIn(options)));
           })
      .def("remove",
           [](Self self, Key key, nb::handle done, nb::handle options) {
             Check(self->Remove(key, Callback(done), WriteOptionsIn(options)));
           })
      .def("clear",
           [](Self self, nb::handle done, nb::handle options) {
             Check(self->Clear(Callback(done), WriteOptionsIn(options)));
           })
      .def("increment",
           [](Self self, Key key, nb::handle by, nb::handle done, nb::handle options) {
             Check(self->Increment(key, MapValueIn(by).value(), Callback(done),
                                   WriteOptionsIn(options)));
           })
      .def(
          "compare_and_set",
          [](Self self, Key key, nb::handle expected, nb::handle desired, nb::handle done,
             nb::handle options) {
            Check(self->CompareAndSet(key, MapValueIn(expected), MapValueIn(desired),
                                      Callback(done), WriteOptionsIn(options)));
          },
          any, any, any, any, any)
      .def(
          "on_change",
          [](Self self, nb::handle function, std::optional<Key> pattern) {
            if (pattern) return Check(self->OnChange(*pattern, Callback(function)));
            self->OnChange(Callback(function));
          },
          any, any);
}

}  // namespace mirrorbus::python
