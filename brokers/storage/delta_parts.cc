#include "brokers/storage/delta_parts.h"

namespace mirrorbus::storage {
namespace {

using state::ChangeSet;

// About what the entity at place `i` of a group adds to a frame.
size_t BytesOfStamp(const state::Store& store, const ChangeSet& changes,
                    const ChangeSet::Group& group, uint32_t i) {
  size_t bytes = sizeof(state::Id) + sizeof(Cell);
  const state::Table& table = store.table(group.collection);
  const uint8_t* row = table.Find(changes.IdsOf(group)[i]);
  if (IsDeparture(group.kind) || row == nullptr) return bytes;
  const auto size_of = [&](uint32_t column) {
    return table.Read(row, column).value_or(state::Bytes()).size();
  };
  for (uint32_t column = 0;
       group.kind == state::GroupKind::kWhole && column < table.columns().size(); ++column) {
    bytes += size_of(column);
  }
  for (const uint16_t column : changes.FieldsOf(group)) {
    const std::span<const ChangeSet::Run> runs = changes.RunsOf(group.first_id + i, column);
    if (runs.empty()) bytes += size_of(column);
    for (const ChangeSet::Run& run : runs) bytes += run.bytes.length;
  }
  return bytes;
}

}  // namespace

std::vector<wire::Body> DeltaParts(const state::Store& store, uint64_t base,
                                   const ChangeSet& changes, size_t part_bytes) {
  std::vector<wire::Body> parts;
  ChangeSet part;
  state::StampCopier copier(changes, part);
  size_t bytes = 0;
  const auto end_part = [&] {
    parts.push_back(*wire::EncodeFrame(store, {.base = base, .changes = &part}));
    part.Clear();
    bytes = 0;
  };
  // Departures go first, as they do within one frame: an entity that moved departs, and comes
  // whole.
  for (const bool departures : {true, false}) {
    for (const ChangeSet::Group& group : changes.groups) {
      for (uint32_t i = 0; IsDeparture(group.kind) == departures && i < group.id_count; ++i) {
        if (bytes >= part_bytes) end_part();
        copier.Copy(group, group.first_id + i);
        bytes += BytesOfStamp(store, changes, group, i);
      }
    }
  }
  end_part();
  return parts;
}

}  // namespace mirrorbus::storage
