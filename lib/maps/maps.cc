// Also the public SharedMap.
#include "lib/maps/maps.h"

#include <re2/re2.h>
#include <utf8.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/maps/map_mutators.h"
#include "lib/state/hash.h"
#include "lib/writes/packed_value.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {

using builtin::mb::MapEntryView;
using builtin::mb::MapKind;

namespace {

std::string PathOf(std::string_view map, std::string_view key) {
  return std::string(map).append(1, kPathSeparator).append(key);
}

}  // namespace

std::vector<schema::TypePtr> MapCollections() {
  return {BuiltinType<builtin::MapInfo>(), BuiltinType<builtin::MapEntry>(),
          BuiltinType<builtin::MapBlob>(), BuiltinType<builtin::MapRemoval>()};
}

absl::Status CheckMapName(std::string_view name) {
  const auto is_control = [](uint8_t byte) { return byte < 0x20 || byte == 0x7F; };
  if (!name.empty() && name.size() <= 255 && std::none_of(name.begin(), name.end(), is_control) &&
      utf8::is_valid(name)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      "a map's name has 1 to 255 bytes of UTF-8, and no control characters");
}

absl::Status CheckMapKey(std::string_view key) {
  if (key.size() <= kMaxMapKeyBytes && utf8::is_valid(key)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("a map's key has at most ", kMaxMapKeyBytes, " bytes of UTF-8"));
}

uint64_t LazyHash(std::string_view path, state::Bytes packed) {
  return state::Hash(packed, state::Hash(codec::BytesOf(path)));
}

std::optional<MapValue> InlineValue(const MapEntryView& entry) {
  switch (entry.kind()) {
    case MapKind::Bool:
      return MapValue(entry.integer() != 0);
    case MapKind::Integer:
      return MapValue(entry.integer());
    case MapKind::Double:
      return MapValue(entry.real());
    case MapKind::String:
      return MapValue(std::string(entry.text()));
    case MapKind::Bytes: {
      const state::Bytes bytes = entry.bytes().bytes();
      return MapValue(std::vector<uint8_t>(bytes.begin(), bytes.end()));
    }
    case MapKind::Json:
      return MapValue(JsonText{std::string(entry.text())});
    default:
      return std::nullopt;
  }
}

const MapChange& MapEvent::Named() {
  const std::string_view whole = path;
  change.map = whole.substr(0, whole.find(kPathSeparator));
  change.key = whole.substr(std::min(change.map.size() + 1, whole.size()));
  return change;
}

Maps::Maps(BusCore& bus, const bool& closed, const MutatorRunner::FindTarget& target)
    : bus_(bus),
      closed_(closed),
      infos_(*target(Traits<builtin::MapInfo>::Descriptor())),
      entries_(*target(Traits<builtin::MapEntry>::Descriptor())),
      blobs_(*target(Traits<builtin::MapBlob>::Descriptor())) {}

absl::StatusOr<SharedMap> Maps::Open(std::string_view name, const MapOptions& options) {
  MB_RETURN_IF_ERROR(CheckMapName(name));
  MB_RETURN_IF_ERROR(CheckMapCell(options.cell.value_or(0)));
  if (options.lazy) Follow(name);
  return SharedMap(*this, name, options);
}

void Maps::Listen(std::optional<std::string_view> name, OnMapChange callback) {
  (name ? on_change_[std::string(*name)] : on_any_change_).push_back(std::move(callback));
  Follow(name);
}

void Maps::Tell(MapEvent& event) {
  const MapChange& change = event.Named();
  if (const auto found = on_change_.find(change.map); found != on_change_.end())
    bus_.Notify(found->second, closed_, change);
  bus_.Notify(on_any_change_, closed_, change);
}

std::optional<MapEntryView> Maps::FindEntry(std::string_view path) const {
  const detail::RowView row = entries_.rows().FindKey(codec::BytesOf(path));
  return row.Exists() ? std::optional(MapEntryView(row)) : std::nullopt;
}

std::optional<MapValue> Maps::HeldValue(const MapEntryView& entry) const {
  if (entry.kind() != MapKind::Lazy) return InlineValue(entry);
  const detail::RowView blob = blobs_.rows().FindKey(codec::BytesOf(entry.path()));
  return blob.Exists() ? UnpackValue(builtin::mb::MapBlobView(blob).value().bytes()) : std::nullopt;
}

absl::Status Maps::Submit(const SharedMap& map, std::string_view mutator, const Operands& operands,
                          OnOutcome done, const WriteOptions& options) {
  using Field = builtin::mb::MapWriteField;
  const auto set = [this](Field field, state::Bytes value) {
    arguments_.Set(static_cast<size_t>(field), value);
  };
  MB_RETURN_IF_ERROR(CheckMapKey(operands.key));
  const std::string path = PathOf(map.name_, operands.key);
  arguments_.Clear();
  set(Field::path, codec::BytesOf(path));
  for (const auto& [field, value] :
       {std::pair(Field::expected, operands.expected), std::pair(Field::value, operands.value)}) {
    if (value == nullptr) continue;
    MB_RETURN_IF_ERROR(CheckMapValue(*value));
    PackValue(*value, packed_);
    set(field, packed_);
  }
  if (map.options_.cell)
    set(Field::cell, codec::Saved<codec::Optional<codec::Plain<Cell>>>(map.options_.cell));
  if (map.options_.lazy && operands.value != nullptr && mutator != kMapIncrement) {
    set(Field::lazy, codec::Saved<codec::Plain<bool>>(true));
    // So that the value is still here when the write is confirmed.
    Want(path, LazyHash(path, packed_));
  }
  return Write(mutator, arguments_, std::move(done), options);
}

}  // namespace mirrorbus::client

namespace mirrorbus {

std::optional<MapValue> SharedMap::Get(std::string_view key) const {
  maps_->Refresh();
  const std::string path = client::PathOf(name_, key);
  const auto entry = maps_->FindEntry(path);
  if (!entry) return std::nullopt;
  if (entry->kind() == builtin::mb::MapKind::Lazy) maps_->Want(path, entry->integer());
  return maps_->HeldValue(*entry);
}

absl::StatusOr<MapValue> SharedMap::Fetch(std::string_view key, Duration timeout) const {
  const std::string wanted(key);  // Polling may move what it refers to.
  std::optional<MapValue> value;
  const auto status = maps_->bus_.WaitFor(timeout, [&]() -> std::optional<absl::Status> {
    value = Get(wanted);
    if (value || !maps_->status().ok()) return maps_->status();
    if (Contains(wanted)) return std::nullopt;
    return absl::NotFoundError(absl::StrCat("map \"", name_, "\" has no such key"));
  });
  if (value) return *std::move(value);
  return status.value_or(maps_->bus_.NoAnswer());
}

bool SharedMap::Contains(std::string_view key) const {
  maps_->Refresh();
  return maps_->FindEntry(client::PathOf(name_, key)).has_value();
}

size_t SharedMap::size() const {
  maps_->Refresh();
  const detail::RowView info = maps_->infos_.rows().FindKey(codec::BytesOf(name_));
  return info.Exists() ? builtin::mb::MapInfoView(info).size() : 0;
}

std::vector<std::pair<std::string, std::optional<MapValue>>> SharedMap::Entries() const {
  maps_->Refresh();
  std::vector<std::pair<std::string, std::optional<MapValue>>> entries;
  const std::string prefix = client::PathOf(name_, "");
  const client::KeyOrder& order = maps_->entries_.Order();
  for (auto path = order.lower_bound(prefix); path != order.end() && path->starts_with(prefix);
       ++path) {
    if (const auto entry = maps_->FindEntry(*path))
      entries.emplace_back(path->substr(prefix.size()), maps_->HeldValue(*entry));
  }
  return entries;
}

absl::Status SharedMap::Put(std::string_view key, const MapValue& value, OnOutcome done,
                            const WriteOptions& options) const {
  return maps_->Submit(*this, client::kMapSet, {key, &value}, std::move(done), options);
}

absl::Status SharedMap::Remove(std::string_view key, OnOutcome done,
                               const WriteOptions& options) const {
  return maps_->Submit(*this, client::kMapSet, {key}, std::move(done), options);
}

absl::Status SharedMap::Clear(OnOutcome done, const WriteOptions& options) const {
  return maps_->Submit(*this, client::kMapClear, {}, std::move(done), options);
}

absl::Status SharedMap::Increment(std::string_view key, const MapValue& by, OnOutcome done,
                                  const WriteOptions& options) const {
  MB_RETURN_IF_ERROR(client::CheckAddend(by));
  return maps_->Submit(*this, client::kMapIncrement, {key, &by}, std::move(done), options);
}

absl::Status SharedMap::CompareAndSet(std::string_view key, const std::optional<MapValue>& expected,
                                      const std::optional<MapValue>& desired, OnOutcome done,
                                      const WriteOptions& options) const {
  return maps_->Submit(*this, client::kMapSwap,
                       {key, desired ? &*desired : nullptr, expected ? &*expected : nullptr},
                       std::move(done), options);
}

void SharedMap::OnChange(OnMapChange callback) const { maps_->Listen(name_, std::move(callback)); }

absl::Status SharedMap::OnChange(std::string_view pattern, OnMapChange callback) const {
  RE2::Options options(RE2::Quiet);
  options.set_dot_nl(true);
  const auto expression = std::make_shared<RE2>(std::string(pattern), options);
  if (!expression->ok())
    return absl::InvalidArgumentError(absl::StrCat("bad pattern for keys: ", expression->error()));
  OnChange([expression, callback = std::move(callback)](const MapChange& change) {
    if (RE2::FullMatch({change.key.data(), change.key.size()}, *expression)) callback(change);
  });
  return absl::OkStatus();
}

}  // namespace mirrorbus
