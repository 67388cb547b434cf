#include "lib/maps/maps.h"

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

void Maps::NotifyListeners(MapEvent& event) {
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
