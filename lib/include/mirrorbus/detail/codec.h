// Codecs convert between generated C++ types and stored forms. Not for applications.
//
// Each has a `Value`. One of fixed size has kSize, Load, and Save, which expects zeroed room. The
// others have Read, which is safe on any bytes, and Write. Save and Write take only values that
// have passed InRange.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "absl/status/status.h"
#include "mirrorbus/detail/nested.h"
#include "mirrorbus/detail/quantiser.h"
#include "mirrorbus/detail/quaternion.h"
#include "mirrorbus/detail/row.h"
#include "mirrorbus/values.h"

namespace mirrorbus::codec {

using detail::Bytes;
using detail::MaybeBytes;
using schema::Quantiser;

// Generated code specialises this.
//   struct  kSize, kFloats, and Members(value, visit), which calls visit(member, offset)
//   table   Fields(visit), which calls visit(FieldSpec<Codec>, member pointer) in order of id; and
//           AbsenceFlag(id), if it has structs that may be absent
//   union   Members(visit), which calls visit(tag, Codec)
template <class T>
struct Layout;

enum class Rule { kNone, kRequired, kHasDefault };

template <class Codec>
struct FieldSpec {
  uint16_t id;
  const char* name;
  Rule rule = Rule::kNone;
};

template <class Codec>
concept FixedSize = requires { Codec::kSize; };

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

// Whether a codec's values are, or directly hold, quantised floats.
template <class Codec>
inline constexpr bool kIsQuantised = false;

// False if a quantiser does not accept a number in the value, after a call of fail(quantiser,
// number).
template <class Codec>
inline bool InRange(const auto& value, const auto& fail) {
  if constexpr (kIsQuantised<Codec>) {
    return Codec::InRange(value, fail);
  } else {
    return true;
  }
}

template <class T>
constexpr size_t PlainSize() {
  if constexpr (Scalar<T>) {
    return sizeof(T);
  } else {
    return Layout<T>::kSize;
  }
}

// Calls visit(scalar, offset) for each scalar of a value, in order.
template <class Value, class Visit>
inline void ForEachScalar(Value& value, size_t offset, const Visit& visit) {
  using T = std::remove_const_t<Value>;
  if constexpr (Scalar<T>) {
    visit(value, offset);
  } else {
    Layout<T>::Members(value,
                       [&](auto& member, size_t at) { ForEachScalar(member, offset + at, visit); });
  }
}

template <class T, size_t kLength>
struct Layout<std::array<T, kLength>> {
  static void Members(auto& value, const auto& visit) {
    for (size_t i = 0; i < kLength; ++i) visit(value[i], i * PlainSize<T>());
  }
};

// A ulong field with (entity_ref).
template <class T>
struct Layout<EntityRef<T>> {
  static constexpr size_t kSize = sizeof(uint64_t);
  static void Members(auto& value, const auto& visit) {
    visit(value.slot, 0);
    visit(value.generation, sizeof value.slot);
  }
};

// A scalar, an enum, a struct or an EntityRef.
template <class T>
struct Plain {
  using Value = T;
  static constexpr size_t kSize = PlainSize<T>();

  static T Load(const uint8_t* from) {
    T value{};
    ForEachScalar(value, 0, [from]<class S>(S& scalar, size_t at) {
      if constexpr (std::is_same_v<S, bool>) {
        scalar = from[at] != 0;
      } else {
        scalar = detail::Load<S>(from + at);
      }
    });
    return value;
  }
  static void Save(uint8_t* to, const T& value) {
    ForEachScalar(value, 0, [to](auto scalar, size_t at) { detail::Save(to + at, scalar); });
  }
};

// A float, or a struct of them.
template <class T, const Quantiser& kQuantiser>
struct Quantised {
  using Value = T;
  static constexpr size_t kCodeSize = kQuantiser.size();
  static constexpr size_t kSize = [] {
    if constexpr (Scalar<T>) {
      return kCodeSize;
    } else {
      return kCodeSize * Layout<T>::kFloats;
    }
  }();

  static T Load(const uint8_t* from) {
    T value{};
    ForEachScalar(value, 0, [&from]<class S>(S& scalar, size_t) {
      uint32_t code = 0;
      std::memcpy(&code, from, kCodeSize);
      scalar = static_cast<S>(kQuantiser.Decode(code));
      from += kCodeSize;
    });
    return value;
  }
  static void Save(uint8_t* to, const T& value) {
    ForEachScalar(value, 0, [&to](auto scalar, size_t) {
      const uint32_t code =
          kQuantiser.clamps() ? kQuantiser.Encode(scalar) : kQuantiser.EncodeNumber(scalar);
      std::memcpy(to, &code, kCodeSize);
      to += kCodeSize;
    });
  }
  static bool InRange(const T& value, const auto& fail) {
    bool accepted = true;
    ForEachScalar(value, 0, [&](auto scalar, size_t) {
      if (accepted && !kQuantiser.Accepts(scalar)) [[unlikely]] {
        accepted = false;
        fail(kQuantiser, scalar);
      }
    });
    return accepted;
  }
};
template <class T, const Quantiser& kQuantiser>
inline constexpr bool kIsQuantised<Quantised<T, kQuantiser>> = true;

// A struct of four floats that is a rotation.
template <class T, const Quantiser& kQuantiser>
struct Quaternion {
  using Value = T;
  static constexpr size_t kSize = schema::QuaternionSize(kQuantiser);

  static T Load(const uint8_t* from) {
    const schema::QuaternionComponents components = schema::UnpackQuaternion(kQuantiser, from);
    T value{};
    size_t next = 0;
    ForEachScalar(value, 0,
                  [&]<class S>(S& scalar, size_t) { scalar = static_cast<S>(components[next++]); });
    return value;
  }
  static void Save(uint8_t* to, const T& value) {
    schema::QuaternionComponents components{};
    size_t next = 0;
    ForEachScalar(value, 0, [&](auto scalar, size_t) { components[next++] = scalar; });
    schema::PackQuaternion(kQuantiser, components, to);
  }
  static bool InRange(const T& value, const auto& fail) {
    return Quantised<T, kQuantiser>::InRange(value, fail);
  }
};
template <class T, const Quantiser& kQuantiser>
inline constexpr bool kIsQuantised<Quaternion<T, kQuantiser>> = true;

template <class Codec>
struct Optional {
  using Value = std::optional<typename Codec::Value>;
  static constexpr size_t kSize = 1 + Codec::kSize;

  static Value Load(const uint8_t* from) {
    return from[0] != 0 ? Value(Codec::Load(from + 1)) : std::nullopt;
  }
  static void Save(uint8_t* to, const Value& value) {
    if (!value) return;
    to[0] = 1;
    Codec::Save(to + 1, *value);
  }
  static bool InRange(const Value& value, const auto& fail) {
    return !value || Codec::InRange(*value, fail);
  }
};
template <class Codec>
inline constexpr bool kIsQuantised<Optional<Codec>> = kIsQuantised<Codec>;

template <class Codec>
std::array<uint8_t, Codec::kSize> Saved(const typename Codec::Value& value) {
  std::array<uint8_t, Codec::kSize> bytes{};
  Codec::Save(bytes.data(), value);
  return bytes;
}

// The member of a table's aggregate that says that the struct with this id is absent; or null.
template <class T>
constexpr bool T::*AbsenceFlag(uint16_t id) {
  if constexpr (requires { Layout<T>::AbsenceFlag(id); }) {
    return Layout<T>::AbsenceFlag(id);
  } else {
    return nullptr;
  }
}

// A struct that has been given a value since it was read is present, whatever its flag says.
template <FixedSize Codec, class T>
bool IsAbsent(const T& table, uint16_t id, const typename Codec::Value& value) {
  const auto flag = AbsenceFlag<T>(id);
  return flag != nullptr && table.*flag && Saved<Codec>(value) == Saved<Codec>({});
}

// Writes one value into a buffer that its thread reuses, so a thread has one Encoder at a time.
class Encoder : public schema::NestedWriter {
 public:
  Encoder();

  Bytes bytes() const;
  const absl::Status& status() const { return status_; }
  void FailRequired(const char* field);
  void FailRange(const char* field, const Quantiser& quantiser, double number);
  // False, and a failure, if the table would lie too deep.
  bool EnterTable();
  void LeaveTable() { --depth_; }

 private:
  absl::Status status_;
  int depth_ = 1;
};

template <class Codec>
void Write(Encoder& out, const typename Codec::Value& value) {
  if constexpr (FixedSize<Codec>) {
    Codec::Save(out.Room(Codec::kSize), value);
  } else {
    Codec::Write(out, value);
  }
}

// `depth` counts the tables around the value.
template <class Codec>
typename Codec::Value Read(Bytes bytes, int depth) {
  if constexpr (FixedSize<Codec>) {
    return bytes.size() == Codec::kSize ? Codec::Load(bytes.data()) : typename Codec::Value{};
  } else {
    return Codec::Read(bytes, depth);
  }
}

// The value in a table's member, which may be optional or boxed; null if it is absent.
template <class Codec, class Member>
const typename Codec::Value* Present(const Member& member) {
  if constexpr (std::is_base_of_v<UnionValue, Member>) {
    return member ? &member : nullptr;
  } else if constexpr (std::is_same_v<Member, typename Codec::Value>) {
    return &member;
  } else {
    return member ? &*member : nullptr;
  }
}

inline Bytes BytesOf(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}
inline std::string_view TextOf(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

struct Text {
  using Value = std::string;
  static Value Read(Bytes bytes, int /*depth*/) { return Value(TextOf(bytes)); }
  static void Write(Encoder& out, const Value& value) { out.Append(BytesOf(value)); }
};

// A vector of scalars, enums or structs.
template <class Codec>
struct Packed {
  using Element = typename Codec::Value;
  using Value = std::vector<Element>;
  // Whether the elements in memory are already their stored form.
  static constexpr bool kVerbatim =
      std::is_same_v<Codec, Plain<Element>> && Scalar<Element> && !std::is_same_v<Element, bool>;

  static size_t SizeOf(Items<Element> items) { return items.size() * Codec::kSize; }
  static void SaveAll(uint8_t* to, Items<Element> items) {
    if constexpr (kVerbatim) {
      if (items.size() != 0) std::memcpy(to, items.data(), SizeOf(items));
    } else {
      for (size_t i = 0; i < items.size(); ++i) Codec::Save(to + i * Codec::kSize, items[i]);
    }
  }
  static Value Read(Bytes bytes, int /*depth*/) { return VectorView<Codec>(bytes).ToVector(); }
  static void Write(Encoder& out, Items<Element> items) { SaveAll(out.Room(SizeOf(items)), items); }
  static bool InRange(Items<Element> items, const auto& fail) {
    for (size_t i = 0; i < items.size(); ++i) {
      if (!Codec::InRange(items[i], fail)) return false;
    }
    return true;
  }
};
template <class Codec>
inline constexpr bool kIsQuantised<Packed<Codec>> = kIsQuantised<Codec>;

// A vector of strings, tables or unions.
template <class Codec>
struct List {
  using Value = std::vector<typename Codec::Value>;

  static Value Read(Bytes bytes, int depth) {
    Value values;
    schema::NestedReader reader(bytes);
    for (Bytes element; reader.NextElement(element);) values.push_back(Codec::Read(element, depth));
    return values;
  }
  static void Write(Encoder& out, const Value& values) {
    for (const auto& value : values) {
      const size_t mark = out.BeginElement();
      Codec::Write(out, value);
      out.End(mark);
    }
  }
};

template <class T>
struct TableCodec {
  using Value = T;

  static T Read(Bytes bytes, int depth) {
    T value{};
    if (depth >= schema::kMaxDepth) return value;
    schema::NestedReader reader(bytes);
    Layout<T>::Fields([&]<class Codec>(FieldSpec<Codec> field, auto member) {
      const MaybeBytes stored = reader.Find(field.id);
      if (!stored) return;
      if (!FixedSize<Codec> || !stored->empty()) {
        value.*member = codec::Read<Codec>(*stored, depth + 1);
      } else if (const auto flag = AbsenceFlag<T>(field.id)) {
        value.*flag = true;
      }
    });
    return value;
  }

  static void Write(Encoder& out, const T& value) {
    static const T& defaults = *new T{};  // Threads may outlive other statics.
    if (!out.EnterTable()) return;
    Layout<T>::Fields([&]<class Codec>(FieldSpec<Codec> field, auto member) {
      const auto fail = [&](const Quantiser& quantiser, double number) {
        out.FailRange(field.name, quantiser, number);
      };
      if constexpr (FixedSize<Codec>) {
        if (!InRange<Codec>(value.*member, fail)) return;
        if (IsAbsent<Codec>(value, field.id, value.*member)) return out.AppendField(field.id, {});
        const auto stored = Saved<Codec>(value.*member);
        if (stored != Saved<Codec>(defaults.*member)) out.AppendField(field.id, stored);
      } else if (const auto* present = Present<Codec>(value.*member)) {
        if (field.rule == Rule::kHasDefault && value.*member == defaults.*member) return;
        if (!InRange<Codec>(*present, fail)) return;
        const size_t mark = out.BeginField(field.id);
        Codec::Write(out, *present);
        out.End(mark);
      } else if (field.rule == Rule::kRequired) {
        out.FailRequired(field.name);
      }
    });
    out.LeaveTable();
  }
};

template <class T>
struct Union {
  using Value = T;

  static T Read(Bytes bytes, int depth) {
    T value;
    if (bytes.empty()) return value;
    Layout<T>::Members([&]<class Codec>(uint8_t tag, Codec) {
      if (tag != bytes[0]) return;
      value = UnionValue::Make<T>(tag, codec::Read<Codec>(bytes.subspan(1), depth));
    });
    return value;
  }

  static void Write(Encoder& out, const UnionValue& value) {
    Layout<T>::Members([&]<class Codec>(uint8_t tag, Codec) {
      if (const auto* member = value.Get<typename Codec::Value>(tag)) {
        *out.Room(1) = tag;
        codec::Write<Codec>(out, *member);
      }
    });
  }
};

}  // namespace mirrorbus::codec
