// Compares a generated aggregate with a publisher's row, and writes it there. Not for applications.
#pragma once

#include <algorithm>
#include <array>
#include <type_traits>

#include "mirrorbus/detail/codec.h"
#include "mirrorbus/detail/row.h"

namespace mirrorbus::codec {

using detail::Binding;
using detail::Difference;

template <class Codec>
concept HoldsStruct = requires { Layout<typename Codec::Value>::kSize; };
template <class Codec>
concept PackedVector = requires { Codec::kVerbatim; };

template <class Codec>
inline bool IsInRange(const auto& value) {
  return InRange<Codec>(value, [](const Quantiser&, double) {});
}

inline Difference CompareBytes(const Binding& binding, const uint8_t* row, size_t field,
                               Bytes value) {
  if (value.size() > detail::kMaxShortBytes) return detail::CompareLong(binding, row, field, value);
  return detail::HoldsShort(row + binding.places[field].offset, value) ? Difference::kNone
                                                                       : Difference::kDirect;
}

// Of a string, or of a vector that has passed InRange. Valid until the thread's next Encoder.
template <class Codec>
inline Bytes StoredBytes(const typename Codec::Value& value) {
  if constexpr (!PackedVector<Codec>) {
    return BytesOf(value);
  } else if constexpr (Codec::kVerbatim) {
    return {reinterpret_cast<const uint8_t*>(value.data()), Codec::SizeOf(value)};
  } else {
    Encoder out;
    Codec::Write(out, value);
    return out.bytes();
  }
}

// For a vector, a table or a union that is present.
template <class Codec>
[[gnu::noinline]] Difference CompareEncoded(const Binding& binding, const uint8_t* row,
                                            size_t field, const typename Codec::Value& value) {
  if constexpr (PackedVector<Codec>) {
    if (!IsInRange<Codec>(value)) return Difference::kNeedsRecord;
    return CompareBytes(binding, row, field, StoredBytes<Codec>(value));
  } else {
    Encoder out;
    Codec::Write(out, value);
    return out.status().ok() && CompareBytes(binding, row, field, out.bytes()) == Difference::kNone
               ? Difference::kNone
               : Difference::kNeedsRecord;
  }
}

// The row's table must have all the fields of T. It may be the blank row.
template <class T>
[[gnu::flatten]] inline Difference CompareRow(const Binding& binding, const uint8_t* row,
                                              const T& value) {
  const Binding::FieldPlace* const places = binding.places.data();
  uint64_t bits = 0;
  Difference most = Difference::kNone;
  size_t next = 0;
  Layout<T>::Fields([&]<class Codec>([[maybe_unused]] FieldSpec<Codec> field, auto member) {
    const size_t index = next++;
    const uint8_t* at = row + places[index].offset;
    if constexpr (FixedSize<Codec>) {
      if (!IsInRange<Codec>(value.*member)) [[unlikely]] {
        most = Difference::kNeedsRecord;
        return;
      }
      bits |= detail::DifferingBits<Codec::kSize>(at, Saved<Codec>(value.*member).data());
      if constexpr (HoldsStruct<Codec>) {
        if (const uint32_t absence = places[index].absence_offset)
          bits |= (row[absence] != 0) != IsAbsent<Codec>(value, field.id, value.*member);
      }
    } else if (const auto* present = Present<Codec>(value.*member); present == nullptr) {
      constexpr bool kNested = !PackedVector<Codec> && !std::is_same_v<Codec, Text>;
      if (field.rule == Rule::kRequired || (kNested && *at != 0)) most = Difference::kNeedsRecord;
      bits |= *at;
    } else if constexpr (std::is_same_v<Codec, Text>) {
      most = std::max(most, CompareBytes(binding, row, index, BytesOf(*present)));
    } else {
      most = std::max(most, CompareEncoded<Codec>(binding, row, index, *present));
    }
  });
  return bits != 0 ? std::max(most, Difference::kDirect) : most;
}

// For a value that CompareRow has not found to need a Record, and a row that is in the journal.
template <class T>
[[gnu::flatten, gnu::noinline]] void WriteRow(const Binding& binding, uint8_t* row,
                                              const T& value) {
  const Binding::FieldPlace* const places = binding.places.data();
  uint32_t written = 0;
  size_t next = 0;
  Layout<T>::Fields(
      [&]<class Codec>([[maybe_unused]] FieldSpec<Codec> field, [[maybe_unused]] auto member) {
        const size_t index = next++;
        [[maybe_unused]] uint8_t* at = row + places[index].offset;
        if constexpr (FixedSize<Codec>) {
          const auto stored = Saved<Codec>(value.*member);
          if constexpr (HoldsStruct<Codec>) {
            const uint32_t absence = places[index].absence_offset;
            const bool absent = IsAbsent<Codec>(value, field.id, value.*member);
            if (absence != 0 && (absent || row[absence] != 0))
              return detail::StoreField(binding, row, index, absent ? MaybeBytes() : stored);
          }
          if (detail::DifferingBits<Codec::kSize>(at, stored.data()) == 0) return;
          written |= places[index].written_bit;
          std::memcpy(at, stored.data(), Codec::kSize);
        } else if constexpr (PackedVector<Codec> || std::is_same_v<Codec, Text>) {
          if (const auto* present = Present<Codec>(value.*member)) {
            const Bytes stored = StoredBytes<Codec>(*present);
            if (stored.size() > detail::kMaxShortBytes || !detail::HoldsShort(at, stored))
              detail::StoreField(binding, row, index, stored);
          } else if (*at != 0) {
            detail::StoreField(binding, row, index, std::nullopt);
          }
        }
      });
  detail::Save(row + detail::kRowWritten,
               detail::Load<uint32_t>(row + detail::kRowWritten) | written);
}

}  // namespace mirrorbus::codec
