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
  MB_RETURN_IF_ERROR(CheckMapKey(operands.key));
  path_.assign(map.name_).push_back(kPathSeparator);
  MapWriteFields write{.path = path_.append(operands.key), .cell = map.options_.cell};
  if (operands.expected != nullptr) {
    MB_RETURN_IF_ERROR(CheckMapValue(*operands.expected));
    PackValue(*operands.expected, packed_expected_);
    write.expected = packed_expected_;
  }
  if (operands.value != nullptr) {
    MB_RETURN_IF_ERROR(CheckMapValue(*operands.value));
    PackValue(*operands.value, packed_value_);
    write.value = packed_value_;
    write.lazy = map.options_.lazy && mutator != kMapIncrement;
  }
  MB_ASSIGN_OR_RETURN(const state::Bytes arguments, write_codec_.Encode(write));
  // The mirror asks for a lazy value now, so that it still has it when the write is confirmed.
  if (write.lazy) Want(write.path, LazyHash(write.path, write.value));
  return Write(mutator, arguments, std::move(done), options);
}

}  // namespace mirrorbus::client
