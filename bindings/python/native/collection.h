// One collection of a publisher, a mirror or a transaction.
#pragma once

#include <memory>

#include "bindings/python/native/codec.h"
#include "mirrorbus/mirror.h"

namespace mirrorbus::python {

struct RowSource {
  const detail::Rows* rows = nullptr;
  detail::RowWriter* writer = nullptr;
  detail::TransactionRows* transaction = nullptr;
  const Mirror* untyped = nullptr;  // Its collections come and go.
};

// Makes a `Rows` of _native.pyi, which can be used until `life` is closed.
nb::object OpenCollection(std::shared_ptr<Lifetime> life, nb::handle codec,
                          const RowSource& source);

}  // namespace mirrorbus::python
