#include "lib/events/event_writer.h"

#include <algorithm>
#include <memory>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "lib/events/event_codec.h"
#include "lib/rows/binding.h"
#include "lib/rows/builtin.h"
#include "schemas/builtin_types.h"
#include "schemas/invariant.h"

namespace mirrorbus::client {
namespace {

uint32_t CollectionNumberOf(const state::Store& store, std::string_view type_name) {
  const std::vector<schema::TypePtr>& types = store.origin().types;
  return std::ranges::find_if(types, [&](const auto& type) { return type->name == type_name; }) -
         types.begin();
}

absl::StatusOr<Cell> CellOfEvent(const EmitOptions& options, bool authority) {
  if (!options.client) return options.cell.value_or(0);
  if (options.cell)
    return absl::InvalidArgumentError("an event goes to a cell or to a client, not to both");
  if (!authority)
    return absl::FailedPreconditionError("an event for one client needs PublishOptions::authority");
  return PrivateCellOf(*options.client);
}

}  // namespace

absl::Status CheckEventOptions(const PublishOptions& options) {
  if (options.event_retention <= Duration::zero() || options.event_retention > kMaxEventLifetime)
    return absl::InvalidArgumentError("event_retention is above 0, and at most 24 hours");
  constexpr size_t kLeastBytes = 1024;
  if (options.event_bytes < kLeastBytes || options.event_bytes > state::kMaxValueBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("event_bytes is between ", kLeastBytes, " and ", state::kMaxValueBytes));
  }
  return absl::OkStatus();
}

absl::Status EventsNotEnabledError() {
  return absl::FailedPreconditionError("emitting an event needs PublishOptions::events");
}

EventWriter::EventWriter(state::Draft& draft, const std::vector<schema::TypePtr>& types,
                         const PublishOptions& options)
    : draft_(draft),
      table_(*FindEventBatches(draft.store())),
      collection_(CollectionNumberOf(draft.store(), schema::kEventBatchName)),
      types_(types),
      retention_(options.event_retention),
      most_bytes_(options.event_bytes) {}

void EventWriter::Inherit(const state::Store& held) {
  const state::Table* batches = FindEventBatches(held);
  if (batches == nullptr) return;
  std::vector<std::unique_ptr<EventDecoder>> decoders(held.collections());
  for (const uint8_t* row = batches->From(0); row != nullptr;
       row = batches->From(state::SlotOf(row) + 1)) {
    const std::optional<ParsedBatch> batch = ParseBatch(*batches, row, held.head.epoch);
    if (!batch) continue;
    InheritedBatch& inherited = inherited_.emplace_back(InheritedBatch{
        state::IdOf(row), batch->cell, batch->header, batch->header.epoch != held.head.epoch});
    for (const PackedEvent& event : EventsOf(*batch)) {
      // An event's age is by its own publisher's clock, so one with a lifetime goes with that.
      if (event.lifetime_ms != 0 || event.collection >= held.collections()) continue;
      const schema::TypePtr& type = held.origin().types[event.collection];
      std::unique_ptr<EventDecoder>& decoder = decoders[event.collection];
      if (!decoder) decoder = std::make_unique<EventDecoder>(type, type);
      const detail::RowView value = decoder->Decode(event.fields, 0);
      if (!value.Exists()) continue;
      const uint32_t collection = CollectionNumberOf(draft_.store(), type->name);
      scratch_.clear();
      AppendEventFields(
          *draft_.store().origin().types[collection], *type,
          [&value](size_t field) { return value.Stored(field); }, scratch_);
      AppendEvent({event.place, collection, 0, scratch_}, inherited.events);
    }
  }
  std::ranges::stable_sort(inherited_, {}, [](const auto& batch) { return batch.header.commit; });
}

absl::Status EventWriter::Emit(state::Bytes descriptor, const detail::Record& record,
                               const EmitOptions& options) {
  const auto found = std::ranges::find_if(
      types_, [descriptor](const auto& type) { return HasDescriptor(*type, descriptor); });
  if (found == types_.end()) {
    MB_ASSIGN_OR_RETURN(const schema::TypePtr unlisted, schema::ReadDescriptor(descriptor));
    return absl::FailedPreconditionError(
        absl::StrCat("to emit a ", unlisted->name, ", list it among the types given to Publish"));
  }
  const schema::EntityType& type = **found;
  const state::Origin& origin = draft_.store().origin();
  MB_ASSIGN_OR_RETURN(const Cell cell, CellOfEvent(options, origin.authority));
  MB_RETURN_IF_ERROR(CheckRecord(record, type, cell, origin.authority));
  const std::optional<Duration>& lifetime = options.lifetime;
  if (lifetime && (*lifetime <= Duration::zero() || *lifetime > kMaxEventLifetime))
    return absl::InvalidArgumentError("an event's lifetime is above 0, and at most 24 hours");
  const auto lifetime_ms =
      std::chrono::ceil<std::chrono::milliseconds>(lifetime.value_or(Duration::zero()));

  const auto collection = static_cast<uint32_t>(found - types_.begin());
  scratch_.clear();
  AppendEventFields(
      *origin.types[collection], type, [&](size_t field) { return ValueOf(record, type, field); },
      scratch_);
  const size_t place = open_.size();
  open_.push_back({cell, lifetime ? lifetime_ms : retention_, open_bytes_.size()});
  AppendEvent({static_cast<uint32_t>(place), collection, static_cast<uint32_t>(lifetime_ms.count()),
               scratch_},
              open_bytes_);
  const size_t bytes = open_bytes_.size() + kBytesPerBatch;
  if (bytes <= most_bytes_) return absl::OkStatus();
  TruncateOpen(place);
  return absl::ResourceExhaustedError(absl::StrCat("this commit's events would take ", bytes,
                                                   " bytes, over PublishOptions::event_bytes of ",
                                                   most_bytes_));
}

void EventWriter::TruncateOpen(size_t count) {
  if (count >= open_.size()) return;
  open_bytes_.resize(open_[count].start);
  open_.resize(count);
}

void EventWriter::Commit(int64_t time, uint64_t tick, Time now) {
  const int64_t kept_from = time - retention_ / std::chrono::microseconds(1);
  for (const InheritedBatch& batch : std::exchange(inherited_, {})) {
    // Short-lived publishers would pass a batch on for ever, so the wall clock judges it next time.
    const bool expired = batch.inherited_before && batch.header.time < kept_from;
    AddBatch(batch.header, batch.cell, batch.events, batch.id,
             batch.events.empty() || expired ? Time::min() : now + retention_);
  }
  while (!expiries_.empty() && expiries_.begin()->first < now)
    DropBatch(expiries_.begin()->second, now);
  const uint64_t newest_earlier = serial_;
  const state::Head& head = draft_.store().head;
  AddOpenBatches({.epoch = head.epoch, .commit = head.commit + 1, .tick = tick, .time = time}, now);
  // What Emit has accepted stays for its own commit at least.
  while (kept_bytes_ > most_bytes_ && kept_.begin()->first <= newest_earlier) {
    dropped_ += kept_.begin()->second.events;
    DropBatch(kept_.begin()->first, now);
  }
  EndIdleSeries(now);
  MB_INVARIANT(kept_.size() == expiries_.size() && kept_.empty() == (kept_bytes_ == 0));
}

void EventWriter::AddOpenBatches(const BatchHeader& commit, Time now) {
  std::vector<uint32_t> places(open_.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(places, {}, [this](uint32_t place) { return open_[place].cell; });
  const int64_t epoch_age_ms =
      std::max<int64_t>(commit.time - StartOfEpoch(commit.epoch), 0) / 1000;
  std::vector<uint8_t> events;
  for (auto place = places.begin(); place != places.end();) {
    const Cell cell = open_[*place].cell;
    BatchHeader header = commit;
    header.opener = OpenerOf(cell);
    header.series = std::max<uint64_t>(epoch_age_ms, least_series_);
    std::optional<state::Id> spare;
    if (const auto known = series_.find({commit.epoch, cell}); known != series_.end()) {
      header.series = known->second.last.series;
      header.first = known->second.last.end();
      if (known->second.last_is_empty) spare = known->second.last_id;
    }
    events.clear();
    Duration kept_for{};
    for (; place != places.end() && open_[*place].cell == cell; ++place, ++header.count) {
      const size_t end = *place + 1 < open_.size() ? open_[*place + 1].start : open_bytes_.size();
      events.insert(events.end(), open_bytes_.data() + open_[*place].start,
                    open_bytes_.data() + end);
      kept_for = std::max(kept_for, open_[*place].kept_for);
    }
    AddBatch(header, cell, events, spare, now + kept_for);
  }
  TruncateOpen(0);
}

uint32_t EventWriter::OpenerOf(Cell cell) const {
  if (!state::IsClientCell(cell)) return 0;
  const schema::TypePtr& type = BuiltinType<builtin::ClientRecord>();
  // Without that type, the publisher has only taken over an authority's records.
  const auto is_record = [&type](const auto& ours) { return ours == type; };
  if (std::ranges::none_of(types_, is_record)) return 0;
  const detail::Binding records = Bind(*type, &draft_.store());
  const uint64_t client = cell - PrivateCellOf({});
  const uint8_t* row =
      records.table->FindKey({reinterpret_cast<const uint8_t*>(&client), sizeof client});
  return row != nullptr ? builtin::mb::ClientRecordView(detail::RowView(row, &records)).opener()
                        : 0;
}

void EventWriter::AddBatch(const BatchHeader& header, Cell cell, state::Bytes events,
                           std::optional<state::Id> id, Time expiry) {
  if (!id) {
    // The limits keep far fewer batches than a collection has slots.
    uint8_t* row = draft_.Insert(collection_, cell).value();
    table_.Index(row);
    id = state::IdOf(row);
  }
  WriteBatch(*id, header, events);
  const SeriesKey key = {header.epoch, cell};
  Series& series = series_[key];
  if (series.kept_batches++ == 0) idle_.erase({series.idle_since, key});
  series.last = header;
  series.last_id = *id;
  series.last_is_empty = false;
  const size_t bytes = events.size() + kBytesPerBatch;
  kept_[++serial_] = {key, *id, header.count, bytes, expiry};
  expiries_.emplace(expiry, serial_);
  kept_bytes_ += bytes;
}

void EventWriter::WriteBatch(state::Id id, const BatchHeader& header, state::Bytes events) {
  scratch_.clear();
  AppendHeader(header, draft_.store().head.epoch, scratch_);
  scratch_.insert(scratch_.end(), events.begin(), events.end());
  table_.Write(table_.Find(id), 0, state::Bytes(scratch_));
}

void EventWriter::DropBatch(uint64_t serial, Time now) {
  const KeptBatch batch = kept_.extract(serial).mapped();
  expiries_.erase({batch.expiry, serial});
  kept_bytes_ -= batch.bytes;
  Series& series = series_.at(batch.series);
  if (batch.id == series.last_id) {
    WriteBatch(batch.id, series.last, {});
    series.last_is_empty = true;
  } else {
    draft_.Remove(collection_, table_.Find(batch.id));
  }
  if (--series.kept_batches != 0) return;
  series.idle_since = now;
  idle_.emplace(now, batch.series);
}

void EventWriter::EndIdleSeries(Time now) {
  while (!idle_.empty() &&
         (idle_.size() > kMaxIdleSeries || idle_.begin()->first + kIdleSeriesLife < now)) {
    const Series series = series_.extract(idle_.begin()->second).mapped();
    idle_.erase(idle_.begin());
    draft_.Remove(collection_, table_.Find(series.last_id));
    if (series.last.epoch == draft_.store().head.epoch)
      least_series_ = std::max(least_series_, series.last.series + 1);
  }
}

}  // namespace mirrorbus::client
