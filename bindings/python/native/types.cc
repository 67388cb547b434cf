// Schemas, and the rows that callbacks get.
#include "bindings/python/native/calls.h"
#include "bindings/python/native/module.h"
#include "schemas/generator/parse/parse_schema.h"

namespace mirrorbus::python {

void BindTypes(nb::module_& module) {
  using detail::RowChange;
  using detail::RowView;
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
        const auto& [before, after, cause] = self;
        const bool both = before.Exists() && after.Exists();
        nb::list changed;
        for (size_t field = 0; both && field < codec.type().fields.size(); ++field) {
          if (!before.SameField(after, field)) changed.append(field);
        }
        const auto value = [&codec](const RowView& row) {
          return row.Exists() ? codec.Value(row) : nb::none();
        };
        return nb::make_tuple(present(self).Id().bits(), present(self).InCell(), value(before),
                              value(after), changed, static_cast<int>(cause));
      });
}

}  // namespace mirrorbus::python
