#include "lib/authority/authority_maps.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "lib/maps/map_mutators.h"
#include "lib/writes/packed_value.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {

AuthorityMaps::AuthorityMaps(BusCore& bus, const bool& closed, MutatorRunner& runner,
                             const FindWriter& writer, bool assigns_views)
    : Maps(bus, closed, writer),
      runner_(runner),
      entry_writer_(*writer(Traits<builtin::MapEntry>::Descriptor())),
      removals_(*writer(Traits<builtin::MapRemoval>::Descriptor())),
      records_(*writer(Traits<builtin::ClientRecord>::Descriptor())),
      assigns_views_(assigns_views) {
  AddMapMutators(runner, *this);
}

uint64_t AuthorityMaps::NextSerial() {
  if (serial_ == 0) {
    for (const auto entry : PublishedCollection<builtin::MapEntry>(entry_writer_))
      serial_ = std::max(serial_, entry.serial());
    for (const auto removal : removals_) serial_ = std::max(serial_, removal.serial());
  }
  return ++serial_;
}

bool AuthorityMaps::Sees(ClientId client, Cell cell) const {
  if (cell == PrivateCellOf(client)) return true;
  if (!assigns_views_) return !state::IsPrivate(cell);
  const auto record = records_.Find(static_cast<uint64_t>(client));
  const auto view = record->view();
  return record->has_view() &&
         (cell == 0 || std::find(view.begin(), view.end(), cell) != view.end());
}

absl::Status AuthorityMaps::CheckRoom(size_t bytes, size_t growth, size_t entities) const {
  const auto check = [](const char* what, size_t count, const char* name, size_t limit) {
    if (count <= limit) return absl::OkStatus();
    return absl::ResourceExhaustedError(absl::StrCat(
        what, " would come to ", count, ", over the broker's limits.", name, " of ", limit));
  };
  MB_RETURN_IF_ERROR(check("the value's bytes", bytes, "value_bytes", limits.value_bytes));
  const state::Store& store = entry_writer_.store();
  if (entities != 0) {
    MB_RETURN_IF_ERROR(check("the topic's entities", store.entities() + entities, "topic_entities",
                             limits.entities));
    // Rows come in pages, and those of removed keys are used again.
    const state::Table& table = entry_writer_.table();
    if (table.size() == table.slots()) growth += state::Table::kPageSlots * table.locator().stride;
  }
  if (growth == 0) return absl::OkStatus();
  for (uint32_t i = 0; i < store.collections(); ++i) growth += store.table(i).MemoryBytes();
  return check("the topic's bytes", growth, "topic_bytes", limits.bytes);
}

// A number takes no more room than the one before it, so the broker's limits need no check.
std::optional<state::Bytes> AuthorityMaps::TryWriteNumber(ClientId client,
                                                          const wire::LogEntry& entry) {
  using builtin::mb::MapKind;
  const bool adds = entry.name == kMapIncrement;
  const bool swaps = entry.name == kMapSwap;
  MapWriteFields write;
  if (!(adds || swaps || entry.name == kMapSet) || reviews() ||
      !write_codec_.Decode(entry.fields, write) || write.lazy ||
      write.value.size() != kPackedNumberBytes) {
    return std::nullopt;
  }
  const auto kind = static_cast<MapKind>(write.value[0]);
  const bool integer = kind == MapKind::Integer;
  const auto held = FindEntry(write.path);
  if (!(integer || kind == MapKind::Double) || !held || held->kind() != kind ||
      write.cell.value_or(held->InCell()) != held->InCell() || !Sees(client, held->InCell())) {
    return std::nullopt;
  }
  // Doubles are kept and compared as their bits.
  const int64_t before = integer ? held->integer() : std::bit_cast<int64_t>(held->real());
  if (swaps &&
      (write.expected.size() != kPackedNumberBytes || write.expected[0] != write.value[0] ||
       state::Load<int64_t>(&write.expected[1]) != before)) {
    return std::nullopt;
  }
  auto after = state::Load<int64_t>(&write.value[1]);
  if (adds && integer && __builtin_add_overflow(before, after, &after)) return std::nullopt;
  if (adds && !integer) after = std::bit_cast<int64_t>(held->real() + std::bit_cast<double>(after));
  if (after != before) {
    builtin::mb::MapEntryEditor row(entry_writer_.Edit(held->Id()));
    integer ? row.set_integer(after) : row.set_real(std::bit_cast<double>(after));
    row.set_writer(static_cast<uint64_t>(client)).set_serial(NextSerial());
  }
  if (!adds) return state::Bytes();
  sum_[0] = write.value[0];
  state::Save(&sum_[1], after);
  return sum_;
}

absl::Status AuthorityMaps::Review(MapEvent event) {
  for (size_t i = 0, count = vetoes.size(); i < count; ++i)
    MB_RETURN_IF_ERROR(vetoes[i](event.Named()));
  if (listening()) unreported_.push_back(std::move(event));
  return absl::OkStatus();
}

void AuthorityMaps::AfterMutation(bool confirmed, absl::FunctionRef<void()> before_listeners) {
  ForgetOldRemovals();
  if (unreported_.empty()) return;
  before_listeners();
  for (MapEvent& event : std::exchange(unreported_, {})) {
    if (confirmed) NotifyListeners(event);
  }
}

void AuthorityMaps::ForgetOldRemovals() {
  if (removals_.size() < 2 * kKeptRemovals) return;
  std::vector<std::pair<uint64_t, EntityId>> by_serial;
  for (const auto removal : removals_) by_serial.emplace_back(removal.serial(), removal.Id());
  std::sort(by_serial.begin(), by_serial.end());
  by_serial.resize(by_serial.size() - kKeptRemovals);
  for (const auto& [serial, id] : by_serial) removals_.Remove(id);
}

absl::Status AuthorityMaps::Write(std::string_view mutator, state::Bytes arguments, OnOutcome done,
                                  const WriteOptions& /*options*/) {
  if (runner_.running())
    return absl::FailedPreconditionError("a mutator or a veto cannot write to a shared map");
  MB_RETURN_IF_ERROR(entry_writer_.CheckRoom(0));
  MB_RETURN_IF_ERROR(runner_.Run({}, mutator, arguments));
  ForgetOldRemovals();
  if (done) done({.result = UnpackValue(runner_.result())});
  return absl::OkStatus();
}

}  // namespace mirrorbus::client
