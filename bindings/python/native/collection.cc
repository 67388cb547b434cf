#include "bindings/python/native/collection.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "bindings/python/native/columns.h"
#include "bindings/python/native/module.h"
#include "lib/dynamic/dynamic.h"
#include "lib/state/ids.h"

namespace mirrorbus::python {
namespace {

using detail::RowView;

detail::Bytes KeyIn(nb::handle ref) {
  return {reinterpret_cast<const uint8_t*>(PyBytes_AS_STRING(ref.ptr())),
          static_cast<size_t>(PyBytes_GET_SIZE(ref.ptr()))};
}

EntityId IdIn(nb::handle ref) { return EntityId::FromBits(nb::cast<uint64_t>(ref)); }

// Raises a write's failure at once, instead of leaving it for the commit.
class RaisingEditor : public detail::RowEditor {
 public:
  explicit RaisingEditor(const RowEditor& editor) : RowEditor(editor) {}

  template <class Function>
  void Do(Function write) {
    absl::Status earlier = std::exchange(*binding_->edit_error, absl::OkStatus());
    write(*this);
    Check(std::exchange(*binding_->edit_error, std::move(earlier)));
  }
};

// Python holds no row, only a `ref` that is looked up at each use: an id, or the bytes of a key for
// an entity that has no lasting id yet.
class BoundCollection {
 public:
  BoundCollection(std::shared_ptr<Lifetime> life, nb::handle codec, const RowSource& source)
      : life_(std::move(life)),
        keep_codec_(nb::borrow(codec)),
        codec_(nb::cast<const Codec&>(codec)),
        type_(codec_.type()),
        source_(source) {}

  size_t Size() const {
    const auto lease = Use();
    const detail::Rows* rows = Rows();
    return rows != nullptr ? rows->size() : 0;
  }

  nb::object Confirm(nb::handle ref) const {
    const auto lease = Use();
    return RefOf(Lookup(ref));
  }

  nb::tuple IdAndCell(nb::handle ref) const {
    const auto lease = Use();
    const RowView row = Find(ref);
    return nb::make_tuple(row.Id().bits(), row.InCell());
  }

  nb::object Get(nb::handle ref, size_t field) const {
    const auto lease = Use();
    return codec_.Get(Find(ref), field);
  }

  nb::object Value(nb::handle ref) const {
    const auto lease = Use();
    return codec_.Value(Find(ref));
  }

  void Move(nb::handle ref, Cell cell) const {
    NeedWritable();
    const auto lease = Use();
    Edit(ref).Do([cell](detail::RowEditor& editor) { editor.MoveToCell(cell); });
  }

  nb::object Locate(nb::handle key) const {
    const std::vector<uint8_t> stored = Key(key);
    const auto lease = Use();
    if (source_.transaction != nullptr) return RefOf(source_.transaction->Get(stored));
    const detail::Rows* rows = Rows();
    return RefOf(rows != nullptr ? rows->FindKey(stored) : RowView());
  }

  nb::object Put(nb::handle value, std::optional<Cell> cell, std::optional<uint64_t> id) const {
    NeedWritable();
    // Encoding may run Python code, which may put too.
    detail::Record record = std::exchange(spare_record_, {});
    const absl::Cleanup keep = [&] { spare_record_ = std::move(record); };
    record.Clear();
    codec_.Encode(value, record);
    const auto lease = Use();
    if (source_.transaction != nullptr) {
      source_.transaction->Put(record, cell);
      const size_t field = type_.key.value();
      const detail::Bytes key = record.IsSet(field) ? record.Get(field).value()
                                                    : type_.fields[field].default_value.value();
      return nb::bytes(key.data(), key.size());
    }
    if (!id) return nb::int_(Check(source_.writer->Put(record, cell)).bits());
    Check(source_.writer->Replace(EntityId::FromBits(*id), record, cell));
    return nb::int_(*id);
  }

  bool Remove(nb::handle ref) const {
    NeedWritable();
    const auto lease = Use();
    const RowView row = Lookup(ref);
    if (!row.Exists()) return false;
    return source_.writer != nullptr ? source_.writer->Remove(row.Id())
                                     : source_.transaction->Remove(KeyIn(ref));
  }

  void Set(nb::handle ref, size_t field, nb::handle value, std::optional<size_t> first) const {
    NeedWritable();
    std::vector<uint8_t> stored;
    const bool present = codec_.Encode(field, value, stored);
    const schema::Field& definition = type_.fields[field];
    if (first && (definition.storage != schema::Storage::kVector || !present))
      throw nb::type_error("only a vector of scalars, enums or structs has ranges");
    const auto lease = Use();
    Edit(ref).Do([&](detail::RowEditor& editor) {
      if (first) {
        editor.StoreRange(field, std::min<size_t>(*first, UINT32_MAX) * definition.size, stored);
      } else {
        editor.Store(field, present ? detail::MaybeBytes(stored) : std::nullopt);
      }
    });
  }

  // Each entity's key, or else its id.
  nb::list Keys() const {
    const auto lease = Use();
    nb::list keys;
    for (const EntityId id : AllIds()) {
      const detail::Rows* rows = Rows();
      const RowView row = rows != nullptr ? rows->Find(id) : RowView();
      if (!row.Exists()) continue;
      keys.append(type_.key ? codec_.Get(row, *type_.key) : nb::int_(id.bits()));
    }
    return keys;
  }

  nb::list Scan(nb::handle from, nb::handle before, nb::handle prefix, size_t limit) const {
    const std::string start = BytesIn(prefix);
    const std::vector<uint8_t> low = from.is_none() ? std::vector<uint8_t>() : Key(from);
    const std::vector<uint8_t> high = before.is_none() ? std::vector<uint8_t>() : Key(before);
    KeyRange<detail::Bytes> range{.prefix = start, .limit = limit};
    if (!from.is_none()) range.from = low;
    if (!before.is_none()) range.before = high;
    nb::list refs;
    const auto lease = Use();
    if (source_.transaction == nullptr) throw nb::type_error("only a transaction can scan");
    for (const RowView& row : source_.transaction->Scan(range)) refs.append(RefOf(row));
    return refs;
  }

  nb::bytearray Ids() const {
    const auto lease = Use();
    const std::vector<EntityId> ids = AllIds();
    return nb::bytearray(ids.data(), ids.size() * sizeof(EntityId));
  }

  nb::bytearray PutAll(const nb::iterable& values, std::optional<Cell> cell) const {
    BulkWriter();  // Raises unless the collection is a publisher's.
    std::vector<uint64_t> ids;
    for (const nb::handle value : values) ids.push_back(nb::cast<uint64_t>(Put(value, cell, {})));
    return nb::bytearray(ids.data(), ids.size() * sizeof(uint64_t));
  }

  void RemoveAll(nb::handle ids) const {
    const auto lease = Use();
    RemoveEach(BulkWriter(), Buffer(ids, 0));
  }

  void RemoveAllBut(nb::handle ids) const {
    const auto lease = Use();
    RemoveOthers(BulkWriter(), Buffer(ids, 0));
  }

  void MoveAll(nb::handle ids, nb::handle cells) const {
    const auto lease = Use();
    MoveEach(BulkWriter(), Buffer(ids, 0), Buffer(cells, 0));
  }

  nb::bytearray LocateAll(nb::handle keys) const {
    const auto lease = Use();
    const std::vector<EntityId> ids = IdsOfKeys(BulkWriter(), Buffer(keys, 0));
    return nb::bytearray(ids.data(), ids.size() * sizeof(EntityId));
  }

  void Read(nb::handle ids, const std::vector<size_t>& fields, nb::handle array) const {
    const Buffer id_array(ids, 0);
    const Buffer values(array, PyBUF_WRITABLE);
    const auto lease = Use();
    ReadColumns(type_, Rows(), source_.writer, id_array, fields, values);
  }

  void Write(nb::handle ids, const std::vector<size_t>& fields, nb::handle array) const {
    const auto lease = Use();
    WriteColumns(BulkWriter(), Buffer(ids, 0), fields, Buffer(array, 0));
  }

 private:
  Lease<const RowSource> Use() const { return {*life_, &source_}; }

  const detail::Rows* Rows() const {
    if (source_.untyped == nullptr) return source_.rows;
    for (const detail::Rows* rows : dynamic::Collections(*source_.untyped)) {
      if (rows->type().descriptor == type_.descriptor) return rows;
    }
    return nullptr;
  }

  std::vector<EntityId> AllIds() const {
    std::vector<EntityId> ids;
    const detail::Rows* rows = Rows();
    if (rows == nullptr) return ids;
    for (RowView row = rows->From(0); row.Exists(); row = rows->From(row.Id().slot + 1))
      ids.push_back(row.Id());
    return ids;
  }

  std::vector<uint8_t> Key(nb::handle key) const {
    std::vector<uint8_t> stored;
    codec_.Encode(type_.key.value(), key, stored);
    return stored;
  }

  nb::object RefOf(const RowView& row) const {
    if (!row.Exists()) return nb::none();
    if (source_.transaction == nullptr && row.Id().slot < state::kMaxSlots)
      return nb::int_(row.Id().bits());
    const detail::Bytes key = row.Stored(type_.key.value()).value_or(detail::Bytes());
    return nb::bytes(key.data(), key.size());
  }

  RowView Lookup(nb::handle ref) const {
    const bool by_key = PyBytes_Check(ref.ptr());
    if (source_.transaction != nullptr)
      return by_key ? source_.transaction->Get(KeyIn(ref)) : RowView();
    const detail::Rows* rows = Rows();
    if (rows == nullptr) return {};
    return by_key ? rows->FindKey(KeyIn(ref)) : rows->Find(IdIn(ref));
  }

  RowView Find(nb::handle ref) const {
    const RowView row = Lookup(ref);
    if (!row.Exists())
      Raise("NotFoundError", Text(absl::StrCat("this ", type_.name, " has been removed")));
    return row;
  }

  void NeedWritable() const {
    if (source_.writer == nullptr && source_.transaction == nullptr)
      throw nb::attribute_error("a mirror's entities are read-only: send the authority a mutation");
  }

  RaisingEditor Edit(nb::handle ref) const {
    const RowView row = Find(ref);
    return RaisingEditor(source_.writer != nullptr ? source_.writer->Edit(row.Id())
                                                   : source_.transaction->Edit(KeyIn(ref)));
  }

  detail::RowWriter& BulkWriter() const {
    if (source_.writer == nullptr) throw nb::type_error("only a publisher writes in bulk");
    return *source_.writer;
  }

  std::shared_ptr<Lifetime> life_;
  nb::object keep_codec_;
  const Codec& codec_;
  const schema::EntityType& type_;
  RowSource source_;
  mutable detail::Record spare_record_;
};

}  // namespace

nb::object OpenCollection(std::shared_ptr<Lifetime> life, nb::handle codec,
                          const RowSource& source) {
  return nb::cast(BoundCollection(std::move(life), codec, source));
}

void BindCollection(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<BoundCollection>(module, "Rows")
      .def("size", &BoundCollection::Size)
      .def("confirm", &BoundCollection::Confirm)
      .def("id_and_cell", &BoundCollection::IdAndCell)
      .def("get", &BoundCollection::Get)
      .def("value", &BoundCollection::Value)
      .def("move", &BoundCollection::Move)
      .def("locate", &BoundCollection::Locate, any)
      .def("put", &BoundCollection::Put, any, any, any)
      .def("remove", &BoundCollection::Remove)
      .def("set", &BoundCollection::Set, any, any, any, any)
      .def("keys", &BoundCollection::Keys)
      .def("scan", &BoundCollection::Scan, any, any, any, any)
      .def("ids", &BoundCollection::Ids)
      .def("put_all", &BoundCollection::PutAll, any, any)
      .def("remove_all", &BoundCollection::RemoveAll)
      .def("remove_all_but", &BoundCollection::RemoveAllBut)
      .def("move_all", &BoundCollection::MoveAll)
      .def("locate_all", &BoundCollection::LocateAll)
      .def("read", &BoundCollection::Read)
      .def("write", &BoundCollection::Write);
}

}  // namespace mirrorbus::python
