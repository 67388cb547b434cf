#include "lib/events/event_batch.h"

#include "lib/rows/builtin.h"
#include "lib/wire/columns.h"
#include "schemas/builtin_types.h"

namespace mirrorbus::client {
namespace {

void AppendWideVarint(uint64_t value, std::vector<uint8_t>& out) {
  for (; value >= 0x80; value >>= 7) out.push_back(value | 0x80);
  out.push_back(value);
}

// Nothing if it is cut short, or has over 64 bits.
std::optional<uint64_t> TakeWideVarint(wire::Cursor& cursor) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !cursor.done(); shift += 7) {
    const uint8_t byte = cursor.Take(1).front();
    if (shift == 63 && byte > 1) break;
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

}  // namespace

const schema::TypePtr& EventBatchType() { return BuiltinType<builtin::EventBatch>(); }

state::Table* FindEventBatches(const state::Store& store) {
  state::Table* table = store.Find(schema::kEventBatchName);
  // A publisher may have given that name to any type at all.
  if (table == nullptr || table->type()->key || table->columns().empty()) return nullptr;
  const state::Table::Column& column = table->columns().front();
  return column.storage == schema::Storage::kVector && column.size == 1 ? table : nullptr;
}

int64_t StartOfEpoch(uint64_t epoch) { return (static_cast<int64_t>(epoch >> 20) - 1) * 1000; }

void AppendHeader(const BatchHeader& header, uint64_t store_epoch, std::vector<uint8_t>& out) {
  const uint64_t time = static_cast<uint64_t>(header.time) - StartOfEpoch(header.epoch);
  for (const uint64_t number :
       {header.epoch == store_epoch ? 0 : header.epoch, header.commit, header.tick, time,
        header.series, header.first, uint64_t{header.count}, uint64_t{header.opener}}) {
    AppendWideVarint(number, out);
  }
}

void AppendEvent(const PackedEvent& event, std::vector<uint8_t>& out) {
  for (const uint32_t number : {event.place, event.collection, event.lifetime_ms})
    AppendWideVarint(number, out);
  AppendWideVarint(event.fields.size(), out);
  out.insert(out.end(), event.fields.begin(), event.fields.end());
}

std::optional<ParsedBatch> ParseBatch(const state::Table& table, const uint8_t* row,
                                      uint64_t store_epoch) {
  wire::Cursor cursor(table.Read(row, 0).value_or(state::Bytes()));
  ParsedBatch batch{.cell = state::CellOf(row)};
  BatchHeader& header = batch.header;
  uint64_t time = 0;
  for (uint64_t* number :
       {&header.epoch, &header.commit, &header.tick, &time, &header.series, &header.first}) {
    const std::optional<uint64_t> value = TakeWideVarint(cursor);
    if (!value) return std::nullopt;
    *number = *value;
  }
  header.count = cursor.Varint();
  header.opener = cursor.Varint();
  if (!cursor.ok()) return std::nullopt;
  if (header.epoch == 0) header.epoch = store_epoch;
  header.time = static_cast<int64_t>(time + StartOfEpoch(header.epoch));
  batch.packed_events = cursor.rest();
  return batch;
}

std::vector<PackedEvent> EventsOf(const ParsedBatch& batch) {
  std::vector<PackedEvent> events;
  wire::Cursor cursor(batch.packed_events);
  while (!cursor.done() && events.size() < batch.header.count) {
    const PackedEvent event{cursor.Varint(), cursor.Varint(), cursor.Varint(),
                            cursor.Take(cursor.Varint())};
    if (cursor.ok()) events.push_back(event);
  }
  return events;
}

}  // namespace mirrorbus::client
