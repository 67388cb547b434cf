// The public SharedMap, which is the same for a mirror and for the authority.
#include "mirrorbus/shared_map.h"

#include <re2/re2.h>

#include "absl/strings/str_cat.h"
#include "lib/maps/map_mutators.h"
#include "lib/maps/maps.h"
#include "schemas/status_macros.h"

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
