// What generated views, editors and traits call. Not for applications. A field is named by its
// place in the program's type.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mirrorbus/detail/codec.h"
#include "mirrorbus/detail/row.h"

namespace mirrorbus::codec {

using detail::Record;
using detail::RowEditor;
using detail::RowView;

template <FixedSize Codec>
inline typename Codec::Value Get(const RowView& row, size_t field) {
  return Codec::Load(row.Fixed(field));
}

inline bool Has(const RowView& row, size_t field) { return row.Stored(field).has_value(); }

inline std::string_view GetText(const RowView& row, size_t field) {
  return TextOf(row.Stored(field).value_or(Bytes()));
}

template <FixedSize Codec>
VectorView<Codec> GetVector(const RowView& row, size_t field) {
  return VectorView<Codec>(row.Stored(field).value_or(Bytes()));
}

// `Member` is the codec's value, perhaps optional or boxed.
template <class Codec, class Member>
Member GetNested(const RowView& row, size_t field) {
  const MaybeBytes stored = row.Stored(field);
  return stored ? Member(Codec::Read(*stored, 1)) : Member();
}

// False, and the editor's failure, if a quantiser does not accept the value.
template <class Codec>
inline bool Accepted(const RowEditor& row, size_t field, const auto& value) {
  return InRange<Codec>(
      value, [&row, field](const Quantiser&, double number) { row.FailRange(field, number); });
}

template <FixedSize Codec>
[[gnu::always_inline]] inline void Set(RowEditor& row, size_t field,
                                       const typename Codec::Value& value) {
  if (!Accepted<Codec>(row, field, value)) return;
  row.StoreFixed<Codec::kSize>(field, Saved<Codec>(value).data());
  if constexpr (requires { Layout<typename Codec::Value>::kSize; }) row.MarkPresent(field);
}

inline void SetText(RowEditor& row, size_t field, std::string_view value) {
  row.Store(field, BytesOf(value));
}

inline void Clear(RowEditor& row, size_t field) { row.Store(field, std::nullopt); }

// Valid until the thread's next Encoder.
template <FixedSize Codec>
Bytes StoredItems(Items<typename Codec::Value> items) {
  if constexpr (Packed<Codec>::kVerbatim) {
    return {reinterpret_cast<const uint8_t*>(items.data()), Packed<Codec>::SizeOf(items)};
  } else {
    Encoder out;
    Packed<Codec>::Write(out, items);
    return out.bytes();
  }
}

// Stays out of range, for the store to refuse, where the product would wrap.
template <FixedSize Codec>
size_t ByteCount(size_t elements) {
  return std::min(elements, std::numeric_limits<size_t>::max() / 2 / Codec::kSize) * Codec::kSize;
}

template <FixedSize Codec>
void SetVector(RowEditor& row, size_t field, Items<typename Codec::Value> items) {
  if (Accepted<Packed<Codec>>(row, field, items)) row.Store(field, StoredItems<Codec>(items));
}

template <FixedSize Codec>
void SetElement(RowEditor& row, size_t field, size_t index, const typename Codec::Value& value) {
  if (Accepted<Codec>(row, field, value))
    row.StoreRange(field, ByteCount<Codec>(index), Saved<Codec>(value));
}

template <FixedSize Codec>
void SetRange(RowEditor& row, size_t field, size_t first, Items<typename Codec::Value> items) {
  if (Accepted<Packed<Codec>>(row, field, items))
    row.StoreRange(field, ByteCount<Codec>(first), StoredItems<Codec>(items));
}

template <FixedSize Codec>
void Resize(RowEditor& row, size_t field, size_t size) {
  const size_t before = GetVector<Codec>(row, field).size();
  row.StoreSize(field, ByteCount<Codec>(size));
  // New elements are 0, whose quantised code may be other than zero bytes.
  const auto zero = Saved<Codec>({});
  if (zero == decltype(zero){}) return;
  const size_t after = GetVector<Codec>(row, field).size();
  if (after <= before) return;
  Encoder fill;
  for (size_t i = before; i < after; ++i) fill.Append(zero);
  row.StoreRange(field, before * Codec::kSize, fill.bytes());
}

// An empty union makes the field absent.
template <class Codec>
void SetNested(RowEditor& row, size_t field, const typename Codec::Value& value,
               const char* name_if_required = nullptr) {
  Encoder out;
  const auto* present = Present<Codec>(value);
  if (present != nullptr) {
    Codec::Write(out, *present);
  } else if (name_if_required != nullptr) {
    out.FailRequired(name_if_required);
  }
  if (!out.status().ok()) return row.Fail(out.status());
  row.Store(field, present != nullptr ? MaybeBytes(out.bytes()) : std::nullopt);
}

template <class T>
T ToValue(const RowView& row) {
  T value{};
  size_t index = 0;
  Layout<T>::Fields(
      [&]<class Codec, class Member>([[maybe_unused]] FieldSpec<Codec> field, Member T::*member) {
        if constexpr (FixedSize<Codec>) {
          if (const auto flag = AbsenceFlag<T>(field.id)) value.*flag = !Has(row, index);
          value.*member = Get<Codec>(row, index++);
        } else {
          value.*member = GetNested<Codec, Member>(row, index++);
        }
      });
  return value;
}

absl::Status RequiredFieldError(const char* field);
// Updates `status`.
void FailRange(absl::Status& status, const char* field, const Quantiser& quantiser, double number);

template <class T>
absl::Status Encode(const T& value, Record& record) {
  absl::Status status;
  size_t next = 0;
  Layout<T>::Fields([&]<class Codec>(FieldSpec<Codec> field, auto member) {
    const size_t index = next++;
    [[maybe_unused]] const auto fail = [&status, name = field.name](const Quantiser& quantiser,
                                                                    double number) {
      FailRange(status, name, quantiser, number);
    };
    if constexpr (FixedSize<Codec>) {
      if (!InRange<Codec>(value.*member, fail)) return;
      if (IsAbsent<Codec>(value, field.id, value.*member)) return record.Set(index, std::nullopt);
      Codec::Save(record.Reserve(index, Codec::kSize), value.*member);
    } else if (const auto* present = Present<Codec>(value.*member); present == nullptr) {
      if (field.rule == Rule::kRequired) status.Update(RequiredFieldError(field.name));
      record.Set(index, std::nullopt);
    } else if constexpr (std::is_same_v<Codec, Text>) {
      record.Set(index, BytesOf(*present));
    } else if constexpr (requires { Codec::kVerbatim; }) {
      if (!InRange<Codec>(*present, fail)) return;
      Codec::SaveAll(record.Reserve(index, Codec::SizeOf(*present)), *present);
    } else {
      Encoder out;
      Codec::Write(out, *present);
      status.Update(out.status());
      record.Set(index, out.bytes());
    }
  });
  return status;
}

// The getter is passed in so that mirrorbus_values links without the store.
using StoredGetter = MaybeBytes (RowView::*)(size_t) const;
absl::StatusOr<std::vector<uint8_t>> ToFlatBuffer(const RowView& row,
                                                  StoredGetter stored = &RowView::Stored);

// Reads FlatBuffers of one entity type.
class FlatBufferEncoder {
 public:
  explicit FlatBufferEncoder(Bytes descriptor);
  absl::Status Encode(Bytes buffer, Record& record) const;

 private:
  absl::StatusOr<std::shared_ptr<const schema::EntityType>> type_;
};

}  // namespace mirrorbus::codec
