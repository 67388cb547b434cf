#include "lib/wire/group_reader.h"

#include "lib/wire/columns.h"
#include "lib/wire/groups/compression.h"
#include "lib/wire/groups/group_format.h"
#include "schemas/descriptor/numbers.h"
#include "schemas/status_macros.h"

namespace mirrorbus::wire {
namespace {

using state::ChangeSet;
using state::GroupKind;

// zstd needs four bytes for each block of 128 KiB.
constexpr size_t kMostCompression = 32768;
// A group can be two bytes of a frame, and takes far more once it is read. That counts towards the
// limit on bytes, except for so few groups that a topic's limit need not allow for them.
constexpr size_t kBytesPerGroup = sizeof(ChangeSet::Group) + sizeof(Contents::Values);
constexpr size_t kUncountedGroups = 1024;

absl::Status CheckColumn(const schema::EntityType& type, uint32_t column,
                         const ReceiverLimits& limits, Cursor& cursor, Contents& contents) {
  ChangeSet& changes = contents.changes;
  const ChangeSet::Group& group = changes.groups.back();
  const schema::Field& field = type.columns[column];
  if (field.storage == schema::Storage::kFixed) {
    cursor.Take(size_t{field.size} * group.id_count);
    return absl::OkStatus();
  }
  const bool vector = field.storage == schema::Storage::kVector;
  for (uint32_t entry = group.first_id; entry < group.first_id + group.id_count; ++entry) {
    const uint32_t tag = cursor.Varint();
    if (tag == 0) continue;
    const size_t size = SizeInTag(tag);
    if (size > state::kMaxValueBytes || (vector && size % field.size != 0)) {
      return BadFrame(type.name, ".", field.name, " cannot have ", size, " bytes");
    }
    if (size > limits.value_bytes)
      return OverLimit(Limit::kValueBytes, absl::StrCat(type.name, ".", field.name), size, limits,
                       contents);
    if (!IsPatch(tag)) {
      const Bytes value = cursor.Take(size);
      if (field.storage == schema::Storage::kNested && cursor.ok()) {
        contents.passed = Limit::kNesting;  // The only one that this can pass.
        MB_RETURN_IF_ERROR(schema::CheckNested(type, field, value, limits.nesting));
      }
      continue;
    }
    if (!vector || group.kind != GroupKind::kFields)
      return BadFrame(type.name, ".", field.name, " cannot be patched");
    changes.runs.push_back({entry, column, {}});
    cursor.Runs(size, [&](size_t offset, Bytes bytes) {
      if (bytes.empty()) return;
      changes.runs.push_back(
          {entry, column, {static_cast<uint32_t>(offset), static_cast<uint32_t>(bytes.size())}});
    });
  }
  return absl::OkStatus();
}

class GroupReader {
 public:
  GroupReader(const Frame& frame, const state::Store& store, const ReceiverLimits& limits,
              Contents& contents)
      : store_(store),
        limits_(limits),
        contents_(contents),
        rest_(frame.groups),
        work_left_(frame.stated_work) {}

  absl::Status ReadAll() {
    while (!rest_.empty()) {
      if (rest_.front() % 2 != 0) MB_RETURN_IF_ERROR(ReadShape());
      if (type_ == nullptr) return BadFrame("its first group has no shape");
      MB_RETURN_IF_ERROR(ReadBody());
    }
    return absl::OkStatus();
  }

 private:
  absl::Status ReadShape() {
    Cursor cursor(rest_);
    shape_ = ShapeTag::Decode(cursor.Varint());
    if (!cursor.ok() || (shape_.packed && IsDeparture(shape_.kind)))
      return BadFrame("unknown kind of group");
    if (shape_.collection >= store_.collections())
      return BadFrame("no collection ", shape_.collection);
    const state::Table& table = store_.table(shape_.collection);
    type_ = table.type().get();
    fields_.clear();
    numbers_.clear();
    if (shape_.kind == GroupKind::kFields) MB_RETURN_IF_ERROR(ReadFields(cursor));
    if (shape_.has_low_bits()) {
      numbers_ = NumbersOf(table, fields_);
      if (numbers_.empty()) return BadFrame("low bits of a field that has no numbers");
    } else if (shape_.packed) {
      numbers_ = CodesOf(table);
    }
    rest_ = cursor.rest();
    return absl::OkStatus();
  }

  absl::Status ReadFields(Cursor& cursor) {
    for (size_t first = 0;; first += kColumnsPerByte) {
      const Bytes byte = cursor.Take(1);
      if (byte.empty() || first >= type_->columns.size()) return BadFrame("malformed field list");
      for (uint32_t set = byte[0] & ~kMoreColumns; set != 0; set &= set - 1) {
        const size_t column = first + std::countr_zero(set);
        if (column >= type_->columns.size() || column == type_->key)
          return BadFrame("field ", column, " of ", type_->name, " cannot be updated here");
        fields_.push_back(column);
      }
      if ((byte[0] & kMoreColumns) == 0) break;
    }
    return fields_.empty() ? BadFrame("malformed field list") : absl::OkStatus();
  }

  // Counts a group's work, and the memory into which a few bits or compressed bytes can expand.
  absl::Status Spend(size_t work, size_t bytes) {
    if (work > work_left_) return BadFrame("its groups are more work than it says");
    work_left_ -= work;
    bytes_ += bytes;
    if (bytes_ > kMaxFrameBytes)
      return BadFrame("its stamps take more than ", kMaxFrameBytes, " bytes");
    if (bytes_ <= limits_.bytes) return absl::OkStatus();
    return OverLimit(Limit::kBytes, "a frame", bytes_, limits_, contents_);
  }

  absl::Status ReadBody() {
    BitReader bits(rest_);
    const size_t count = TakeEntityCount(bits);
    if (count == 0) return BadFrame("malformed ids");
    const size_t stamp_bytes =
        sizeof(state::Id) + (shape_.kind == GroupKind::kFields ? numbers_.size() : sizeof(Cell));
    const size_t group_bytes = contents_.values.size() < kUncountedGroups ? 0 : kBytesPerGroup;
    MB_RETURN_IF_ERROR(
        Spend(WorkOfGroup(shape_.kind, count, 0), group_bytes + count * stamp_bytes));
    MB_RETURN_IF_ERROR(ReadEntities(count, bits));
    Contents::Values& values = contents_.values.back();
    const bool compressed = shape_.has_columns() && bits.Take(1) != 0;
    values.blocks = bits;
    if (!SkipBlocks(count, bits)) return Mismatch();
    if (bits.Take(bits.bits_left() % 8) != 0) return BadFrame("a group's padding is not zero");
    rest_ = bits.rest();
    if (!shape_.has_columns()) return absl::OkStatus();
    if (compressed) MB_RETURN_IF_ERROR(ExpandColumns());
    const Bytes columns = compressed ? Bytes(contents_.expanded.back()) : rest_;
    Cursor cursor(columns);
    MB_RETURN_IF_ERROR(CheckColumns(cursor, values));
    if (!cursor.ok() || (compressed && !cursor.done())) return Mismatch();
    values.columns = columns.first(columns.size() - cursor.rest().size());
    if (!compressed) rest_ = cursor.rest();
    return absl::OkStatus();
  }

  absl::Status ReadEntities(size_t count, BitReader& bits) {
    ChangeSet& changes = contents_.changes;
    ChangeSet::Group& group = changes.AddGroup(shape_.kind, shape_.collection);
    group.id_count = count;
    group.field_count = fields_.size();
    changes.fields.insert(changes.fields.end(), fields_.begin(), fields_.end());
    changes.ids.resize(group.first_id + count);
    const size_t first_cell = contents_.cells.size();
    if (!TakeEntityList(shape_, bits, std::span(changes.ids).last(count),
                        IsDeparture(shape_.kind) ? changes.cells : contents_.cells)) {
      return BadFrame("malformed ids");
    }
    if (IsDeparture(shape_.kind)) changes.cells.resize(group.first_cell + count);
    Contents::Values& values = contents_.values.emplace_back();
    values.packed = shape_.packed;
    if (contents_.cells.size() != first_cell) values.first_cell = first_cell;
    return absl::OkStatus();
  }

  bool SkipBlocks(size_t count, BitReader& bits) const {
    for (size_t first = 0; first < count && !numbers_.empty(); first += kBlockEntities) {
      for (const state::NumberPlace number : numbers_) {
        const uint32_t code = bits.Take(WidthCodeBits(number));
        if (code > number.any_move() || !bits.ok()) return false;
        const size_t width = shape_.has_low_bits() ? LowBitsFor(code) : code + 1;
        bits.Skip(width * std::min(kBlockEntities, count - first));
      }
    }
    return bits.ok();
  }

  absl::Status ExpandColumns() {
    Cursor cursor(rest_);
    const size_t size = cursor.Varint();
    const Bytes compressed = cursor.Take(cursor.Varint());
    if (!cursor.ok()) return Mismatch();
    if (size == 0) return BadFrame("a group expands to nothing");
    rest_ = cursor.rest();
    expanded_ += size;
    if (expanded_ > kMaxExpandedBytes)
      return BadFrame("it expands to more than ", kMaxExpandedBytes, " bytes");
    MB_RETURN_IF_ERROR(Spend(WorkOfGroup(shape_.kind, 0, size), size));
    if (size / kMostCompression > compressed.size())
      return BadFrame("its compressed values are too short");
    if (Expand(compressed, contents_.expanded.emplace_back(size))) return absl::OkStatus();
    return BadFrame("its compressed values are damaged");
  }

  absl::Status CheckColumns(Cursor& cursor, Contents::Values& values) {
    const bool whole = shape_.kind == GroupKind::kWhole;
    const size_t count = whole ? type_->columns.size() : fields_.size();
    for (size_t i = 0; i < count && cursor.ok(); ++i) {
      const uint32_t column = whole ? i : fields_[i];
      const schema::Field& field = type_->columns[column];
      if (shape_.packed && HasCodes(field)) continue;
      const size_t before = cursor.rest().size();
      MB_RETURN_IF_ERROR(CheckColumn(*type_, column, limits_, cursor, contents_));
      if (field.storage != schema::Storage::kFixed)
        values.variable_bytes += before - cursor.rest().size();
    }
    return absl::OkStatus();
  }

  absl::Status Mismatch() const {
    return BadFrame("the values of ", type_->name, " do not match its ids");
  }

  const state::Store& store_;
  const ReceiverLimits& limits_;
  Contents& contents_;
  Bytes rest_;
  size_t work_left_;
  size_t bytes_ = 0;
  size_t expanded_ = 0;

  // The last shape.
  ShapeTag shape_;
  const schema::EntityType* type_ = nullptr;
  absl::InlinedVector<uint16_t, 16> fields_;
  state::NumberList numbers_;  // Those that are sent as bits.
};

}  // namespace

absl::Status ReadGroups(const Frame& frame, const state::Store& store, const ReceiverLimits& limits,
                        Contents& contents) {
  return GroupReader(frame, store, limits, contents).ReadAll();
}

}  // namespace mirrorbus::wire
