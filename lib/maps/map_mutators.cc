#include "lib/maps/map_mutators.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/rows/binding.h"
#include "lib/state/hash.h"
#include "lib/writes/packed_value.h"
#include "schemas/status_macros.h"

namespace mirrorbus::client {
namespace {

using builtin::MapBlob;
using builtin::MapEntry;
using builtin::MapInfo;
using builtin::MapRemoval;
using builtin::mb::MapEntryView;
using builtin::mb::MapKind;
using builtin::mb::MapWriteView;
using MaybeValue = std::optional<MapValue>;

absl::StatusOr<MapValue> Sum(const MaybeValue& held, const MapValue& addend) {
  if (!held) return addend;
  if (!CheckAddend(*held).ok())
    return absl::FailedPreconditionError("the key holds something other than a number");
  const auto* a = std::get_if<int64_t>(&*held);
  const auto* b = std::get_if<int64_t>(&addend);
  if (a == nullptr || b == nullptr) {
    return MapValue((a != nullptr ? static_cast<double>(*a) : std::get<double>(*held)) +
                    (b != nullptr ? static_cast<double>(*b) : std::get<double>(addend)));
  }
  int64_t sum = 0;
  if (__builtin_add_overflow(*a, *b, &sum))
    return absl::OutOfRangeError("the sum does not fit a 64-bit integer");
  return MapValue(sum);
}

// One run of one of the mutators.
class MapMutation {
 public:
  MapMutation(Maps& maps, Transaction& tx, const MapWriteView& write,
              std::optional<ClientId> client)
      : maps_(maps), tx_(tx), write_(write), path_(write.path()), client_(client) {
    if (client) writer_ = static_cast<uint64_t>(*client);
  }

  // Checks the path, and finds its entry and the map's cell.
  absl::Status Open() {
    const size_t separator = path_.find(kPathSeparator);
    if (separator == std::string_view::npos)
      return absl::InvalidArgumentError("the write names no map and key");
    name_ = path_.substr(0, separator);
    const std::optional<Cell> asked = write_.cell();
    if (asked) MB_RETURN_IF_ERROR(CheckMapCell(*asked));
    entry_ = tx_.Get<MapEntry>(path_);
    if (entry_) {
      cell_ = entry_->InCell();
    } else {
      MB_RETURN_IF_ERROR(CheckMapName(name_));
      MB_RETURN_IF_ERROR(CheckMapKey(path_.substr(separator + 1)));
      const auto info = tx_.Get<MapInfo>(name_);
      cell_ = info ? info->InCell() : asked.value_or(0);
    }
    if (client_ && !maps_.Sees(*client_, cell_)) {
      return absl::PermissionDeniedError(
          absl::StrCat("map \"", Absl(name_), "\" is in a cell that this client may not see"));
    }
    if (client_ && asked.value_or(cell_) != cell_) {
      return absl::FailedPreconditionError(
          absl::StrCat("map \"", Absl(name_), "\" is in cell ", cell_, ", not in cell ", *asked));
    }
    if (!client_ && asked) MoveToCell(*asked);
    return absl::OkStatus();
  }

  absl::Status Set() {
    MB_ASSIGN_OR_RETURN(const MaybeValue value,
                        Operand(write_.has_value(), write_.value().bytes()));
    return Replace(Held(), value, write_.lazy());
  }

  absl::Status Swap() {
    MB_ASSIGN_OR_RETURN(const MaybeValue expected,
                        Operand(write_.has_expected(), write_.expected().bytes()));
    if (entry_.has_value() != expected.has_value() || !SameValue(Held(), expected))
      return absl::AbortedError("the key does not hold the expected value");
    return Set();
  }

  absl::Status Increment() {
    MB_ASSIGN_OR_RETURN(const MapValue addend, Operand(write_.value().bytes()));
    MB_RETURN_IF_ERROR(CheckAddend(addend));
    const MaybeValue held = Held();
    if (entry_ && !held) return absl::UnavailableError("the key's value is not here");
    MB_ASSIGN_OR_RETURN(const MapValue sum, Sum(held, addend));
    tx_.SetResult(sum);
    return Replace(held, sum, /*lazy=*/false);
  }

  absl::Status Clear() {
    const std::vector<MapEntryView> entries = Entries();
    if (entries.empty()) return absl::OkStatus();
    for (const MapEntryView& entry : entries) {
      if (client_ && maps_.reviews())
        MB_RETURN_IF_ERROR(Review(entry.path(), true, Held(entry), {}));
      Erase(entry.path());
    }
    NoteRemoval(name_);
    Resize(-static_cast<int64_t>(entries.size()));
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<MapValue> Operand(state::Bytes packed) const {
    MaybeValue value = UnpackValue(packed);
    if (!value) return absl::InvalidArgumentError("the write holds a malformed value");
    if (client_ && tx_.is_authority()) MB_RETURN_IF_ERROR(CheckMapValue(*value));
    return *std::move(value);
  }
  absl::StatusOr<MaybeValue> Operand(bool present, state::Bytes packed) const {
    if (!present) return MaybeValue();
    MB_ASSIGN_OR_RETURN(MapValue value, Operand(packed));
    return MaybeValue(std::move(value));
  }

  std::vector<MapEntryView> Entries() const {
    return tx_.Scan<MapEntry>({.prefix = path_.substr(0, name_.size() + 1)});
  }

  // The key's present value. Nothing if it has none, or if it is lazy and this client lacks it.
  MaybeValue Held() const { return entry_ ? Held(*entry_) : std::nullopt; }
  MaybeValue Held(const MapEntryView& entry) const {
    if (entry.kind() != MapKind::Lazy) return InlineValue(entry);
    const auto blob = tx_.Get<MapBlob>(entry.path());
    return blob ? UnpackValue(blob->value().bytes()) : std::nullopt;
  }

  void MoveToCell(Cell cell) {
    if (std::exchange(cell_, cell) != cell) {
      for (const MapEntryView& entry : Entries()) tx_.Edit<MapEntry>(entry.path()).MoveToCell(cell);
      entry_ = tx_.Get<MapEntry>(path_);
    }
    Resize(0);
  }

  void Resize(int64_t growth) {
    const auto info = tx_.Get<MapInfo>(name_);
    const uint64_t size = (info ? info->size() : 0) + growth;
    if (size == 0 && cell_ == 0) {
      tx_.Remove<MapInfo>(name_);
    } else {
      tx_.Put<MapInfo>({.name = std::string(name_), .size = size}, cell_);
    }
  }

  absl::Status Review(std::string_view path, bool existed, const MaybeValue& before,
                      const MaybeValue& after) {
    const ChangeKind kind = !existed ? ChangeKind::kAdded
                            : after  ? ChangeKind::kUpdated
                                     : ChangeKind::kRemoved;
    return maps_.Review(
        {std::string(path), {.kind = kind, .before = before, .after = after, .client = client_}});
  }

  void Erase(std::string_view path) {
    tx_.Remove<MapBlob>(path);
    tx_.Remove<MapEntry>(path);
  }

  void NoteRemoval(std::string_view what) {
    tx_.Put<MapRemoval>({.hash = state::Hash(codec::BytesOf(what)),
                         .writer = writer_,
                         .serial = maps_.NextSerial()},
                        cell_);
  }

  absl::Status CheckRoom(const MaybeValue& held, const MapValue& value, bool lazy) const {
    const size_t bytes = SizeOfValue(value);
    const size_t before = held ? SizeOfValue(*held) : 0;
    size_t rows = entry_ ? 0 : 1;
    if (lazy && (!entry_ || entry_->kind() != MapKind::Lazy)) ++rows;
    const size_t growth = bytes - std::min(bytes, before) + rows * path_.size();
    return maps_.CheckRoom(bytes, growth, rows + (entry_ || tx_.Get<MapInfo>(name_) ? 0 : 1));
  }

  absl::Status Replace(const MaybeValue& held, const MaybeValue& value, bool lazy) {
    if (entry_.has_value() == value.has_value() && SameValue(held, value)) return absl::OkStatus();
    if (value) MB_RETURN_IF_ERROR(CheckRoom(held, *value, lazy));
    if (client_ && maps_.reviews())
      MB_RETURN_IF_ERROR(Review(path_, entry_.has_value(), held, value));
    if (!value) {
      Erase(path_);
      NoteRemoval(path_);
      Resize(-1);
      return absl::OkStatus();
    }
    builtin::mb::MapEntry row{.path = std::string(path_),
                              .kind = static_cast<MapKind>(value->index()),
                              .writer = writer_,
                              .serial = maps_.NextSerial()};
    if (lazy) {
      const state::Bytes packed = write_.value().bytes();
      row.kind = MapKind::Lazy;
      row.integer = static_cast<int64_t>(LazyHash(path_, packed));
      tx_.Put<MapBlob>({.path = row.path}, state::LazyCell(row.integer));
      tx_.Edit<MapBlob>(path_).set_value(packed);
    } else {
      if (entry_ && entry_->kind() == MapKind::Lazy) tx_.Remove<MapBlob>(path_);
      std::visit([&row](const auto& contents) { Fill(row, contents); }, *value);
    }
    tx_.Put<MapEntry>(row, cell_);
    if (entry_) return absl::OkStatus();
    tx_.Remove<MapRemoval>(state::Hash(codec::BytesOf(path_)));
    Resize(1);
    return absl::OkStatus();
  }

  static void Fill(builtin::mb::MapEntry& row, bool value) { row.integer = value ? 1 : 0; }
  static void Fill(builtin::mb::MapEntry& row, int64_t value) { row.integer = value; }
  static void Fill(builtin::mb::MapEntry& row, double value) { row.real = value; }
  static void Fill(builtin::mb::MapEntry& row, const std::string& value) { row.text = value; }
  static void Fill(builtin::mb::MapEntry& row, const JsonText& value) { row.text = value.text; }
  static void Fill(builtin::mb::MapEntry& row, const std::vector<uint8_t>& value) {
    row.bytes = value;
  }

  Maps& maps_;
  Transaction& tx_;
  const MapWriteView write_;
  const std::string_view path_;
  const std::optional<ClientId> client_;
  std::optional<uint64_t> writer_;
  std::string_view name_;
  std::optional<MapEntryView> entry_;
  Cell cell_ = 0;
};

}  // namespace

absl::Status CheckMapCell(Cell cell) {
  return CheckCell(cell, /*allow_private=*/!state::IsLazy(cell));
}

absl::Status CheckAddend(const MapValue& value) {
  if (std::holds_alternative<int64_t>(value) || std::holds_alternative<double>(value))
    return absl::OkStatus();
  return absl::InvalidArgumentError("an increment is an integer or a double");
}

void AddMapMutators(MutatorRunner& runner, Maps& maps) {
  for (const auto& mutator :
       {std::pair(kMapSet, &MapMutation::Set), std::pair(kMapSwap, &MapMutation::Swap),
        std::pair(kMapIncrement, &MapMutation::Increment),
        std::pair(kMapClear, &MapMutation::Clear)}) {
    const auto run = [&runner, &maps, step = mutator.second](Transaction& tx,
                                                             const detail::RowView& write) {
      MapMutation mutation(maps, tx, MapWriteView(write), runner.caller().client);
      MB_RETURN_IF_ERROR(mutation.Open());
      return (mutation.*step)();
    };
    // Applications cannot have taken these names.
    runner.Add(mutator.first, Traits<builtin::MapWrite>::Descriptor(), run).IgnoreError();
  }
}

}  // namespace mirrorbus::client
