// A publisher's store and history, with no bus around them.
#pragma once

#include <string>

#include "lib/state/draft.h"
#include "lib/sync/send/topic_source.h"
#include "world_mirrorbus.h"

namespace mirrorbus::test {

// The places of sim.Unit's fields.
enum Column : uint32_t { kName, kHp, kPos, kNote, kVoxels };

inline constexpr uint64_t kEpoch = 7;

inline state::Origin UnitOrigin() {
  static const schema::TypePtr type =
      schema::ReadDescriptor(Traits<::sim::Unit>::Descriptor()).value();
  return {{type}};
}

inline state::Bytes BytesOf(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

// Every byte that a store holds, in order of slot.
inline std::string Dump(const state::Store& store) {
  std::string text;
  const state::Table& table = store.table(0);
  for (uint32_t slot = 0; slot < table.slots(); ++slot) {
    const uint8_t* row = table.Committed(slot);
    if (row == nullptr) continue;
    text += std::to_string(slot) + "/" + std::to_string(state::GenerationOf(row)) + "@" +
            std::to_string(state::CellOf(row));
    for (uint32_t column = 0; column < table.columns().size(); ++column) {
      const state::MaybeBytes value = table.Read(row, column);
      text += value ? '|' : '~';
      if (value) text.append(value->begin(), value->end());
    }
    text += '\n';
  }
  return text;
}

class Origin {
 public:
  explicit Origin(size_t history_bytes = size_t{1} << 24) : source(history_bytes) {
    source.Reset(&store());
  }

  state::Store& store() { return draft.store(); }
  state::Table& table() { return store().table(0); }
  uint8_t* Find(std::string_view name) { return table().FindKey(BytesOf(name)); }

  uint8_t* Put(std::string_view name, uint16_t hp) {
    uint8_t* row = Find(name);
    if (row == nullptr) {
      row = draft.Insert(0, 0).value();
      table().Write(row, kName, BytesOf(name));
      table().Index(row);
    }
    table().Write(row, kHp, state::Bytes(reinterpret_cast<const uint8_t*>(&hp), sizeof hp));
    return row;
  }
  void Remove(std::string_view name) {
    if (uint8_t* row = Find(name)) draft.Remove(0, row);
  }
  // Returns the commit's own frame.
  wire::Body Commit() {
    state::ChangeSet changes;
    draft.Commit(0, 0, changes);
    source.Advance(changes, nullptr, {});
    return source.Push(store().head.commit - 1);
  }

  state::Draft draft{UnitOrigin(), kEpoch};
  sync::TopicSource source;
};

// Returns the stale references.
inline absl::StatusOr<uint64_t> Apply(const wire::Body& body, state::Store& store) {
  const absl::StatusOr<wire::Frame> frame = wire::OpenFrame(body);
  if (!frame.ok()) return frame.status();
  wire::Contents contents;
  if (absl::Status checked = wire::CheckFrame(*frame, store, contents); !checked.ok())
    return checked;
  return wire::ApplyFrame(contents, store);
}

}  // namespace mirrorbus::test
