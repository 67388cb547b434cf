#include "lib/writes/input_codec.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/rows/binding.h"
#include "lib/wire/columns.h"
#include "mirrorbus/detail/codec.h"

namespace mirrorbus::client {
namespace {

// An outline travels as a field with this id, which no schema can have.
constexpr uint32_t kOutlineId = UINT16_MAX;
// Comparisons of schemas are remembered up to this size, and then all forgotten.
constexpr size_t kMaxComparedBytes = size_t{1} << 20;
constexpr size_t kBytesPerComparison = 1024;

}  // namespace

InputCodec::InputCodec(const schema::TypePtr& type)
    : store_({{type}}),
      binding_(Bind(*type, &store_)),
      builtin_(type->name.starts_with("mirrorbus.builtin.")),
      outline_writer_(*type) {
  for (const schema::Field& field : type->fields)
    field_types_.push_back(ShapeHash(*type, field.type));
}

absl::StatusOr<state::Bytes> InputCodec::Encode(const detail::Record& record, size_t limit) {
  size_t size = 0;
  const auto append = [&](uint32_t id, uint32_t field_type, state::MaybeBytes value) {
    const state::Bytes contents = value.value_or(state::Bytes());
    const size_t most = size + 3 * wire::kMaxVarintBytes + contents.size();
    if (encoded_.size() < most) encoded_.resize(most);
    uint8_t* at = wire::PutVarint(&encoded_[size], id);
    at = wire::PutVarint(at, field_type);
    at = wire::PutVarint(at, value ? wire::WholeTag(contents.size()) : 0);
    size = std::copy(contents.begin(), contents.end(), at) - encoded_.data();
  };
  for (size_t field = 0; field < type().fields.size(); ++field) {
    if (builtin_ && !record.IsSet(field)) continue;
    const state::MaybeBytes value = ValueOf(record, type(), field);
    MB_RETURN_IF_ERROR(CheckValue(type(), field, value));
    append(type().fields[field].id, field_types_[field], value);
  }
  if (const state::Bytes outline = outline_writer_.Write(record); !outline.empty())
    append(kOutlineId, 0, outline);
  if (size <= limit) return state::Bytes(encoded_).first(size);
  encoded_ = std::vector<uint8_t>();
  return absl::OutOfRangeError(
      absl::StrCat("this ", type().name, " takes ", size, " bytes, over the limit of ", limit));
}

detail::RowView InputCodec::Decode(state::Bytes bytes) {
  uint8_t* row = binding_.table->Create({0, 1}, 0);
  binding_.table->WriteDefaults(row);
  sender_.reset();
  fault_ = DecodeInto(row, bytes);
  return fault_.ok() ? detail::RowView(row, &binding_) : detail::RowView();
}

absl::Status InputCodec::DecodeInto(uint8_t* row, state::Bytes bytes) {
  received_.assign(type().fields.size(), 0);
  state::Bytes outline;
  absl::Status malformed;
  for (wire::Cursor cursor(bytes); !cursor.done();) {
    const uint32_t id = cursor.Varint();
    const uint32_t field_type = cursor.Varint();
    const uint32_t tag = cursor.Varint();
    const state::MaybeBytes value =
        tag == 0 ? state::MaybeBytes() : cursor.Take(wire::SizeInTag(tag));
    if (!cursor.ok() || id > UINT16_MAX) return absl::InvalidArgumentError("they are malformed");
    if (id == kOutlineId) outline = value.value_or(state::Bytes());
    const std::optional<uint32_t> column = state::ColumnWithId(type(), id);
    if (!column || *column >= type().fields.size()) continue;
    if (field_type != field_types_[*column]) {
      const schema::Field& field = type().fields[*column];
      return absl::InvalidArgumentError(absl::StrCat(type().name, ".", field.name, " is `",
                                                     schema::Describe(type(), field),
                                                     "`, but the sender's has another type"));
    }
    malformed.Update(CheckValue(type(), *column, value));
    if (malformed.ok()) WriteField(binding_, row, *column, value);
    received_[*column] = 1;
  }
  // A difference of types explains a malformed value, so it is reported first.
  if (!builtin_ && (!outline.empty() || received_.find('\0') != std::string::npos)) {
    MB_ASSIGN_OR_RETURN(sender_, CompareSchemas(outline));
  }
  return malformed;
}

absl::StatusOr<SenderSchemaPtr> InputCodec::CompareSchemas(state::Bytes outline) {
  received_ += codec::TextOf(outline);
  if (const auto found = compared_.find(received_); found != compared_.end()) return found->second;
  SenderSchema sender;
  for (size_t field = 0; field < type().fields.size(); ++field) {
    if (received_[field] == 0) sender.lacking[type().name].insert(type().fields[field].id);
  }
  absl::StatusOr<SenderSchemaPtr> result = SenderSchemaPtr();
  if (absl::Status s = outline.empty() ? absl::OkStatus() : ReadOutline(type(), outline, sender);
      !s.ok()) {
    result = std::move(s);
  } else if (!sender.lacking.empty()) {
    result = std::make_shared<const SenderSchema>(std::move(sender));
  }
  const size_t cost = received_.size() + kBytesPerComparison;
  if (compared_bytes_ + cost > kMaxComparedBytes) {
    compared_.clear();
    compared_bytes_ = 0;
  }
  compared_bytes_ += cost;
  return compared_.emplace(received_, std::move(result)).first->second;
}

absl::StatusOr<InputCodec*> InputCodecs::Of(state::Bytes descriptor) {
  for (InputCodec& codec : codecs_) {
    if (HasDescriptor(codec.type(), descriptor)) return &codec;
  }
  MB_ASSIGN_OR_RETURN(const schema::TypePtr type, schema::ReadDescriptor(descriptor));
  return &codecs_.emplace_back(type);
}

}  // namespace mirrorbus::client
