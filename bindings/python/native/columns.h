// Entities in bulk, to and from arrays. Each entity has one row of `values`, which holds the plain
// form of each field in turn. These raise NotFoundError for an unknown id, and then change nothing.
#pragma once

#include <vector>

#include "bindings/python/native/codec.h"
#include "mirrorbus/detail/collection.h"

namespace mirrorbus::python {

// The bytes of one entity's row. Raises unless the fields are plain, and fill an array of `bytes`.
size_t RowWidth(const schema::EntityType& type, const std::vector<size_t>& fields, size_t entities,
                size_t bytes);
// `rows` is null if the topic no longer has the type, and `writer` unless they are a publisher's.
void ReadColumns(const schema::EntityType& type, const detail::Rows* rows,
                 const detail::RowWriter* writer, const Buffer& ids,
                 const std::vector<size_t>& fields, const Buffer& values);
void WriteColumns(const detail::RowWriter& writer, const Buffer& ids,
                  const std::vector<size_t>& fields, const Buffer& values);
void RemoveEach(detail::RowWriter& writer, const Buffer& ids);
void RemoveOthers(detail::RowWriter& writer, const Buffer& ids);
// Also changes nothing if a cell is not allowed.
void MoveEach(const detail::RowWriter& writer, const Buffer& ids, const Buffer& cells);
// For a key that is a number. A key that no entity has gives the default id.
std::vector<EntityId> IdsOfKeys(const detail::RowWriter& writer, const Buffer& keys);

}  // namespace mirrorbus::python
