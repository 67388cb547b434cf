#include "lib/client/input_codec.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/client/binding.h"
#include "lib/state/hash.h"
#include "lib/wire/columns.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {

namespace {

// All that decides how a value's bytes are read, and no names, which may change.
void AppendShape(const schema::EntityType& entity, const schema::Type& type,
                 std::vector<uint8_t>& out) {
  const auto append = [&out](auto value) {
    out.resize(out.size() + sizeof value);
    state::Save(&out[out.size() - sizeof value], value);
  };
  append(type.kind);
  append(static_cast<uint8_t>((type.vector ? 1 : 0) | (type.optional ? 2 : 0) |
                              (type.quantiser ? 4 : 0)));
  append(type.array_length);
  if (type.quantiser) {
    for (const double bound :
         {type.quantiser->min(), type.quantiser->max(), type.quantiser->precision()})
      append(bound);
  }
  if (type.kind != schema::Kind::kStruct) return;
  for (const schema::Field& member : entity.CompositeOf(type).fields)
    AppendShape(entity, member.type, out);
}

}  // namespace

InputCodec::InputCodec(const schema::TypePtr& type)
    : store_({{type}}), binding_(Bind(*type, &store_)) {
  for (const schema::Field& field : type->fields) {
    std::vector<uint8_t> shape;
    AppendShape(*type, field.type, shape);
    field_types_.push_back(state::Hash(shape));
  }
}

absl::StatusOr<state::Bytes> InputCodec::Encode(const detail::Record& record, size_t limit) {
  size_t size = 0;
  for (size_t field = 0; field < type().fields.size(); ++field) {
    if (!record.IsSet(field)) continue;
    const state::MaybeBytes value = record.Get(field);
    MB_RETURN_IF_ERROR(CheckValue(type(), field, value));
    const state::Bytes contents = value.value_or(state::Bytes());
    const size_t most = size + 3 * wire::kMaxVarintBytes + contents.size();
    if (encoded_.size() < most) encoded_.resize(most);
    uint8_t* at = wire::PutVarint(&encoded_[size], type().fields[field].id);
    at = wire::PutVarint(at, field_types_[field]);
    at = wire::PutVarint(at, value ? wire::WholeTag(contents.size()) : 0);
    size = std::copy(contents.begin(), contents.end(), at) - encoded_.data();
  }
  if (size <= limit) return state::Bytes(encoded_).first(size);
  encoded_ = std::vector<uint8_t>();
  return absl::OutOfRangeError(
      absl::StrCat("this ", type().name, " takes ", size, " bytes, over the limit of ", limit));
}

detail::RowView InputCodec::Decode(state::Bytes bytes) {
  state::Table& table = *binding_.table;
  uint8_t* row = table.Create({0, 1}, 0);
  table.WriteDefaults(row);
  wire::Cursor cursor(bytes);
  while (!cursor.done()) {
    const uint32_t id = cursor.Varint();
    const uint32_t field_type = cursor.Varint();
    const uint32_t tag = cursor.Varint();
    const state::MaybeBytes value =
        tag == 0 ? state::MaybeBytes() : cursor.Take(wire::SizeInTag(tag));
    if (!cursor.ok() || id > UINT16_MAX) return {};
    const std::optional<uint32_t> column = state::ColumnWithId(type(), id);
    if (!column) continue;
    if (field_type != field_types_[*column] || !CheckValue(type(), *column, value).ok()) return {};
    table.Write(row, *column, value);
  }
  return {row, &binding_};
}

}  // namespace mirrorbus::client
