// Converts between Python values and stored forms.
#pragma once

#include <string>
#include <vector>

#include "bindings/python/native/handle.h"
#include "mirrorbus/detail/motion_rows.h"
#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::python {

// A C-contiguous view of an array, or of bytes.
class Buffer {
 public:
  Buffer(nb::handle object, int flags) {
    held_ = PyObject_GetBuffer(object.ptr(), &view_, flags | PyBUF_C_CONTIGUOUS) == 0;
    if (!held_) PyErr_Clear();
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    if (held_) PyBuffer_Release(&view_);
  }

  explicit operator bool() const { return held_; }
  const Py_buffer* operator->() const { return &view_; }
  std::span<uint8_t> bytes() const {
    if (!held_) throw nb::type_error("a contiguous array is needed");
    return {static_cast<uint8_t*>(view_.buf), static_cast<size_t>(view_.len)};
  }

 private:
  Py_buffer view_{};
  bool held_;
};

// Of a str, or of anything like bytes.
std::string BytesIn(nb::handle value);

// Python code may run during any conversion, and remove an entity. So none works in a row's memory.
class Codec {
 public:
  explicit Codec(schema::TypePtr type);

  const schema::EntityType& type() const { return *type_; }
  const schema::TypePtr& type_ptr() const { return type_; }
  // The composites and the enums, for Python to make classes of.
  nb::tuple Describe() const;
  // Borrows the classes of the composites, then of the enums, then Variant and the read-only list.
  void SetClasses(nb::handle classes) { classes_ = classes; }

  nb::object Get(const detail::RowView& row, size_t field) const;
  // The fields in `skipped`, which is ascending, read as absent.
  nb::object Value(const detail::RowView& row, const std::vector<size_t>& skipped = {}) const;
  nb::object Get(const detail::ShownRow& row, size_t field) const;
  nb::object Value(const detail::ShownRow& row) const;
  // One of the entity's fields, from its stored form, or from FlatBuffers' layout.
  nb::object FromStored(size_t field, schema::Bytes stored) const;
  nb::object FromPlain(size_t field, schema::Bytes plain) const;
  nb::object Default(size_t composite, size_t field) const;

  // False for an absent value.
  bool Encode(size_t field, nb::handle value, std::vector<uint8_t>& out) const;
  // From a dict, or from an object with every field.
  void Encode(nb::handle value, detail::Record& record) const;

 private:
  struct ValuePath {
    const schema::Composite& owner;
    const schema::Field& field;
    int depth;
  };

  nb::handle Class(size_t index) const { return PyTuple_GetItem(classes_.ptr(), index); }
  template <class Member>
  nb::object Build(size_t composite, Member member) const;
  nb::object Read(const schema::Field& field, schema::MaybeBytes stored, int depth) const;
  // The value of a ShownRow's field, which is in plain form if it is `chosen`.
  nb::object ReadShown(const schema::Field& field, bool chosen, schema::MaybeBytes value) const;
  nb::object ReadElement(const schema::Type& type, schema::Bytes stored, int depth) const;
  nb::object ReadPlain(const schema::Type& type, const uint8_t* plain) const;

  template <class Visit>
  void ForEachGiven(size_t composite, nb::handle value, Visit visit) const;
  bool WritePacked(const ValuePath& place, nb::handle value, std::vector<uint8_t>& out) const;
  bool Write(const ValuePath& place, nb::handle value, std::vector<uint8_t>& out) const;
  void WriteElement(const ValuePath& place, nb::handle value, std::vector<uint8_t>& out) const;
  void WriteUnion(const ValuePath& place, nb::handle value, std::vector<uint8_t>& out) const;
  void WritePlain(const ValuePath& place, nb::handle value, uint8_t* plain) const;
  int64_t Integer(const ValuePath& place, nb::handle value) const;
  nb::tuple Items(const ValuePath& place, nb::handle value, size_t count = 0) const;
  std::string Needs(const ValuePath& place, nb::handle value) const;
  [[noreturn]] void WrongType(const ValuePath& place, nb::handle value) const;

  schema::TypePtr type_;
  std::vector<std::vector<nb::object>> names_;  // By composite and field.
  nb::handle classes_;
};

}  // namespace mirrorbus::python
