#include "lib/wire/limits.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/wire/frame.h"
#include "lib/wire/message.h"

namespace mirrorbus::wire {
namespace {

using state::ChangeSet;
using state::GroupKind;
using state::Table;

// Reads rows, so it is only for a frame that comes near the limit.
size_t EntitiesAfter(const Contents& contents, const state::Store& store) {
  const ChangeSet& changes = contents.changes;
  std::set<std::pair<uint32_t, uint32_t>> freed;
  size_t entities = store.entities();
  for (const state::SlotRange& range : contents.ranges) {
    const Table& table = store.table(range.collection);
    for (const uint8_t* row = table.From(range.first);
         row != nullptr && state::SlotOf(row) < range.end;
         row = table.From(state::SlotOf(row) + 1)) {
      if (!freed.emplace(range.collection, state::SlotOf(row)).second) break;
    }
  }
  for (const ChangeSet::Group& group : changes.groups) {
    if (!IsDeparture(group.kind)) continue;
    for (const state::Id id : changes.IdsOf(group)) {
      if (store.table(group.collection).Find(id) != nullptr)
        freed.emplace(group.collection, id.slot);
    }
  }
  for (const ChangeSet::Group& group : changes.groups) {
    if (group.kind != GroupKind::kWhole) continue;
    for (const state::Id id : changes.IdsOf(group)) {
      if (store.table(group.collection).Row(id.slot) == nullptr ||
          freed.contains({group.collection, id.slot}))
        ++entities;
    }
  }
  return entities - freed.size();
}

// The pages that a group's entities need and the table lacks, and its directory's growth.
size_t NewPageBytes(const Table& table, std::span<const state::Id> ids) {
  const Table::RowLocator locator = table.locator();
  size_t bytes = 0;
  uint32_t last_page = UINT32_MAX;
  for (const state::Id id : ids) {
    if (std::exchange(last_page, id.slot / Table::kPageSlots) != id.slot / Table::kPageSlots &&
        locator.Address(id.slot) == nullptr) {
      bytes += Table::kPageSlots * locator.stride;
    }
  }
  if (!ids.empty() && ids.back().slot >= table.slots())
    bytes += Table::DirectoryBytes(ids.back().slot - table.slots());
  return bytes;
}

// The values of variable size that a frame rewrites or removes. It reads rows too.
size_t ReplacedBytes(const Contents& contents, const state::Store& store) {
  const ChangeSet& changes = contents.changes;
  size_t bytes = 0;
  for (const ChangeSet::Group& group : changes.groups) {
    const Table& table = store.table(group.collection);
    for (uint32_t entry = group.first_id; entry < group.first_id + group.id_count; ++entry) {
      // A range replaces what its slots hold, of any generation.
      const state::Id id = changes.ids[entry];
      const uint8_t* row = contents.ranges.empty() ? table.Find(id) : table.Row(id.slot);
      if (row == nullptr) continue;
      const auto add = [&](uint32_t column) {
        if (table.columns()[column].fixed()) return;
        const size_t size = table.Read(row, column).value_or(state::Bytes()).size();
        const std::span<const ChangeSet::Run> runs = changes.RunsOf(entry, column);
        if (runs.empty()) bytes += size;
        for (const ChangeSet::Run& run : runs) {
          if (run.bytes.offset < size)
            bytes += std::min<size_t>(run.bytes.length, size - run.bytes.offset);
        }
      };
      if (group.kind == GroupKind::kFields) {
        std::ranges::for_each(changes.FieldsOf(group), add);
      } else {
        for (uint32_t column = 0; column < table.columns().size(); ++column) add(column);
      }
    }
  }
  return bytes;
}

}  // namespace

absl::Status OverLimit(Limit limit, absl::string_view what, size_t count,
                       const ReceiverLimits& limits, Contents& contents) {
  contents.passed = limit;
  const size_t most = limit == Limit::kEntities      ? limits.entities
                      : limit == Limit::kBytes       ? limits.bytes
                      : limit == Limit::kCommitBytes ? limits.commit_bytes
                                                     : limits.value_bytes;
  return absl::ResourceExhaustedError(
      absl::StrCat(what, " would have ", count, limit == Limit::kEntities ? " entities" : " bytes",
                   ", over the limit of ", most));
}

absl::Status CheckCommitBytes(const Frame& frame, bool has_digests, Contents& contents,
                              const ReceiverLimits& limits) {
  if (frame.head.commit - frame.base != 1 || has_digests) return absl::OkStatus();
  // A first commit comes in parts, each of which is within this unless one entity is not.
  const size_t part_bytes = frame.kind == FrameKind::kDelta ? 0 : 2 * kPieceBytes;
  if (frame.body.size() <= std::max(limits.commit_bytes, part_bytes)) return absl::OkStatus();
  return OverLimit(Limit::kCommitBytes, "its message", frame.body.size(), limits, contents);
}

absl::Status CheckGrowth(const Frame& frame, Contents& contents, const state::Store& store,
                         const ReceiverLimits& limits) {
  if (limits.entities == SIZE_MAX && limits.bytes == SIZE_MAX) return absl::OkStatus();
  const ChangeSet& changes = contents.changes;
  size_t added = 0;
  size_t bytes = 0;
  for (size_t i = 0; i < changes.groups.size(); ++i) {
    const ChangeSet::Group& group = changes.groups[i];
    const Table& table = store.table(group.collection);
    if (group.kind == GroupKind::kWhole) {
      added += group.id_count;
      bytes += NewPageBytes(table, changes.IdsOf(group));
    }
    bytes += contents.values[i].variable_bytes;
  }
  if (added != 0 && store.entities() + added > limits.entities) {
    if (const size_t entities = EntitiesAfter(contents, store); entities > limits.entities)
      return OverLimit(Limit::kEntities, "the topic", entities, limits, contents);
  }
  if (bytes == 0) return absl::OkStatus();
  size_t held = 0;
  for (uint32_t i = 0; i < store.collections(); ++i) held += store.table(i).MemoryBytes();
  // Merged commits would each have freed what they replaced before the next one came.
  const bool one_commit = frame.kind == FrameKind::kDelta && frame.head.commit - frame.base == 1;
  if (held + bytes > limits.bytes && held <= limits.bytes && !one_commit) {
    bytes -= std::min(bytes, ReplacedBytes(contents, store));
  }
  if (held + bytes <= limits.bytes) return absl::OkStatus();
  return OverLimit(Limit::kBytes, "the topic", held + bytes, limits, contents);
}

}  // namespace mirrorbus::wire
