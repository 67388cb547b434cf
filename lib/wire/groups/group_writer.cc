#include "lib/wire/groups/group_writer.h"

#include <algorithm>
#include <numeric>

#include "absl/container/inlined_vector.h"
#include "lib/wire/columns.h"
#include "lib/wire/groups/compression.h"
#include "lib/wire/groups/group_format.h"
#include "lib/wire/groups/joined_group.h"
#include "schemas/descriptor/numbers.h"

namespace mirrorbus::wire {
namespace {

using state::ChangeSet;
using state::GroupKind;
using state::MoveBound;
using state::NumberList;
using state::NumberPlace;
using state::Store;
using state::Table;
using RowSpan = std::span<const uint8_t* const>;

// Runs the same code to measure and then to write.
class ColumnWriter {
 public:
  explicit ColumnWriter(uint8_t* out = nullptr) : out_(out) {}
  size_t size() const { return size_; }
  void Varint(uint32_t value) {
    uint8_t scratch[kMaxVarintBytes];
    uint8_t* at = out_ != nullptr ? out_ + size_ : scratch;
    size_ += PutVarint(at, value) - at;
  }
  void Add(Bytes bytes) {
    uint8_t* at = Reserve(bytes.size());
    if (at == nullptr) return;
    if (bytes.size() <= Table::kMaxShortBytes) return state::CopyShort(at, bytes);
    PutBytes(at, bytes);
  }
  uint8_t* Reserve(size_t size) {
    size_ += size;
    return out_ != nullptr ? out_ + size_ - size : nullptr;
  }

 private:
  uint8_t* out_;
  size_t size_ = 0;
};

void PutPatch(Bytes value, std::span<const ChangeSet::Run> runs, ColumnWriter& writer) {
  // Stamps from before the value shrank may reach past its end.
  while (!runs.empty() && runs.back().bytes.offset >= value.size())
    runs = runs.first(runs.size() - 1);
  writer.Varint(PatchTag(value.size()));
  writer.Varint(runs.size());
  size_t end = 0;
  for (const ChangeSet::Run& run : runs) {
    const size_t length = std::min<size_t>(run.bytes.length, value.size() - run.bytes.offset);
    writer.Varint(run.bytes.offset - end);
    writer.Varint(length);
    writer.Add(value.subspan(run.bytes.offset, length));
    end = run.bytes.offset + length;
  }
}

// Values of variable size, none of them patched.
void PutValues(const Table& table, uint32_t column, RowSpan rows, ColumnWriter& out) {
  ColumnWriter writer = out;  // A copy stays in registers.
  for (const uint8_t* row : rows) {
    const state::MaybeBytes value = table.Read(row, column);
    writer.Varint(value ? WholeTag(value->size()) : 0);
    if (value) writer.Add(*value);
  }
  out = writer;
}

void PutNumbers(NumberPlace place, uint32_t width, RowSpan rows, BitWriter& out) {
  state::WithNumber(place.size, [&out, offset = place.offset, width, rows]<class Number>(Number) {
    BitWriter bits = out;
    const auto low = [=](size_t i) { return LowBits(Number::Load(rows[i] + offset), width); };
    size_t i = 0;
    for (; 2 * width <= kWordBits && i + 1 < rows.size(); i += 2)
      bits.Put(low(i) | low(i + 1) << width, 2 * width);
    for (; i < rows.size(); ++i) {
      if (width <= kWordBits) {
        bits.Put(low(i), width);
      } else {
        bits.PutWide(Number::Load(rows[i] + offset), width);
      }
    }
    out = bits;
  });
}

// `bounds` has those of each block in turn, or else of each row.
void PutLowBits(const NumberList& numbers, const MoveBound* bounds, bool block_bounds, RowSpan rows,
                BitWriter& bits) {
  const size_t stride = numbers.size();
  for (size_t first = 0; first < rows.size(); first += kBlockEntities) {
    const RowSpan block = rows.subspan(first, std::min(kBlockEntities, rows.size() - first));
    const size_t count = block_bounds ? 1 : block.size();
    for (size_t number = 0; number < stride; ++number) {
      MoveBound bound = 0;
      for (size_t i = 0; i < count; ++i) bound = std::max(bound, bounds[i * stride + number]);
      bits.Put(bound, WidthCodeBits(numbers[number]));
      if (bound != 0) PutNumbers(numbers[number], LowBitsFor(bound), block, bits);
    }
    bounds += count * stride;
  }
}

void PutCodes(const NumberList& codes, RowSpan rows, BitWriter& bits) {
  for (size_t first = 0; !codes.empty() && first < rows.size(); first += kBlockEntities) {
    const RowSpan block = rows.subspan(first, std::min(kBlockEntities, rows.size() - first));
    for (const NumberPlace place : codes) {
      uint64_t all = 1;
      state::WithNumber(place.size, [&]<class Number>(Number) {
        for (const uint8_t* row : block) all |= Number::Load(row + place.offset);
      });
      bits.Put(std::bit_width(all) - 1, WidthCodeBits(place));
      PutNumbers(place, std::bit_width(all), block, bits);
    }
  }
}

size_t BytesOfNumbers(const NumberList& numbers) {
  size_t bytes = 0;
  for (const NumberPlace place : numbers) bytes += place.size;
  return bytes;
}

// The code of a width takes less than a byte.
size_t MostBodyBytes(size_t entities, const NumberList& numbers) {
  return MostEntityListBytes(entities) + entities * BytesOfNumbers(numbers) +
         (entities / kBlockEntities + 1) * numbers.size();
}

class GroupWriter {
 public:
  GroupWriter(const Store& store, const ChangeSet& changes)
      : store_(store), changes_(changes), rows_(changes.ids.size()) {
    for (const ChangeSet::Group& group : changes.groups) {
      size_t& column_bytes = column_bytes_.emplace_back(0);
      if (IsDeparture(group.kind)) continue;
      const Table& table = store.table(group.collection);
      const Table::RowLocator locator = table.locator();
      const bool open_edits = !table.journal_empty();
      const uint8_t** out = rows_.data() + group.first_id;
      // Every id here has a row, so without open edits none needs to be read yet.
      for (const state::Id id : changes.IdsOf(group))
        *out++ = open_edits ? table.Committed(id.slot) : locator.Address(id.slot);
      ColumnWriter writer;
      ForEachColumn(group, [&](uint32_t column, bool as_bits) {
        if (as_bits) value_bytes_ += size_t{table.columns()[column].size} * group.id_count;
        if (!as_bits) PutColumn(group, column, writer);
      });
      column_bytes = writer.size();
      value_bytes_ += writer.size();
    }
  }

  size_t value_bytes() const { return value_bytes_; }

  void WriteAll(Section& section) const {
    for (size_t i = 0; i < changes_.groups.size();) {
      const ChangeSet::Group& group = changes_.groups[i];
      const Table& table = store_.table(group.collection);
      if (const std::optional<JoinedGroup> joined = JoinSmallGroups(table, changes_, i)) {
        absl::InlinedVector<const uint8_t*, kBlockEntities> rows;
        for (const uint32_t entry : joined->entries) rows.push_back(rows_[entry]);
        WriteLowBits(group.collection, joined->columns, joined->ids, rows, joined->bounds.data(),
                     /*block_bounds=*/true, section);
        i += joined->groups;
        continue;
      }
      if (group.number_count != 0) {
        WriteLowBits(group.collection, changes_.FieldsOf(group), changes_.IdsOf(group),
                     RowsOf(group), changes_.BoundsOf(group, 0).data(), group.block_bounds,
                     section);
      } else {
        WriteOther(group, column_bytes_[i], section);
      }
      ++i;
    }
  }

 private:
  // Calls visit(column, whether it is sent as bits) for each column that a group sends.
  template <class Visit>
  void ForEachColumn(const ChangeSet::Group& group, Visit visit) const {
    for (const uint16_t column : changes_.FieldsOf(group)) visit(column, group.number_count != 0);
    if (group.kind != GroupKind::kWhole) return;
    const std::vector<schema::Field>& columns = store_.table(group.collection).type()->columns;
    for (uint32_t column = 0; column < columns.size(); ++column)
      visit(column, HasCodes(columns[column]));
  }

  void WriteLowBits(uint32_t collection, std::span<const uint16_t> columns,
                    std::span<const state::Id> ids, RowSpan rows, const MoveBound* bounds,
                    bool block_bounds, Section& section) const {
    const NumberList numbers = NumbersOf(store_.table(collection), columns);
    section.AddShape(GroupKind::kFields, /*packed=*/true, collection, columns);
    BitWriter bits(section.BeginBody(MostBodyBytes(ids.size(), numbers)));
    PutEntityList({GroupKind::kFields, /*packed=*/true}, ids, {}, bits);
    PutLowBits(numbers, bounds, block_bounds, rows, bits);
    section.EndBody(bits.end());
    section.work += WorkOfGroup(GroupKind::kFields, ids.size(), 0);
  }

  void WriteOther(const ChangeSet::Group& group, size_t column_bytes, Section& section) const {
    const bool whole = group.kind == GroupKind::kWhole;
    const NumberList codes = whole ? CodesOf(store_.table(group.collection)) : NumberList();
    const ShapeTag shape{group.kind, !codes.empty()};
    section.AddShape(group.kind, shape.packed, group.collection, changes_.FieldsOf(group));
    BitWriter bits(section.BeginBody(MostBodyBytes(group.id_count, codes) + column_bytes));
    absl::InlinedVector<Cell, kBlockEntities> cells(whole ? group.id_count : 0);
    std::ranges::transform(RowsOf(group).first(cells.size()), cells.begin(), state::CellOf);
    PutEntityList(shape, changes_.IdsOf(group),
                  IsDeparture(group.kind) ? changes_.CellsLeftBy(group) : cells, bits);
    section.work += WorkOfGroup(group.kind, group.id_count, 0);
    if (IsDeparture(group.kind)) return section.EndBody(bits.end());

    const BitWriter compression_flag = bits;
    bits.Put(0, 1);
    PutCodes(codes, RowsOf(group), bits);
    uint8_t* const columns = bits.end();
    ColumnWriter writer(columns);
    ForEachColumn(group, [&](uint32_t column, bool as_bits) {
      if (!as_bits) PutColumn(group, column, writer);
    });
    const auto compressed =
        WorthCompressing(group, column_bytes) ? Compress({columns, column_bytes}) : std::nullopt;
    if (!compressed) return section.EndBody(columns + column_bytes);
    *compression_flag.byte() |= 1 << compression_flag.bit();
    uint8_t* const out = PutVarint(PutVarint(columns, column_bytes), compressed->size());
    section.EndBody(PutBytes(out, *compressed));
    section.work += WorkOfGroup(group.kind, 0, column_bytes);
  }

  // Updates of fixed fields rarely compress well.
  bool WorthCompressing(const ChangeSet::Group& group, size_t column_bytes) const {
    const Table& table = store_.table(group.collection);
    return column_bytes >= kLeastCompressedBytes && value_bytes_ <= kMaxExpandedBytes &&
           table.type()->compressible &&
           (group.kind == GroupKind::kWhole ||
            std::ranges::any_of(changes_.FieldsOf(group), [&table](uint16_t column) {
              return !table.columns()[column].fixed();
            }));
  }

  RowSpan RowsOf(const ChangeSet::Group& group) const {
    return std::span(rows_).subspan(group.first_id, group.id_count);
  }

  void PutColumn(const ChangeSet::Group& group, uint32_t column, ColumnWriter& writer) const {
    const Table& table = store_.table(group.collection);
    const Table::Column& place = table.columns()[column];
    if (place.fixed()) {
      uint8_t* out = writer.Reserve(size_t{place.size} * group.id_count);
      if (out == nullptr) return;
      WithSize(place.size, [out, offset = place.offset, rows = RowsOf(group)](auto size) mutable {
#pragma GCC unroll 4
        for (const uint8_t* row : rows) {
          std::memcpy(out, row + offset, size);
          out += size;
        }
      });
      return;
    }
    if (changes_.runs.empty()) return PutValues(table, column, RowsOf(group), writer);
    for (uint32_t i = group.first_id; i < group.first_id + group.id_count; ++i) {
      const state::MaybeBytes value = table.Read(rows_[i], column);
      if (!value) {
        writer.Varint(0);
        continue;
      }
      if (const auto runs = changes_.RunsOf(i, column); !runs.empty()) {
        ColumnWriter patch;
        PutPatch(*value, runs, patch);
        if (patch.size() < value->size()) {
          PutPatch(*value, runs, writer);
          continue;
        }
      }
      writer.Varint(WholeTag(value->size()));
      writer.Add(*value);
    }
  }

  const Store& store_;
  const ChangeSet& changes_;
  absl::InlinedVector<const uint8_t*, 64> rows_;  // One for each id.
  absl::InlinedVector<size_t, 8> column_bytes_;   // For each group: what is not sent as bits.
  size_t value_bytes_ = 0;
};

}  // namespace

bool EncodeGroups(const Store& store, const ChangeSet& changes, size_t max_bytes,
                  Section& section) {
  const GroupWriter writer(store, changes);
  section.value_bytes += writer.value_bytes();
  if (writer.value_bytes() > max_bytes) return false;
  writer.WriteAll(section);
  return true;
}

}  // namespace mirrorbus::wire
