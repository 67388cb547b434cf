#include "bindings/python/native/codec.h"

#include <algorithm>
#include <array>

#include "absl/container/fixed_array.h"
#include "schemas/descriptor/stored_form.h"
#include "schemas/generator/python_names.h"

namespace mirrorbus::python {

using schema::Field;
using schema::Kind;
using schema::Type;

namespace {

// For one scalar or struct.
using Plain = absl::FixedArray<uint8_t, 64>;

nb::object Made(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

nb::object Whole(Kind kind, int64_t bits) {
  return Made(IsSigned(kind) ? PyLong_FromLongLong(bits) : PyLong_FromUnsignedLongLong(bits));
}

// For a message: the value if it is short, or else its type.
std::string Shown(nb::handle value) {
  const std::string text = BytesIn(nb::repr(value));
  return text.size() <= 40 ? text : absl::StrCat("a ", Py_TYPE(value.ptr())->tp_name);
}

// Whether an array's memory is already the stored form of a vector.
bool IsStoredForm(const Type& type, const Buffer& array) {
  if (!array || !schema::IsVerbatim(type) || array->ndim != 1) return false;
  const std::string_view format = array->format;
  const std::string_view codes = IsFloat(type.kind)    ? "fd"
                                 : IsSigned(type.kind) ? "bhilq"
                                                       : "BHILQ";
  return format.size() == 1 && codes.find(format) != std::string_view::npos &&
         array->itemsize == schema::ScalarSize(type.kind);
}

// These two are Table._absent and is_absent of _entities/schema.py.
constexpr const char* kAbsentOnes = "<absent>";

nb::object AsAbsent(nb::handle zeros) {
  if (!nb::hasattr(zeros.type(), kAbsentOnes)) nb::setattr(zeros.type(), kAbsentOnes, nb::dict());
  return nb::getattr(zeros.type(), kAbsentOnes).attr("setdefault")(zeros, zeros);
}

bool IsAbsent(nb::handle value) {
  const nb::object ones = nb::getattr(value.type(), kAbsentOnes, nb::none());
  if (ones.is_none()) return false;
  for (const nb::handle one : ones) {  // NOLINT(readability-use-anyofallof): it is no range.
    if (one.is(value)) return true;
  }
  return false;
}

// A copy of a stored value.
struct CopiedValue {
  explicit CopiedValue(schema::MaybeBytes stored) : present(stored.has_value()) {
    if (stored) text.assign(reinterpret_cast<const char*>(stored->data()), stored->size());
  }
  schema::MaybeBytes bytes() const {
    if (!present) return std::nullopt;
    return schema::Bytes(reinterpret_cast<const uint8_t*>(text.data()), text.size());
  }

  bool present;
  std::string text;
};

}  // namespace

std::string BytesIn(nb::handle value) {
  const nb::object source =
      PyUnicode_Check(value.ptr())
          ? Made(PyUnicode_AsEncodedString(value.ptr(), "utf-8", "surrogateescape"))
          : Made(PyBytes_FromObject(value.ptr()));
  return {PyBytes_AS_STRING(source.ptr()), static_cast<size_t>(PyBytes_GET_SIZE(source.ptr()))};
}

Codec::Codec(schema::TypePtr type) : type_(std::move(type)) {
  for (const schema::Composite& composite : type_->composites) {
    std::vector<nb::object>& names = names_.emplace_back();
    for (const std::string& name : schema::python::FieldNames(composite))
      names.push_back(Made(PyUnicode_InternFromString(name.c_str())));
  }
}

nb::tuple Codec::Describe() const {
  nb::list composites;
  for (size_t i = 0; i < names_.size(); ++i) {
    const schema::Composite& composite = type_->composites[i];
    nb::list fields;
    for (size_t f = 0; f < composite.fields.size(); ++f) {
      const Field& field = composite.fields[f];
      const Type& type = field.type;
      fields.append(nb::make_tuple(names_[i][f], static_cast<int>(type.kind), type.index,
                                   type.vector, type.array_length, type.optional,
                                   field.required && !field.default_value, field.offset));
    }
    composites.append(nb::make_tuple(Text(composite.name), static_cast<int>(composite.kind),
                                     composite.size, fields));
  }
  nb::list enums;
  for (const schema::Enum& definition : type_->enums) {
    const std::vector<std::string> names = schema::python::ValueNames(definition);
    nb::dict values;
    for (size_t i = 0; i < names.size(); ++i)
      values[Text(names[i])] = Whole(definition.kind, definition.values[i].value);
    enums.append(nb::make_tuple(Text(definition.name), definition.bit_flags, values));
  }
  return nb::make_tuple(composites, enums);
}

// ---- Reading

// Without __init__, which for a frozen dataclass costs several times as much.
template <class Member>
nb::object Codec::Build(size_t composite, Member member) const {
  auto* type = reinterpret_cast<PyTypeObject*>(Class(composite).ptr());
  nb::object made = Made(PyBaseObject_Type.tp_new(type, nb::tuple().ptr(), nullptr));
  const std::vector<Field>& fields = type_->composites[composite].fields;
  for (size_t i = 0; i < fields.size(); ++i) {
    const nb::object value = member(fields[i], i);
    if (PyObject_GenericSetAttr(made.ptr(), names_[composite][i].ptr(), value.ptr()) != 0)
      throw nb::python_error();
  }
  return made;
}

nb::object Codec::Get(const detail::RowView& row, size_t field) const {
  const Field& definition = type_->fields.at(field);
  return Read(definition, CopiedValue(row.Stored(field)).bytes(), 1);
}

nb::object Codec::Value(const detail::RowView& row, const std::vector<size_t>& skipped) const {
  std::vector<CopiedValue> held;
  held.reserve(type_->fields.size());
  for (size_t i = 0; i < type_->fields.size(); ++i)
    held.emplace_back(std::ranges::binary_search(skipped, i) ? std::nullopt : row.Stored(i));
  return Build(0, [&](const Field& field, size_t i) { return Read(field, held[i].bytes(), 1); });
}

nb::object Codec::ReadShown(const Field& field, bool chosen, schema::MaybeBytes value) const {
  if (!chosen || !value) return Read(field, value, 1);
  Field plain{.size = schema::PlainSize(*type_, field.type), .type = field.type};
  plain.type.optional = false;
  plain.type.quantiser.reset();
  return Read(plain, value, 1);
}

nb::object Codec::Get(const detail::ShownRow& row, size_t field) const {
  const Field& definition = type_->fields.at(field);
  const bool chosen = row.chosen.IsSet(field);
  const CopiedValue held(chosen ? row.chosen.Get(field) : row.newest.Stored(field));
  return ReadShown(definition, chosen, held.bytes());
}

nb::object Codec::Value(const detail::ShownRow& row) const {
  std::vector<CopiedValue> held;
  std::vector<bool> chosen;
  held.reserve(type_->fields.size());
  for (size_t i = 0; i < type_->fields.size(); ++i) {
    chosen.push_back(row.chosen.IsSet(i));
    held.emplace_back(chosen[i] ? row.chosen.Get(i) : row.newest.Stored(i));
  }
  return Build(0, [&](const Field& field, size_t i) {
    return ReadShown(field, chosen[i], held[i].bytes());
  });
}

nb::object Codec::FromStored(size_t field, schema::Bytes stored) const {
  return Read(type_->fields.at(field), stored, 1);
}

nb::object Codec::FromPlain(size_t field, schema::Bytes plain) const {
  const Field& definition = type_->fields.at(field);
  if (definition.storage != schema::Storage::kFixed ||
      plain.size() != schema::PlainSize(*type_, definition.type)) {
    throw nb::value_error("the bytes do not fit the field");
  }
  return ReadPlain(definition.type, plain.data());
}

nb::object Codec::Default(size_t composite, size_t field) const {
  const schema::Composite& owner = type_->composites.at(composite);
  const Field& definition = owner.fields.at(field);
  if (owner.kind == Kind::kStruct) {
    const std::vector<uint8_t> zeros(definition.size);
    return ReadPlain(definition.type, zeros.data());
  }
  if (definition.may_be_absent) return Read(definition, std::nullopt, 1);
  if (!definition.default_value) return nb::none();
  return Read(definition, *definition.default_value, 1);
}

nb::object Codec::Read(const Field& field, schema::MaybeBytes stored, int depth) const {
  const Type& type = field.type;
  if (!stored && field.required && (type.vector || type.kind == Kind::kString))
    stored = schema::Bytes();
  if (!stored && field.may_be_absent)
    return AsAbsent(ReadElement(type, field.default_value.value(), depth));
  if (!stored) return nb::none();
  if (type.optional) {
    if (stored->empty() || stored->front() == 0) return nb::none();
    return ReadElement(type, stored->subspan(1), depth);
  }
  if (!type.vector) return ReadElement(type, *stored, depth);
  if (type.kind == Kind::kUint8 && !type.is_enum())
    return nb::bytes(stored->data(), stored->size());
  nb::object items = Class(names_.size() + type_->enums.size() + 1)();
  const auto append = [&](schema::Bytes element) {
    if (PyList_Append(items.ptr(), ReadElement(type, element, depth).ptr()) != 0)
      throw nb::python_error();
  };
  if (HasFixedSize(type.kind)) {
    for (size_t at = 0; at + field.size <= stored->size(); at += field.size)
      append(stored->subspan(at, field.size));
  } else {
    schema::NestedReader elements(*stored);
    for (schema::Bytes element; elements.NextElement(element);) append(element);
  }
  return items;
}

nb::object Codec::ReadElement(const Type& type, schema::Bytes stored, int depth) const {
  if (type.kind == Kind::kString)
    return Text({reinterpret_cast<const char*>(stored.data()), stored.size()});
  if (HasFixedSize(type.kind)) {
    if (stored.size() != schema::StoredSize(*type_, type)) return nb::none();
    if (!type.quantiser) return ReadPlain(type, stored.data());
    Plain plain(schema::PlainSize(*type_, type));
    schema::Unpack(*type_, type, stored.data(), plain.data());
    return ReadPlain(type, plain.data());
  }
  if (type.kind == Kind::kUnion) {
    const Field* member = stored.empty() ? nullptr : type_->CompositeOf(type).FindField(stored[0]);
    if (member == nullptr) return nb::none();
    return Class(names_.size() + type_->enums.size())(
        Text(member->name), ReadElement(member->type, stored.subspan(1), depth));
  }
  if (depth >= schema::kMaxDepth) return nb::none();
  schema::NestedReader table(stored);
  return Build(type.index, [&](const Field& field, size_t) {
    return Read(field, schema::FindOrDefault(table, field), depth + 1);
  });
}

nb::object Codec::ReadPlain(const Type& type, const uint8_t* plain) const {
  if (type.array_length != 0) {
    Type element = type;
    element.array_length = 0;
    nb::list items;
    for (size_t i = 0; i < type.array_length; ++i)
      items.append(ReadPlain(element, plain + i * schema::PlainSize(*type_, type)));
    return Made(PyList_AsTuple(items.ptr()));
  }
  if (type.kind == Kind::kStruct) {
    return Build(type.index, [&](const Field& member, size_t) {
      return ReadPlain(member.type, plain + member.offset);
    });
  }
  if (type.kind == Kind::kBool) return nb::bool_(*plain != 0);
  if (IsFloat(type.kind)) return nb::float_(schema::LoadFloat(type.kind, plain));
  nb::object number = Whole(type.kind, schema::LoadInteger(type.kind, plain));
  return type.is_enum() ? Class(names_.size() + type.index)(number) : number;
}

// ---- Writing

std::string Codec::Needs(const ValuePath& place, nb::handle value) const {
  return absl::StrCat(place.owner.name, ".", place.field.name, " is of type ",
                      schema::Describe(*type_, place.field.type), ", and cannot take ",
                      Shown(value));
}

void Codec::WrongType(const ValuePath& place, nb::handle value) const {
  PyErr_Clear();
  throw nb::type_error(Needs(place, value).c_str());
}

// Calls visit(index, value) for each field that has a value, in order. A struct that may be absent
// and is left out has the value None.
template <class Visit>
void Codec::ForEachGiven(size_t composite, nb::handle value, Visit visit) const {
  const schema::Composite& owner = type_->composites[composite];
  const std::vector<nb::object>& names = names_[composite];
  const bool dict = PyDict_Check(value.ptr());
  Py_ssize_t found = 0;
  const Field* lacking = nullptr;
  for (size_t i = 0; i < names.size(); ++i) {
    const nb::object member = dict ? nb::borrow(PyDict_GetItem(value.ptr(), names[i].ptr()))
                                   : nb::steal(PyObject_GetAttr(value.ptr(), names[i].ptr()));
    if (member.is_valid()) {
      ++found;
      visit(i, member);
    } else if (!dict) {
      if (PyErr_ExceptionMatches(PyExc_AttributeError) == 0) throw nb::python_error();
      PyErr_Clear();
      throw nb::type_error(
          absl::StrCat("a ", owner.name, " or a dict is needed, not ", Shown(value)).c_str());
    } else if (owner.fields[i].may_be_absent) {
      visit(i, nb::none());
    } else if (owner.fields[i].required && !owner.fields[i].default_value) {
      lacking = &owner.fields[i];
    }
  }
  if (dict && found != PyDict_Size(value.ptr())) {
    for (const nb::handle key : nb::borrow<nb::dict>(value).keys()) {
      if (std::ranges::none_of(names, [&](const nb::object& name) { return name.equal(key); }))
        throw nb::type_error(absl::StrCat(owner.name, " has no field ", Shown(key)).c_str());
    }
  }
  if (lacking != nullptr)
    Check(absl::InvalidArgumentError(absl::StrCat(owner.name, ".", lacking->name, " is required")));
}

bool Codec::Encode(size_t field, nb::handle value, std::vector<uint8_t>& out) const {
  return Write({type_->composites[0], type_->fields.at(field), 1}, value, out);
}

void Codec::Encode(nb::handle value, detail::Record& record) const {
  std::vector<uint8_t> stored;
  stored.reserve(64);
  ForEachGiven(0, value, [&](size_t field, nb::handle member) {
    const ValuePath place{type_->composites[0], type_->fields[field], 1};
    if (place.field.storage == schema::Storage::kFixed && !place.field.type.optional &&
        schema::IsVerbatim(place.field.type) && !member.is_none()) {
      return WritePlain(place, member, record.Reserve(field, place.field.size));
    }
    stored.clear();
    const bool present = Write(place, member, stored);
    record.Set(field, present ? schema::MaybeBytes(stored) : std::nullopt);
  });
}

// One scalar or struct. False, with nothing appended, for a struct that stands for an absent one.
bool Codec::WritePacked(const ValuePath& place, nb::handle value, std::vector<uint8_t>& out) const {
  const Field& field = place.field;
  Plain plain(schema::PlainSize(*type_, field.type), 0);
  WritePlain(place, value, plain.data());
  const size_t size = schema::StoredSize(*type_, field.type);
  uint8_t* stored = schema::NestedWriter(out).Room(size);
  schema::Pack(*type_, field.type, plain.data(), stored);
  if (field.may_be_absent &&
      std::ranges::equal(std::span(stored, size), field.default_value.value()) && IsAbsent(value)) {
    out.resize(out.size() - size);
    return false;
  }
  Check(schema::CheckRange(*type_, place.owner, field, plain.data()));
  return true;
}

bool Codec::Write(const ValuePath& place, nb::handle value, std::vector<uint8_t>& out) const {
  const Field& field = place.field;
  const Type& type = field.type;
  if (field.may_be_absent) return !value.is_none() && WritePacked(place, value, out);
  if (value.is_none()) {
    if (type.optional) {
      out.resize(out.size() + field.size);
      return true;
    }
    if (field.required || field.default_value) WrongType(place, value);
    return false;
  }
  if (type.optional) out.push_back(1);
  schema::NestedWriter writer(out);
  if (!type.vector) {
    WriteElement(place, value, out);
  } else if (const Buffer array(value, PyBUF_FORMAT); IsStoredForm(type, array)) {
    writer.Append(array.bytes());
  } else {
    for (const nb::handle item : Items(place, value)) {
      if (HasFixedSize(type.kind)) {
        WriteElement(place, item, out);
        continue;
      }
      const size_t mark = writer.BeginElement();
      if (type.kind != Kind::kUnion || !item.is_none()) WriteElement(place, item, out);
      writer.End(mark);
    }
  }
  return true;
}

nb::tuple Codec::Items(const ValuePath& place, nb::handle value, size_t count) const {
  if (PySequence_Check(value.ptr()) == 0 || PyUnicode_Check(value.ptr())) WrongType(place, value);
  auto items = nb::borrow<nb::tuple>(Made(PySequence_Tuple(value.ptr())));
  if (count != 0 && items.size() != count) {
    Check(absl::InvalidArgumentError(
        absl::StrCat(Needs(place, value), ": it needs ", count, " values, not ", items.size())));
  }
  return items;
}

void Codec::WriteElement(const ValuePath& place, nb::handle value,
                         std::vector<uint8_t>& out) const {
  const Type& type = place.field.type;
  schema::NestedWriter writer(out);
  if (schema::IsVerbatim(type)) {
    WritePlain(place, value, writer.Room(schema::ScalarSize(type.kind)));
  } else if (HasFixedSize(type.kind)) {
    WritePacked(place, value, out);
  } else if (type.kind == Kind::kString) {
    if (!PyUnicode_Check(value.ptr())) WrongType(place, value);
    const std::string text = BytesIn(value);
    out.insert(out.end(), text.begin(), text.end());
  } else if (type.kind == Kind::kUnion) {
    WriteUnion(place, value, out);
  } else {
    const schema::Composite& table = type_->CompositeOf(type);
    if (value.is_none()) WrongType(place, value);
    if (place.depth >= schema::kMaxDepth) {
      Check(absl::InvalidArgumentError(
          absl::StrCat(table.name, " is nested more than ", schema::kMaxDepth, " tables deep")));
    }
    std::vector<uint8_t> stored;
    ForEachGiven(type.index, value, [&](size_t i, nb::handle member) {
      stored.clear();
      const bool present = Write({table, table.fields[i], place.depth + 1}, member, stored);
      schema::AppendUnlessDefault(writer, table.fields[i],
                                  present ? schema::MaybeBytes(stored) : std::nullopt);
    });
  }
}

void Codec::WriteUnion(const ValuePath& place, nb::handle value, std::vector<uint8_t>& out) const {
  if (!PyTuple_Check(value.ptr())) WrongType(place, value);
  const nb::tuple pair = Items(place, value, 2);
  const schema::Composite& owner = type_->CompositeOf(place.field.type);
  const auto member = std::ranges::find(owner.fields, BytesIn(nb::str(pair[0])), &Field::name);
  if (member == owner.fields.end())
    Check(absl::InvalidArgumentError(absl::StrCat(owner.name, " has no member ", Shown(pair[0]))));
  out.push_back(static_cast<uint8_t>(member->id));
  WriteElement({owner, *member, place.depth}, pair[1], out);
}

// One element, whatever the field's array length.
void Codec::WritePlain(const ValuePath& place, nb::handle value, uint8_t* plain) const {
  const Type& type = place.field.type;
  if (IsInteger(type.kind)) return schema::SaveInteger(type.kind, Integer(place, value), plain);
  if (type.kind != Kind::kStruct) {
    const double number = PyFloat_AsDouble(value.ptr());
    if (number == -1 && PyErr_Occurred() != nullptr) {
      if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
      WrongType(place, value);
    }
    if (IsFloat(type.kind)) return schema::SaveFloat(type.kind, number, plain);
    if (number != 0 && number != 1) WrongType(place, value);
    *plain = number != 0 ? 1 : 0;
    return;
  }
  const schema::Composite& owner = type_->CompositeOf(type);
  const auto write = [&](size_t i, nb::handle given) {
    const Field& member = owner.fields[i];
    const ValuePath inner{owner, member, place.depth};
    uint8_t* at = plain + member.offset;
    if (member.type.array_length == 0) return WritePlain(inner, given, at);
    for (const nb::handle item : Items(inner, given, member.type.array_length)) {
      WritePlain(inner, item, at);
      at += schema::PlainSize(*type_, member.type);
    }
  };
  if (value.is_none()) WrongType(place, value);
  if (PySequence_Check(value.ptr()) == 0) return ForEachGiven(type.index, value, write);
  const nb::tuple members = Items(place, value, owner.fields.size());
  for (size_t i = 0; i < members.size(); ++i) write(i, members[i]);
}

int64_t Codec::Integer(const ValuePath& place, nb::handle value) const {
  const Type& type = place.field.type;
  if (type.is_enum() && PyUnicode_Check(value.ptr())) {
    const std::vector<schema::EnumValue>& values = type_->EnumOf(type).values;
    const auto named = std::ranges::find(values, BytesIn(value), &schema::EnumValue::name);
    if (named == values.end()) Check(absl::InvalidArgumentError(Needs(place, value)));
    return named->value;
  }
  if (PyIndex_Check(value.ptr()) == 0) WrongType(place, value);
  const nb::object number = Made(PyNumber_Index(value.ptr()));
  const int64_t bits = IsSigned(type.kind)
                           ? PyLong_AsLongLong(number.ptr())
                           : static_cast<int64_t>(PyLong_AsUnsignedLongLong(number.ptr()));
  const bool overflowed = bits == -1 && PyErr_Occurred() != nullptr;
  if (overflowed) PyErr_Clear();
  std::array<uint8_t, sizeof bits> narrow{};
  schema::SaveInteger(type.kind, bits, narrow.data());
  if (overflowed || schema::LoadInteger(type.kind, narrow.data()) != bits)
    Check(absl::InvalidArgumentError(Needs(place, value)));
  return bits;
}

}  // namespace mirrorbus::python
