#include "mirrorbus/detail/fields.h"

#include <string>

#include "lib/values/flatbuffer.h"
#include "schemas/descriptor/stored_form.h"
#include "schemas/status_macros.h"

namespace mirrorbus::codec {
namespace {

std::vector<uint8_t>& Scratch() {
  thread_local std::vector<uint8_t> scratch;
  return scratch;
}

}  // namespace

Encoder::Encoder() : NestedWriter(Scratch()) { Scratch().clear(); }

Bytes Encoder::bytes() const { return Scratch(); }

void Encoder::FailRequired(const char* field) { status_.Update(RequiredFieldError(field)); }

void Encoder::FailRange(const char* field, const Quantiser& quantiser, double number) {
  codec::FailRange(status_, field, quantiser, number);
}

bool Encoder::EnterTable() {
  if (depth_ >= schema::kMaxDepth) {
    status_.Update(absl::InvalidArgumentError("tables nest more than 64 deep"));
    return false;
  }
  ++depth_;
  return true;
}

absl::Status RequiredFieldError(const char* field) {
  return absl::InvalidArgumentError(std::string("the required field ") + field + " has no value");
}

void FailRange(absl::Status& status, const char* field, const Quantiser& quantiser, double number) {
  status.Update(schema::RangeError(field, quantiser, number));
}

absl::StatusOr<std::vector<uint8_t>> ToFlatBuffer(const RowView& row, StoredGetter stored) {
  const schema::EntityType& type = row.Type();
  Encoder table;
  for (size_t i = 0; i < type.fields.size(); ++i) {
    schema::AppendUnlessDefault(table, type.fields[i], (row.*stored)(i));
  }
  return values::NestedToFlatBuffer(type, 0, table.bytes());
}

FlatBufferEncoder::FlatBufferEncoder(Bytes descriptor)
    : type_(schema::ReadDescriptor(descriptor)) {}

absl::Status FlatBufferEncoder::Encode(Bytes buffer, Record& record) const {
  MB_RETURN_IF_ERROR(type_.status());
  const schema::EntityType& type = **type_;
  MB_ASSIGN_OR_RETURN(const auto nested, values::FlatBufferToNested(type, 0, buffer));
  schema::NestedReader table(nested);
  for (size_t i = 0; i < type.fields.size(); ++i) {
    record.Set(i, schema::FindOrDefault(table, type.fields[i]));
  }
  return absl::OkStatus();
}

}  // namespace mirrorbus::codec
