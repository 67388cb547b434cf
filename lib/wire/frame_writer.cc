#include <algorithm>
#include <numeric>

#include "absl/container/fixed_array.h"
#include "absl/container/inlined_vector.h"
#include "lib/wire/columns.h"
#include "lib/wire/compression.h"
#include "lib/wire/frame.h"
#include "wire_generated.h"

namespace mirrorbus::wire {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;
using state::ChangeSet;
using state::GroupKind;
using state::Store;
using state::Table;

// A collection's slots are compared in at most this many ranges.
constexpr uint32_t kMaxRanges = 4096;
constexpr size_t kReusedBuilderBytes = size_t{1} << 20;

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
    if (uint8_t* at = Reserve(bytes.size())) std::copy(bytes.begin(), bytes.end(), at);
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

class GroupWriter {
 public:
  GroupWriter(const Store& store, const ChangeSet& changes) : store_(store), changes_(changes) {
    sizes_.reserve(changes.groups.size());
    rows_.resize(changes.ids.size());
    for (const ChangeSet::Group& group : changes.groups) {
      if (IsDeparture(group.kind)) continue;
      const Table& table = store.table(group.collection);
      const Table::RowLocator locator = table.locator();
      const bool open_edits = !table.journal_empty();
      const uint8_t** out = rows_.data() + group.first_id;
      // Every id here has a row, so without open edits none needs to be read yet.
      for (const state::Id id : changes.IdsOf(group))
        *out++ = open_edits ? table.Committed(id.slot) : locator.Address(id.slot);
    }
    for (const ChangeSet::Group& group : changes.groups) {
      ColumnWriter writer;
      PutColumns(group, writer);
      sizes_.push_back(writer.size());
    }
  }

  size_t ValueBytes() const { return std::accumulate(sizes_.begin(), sizes_.end(), size_t{0}); }

  std::vector<Offset<fb::Group>> WriteAll(FlatBufferBuilder& builder) const {
    std::vector<Offset<fb::Group>> groups;
    groups.reserve(sizes_.size());
    const bool may_compress = ValueBytes() <= kMaxExpandedBytes;
    for (size_t i = 0; i < sizes_.size(); ++i) groups.push_back(Write(i, may_compress, builder));
    return groups;
  }
  void AppendEach(std::vector<uint8_t>& out) const {
    thread_local FlatBufferBuilder builder;
    for (size_t i = 0; i < sizes_.size(); ++i) {
      builder.Clear();
      builder.FinishSizePrefixed(Write(i, true, builder));
      out.insert(out.end(), builder.GetBufferPointer(),
                 builder.GetBufferPointer() + builder.GetSize());
      out.resize((out.size() + 7) / 8 * 8);
    }
    if (builder.GetSize() > kReusedBuilderBytes) builder.Reset();
  }
  // A size for the builder that is enough unless ids are far apart.
  size_t Estimate() const {
    return ValueBytes() + 128 + 64 * sizes_.size() + 2 * changes_.fields.size() +
           4 * changes_.ids.size();
  }

 private:
  // Updates of fixed fields are the hot path, and rarely compress well.
  bool WorthCompressing(size_t index) const {
    const ChangeSet::Group& group = changes_.groups[index];
    const std::span<const uint16_t> fields = changes_.FieldsOf(group);
    return sizes_[index] >= kLeastCompressedBytes &&
           store_.table(group.collection).type()->compressible &&
           (group.kind == GroupKind::kWhole ||
            std::any_of(fields.begin(), fields.end(), [&](uint16_t column) {
              return !store_.table(group.collection).columns()[column].fixed();
            }));
  }

  Offset<fb::Group> Write(size_t index, bool may_compress, FlatBufferBuilder& builder) const {
    const ChangeSet::Group& group = changes_.groups[index];
    Offset<flatbuffers::Vector<uint8_t>> values;
    uint32_t expanded = 0;
    if (may_compress && WorthCompressing(index)) {
      const auto plain = std::make_unique_for_overwrite<uint8_t[]>(sizes_[index]);
      ColumnWriter writer(plain.get());
      PutColumns(group, writer);
      const auto compressed = Compress({plain.get(), writer.size()});
      values = compressed ? builder.CreateVector(*compressed)
                          : builder.CreateVector(plain.get(), writer.size());
      expanded = compressed ? writer.size() : 0;
    } else if (sizes_[index] != 0) {
      uint8_t* out = nullptr;
      values = builder.CreateUninitializedVector(sizes_[index], &out);
      ColumnWriter writer(out);
      PutColumns(group, writer);
    }
    const auto cells = WriteCells(group, builder);
    const auto ids = WriteIds(group, builder);
    const auto fields =
        group.field_count == 0
            ? 0
            : builder.CreateVector(changes_.FieldsOf(group).data(), group.field_count);
    return fb::CreateGroup(builder, static_cast<fb::GroupKind>(group.kind), group.collection,
                           fields, ids, cells, values, expanded);
  }
  std::span<const uint8_t* const> RowsOf(const ChangeSet::Group& group) const {
    return std::span(rows_).subspan(group.first_id, group.id_count);
  }

  void PutColumns(const ChangeSet::Group& group, ColumnWriter& writer) const {
    if (group.kind == GroupKind::kWhole) {
      const size_t columns = store_.table(group.collection).columns().size();
      for (uint32_t column = 0; column < columns; ++column) PutColumn(group, column, writer);
    }
    for (const uint16_t column : changes_.FieldsOf(group)) PutColumn(group, column, writer);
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

  Offset<flatbuffers::Vector<uint8_t>> WriteIds(const ChangeSet::Group& group,
                                                FlatBufferBuilder& builder) const {
    absl::FixedArray<uint8_t, 1024> packed(2 * kMaxVarintBytes * group.id_count);
    uint8_t* out = packed.data();
    uint32_t slot = 0;
    for (const state::Id id : changes_.IdsOf(group)) {
      const uint32_t gap = id.slot - slot;
      if ((gap | id.generation) < 0x80) [[likely]] {
        state::Save<uint16_t>(out, gap | id.generation << 8);
        out += 2;
      } else {
        out = PutVarint(PutVarint(out, gap), id.generation);
      }
      slot = id.slot;
    }
    return builder.CreateVector(packed.data(), out - packed.data());
  }

  Offset<flatbuffers::Vector<Cell>> WriteCells(const ChangeSet::Group& group,
                                               FlatBufferBuilder& builder) const {
    if (group.kind == GroupKind::kFields) return 0;
    const auto cell = [&](size_t i) {
      return IsDeparture(group.kind) ? changes_.CellsLeftBy(group)[i]
                                     : state::CellOf(RowsOf(group)[i]);
    };
    size_t zeros = 0;
    while (zeros < group.id_count && cell(zeros) == 0) ++zeros;
    if (zeros == group.id_count) return 0;
    Cell* out = nullptr;
    const auto cells = builder.CreateUninitializedVector(group.id_count, &out);
    for (size_t i = 0; i < group.id_count; ++i) out[i] = cell(i);
    return cells;
  }

  const Store& store_;
  const ChangeSet& changes_;
  absl::InlinedVector<const uint8_t*, 64> rows_;  // One for each id.
  absl::InlinedVector<size_t, 8> sizes_;          // The bytes of each group's values.
};

Offset<fb::Origin> WriteOrigin(const Store& store, bool of_view, FlatBufferBuilder& builder) {
  std::vector<Offset<fb::Collection>> collections;
  for (uint32_t i = 0; i < store.collections(); ++i) {
    const Table& table = store.table(i);
    collections.push_back(fb::CreateCollectionDirect(builder, &table.type()->descriptor,
                                                     table.slots(), of_view ? 0 : table.size(),
                                                     store.origin().id_offsets[i]));
  }
  const state::Origin& origin = store.origin();
  return fb::CreateOriginDirect(builder, &collections, origin.id_salt, origin.continues_epoch,
                                origin.continues_commit, origin.authority, origin.assigns_views);
}

Offset<fb::RangeDigests> WriteRangeDigests(const Store& store, uint32_t collection,
                                           const Visible& visible, FlatBufferBuilder& builder) {
  const Table& table = store.table(collection);
  uint32_t span = Table::kPageSlots;
  while (table.slots() / span > kMaxRanges) span *= 2;
  std::vector<uint64_t> digests;
  for (uint32_t first = 0; first < table.slots(); first += span) {
    digests.push_back(visible ? 0 : table.RangeDigest(first, span));
  }
  for (const uint8_t* row = visible ? visible(collection, 0) : nullptr; row != nullptr;
       row = visible(collection, state::SlotOf(row) + 1)) {
    digests[state::SlotOf(row) / span] += state::Load<uint64_t>(row + detail::kRowHash);
  }
  return fb::CreateRangeDigestsDirect(builder, span, &digests);
}

}  // namespace

std::optional<Body> EncodeFrame(const Store& store, const FrameSpec& spec) {
  const ChangeSet none;
  const ChangeSet& changes = spec.changes != nullptr ? *spec.changes : none;
  const GroupWriter writer(store, changes);
  const size_t estimate =
      writer.Estimate() + spec.sections.size() +
      sizeof(Cell) * (spec.entered.size() + (spec.view != nullptr ? spec.view->size() : 0));

  // An id and a cell never take more.
  constexpr size_t kMostPerEntity = 2 * kMaxVarintBytes + sizeof(Cell);
  if (writer.ValueBytes() > spec.max_bytes ||
      estimate + kMostPerEntity * changes.ids.size() > kMaxFrameBytes)
    return std::nullopt;
  FlatBufferBuilder builder(estimate);

  const std::vector<Offset<fb::Group>> groups = writer.WriteAll(builder);
  Offset<flatbuffers::Vector<uint8_t>> sections;
  if (!spec.sections.empty()) {
    builder.ForceVectorAlignment(spec.sections.size(), 1, alignof(Cell));
    sections = builder.CreateVector(spec.sections.data(), spec.sections.size());
  }
  const std::vector<Cell> entered(spec.entered.begin(), spec.entered.end());
  std::vector<fb::SlotRange> ranges;
  for (const state::SlotRange& range : spec.ranges)
    ranges.emplace_back(range.collection, range.first, range.end);
  std::vector<Offset<fb::RangeDigests>> digests;
  for (uint32_t i = 0; spec.range_digests && i < store.collections(); ++i) {
    digests.push_back(WriteRangeDigests(store, i, spec.visible, builder));
  }
  const bool of_view = spec.view_head != nullptr;
  const auto origin = spec.kind == FrameKind::kBaseline ? WriteOrigin(store, of_view, builder) : 0;
  const auto list = [&builder](const auto& items) {
    return items.empty() ? 0 : builder.CreateVector(items);
  };
  const state::Head& head = of_view ? *spec.view_head : store.head;
  builder.Finish(
      fb::CreateFrame(builder, static_cast<fb::FrameKind>(spec.kind), head.epoch, spec.base,
                      head.commit, head.digest, head.time, head.tick, head.generation_ceiling,
                      list(groups), of_view ? head.published : 0, sections, origin,
                      ranges.empty() ? 0 : builder.CreateVectorOfStructs(ranges), list(digests),
                      spec.view != nullptr ? builder.CreateVector(*spec.view) : 0, list(entered)));
  auto buffer = std::make_shared<const flatbuffers::DetachedBuffer>(builder.Release());
  return Body{buffer, {buffer->data(), buffer->size()}};
}

void EncodeSection(const Store& store, const ChangeSet& changes, Section& section) {
  const GroupWriter writer(store, changes);
  section.value_bytes = writer.ValueBytes();
  section.bytes.clear();
  if (section.value_bytes <= kMaxExpandedBytes) writer.AppendEach(section.bytes);
}

std::vector<state::SlotRange> AllSlots(const Store& store) {
  std::vector<state::SlotRange> ranges;
  for (uint32_t i = 0; i < store.collections(); ++i) {
    if (store.table(i).slots() != 0) ranges.push_back({i, 0, store.table(i).slots()});
  }
  return ranges;
}

std::vector<state::SlotRange> ChooseRanges(const Store& store, const Visible& visible,
                                           std::span<const state::SlotRange> wanted, size_t budget,
                                           ChangeSet& changes) {
  std::vector<state::SlotRange> covered;
  size_t bytes = 0;
  for (const state::SlotRange& range : wanted) {
    const Table& table = store.table(range.collection);
    size_t fixed_bytes = 2;
    std::vector<uint32_t> variable;
    for (uint32_t column = 0; column < table.columns().size(); ++column) {
      const Table::Column& place = table.columns()[column];
      fixed_bytes += place.fixed() ? place.size : 1;
      if (!place.fixed()) variable.push_back(column);
    }
    for (uint32_t slot = range.first; slot < std::min(range.end, table.slots()); ++slot) {
      const uint8_t* row = visible ? visible(range.collection, slot) : table.Committed(slot);
      if (row == nullptr && !visible) continue;
      if (row == nullptr || state::SlotOf(row) >= range.end) break;
      slot = state::SlotOf(row);
      if (!visible) table.Prefetch(slot + Table::kRehashBatch);
      bytes += fixed_bytes + (state::CellOf(row) != 0 ? sizeof(Cell) : 0);
      for (const uint32_t column : variable)
        bytes += table.Read(row, column).value_or(Bytes()).size();
      if (bytes > budget && !changes.ids.empty()) {
        if (slot > range.first) covered.push_back({range.collection, range.first, slot});
        return covered;
      }
      if (changes.ids.empty() || changes.groups.back().collection != range.collection ||
          changes.ids.back().slot >= slot) {
        changes.AddGroup(GroupKind::kWhole, range.collection);
      }
      changes.ids.push_back(state::IdOf(row));
      ++changes.groups.back().id_count;
    }
    covered.push_back(range);
  }
  return covered;
}

}  // namespace mirrorbus::wire
