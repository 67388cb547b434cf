// An event's fields. They are laid out by the topic's version of its type, so they need no ids.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "lib/state/store.h"

namespace mirrorbus::client {

// `value` gives each field of `given`, which is a compatible version of `stored`, by its place.
void AppendEventFields(const schema::EntityType& stored, const schema::EntityType& given,
                       absl::FunctionRef<state::MaybeBytes(size_t)> value,
                       std::vector<uint8_t>& out);

class EventDecoder {
 public:
  // Its rows have the type `shown`, which is a compatible version of `stored`.
  EventDecoder(const schema::TypePtr& stored, schema::TypePtr shown);
  EventDecoder(const EventDecoder&) = delete;
  EventDecoder& operator=(const EventDecoder&) = delete;

  // Decodes untrusted bytes. The row is valid until the next call, and does not exist on failure.
  detail::RowView Decode(state::Bytes fields, Cell cell);

 private:
  state::Store store_;
  const schema::TypePtr shown_;
  detail::Binding writing_;
  detail::Binding reading_;
};

}  // namespace mirrorbus::client
