// The collection that a transaction reads from, and writes to once it has succeeded.
#pragma once

#include "absl/status/status.h"
#include "lib/rows/key_order.h"

namespace mirrorbus::client {

// A collection with a key: the authority's, or a mirror's with its predictions.
class TransactionTarget {
 public:
  virtual ~TransactionTarget() = default;
  virtual const detail::Rows& rows() const = 0;
  // The keys in order, indexed on first use. It may list keys that are gone.
  virtual const KeyOrder& Order() = 0;
  // Whether Set can add this many entities.
  virtual absl::Status CheckRoom(size_t /*entities*/) const { return absl::OkStatus(); }
  // A row that does not exist removes the key.
  virtual void Set(detail::Bytes key, const detail::RowView& row) = 0;
};

}  // namespace mirrorbus::client
