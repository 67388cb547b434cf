// One collection of a publisher, a mirror or a transaction.
#pragma once

#include <optional>
#include <vector>

#include "bindings/python/native/codec.h"
#include "mirrorbus/mirror.h"

namespace mirrorbus::python {

// Python holds no row, only a `ref` that is looked up at each use: an id, or the bytes of a key for
// an entity that has no lasting id yet.
class BoundCollection {
 public:
  struct RowSource {
    const detail::Rows* rows = nullptr;
    detail::RowWriter* writer = nullptr;
    detail::TransactionRows* transaction = nullptr;
    const Mirror* untyped = nullptr;  // Its collections come and go.
  };

  BoundCollection(std::shared_ptr<Lifetime> life, nb::handle codec, const RowSource& source);

  static void Bind(nb::module_& module);

 private:
  class Editor;

  Lease<const RowSource> Use() const { return {*life_, &source_}; }
  const detail::Rows* Rows() const;
  template <class Visit>
  void ForEach(Visit visit) const;
  std::vector<uint8_t> Key(nb::handle key) const;
  nb::object RefOf(const detail::RowView& row) const;
  detail::RowView Lookup(nb::handle ref) const;
  detail::RowView Find(nb::handle ref) const;
  void NeedWritable() const;
  detail::RowWriter& BulkWriter() const;
  Editor Edit(nb::handle ref) const;

  nb::object Locate(nb::handle key) const;
  nb::object Put(nb::handle value, std::optional<Cell> cell, std::optional<uint64_t> id) const;
  bool Remove(nb::handle ref) const;
  void Set(nb::handle ref, size_t field, nb::handle value, std::optional<size_t> first) const;
  nb::list Keys() const;
  nb::list Scan(nb::handle from, nb::handle before, nb::handle prefix, size_t limit) const;

  // In bulk, as in columns.h.
  nb::bytearray Ids() const;
  nb::bytearray PutAll(const nb::iterable& values, std::optional<Cell> cell) const;
  void RemoveAll(nb::handle ids) const;
  void Read(nb::handle ids, const std::vector<size_t>& fields, nb::handle array) const;
  void Write(nb::handle ids, const std::vector<size_t>& fields, nb::handle array) const;

  std::shared_ptr<Lifetime> life_;
  nb::object keep_codec_;
  const Codec& codec_;
  const schema::EntityType& type_;
  RowSource source_;
  mutable detail::Record spare_record_;
};

}  // namespace mirrorbus::python
