#include "lib/client/mirror/mirror_maps.h"

#include "lib/maps/map_mutators.h"
#include "lib/state/hash.h"
#include "lib/writes/packed_value.h"
#include "schemas/invariant.h"

namespace mirrorbus::client {

using builtin::mb::MapEntryView;
using builtin::mb::MapKind;

namespace {

std::optional<ClientId> ClientIn(std::optional<uint64_t> writer) {
  return writer ? std::optional(ClientId{*writer}) : std::nullopt;
}

std::string_view MapOf(std::string_view path) { return path.substr(0, path.find(kPathSeparator)); }

}  // namespace

MirrorMaps::MirrorMaps(BusCore& bus, const bool& closed, const MirrorChannel& subscription,
                       AuthorityClient& client,
                       const std::function<CollectionReader*(state::Bytes)>& reader,
                       std::function<void()> on_wanted)
    : Maps(bus, closed, reader),
      subscription_(subscription),
      client_(client),
      entry_reader_(*reader(Traits<builtin::MapEntry>::Descriptor())),
      blob_reader_(*reader(Traits<builtin::MapBlob>::Descriptor())),
      removals_(*reader(Traits<builtin::MapRemoval>::Descriptor())),
      on_wanted_(std::move(on_wanted)) {
  AddMapMutators(client.runner(), *this);
}

absl::Status MirrorMaps::Write(std::string_view mutator, state::Bytes arguments, OnOutcome done,
                               const WriteOptions& options) {
  return client_.AppendMutation(mutator, arguments, std::move(done), options);
}

void MirrorMaps::Follow(std::optional<std::string_view> name) {
  if (name && !followed_.contains(*name)) followed_.emplace(*name);
  client_.PredictMapsAlways();
  following_ = true;
  entry_reader_.KeepChanges();
  blob_reader_.KeepChanges();
}

void MirrorMaps::Want(std::string_view path, uint64_t hash) {
  Follow(MapOf(path));
  auto found = wanted_.find(path);
  if (found == wanted_.end()) {
    if (wanted_.size() == kMaxLazyValues) Release(std::string(by_use_.begin()->second));
    found = wanted_.emplace(path, LazyValue()).first;
  }
  LazyValue& wanted = found->second;
  by_use_.erase(std::exchange(wanted.used, ++uses_));
  by_use_.emplace(uses_, path);
  MB_INVARIANT(by_use_.size() == wanted_.size() && wanted_.size() <= kMaxLazyValues);
  if (std::exchange(wanted.cell, state::LazyCell(hash)) != state::LazyCell(hash)) on_wanted_();
}

void MirrorMaps::Release(std::string_view path) {
  const auto found = wanted_.find(path);
  if (found == wanted_.end()) return;
  by_use_.erase(found->second.used);
  wanted_.erase(found);
  on_wanted_();
}

std::vector<Cell> MirrorMaps::LazyCells() const {
  std::vector<Cell> cells;
  for (auto use = by_use_.rbegin(); use != by_use_.rend(); ++use)
    cells.push_back(wanted_.find(use->second)->second.cell);
  return cells;
}

void MirrorMaps::CollectChanges(CollectionReader::Changes changes) {
  if (!following_) return;
  std::map<std::string, EarlierKey> touched;
  const auto earlier_of = [&](const detail::RowChange& change) -> EarlierKey* {
    const std::string_view path =
        codec::TextOf(KeyOf(change.before.Exists() ? change.before : change.after));
    if (!listens_to_all() && !followed_.contains(MapOf(path))) return nullptr;
    return &touched[std::string(path)];
  };
  const CollectionReader::Emit on_entry = [&](CollectionReader&, const detail::RowChange& change) {
    EarlierKey* earlier = earlier_of(change);
    if (earlier == nullptr) return;
    if (!change.before.Exists()) {
      // The key's last entity may have been removed just now.
      earlier->existed = earlier->rewritten;
      return;
    }
    const MapEntryView before(change.before);
    if (before.kind() != MapKind::Lazy) earlier->value = InlineValue(before);
    earlier->rewritten = !change.after.Exists() || before.kind() != MapKind::Lazy ||
                         MapEntryView(change.after).kind() != MapKind::Lazy ||
                         before.integer() != MapEntryView(change.after).integer();
  };
  const CollectionReader::Emit on_blob = [&](CollectionReader&, const detail::RowChange& change) {
    EarlierKey* earlier = earlier_of(change);
    if (earlier == nullptr) return;
    earlier->blob_changed = true;
    if (change.before.Exists())
      earlier->value = UnpackValue(builtin::mb::MapBlobView(change.before).value().bytes());
  };
  for (const auto pass : CollectionReader::kPasses) {
    (entry_reader_.*changes)(pass, on_entry);
    (blob_reader_.*changes)(pass, on_blob);
  }
  for (auto& [path, earlier] : touched) {
    if (!earlier.existed || earlier.rewritten || earlier.blob_changed)
      AddEvent(path, std::move(earlier));
  }
}

void MirrorMaps::AddEvent(const std::string& path, EarlierKey earlier) {
  const bool rewritten = earlier.rewritten;
  const auto wanted = wanted_.find(path);
  const bool awaited = wanted != wanted_.end() && wanted->second.awaited;
  if (awaited) earlier = *std::exchange(wanted->second.awaited, std::nullopt);
  const std::optional<MapEntryView> entry = FindEntry(path);
  if (!entry || entry->kind() != MapKind::Lazy) Release(path);
  if (!entry) {
    if (earlier.existed)
      AddRemoval({path, {.kind = ChangeKind::kRemoved, .before = std::move(earlier.value)}});
    return;
  }
  std::optional<MapValue> value = HeldValue(*entry);
  if (earlier.existed && !value) {
    if (!rewritten && !awaited) return;  // Only this mirror's copy of the value went.
    // The change waits for its value, unless there is no room. Then it is reported without it.
    if (wanted_.contains(path) || wanted_.size() < kMaxLazyValues) {
      Want(path, entry->integer());
      wanted_.find(path)->second.awaited = std::move(earlier);
      return;
    }
  } else if (earlier.existed && SameValue(earlier.value, value)) {
    return;
  }
  events_.emplace(entry->serial(), MapEvent(path, {.kind = earlier.existed ? ChangeKind::kUpdated
                                                                           : ChangeKind::kAdded,
                                                   .before = std::move(earlier.value),
                                                   .after = std::move(value),
                                                   .client = ClientIn(entry->writer())}));
}

void MirrorMaps::AddRemoval(MapEvent event) {
  auto removal = removals_.Find(state::Hash(codec::BytesOf(event.path)));
  if (!removal) removal = removals_.Find(state::Hash(codec::BytesOf(MapOf(event.path))));
  if (removal) event.change.client = ClientIn(removal->writer());
  events_.emplace(removal ? removal->serial() : 0, std::move(event));
}

void MirrorMaps::Announce() {
  for (auto& [serial, event] : std::exchange(events_, {})) NotifyListeners(event);
}

}  // namespace mirrorbus::client
