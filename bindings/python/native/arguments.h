// Python arguments as C++ values.
#pragma once

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/python/native/codec.h"
#include "mirrorbus/bus.h"

namespace mirrorbus::python {

inline std::optional<MapValue> MapValueIn(nb::handle value) {
  if (value.is_none()) return std::nullopt;
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::int_>(value)) return nb::cast<int64_t>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (nb::isinstance<nb::tuple>(value)) return JsonText{BytesIn(value[0])};
  const std::string bytes = BytesIn(value);
  if (nb::isinstance<nb::str>(value)) return bytes;
  return std::vector<uint8_t>(bytes.begin(), bytes.end());
}

// None, or a code and a message.
inline absl::Status StatusIn(const nb::object& verdict) {
  if (verdict.is_none()) return absl::OkStatus();
  return {static_cast<absl::StatusCode>(nb::cast<int>(verdict[0])), BytesIn(verdict[1])};
}

inline Duration DurationIn(double seconds) {
  if (!(seconds >= 0)) throw nb::value_error("a time in seconds cannot be negative");
  return std::chrono::ceil<Duration>(std::chrono::duration<double>(std::min(seconds, 1e9)));
}

inline std::optional<Duration> DurationIn(std::optional<double> seconds) {
  return seconds ? std::optional(DurationIn(*seconds)) : std::nullopt;
}

// A timeout or None, the text of `latest`, and `with_moment`.
inline WriteOptions WriteOptionsIn(nb::handle options) {
  return {DurationIn(nb::cast<std::optional<double>>(options[0])), BytesIn(options[1]),
          nb::cast<bool>(options[2])};
}

// A cell, a client and a lifetime, each of which may be None.
inline EmitOptions EmitOptionsIn(nb::handle given) {
  EmitOptions options{.lifetime = DurationIn(nb::cast<std::optional<double>>(given[2]))};
  std::optional<uint64_t> client;
  if (!nb::try_cast(given[0], options.cell) || !nb::try_cast(given[1], client))
    throw nb::type_error("an event's cell or client is an integer from 0 to 2**64 - 1");
  if (client) options.client = ClientId{*client};
  return options;
}

// Each tier's cells and rate.
using PlainTiers = std::vector<std::pair<std::vector<Cell>, double>>;

inline std::vector<Tier> TiersIn(PlainTiers&& plain) {
  std::vector<Tier> tiers;
  tiers.reserve(plain.size());
  for (auto& [cells, max_rate] : plain) tiers.push_back({std::move(cells), max_rate});
  return tiers;
}

// Sets C++ options from the attributes or keyword arguments of the same names.
class OptionReader {
 public:
  explicit OptionReader(nb::dict given) : given_(std::move(given)) {}

  template <class T>
  const OptionReader& operator()(const char* name, T& option) const {
    if (!given_.contains(name)) return *this;
    const nb::object value = given_[name];
    if constexpr (std::is_same_v<T, Duration>) {
      double seconds = 0;
      (*this)(name, seconds);
      option = DurationIn(seconds);
    } else if (!nb::try_cast(value, option)) {
      throw nb::type_error(
          absl::StrCat("the option ", name, " cannot be this ", Py_TYPE(value.ptr())->tp_name)
              .c_str());
    }
    return *this;
  }

 private:
  nb::dict given_;
};

inline std::vector<schema::TypePtr> TypesIn(const nb::list& codecs) {
  std::vector<schema::TypePtr> types;
  for (const nb::handle codec : codecs) types.push_back(nb::cast<const Codec&>(codec).type_ptr());
  return types;
}

inline detail::Record RecordIn(const Codec& codec, nb::handle value) {
  detail::Record record;
  codec.Encode(value, record);
  return record;
}

}  // namespace mirrorbus::python
