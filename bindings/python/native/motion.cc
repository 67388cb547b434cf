// Entities in the past, and the replay of inputs.
#include <cstring>

#include "bindings/python/native/calls.h"
#include "bindings/python/native/collection.h"
#include "bindings/python/native/columns.h"
#include "bindings/python/native/module.h"
#include "lib/dynamic/dynamic.h"
#include "schemas/descriptor/stored_form.h"

namespace mirrorbus::python {
namespace {

PublisherTime MomentIn(int64_t micros) { return PublisherTime(std::chrono::microseconds(micros)); }

// Five lists of fields' places, and then the other options in the order of MotionFields.
detail::MotionRequest MotionRequestIn(nb::handle given) {
  const auto places = [given](size_t at) { return nb::cast<std::vector<size_t>>(given[at]); };
  return {places(0),
          places(1),
          places(2),
          places(3),
          places(4),
          nb::cast<std::optional<size_t>>(given[5]),
          nb::cast<double>(given[6]),
          nb::cast<double>(given[7]),
          DurationIn(nb::cast<double>(given[8]))};
}

// The entities of one moment, or of whichever the mirror shows.
class BoundMotion {
 public:
  BoundMotion(std::shared_ptr<Lifetime> life, nb::handle codec, detail::MotionRows& rows,
              std::optional<PublisherTime> moment)
      : rows_{std::move(life), Unowned(rows)},
        keep_codec_(nb::borrow(codec)),
        codec_(nb::cast<const Codec&>(codec)),
        moment_(moment) {}

  uint64_t SamplesDropped() const { return rows_->samples_dropped(); }

  nb::bytearray Ids() const {
    const auto rows = rows_.Use();
    std::vector<EntityId> ids;
    for (const detail::ShownRow* row = rows->Next({}, moment_); row != nullptr;
         row = rows->Next(row->id, moment_)) {
      ids.push_back(row->id);
    }
    return nb::bytearray(ids.data(), ids.size() * sizeof(EntityId));
  }

  nb::object Value(uint64_t id) const {
    const auto rows = rows_.Use();
    const detail::ShownRow* row = rows->Find(EntityId::FromBits(id), moment_);
    return row != nullptr ? codec_.Value(*row) : nb::none();
  }

  nb::object Moment(uint64_t id) const { return Py(Find(*rows_.Use(), id).moment); }

  nb::object Get(uint64_t id, size_t field) const {
    const auto rows = rows_.Use();
    return codec_.Get(Find(*rows, id), field);
  }

  // As ReadColumns.
  void Read(nb::handle ids, const std::vector<size_t>& fields, nb::handle array) const {
    const Buffer id_array(ids, 0);
    const Buffer values(array, PyBUF_WRITABLE);
    const schema::EntityType& type = codec_.type();
    const size_t count = id_array.bytes().size() / sizeof(uint64_t);
    RowWidth(type, fields, count, values.bytes().size());
    const auto rows = rows_.Use();
    uint8_t* out = values.bytes().data();
    for (size_t i = 0; i < count; ++i) {
      const detail::ShownRow& row =
          Find(*rows, detail::Load<uint64_t>(&id_array.bytes()[i * sizeof(uint64_t)]));
      for (const size_t index : fields) {
        const schema::Field& field = type.fields[index];
        if (const detail::MaybeBytes plain = row.chosen.Get(index)) {
          std::memcpy(out, plain->data(), plain->size());
        } else {
          const bool absent = row.chosen.IsSet(index);
          schema::Unpack(type, field.type,
                         absent ? field.default_value->data() : row.newest.Fixed(index), out);
        }
        out += schema::PlainSize(type, field.type);
      }
    }
  }

 private:
  const detail::ShownRow& Find(detail::MotionRows& rows, uint64_t id) const {
    if (const detail::ShownRow* row = rows.Find(EntityId::FromBits(id), moment_)) return *row;
    Raise("NotFoundError",
          Text(absl::StrCat("no ", codec_.type().name, " had the id ", id, " at that moment")));
  }

  Handle<detail::MotionRows> rows_;
  nb::object keep_codec_;
  const Codec& codec_;
  std::optional<PublisherTime> moment_;
};

// The copy of the entity closes when each step returns.
nb::object ReplayWithSteps(const Handle<Mirror>& mirror, nb::handle codec,
                           std::optional<uint64_t> id, const nb::list& inputs, nb::handle step) {
  const Codec& entity = nb::cast<const Codec&>(codec);
  nb::object result = nb::none();
  detail::ReplayRequest request{.type = entity.type().descriptor};
  if (id) request.id = EntityId::FromBits(*id);
  for (const nb::handle input : inputs)
    request.inputs.emplace_back(nb::cast<const Codec&>(input).type().descriptor);
  request.step = [&, hook = Hook(step)](detail::RowWriter& copy, EntityId self, size_t which,
                                        const detail::RowView& input) {
    const auto life =
        std::make_shared<Lifetime>(Lifetime{mirror.life->guard, "replay's step", Unowned(copy)});
    const absl::Cleanup close = [&life] { life->object = nullptr; };
    const nb::object value = nb::cast<const Codec&>(inputs[which]).Value(input);
    hook(OpenCollection(life, codec, {.rows = &copy, .writer = &copy}), self.bits(), which, value);
  };
  request.done = [&](const detail::RowView& row) { result = entity.Value(row); };
  dynamic::Replay(*mirror.Use(), request);
  return result;
}

}  // namespace

void BindMotion(nb::module_& module) {
  nb::class_<BoundMotion>(module, "MotionRows")
      .def("samples_dropped", &BoundMotion::SamplesDropped)
      .def("ids", &BoundMotion::Ids)
      .def("value", &BoundMotion::Value)
      .def("moment", &BoundMotion::Moment)
      .def("get", &BoundMotion::Get)
      .def("read", &BoundMotion::Read);
  using Past = const Handle<detail::PastRows>&;
  nb::class_<Handle<detail::PastRows>>(module, "PastRows")
      .def("moments_too_old", [](Past self) { return self->moments_too_old(); })
      .def("moment_of",
           [](Past self, uint64_t client) { return Py(self->MomentOf(ClientId{client})); })
      .def("at", [](Past self, nb::handle codec, int64_t moment) {
        return BoundMotion(self.life, codec, self->rows(), self->Bound(MomentIn(moment)));
      });

  module.def("smooth", [](const Handle<Mirror>& mirror, nb::handle codec, nb::handle options) {
    const detail::MotionRequest request = MotionRequestIn(options);
    detail::MotionRows* rows =
        Check(dynamic::Smooth(*mirror.Use(), nb::cast<const Codec&>(codec).type(), request));
    return BoundMotion(mirror.life, codec, *rows, std::nullopt);
  });
  module.def("advance_motion",
             [](const Handle<Mirror>& mirror) { return Py(mirror->AdvanceMotion()); });
  module.def("remember", [](const Handle<Publisher>& publisher, const Codec& codec,
                            nb::handle options, double history) {
    const detail::MotionRequest request = MotionRequestIn(options);
    detail::PastRows* rows =
        Check(dynamic::Remember(*publisher.Use(), codec.type(), request, DurationIn(history)));
    return Handle<detail::PastRows>{publisher.life, Unowned(*rows)};
  });
  module.def("replay", ReplayWithSteps, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg());
}

}  // namespace mirrorbus::python
