#include "lib/wire/groups/joined_group.h"

#include <algorithm>

namespace mirrorbus::wire {
namespace {

using state::ChangeSet;
using state::MoveBound;

// About what a group takes beside its entities and widths: its shape, count, order and padding.
constexpr size_t kGroupOverheadBits = 32;
constexpr size_t kUsualCodeBits = 5;

// The groups from `first` on that have bounds, and fit in one block.
std::span<const ChangeSet::Group> SmallGroupsFrom(const ChangeSet& changes, size_t first) {
  size_t end = first;
  for (size_t entities = 0; end < changes.groups.size(); ++end) {
    const ChangeSet::Group& group = changes.groups[end];
    entities += group.id_count;
    if (group.number_count == 0 || group.collection != changes.groups[first].collection ||
        entities > kBlockEntities) {
      break;
    }
  }
  return std::span(changes.groups).subspan(first, end - first);
}

// Raises the joined bounds to a group's. Returns about how many bits the group would take alone.
size_t RaiseBounds(const schema::EntityType& type, const ChangeSet& changes,
                   const ChangeSet::Group& group, JoinedGroup& joined) {
  size_t bits = kGroupOverheadBits;
  const MoveBound* own = changes.BoundsOf(group, 0).data();
  MoveBound* shared = joined.bounds.data();
  auto column = joined.columns.begin();
  for (const uint16_t field : changes.FieldsOf(group)) {
    for (; *column != field; ++column) shared += type.columns[*column].number_sizes.size();
    for (size_t number = 0; number < type.columns[field].number_sizes.size(); ++number, ++own) {
      MoveBound bound = 0;
      for (size_t i = 0; i < (group.block_bounds ? 1 : group.id_count); ++i)
        bound = std::max(bound, own[i * group.number_count]);
      shared[number] = std::max(shared[number], bound);
      bits += kUsualCodeBits + size_t{group.id_count} * LowBitsFor(bound);
    }
  }
  return bits;
}

}  // namespace

std::optional<JoinedGroup> JoinSmallGroups(const state::Table& table, const ChangeSet& changes,
                                           size_t first) {
  const std::span<const ChangeSet::Group> groups = SmallGroupsFrom(changes, first);
  if (groups.size() < 2) return std::nullopt;
  const schema::EntityType& type = *table.type();
  std::optional<JoinedGroup> result(std::in_place);
  JoinedGroup& joined = *result;
  joined.groups = groups.size();
  for (const ChangeSet::Group& group : groups) {
    for (const uint16_t field : changes.FieldsOf(group)) {
      const auto place = std::ranges::lower_bound(joined.columns, field);
      if (place != joined.columns.end() && *place == field) continue;
      joined.columns.insert(place, field);
      joined.bounds.resize(joined.bounds.size() + type.columns[field].number_sizes.size());
    }
    for (uint32_t i = 0; i < group.id_count; ++i) joined.entries.push_back(group.first_id + i);
  }
  size_t bits_apart = 0;
  for (const ChangeSet::Group& group : groups)
    bits_apart += RaiseBounds(type, changes, group, joined);
  size_t bits = kGroupOverheadBits;
  for (const MoveBound bound : joined.bounds)
    bits += kUsualCodeBits + joined.entries.size() * LowBitsFor(bound);
  if (bits > bits_apart) return std::nullopt;

  std::ranges::sort(joined.entries, {}, [&](uint32_t entry) { return changes.ids[entry].slot; });
  for (const uint32_t entry : joined.entries) {
    // Another library's frame may have named a slot twice.
    if (!joined.ids.empty() && joined.ids.back().slot == changes.ids[entry].slot)
      return std::nullopt;
    joined.ids.push_back(changes.ids[entry]);
  }
  return result;
}

}  // namespace mirrorbus::wire
