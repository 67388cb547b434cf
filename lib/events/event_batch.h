// The entity that holds the events of one commit and one cell. docs/reference/protocol-events.md
// has its format.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lib/state/store.h"

namespace mirrorbus::client {

const schema::TypePtr& EventBatchType();
// The store's collection of batches, whose column 0 has their bytes. Null if it has none.
state::Table* FindEventBatches(const state::Store& store);

// A publisher numbers the events of each cell from 0. Such a numbering is a *series*.
struct BatchHeader {
  uint64_t epoch = 0;  // Of the publisher that emitted them.
  uint64_t commit = 0;
  uint64_t tick = 0;
  int64_t time = 0;  // The commit's, in microseconds since 1970.
  // When the series began, in milliseconds after the epoch did. It rises from one to the next.
  uint64_t series = 0;
  uint64_t first = 0;  // The number of the first event.
  uint32_t count = 0;  // It stays when the events are dropped.
  // In a client's own cell: the low bits of its record's opener. Otherwise 0.
  uint32_t opener = 0;

  uint64_t end() const { return first + count; }
};

struct PackedEvent {
  uint32_t place = 0;  // Among all the events of its commit.
  uint32_t collection = 0;
  uint32_t lifetime_ms = 0;  // 0 for none.
  state::Bytes fields;
};

struct ParsedBatch {
  BatchHeader header;
  Cell cell = 0;
  state::Bytes packed_events;
};

// When an epoch began, in microseconds since 1970.
int64_t StartOfEpoch(uint64_t epoch);

// `store_epoch` is that of the store which holds the batch.
void AppendHeader(const BatchHeader& header, uint64_t store_epoch, std::vector<uint8_t>& out);
void AppendEvent(const PackedEvent& event, std::vector<uint8_t>& out);

// These read untrusted bytes, and their results point into the table. A batch with a malformed
// header gives nothing, and its events end before the first that is malformed.
std::optional<ParsedBatch> ParseBatch(const state::Table& table, const uint8_t* row,
                                      uint64_t store_epoch);
std::vector<PackedEvent> EventsOf(const ParsedBatch& batch);

}  // namespace mirrorbus::client
