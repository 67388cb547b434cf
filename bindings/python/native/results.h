// C++ results as plain Python values and tuples.
#pragma once

#include <limits>
#include <variant>

#include "bindings/python/native/handle.h"
#include "mirrorbus/bus.h"
#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::python {

// Defined last, where it sees every overload of Py.
template <class... T>
nb::object Tuple(const T&... members);

template <class T>
  requires std::is_arithmetic_v<T>
nb::object Py(T number) {
  return nb::cast(number);
}
template <class T>
  requires std::is_enum_v<T>
nb::object Py(T value) {
  return nb::int_(static_cast<uint64_t>(value));
}
inline nb::object Py(const std::string& text) { return Text(text); }
// Seconds. The longest duration stands for "never".
inline nb::object Py(Duration time) {
  return nb::float_(time == Duration::max() ? std::numeric_limits<double>::infinity()
                                            : std::chrono::duration<double>(time).count());
}
inline nb::object Py(PublisherTime time) { return nb::int_(time.time_since_epoch().count()); }
inline nb::object Py(EntityId id) { return nb::int_(id.bits()); }
inline nb::object Py(const detail::RowView& row) { return nb::cast(detail::RowView(row)); }
inline nb::object Py(const detail::RowChange& change) {
  return nb::cast(detail::RowChange(change));
}

// JSON is a tuple of its text.
inline nb::object Py(const MapValue& value) {
  if (const auto* json = std::get_if<JsonText>(&value)) return Tuple(json->text);
  if (const auto* text = std::get_if<std::string>(&value)) return Py(*text);
  if (const auto* bytes = std::get_if<std::vector<uint8_t>>(&value))
    return nb::bytes(bytes->data(), bytes->size());
  if (const auto* flag = std::get_if<bool>(&value)) return Py(*flag);
  if (const auto* whole = std::get_if<int64_t>(&value)) return Py(*whole);
  return Py(std::get<double>(value));
}

inline nb::object Py(const LobbyEntry& entry) {
  return Tuple(entry.client, entry.player, entry.connected);
}
inline nb::object Py(const TopicInfo& t) {
  return Tuple(t.name, t.has_publisher, t.types, t.commit, t.entities, t.subscribers);
}
inline nb::object Py(const Applicant& a) {
  return Tuple(a.ticket, a.user, a.client, a.credential, a.claims, a.topic);
}
inline nb::object Py(const RepairReport::Entity& entity) { return Tuple(entity.type, entity.id); }
inline nb::object Py(const RepairReport& r) {
  return Tuple(r.method, r.missing, r.extra, r.different);
}
inline nb::object Py(const CommitInfo& c) {
  return Tuple(c.number, c.tick, c.digest, c.time.time_since_epoch().count());
}
inline nb::object Py(const EventInfo& e) {
  return Tuple(e.cell, e.commit, e.tick, e.time, e.lifetime);
}
inline nb::object Py(const TierStatus& tier) { return Tuple(tier.commit, tier.age); }
inline nb::object Py(const MirrorStats& s) {
  return Tuple(s.frames, s.bytes, s.frames_lost, s.frames_refused, s.frames_dropped, s.stale_refs,
               s.divergences, s.baselines, s.repairs, s.range_repairs, s.frames_abandoned);
}
inline nb::object Py(const LinkStats& l) {
  return Tuple(l.round_trip, l.send_rate, l.receive_rate, l.bytes_sent, l.bytes_received);
}
inline nb::object Py(const ClientLink& link) { return Tuple(link.round_trip, link.lag); }
inline nb::object Py(const MapChange& c) {
  return Tuple(c.kind, std::string(c.map), std::string(c.key), c.before, c.after, c.client);
}
inline nb::object Py(const Outcome& o) {
  return Tuple(o.fate, o.reason.code(), std::string(o.reason.message()), o.result, o.replaced);
}
inline nb::object Py(const PendingWrite& write) {
  return Tuple(write.number, write.name, write.mutation, write.sent, write.map, write.key,
               MapValue(write.arguments));
}
inline nb::object Py(const UnconfirmedWrite& each) { return Tuple(each.write, each.outcome); }
inline nb::object Py(const absl::Status& status) {
  Check(status);
  return nb::none();
}

template <class T>
nb::object Py(const std::optional<T>& value) {
  return value ? Py(*value) : nb::none();
}
template <class T>
nb::object Py(const std::vector<T>& items) {
  nb::list list;
  for (const T& item : items) list.append(Py(item));
  return list;
}
template <class... T>
nb::object Tuple(const T&... members) {
  return nb::make_tuple(Py(members)...);
}

inline nb::bytes DescriptorOf(const schema::EntityType& type) {
  return nb::bytes(type.descriptor.data(), type.descriptor.size());
}

}  // namespace mirrorbus::python
