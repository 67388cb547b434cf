#include "lib/events/event_codec.h"

#include <array>

#include "lib/rows/binding.h"
#include "lib/wire/columns.h"

namespace mirrorbus::client {
namespace {

bool HasTagInEvent(const schema::Field& field) {
  return field.storage != schema::Storage::kFixed || field.may_be_absent;
}

}  // namespace

void AppendEventFields(const schema::EntityType& stored, const schema::EntityType& given,
                       absl::FunctionRef<state::MaybeBytes(size_t)> value,
                       std::vector<uint8_t>& out) {
  for (const schema::Field& field : stored.fields) {
    const std::optional<uint32_t> place = state::ColumnWithId(given, field.id);
    state::MaybeBytes bytes = place ? value(*place) : std::nullopt;
    const bool needs_value = !HasTagInEvent(field) || (!place && !field.may_be_absent);
    if (!bytes && needs_value && field.default_value) bytes = *field.default_value;
    if (HasTagInEvent(field)) {
      std::array<uint8_t, wire::kMaxVarintBytes> tag{};
      out.insert(out.end(), tag.data(),
                 wire::PutVarint(tag.data(), bytes ? wire::WholeTag(bytes->size()) : 0));
    }
    if (bytes) out.insert(out.end(), bytes->begin(), bytes->end());
  }
}

EventDecoder::EventDecoder(const schema::TypePtr& stored, schema::TypePtr shown)
    : store_({{stored}}),
      shown_(std::move(shown)),
      writing_(Bind(*stored, &store_)),
      reading_(Bind(*shown_, &store_)) {}

detail::RowView EventDecoder::Decode(state::Bytes fields, Cell cell) {
  const schema::EntityType& type = *writing_.type;
  uint8_t* row = writing_.table->Create({0, 1}, cell);
  writing_.table->WriteDefaults(row);
  wire::Cursor cursor(fields);
  for (size_t place = 0; place < type.fields.size(); ++place) {
    const schema::Field& field = type.fields[place];
    const uint32_t tag = HasTagInEvent(field) ? cursor.Varint() : wire::WholeTag(field.size);
    const state::MaybeBytes value =
        tag == 0 ? state::MaybeBytes() : cursor.Take(wire::SizeInTag(tag));
    if (!cursor.ok() || wire::IsPatch(tag) || !CheckValue(type, place, value).ok()) return {};
    WriteField(writing_, row, place, value);
  }
  return cursor.done() ? detail::RowView(row, &reading_) : detail::RowView();
}

}  // namespace mirrorbus::client
