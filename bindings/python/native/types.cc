// Schemas, and the rows that callbacks get.
#include "bindings/python/native/calls.h"
#include "bindings/python/native/module.h"
#include "schemas/generator/parse/parse_schema.h"

namespace mirrorbus::python {

namespace {

using detail::RowChange;
using detail::RowView;

// A changed vector of this size is left out of the old value, and comes as pieces to undo it.
constexpr size_t kLongVectorBytes = 1024;

// The field, its changed ranges, and for a long one the old elements of each range and of any part
// that was cut off the end.
nb::tuple DescribeVectorChange(const RowChange& change, const Codec& codec, size_t field,
                               bool is_long) {
  const size_t size = codec.type().fields[field].size;
  nb::list bounds;
  nb::list pieces;
  const auto add_piece = [&](size_t offset, size_t length) {
    pieces.append(codec.FromStored(field, change.BytesBefore(field, offset, length)));
  };
  for (const auto [first, count] : change.ChangedRanges(field)) {
    bounds.append(nb::make_tuple(first, first + count));
    if (is_long) add_piece(first * size, count * size);
  }
  if (!is_long) return nb::make_tuple(field, bounds, nb::none());
  add_piece(change.after.Stored(field)->size(), SIZE_MAX);
  return nb::make_tuple(field, bounds, pieces);
}

const RowView& PresentRow(const RowChange& change) {
  return change.after.Exists() ? change.after : change.before;
}

nb::tuple ReadChange(const RowChange& change, const Codec& codec) {
  const auto& [before, after, cause] = change;
  const bool both = before.Exists() && after.Exists();
  nb::list changed;
  nb::list vectors;
  std::vector<size_t> long_vectors;
  for (size_t field = 0; both && field < codec.type().fields.size(); ++field) {
    if (before.SameField(after, field)) continue;
    changed.append(field);
    if (codec.type().fields[field].storage != schema::Storage::kVector) continue;
    // An old value with a first byte was present.
    const bool is_long = after.Stored(field).value_or(detail::Bytes()).size() >= kLongVectorBytes &&
                         !change.BytesBefore(field, 0, 1).empty();
    vectors.append(DescribeVectorChange(change, codec, field, is_long));
    if (is_long) long_vectors.push_back(field);
  }
  return nb::make_tuple(PresentRow(change).Id().bits(), PresentRow(change).InCell(),
                        before.Exists() ? codec.Value(before, long_vectors) : nb::none(),
                        after.Exists() ? codec.Value(after) : nb::none(), changed,
                        static_cast<int>(cause), vectors);
}

}  // namespace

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
      .def(
          "read_plain",
          [](const Codec& self, size_t field, const nb::bytes& plain) {
            return self.FromPlain(field, {static_cast<const uint8_t*>(plain.data()), plain.size()});
          })
      .def("key", [](const Codec& self) { return self.type().key; })
      // The instance's dict owns them, where the collector can see the cycle through the class.
      .def("set_classes", [](nb::handle self, const nb::tuple& classes) {
        nb::setattr(self, "classes", classes);
        nb::cast<Codec&>(self).SetClasses(classes);
      });

  // These two are valid only during the callback that gets them.
  nb::class_<RowView>(module, "Row")
      .def("type_name", [](const RowView& row) { return Py(row.Type().name); })
      .def("descriptor", [](const RowView& row) { return DescriptorOf(row.Type()); })
      .def("value", [](const RowView& row, const Codec& codec) { return codec.Value(row); });
  nb::class_<RowChange>(module, "RowChange")
      .def("type_name", [](const RowChange& self) { return Py(PresentRow(self).Type().name); })
      .def("descriptor",
           [](const RowChange& self) { return DescriptorOf(PresentRow(self).Type()); })
      .def("read", &ReadChange);
}

}  // namespace mirrorbus::python
